/*
 * eHCA qtests: allocating queue pairs, and their doorbells
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

static HcaQpRequest plain_request(Fixture *f, HcaService service)
{
    HcaQpAttr attr = { service, &hca_port(f->hca, 1)->cq };

    return hca_qp_request(f->hca, &attr);
}

static void check_grant(const HcaQueueRequest *req, const HcaQueueGrant *grant,
                        uint8_t sges)
{
    uint32_t slots = grant->size * HCA_PAGE_SIZE / HCA_WQE_SIZE(sges);

    g_assert_cmpuint(grant->sges, ==, sges);
    g_assert_cmpuint(slots, >=, req->wrs);
    g_assert_cmpuint(grant->wrs, ==, slots - 1);
}

/* Only these SGE counts give WQEs that do not straddle pages. */
EHCA_TEST(qp, sizes, PORTS_UP)
{
    static const struct {
        uint16_t wrs;
        uint8_t asked, granted;
    } sizes[] = {
        { 1, 0, 4 }, { 32, 4, 4 }, { 33, 4, 4 }, { 513, 5, 12 }, { 7, 12, 12 },
        { 129, 13, 28 }, { 9, 29, 60 }, { 3, 61, 124 }, { 5, 125, 252 },
        { 100, 252, 252 },
    };
    HcaQpRequest req = plain_request(f, HCA_RC);

    for (size_t i = 0, j = ARRAY_SIZE(sizes) - 1; i < ARRAY_SIZE(sizes);
         i++, j--) {
        HcaQpGrant grant;
        HcaQpBlock block;

        req.sq = (HcaQueueRequest) { sizes[i].wrs, sizes[i].asked };
        req.rq = (HcaQueueRequest) { sizes[j].wrs, sizes[j].asked };
        assert_ok(hca_h_alloc_qp(f->fw, &req, &grant));
        check_grant(&req.sq, &grant.sq, sizes[i].granted);
        check_grant(&req.rq, &grant.rq, sizes[j].granted);
        g_assert_cmphex(grant.regs % (64 * KiB), ==, 0);
        g_assert_cmphex(grant.regs, <, UINT64_C(1) << 46);

        assert_ok(hca_h_query_qp(f->fw, grant.handle, &block));
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_STATE), ==, HCA_QPS_RESET);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SEND_WRS), ==,
                         grant.sq.wrs + 1);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_RECV_WRS), ==,
                         grant.rq.wrs + 1);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SEND_SGES), ==,
                         grant.sq.sges);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_RECV_SGES), ==,
                         grant.rq.sges);
    }
}

/* Apply @change to a valid request, and check that it is refused. */
#define assert_alloc_refused(change, status)                            \
    do {                                                                \
        HcaQpRequest req = plain_request(f, HCA_RC);                    \
        HcaQpGrant grant;                                               \
                                                                        \
        change;                                                         \
        assert_refused(f, hca_h_alloc_qp(f->fw, &req, &grant), status); \
    } while (0)

