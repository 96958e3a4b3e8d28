/*
 * Queue pairs: their life, their doorbells and their events
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "trace.h"

uint32_t ehca_wq_depth(const EhcaQp *qp, const EhcaWq *wq)
{
    bool small = ehca_ring_bytes(&wq->ring) < EHCA_PAGE_SIZE;

    return wq->ring.slots / (ehca_qp_is_srq(qp) && !small ? 2 : 1);
}

uint32_t ehca_wq_sges(const EhcaWq *wq)
{
    return wq->ring.slots ?
           (wq->ring.entry_size - EHCA_WQE_SGES) / sizeof(EhcaSge) : 0;
}

EhcaQp *ehca_receive_queue(EhcaQp *qp)
{
    return qp->srq ? ehca_find(ehca_of(qp->ib.hca), EHCA_QP, qp->srq) : qp;
}

static bool cq_usable(EhcaState *s, uint32_t number)
{
    EhcaCq *cq = ehca_find(s, EHCA_CQ, number);

    return ehca_use(s, EHCA_CQ, number) && ehca_pages_complete(&cq->ring.pages);
}

bool ehca_qp_link(EhcaState *s, EhcaQp *qp)
{
    EhcaQp *srq = ehca_find(s, EHCA_QP, qp->srq);

    if (!ehca_use(s, EHCA_EQ, qp->eq)) {
        return false;
    }
    if (ehca_qp_is_srq(qp)) {
        return qp->rq.ring.slots && !qp->srq && !qp->sq.cq && !qp->rq.cq;
    }
    if (!cq_usable(s, qp->sq.cq) || !cq_usable(s, qp->rq.cq)) {
        return false;
    }
    if (!qp->ib.shares_receives) {
        return qp->rq.ring.slots && !qp->srq;
    }
    return ehca_use(s, EHCA_QP, qp->srq) && ehca_qp_is_srq(srq) &&
           ehca_qp_complete(srq) && !qp->rq.ring.slots;
}

EhcaQp *ehca_qp_new(EhcaState *s, IbService service, const EhcaQp *plan)
{
    EhcaQp *qp = ehca_resource_new(s, EHCA_QP);
    EhcaResource res = qp->res;

    *qp = *plan;
    qp->res = res;
    ib_qp_init(&qp->ib, &s->hca, res.number, service);
    qp->ib.shares_receives = qp->srq;
    ehca_qp_link(s, qp);
    return qp;
}

void ehca_qp_release(EhcaState *s, EhcaResource *res)
{
    EhcaQp *qp = container_of(res, EhcaQp, res);

    ehca_ports_forget_qp(s, qp);
    ib_qp_destroy(&qp->ib);
    ehca_unuse(s, EHCA_EQ, qp->eq);
    ehca_unuse(s, EHCA_CQ, qp->sq.cq);
    ehca_unuse(s, EHCA_CQ, qp->rq.cq);
    ehca_unuse(s, EHCA_QP, qp->srq);
    ehca_ring_release(s, &qp->sq.ring);
    ehca_ring_release(s, &qp->rq.ring);
    ehca_forget_wqe_hashes(&qp->sq);
    ehca_forget_wqe_hashes(&qp->rq);
}

static void recover_from_sqe(EhcaQp *qp)
{
    EhcaWq *sq = &qp->sq;

    if (qp->ib.service == IB_UD) {
        /*
         * The driver has marked the failed WQE and all behind it for purging,
         * and rings for all but one of them.
         */
        ehca_ring_advance(&sq->ring, sq->ring.slots - 1);
        sq->posted = 1;
        ehca_forget_wqe_hashes(sq);
    } else {
        /* Inferred: it purges nothing, but has reported these as flushed. */
        ehca_ring_advance(&sq->ring, sq->posted);
        sq->posted = 0;
    }
}

void ehca_qp_modify(EhcaQp *qp, const IbQpAttr *attr)
{
    if (attr->state == IB_QP_RESET) {
        qp->sq.ring.head = qp->sq.posted = 0;
        qp->rq.ring.head = qp->rq.posted = 0;
        qp->rdma_control = 0;
        qp->error = IB_WC_SUCCESS;
    } else if (qp->ib.attr.state == IB_QP_SQE && attr->state == IB_QP_RTS) {
        recover_from_sqe(qp);
        qp->error = IB_WC_SUCCESS;
    }
    ib_qp_modify(&qp->ib, attr);
}

