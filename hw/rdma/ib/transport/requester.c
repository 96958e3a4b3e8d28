/*
 * The requester of RC and UC: from requests to packets
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

/* Packets that may be unacknowledged, and how often to ask */
#define WINDOW          1024
#define ACK_INTERVAL    64

/* Requests that wait until they are the oldest, and then send nothing */
static IbStep finish_locally(IbQp *qp, IbRequest *req)
{
    if (req != QTAILQ_FIRST(&qp->requester.requests)) {
        return IB_STEP_IDLE;
    }
    if (!req->status && qp->hca->ops->bind(qp, req)) {
        ib_send_complete(qp, IB_SUCCESS);
    } else {
        ib_send_fail(qp, req->status ?: IB_BIND_FAILED);
    }
    return IB_STEP_DONE;
}

/* An acknowledgement marks the QP again. */
static bool must_wait(const IbQp *qp, const IbRequest *req)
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
    return ib_request_is_read(req) &&
           (rq->reads >= qp->attr.max_reads_out ||
            req->psn + req->packets - rq->acked_psn > IB_PSN_HALF);
}

static IbOperation data_operation(const IbRequest *req, uint32_t index)
{
    IbOperation first = req->verb == IB_VERB_SEND ? IB_OP_SEND_FIRST :
                                                    IB_OP_WRITE_FIRST;

    if (index + 1 < req->packets) {
        return first + (index ? IB_OP_SEND_MIDDLE : IB_OP_SEND_FIRST);
    }
    return first + (index ? IB_OP_SEND_LAST : IB_OP_SEND_ONLY) +
           req->has_immediate;
}

/* Account for @count PSNs that are about to be used. */
static void advance(IbQp *qp, IbRequest *req, uint32_t count, bool asks)
{
    IbRequester *rq = &qp->requester;

    if (rq->send_psn < rq->new_psn) {
        ib_qp_port(qp)->counters.resends++;
    } else {
        rq->reads += ib_request_is_read(req);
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
    IbRequest *req = rq->rnr_wait ? NULL : ib_send_take(qp);
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu), index, count = 1;
    uint64_t psn = rq->send_psn, offset, left;
    IbOperation operation;
    IbPacket pkt = ib_blank_packet;
    bool last;

    if (!req) {
        return IB_STEP_IDLE;
    }
    if (req->status || req->verb == IB_VERB_BIND) {
        return finish_locally(qp, req);
    }
    if (must_wait(qp, req)) {
        return IB_STEP_IDLE;
    }
    if (!ib_connection_ready(qp)) {
        return IB_STEP_BLOCKED;
    }

    index = psn - req->psn;
    offset = (uint64_t)index * mtu;
    left = ib_request_length(req) - offset;
    pkt.va = req->remote_va + offset;
    pkt.rkey = req->rkey;
    pkt.dma_length = left;
    switch (req->verb) {
    case IB_VERB_READ:
        /* It takes a PSN for each packet of the answer that is still due. */
        operation = IB_OP_READ_REQUEST;
        count = req->packets - index;
        break;
    case IB_VERB_COMPARE_SWAP:
    case IB_VERB_FETCH_ADD:
        operation = req->verb == IB_VERB_FETCH_ADD ? IB_OP_FETCH_ADD :
                                                     IB_OP_COMPARE_SWAP;
        pkt.swap_add = req->swap_add;
        pkt.compare = req->compare;
        break;
    default:
        operation = data_operation(req, index);
        pkt.immediate = req->immediate;
        pkt.length = MIN(left, mtu);
        pkt.solicited = req->solicited && left <= mtu &&
                        (req->verb == IB_VERB_SEND || req->has_immediate);
        if (!ib_gather(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_READ,
                       offset, &pkt)) {
            req->status = IB_LOCAL_PROTECTION;
            return IB_STEP_DONE;
        }
    }
    last = index + count == req->packets;
    pkt.ack_request = qp->service == IB_RC &&
                      (last || (index + 1) % ACK_INTERVAL == 0);
    advance(qp, req, count, pkt.ack_request);

    /* A QP that is connected to itself can fail, and flush @req, in here. */
    ib_connection_send(qp, operation, psn, &pkt);
    if (qp->service == IB_UC && last && qp->attr.state != IB_QP_ERR) {
        ib_send_complete(qp, IB_SUCCESS);
    }
    return IB_STEP_DONE;
}