EHCA_TEST(qp, alloc_refusals, PORTS_UP)
{
    assert_alloc_refused(req.service = HCA_RD, H_ST_PARM);
    assert_alloc_refused(req.service = 7, H_ST_PARM);
    assert_alloc_refused(req.signalling = 3, H_SIGT_PARM);
    assert_alloc_refused(req.kind = HCA_QP_LOW_LATENCY; req.service = HCA_UC,
                         H_ST_PARM);
    assert_alloc_refused(req.kind = HCA_QP_LOW_LATENCY; req.sq.sges = 6,
                         H_PARAMETER);
    assert_alloc_refused(req.kind = HCA_QP_LOW_LATENCY; req.rq.sges = 255,
                         H_PARAMETER);
    assert_alloc_refused(req.kind = 7, H_PARAMETER);

    assert_alloc_refused(req.send_cq = 0, H_SCQ_PARM);
    assert_alloc_refused(req.send_cq = req.eq, H_SCQ_PARM);
    assert_alloc_refused(req.recv_cq = 0, H_RCQ_PARM);
    assert_alloc_refused(req.eq = req.send_cq, H_EQ_PARM);
    assert_alloc_refused(req.eq = f->hca->neq.handle, H_EQ_PARM);

    assert_alloc_refused(req.sq.wrs = 0, H_PARAMETER);
    assert_alloc_refused(req.rq.wrs = 0, H_PARAMETER);
    assert_alloc_refused(req.rq.wrs = UINT16_MAX, H_PARAMETER);
    assert_alloc_refused(req.sq.sges = 253, H_PARAMETER);
    assert_alloc_refused(req.rq.sges = 255, H_PARAMETER);

    /* Undefined small-queue codes, and small queues too short for 16 WQEs */
    assert_alloc_refused(req.sq.small = 1, H_PARAMETER);
    assert_alloc_refused(req.rq.small = 4, H_PARAMETER);
    assert_alloc_refused(req.sq.small = 3, H_PARAMETER);
    assert_alloc_refused(req.rq.small = 2, H_PARAMETER);

    /* Invalid SRQ numbers: 0, which no QP has, and QP1's */
    assert_alloc_refused(req.kind = HCA_QP_ON_SRQ, H_PARAMETER);
    assert_alloc_refused(req.kind = HCA_QP_ON_SRQ;
                         req.srq_qpn = hca_port(f->hca, 1)->qp1.qpn,
                         H_PARAMETER);
}

static void assert_posted(Fixture *f, const HcaQp *qp, int sends, int receives)
{
    g_autoptr(QDict) info = query_qp(f, qp);

    g_assert_cmpint(qdict_get_int(info, "sq-posted"), ==, sends);
    g_assert_cmpint(qdict_get_int(info, "rq-posted"), ==, receives);
}

EHCA_TEST(qp, listed, PORTS_UP)
{
    static const char *const types[] = { "rc", "uc", "srq", "ud" };

    for (HcaService service = HCA_RC; service <= HCA_UD; service++) {
        HcaQpAttr attr = { service, &hca_port(f->hca, 1)->cq };
        g_autoptr(QDict) info = NULL;
        HcaQp qp;

        if (service == HCA_RD) {
            attr = (HcaQpAttr) { .is_srq = true };
        }
        assert_ok(hca_create_qp(f->hca, &qp, &attr));
        info = query_qp(f, &qp);
        g_assert_cmpint(qdict_get_int(info, "qp"), ==, qp.qpn);
        g_assert_cmpint(qdict_get_int(info, "token"), ==, qp.token);
        g_assert_cmpstr(qdict_get_str(info, "type"), ==, types[service]);
        g_assert_cmpstr(qdict_get_str(info, "state"), ==,
                        attr.is_srq ? "rtr" : "reset");
    }
}

EHCA_TEST(qp, srq, PORTS_UP)
{
    const HcaQpAttr srq_attr = { .is_srq = true, .recv_wrs = 100,
                                 .srq_limit = 9 };
    HcaQp srq, qp;
    HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq, .srq = &srq };
    HcaQpBlock block;

    /* An SRQ gets spare slots: in a full ring, Linux can confuse two WQEs. */
    assert_ok(hca_create_qp(f->hca, &srq, &srq_attr));
    g_assert_cmpuint(srq.rq.slots, >=, 2 * 100);
    assert_ok(hca_h_query_qp(f->fw, srq.handle, &block));
    g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SRQ_LIMIT), ==, 9);

    for (unsigned id = 0; id < 30; id++) {
        hca_post_recv(&srq, id, NULL, 0);
    }
    assert_posted(f, &srq, 0, 30);
    assert_ok(hca_arm_srq(f->hca, &srq, 20));
    assert_ok(hca_h_query_qp(f->fw, srq.handle, &block));
    g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SRQ_LIMIT), ==, 20);
    assert_refused(f, hca_arm_srq(f->hca, &srq, UINT16_MAX), H_ATTR_PARM);

    /* An SRQ has no send queue, and a QP on an SRQ no receive queue. */
    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    qtest_writeq(f->qts, srq.regs + HCA_REG_SQ_ADD, 1);
    assert_logged(f, "QP");
    qtest_writeq(f->qts, qp.regs + HCA_REG_RQ_ADD, 1);
    assert_logged(f, "QP");
    assert_posted(f, &srq, 0, 30);
    assert_posted(f, &qp, 0, 0);
}

