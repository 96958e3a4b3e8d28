/*
 * A QP's requests, from being taken to being completed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "transport.h"

static IbRequest *take_unchecked(IbQp *qp)
{
    IbRequest *req = qp->hca->ops->take_send(qp);

    if (req) {
        QTAILQ_INSERT_TAIL(&qp->requester.requests, req, link);
        qp->requester.count++;
        ib_loop_charge(req->sge_count * IB_PIECE_COST);
    }
    return req;
}

/* What is wrong with a request, its keys aside */
IbStatus ib_send_check(const IbQp *qp, const IbRequest *req)
{
    static const unsigned verbs[] = {
        [IB_RC] = BIT(IB_VERB_RECEIVE) - 1,
        [IB_UC] = BIT(IB_VERB_SEND) | BIT(IB_VERB_WRITE) | BIT(IB_VERB_BIND),
        [IB_UD] = BIT(IB_VERB_SEND),
    };
    uint64_t length = ib_request_length(req);

    if (!(verbs[qp->service] & BIT(req->verb))) {
        return IB_LOCAL_OPERATION;
    }
    switch (req->verb) {
    case IB_VERB_BIND:
        return req->sge_count == 1 ? IB_SUCCESS : IB_LOCAL_OPERATION;
    case IB_VERB_COMPARE_SWAP:
    case IB_VERB_FETCH_ADD:
        return length == sizeof(uint64_t) ? IB_SUCCESS : IB_LOCAL_LENGTH;
    default:
        return length <= (qp->service == IB_UD ?
                          ib_mtu_bytes(qp->hca->node.mtu_cap) :
                          IB_MAX_MESSAGE) ? IB_SUCCESS : IB_LOCAL_LENGTH;
    }
}

/* Find what is wrong before any of it is sent, and give it its PSNs. */
static void prepare(IbQp *qp, IbRequest *req)
{
    bool read = ib_request_is_read(req);

    req->psn = qp->requester.send_psn;
    req->status = req->status ?: ib_send_check(qp, req);
    if (req->status || req->verb == IB_VERB_BIND) {
        return;
    }
    if (read && !qp->attr.max_reads_out) {
        req->status = IB_LOCAL_OPERATION;
    } else if (!ib_sges_check(qp, req->sge, req->sge_count,
                              read ? IB_ACCESS_LOCAL_WRITE :
                                     IB_ACCESS_LOCAL_READ)) {
        req->status = IB_LOCAL_PROTECTION;
    } else if (qp->service != IB_UD) {
        req->packets = ib_packets_for(qp, ib_request_length(req));
    }
}

/* The request to send from, which is a new one if need be */
IbRequest *ib_send_take(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    if (!rq->current && rq->count < IB_MAX_IN_FLIGHT &&
        ib_qp_may(qp, IB_MAY_START_SEND)) {
        rq->current = take_unchecked(qp);
        if (rq->current) {
            prepare(qp, rq->current);
        }
    }
    return rq->current;
}

static IbRequest *unlink_oldest(IbRequester *rq)
{
    IbRequest *req = QTAILQ_FIRST(&rq->requests);

    if (rq->current == req) {
        rq->current = QTAILQ_NEXT(req, link);
    }
    QTAILQ_REMOVE(&rq->requests, req, link);
    rq->count--;
    return req;
}

/* Complete the oldest request. */
void ib_send_complete(IbQp *qp, IbStatus status)
{
    g_autofree IbRequest *req = unlink_oldest(&qp->requester);
    IbCompletion done = {
        .request = req,
        .verb = req->verb,
        .status = status,
        .length = status == IB_SUCCESS ? ib_request_length(req) : 0,
    };

    qp->hca->ops->complete(qp, &done);
}

/* End the oldest request with an error, which stops the queue. */
void ib_send_fail(IbQp *qp, IbStatus status)
{
    ib_send_complete(qp, status);
    if (status != IB_PURGED) {
        ib_qp_enter_error(qp, status, IB_CULPRIT_SEND);
    }
}

void ib_drop_sends(IbQp *qp)
{
    while (qp->requester.count) {
        g_free(unlink_oldest(&qp->requester));
    }
}

/* A request that a dropped message has left unused serves the next one. */
IbRequest *ib_receive_take(IbQp *qp)
{
    if (!qp->responder.receive) {
        IbRequest *req = qp->hca->ops->take_receive(qp);

        qp->responder.receive = req;
        ib_loop_charge(req ? req->sge_count * IB_PIECE_COST : 0);
    }
    return qp->responder.receive;
}

void ib_receive_complete(IbQp *qp, IbCompletion done)
{
    g_autofree IbRequest *req = g_steal_pointer(&qp->responder.receive);

    done.request = req;
    qp->hca->ops->complete(qp, &done);
}

/* These two flush one request, if there is any. */
bool ib_flush_send(IbQp *qp)
{
    if (!qp->requester.count && !take_unchecked(qp)) {
        return false;
    }
    ib_send_complete(qp, IB_FLUSHED);
    return true;
}

bool ib_flush_receive(IbQp *qp)
{
    if (!(qp->shares_receives ? qp->responder.receive : ib_receive_take(qp))) {
        return false;
    }
    ib_receive_complete(qp, (IbCompletion) { .verb = IB_VERB_RECEIVE,
                                             .status = IB_FLUSHED });
    return true;
}