void ehca_qp_doorbell(EhcaState *s, EhcaQp *qp, EhcaWq *wq, uint16_t count)
{
    const char *name = wq == &qp->sq ? "send" : "receive";
    uint32_t number = qp->res.number, room = wq->ring.slots - wq->posted;

    trace_ehca_doorbell(s->index, number, name, count);
    ehca_history_add(s, EHCA_OPERATION_KIND_DOORBELL, name, number, count,
                     NULL);
    if (!wq->ring.slots) {
        ehca_guest_error(s, EHCA_RULE_REGISTER, "QP %u has no %s queue",
                         number, name);
        return;
    }
    if (!ehca_qp_complete(qp)) {
        ehca_guest_error(s, EHCA_RULE_ORDER, "doorbell of QP %u, which lacks "
                         "pages", number);
        return;
    }
    if (wq == &qp->rq && !ib_qp_may(&qp->ib, IB_MAY_POST_RECEIVE)) {
        /* No mistake: a driver that waits for its port rings these again. */
        ehca_ports_hold_activation(s);
        return;
    }
    /* In ERR a later driver takes its requests back without telling. */
    if (count > room && (qp->ib.attr.state != IB_QP_ERR || s->hca.flush_all)) {
        ehca_guest_error(s, EHCA_RULE_OVERRUN, "%u WQEs rung on the %s queue "
                         "of QP %u, which has room for %u", count, name,
                         number, room);
    }
    ehca_hash_wqes(s, wq, MIN(count, room));
    wq->posted += MIN(count, room);

    if (qp->ib.attr.state != IB_QP_ERR) {
        if (wq == &qp->sq) {
            ib_qp_doorbell(&qp->ib);
        }
    } else if (count && !ehca_qp_is_srq(qp)) {
        /*
         * Inferred.  Later drivers flush such a request themselves when they
         * are polled, and their consumers wait for an event to poll.
         */
        ehca_cq_notify(s, ehca_find(s, EHCA_CQ, wq->cq), true);
        ib_qp_schedule(&qp->ib);
    }
}

void ehca_qp_inject(EhcaState *s, EhcaQp *qp, EhcaEvent event)
{
    if (event == EHCA_EVENT_QP_ERROR || event == EHCA_EVENT_QP_ERROR2) {
        ib_qp_fail(&qp->ib, IB_WC_CATASTROPHIC);
        qp->error = IB_WC_CATASTROPHIC;
    }
    ehca_qp_event(s, qp, event);
}

static void failed(IbQp *ib, IbWcStatus cause, bool completed)
{
    EhcaQp *qp = ehca_qp(ib);
    bool unreported = !completed && cause != IB_WC_FLUSHED;
    /* There is no last-WQE event; the driver derives it from this one. */
    bool last_wqe = ib->shares_receives && ib->attr.state == IB_QP_ERR;

    if ((cause == IB_WC_LOCAL_LENGTH || cause == IB_WC_LOCAL_OPERATION) &&
        !qp->explained) {
        ehca_guest_error(ehca_of(ib->hca), EHCA_RULE_WQE,
                         "a request of QP %u "
                         "has a %s error",
                         ib->number, ib_wc_status_name(cause));
    }
    qp->error = cause;
    qp->explained = false;
    if (cause != IB_WC_CATASTROPHIC && (unreported || last_wqe)) {
        ehca_qp_event(ehca_of(ib->hca), qp, EHCA_EVENT_QP_ERROR);
    }
}

/*
 * At an error CQE, later drivers flush every send that they have not polled,
 * and then complain of its real CQE.  IPoIB always has such sends when it stops
 * its UD QP, and needs no CQE to make it poll.
 */
static bool keeps_receives(IbQp *ib, IbWcStatus cause)
{
    const EhcaQp *qp = ehca_qp(ib);
    const EhcaCq *send_cq = ehca_find(ehca_of(ib->hca), EHCA_CQ, qp->sq.cq);

    return cause == IB_WC_FLUSHED && ib->service == IB_UD &&
           qp->sq.cq != qp->rq.cq && send_cq && send_cq->used;
}

static void event(IbQp *ib, IbEvent what)
{
    static const EhcaEvent events[] = {
        [IB_EVENT_ESTABLISHED] = EHCA_EVENT_COMM_ESTABLISHED,
        [IB_EVENT_DRAINED] = EHCA_EVENT_SQ_DRAINED,
        [IB_EVENT_MIGRATED] = EHCA_EVENT_PATH_MIGRATED,
        [IB_EVENT_MIGRATION_REFUSED] = EHCA_EVENT_PATH_MIGRATION,
    };

    ehca_qp_event(ehca_of(ib->hca), ehca_qp(ib), events[what]);
}

static IbQp *find_qp(IbHca *hca, IbPort *port, uint32_t number)
{
    EhcaState *s = ehca_of(hca);
    EhcaQp *qp;

    if (number == IB_QPN_GSI) {
        number = s->ports[port->number - 1].special[1];
    }
    qp = ehca_find(s, EHCA_QP, number);
    return qp && !ehca_qp_is_srq(qp) ? &qp->ib : NULL;
}

const IbHcaOps ehca_hca_ops = {
    .find_qp = find_qp,
    .take_send = ehca_take_send,
    .take_receive = ehca_take_receive,
    .check = ehca_key_check,
    .map = ehca_key_map,
    .write = ehca_key_write,
    .bind = ehca_key_bind,
    .mischief = ehca_fault_packet,
    .complete = ehca_complete,
    .event = event,
    .failed = failed,
    .keeps_receives = keeps_receives,
    .port_changed = ehca_port_changed,
};
