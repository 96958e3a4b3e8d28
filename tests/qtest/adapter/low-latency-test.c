/*
 * eHCA qtests: low-latency QPs, which do everything but carry traffic
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define WRS 20

static void make_ring(Fixture *f, HcaRing *ring, const HcaQueueGrant *grant,
                      uint8_t code)
{
    uint32_t size = 128 << code;

    g_assert_cmpuint(grant->sges, ==, code);
    g_assert_cmpuint(grant->size, ==, DIV_ROUND_UP(WRS * size, HCA_PAGE_SIZE));
    assert_ok(hca_alloc_ring(f->hca, ring, grant->size, HCA_PAGE_SHIFT, size));
    g_assert_cmpuint(grant->wrs, ==, ring->slots - 1);
}

static HcaQpRequest low_latency(Fixture *f, HcaService service)
{
    const HcaQpAttr attr = { service, &hca_port(f->hca, 1)->cq };
    HcaQpRequest req = hca_qp_request(f->hca, &attr);

    req.kind = HCA_QP_LOW_LATENCY;
    return req;
}

static HcaQp create(Fixture *f, HcaService service, uint8_t send_code,
                    uint8_t receive_code)
{
    HcaQpRequest req = low_latency(f, service);
    HcaQpGrant grant;
    HcaQp qp;

    req.sq = (HcaQueueRequest) { WRS, send_code };
    req.rq = (HcaQueueRequest) { WRS, receive_code };
    assert_ok(hca_h_alloc_qp(f->fw, &req, &grant));
    qp = (HcaQp) { .regs = grant.regs, .handle = grant.handle,
                   .qpn = grant.qpn, .service = service };
    make_ring(f, &qp.sq, &grant.sq, send_code);
    make_ring(f, &qp.rq, &grant.rq, receive_code);
    assert_ok(hca_register_ring(f->hca, qp.handle, HCA_PAGES_MAIN, &qp.sq,
                                false));
    assert_ok(hca_register_ring(f->hca, qp.handle, HCA_PAGES_RQ, &qp.rq, true));
    return qp;
}

static void start(Fixture *f, HcaQp *qp)
{
    HcaConnection conn = hca_connection(1, hca_address(f->hca, 1, qp->qpn, 0));

    assert_ok(qp->service == HCA_UD ? hca_start_ud(f->hca, qp, 1, TEST_QKEY) :
                                      hca_connect(f->hca, qp, &conn));
}

static void check_life(Fixture *f)
{
    for (uint8_t i = 0; i < 12; i++) {
        uint8_t code = i / 2;
        HcaQp qp = create(f, i % 2 ? HCA_UD : HCA_RC, code, 5 - code);
        HcaQpBlock block;

        start(f, &qp);
        if (i == 3) {
            machine_migrate(f);
        }
        assert_ok(hca_h_query_qp(f->fw, qp.handle, &block));
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_STATE), ==, HCA_QPS_RTS);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SEND_SGES), ==, code);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_RECV_SGES), ==, 5 - code);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SEND_WRS), ==, qp.sq.slots);
        assert_ok(hca_move_qp(f->hca, &qp, HCA_QPS_ERR, NULL));
        assert_ok(hca_destroy_qp(f->hca, &qp));
    }
    g_assert_cmpint(resource_count(f, "qp"), ==, HCA_MAX_PORTS);
}

EHCA_TEST_WITH(low_latency, life, PORTS_UP, "-device ehca,check=stop")
{
    check_life(f);
}

EHCA_TEST_WITH(low_latency, life_on_ehca1, PORTS_UP,
               "-device ehca,check=stop,model=ehca1")
{
    check_life(f);
}

EHCA_TEST(low_latency, small_queues, PORTS_UP)
{
    HcaQpRequest req = low_latency(f, HCA_RC);
    HcaQpGrant grant;

    req.sq = (HcaQueueRequest) { 4, 0, 2 };
    req.rq = (HcaQueueRequest) { 4, 1, 3 };
    assert_ok(hca_h_alloc_qp(f->fw, &req, &grant));
    g_assert_cmpuint(grant.sq.size, ==, 512);
    g_assert_cmpuint(grant.rq.size, ==, 1024);
    req.rq.sges = 2;
    assert_refused(f, hca_h_alloc_qp(f->fw, &req, &grant), H_PARAMETER);
}

static void assert_unimplemented(Fixture *f, const char *what, const HcaQp *qp)
{
    g_autofree char *log = take_log(f);
    g_autofree char *line = g_strdup_printf(
        "ehca0: %s of low-latency QP %u is dropped: the format of its slots is "
        "unknown\n", what, qp->qpn);

    g_assert_cmpstr(log, ==, line);
}

EHCA_TEST_WITH(low_latency, traffic, PORTS_UP, "-device ehca,check=stop")
{
    HcaQp qp = create(f, HCA_UD, 1, 1);
    HcaSend wr = datagram(hca_address(f->hca, 1, qp.qpn, TEST_QKEY), 1, NULL);
    Endpoint a;

    start(f, &qp);
    hca_ring_send(&qp, 1);
    assert_unimplemented(f, "a doorbell", &qp);
    hca_ring_recv(&qp, 1);
    assert_unimplemented(f, "a doorbell", &qp);
    open_endpoint(f->hca, &a, 2, NULL);
    hca_post_send(&a.qp, &wr);
    assert_unimplemented(f, "a packet", &qp);

    assert_no_wc(f, &hca_port(f->hca, 1)->cq);
    g_assert_cmpint(hca_qp_state(f->hca, &qp), ==, HCA_QPS_RTS);
    g_assert_null(qtest_qmp_event_ref(f->qts, "EHCA_RULE_BROKEN"));
}
