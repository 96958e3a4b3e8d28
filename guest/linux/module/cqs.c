/*
 * Completion queues, and what the driver makes of their entries
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

static struct ib_cq *plain_cq(int entries)
{
    return create_cq(rig.device, entries, NULL, NULL, NULL);
}

static void test_cq_sizes(void)
{
    static const int sizes[] = { 1, 44, 45, 5000 };
    size_t i;

    for (i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct ib_qp_init_attr init = qp_init(IB_QPT_RC);
        Endpoint *e;
        int lap, sent, wrong = 0;

        about("%d entries", sizes[i]);
        init.send_cq = KEEP(plain_cq(sizes[i]), destroy_cq);
        CHECK(init.send_cq->cqe >= sizes[i]);
        init.cap.max_send_wr = init.send_cq->cqe;
        e = new_endpoint(1, init);
        connect_pair(e, new_endpoint(2, qp_init(IB_QPT_RC)));
        for (lap = 0; lap < 3; lap++) {
            for (sent = 0; sent < e->send_cq->cqe; sent++) {
                wrong += post_send(e, IB_WR_RDMA_WRITE) != 0;
            }
            while (sent--) {
                struct ib_wc wc = next_wc(e->send_cq);

                wrong += wc.status || wc.wr_id != e->sends - sent;
            }
        }
        EQUAL(wrong, 0);
        CHECK(is_empty(e->send_cq));
    }
}

static void test_notification(void)
{
    Endpoint *e = new_pair(IB_QPT_RC), *peer = e->peer;

    /* The EQ is in order, so a late wakeup would show in the next count. */
    CHECK(delivers(e));
    EQUAL(ib_req_notify_cq(e->send_cq, IB_CQ_NEXT_COMP), 0);
    CHECK(delivers(e));
    CHECK(delivers(e));
    EQUAL(ib_req_notify_cq(peer->recv_cq, IB_CQ_SOLICITED), 0);
    CHECK(delivers(e));
    CHECK(EVENTUALLY(atomic_read(&peer->wakeups) == 1));
    EQUAL(atomic_read(&e->wakeups), 1);

#ifdef HAVE_ib_cq_notify_flags
    EQUAL(ib_req_notify_cq(e->send_cq,
                           IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS), 0);
    EQUAL(post_send(e, IB_WR_RDMA_WRITE), 0);
    CHECK(EVENTUALLY(atomic_read(&e->wakeups) == 2));
    EQUAL(ib_req_notify_cq(e->send_cq,
                           IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS), 1);
#endif
}

static void test_bad_cqs(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    int entries = e->send_cq->cqe;
    struct ib_wc wc;
#ifdef HAVE_ib_cq_init_attr
    struct ib_cq_init_attr attr = { .cqe = 1, .flags = 1 };

    REFUSED(ib_create_cq(rig.device, NULL, NULL, NULL, &attr), -EINVAL);
#endif
    REFUSED(plain_cq(-1), -EINVAL);
    EQUAL(ib_poll_cq(e->send_cq, 0, &wc), -EINVAL);
    EQUAL(ib_req_notify_cq(e->send_cq, 0), -EINVAL);
    /* ehca_resize_cq is a stub. */
    EQUAL(ib_resize_cq(e->send_cq, 2 * entries), -EFAULT);
    EQUAL(e->send_cq->cqe, entries);
    CHECK(delivers(e));

    /* A CQ of 100 entries has two pages. */
    fail_hcall("ALLOC_RESOURCE,type=cq", 1);
    REFUSED(plain_cq(100), -ENOMEM);
    inject("hcall=REGISTER_RPAGES,type=cq,status=H_SUCCESS,nth=1");
    REFUSED(plain_cq(100), -ENOMEM);
    inject("hcall=REGISTER_RPAGES,type=cq,status=H_PAGE_REGISTERED,nth=2");
    REFUSED(plain_cq(100), -EAGAIN);
    inject("hcall=REGISTER_RPAGES,type=cq,status=H_HARDWARE,nth=1;"
           "hcall=FREE_RESOURCE,type=cq,status=H_RESOURCE,effect=on,nth=1");
    CHECK(IS_ERR(plain_cq(100)));
}

static void test_failed_free_of_a_cq(void)
{
    struct ib_cq *cq = KEEP(plain_cq(1), destroy_cq);
    Endpoint *next, *last;

    inject("hcall=FREE_RESOURCE,type=cq,status=H_RESOURCE,nth=1");
    EQUAL(destroy(cq), -EBUSY);
    next = new_endpoint(1, qp_init(IB_QPT_RC));
    last = new_endpoint(2, qp_init(IB_QPT_RC));
    EQUAL(destroy(cq), 0);

    /* The driver reads its EQ in order. */
    connect_pair(next, last);
    EQUAL(ib_req_notify_cq(next->send_cq, IB_CQ_NEXT_COMP), 0);
    EQUAL(ib_req_notify_cq(last->send_cq, IB_CQ_NEXT_COMP), 0);
    CHECK(delivers(next) && delivers(last));
    CHECK(EVENTUALLY(atomic_read(&last->wakeups)));
    if (!CLAIM(atomic_read(&next->wakeups), "the next CQ gets no events")) {
        /* Destroying that CQ would remove its token once more. */
        abandon_test();
    }
}

