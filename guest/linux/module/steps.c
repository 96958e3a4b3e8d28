/*
 * A consumer that the host drives step by step
 *
 * The test "steps" connects two RC QPs on port 1: the QP under test, which has
 * a CQ for each queue, and its peer, which has one.  The words of each answer
 * are the steps in steps[].  The parameter "log" has a line for each completion
 * and event of the QP under test.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

typedef struct Queue {
    const char *name;
    struct ib_cq *cq;
    int arming;
} Queue;

/* RDS arms its CQs in the same way. */
static Queue send_queue = { "send", .arming = IB_CQ_NEXT_COMP };
static Queue receive_queue = { "receive", .arming = IB_CQ_SOLICITED };
static Endpoint *consumer;

static DEFINE_SPINLOCK(log_lock);
static char log_text[4000];
static size_t log_length;

static void PRINTF(1) consumer_log(const char *format, ...)
{
    unsigned long flags;
    va_list args;

    va_start(args, format);
    spin_lock_irqsave(&log_lock, flags);
    log_length += vscnprintf(log_text + log_length,
                             sizeof(log_text) - log_length, format, args);
    spin_unlock_irqrestore(&log_lock, flags);
    va_end(args);
}

static int consumer_get_log(char *text, struct kernel_param *param)
{
    int length;

    spin_lock_irq(&log_lock);
    length = sprintf(text, "%.*s", (int)log_length, log_text);
    spin_unlock_irq(&log_lock);
    return length;
}

module_param_call(log, NULL, consumer_get_log, NULL, 0400);

static const char *consumer_status_name(enum ib_wc_status status)
{
    switch (status) {
    case IB_WC_SUCCESS:
        return "ok";
    case IB_WC_WR_FLUSH_ERR:
        return "flushed";
    case IB_WC_REM_ACCESS_ERR:
        return "refused";
    default:
        return "failed";
    }
}

static int consumer_poll(Queue *queue)
{
    struct ib_wc wc;
    int found;

    while ((found = ib_poll_cq(queue->cq, 1, &wc)) > 0) {
        consumer_log("%s %u %s\n", queue->name, (unsigned)wc.wr_id,
                     consumer_status_name(wc.status));
    }
    return found;
}

static int consumer_arm(Queue *queue)
{
    return ib_req_notify_cq(queue->cq, queue->arming);
}

static void consumer_completion_handler(struct ib_cq *cq, void *queue)
{
    consumer_arm(queue);
    consumer_poll(queue);
}

static void consumer_event_handler(struct ib_event *event, void *context)
{
    consumer_log("event %s\n",
                 event->event == IB_EVENT_QP_FATAL ? "fatal" : "other");
}

static int consumer_await_peer(enum ib_wc_status expected)
{
    return next_wc(consumer->peer->send_cq).status == expected ? 0 : -EIO;
}

static int step_receive(void)
{
    return post_receive(consumer);
}

static int step_send(void)
{
    return post_send(consumer, IB_WR_SEND);
}

static int step_unsignalled_send(void)
{
    Request request = request_of(consumer, IB_WR_SEND, MESSAGE_SIZE);

    request.send.wr.send_flags = 0;
    return post_request(consumer, &request);
}

static int step_bad_write(void)
{
    return post_bad_write(consumer);
}

static int step_peer_receives(void)
{
    return post_receive(consumer->peer) ?: consumer_await_peer(IB_WC_SUCCESS);
}

static int step_peer_sends(void)
{
    return post_send(consumer->peer, IB_WR_SEND) ?:
           consumer_await_peer(IB_WC_SUCCESS);
}

static int step_peer_writes_badly(void)
{
    return post_bad_write(consumer->peer) ?:
           consumer_await_peer(IB_WC_REM_ACCESS_ERR);
}

static int step_move_to_error(void)
{
    return move_to(consumer, IB_QPS_ERR);
}

static int step_poll_sends(void)
{
    return consumer_poll(&send_queue);
}

static int step_poll_receives(void)
{
    return consumer_poll(&receive_queue);
}

static int step_arm(void)
{
    return consumer_arm(&send_queue) ?: consumer_arm(&receive_queue);
}

static const struct {
    const char *name;
    int (*run)(void);
} steps[] = {
    /* These post a request.  A send waits on RNR until the peer receives. */
    { "receive", step_receive },
    { "send", step_send },
    { "unsignalled-send", step_unsignalled_send },
    { "bad-write", step_bad_write },
    /* These wait for the peer's completion.  Its sends are unsolicited. */
    { "peer-receives", step_peer_receives },
    { "peer-sends", step_peer_sends },
    { "peer-writes-badly", step_peer_writes_badly },
    { "move-to-error", step_move_to_error },
    { "poll-sends", step_poll_sends },
    { "poll-receives", step_poll_receives },
    /* From here on, the completion handlers poll. */
    { "arm", step_arm },
};

static int consumer_run_step(const char *name, size_t length)
{
    size_t i;

    about("%.*s", (int)length, name);
    for (i = 0; i < ARRAY_SIZE(steps); i++) {
        if (strlen(steps[i].name) == length &&
            !strncmp(steps[i].name, name, length)) {
            return steps[i].run();
        }
    }
    return -ENOENT;
}

static struct ib_cq *consumer_cq(Queue *queue)
{
    queue->cq = KEEP(create_cq(rig.device, CQ_DEPTH,
                               consumer_completion_handler, NULL, queue),
                     destroy_cq);
    return queue->cq;
}

/* This ends when the module is unloaded. */
static void test_steps(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC), peer_init = init;

    log_length = 0;
    init.send_cq = consumer_cq(&send_queue);
    init.recv_cq = consumer_cq(&receive_queue);
    init.event_handler = consumer_event_handler;
    peer_init.send_cq = peer_init.recv_cq =
        KEEP(create_cq(rig.device, CQ_DEPTH, NULL, NULL, NULL), destroy_cq);
    consumer = new_endpoint(1, peer_init);
    consumer = connect_pair(new_endpoint(1, init), consumer);
    for (;;) {
        const char *text = ask_host("steps");

        while (*text) {
            size_t length = strcspn(text, "\n ");

            MUST(!length || EQUAL(consumer_run_step(text, length), 0));
            text += length ?: 1;
        }
    }
}

static const Test step_tests[] = { TEST(steps), { } };
