/*
 * eHCA qtests: the requests that a QP holds when it enters ERR
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define COUNT 5
#define FLUSHED_RECV HCA_WC_ON_RECV(HCA_WC_FLUSHED)

/* Post COUNT sends, which get RNR NAKs, and COUNT receives; both rings wrap. */
static void fill_queues(Fixture *f, Pair *p)
{
    open_connection(f, p, HCA_RC);
    while (p->a.qp.sq.next != p->a.qp.sq.slots - 2) {
        run_op(&p->a, &p->b, HCA_OP_SEND, 8);
        run_op(&p->b, &p->a, HCA_OP_SEND, 8);
    }
    for (unsigned id = 0; id < COUNT; id++) {
        post_buffer(&p->a, id, 8);
        write_op(&p->a, &p->b, HCA_OP_SEND, id, 8, 0);
        hca_ring_send(&p->a.qp, 1);
    }
}

/* How many WQEs, from @addr on, generate_flush_cqes() would flush */
static unsigned left_to_driver(const HcaRing *ring, uint64_t addr)
{
    int slot = hca_ring_find(ring, addr);

    g_assert_cmpint(slot, >=, 0);
    return (ring->next + ring->slots - slot) % ring->slots;
}

/* Check that no more CQEs come, and how many WQEs the driver must flush. */
static void assert_left(Fixture *f, Endpoint *end, unsigned sends,
                        unsigned receives)
{
    HcaNextWqes next;

    assert_no_wc(f, &end->send_cq);
    assert_no_wc(f, &end->recv_cq);
    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_FLUSH, end->qp.handle,
                               &next));
    g_assert_cmpuint(left_to_driver(&end->qp.sq, next.send), ==, sends);
    g_assert_cmpuint(left_to_driver(&end->qp.rq, next.recv), ==, receives);
}

EHCA_TEST(flush, by_verb, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    move_to(&p.a, HCA_QPS_ERR);
    expect_wc(&p.a.send_cq, 0, HCA_WC_FLUSHED);
    expect_wc(&p.a.recv_cq, 0, FLUSHED_RECV);
    assert_left(f, &p.a, COUNT - 1, COUNT - 1);

    /* The driver may move a QP from ERR to ERR. */
    move_to(&p.a, HCA_QPS_ERR);
    assert_left(f, &p.a, COUNT - 1, COUNT - 1);
    assert_no_event(f, &f->hca->eq);
    assert_running(&p.b);
}

/*
 * IPoIB stops a QP with a send completion unpolled.  A flush CQE on the receive
 * CQ could be polled before it, so the adapter must write none.
 */
EHCA_TEST(flush, ud_with_unpolled_send, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_recv(&a, 1, 8);
    post_recv(&b, 2, 8);
    post_recv(&b, 3, 8);
    post_send(&a, &b, 4, 8);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);

    move_to(&a, HCA_QPS_ERR);
    expect_wc(&a.send_cq, 4, HCA_WC_OK);
    assert_left(f, &a, 0, 1);

    move_to(&b, HCA_QPS_ERR);
    expect_wc(&b.recv_cq, 3, FLUSHED_RECV);
    assert_left(f, &b, 0, 0);
}

EHCA_TEST(flush, by_failed_send, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    set_link(f, 2, false);
    expect_local_failure(f, &p, 0, HCA_WC_RETRIES_EXCEEDED);
    expect_wc(&p.a.recv_cq, 0, FLUSHED_RECV);
    assert_left(f, &p.a, COUNT - 1, COUNT - 1);
}

EHCA_TEST(flush, by_failed_receive, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    post_op(&p.b, &p.a, HCA_OP_SEND, 1, 9);
    expect_wc(&p.a.recv_cq, 0, HCA_WC_ON_RECV(HCA_WC_LENGTH_ERROR));
    assert_logged(f, "local-length");
    expect_wc(&p.a.send_cq, 0, HCA_WC_FLUSHED);
    assert_left(f, &p.a, COUNT - 1, COUNT - 1);
}

/* The driver flushes on an error CQE, never on an event alone. */
EHCA_TEST(flush, by_refused_request, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    set_field(&p.a, HCA_QP_RESPONDER_READS, 0);
    post_op(&p.b, &p.a, HCA_OP_RDMA_READ, 2, 8);
    expect_qp_event(f, HCA_EV_QP_ERROR, &p.a.qp);
    expect_wc(&p.a.send_cq, 0, HCA_WC_FLUSHED);
    expect_wc(&p.a.recv_cq, 0, FLUSHED_RECV);
    assert_left(f, &p.a, COUNT - 1, COUNT - 1);
}

EHCA_TEST(flush, in_mid_message, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    post_buffer(&p.b, 1, LONG_MESSAGE);
    post_buffer(&p.b, 2, LONG_MESSAGE);
    post_op(&p.a, &p.b, HCA_OP_SEND, 3, LONG_MESSAGE);
    move_to(&p.b, HCA_QPS_ERR);
    expect_wc(&p.b.recv_cq, 1, FLUSHED_RECV);
    assert_left(f, &p.b, 0, 1);
    expect_wc(&p.a.send_cq, 3, HCA_WC_RETRIES_EXCEEDED);
    assert_zero(&p.b.in, LONG_MESSAGE - 8, 8);
}

/* A doorbell in ERR wakes the consumer, whose poll makes the driver flush. */
EHCA_TEST(flush, doorbells_in_err, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    move_to(&p.a, HCA_QPS_ERR);
    hca_arm_cq(&p.a.send_cq, HCA_ARM_SOLICITED);
    hca_arm_cq(&p.a.recv_cq, HCA_ARM_SOLICITED);
    hca_ring_send(&p.a.qp, 0);
    assert_no_event(f, &f->hca->eq);

    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, p.a.send_cq.token);
    post_buffer(&p.a, 2, 8);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, p.a.recv_cq.token);
    assert_left(f, &p.a, 1, 1);
    assert_zero(&p.b.in, 0, 8);
}

EHCA_TEST_WITH(flush, full, PORTS_UP, "-device ehca,full-flush=on")
{
    for (unsigned by_verb = 0; by_verb < 2; by_verb++) {
        Pair p;

        fill_queues(f, &p);
        move_to(by_verb ? &p.a : &p.b, HCA_QPS_ERR);
        for (unsigned id = 0; id < COUNT; id++) {
            expect_wc(&p.a.send_cq, id, id || by_verb ? HCA_WC_FLUSHED :
                                        HCA_WC_RETRIES_EXCEEDED);
            expect_wc(&p.a.recv_cq, id, FLUSHED_RECV);
        }

        post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 10, 8);
        g_assert_cmphex(expect_wc(&p.a.send_cq, 10, HCA_WC_FLUSHED).op, ==,
                        HCA_OP_RDMA_READ);
        post_buffer(&p.a, 11, 8);
        expect_wc(&p.a.recv_cq, 11, FLUSHED_RECV);
        assert_left(f, &p.a, 0, 0);
    }
}
