/*
 * Queue pairs: creation, state changes, errors and events
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/log.h"
#include "cq.h"
#include "eq.h"
#include "flush.h"
#include "mr.h"
#include "port.h"
#include "qp.h"
#include "ring.h"
#include "table.h"
#include "wqe.h"

/* Count @qp as a user of its EQ, CQs and SRQ.  A number of 0 means none. */
void ehca_qp_count_references(EhcaState *s, const EhcaQp *qp)
{
    ehca_use(s, EHCA_EQ, qp->eq);
    ehca_use(s, EHCA_CQ, qp->sq.cq);
    ehca_use(s, EHCA_CQ, qp->rq.cq);
    ehca_use(s, EHCA_QP, qp->srq);
}

static void ehca_wq_init(EhcaWq *wq, const EhcaWqInit *init)
{
    wq->cq = init->cq;
    if (init->entry_size) {
        ehca_ring_init(&wq->ring, init->entry_size, init->bytes, init->small);
    }
}

const EhcaQp *ehca_qp_new(EhcaState *s, const EhcaQpInit *init)
{
    EhcaQp *qp = ehca_table_add(s, EHCA_QP);

    ehca_wq_init(&qp->sq, &init->sq);
    ehca_wq_init(&qp->rq, &init->rq);
    qp->eq = init->eq;
    qp->srq = init->srq;
    qp->token = init->token;
    qp->pd = init->pd;
    qp->signal_all = init->signal_all;
    qp->low_latency = init->low_latency;
    qp->srq_limit = init->srq_limit;
    qp->srq_armed = init->srq_limit;
    ib_qp_init(&qp->ib, &s->hca, qp->res.number, init->service, qp->replies);
    qp->ib.shares_receives = qp->srq;
    ehca_qp_count_references(s, qp);
    return qp;
}

void ehca_qp_release(EhcaState *s, EhcaResource *res)
{
    EhcaQp *qp = container_of(res, EhcaQp, res);

    ehca_ports_forget_qp(s, qp);
    ehca_flush_cancel(qp);
    ib_qp_destroy(&qp->ib);
    ehca_unuse(s, EHCA_EQ, qp->eq);
    ehca_unuse(s, EHCA_CQ, qp->sq.cq);
    ehca_unuse(s, EHCA_CQ, qp->rq.cq);
    ehca_unuse(s, EHCA_QP, qp->srq);
    ehca_pages_release(s, &qp->sq.ring.pages);
    ehca_pages_release(s, &qp->rq.ring.pages);
}

static void ehca_qp_recover_from_sqe(EhcaQp *qp)
{
    EhcaWq *sq = &qp->sq;

    if (qp->ib.service == IB_UD) {
        /*
         * prepare_sqe_rts has marked the failed WQE and all later ones for
         * purging, and internal_modify_qp rings for all but one of them.  So go
         * back to the failed WQE, and count it as posted.
         */
        ehca_ring_advance(&sq->ring, sq->ring.slots - 1);
        sq->posted = 1;
        ehca_hook_wqe(qp, sq, EHCA_WQES_REWRITTEN, 0);
    } else {
        /*
         * Inferred: skip the waiting WQEs.  The driver purges none on a UC QP,
         * but generate_flush_cqes has reported them as flushed.
         */
        ehca_ring_advance(&sq->ring, sq->posted);
        sq->posted = 0;
    }
}

void ehca_qp_modify(EhcaState *s, const EhcaQp *target, const EhcaQpAttr *attr)
{
    EhcaQp *qp = ehca_writable(s, &target->res);

    qp->rdma_control = attr->rdma_control;
    qp->srq_limit = attr->srq_limit;
    qp->srq_armed |= attr->arm_srq_limit;
    if (attr->ib.state == IB_QP_RESET) {
        qp->sq.ring.head = qp->sq.posted = 0;
        qp->rq.ring.head = qp->rq.posted = 0;
        qp->sq.last_cqe = qp->rq.last_cqe = 0;
        ehca_flush_cancel(qp);
        qp->rdma_control = 0;
        qp->error = IB_WC_SUCCESS;
    } else if (qp->ib.attr.state == IB_QP_SQE && attr->ib.state == IB_QP_RTS) {
        ehca_qp_recover_from_sqe(qp);
        ehca_flush_cancel(qp);
        qp->error = IB_WC_SUCCESS;
    }
    ib_qp_modify(&qp->ib, &attr->ib);
}

