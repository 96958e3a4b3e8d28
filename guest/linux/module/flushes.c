/*
 * Flushes, which the driver makes in software, and recovery from SQE
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

static void check_flushed(struct ib_cq *cq, u64 first, u64 last)
{
    while (first <= last) {
        COMPLETES(cq, first++, IB_WC_WR_FLUSH_ERR);
    }
    CHECK(is_empty(cq));
}

/* Of 4 receives, 2 have succeeded and are not polled. */
static void receive_half(Endpoint *e)
{
    post_receives(e, 4);
    while (e->peer->sends < 2) {
        EQUAL(post_send(e->peer, IB_WR_SEND), 0);
        COMPLETES(e->peer->send_cq, e->peer->sends, IB_WC_SUCCESS);
    }
}

static void test_flush_by_verb(void)
{
    static const struct {
        enum ib_wr_opcode request;
        enum ib_wc_opcode completion;
    } opcodes[] = {
        { IB_WR_SEND, IB_WC_SEND },
        { IB_WR_RDMA_WRITE_WITH_IMM, IB_WC_RDMA_WRITE },
        { IB_WR_RDMA_READ, IB_WC_RDMA_READ },
    };
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_wc wcs[8];
    int i;

    receive_half(e);
    EQUAL(post_send(e, IB_WR_RDMA_WRITE), 0);
    EQUAL(move_to(e, IB_QPS_SQD), 0);
    CHECK(await_event(e, IB_EVENT_SQ_DRAINED));
    for (i = 0; i < 3; i++) {
        EQUAL(post_send(e, opcodes[i].request), 0);
    }
    EQUAL(move_to(e, IB_QPS_ERR), 0);

    /* The flush follows the last real completion of both queues. */
    COMPLETES(e->send_cq, 1, IB_WC_SUCCESS);
    COMPLETES(e->recv_cq, 1, IB_WC_SUCCESS);
    COMPLETES(e->recv_cq, 2, IB_WC_SUCCESS);
    check_flushed(e->recv_cq, 3, 4);
    MUST(EQUAL(ib_poll_cq(e->send_cq, ARRAY_SIZE(wcs), wcs), 3));
    for (i = 0; i < 3; i++) {
        EQUAL(wcs[i].wr_id, 2 + i);
        EQUAL(wcs[i].status, IB_WC_WR_FLUSH_ERR);
        EQUAL(wcs[i].opcode, opcodes[i].completion);
    }

    post_receives(e, 1);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    check_flushed(e->send_cq, 5, 5);
    check_flushed(e->recv_cq, 5, 5);
}

static void test_flush_after_an_error(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);

    post_receives(e, 2);
    EQUAL(post_bad_write(e), 0);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    CHECK(await_event(e->peer, IB_EVENT_QP_FATAL));
    COMPLETES(e->send_cq, 1, IB_WC_REM_ACCESS_ERR);
    check_flushed(e->send_cq, 2, 3);
    check_flushed(e->recv_cq, 1, 2);
}

/* A QP that is destroyed must leave the CQ's list of QPs to flush. */
static void test_flush_on_a_shared_cq(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_UD);
    Endpoint *all[3];
    int i;

    init.send_cq = init.recv_cq =
        KEEP(create_cq(rig.device, CQ_DEPTH, NULL, NULL, NULL), destroy_cq);
    for (i = 0; i < 3; i++) {
        all[i] = new_endpoint(1, init);
        all[i]->receives = i == 2 ? 2 : 100 * i;
        bring_up(all[i], connection_of(all[i]), IB_QPS_INIT, IB_QPS_RTS);
        post_receives(all[i], 2);
        EQUAL(move_to(all[i], IB_QPS_ERR), 0);
    }
    EQUAL(destroy(all[1]->qp), 0);
    check_flushed(init.recv_cq, 1, 4);
}

