/*
 * Whether a loaded QP is in a state that traffic could have brought about
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

/* A request that never had a packet to send takes no PSN. */
static bool request_valid(const IbQp *qp, const IbRequest *req)
{
    if (!req->packets && req->status) {
        return true;
    }
    if (ib_send_check(qp, req) != IB_SUCCESS) {
        return false;
    }
    return req->packets == (qp->service == IB_UD || req->verb == IB_VERB_BIND ?
                            0 : ib_packets_for(qp, ib_request_length(req)));
}

static bool requester_valid(IbQp *qp)
{
    IbRequester *rq = &qp->requester;
    IbRequest *req, *first = QTAILQ_FIRST(&rq->requests);
    uint64_t end = first ? first->psn : rq->acked_psn;

    QTAILQ_FOREACH(req, &rq->requests, link) {
        bool started = req->psn < rq->new_psn;

        /* Only the newest request can still be waiting to start. */
        if (req->psn != end || !request_valid(qp, req) ||
            (started ? !req->packets : QTAILQ_NEXT(req, link) != NULL)) {
            return false;
        }
        end += req->packets;
        rq->reads += started && ib_request_is_read(req);
        if (!rq->current && (rq->send_psn < end || !req->packets)) {
            rq->current = req;
        }
    }
    if (qp->service != IB_RC && (rq->count > 1 || rq->deadline ||
                                 rq->rnr_wait || rq->current != first)) {
        return false;
    }
    if (qp->service == IB_UD) {
        return true;
    }
    if (first && (first->psn > rq->acked_psn ||
                  rq->acked_psn - first->psn >= MAX(first->packets, 1))) {
        return false;
    }
    return rq->acked_psn <= rq->send_psn && rq->send_psn <= rq->new_psn &&
           rq->new_psn <= end && end < INT64_MAX &&
           rq->asked_psn <= rq->new_psn &&
           (!rq->deadline || rq->acked_psn < rq->new_psn);
}

static bool responder_valid(const IbQp *qp)
{
    const IbResponder *rs = &qp->responder;

    for (int i = 0; i < IB_MAX_READS; i++) {
        const IbReply *reply = &rs->replies[i];

        if (reply->next > reply->end || reply->end > reply->packets ||
            reply->packets > ib_packets_for(qp, reply->source.length) ||
            (reply->atomic && reply->source.length)) {
            return false;
        }
    }
    return rs->failure < IB_STATUS_COUNT;
}

const char *ib_qp_check_load(IbQp *qp)
{
    const char *error;

    if (qp->service != IB_RC && qp->service != IB_UC && qp->service != IB_UD) {
        return "no such service";
    }
    error = ib_qp_attr_error(qp, &qp->attr);
    if (error || qp->fault >= IB_STATUS_COUNT) {
        return error ?: "no such fault";
    }
    /* In ERR, requests are only ever flushed. */
    if (qp->attr.state == IB_QP_ERR) {
        return NULL;
    }
    if (qp->attr.state < IB_QP_RTS &&
        (qp->requester.count || qp->requester.deadline)) {
        return "requests under way before RTS";
    }
    return !requester_valid(qp) ? "its requests do not fit its PSNs" :
           !responder_valid(qp) ? "an impossible reply" : NULL;
}
