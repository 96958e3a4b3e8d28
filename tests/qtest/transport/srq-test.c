/*
 * eHCA qtests: shared receive queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Two connections, whose ends "b" take their receives from one SRQ */
typedef struct Shared {
    HcaQp srq;
    HcaMr buffers;              /* in the SRQ's protection domain */
    Pair pairs[2];
} Shared;

#define ROOM (8 * KiB)

static void open_shared(Fixture *f, Shared *s, uint16_t limit)
{
    const HcaQpAttr attr = { .is_srq = true, .srq_limit = limit };

    assert_ok(hca_create_qp(f->hca, &s->srq, &attr));
    assert_ok(hca_create_mr(f->hca, &s->buffers,
                            &(HcaMrAttr) { 8 * ROOM, HCA_LOCAL_WRITE }));
    f->hca->pd++;
    for (Pair *p = s->pairs; p < s->pairs + 2; p++) {
        create_endpoint(f->hca, &p->a, 1, (HcaQpAttr) { HCA_RC });
        create_endpoint(f->hca, &p->b, 2,
                        (HcaQpAttr) { HCA_RC, .srq = &s->srq });
        p->conn = hca_connection(1, address_of(&p->b));
        connect_pair(p);
    }
    f->hca->pd--;
}

/* Receive number n has the n-th buffer. */
static void post_shared(Shared *s, unsigned first, unsigned count)
{
    for (unsigned id = first; id < first + count; id++) {
        HcaSge sge = hca_sge(&s->buffers, id % 8 * ROOM, ROOM);

        hca_post_recv(&s->srq, id, &sge, 1);
    }
}

/* Check that a message over @p takes receive @id. */
static void consume(Shared *s, Pair *p, unsigned id)
{
    uint32_t length = 5000 + id;
    HcaCompletion wc;

    post_op(&p->a, &p->b, HCA_OP_SEND, id, length);
    expect_wc(&p->a.send_cq, id, HCA_WC_OK);
    wc = expect_wc(&p->b.recv_cq, id, HCA_WC_OK);
    g_assert_cmpuint(wc.qp_token, ==, p->b.qp.token);
    g_assert_cmpuint(wc.qpn, ==, p->b.qp.qpn);
    g_assert_cmpuint(wc.length, ==, length);
    assert_pattern(&s->buffers, id % 8 * ROOM, 0, length);
}