static void test_flush_after_an_event(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);

    post_receives(e, 1);
    EQUAL(post_bad_write(e->peer), 0);
    CHECK(await_event(e, IB_EVENT_QP_FATAL));
    EQUAL(move_to(e, IB_QPS_ERR), 0);
    CLAIM(!is_empty(e->recv_cq), "the failed QP keeps its receive");
}

static void test_receives_before_a_send_error(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);

    receive_half(e);
    EQUAL(post_bad_write(e), 0);
    CHECK(await_event(e->peer, IB_EVENT_QP_FATAL));
    COMPLETES(e->send_cq, 1, IB_WC_REM_ACCESS_ERR);
    MUST(CLAIM(next_wc(e->recv_cq).status == IB_WC_SUCCESS,
               "a receive that had succeeded is flushed"));
    COMPLETES(e->recv_cq, 2, IB_WC_SUCCESS);
    check_flushed(e->recv_cq, 3, 4);
}

static void test_flush_after_a_lap(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    /* The ring has a slot that stays free, and one for a hidden read. */
    u32 slots = e->cap.max_send_wr + 2;
    struct ib_wc wc;

    while (e->sends < slots - 1) {
        Request request = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);

        request.send.wr.send_flags = 0;
        EQUAL(post_request(e, &request), 0);
    }
    CHECK(delivers(e));
    EQUAL(post_send(e, IB_WR_SEND), 0);
    EQUAL(move_to(e, IB_QPS_ERR), 0);
    COMPLETES(e->send_cq, slots + 1, IB_WC_WR_FLUSH_ERR);
    CLAIM(!ib_poll_cq(e->send_cq, 1, &wc),
          "a send of the ring's last lap is flushed");
}

static void test_flush_after_a_refusal(void)
{
    Endpoint *e = new_pair(IB_QPT_UD);

    e->ah = NULL;
    EQUAL(post_send(e, IB_WR_SEND), -EINVAL);
    EQUAL(move_to(e, IB_QPS_ERR), 0);
    CLAIM(is_empty(e->send_cq), "a send that was refused is flushed");
}

/* This needs poll_all_eqs=0, so that only an interrupt delivers an event. */
static void test_event_of_a_destroyed_qp(void)
{
    Endpoint *old = new_pair(IB_QPT_RC), *next;

    inject("event=qp-error,on=FREE_RESOURCE,type=qp,count=1;irq=lost,type=eq");
    EQUAL(destroy(old->qp), 0);
    next = new_endpoint(1, qp_init(IB_QPT_RC));
    stop_faults();
    connect_pair(next, new_endpoint(2, qp_init(IB_QPT_RC)));
    /* The driver reads its EQ in order. */
    EQUAL(ib_req_notify_cq(next->send_cq, IB_CQ_NEXT_COMP), 0);
    CHECK(delivers(next));
    CHECK(EVENTUALLY(atomic_read(&next->wakeups)));
    CLAIM(!next->events, "a healthy QP has got the event of a destroyed one");
}

/* Send 1 fails, and 2 and 3 wait behind it. */
static Endpoint *new_pair_in_sqe(int type)
{
    Endpoint *e = new_pair(type);

    EQUAL(post_bad_send(e), 0);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    MUST(CHECK(EVENTUALLY(state_of(e) == IB_QPS_SQE)));
    return e;
}

