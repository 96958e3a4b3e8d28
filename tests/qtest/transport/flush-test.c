/*
 * eHCA qtests: the requests that a QP holds when it enters ERR
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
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
    assert_left(f, &p.a, COUNT, COUNT);

    /* The driver may move a QP from ERR to ERR. */
    move_to(&p.a, HCA_QPS_ERR);
    assert_left(f, &p.a, COUNT, COUNT);
    assert_no_event(f, &f->hca->eq);
    assert_running(&p.b);
}

/* Two of the receives succeed, and are not polled. */
static void fill_queues_and_receive(Fixture *f, Pair *p)
{
    fill_queues(f, p);
    for (unsigned id = 0; id < 2; id++) {
        post_op(&p->b, &p->a, HCA_OP_SEND, id, 8);
        expect_wc(&p->b.send_cq, id, HCA_WC_OK);
    }
}

/* An error CQE on the send CQ would make the driver flush the two receives. */
EHCA_TEST(flush, by_verb_with_unpolled_receives, PORTS_UP)
{
    Pair p;

    fill_queues_and_receive(f, &p);
    move_to(&p.a, HCA_QPS_ERR);
    assert_no_wc(f, &p.a.send_cq);
    expect_wc(&p.a.recv_cq, 0, HCA_WC_OK);
    expect_wc(&p.a.recv_cq, 1, HCA_WC_OK);
    assert_left(f, &p.a, COUNT, COUNT - 2);
}

EHCA_TEST(flush, by_failed_send, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    set_link(f, 2, false);
    expect_local_failure(f, &p, 0, HCA_WC_RETRIES_EXCEEDED);
    assert_left(f, &p.a, COUNT - 1, COUNT);
}

EHCA_TEST(flush, by_failed_receive, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    post_op(&p.b, &p.a, HCA_OP_SEND, 1, 9);
    expect_wc(&p.a.recv_cq, 0, HCA_WC_ON_RECV(HCA_WC_LENGTH_ERROR));
    assert_logged(f, "local-length");
    assert_left(f, &p.a, COUNT, COUNT - 1);
}

/* Both ends have receives posted, and only the write gets a CQE. */
EHCA_TEST(flush, by_wrong_rkey, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_buffer(&p.a, 1, 8);
    post_buffer(&p.b, 2, 8);
    p.b.in.region.rkey++;
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 3, 8);
    expect_refusal(f, &p, 3, HCA_WC_REMOTE_ACCESS_ERROR);
    assert_logged(f, "bad-remote-key");
    assert_left(f, &p.a, 0, 1);
    assert_left(f, &p.b, 0, 1);
}

EHCA_TEST(flush, in_mid_message, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    post_buffer(&p.b, 1, LONG_MESSAGE);
    post_buffer(&p.b, 2, LONG_MESSAGE);
    post_op(&p.a, &p.b, HCA_OP_SEND, 3, LONG_MESSAGE);
    move_to(&p.b, HCA_QPS_ERR);
    assert_left(f, &p.b, 0, 2);
    expect_wc(&p.a.send_cq, 3, HCA_WC_RETRIES_EXCEEDED);
    assert_zero(&p.b.in, LONG_MESSAGE - 8, 8);
}

static void open_on_srq(Fixture *f, Pair *p, HcaQp *srq)
{
    assert_ok(hca_create_qp(f->hca, srq, &(HcaQpAttr) { .is_srq = true }));
    create_pair(f, p, (HcaQpAttr) { HCA_RC, .srq = srq });
    connect_pair(p);
}

/* The driver flushes no SRQ, so without this CQE the buffer would be lost. */
EHCA_TEST(flush, in_mid_message_on_an_srq, PORTS_UP)
{
    HcaSge sge;
    HcaQp srq;
    Pair p;

    open_on_srq(f, &p, &srq);
    set_buffers(&p.a, LONG_MESSAGE);
    set_buffers(&p.b, LONG_MESSAGE);
    sge = hca_sge(&p.b.in, 0, LONG_MESSAGE);
    hca_post_recv(&srq, 1, &sge, 1);
    hca_post_recv(&srq, 2, &sge, 1);
    post_op(&p.a, &p.b, HCA_OP_SEND, 3, LONG_MESSAGE);
    move_to(&p.b, HCA_QPS_ERR);
    expect_wc(&p.b.recv_cq, 1, FLUSHED_RECV);
    assert_no_wc(f, &p.b.recv_cq);
}