EHCA_TEST(srq, shared_in_order, PORTS_UP)
{
    Shared s;

    open_shared(f, &s, 0);
    post_shared(&s, 0, 3);
    for (unsigned id = 0; id < 2 * s.srq.rq.slots + 1; id++) {
        consume(&s, &s.pairs[id % 3 == 0], id);
        post_shared(&s, id + 3, 1);
    }
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST(srq, empty_is_not_ready, PORTS_UP)
{
    Shared s;
    Pair *p = &s.pairs[0];

    open_shared(f, &s, 0);
    post_op(&p->a, &p->b, HCA_OP_SEND, 1, 100);
    assert_no_wc(f, &p->a.send_cq);
    post_shared(&s, 0, 1);
    expect_wc(&p->a.send_cq, 1, HCA_WC_OK);
    expect_wc(&p->b.recv_cq, 0, HCA_WC_OK);
    assert_arrived(&s.buffers, 100);
}

EHCA_TEST(srq, limit, PORTS_UP)
{
    HcaQpBlock block;
    Shared s;

    open_shared(f, &s, 4);
    post_shared(&s, 0, 5);
    consume(&s, &s.pairs[0], 0);
    assert_no_event(f, &f->hca->eq);
    consume(&s, &s.pairs[1], 1);
    expect_qp_event(f, HCA_EV_SRQ_LIMIT, &s.srq);

    /* The limit event disarms the SRQ until the limit is set again. */
    assert_ok(hca_h_query_qp(f->fw, s.srq.handle, &block));
    g_assert_cmpuint(hca_qp_get(&block, HCA_QP_SRQ_LIMIT), ==, 0);
    consume(&s, &s.pairs[0], 2);
    assert_ok(hca_arm_srq(f->hca, &s.srq, 1));
    consume(&s, &s.pairs[0], 3);
    assert_no_event(f, &f->hca->eq);
    consume(&s, &s.pairs[0], 4);
    expect_qp_event(f, HCA_EV_SRQ_LIMIT, &s.srq);
}

/* qp_event_callback() turns the QP's error event into "last WQE reached". */
EHCA_TEST(srq, last_wqe, PORTS_UP)
{
    HcaErrorData data;
    Shared s = { 0 };
    Endpoint *b = &s.pairs[0].b;

    open_shared(f, &s, 0);
    post_shared(&s, 0, 2);
    move_to(b, HCA_QPS_ERR);
    expect_qp_event(f, HCA_EV_QP_ERROR, &b->qp);
    assert_ok(hca_h_error_data(f->fw, b->qp.handle, &data));
    g_assert_cmphex(data.aer, ==, 0);
    assert_no_wc(f, &b->recv_cq);
    consume(&s, &s.pairs[1], 0);
}

/* Start a long message over the first pair, and hold it up half way. */
static void stall_long_message(Fixture *f, Shared *s, HcaMr *mr)
{
    Pair *p = &s->pairs[0];
    HcaSge sge;

    assert_ok(hca_create_mr(f->hca, mr,
                            &(HcaMrAttr) { LONG_MESSAGE, HCA_LOCAL_WRITE }));
    f->hca->pd++;
    set_buffers(&p->a, LONG_MESSAGE);
    sge = hca_sge(mr, 0, LONG_MESSAGE);
    hca_post_recv(&s->srq, 100, &sge, 1);
    post_op(&p->a, &p->b, HCA_OP_SEND, 100, LONG_MESSAGE);
    set_field(&p->a, HCA_QP_ENABLE, 0);
    assert_no_wc(f, &p->b.recv_cq);
}

/* Later receives overtake a stalled one, and even reuse its ring slot. */
EHCA_TEST(srq, out_of_order, PORTS_UP)
{
    Shared s;
    HcaMr mr;

    open_shared(f, &s, 0);
    stall_long_message(f, &s, &mr);
    for (unsigned id = 0; id < s.srq.rq.slots; id++) {
        post_shared(&s, id, 1);
        consume(&s, &s.pairs[1], id);
    }
    set_field(&s.pairs[0].a, HCA_QP_ENABLE, 1);
    expect_wc(&s.pairs[0].b.recv_cq, 100, HCA_WC_OK);
    assert_pattern(&mr, 0, 0, LONG_MESSAGE);
}

EHCA_TEST(srq, flushes_only_what_the_qp_holds, PORTS_UP)
{
    Shared s = { 0 };
    Endpoint *b = &s.pairs[0].b;
    HcaMr mr;

    open_shared(f, &s, 0);
    stall_long_message(f, &s, &mr);
    post_shared(&s, 0, 1);
    move_to(b, HCA_QPS_ERR);
    expect_wc(&b->recv_cq, 100, HCA_WC_ON_RECV(HCA_WC_FLUSHED));
    expect_qp_event(f, HCA_EV_QP_ERROR, &b->qp);
    assert_no_wc(f, &b->recv_cq);
    consume(&s, &s.pairs[1], 0);
}

/* A receive buffer must be in the SRQ's PD; this one is in the QP's. */
EHCA_TEST(srq, own_protection_domain, PORTS_UP)
{
    Shared s;
    Pair *p = &s.pairs[0];
    HcaSge sge;

    open_shared(f, &s, 0);
    run_op(&p->a, &p->b, HCA_OP_RDMA_WRITE, 100);
    sge = hca_sge(&p->b.in, 0, 100);
    hca_post_recv(&s.srq, 1, &sge, 1);
    post_shared(&s, 2, 1);
    post_op(&p->a, &p->b, HCA_OP_SEND, 1, 100);
    expect_wc(&p->b.recv_cq, 1, HCA_WC_ON_RECV(HCA_WC_PROTECTION_ERROR));
    expect_refusal(f, p, 1, HCA_WC_REMOTE_OPERATION_ERROR);
    assert_logged(f, "another protection domain");
    assert_zero(&p->b.in, 0, 100);
    consume(&s, &s.pairs[1], 2);
}

EHCA_TEST(srq, datagrams, PORTS_UP)
{
    Endpoint a, b;
    Shared s;
    const HcaQpAttr attr = { .srq = &s.srq };

    open_shared(f, &s, 0);
    open_endpoint(f->hca, &a, 1, NULL);
    open_endpoint(f->hca, &b, 2, &attr);
    post_shared(&s, 0, 2);
    post_send(&a, &b, 1, 100);
    expect_wc(&b.recv_cq, 0, HCA_WC_OK);
    assert_pattern(&s.buffers, HCA_GRH_SIZE, 0, 100);
    consume(&s, &s.pairs[0], 1);
}

/* An SRQ has no CQ to flush to.  Its QPs fail when they next need a receive. */
static void fail_the_srq(Fixture *f, bool by_verb)
{
    Shared s;
    Pair *p = &s.pairs[0];

    open_shared(f, &s, 0);
    post_shared(&s, 0, 2);
    if (by_verb) {
        assert_ok(hca_move_qp(f->hca, &s.srq, HCA_QPS_ERR, NULL));
    } else {
        inject(f, "qp-error", "qp", s.srq.qpn);
        expect_qp_event(f, HCA_EV_QP_ERROR, &s.srq);
    }
    post_shared(&s, 2, 1);
    run_op(&p->a, &p->b, HCA_OP_RDMA_WRITE, 100);

    post_op(&p->a, &p->b, HCA_OP_SEND, 1, 100);
    expect_refusal(f, p, 1, HCA_WC_RETRIES_EXCEEDED);
    assert_no_wc(f, &p->b.recv_cq);
    assert_zero(&s.buffers, 0, ROOM);
    assert_running(&s.pairs[1].b);
}

EHCA_TEST(srq, in_error, PORTS_UP)
{
    fail_the_srq(f, true);
    fail_the_srq(f, false);
}

EHCA_TEST_WITH(srq, in_error_with_full_flush, PORTS_UP,
               "-device ehca,full-flush=on")
{
    fail_the_srq(f, true);
}