/* One poll takes all entries, so that they are the adapter's own. */
static void check_purge(Endpoint *e)
{
    struct ib_wc wcs[8];
    int i;

    post_receives(e->peer, 1);
    MUST(EQUAL(move_to(e, IB_QPS_RTS), 0));
    fill_pattern(e->buffer->data, MESSAGE_SIZE, 4);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    COMPLETES(e->peer->recv_cq, e->peer->receives, IB_WC_SUCCESS);
    CHECK(has_pattern(e->peer->buffer->data + GRH_SIZE, MESSAGE_SIZE, 4));
    MUST(EQUAL(ib_poll_cq(e->send_cq, ARRAY_SIZE(wcs), wcs), 4));
    for (i = 0; i < 4; i++) {
        EQUAL(wcs[i].wr_id, 1 + i);
        EQUAL(wcs[i].status, i == 0 ? IB_WC_LOC_PROT_ERR :
                             i == 3 ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
    }
    CHECK(delivers(e));
}

static void test_sqe_recovery(void)
{
    Endpoint *e = new_pair_in_sqe(IB_QPT_UD);

    CHECK(delivers(e->peer));
    check_purge(e);

    /* The driver drops the purged entries of a QP that is gone. */
    e = new_pair_in_sqe(IB_QPT_UD);
    EQUAL(move_to(e, IB_QPS_RTS), 0);
    EQUAL(destroy(e->qp), 0);
    CHECK(is_empty(e->send_cq));

    e = new_pair_in_sqe(IB_QPT_UC);
    post_receives(e->peer, 1);
    EQUAL(move_to(e, IB_QPS_RTS), 0);
    fill_pattern(e->buffer->data, MESSAGE_SIZE, 4);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    COMPLETES(e->peer->recv_cq, 1, IB_WC_SUCCESS);
    CHECK(has_pattern(e->peer->buffer->data, MESSAGE_SIZE, 4));
    COMPLETES(e->send_cq, 1, IB_WC_LOC_PROT_ERR);
}

static void test_sqe_hcalls(void)
{
    Endpoint *e = new_pair_in_sqe(IB_QPT_UD);

    fail_hcall("DISABLE_AND_GETC", 1);
    EQUAL(move_to(e, IB_QPS_RTS), -ENOMEM);
    inject("hcall=DISABLE_AND_GETC,set=r4,value=8,nth=1");
    EQUAL(move_to(e, IB_QPS_RTS), -EFAULT);
    EQUAL(state_of(e), IB_QPS_SQE);
    check_purge(e);
}

/* A consumer learns of SQE by polling, and so has polled before it recovers. */
static void test_send_after_sqe(void)
{
    Endpoint *e = new_pair_in_sqe(IB_QPT_UD);
    struct ib_wc wc;

    COMPLETES(e->send_cq, 1, IB_WC_LOC_PROT_ERR);
    EQUAL(move_to(e, IB_QPS_RTS), 0);
    post_receives(e->peer, 1);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    COMPLETES(e->peer->recv_cq, 1, IB_WC_SUCCESS);
    COMPLETES(e->send_cq, 2, IB_WC_WR_FLUSH_ERR);
    COMPLETES(e->send_cq, 3, IB_WC_WR_FLUSH_ERR);
    wc = next_wc(e->send_cq);
    EQUAL(wc.wr_id, 4);
    CLAIM(wc.status == IB_WC_SUCCESS, "a send that has arrived is flushed");
}

static void test_receive_in_sqe(void)
{
    Endpoint *e = new_pair_in_sqe(IB_QPT_UD);

    post_receives(e, 1);
    COMPLETES(e->send_cq, 1, IB_WC_LOC_PROT_ERR);
    MUST(CLAIM(is_empty(e->recv_cq), "a receive is flushed in SQE"));
    EQUAL(post_send(e->peer, IB_WR_SEND), 0);
    COMPLETES(e->recv_cq, 1, IB_WC_SUCCESS);
}

static const Test flush_tests[] = {
    TEST(flush_by_verb),
    TEST(flush_after_an_error),
    TEST(flush_on_a_shared_cq),
    TEST(flush_after_an_event),
    TEST(receives_before_a_send_error),
    TEST(flush_after_a_lap),
    TEST(flush_after_a_refusal),
    TEST(event_of_a_destroyed_qp),
    TEST(sqe_recovery),
    TEST(sqe_hcalls),
    TEST(send_after_sqe),
    TEST(receive_in_sqe),
    { }
};
