/*
 * Shared receive queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

static atomic_t limit_events;

static void srq_event(struct ib_event *event, void *context)
{
    atomic_add(event->event == IB_EVENT_SRQ_LIMIT_REACHED, &limit_events);
}

static struct ib_srq *create_srq(u32 depth, u32 sges)
{
    struct ib_srq_init_attr init = {
        .event_handler = srq_event,
        .attr = { .max_wr = depth, .max_sge = sges },
    };

    return ib_create_srq(rig.pd, &init);
}

/* A QP with an SRQ, connected to one without */
static Endpoint *new_attached_pair(struct ib_srq *srq, int type)
{
    struct ib_qp_init_attr init = qp_init(type);
    Endpoint *peer = new_endpoint(2, init);

    init.srq = srq;
    return connect_pair(new_endpoint(1, init), peer);
}

static struct ib_srq_attr srq_attributes(struct ib_srq *srq)
{
    struct ib_srq_attr attr;

    MUST(EQUAL(ib_query_srq(srq, &attr), 0));
    return attr;
}

static void test_srqs(void)
{
    struct ib_srq *srq = KEEP(create_srq(DEPTH, 3), destroy_srq);
    Endpoint *rc = new_attached_pair(srq, IB_QPT_RC);
    Endpoint *ud = new_attached_pair(srq, IB_QPT_UD);
    struct ib_srq_attr attr = srq_attributes(srq);
    int i;

    CHECK(attr.max_wr >= DEPTH);
    EQUAL(attr.max_sge, 3);
    for (i = 0; i < 2 * attr.max_wr; i++) {
        about("message %d", i);
        CHECK(delivers(rc->peer) && delivers(ud->peer));
    }
    about("the limit");
    CHECK(delivers(rc));

    atomic_set(&limit_events, 0);
    post_receives(rc, 4);
    attr.srq_limit = 3;
    EQUAL(ib_modify_srq(srq, &attr, IB_SRQ_LIMIT), 0);
    for (i = 3; i >= 1; i--) {
        EQUAL(srq_attributes(srq).srq_limit, i > 1 ? 3 : 0);
        EQUAL(post_send(rc->peer, IB_WR_SEND), 0);
        COMPLETES(rc->recv_cq, rc->receives - i, IB_WC_SUCCESS);
    }

    /* The last receive outlasts the QP that has posted it. */
    EQUAL(move_to(rc, IB_QPS_ERR), 0);
    CHECK(await_event(rc, IB_EVENT_QP_LAST_WQE_REACHED));
    EQUAL(atomic_read(&limit_events), 1);
    CHECK(is_empty(rc->recv_cq));
    EQUAL(post_send(ud->peer, IB_WR_SEND), 0);
    COMPLETES(ud->peer->send_cq, ud->peer->sends, IB_WC_SUCCESS);
    COMPLETES(ud->recv_cq, rc->receives, IB_WC_SUCCESS);
    EQUAL(move_to(rc, IB_QPS_RESET), 0);
    CHECK(delivers(ud->peer));
}

static void test_bad_srqs(void)
{
    struct ib_srq *srq = KEEP(create_srq(DEPTH, 1), destroy_srq);
    Endpoint *e = new_attached_pair(srq, IB_QPT_RC);
    struct ib_qp_init_attr init = qp_init(IB_QPT_UC);
    struct ib_srq_attr attr = { .max_wr = 2 * DEPTH, .srq_limit = 1 };
    struct ib_recv_wr receive = { }, *bad;
    int call;
#ifdef HAVE_srq_type
    struct ib_srq_init_attr xrc = { .srq_type = IB_SRQT_XRC };

    REFUSED(ib_create_srq(rig.pd, &xrc), -ENOSYS);
#endif
    REFUSED(create_srq(DEPTH, 4), -EINVAL);
    EQUAL(ib_modify_srq(srq, &attr, IB_SRQ_MAX_WR), -EINVAL);
    EQUAL(ib_post_recv(e->qp, &receive, &bad), -ENODEV);
    init.send_cq = init.recv_cq = e->send_cq;
    init.srq = srq;
    REFUSED(ib_create_qp(rig.pd, &init), -EINVAL);
    init.qp_type = IB_QPT_RC | LOW_LATENCY;
    REFUSED(ib_create_qp(rig.pd, &init), -EINVAL);

    fail_hcall("MODIFY_QP", 1);
    EQUAL(ib_modify_srq(srq, &attr, IB_SRQ_LIMIT), -ENOMEM);
    fail_hcall("QUERY_QP", 1);
    EQUAL(ib_query_srq(srq, &attr), -ENOMEM);
    EQUAL(srq_attributes(srq).srq_limit, 0);
    CHECK(delivers(e->peer));
    /* ehca_create_srq moves an SRQ to INIT, enables it, and moves it to RTR. */
    for (call = 1; call <= 3; call++) {
        about("call %d", call);
        fail_hcall("MODIFY_QP", call);
        REFUSED(create_srq(DEPTH, 1), -ENOMEM);
    }
}

static void test_unpolled_send_with_an_srq(void)
{
    Endpoint *e = new_attached_pair(KEEP(create_srq(DEPTH, 1), destroy_srq),
                                    IB_QPT_RC);

    post_receives(e->peer, 1);
    EQUAL(ib_req_notify_cq(e->send_cq, IB_CQ_NEXT_COMP), 0);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    CHECK(EVENTUALLY(atomic_read(&e->wakeups)));
    EQUAL(move_to(e, IB_QPS_ERR), 0);
    CHECK(await_event(e, IB_EVENT_QP_LAST_WQE_REACHED));
    CLAIM(next_wc(e->send_cq).status == IB_WC_SUCCESS,
          "a send that had completed is flushed");
}

static const Test srq_tests[] = {
    TEST(srqs),
    TEST(bad_srqs),
    TEST(unpolled_send_with_an_srq),
    { }
};
