/*
 * verbs-test: QPs that fail, and what becomes of their requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests.h"

#define RECEIVES 1000           /* the id of the first */
#define BAD_KEY 0x7fffff00

/* The completions that one end must have, in each queue's order */
typedef struct Expected {
    uint64_t next, first_flushed, end;
} Expected;

/* An event may find the CQ empty, or bring many completions. */
static struct ibv_wc flush_next(Pair *pair, End *end)
{
    struct ibv_wc wc;

    if (!pair->setup.events) {
        return pair_next_completion(pair, end);
    }
    while (!cq_take(end->cq, &wc)) {
        if (!cq_wait_event(end->cq, pair->setup.timeout_ms)) {
            fail("QP %u got no completion event", end->qpn);
        }
        pair_arm(pair, end, true);
    }
    return wc;
}

static void flush_expect(Pair *pair, End *end, Expected sends,
                         Expected receives)
{
    struct ibv_wc wc;

    while (sends.next < sends.end || receives.next < receives.end) {
        Expected *queue;

        wc = flush_next(pair, end);
        queue = wc.wr_id < RECEIVES ? &sends : &receives;
        expect_equal("the completion's id", wc.wr_id, queue->next++);
        expect_equal("the completion's QP", wc.qp_num, end->qpn);
        expect_equal("the completion's status", wc.status,
                     wc.wr_id < queue->first_flushed ? IBV_WC_SUCCESS
                                                     : IBV_WC_WR_FLUSH_ERR);
    }
    if (cq_take(end->cq, &wc)) {
        fail("request %lu completes, but is not pending", wc.wr_id);
    }
}

static Expected flushed(uint64_t first, unsigned count)
{
    return (Expected) { first, first, first + count };
}

static void post_receives(const End *end, uint64_t first, unsigned count)
{
    struct ibv_sge room = {
        (uintptr_t)end->region->addr, GRH_SIZE, end->region->lkey,
    };

    for (unsigned i = 0; i < count; i++) {
        qp_receive(end->qp, first + i, &room, 1);
    }
}

/* A sleeping consumer must be woken, even if it wants only solicited events. */
static void flush_expect_wake_up(Pair *pair, End *end)
{
    if (pair->setup.events) {
        if (!cq_wait_event(end->cq, pair->setup.timeout_ms)) {
            fail("the flush of QP %u brings no completion event", end->qpn);
        }
        pair_arm(pair, end, true);
    }
}

static void flush_by_verb(const Setup *setup)
{
    unsigned depth = setup->depth;
    Pair pair;
    End *end = &pair.ends[0], *peer = &pair.ends[1];

    /* Several laps of unsignalled sends come first; none may come back. */
    pair_open(&pair, setup);
    pair.setup.events = false;
    for (unsigned i = 0; i < 40; i++) {
        post_receives(peer, RECEIVES, 2);
        send_empty(end, 0, 0);
        send_empty(end, 1, IBV_SEND_SIGNALED);
        pair_expect(&pair, end, 1, IBV_WC_SEND, IBV_WC_SUCCESS);
        flush_expect(&pair, peer, flushed(0, 0),
                     (Expected) { RECEIVES, -1, RECEIVES + 2 });
    }

    /* One receive succeeds unpolled, and the sends wait in SQD. */
    post_receives(end, RECEIVES, depth);
    send_empty(peer, 0, IBV_SEND_SIGNALED);
    pair_expect(&pair, peer, 0, IBV_WC_SEND, IBV_WC_SUCCESS);
    qp_move(setup->dev, end->qp, IBV_QPS_SQD);
    for (unsigned i = 0; i < depth; i++) {
        send_empty(end, i, i % 2 ? IBV_SEND_SIGNALED : 0);
    }
    pair.setup.events = setup->events;
    pair_arm(&pair, end, true);
    qp_move(setup->dev, end->qp, IBV_QPS_ERR);
    flush_expect_wake_up(&pair, end);
    flush_expect(&pair, end, flushed(0, depth),
                 (Expected) { RECEIVES, RECEIVES + 1, RECEIVES + depth });

    set_context(AT_MESSAGE, "posting in ERR");
    for (unsigned i = 0; i < 40; i++) {
        pair_arm(&pair, end, true);
        send_empty(end, i, 0);
        post_receives(end, RECEIVES + i, 1);
        flush_expect_wake_up(&pair, end);
        flush_expect(&pair, end, flushed(i, 1), flushed(RECEIVES + i, 1));
    }

    set_context(AT_MESSAGE, "after a reset");
    pair.setup.events = false;
    for (int i = 0; i < 2; i++) {
        qp_move(setup->dev, pair.ends[i].qp, IBV_QPS_RESET);
        pair_connect(&pair, &pair.ends[i]);
    }
    pass_message(&pair, end, 100);
    pass_message(&pair, peer, 100);
    pair_close(&pair);
}

const char *test_flush(Setup setup)
{
    for (setup.type = IBV_QPT_RC; setup.type <= IBV_QPT_UD; setup.type++) {
        for (int events = 0; events < 2; events++) {
            set_context(AT_RUN, "QP type %d, events %d", setup.type, events);
            setup.events = events;
            flush_by_verb(&setup);
        }
    }
    return NULL;
}