static IbQp *ehca_qp_transport(EhcaState *s, const EhcaQp *qp)
{
    return &((EhcaQp *)ehca_writable(s, &qp->res))->ib;
}

void ehca_qp_disable(EhcaState *s, const EhcaQp *qp)
{
    ehca_qp_transport(s, qp)->attr.enabled = false;
}

bool ehca_qp_attach(EhcaState *s, const EhcaQp *qp, const uint8_t *mgid,
                    uint16_t mlid)
{
    return ib_group_attach(ehca_qp_transport(s, qp), mgid, mlid);
}

bool ehca_qp_detach(EhcaState *s, const EhcaQp *qp, const uint8_t *mgid,
                    uint16_t mlid)
{
    return ib_group_detach(ehca_qp_transport(s, qp), mgid, mlid);
}

void ehca_qp_inject(EhcaState *s, EhcaQp *qp, EhcaEvent event)
{
    if (event == EHCA_EVENT_QP_ERROR || event == EHCA_EVENT_QP_ERROR2) {
        ib_qp_fail(&qp->ib, IB_WC_CATASTROPHIC);
        qp->error = IB_WC_CATASTROPHIC;
    }
    ehca_qp_event(s, qp, event);
}

static void ehca_qp_failed(IbQp *ib, IbWcStatus cause, IbQueue failed_queue)
{
    EhcaQp *qp = ehca_qp(ib);
    bool unreported = failed_queue == IB_NO_QUEUE && cause != IB_WC_FLUSHED;
    /*
     * There is no last-WQE event; qp_event_callback derives it from a QP error.
     */
    bool last_wqe = ib->shares_receives && ib->attr.state == IB_QP_ERR;

    if ((cause == IB_WC_LOCAL_LENGTH || cause == IB_WC_LOCAL_OPERATION) &&
        !qp->error_reported) {
        ehca_guest_error(ehca_of(ib->hca), EHCA_RULE_WQE,
                         "a work request of QP %u fails with a %s error",
                         ib->number, ib_wc_status_name(cause));
    }
    qp->error = cause;
    qp->error_reported = false;
    ehca_flush_failed(qp, cause, failed_queue);
    if (cause != IB_WC_CATASTROPHIC && (unreported || last_wqe)) {
        ehca_qp_event(ehca_of(ib->hca), qp, EHCA_EVENT_QP_ERROR);
    }
}

static void ehca_qp_transport_event(IbQp *ib, IbEvent what)
{
    static const EhcaEvent events[] = {
        [IB_EVENT_ESTABLISHED] = EHCA_EVENT_COMM_ESTABLISHED,
        [IB_EVENT_DRAINED] = EHCA_EVENT_SQ_DRAINED,
        [IB_EVENT_MIGRATED] = EHCA_EVENT_PATH_MIGRATED,
        [IB_EVENT_MIGRATION_REFUSED] = EHCA_EVENT_PATH_MIGRATION,
    };

    ehca_qp_event(ehca_of(ib->hca), ehca_qp(ib), events[what]);
}

bool ehca_qp_require_slots(const EhcaQp *qp, const char *dropped)
{
    if (unlikely(qp->low_latency)) {
        qemu_log_mask(LOG_UNIMP, "ehca%u: %s of low-latency QP %u is dropped: "
                      "the format of its slots is unknown\n",
                      ehca_of(qp->ib.hca)->index, dropped, qp->res.number);
    }
    return !qp->low_latency;
}

static IbQp *ehca_find_qp(IbHca *hca, IbPort *port, uint32_t number)
{
    EhcaState *s = ehca_of(hca);
    EhcaQp *qp;

    if (number == IB_QPN_GSI) {
        number = s->ports[port->number - 1].special[IB_QPN_GSI];
    }
    qp = ehca_find(s, EHCA_QP, number);
    return qp && !ehca_qp_is_srq(qp) && ehca_qp_require_slots(qp, "a packet") ?
           &qp->ib : NULL;
}

const IbHcaOps ehca_hca_ops = {
    .find_qp = ehca_find_qp,
    .take_send = ehca_take_send,
    .take_receive = ehca_take_receive,
    .check = ehca_key_check,
    .map = ehca_key_map,
    .write = ehca_key_write,
    .bind = ehca_key_bind,
    .complete = ehca_complete,
    .event = ehca_qp_transport_event,
    .failed = ehca_qp_failed,
    .flushes_oldest = ehca_flushes_oldest,
    .run_in_error = ehca_flush_run,
    .port_changed = ehca_port_changed,
};
