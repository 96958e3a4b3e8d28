/*
 * A QP's requests, from being taken to being completed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

static IbRequest *take_unchecked(IbQp *qp)
{
    IbRequest *req = qp->hca->ops->take_send(qp);

    if (req) {
        QTAILQ_INSERT_TAIL(&qp->requester.requests, req, link);
        qp->requester.count++;
        ib_loop_charge(req->sge_count * sizeof(IbSge));
    }
    return req;
}

/* Find what is wrong with a request before any of it is sent. */
static IbStatus check_send(IbQp *qp, const IbRequest *req)
{
    if (qp->service != IB_UD || req->verb != IB_VERB_SEND) {
        return IB_LOCAL_OPERATION;
    }
    if (ib_request_length(req) > ib_mtu_bytes(ib_qp_port(qp)->mtu)) {
        return IB_LOCAL_LENGTH;
    }
    if (!ib_sges_check(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_READ)) {
        return IB_LOCAL_PROTECTION;
    }
    return IB_SUCCESS;
}

/* The request to send from, which is a new one if need be */
IbRequest *ib_send_take(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    if (!rq->current && rq->count < IB_MAX_IN_FLIGHT &&
        ib_qp_may(qp, IB_MAY_START_SEND)) {
        IbRequest *req = take_unchecked(qp);

        if (req && req->status == IB_SUCCESS) {
            req->status = check_send(qp, req);
        }
        rq->current = req;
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
        qp->responder.receive = qp->hca->ops->take_receive(qp);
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

/* After a load: derive what was not saved, or say what cannot be right. */
const char *ib_sends_restore(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    rq->current = QTAILQ_FIRST(&rq->requests);
    if (rq->count > 1 || (rq->current && !rq->current->status &&
                          ib_request_length(rq->current) > IB_MAX_PAYLOAD)) {
        return "more under way than one datagram";
    }
    return NULL;
}