/* The requester fails with a CQE, and the responder with only an event. */
static void fail_by_access(const Setup *setup)
{
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];
    struct ibv_send_wr wrs[4];
    struct ibv_sge byte;

    pair_open(&pair, setup);
    pair.setup.events = false;
    post_receives(from, RECEIVES, 4);
    post_receives(to, RECEIVES, 4);
    byte = (struct ibv_sge) {
        (uintptr_t)from->region->addr, 1, from->region->lkey,
    };
    for (unsigned i = 0; i < LENGTH_OF(wrs); i++) {
        wrs[i] = pair_request(from, i, IBV_WR_SEND, &byte, 1);
        wrs[i].send_flags = 0;
        wrs[i].next = i + 1 < LENGTH_OF(wrs) ? &wrs[i + 1] : NULL;
    }
    wrs[1].opcode = IBV_WR_RDMA_WRITE;
    wrs[1].wr.rdma.rkey = BAD_KEY;
    if (setup->events) {
        ibv_req_notify_cq(from->cq, true);
    }
    qp_send(from->qp, wrs);
    pair_expect(&pair, from, 1, IBV_WC_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR);
    flush_expect(&pair, from, flushed(2, 2), flushed(RECEIVES, 4));

    /* A consumer that polls need not read the event. */
    pair_expect(&pair, to, RECEIVES, IBV_WC_RECV, IBV_WC_SUCCESS);
    pair.setup.events = setup->events;
    if (setup->events) {
        pair_arm(&pair, to, true);
        expect_event(&pair, to->qp, IBV_EVENT_QP_FATAL);
    }
    flush_expect(&pair, to, flushed(0, 0), flushed(RECEIVES + 1, 3));
    pair_close(&pair);
}

const char *test_failures(Setup setup)
{
    for (int events = 0; events < 2; events++) {
        set_context(AT_RUN, "events %d", events);
        setup.events = events;
        fail_by_access(&setup);
    }
    return NULL;
}

const char *test_cq_overflow(Setup setup)
{
    const Device *dev = setup.dev;
    struct ibv_cq *small = cq_create(dev, 1);
    /* ehca_create_cq() hides 20 entries. */
    unsigned count = small->cqe + 21;
    Pair pair;
    End *from = &pair.ends[0];
    struct ibv_cq *usual;

    setup.type = IBV_QPT_UD;
    pair_open(&pair, &setup);
    device_did(dev, "DESTROY_QP", ibv_destroy_qp(from->qp));
    from->qp = qp_create(dev, IBV_QPT_UD, small, NULL, count, 1);
    from->qpn = from->qp->qp_num;
    usual = from->cq;
    from->cq = small;
    pair_connect(&pair, from);
    for (unsigned i = 0; i < count; i++) {
        send_empty(from, i, IBV_SEND_SIGNALED);
    }
    expect_event(&pair, from->qp, IBV_EVENT_QP_FATAL);
    expect_equal("the QP's state", qp_state(dev, from->qp), IBV_QPS_ERR);
    flush_expect(&pair, from, (Expected) { 0, count - 1, count },
                 flushed(0, 0));
    cq_destroy(dev, usual);
    pair_close(&pair);
    return NULL;
}

/* In SQE the sends are flushed, and the receives go on. */
static const char *recover(const Setup *setup)
{
    Pair pair;
    End *end = &pair.ends[0], *peer = &pair.ends[1];

    pair_open(&pair, setup);
    for (unsigned round = 0; round < 12; round++) {
        struct ibv_sge bad = { (uintptr_t)end->region->addr, 1, BAD_KEY };
        struct ibv_send_wr second = pair_request(end, 1, IBV_WR_SEND, NULL, 0);
        struct ibv_send_wr first = pair_request(end, 0, IBV_WR_SEND, &bad, 1);

        set_context(AT_MESSAGE, "round %u", round);
        first.next = &second;
        qp_send(end->qp, &first);
        pair_expect(&pair, end, 0, IBV_WC_SEND, IBV_WC_LOC_PROT_ERR);
        expect_equal("the state", qp_state(setup->dev, end->qp), IBV_QPS_SQE);
        flush_expect(&pair, end, flushed(1, 1), flushed(0, 0));
        pass_message(&pair, peer, 100);

        /* These are still unpolled at the move to RTS. */
        ibv_req_notify_cq(end->cq, true);
        send_empty(end, 2, 0);
        send_empty(end, 3, IBV_SEND_SIGNALED);
        qp_move(setup->dev, end->qp, IBV_QPS_RTS);
        flush_expect(&pair, end, flushed(2, 2), flushed(0, 0));
        pass_message(&pair, end, 100);
    }
    pair_close(&pair);
    return NULL;
}

const char *test_uc_recovery(Setup setup)
{
    setup.type = IBV_QPT_UC;
    return recover(&setup);
}

const char *test_ud_recovery(Setup setup)
{
    setup.type = IBV_QPT_UD;
    return recover(&setup);
}
