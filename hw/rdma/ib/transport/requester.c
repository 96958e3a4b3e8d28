/*
 * The requester: a QP's send queue, its packets, and the ACKs that answer them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "hw/rdma/ib/trace.h"
#include "transport.h"

/*
 * The most packets that may be unacknowledged, and how often one asks for an
 * ACK
 */
#define WINDOW          1024
#define ACK_INTERVAL    64

#define INFINITE_RNR_RETRY 7

static const uint32_t rnr_wait_us[32] = {
    655360, 10, 20, 30, 40, 60, 80, 120,
    160, 240, 320, 480, 640, 960, 1280, 1920,
    2560, 3840, 5120, 7680, 10240, 15360, 20480, 30720,
    40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520,
};

static IbWorkRequest *ib_requester_take_unchecked(IbQp *qp)
{
    IbWorkRequest *req = qp->hca->ops->take_send(qp);

    if (req) {
        QTAILQ_INSERT_TAIL(&qp->requester.requests, req, link);
        qp->requester.count++;
        ib_loop_charge(req->sge_count * IB_PIECE_COST);
    }
    return req;
}

/* A datagram above the MTU is no error, except in format 1; see ud.c. */
static uint64_t ib_send_max_length(const IbQp *qp)
{
    const IbNode *node = &qp->hca->node;

    return qp->service == IB_UD && ib_node_is_format1(node) ?
           ib_mtu_bytes(node->mtu_cap) : IB_MAX_MESSAGE;
}

/* Check a request's opcode and length, but not its keys. */
IbWcStatus ib_send_check(const IbQp *qp, const IbWorkRequest *req)
{
    static const unsigned opcodes[] = {
        [IB_RC] = BIT(IB_WR_SEND) | BIT(IB_WR_WRITE) | BIT(IB_WR_BIND) |
                  BIT(IB_WR_READ) | BIT(IB_WR_COMPARE_SWAP) |
                  BIT(IB_WR_FETCH_ADD),
        [IB_UC] = BIT(IB_WR_SEND) | BIT(IB_WR_WRITE) | BIT(IB_WR_BIND),
        [IB_UD] = BIT(IB_WR_SEND),
    };
    uint64_t length = ib_wr_length(req);

    QEMU_BUILD_BUG_ON(IB_WR_OPCODE_COUNT > 32);
    if (!(opcodes[qp->service] & BIT(req->opcode))) {
        return IB_WC_LOCAL_OPERATION;
    }
    switch (req->opcode) {
    case IB_WR_BIND:
        return req->sge_count == 1 ? IB_WC_SUCCESS : IB_WC_LOCAL_OPERATION;
    case IB_WR_COMPARE_SWAP:
    case IB_WR_FETCH_ADD:
        return length == sizeof(uint64_t) ? IB_WC_SUCCESS : IB_WC_LOCAL_LENGTH;
    default:
        return length <= ib_send_max_length(qp) ? IB_WC_SUCCESS :
                                                  IB_WC_LOCAL_LENGTH;
    }
}

/* Check a new request before any of it is sent, and give it its PSNs. */
static void ib_requester_prepare(IbQp *qp, IbWorkRequest *req)
{
    bool read = ib_wr_is_read(req);

    req->psn = qp->requester.send_psn;
    req->status = req->status ?: ib_send_check(qp, req);
    if (req->status || req->opcode == IB_WR_BIND) {
        return;
    }
    if (read && !qp->attr.max_rd_atomic) {
        req->status = IB_WC_LOCAL_OPERATION;
    } else if (!ib_sges_check(qp, req->sge, req->sge_count,
                              read ? IB_ACCESS_LOCAL_WRITE :
                                     IB_ACCESS_LOCAL_READ)) {
        req->status = IB_WC_LOCAL_PROTECTION;
    } else if (qp->service != IB_UD) {
        req->packets = ib_packets_for(qp, ib_wr_length(req));
    }
}

