/*
 * A kernel consumer of verbs that a test drives step by step
 *
 * The module connects two RC QPs on port 1 of the first adapter: the QP under
 * test, which has a CQ for each queue, and its peer.  Words written to the
 * parameter "do" are the steps in consumer_steps[].  The parameter "log" has a
 * line for each completion and event of the QP under test.  The requests of
 * each queue are numbered from 1.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <linux/delay.h>
#include <linux/err.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <rdma/ib_verbs.h>

#define SINCE(major, minor) \
    (LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

enum {
    PORT = 1,
    DEPTH = 8,
    CQ_DEPTH = 64,
    MESSAGE_SIZE = 64,
    RETRY_FOR_EVER = 7,
    RNR_TIMER_10_MS = 20,
    PEER_TIMEOUT_MS = 30000,
    LOW_LATENCY = 0x80,         /* in qp_type; see internal_create_qp */
    MAX_SIZE_CODE = 5,
};

typedef struct Queue {
    const char *name;
    struct ib_cq *cq;
    enum ib_cq_notify_flags arming;
    u64 posted;
} Queue;

static struct ib_device *device;
static struct ib_pd *pd;
static struct ib_mr *mr;
static struct ib_cq *peer_cq;
static struct ib_qp *qp, *peer;
static struct ib_sge sge;
static void *buffer;

/* RDS arms its CQs in the same way. */
static Queue sends = { "send", .arming = IB_CQ_NEXT_COMP };
static Queue receives = { "receive", .arming = IB_CQ_SOLICITED };

static DEFINE_SPINLOCK(log_lock);
static char log_text[4000];
static size_t log_length;

static void consumer_log(const char *format, ...)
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

static int consumer_post_receive(struct ib_qp *to, u64 id)
{
    struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

    return ib_post_recv(to, &wr, &bad);
}

/* An RDMA write has a wrong R_Key. */
static int consumer_post_send(struct ib_qp *from, u64 id,
                              enum ib_wr_opcode opcode, int flags)
{
#if SINCE(4, 4)
    struct ib_rdma_wr rdma = { .remote_addr = sge.addr, .rkey = ~mr->rkey };
    struct ib_send_wr *wr = &rdma.wr, *bad;
#else
    struct ib_send_wr rdma = { .wr.rdma = { sge.addr, ~mr->rkey } };
    struct ib_send_wr *wr = &rdma, *bad;
#endif

    wr->wr_id = id;
    wr->sg_list = &sge;
    wr->num_sge = 1;
    wr->opcode = opcode;
    wr->send_flags = flags;
    return ib_post_send(from, wr, &bad);
}

static int consumer_await_peer(enum ib_wc_status expected)
{
    struct ib_wc wc;
    int ms;

    for (ms = 0; ms < PEER_TIMEOUT_MS; ms++) {
        if (ib_poll_cq(peer_cq, 1, &wc) > 0) {
            return wc.status == expected ? 0 : -EIO;
        }
        msleep(1);
    }
    return -ETIMEDOUT;
}

static int step_receive(void)
{
    return consumer_post_receive(qp, ++receives.posted);
}

static int step_send(void)
{
    return consumer_post_send(qp, ++sends.posted, IB_WR_SEND, IB_SEND_SIGNALED);
}

static int step_unsignalled_send(void)
{
    return consumer_post_send(qp, ++sends.posted, IB_WR_SEND, 0);
}

static int step_bad_write(void)
{
    return consumer_post_send(qp, ++sends.posted, IB_WR_RDMA_WRITE,
                              IB_SEND_SIGNALED);
}

static int step_peer_receives(void)
{
    return consumer_post_receive(peer, 0) ?: consumer_await_peer(IB_WC_SUCCESS);
}

static int step_peer_sends(void)
{
    return consumer_post_send(peer, 0, IB_WR_SEND, IB_SEND_SIGNALED) ?:
           consumer_await_peer(IB_WC_SUCCESS);
}

static int step_peer_writes_badly(void)
{
    return consumer_post_send(peer, 0, IB_WR_RDMA_WRITE, IB_SEND_SIGNALED) ?:
           consumer_await_peer(IB_WC_REM_ACCESS_ERR);
}

static int step_move_to_error(void)
{
    struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

    return ib_modify_qp(qp, &attr, IB_QP_STATE);
}

