/*
 * eHCA qtests: UD packets that are dropped, and requests that fail
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

EHCA_TEST(ud_error, undeliverable, PORTS_UP)
{
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    wr = datagram(address_of(&b), 1, NULL);
    assert_dropped(f, &a, &b, &wr);

    /* That datagram found no receive; the next ones have wrong addresses. */
    post_recv(&b, 2, 10);
    wr.to.lid = 0x7777;
    assert_dropped(f, &a, &b, &wr);
    wr.to.lid = address_of(&a).lid;
    assert_dropped(f, &a, &b, &wr);
    wr.to = address_of(&b);
    wr.to.qpn = 0xfffffe;
    assert_dropped(f, &a, &b, &wr);

    post_send(&a, &b, 3, 10);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);
}

EHCA_TEST_WITH(ud_error, wrong_qkey, PORTS_UP, "-device ehca")
{
    HcaPortInfo info;
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    wr = datagram(address_of(&b), 1, NULL);
    wr.to.qkey++;
    post_recv(&b, 2, 0);
    assert_dropped(f, &a, &b, &wr);
    assert_ok(hca_h_query_port(f->fw, 2, &info));
    g_assert_cmpuint(info.bad_qkeys, ==, 1);

    assert_ok(hca_h_modify_port(f->fw, 2,
                                info.caps | HCA_PORT_CLEAR_QKEY_COUNTER));
    assert_ok(hca_h_query_port(f->fw, 2, &info));
    g_assert_cmpuint(info.bad_qkeys, ==, 0);
}

/* Check that @wr, and nothing else, fails; then recover. */
static void assert_send_fails(Fixture *f, Endpoint *a, Endpoint *b,
                              const HcaSend *wr, uint32_t status)
{
    HcaCompletion wc;

    hca_post_send(&a->qp, wr);
    wc = expect_wc(&a->send_cq, wr->id, status);
    g_assert_cmphex(wc.flags & HCA_WC_RECV, ==, 0);
    g_assert_cmpuint(wc.qp_token, ==, a->qp.token);
    g_assert_cmpuint(wc.qpn, ==, a->qp.qpn);
    g_assert_cmpint(hca_qp_state(f->hca, &a->qp), ==, HCA_QPS_SQE);
    assert_no_wc(f, &b->recv_cq);
    assert_logged(f, "QP");

    assert_ok(hca_recover_sq(f->hca, &a->qp));
    expect_wc(&a->send_cq, wr->id, HCA_WC_PURGED);
}

EHCA_TEST(ud_error, bad_send_memory, PORTS_UP)
{
    const HcaMrAttr attr = { HCA_PAGE_SIZE };
    HcaMr other_pd, freed, unfinished;
    Endpoint a, b;
    HcaSge bad[8];

    open_pair(f, &a, &b);
    assert_ok(hca_alloc_mr(f->hca, &unfinished, &attr));
    assert_ok(hca_create_mr(f->hca, &freed, &attr));
    f->hca->pd++;
    assert_ok(hca_create_mr(f->hca, &other_pd, &attr));

    bad[0] = hca_sge(&a.out, -1, 8);
    bad[1] = hca_sge(&a.out, ENDPOINT_BUFFER - 7, 8);
    bad[2] = (HcaSge) { UINT64_MAX - 3, a.out.region.lkey, 8 };
    bad[3] = (HcaSge) { a.out.region.start, a.out.region.lkey ^ 1, 8 };
    bad[4] = (HcaSge) { a.out.region.start, UINT32_MAX, 8 };
    bad[5] = hca_sge(&other_pd, 0, 8);
    bad[6] = hca_sge(&unfinished, 0, 8);
    bad[7] = hca_sge(&freed, 0, 8);
    assert_ok(hca_destroy_mr(f->hca, &freed));

    post_recv(&b, 1, 8);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        HcaSend wr = datagram(address_of(&b), i, &bad[i]);

        assert_send_fails(f, &a, &b, &wr, HCA_WC_PROTECTION_ERROR);
    }
}

EHCA_TEST(ud_error, bad_send_request, PORTS_UP)
{
    static const uint8_t ops[] = { 0, HCA_OP_RDMA_READ, HCA_OP_RDMA_WRITE,
                                   HCA_OP_FETCH_ADD, HCA_OP_BIND, 0xff };
    HcaSge sge[3] = { 0 };
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    post_recv(&b, 1, 2 * HCA_PAGE_SIZE);
    wr = datagram(address_of(&b), 2, sge);

    /* One SGE more than the WQE holds */
    sge[0] = hca_sge(&a.out, 0, 8);
    wr.num_sge = 3;
    assert_send_fails(f, &a, &b, &wr, HCA_WC_OPERATION_ERROR);

    /* An error completes even a request that is not signalled. */
    wr.num_sge = 1;
    wr.flags = 0;
    for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
        wr.op = ops[i];
        assert_send_fails(f, &a, &b, &wr, HCA_WC_OPERATION_ERROR);
    }
}