/* The request to send from, fetched from the adapter if need be; or NULL */
IbWorkRequest *ib_send_take(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    if (!rq->current && rq->count < qp->hca->profile->max_in_flight &&
        ib_qp_may(qp, IB_MAY_START_SEND)) {
        rq->current = ib_requester_take_unchecked(qp);
        if (rq->current) {
            ib_requester_prepare(qp, rq->current);
        }
    }
    return rq->current;
}

static IbWorkRequest *ib_requester_unlink_oldest(IbRequester *rq)
{
    IbWorkRequest *req = QTAILQ_FIRST(&rq->requests);

    if (rq->current == req) {
        rq->current = QTAILQ_NEXT(req, link);
    }
    QTAILQ_REMOVE(&rq->requests, req, link);
    rq->count--;
    return req;
}

/* Complete the oldest request. */
void ib_send_complete(IbQp *qp, IbWcStatus status)
{
    g_autofree IbWorkRequest *req = ib_requester_unlink_oldest(&qp->requester);
    IbCompletion done = {
        .request = req,
        .opcode = req->opcode,
        .status = status,
        .length = status == IB_WC_SUCCESS ? ib_wr_length(req) : 0,
    };

    qp->hca->ops->complete(qp, &done);
}

/* End the oldest request with an error, which stops the queue. */
void ib_send_fail(IbQp *qp, IbWcStatus status)
{
    ib_send_complete(qp, status);
    if (status != IB_WC_PURGED) {
        ib_qp_enter_error(qp, status, IB_SEND_QUEUE);
    }
}

void ib_drop_sends(IbQp *qp)
{
    while (qp->requester.count) {
        g_free(ib_requester_unlink_oldest(&qp->requester));
    }
}

/* Flush the oldest send request.  Returns false if there was none. */
bool ib_flush_send(IbQp *qp)
{
    if (!qp->requester.count && !ib_requester_take_unchecked(qp)) {
        return false;
    }
    ib_send_complete(qp, IB_WC_FLUSHED);
    return true;
}

/*
 * The deadline in the run loop is only ever brought forward; when it passes,
 * ib_ack_timer_check() finds out whether the timeout has really come.  Moving
 * it for every message would wake the main loop each time.
 */
static void ib_requester_set_deadline(IbQp *qp, int64_t ns)
{
    qp->requester.deadline = ib_loop_time() + ns;
    ib_work_schedule_at(&qp->work, qp->requester.deadline);
}

static void ib_ack_timer_restart(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    rq->deadline = 0;
    if (qp->attr.path.timeout && rq->asked_psn > rq->acked_psn) {
        ib_requester_set_deadline(qp, 4096LL << qp->attr.path.timeout);
    }
}

/* A bind or a failed request sends nothing, and ends once it is the oldest. */
static IbStep ib_requester_finish_locally(IbQp *qp, IbWorkRequest *req)
{
    if (req != QTAILQ_FIRST(&qp->requester.requests)) {
        return IB_STEP_IDLE;
    }
    if (!req->status && qp->hca->ops->bind(qp, req)) {
        ib_send_complete(qp, IB_WC_SUCCESS);
    } else {
        ib_send_fail(qp, req->status ?: IB_WC_BIND_FAILED);
    }
    return IB_STEP_DONE;
}

/*
 * Whether the window, a fence or the limit on reads holds @req back.  The next
 * acknowledgement schedules the QP again.
 */
static bool ib_requester_must_wait(const IbQp *qp, const IbWorkRequest *req)
{
    const IbRequester *rq = &qp->requester;

    if (rq->send_psn - rq->acked_psn >= WINDOW) {
        return true;
    }
    if (req->psn < rq->new_psn) {
        return false;
    }
    if (req->fence && rq->reads) {
        return true;
    }
    return ib_wr_is_read(req) &&
           (rq->reads >= qp->attr.max_rd_atomic ||
            req->psn + req->packets - rq->acked_psn > IB_PSN_HALF);
}