static int step_poll_sends(void)
{
    return consumer_poll(&sends);
}

static int step_poll_receives(void)
{
    return consumer_poll(&receives);
}

static int step_arm(void)
{
    return consumer_arm(&sends) ?: consumer_arm(&receives);
}

/* Log the size code that a query of such a QP gives. */
static int consumer_try_low_latency(enum ib_qp_type type, int code)
{
    struct ib_qp_init_attr init = {
        .send_cq = peer_cq,
        .recv_cq = peer_cq,
        .cap = { DEPTH, DEPTH, code, code },
        .qp_type = type | LOW_LATENCY,
    };
    struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = PORT };
    struct ib_qp *other = ib_create_qp(pd, &init);
    int error;

    if (IS_ERR(other)) {
        return PTR_ERR(other);
    }
    error = ib_modify_qp(other, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX |
                         IB_QP_PORT | (type == IB_QPT_UD ? IB_QP_QKEY :
                                                           IB_QP_ACCESS_FLAGS));
    error = error ?: ib_query_qp(other, &attr, 0, &init);
    /* ehca_query_qp takes 2 SGEs off any UD QP, for its address vector. */
    consumer_log("code %u\n", attr.cap.max_send_sge + 2 * (type == IB_QPT_UD));
    return ib_destroy_qp(other) ?: error;
}

static int step_low_latency(void)
{
    int code, error = 0;

    for (code = 1; code <= MAX_SIZE_CODE && !error; code++) {
        error = consumer_try_low_latency(IB_QPT_RC, code) ?:
                consumer_try_low_latency(IB_QPT_UD, code);
    }
    return error;
}

static const struct {
    const char *name;
    int (*run)(void);
} consumer_steps[] = {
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
    /* This creates, modifies, queries and destroys QPs of its own. */
    { "low-latency", step_low_latency },
};

static int consumer_run_step(const char *name, size_t length)
{
    size_t i;

    for (i = 0; i < ARRAY_SIZE(consumer_steps); i++) {
        if (strlen(consumer_steps[i].name) == length &&
            !strncmp(consumer_steps[i].name, name, length)) {
            return consumer_steps[i].run();
        }
    }
    return -EINVAL;
}

static int consumer_set_do(const char *text, struct kernel_param *param)
{
    /* A parameter of insmod is set before the QPs exist. */
    int error = qp ? 0 : -ENODEV;

    while (!error && *text) {
        size_t length = strcspn(text, "\n ");

        error = length ? consumer_run_step(text, length) : 0;
        text += length ?: 1;
    }
    return error;
}

static int consumer_get_log(char *text, struct kernel_param *param)
{
    int length;

    spin_lock_irq(&log_lock);
    length = sprintf(text, "%s", log_text);
    spin_unlock_irq(&log_lock);
    return length;
}

module_param_call(do, consumer_set_do, NULL, NULL, 0200);
module_param_call(log, NULL, consumer_get_log, NULL, 0400);

static struct ib_cq *consumer_create_cq(ib_comp_handler handler, Queue *queue)
{
#if SINCE(4, 2)
    struct ib_cq_init_attr attr = { .cqe = CQ_DEPTH };

    return ib_create_cq(device, handler, NULL, queue, &attr);
#else
    return ib_create_cq(device, handler, NULL, queue, CQ_DEPTH, 0);
#endif
}

static struct ib_qp *consumer_create_qp(
    struct ib_cq *send_cq, struct ib_cq *recv_cq,
    void (*handler)(struct ib_event *, void *))
{
    struct ib_qp_init_attr attr = {
        .event_handler = handler,
        .send_cq = send_cq,
        .recv_cq = recv_cq,
        .cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH,
                 .max_send_sge = 1, .max_recv_sge = 1 },
        .sq_sig_type = IB_SIGNAL_REQ_WR,
        .qp_type = IB_QPT_RC,
    };

    return ib_create_qp(pd, &attr);
}