EHCA_TEST(ud_error, sqe_recovery, PORTS_UP)
{
    const HcaSge bad = { .lkey = UINT32_MAX, .length = 8 };
    HcaNextWqes next;
    uint64_t bad_wqe;
    Endpoint a, b;
    HcaSend wr;

    /* Place the WQEs to be purged so that they wrap around the ring's end. */
    open_pair(f, &a, &b);
    while (a.qp.sq.next != a.qp.sq.slots - 2) {
        transfer(&a, &b, 0, 8);
    }
    bad_wqe = hca_ring_addr(&a.qp.sq, a.qp.sq.next);
    wr = datagram(address_of(&b), 10, &bad);
    post_recv(&b, 1, 8);
    hca_post_send(&a.qp, &wr);
    g_assert_cmphex(expect_wc(&a.send_cq, 10, HCA_WC_PROTECTION_ERROR).op, ==,
                    HCA_OP_SEND);
    assert_logged(f, "QP");

    /* In SQE sends are held, but receives go on. */
    for (unsigned id = 11; id <= 13; id++) {
        wr = datagram(address_of(&b), id, NULL);
        wr.flags = 0;
        hca_post_send(&a.qp, &wr);
    }
    assert_no_wc(f, &a.send_cq);
    transfer(&b, &a, 2, 8);

    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_SQ_ERROR, a.qp.handle,
                               &next));
    g_assert_cmphex(next.send, ==, bad_wqe);
    assert_ok(hca_recover_sq(f->hca, &a.qp));
    for (unsigned id = 10; id <= 13; id++) {
        expect_wc(&a.send_cq, id, HCA_WC_PURGED);
    }
    assert_no_wc(f, &a.send_cq);
    assert_no_wc(f, &b.recv_cq);

    post_send(&a, &b, 14, 8);
    expect_wc(&a.send_cq, 14, HCA_WC_OK);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
}

static void assert_recv_fails(Fixture *f, Endpoint *a, Endpoint *b,
                              const HcaSge *sge, uint32_t status)
{
    HcaCompletion wc;

    hca_post_recv(&b->qp, 1, sge, 1);
    post_send(a, b, 2, 100);
    expect_wc(&a->send_cq, 2, HCA_WC_OK);
    wc = expect_wc(&b->recv_cq, 1, HCA_WC_ON_RECV(status));
    g_assert_cmphex(wc.op, ==, HCA_OP_RECV);
    g_assert_true(wc.flags & HCA_WC_RECV);
    g_assert_cmpuint(wc.qp_token, ==, b->qp.token);
    assert_logged(f, "QP");
}

/* Any node can send a datagram, so an oversized one must not stop the QP. */
EHCA_TEST(ud_error, receive_too_short, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_recv(&b, 1, 99);
    post_send(&a, &b, 2, 100);
    assert_no_wc(f, &b.recv_cq);
    assert_zero(&b.in, 0, HCA_PAGE_SIZE);

    post_send(&a, &b, 3, 99);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 99);
}

EHCA_TEST(ud_error, receive_read_only, PORTS_UP)
{
    Endpoint a, b;
    HcaSge sge;

    open_pair(f, &a, &b);
    sge = hca_sge(&b.out, 0, HCA_PAGE_SIZE);
    assert_recv_fails(f, &a, &b, &sge, HCA_WC_PROTECTION_ERROR);
    assert_pattern(&b.out, 0, 0, HCA_PAGE_SIZE);
    g_assert_cmpint(hca_qp_state(f->hca, &b.qp), ==, HCA_QPS_ERR);
}

EHCA_TEST(ud_error, receive_past_the_region, PORTS_UP)
{
    Endpoint a, b;
    HcaSge sge;

    open_pair(f, &a, &b);
    sge = hca_sge(&b.in, ENDPOINT_BUFFER - HCA_GRH_SIZE - 99,
                  HCA_GRH_SIZE + 100);
    assert_recv_fails(f, &a, &b, &sge, HCA_WC_PROTECTION_ERROR);
    assert_gaps_untouched(&b.in.pages);
}

EHCA_TEST(ud_error, above_the_mtu, PORTS_UP)
{
    static const uint32_t lengths[] = { 4097, ENDPOINT_BUFFER };
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_recv(&b, 1, ENDPOINT_BUFFER - HCA_GRH_SIZE);
    start_counting(f);
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        HcaSge sge = hca_sge(&a.out, 0, lengths[i]);
        HcaSend wr = datagram(address_of(&b), 2, &sge);

        assert_dropped(f, &a, &b, &wr);
    }
    assert_counted(f, 1, "sent/ud-send-only", 0);
    assert_counted(f, 1, "drops/too-long", 2);
    g_assert_cmpint(hca_qp_state(f->hca, &a.qp), ==, HCA_QPS_RTS);
    post_send(&a, &b, 3, 4096);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 4096);
}