/* The operation of packet @index of a send or an RDMA write */
static IbOperation ib_requester_data_operation(const IbWorkRequest *req,
                                               uint32_t index)
{
    static const struct Operations {
        IbOperation first, middle, last, last_imm, only, only_imm;
    } sends = {
        IB_OP_SEND_FIRST, IB_OP_SEND_MIDDLE,
        IB_OP_SEND_LAST, IB_OP_SEND_LAST_IMM,
        IB_OP_SEND_ONLY, IB_OP_SEND_ONLY_IMM,
    }, writes = {
        IB_OP_WRITE_FIRST, IB_OP_WRITE_MIDDLE,
        IB_OP_WRITE_LAST, IB_OP_WRITE_LAST_IMM,
        IB_OP_WRITE_ONLY, IB_OP_WRITE_ONLY_IMM,
    };
    const struct Operations *ops = req->opcode == IB_WR_SEND ? &sends : &writes;

    if (index + 1 < req->packets) {
        return index ? ops->middle : ops->first;
    }
    if (req->has_immediate) {
        return index ? ops->last_imm : ops->only_imm;
    }
    return index ? ops->last : ops->only;
}

/* Account for @count PSNs that are about to be used. */
static void ib_requester_advance(IbQp *qp, IbWorkRequest *req, uint32_t count,
                                 bool asks)
{
    IbRequester *rq = &qp->requester;

    if (rq->send_psn < rq->new_psn) {
        ib_qp_port(qp)->counters.resends++;
    } else {
        rq->reads += ib_wr_is_read(req);
    }
    rq->send_psn += count;
    rq->new_psn = MAX(rq->new_psn, rq->send_psn);
    if (rq->send_psn == req->psn + req->packets) {
        rq->current = QTAILQ_NEXT(req, link);
    }
    if (qp->service == IB_UC) {
        rq->acked_psn = rq->asked_psn = rq->send_psn;
    } else if (asks) {
        rq->asked_psn = rq->send_psn;
        if (!rq->deadline) {
            ib_ack_timer_restart(qp);
        }
    }
}

IbStep ib_requester_send(IbQp *qp)
{
    IbRequester *rq = &qp->requester;
    IbWorkRequest *req = rq->rnr_wait ? NULL : ib_send_take(qp);
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu), index, count = 1;
    uint64_t psn = rq->send_psn, offset, left;
    IbOperation operation;
    IbPacket pkt = ib_blank_packet;
    bool last;

    if (!req) {
        return IB_STEP_IDLE;
    }
    if (req->status || req->opcode == IB_WR_BIND) {
        return ib_requester_finish_locally(qp, req);
    }
    if (ib_requester_must_wait(qp, req)) {
        return IB_STEP_IDLE;
    }
    if (!ib_connection_request_room(qp)) {
        return IB_STEP_BLOCKED;
    }

    index = psn - req->psn;
    offset = (uint64_t)index * mtu;
    left = ib_wr_length(req) - offset;
    pkt.va = req->remote_va + offset;
    pkt.rkey = req->rkey;
    pkt.dma_length = left;
    switch (req->opcode) {
    case IB_WR_READ:
        /* A read takes one PSN for each response packet that is still due. */
        operation = IB_OP_READ_REQUEST;
        count = req->packets - index;
        break;
    case IB_WR_COMPARE_SWAP:
    case IB_WR_FETCH_ADD:
        operation = req->opcode == IB_WR_FETCH_ADD ? IB_OP_FETCH_ADD :
                                                     IB_OP_COMPARE_SWAP;
        pkt.swap_add = req->swap_add;
        pkt.compare = req->compare;
        break;
    default:
        operation = ib_requester_data_operation(req, index);
        pkt.immediate = req->immediate;
        pkt.length = MIN(left, mtu);
        pkt.solicited = req->solicited && left <= mtu &&
                        (req->opcode == IB_WR_SEND || req->has_immediate);
        if (!ib_gather(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_READ,
                       offset, &pkt)) {
            req->status = IB_WC_LOCAL_PROTECTION;
            return IB_STEP_DONE;
        }
    }
    last = index + count == req->packets;
    pkt.ack_request = qp->service == IB_RC &&
                      (last || (index + 1) % ACK_INTERVAL == 0);
    ib_requester_advance(qp, req, count, pkt.ack_request);

    /* A QP that is connected to itself can fail, and flush @req, in here. */
    ib_connection_send(qp, operation, psn, &pkt);
    if (qp->service == IB_UC && last && qp->attr.state != IB_QP_ERR) {
        ib_send_complete(qp, IB_WC_SUCCESS);
    }
    return IB_STEP_DONE;
}