static int consumer_connect(struct ib_qp *from, struct ib_qp *to, u16 lid)
{
    struct ib_qp_attr attr = {
        .qp_state = IB_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = IB_ACCESS_REMOTE_WRITE,
        .path_mtu = IB_MTU_1024,
        .dest_qp_num = to->qp_num,
        .ah_attr = { .dlid = lid, .port_num = PORT },
        .min_rnr_timer = RNR_TIMER_10_MS,
        .rnr_retry = RETRY_FOR_EVER,
    };
    int error = ib_modify_qp(from, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX |
                             IB_QP_PORT | IB_QP_ACCESS_FLAGS);

    attr.qp_state = IB_QPS_RTR;
    error = error ?: ib_modify_qp(from, &attr, IB_QP_STATE | IB_QP_AV |
                                  IB_QP_PATH_MTU | IB_QP_DEST_QPN |
                                  IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC |
                                  IB_QP_MIN_RNR_TIMER);
    attr.qp_state = IB_QPS_RTS;
    return error ?: ib_modify_qp(from, &attr, IB_QP_STATE | IB_QP_TIMEOUT |
                                 IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
                                 IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
}

static bool consumer_exists(const void *resource)
{
    return resource && !IS_ERR(resource);
}

static int consumer_open(void)
{
    struct ib_port_attr port;

    buffer = kzalloc(MESSAGE_SIZE, GFP_KERNEL);
    if (!buffer) {
        return -ENOMEM;
    }
    sge.addr = ib_dma_map_single(device, buffer, MESSAGE_SIZE,
                                 DMA_BIDIRECTIONAL);
    sge.length = MESSAGE_SIZE;
    pd = ib_alloc_pd(device);
    if (IS_ERR(pd)) {
        return PTR_ERR(pd);
    }
    mr = ib_get_dma_mr(pd, IB_ACCESS_LOCAL_WRITE);
    sends.cq = consumer_create_cq(consumer_completion_handler, &sends);
    receives.cq = consumer_create_cq(consumer_completion_handler, &receives);
    peer_cq = consumer_create_cq(NULL, NULL);
    if (IS_ERR(mr) || IS_ERR(sends.cq) || IS_ERR(receives.cq) ||
        IS_ERR(peer_cq)) {
        return -ENOMEM;
    }
    sge.lkey = mr->lkey;
    qp = consumer_create_qp(sends.cq, receives.cq, consumer_event_handler);
    peer = consumer_create_qp(peer_cq, peer_cq, NULL);
    if (IS_ERR(qp) || IS_ERR(peer)) {
        return -ENOMEM;
    }
    return ib_query_port(device, PORT, &port) ?:
           consumer_connect(qp, peer, port.lid) ?:
           consumer_connect(peer, qp, port.lid);
}

static void consumer_close(void)
{
    struct ib_qp *qps[] = { qp, peer };
    struct ib_cq *cqs[] = { sends.cq, receives.cq, peer_cq };
    size_t i;

    qp = NULL;
    for (i = 0; i < ARRAY_SIZE(qps); i++) {
        if (consumer_exists(qps[i])) {
            ib_destroy_qp(qps[i]);
        }
    }
    for (i = 0; i < ARRAY_SIZE(cqs); i++) {
        if (consumer_exists(cqs[i])) {
            ib_destroy_cq(cqs[i]);
        }
    }
    if (consumer_exists(mr)) {
        ib_dereg_mr(mr);
    }
    if (consumer_exists(pd)) {
        ib_dealloc_pd(pd);
    }
    if (buffer) {
        ib_dma_unmap_single(device, sge.addr, MESSAGE_SIZE, DMA_BIDIRECTIONAL);
        kfree(buffer);
    }
}

static int open_error = -ENODEV;

static void consumer_add(struct ib_device *added)
{
    /* The module serves one adapter, once. */
    if (open_error == -ENODEV && !device) {
        device = added;
        open_error = consumer_open();
    }
}

#if SINCE(4, 3)
static void consumer_remove(struct ib_device *removed, void *data)
#else
static void consumer_remove(struct ib_device *removed)
#endif
{
    if (removed == device) {
        consumer_close();
        device = NULL;
    }
}

static struct ib_client client = {
    .name = "consumer",
    .add = consumer_add,
    .remove = consumer_remove,
};

static int consumer_init(void)
{
    int error = ib_register_client(&client);

    if (!error && open_error) {
        ib_unregister_client(&client);
    }
    return error ?: open_error;
}

static void consumer_exit(void)
{
    ib_unregister_client(&client);
}

module_init(consumer_init);
module_exit(consumer_exit);
MODULE_DESCRIPTION("A consumer of verbs for the tests of qemu-ehca");
MODULE_LICENSE("GPL");