static void arm_both(const Endpoint *end)
{
    hca_arm_cq(&end->send_cq, HCA_ARM_NEXT);
    hca_arm_cq(&end->recv_cq, HCA_ARM_SOLICITED);
}

/* What internal_modify_qp() does for a kernel's QP */
static void stop_as_driver(Fixture *f, Endpoint *end)
{
    HcaNextWqes next;

    move_to(end, HCA_QPS_ERR);
    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_FLUSH, end->qp.handle,
                               &next));
}

/* Check that exactly these CQs have had an event; either may be NULL. */
static void assert_woken(Fixture *f, const HcaCq *first, const HcaCq *second)
{
    const HcaCq *cqs[] = { first, second };
    HcaEvent event;

    g_assert_true(take_irq(f, f->hca->eq.irq));
    for (size_t i = 0; i < ARRAY_SIZE(cqs) && cqs[i]; i++) {
        g_assert_true(hca_poll_eq(&f->hca->eq, &event));
        g_assert_true(event.completion);
        g_assert_cmpuint(event.token, ==, cqs[i]->token);
        hca_ack_cq_event(cqs[i]);
    }
    assert_no_event(f, &f->hca->eq);
}

/* An event during the hcall would come before ehca_add_to_err_list(). */
EHCA_TEST(flush, wakes_after_the_verb, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    arm_both(&p.a);
    stop_as_driver(f, &p.a);
    step_clock(f, 10 * SCALE_MS - 1);
    assert_no_event(f, &f->hca->eq);
    machine_migrate(f);
    step_clock(f, 1);
    assert_woken(f, &p.a.send_cq, &p.a.recv_cq);

    /* The vCPU may have been held up, so exactly three more events follow. */
    for (int i = 0; i < 3; i++) {
        arm_both(&p.a);
        assert_no_event(f, &f->hca->eq);
        step_clock(f, (int64_t)250 * SCALE_MS << 2 * i);
        assert_woken(f, &p.a.send_cq, &p.a.recv_cq);
    }
    arm_both(&p.a);
    assert_no_wc(f, &p.a.send_cq);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST(flush, wakes_only_for_requests, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_buffer(&p.a, 1, 8);
    arm_both(&p.a);
    stop_as_driver(f, &p.a);
    settle(f);
    assert_woken(f, &p.a.recv_cq, NULL);
}

/* A datagram that is too long has taken this receive, and left it unused. */
EHCA_TEST(flush, wakes_for_a_taken_receive, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_recv(&a, 1, 8);
    post_send(&b, &a, 2, 9);
    arm_both(&a);
    stop_as_driver(f, &a);
    settle(f);
    assert_woken(f, &a.recv_cq, NULL);
}

/* In SQE the driver flushes the sends, and the receives are still at work. */
EHCA_TEST(flush, wakes_in_sqe, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_UC);
    post_buffer(&p.a, 1, 8);
    write_op(&p.a, &p.b, HCA_OP_RDMA_READ, 2, 8, 0);
    write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 3, 8, 0);
    hca_ring_send(&p.a.qp, 2);
    assert_logged(f, "bad-wqe");
    arm_both(&p.a);
    machine_migrate(f);
    assert_no_event(f, &f->hca->eq);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OPERATION_ERROR);
    assert_woken(f, &p.a.send_cq, NULL);

    /* The event for a later send waits for arming, but not past a recovery. */
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 4, 8);
    arm_both(&p.a);
    assert_woken(f, &p.a.send_cq, NULL);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 5, 8);
    move_to(&p.a, HCA_QPS_RTS);
    machine_migrate(f);
    arm_both(&p.a);
    assert_no_event(f, &f->hca->eq);
}