EHCA_TEST(qp, doorbells_by_state, PORTS_UP)
{
    HcaQpBlock block = { 0 };
    Endpoint a, b;

    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 8);
    post_recv(&a, 2, 8);
    assert_posted(f, &a.qp, 0, 1);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_RESET, NULL));
    assert_posted(f, &a.qp, 0, 0);

    /* Receive doorbells count from INIT on; sends wait for RTS. */
    hca_ring_recv(&a.qp, 3);
    assert_posted(f, &a.qp, 0, 0);
    hca_qp_set(&block, HCA_QP_PORT, 1);
    hca_qp_set(&block, HCA_QP_QKEY, TEST_QKEY);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_INIT, &block));
    post_recv(&a, 3, 8);
    post_send(&a, &b, 4, 8);
    post_send(&b, &a, 5, 8);
    assert_no_wc(f, &a.recv_cq);
    assert_posted(f, &a.qp, 1, 1);

    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_RTR, NULL));
    post_send(&b, &a, 6, 8);
    expect_wc(&a.recv_cq, 3, HCA_WC_OK);
    assert_no_wc(f, &a.send_cq);

    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_RTS, NULL));
    expect_wc(&a.send_cq, 4, HCA_WC_OK);
    assert_posted(f, &a.qp, 0, 0);
}

EHCA_TEST(qp, doorbell_beyond_the_ring, PORTS_UP)
{
    g_autoptr(QDict) info = NULL;
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_SQD, NULL));
    hca_ring_send(&a.qp, UINT16_MAX);
    assert_logged(f, "QP");
    hca_ring_recv(&a.qp, a.qp.rq.slots + 1);
    assert_logged(f, "QP");

    info = query_qp(f, &a.qp);
    g_assert_cmpint(qdict_get_int(info, "sq-posted"), <=, a.qp.sq.slots);
    g_assert_cmpint(qdict_get_int(info, "rq-posted"), <=, a.qp.rq.slots);
    transfer(&b, &b, 1, 8);
}

EHCA_TEST(qp, freed, PORTS_UP)
{
    Endpoint a, b;
    HcaSend wr;
    HcaQp old;

    open_pair(f, &a, &b);
    post_recv(&b, 1, 8);
    wr = datagram(address_of(&b), 2, NULL);
    old = b.qp;
    assert_ok(hca_destroy_qp(f->hca, &b.qp));

    assert_dropped(f, &a, &b, &wr);
    hca_ring_send(&old, 1);
    assert_logged(f, "QP");
    assert_no_wc(f, &b.send_cq);
}

/* An SRQ has a service type, but cannot do what a UD QP does. */
EHCA_TEST(qp, ud_srq_is_no_ud_qp, OPENED)
{
    const HcaQpAttr attr = { HCA_UD, .is_srq = true };
    const HcaGid mgid = { 0xff12000000000000, 1 };
    uint32_t pma;
    HcaQp srq;

    assert_ok(hca_create_qp(f->hca, &srq, &attr));
    assert_ok(hca_move_qp(f->hca, &srq, HCA_QPS_RESET, NULL));
    assert_refused(f, hca_h_define_aqp0(f->fw, srq.handle, 1), H_ST_PARM);
    assert_refused(f, hca_h_define_aqp1(f->fw, srq.handle, 1, &pma), H_ST_PARM);
    assert_refused(f, hca_h_attach(f->fw, srq.handle, 0xc000, mgid), H_ST_PARM);
    machine_migrate(f);
    assert_ok(hca_port_up(f->hca, 1));
}