static void ib_requester_rewind(IbRequester *rq)
{
    rq->send_psn = rq->asked_psn = rq->acked_psn;
    rq->current = QTAILQ_FIRST(&rq->requests);
    rq->deadline = 0;
}

static void ib_requester_retry(IbQp *qp, const char *why)
{
    IbRequester *rq = &qp->requester;

    trace_ib_retry(qp->hca->node.guid, qp->number, why,
                   rq->acked_psn & IB_24_BITS);
    if (rq->retries < qp->attr.path.retry_count) {
        rq->retries++;
    } else if (qp->attr.migration == IB_ARMED) {
        ib_connection_migrate(qp);
    } else {
        ib_send_fail(qp, IB_WC_RETRY_EXCEEDED);
        return;
    }
    rq->recovering = true;
    ib_requester_rewind(rq);
}

/* One loss can be reported many times over, and costs one retry. */
static void ib_requester_retry_once(IbQp *qp, const char *why)
{
    if (!qp->requester.recovering && !qp->requester.rnr_wait) {
        ib_requester_retry(qp, why);
    }
}

void ib_ack_timer_check(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    if (!rq->deadline || qp->work.deadline_node) {
        return;
    }
    if (ib_loop_time() < rq->deadline) {
        ib_work_schedule_at(&qp->work, rq->deadline);
    } else if (rq->rnr_wait) {
        rq->rnr_wait = false;
        rq->deadline = 0;
    } else {
        ib_qp_port(qp)->counters.timeouts++;
        ib_requester_retry(qp, "timeout");
    }
}

/*
 * Advance acked_psn to @psn, which is within the oldest request or at its end.
 * At the end, complete the request.
 */
static void ib_requester_progress(IbQp *qp, uint64_t psn)
{
    IbRequester *rq = &qp->requester;
    const IbWorkRequest *req = QTAILQ_FIRST(&rq->requests);

    rq->acked_psn = psn;
    rq->send_psn = MAX(rq->send_psn, psn);
    rq->retries = rq->rnr_retries = 0;
    rq->recovering = rq->rnr_wait = false;
    if (psn == req->psn + req->packets) {
        rq->reads -= ib_wr_is_read(req);
        ib_send_complete(qp, IB_WC_SUCCESS);
    }
}

/*
 * The responder has accepted all packets before @psn: advance acked_psn.  Stop
 * short at a read or an atomic, whose own response must have been lost.
 */
static void ib_requester_acknowledge(IbQp *qp, uint64_t psn)
{
    IbRequester *rq = &qp->requester;

    while (rq->acked_psn < psn) {
        const IbWorkRequest *req = QTAILQ_FIRST(&rq->requests);

        if (ib_wr_is_read(req)) {
            return;
        }
        ib_requester_progress(qp, MIN(psn, req->psn + req->packets));
    }
}

static void ib_requester_take_rnr_nak(IbQp *qp, unsigned timer)
{
    IbRequester *rq = &qp->requester;
    unsigned limit = qp->attr.path.rnr_retry;

    if (rq->rnr_wait) {
        return;
    }
    if (limit != INFINITE_RNR_RETRY && rq->rnr_retries++ >= limit) {
        ib_send_fail(qp, IB_WC_RNR_EXCEEDED);
        return;
    }
    trace_ib_retry(qp->hca->node.guid, qp->number, "rnr",
                   rq->acked_psn & IB_24_BITS);
    ib_requester_rewind(rq);
    rq->retries = 0;
    rq->recovering = false;
    rq->rnr_wait = true;
    ib_requester_set_deadline(qp, (int64_t)rnr_wait_us[timer] * SCALE_US);
}