/* The driver calls ehca_add_to_err_list() once it has polled the last CQE. */
EHCA_TEST(flush, wakes_after_the_last_cqe, PORTS_UP)
{
    Pair p;

    fill_queues_and_receive(f, &p);
    arm_both(&p.a);
    stop_as_driver(f, &p.a);
    settle(f);

    /* The two receives raised no event, so the consumer is woken for them. */
    assert_woken(f, &p.a.recv_cq, NULL);
    arm_both(&p.a);
    expect_wc(&p.a.recv_cq, 0, HCA_WC_OK);
    machine_migrate(f);
    assert_no_event(f, &f->hca->eq);
    expect_wc(&p.a.recv_cq, 1, HCA_WC_OK);
    assert_woken(f, &p.a.send_cq, &p.a.recv_cq);
}

/* The CQ of the error CQE is not armed as the driver polls it. */
EHCA_TEST(flush, wakes_after_an_error_cqe, PORTS_UP)
{
    Pair p;

    fill_queues(f, &p);
    arm_both(&p.a);
    set_link(f, 2, false);
    assert_woken(f, &p.a.send_cq, NULL);
    expect_wc(&p.a.send_cq, 0, HCA_WC_RETRIES_EXCEEDED);
    assert_woken(f, &p.a.recv_cq, NULL);
    machine_migrate(f);
    arm_both(&p.a);
    assert_woken(f, &p.a.send_cq, NULL);
    arm_both(&p.a);
    settle(f);
    assert_no_event(f, &f->hca->eq);
}

/* Each QP waits for its own last CQE, whichever was stopped first. */
EHCA_TEST(flush, wakes_on_a_shared_cq, PORTS_UP)
{
    Endpoint ends[2], peer;
    HcaCq shared;

    assert_ok(hca_create_cq(f->hca, &shared, 16));
    open_endpoint(f->hca, &peer, 1, NULL);
    for (unsigned i = 0; i < 2; i++) {
        Endpoint *end = &ends[i];
        const HcaQpAttr attr = { HCA_UD, &shared, &end->recv_cq };

        open_endpoint(f->hca, end, 1, NULL);
        assert_ok(hca_destroy_qp(f->hca, &end->qp));
        assert_ok(hca_create_qp(f->hca, &end->qp, &attr));
        assert_ok(hca_start_ud(f->hca, &end->qp, 1, TEST_QKEY));
        post_recv(end, 0, 8);
        post_send(end, &peer, i, 8);
        hca_arm_cq(&end->recv_cq, HCA_ARM_NEXT);
    }
    stop_as_driver(f, &ends[1]);
    stop_as_driver(f, &ends[0]);
    settle(f);
    for (unsigned i = 0; i < 2; i++) {
        expect_wc(&shared, i, HCA_WC_OK);
        assert_woken(f, &ends[i].recv_cq, NULL);
    }
}

/* The driver makes no further hcall for a QP that is attached to an SRQ. */
EHCA_TEST(flush, wakes_on_an_srq, PORTS_UP)
{
    HcaQp srq;
    Pair p;

    open_on_srq(f, &p, &srq);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 8);
    arm_both(&p.a);
    move_to(&p.a, HCA_QPS_ERR);
    expect_qp_event(f, HCA_EV_QP_ERROR, &p.a.qp);
    assert_no_wc(f, &p.a.send_cq);
    assert_woken(f, &p.a.send_cq, NULL);
}

EHCA_TEST(flush, no_wake_after_a_reset_or_free, PORTS_UP)
{
    for (unsigned i = 0; i < 4; i++) {
        Pair p;

        fill_queues_and_receive(f, &p);
        stop_as_driver(f, &p.a);
        if (i & 1) {
            /* Now both queues wait for their CQs to be armed. */
            expect_wc(&p.a.recv_cq, 0, HCA_WC_OK);
            expect_wc(&p.a.recv_cq, 1, HCA_WC_OK);
        }
        if (i & 2) {
            assert_ok(hca_destroy_qp(f->hca, &p.a.qp));
        } else {
            move_to(&p.a, HCA_QPS_RESET);
        }
        arm_both(&p.a);
        if (!(i & 1)) {
            hca_credit_cq(&p.a.recv_cq, 2);
        }
        settle(f);
        assert_no_event(f, &f->hca->eq);
    }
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