/* Complete requests without polling, until the CQ fails and the QP with it. */
static Endpoint *overflow_a_cq(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    int left = 4 * e->send_cq->cqe;

    while (left-- && state_of(e) == IB_QPS_RTS) {
        EQUAL(post_send(e, IB_WR_RDMA_WRITE), 0);
    }
    CHECK(e->sends > e->send_cq->cqe);
    CHECK(await_event(e, IB_EVENT_QP_FATAL));
    return e;
}

/* The firmware frees such a CQ only by force. */
static void test_cq_overflow(void)
{
    Endpoint *e = overflow_a_cq();

    EQUAL(destroy(e->qp), 0);
    EQUAL(destroy(e->send_cq), 0);
}

static void test_event_of_a_cq_overflow(void)
{
    /* The EQ has the CQ's event before the QP's. */
    CLAIM(test_bit(IB_EVENT_CQ_ERR, &overflow_a_cq()->events),
          "the consumer got no IB_EVENT_CQ_ERR");
}

static enum ib_wc_status status_for(u32 code)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    Request request = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);

    about("CQE status 0x%x", code);
    inject("cqe=alter,qp=%u,set=status,value=0x%x,nth=1", e->qp->qp_num,
           0x80000000 | code);
    return carry_out(e, &request);
}

/* The adapter gives most of these only with a fault. */
static void test_statuses(void)
{
    static const struct {
        enum ib_wc_status status;
        u32 codes[2];
    } statuses[] = {
        { IB_WC_LOC_LEN_ERR, { 0x01, 0x21 } },
        { IB_WC_LOC_QP_OP_ERR, { 0x02, 0x22 } },
        { IB_WC_LOC_EEC_OP_ERR, { 0x03, 0x23 } },
        { IB_WC_LOC_PROT_ERR, { 0x04, 0x24 } },
        { IB_WC_WR_FLUSH_ERR, { 0x05, 0x25 } },
        { IB_WC_WR_FLUSH_ERR, { 0x10 } },
        { IB_WC_MW_BIND_ERR, { 0x06 } },
        { IB_WC_GENERAL_ERR, { 0x07 } },
        { IB_WC_REM_INV_REQ_ERR, { 0x0807 } },
        { IB_WC_REM_ACCESS_ERR, { 0x1007 } },
        { IB_WC_REM_OP_ERR, { 0x1807 } },
        { IB_WC_REM_INV_RD_REQ_ERR, { 0x2007 } },
        { IB_WC_RETRY_EXC_ERR, { 0x08 } },
        { IB_WC_RNR_RETRY_EXC_ERR, { 0x09 } },
        { IB_WC_REM_ABORT_ERR, { 0x0a, 0x2d } },
        { IB_WC_INV_EECN_ERR, { 0x0b, 0x2e } },
        { IB_WC_INV_EEC_STATE_ERR, { 0x0c, 0x2f } },
        { IB_WC_BAD_RESP_ERR, { 0x0d } },
        { IB_WC_FATAL_ERR, { 0x0e } },
    };
    size_t i, j;

    for (i = 0; i < ARRAY_SIZE(statuses); i++) {
        for (j = 0; j < 2 && statuses[i].codes[j]; j++) {
            EQUAL(status_for(statuses[i].codes[j]), statuses[i].status);
        }
    }
}

static void test_unknown_remote_error(void)
{
    /* next_wc() polls into a zeroed completion. */
    CLAIM(status_for(0x2807) != IB_WC_SUCCESS, "the error reads as success");
}

/* The driver must drop each of these, and go on with the next entry. */
static void test_bad_entries(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);

    inject("cqe=duplicate,qp=%u,nth=1;"
           "cqe=alter,qp=%u,set=optype,value=0x55,nth=2;"
           "cqe=alter,qp=%u,set=token,value=0x123456,nth=3",
           e->qp->qp_num, e->qp->qp_num, e->qp->qp_num);
    while (e->sends < 4) {
        EQUAL(post_send(e, IB_WR_RDMA_WRITE), 0);
    }
    COMPLETES(e->send_cq, 1, IB_WC_SUCCESS);
    COMPLETES(e->send_cq, 4, IB_WC_SUCCESS);
    CHECK(is_empty(e->send_cq));
}

/* A QP is destroyed with an entry left in a CQ, which the next QP shares. */
static void test_entry_of_a_destroyed_qp(void)
{
    Endpoint *old = new_pair(IB_QPT_RC), *next;
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);

    post_receives(old, 1);
    EQUAL(post_send(old->peer, IB_WR_SEND), 0);
    COMPLETES(old->peer->send_cq, 1, IB_WC_SUCCESS);
    EQUAL(destroy(old->qp), 0);
    init.recv_cq = old->recv_cq;
    next = new_endpoint(1, init);
    bring_up(next, connection_of(next), IB_QPS_INIT, IB_QPS_INIT);
    post_receives(next, 1);
    CLAIM(is_empty(next->recv_cq), "a QP in INIT has received a message");
}

static const Test cq_tests[] = {
    TEST(cq_sizes),
    TEST(notification),
    TEST(bad_cqs),
    TEST(failed_free_of_a_cq),
    TEST(cq_overflow),
    TEST(event_of_a_cq_overflow),
    TEST(statuses),
    TEST(unknown_remote_error),
    TEST(bad_entries),
    TEST(entry_of_a_destroyed_qp),
    { }
};