/* A NAK is about the oldest packet that is not acknowledged. */
static void ib_requester_take_nak(IbQp *qp, IbPort *port, uint8_t syndrome)
{
    static const IbWcStatus fatal[] = {
        [IB_NAK_INVALID_REQUEST] = IB_WC_REMOTE_INVALID,
        [IB_NAK_ACCESS] = IB_WC_REMOTE_ACCESS,
        [IB_NAK_OPERATION] = IB_WC_REMOTE_OPERATION,
    };
    IbNak nak = ib_syndrome_nak(syndrome);

    if (nak == IB_NAK_COUNT) {
        ib_send_fail(qp, IB_WC_BAD_RESPONSE);
        return;
    }
    port->counters.received.naks[nak]++;
    if (nak == IB_NAK_RNR) {
        ib_requester_take_rnr_nak(qp, syndrome & IB_SYNDROME_VALUE);
    } else if (nak == IB_NAK_SEQUENCE) {
        ib_requester_retry_once(qp, "sequence");
    } else {
        ib_send_fail(qp, fatal[nak]);
    }
}

/* Store the response to the oldest PSN: read data, or an atomic's old value. */
static IbWcStatus ib_requester_take_data(IbQp *qp, const IbPacket *pkt,
                                         unsigned flags)
{
    IbRequester *rq = &qp->requester;
    const IbWorkRequest *req = QTAILQ_FIRST(&rq->requests);
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu);
    uint64_t offset = (rq->acked_psn - req->psn) * mtu;
    uint64_t left = ib_wr_length(req) - offset;
    uint64_t original = cpu_to_be64(pkt->original);
    const struct iovec value = { &original, sizeof(original) };
    bool atomic = flags & IB_IS_ATOMIC;

    if (!ib_wr_is_read(req) || atomic == (req->opcode == IB_WR_READ)) {
        return IB_WC_BAD_RESPONSE;
    }
    /* Ignore FIRST: it also comes mid-read, when a retry has started there. */
    if (!atomic && (pkt->length != MIN(left, mtu) ||
                    !(flags & IB_IS_LAST) == (left <= mtu))) {
        return IB_WC_BAD_RESPONSE;
    }
    if (!ib_scatter(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_WRITE, offset,
                    atomic ? &value : pkt->iov, atomic ? 1 : pkt->iov_count)) {
        return IB_WC_LOCAL_PROTECTION;
    }
    ib_requester_progress(qp, rq->acked_psn + 1);
    return IB_WC_SUCCESS;
}

void ib_requester_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    IbRequester *rq = &qp->requester;
    unsigned flags = ib_opcode_flags(pkt->opcode);
    bool has_data = flags & (IB_IS_READ | IB_IS_ATOMIC);
    bool is_ack = !has_data && pkt->syndrome <= IB_SYNDROME_ACK;
    uint64_t before = rq->acked_psn;
    uint64_t psn = before + ((pkt->psn - before) & IB_24_BITS);
    IbWcStatus status = IB_WC_SUCCESS;
    bool in_order;

    if (!ib_qp_may(qp, IB_MAY_FINISH_SEND) || psn >= rq->new_psn) {
        ib_port_drop(port, pkt, IB_DROP_SEQUENCE);
        return;
    }
    ib_requester_acknowledge(qp, psn + is_ack);
    in_order = rq->acked_psn >= psn + is_ack;
    if (in_order && has_data) {
        status = ib_requester_take_data(qp, pkt, flags);
    }
    if (rq->acked_psn != before) {
        ib_ack_timer_restart(qp);
    }

    if (status) {
        ib_send_fail(qp, status);
    } else if (!in_order) {
        ib_requester_retry_once(qp, "lost response");
    } else if (!has_data && !is_ack) {
        ib_requester_take_nak(qp, port, pkt->syndrome);
    }
    ib_work_schedule(&qp->work);
}
