/*
 * Waking a consumer for the driver's software flush
 *
 * The eHCA writes no CQE for the requests that a QP holds when it enters ERR.
 * Drivers 0027 and 0029 put the QP on a list of each of its CQs
 * (ehca_add_to_err_list), and then make up the completions whenever that CQ is
 * polled (generate_flush_cqes).  They raise no event, so a consumer that sleeps
 * would never poll.  Inferred: the adapter raises one.  It must come after the
 * driver has listed the QP, which the driver does at one of two points:
 *
 * - ehca_poll_cq_one takes an error CQE, or the last CQE of a QP that was moved
 *   to ERR.  It then gives the entry back, which the adapter sees.
 * - check_for_left_cqes finds that no CQE is left to poll.  That is a few
 *   instructions after its last hcall, and the adapter sees nothing more.  So
 *   the event waits, and is repeated in case the vCPU has been held up.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cq.h"
#include "flush.h"
#include "table.h"
#include "trace.h"

/* From check_for_left_cqes to the first event, and from each to the next */
static const int64_t wake_delays[] = {
    10 * SCALE_MS, 250 * SCALE_MS, 1000LL * SCALE_MS, 4000LL * SCALE_MS,
};

static EhcaCq *ehca_wq_cq(const EhcaQp *qp, const EhcaWq *wq)
{
    return ehca_find(ehca_of(qp->ib.hca), EHCA_CQ, wq->cq);
}

/*
 * Whether the adapter leaves requests of @qp to the driver: all in ERR, and in
 * SQE the sends behind the one that has failed.
 */
static bool ehca_driver_flushes(const EhcaQp *qp)
{
    const IbHca *hca = qp->ib.hca;
    IbQpState state = qp->ib.attr.state;

    return (state == IB_QP_SQE || (state == IB_QP_ERR && !hca->flush_all)) &&
           !ehca_qp_is_srq(qp) && !ib_node_is_format1(&hca->node);
}

/*
 * How many requests of @wq the driver has to flush.  They include a receive
 * that the responder has taken and not completed.
 */
static uint32_t ehca_flush_count(const EhcaQp *qp, const EhcaWq *wq)
{
    if (wq == &qp->sq) {
        return wq->posted;
    }
    return qp->ib.attr.state == IB_QP_ERR && !qp->srq ?
           wq->posted + (qp->ib.responder.receive != NULL) : 0;
}

/*
 * With compat=1, the adapter flushes the oldest request of each queue, except
 * the receive of a UD QP that is moved to ERR with entries in its separate send
 * CQ.
 */
static bool ehca_format1_flushes_oldest(const EhcaQp *qp, IbQueue queue,
                                        IbWcStatus cause)
{
    const EhcaCq *send_cq = ehca_wq_cq(qp, &qp->sq);

    return queue == IB_SEND_QUEUE || cause != IB_WC_FLUSHED ||
           qp->ib.service != IB_UD || qp->sq.cq == qp->rq.cq || !send_cq ||
           !send_cq->used;
}

/*
 * A flush CQE would make ehca_poll_cq_one flush the other queue from its last
 * polled CQE on, and discard that queue's successful CQEs as duplicates.  But
 * the driver flushes no SRQ, so a request that a QP has taken from one needs a
 * CQE.
 */
bool ehca_flushes_oldest(IbQp *ib, IbQueue queue, IbWcStatus cause)
{
    if (ib_node_is_format1(&ib->hca->node)) {
        return ehca_format1_flushes_oldest(ehca_qp(ib), queue, cause);
    }
    return queue == IB_RECEIVE_QUEUE && ib->shares_receives;
}

static void ehca_flush_stop_waiting(EhcaCq *cq, EhcaWq *wq)
{
    if (wq->awaits == EHCA_AWAITS_CREDIT) {
        QTAILQ_REMOVE(&cq->awaiting_credit, wq, link);
    } else if (wq->awaits == EHCA_AWAITS_ARMING) {
        QTAILQ_REMOVE(&cq->awaiting_arming, wq, link);
    }
    wq->awaits = EHCA_AWAITS_NOTHING;
}

static void ehca_flush_wait(EhcaQp *qp, EhcaWq *wq, EhcaAwaited what)
{
    EhcaCq *cq = ehca_wq_cq(qp, wq);
    EhcaWq *before;

    ehca_flush_stop_waiting(cq, wq);
    wq->awaits = what;
    wq->qp = qp->res.number;
    if (what == EHCA_AWAITS_ARMING) {
        QTAILQ_INSERT_TAIL(&cq->awaiting_arming, wq, link);
        return;
    }
    QTAILQ_FOREACH_REVERSE(before, &cq->awaiting_credit, link) {
        if (before->last_cqe <= wq->last_cqe) {
            QTAILQ_INSERT_AFTER(&cq->awaiting_credit, before, wq, link);
            return;
        }
    }
    QTAILQ_INSERT_HEAD(&cq->awaiting_credit, wq, link);
}

static void ehca_flush_await_poll(EhcaQp *qp, EhcaWq *wq)
{
    if (wq->last_cqe > ehca_wq_cq(qp, wq)->credited) {
        ehca_flush_wait(qp, wq, EHCA_AWAITS_CREDIT);
    }
}

static bool ehca_flush_awaits_poll(const EhcaQp *qp)
{
    return qp->sq.awaits == EHCA_AWAITS_CREDIT ||
           qp->rq.awaits == EHCA_AWAITS_CREDIT;
}

/*
 * A CQ that is not armed gets its event when it is: ehca_req_notify_cq does not
 * count the software flush among the missed events.
 */
static void ehca_flush_wake_queue(EhcaQp *qp, EhcaWq *wq)
{
    EhcaState *s = ehca_of(qp->ib.hca);
    EhcaCq *cq = ehca_wq_cq(qp, wq);
    uint32_t count = ehca_flush_count(qp, wq);

    if (!count) {
        return;
    }
    trace_ehca_flush_wake(s->index, qp->res.number, wq->cq, count);
    if (cq->armed_next || cq->armed_solicited) {
        ehca_cq_notify(s, cq, true);
    } else {
        ehca_flush_wait(qp, wq, EHCA_AWAITS_ARMING);
    }
}

/*
 * The driver flushes nothing until the QP's last CQEs are polled.  Those may
 * have raised no event: a CQ can be armed for solicited completions only.
 */
static void ehca_flush_prompt_poll(EhcaQp *qp, EhcaWq *wq)
{
    if (wq->awaits == EHCA_AWAITS_CREDIT) {
        ehca_cq_notify(ehca_of(qp->ib.hca), ehca_wq_cq(qp, wq), true);
    }
}

static void ehca_flush_wake(EhcaQp *qp)
{
    if (!ehca_flush_awaits_poll(qp)) {
        ehca_flush_wake_queue(qp, &qp->sq);
        ehca_flush_wake_queue(qp, &qp->rq);
    } else if (ehca_flush_count(qp, &qp->sq) || ehca_flush_count(qp, &qp->rq)) {
        ehca_flush_prompt_poll(qp, &qp->sq);
        ehca_flush_prompt_poll(qp, &qp->rq);
    }
}

static void ehca_flush_wake_later(EhcaQp *qp)
{
    qp->wake_at = 0;
    if (qp->wakes < ARRAY_SIZE(wake_delays)) {
        qp->wake_at = ib_loop_time() + wake_delays[qp->wakes];
        ib_work_schedule_at(&qp->ib.work, qp->wake_at);
    }
}

void ehca_flush_run(IbQp *ib)
{
    EhcaQp *qp = ehca_qp(ib);

    if (qp->wake_at > ib_loop_time()) {
        /* An earlier deadline, of the transport's, has replaced this one. */
        ib_work_schedule_at(&ib->work, qp->wake_at);
    } else if (qp->wake_at) {
        ehca_flush_wake(qp);
        qp->wakes++;
        ehca_flush_wake_later(qp);
    }
}

void ehca_flush_failed(EhcaQp *qp, IbWcStatus cause, IbQueue failed_queue)
{
    if (!ehca_driver_flushes(qp)) {
        /* With full-flush, the QP may have come here from SQE. */
        ehca_flush_cancel(qp);
    } else if (failed_queue == IB_SEND_QUEUE) {
        ehca_flush_await_poll(qp, &qp->sq);
    } else if (qp->srq && cause == IB_WC_FLUSHED) {
        /* check_for_left_cqes makes no hcall for such a QP, and lists it. */
        ehca_flush_wake_later(qp);
    } else if (qp->srq || failed_queue == IB_RECEIVE_QUEUE) {
        ehca_flush_await_poll(qp, &qp->rq);
    }
}

void ehca_qp_expect_flush(EhcaState *s, const EhcaQp *target)
{
    EhcaQp *qp = ehca_writable(s, &target->res);

    if (!ehca_driver_flushes(qp) || qp->ib.attr.state != IB_QP_ERR) {
        return;
    }
    /* The poll of an error CQE lists the QP; do not wait for the other CQ. */
    if (!ehca_flush_awaits_poll(qp)) {
        ehca_flush_await_poll(qp, &qp->sq);
        ehca_flush_await_poll(qp, &qp->rq);
    }
    qp->wakes = 0;
    ehca_flush_wake_later(qp);
}

void ehca_flush_posted(EhcaQp *qp, EhcaWq *wq)
{
    if (!ehca_driver_flushes(qp)) {
        if (qp->ib.attr.state == IB_QP_ERR) {
            ehca_cq_notify(ehca_of(qp->ib.hca), ehca_wq_cq(qp, wq), true);
        }
    } else if (ehca_flush_awaits_poll(qp)) {
        ehca_flush_wake(qp);
    } else {
        ehca_flush_wake_queue(qp, wq);
    }
}

void ehca_flush_credited(EhcaState *s, EhcaCq *cq)
{
    EhcaWq *wq;

    while ((wq = QTAILQ_FIRST(&cq->awaiting_credit)) &&
           wq->last_cqe <= cq->credited) {
        ehca_flush_stop_waiting(cq, wq);
        ehca_flush_wake(ehca_find(s, EHCA_QP, wq->qp));
    }
}

void ehca_flush_armed(EhcaState *s, EhcaCq *cq)
{
    while (!QTAILQ_EMPTY(&cq->awaiting_arming)) {
        ehca_flush_stop_waiting(cq, QTAILQ_FIRST(&cq->awaiting_arming));
        ehca_cq_notify(s, cq, true);
    }
}

void ehca_flush_cancel(EhcaQp *qp)
{
    EhcaWq *queues[] = { &qp->sq, &qp->rq };

    for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
        /* A queue of a refused load is on no list, and may have no CQ. */
        if (QTAILQ_IN_USE(queues[i], link)) {
            ehca_flush_stop_waiting(ehca_wq_cq(qp, queues[i]), queues[i]);
        }
    }
    qp->wake_at = qp->wakes = 0;
}

static bool ehca_flush_queue_valid(const EhcaQp *qp, const EhcaWq *wq)
{
    const EhcaCq *cq = ehca_wq_cq(qp, wq);

    return wq->awaits <= EHCA_AWAITS_ARMING &&
           (!cq || wq->last_cqe <= cq->credited + cq->used);
}

const char *ehca_flush_flaw(const EhcaQp *qp)
{
    if (!ehca_flush_queue_valid(qp, &qp->sq) ||
        !ehca_flush_queue_valid(qp, &qp->rq) || qp->wake_at < 0 ||
        qp->wakes + (qp->wake_at != 0) > ARRAY_SIZE(wake_delays)) {
        return "the state of its flush is out of range";
    }
    if ((qp->sq.awaits || qp->rq.awaits || qp->wake_at || qp->wakes) &&
        !ehca_driver_flushes(qp)) {
        return "it waits for a flush that the driver does not owe";
    }
    return NULL;
}

static int ehca_flush_compare(const void *first, const void *second)
{
    const EhcaWq *a = *(EhcaWq *const *)first, *b = *(EhcaWq *const *)second;

    return (a->last_cqe > b->last_cqe) - (a->last_cqe < b->last_cqe);
}

/* The queues are sorted first, so that each joins its list without a search. */
void ehca_flush_loaded(EhcaState *s)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    EhcaQp *qp;

    EHCA_FOREACH(qp, s, EHCA_QP) {
        EhcaWq *queues[] = { &qp->sq, &qp->rq };

        for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
            if (queues[i]->awaits != EHCA_AWAITS_NOTHING) {
                queues[i]->qp = qp->res.number;
                g_ptr_array_add(waiting, queues[i]);
            }
        }
    }
    g_ptr_array_sort(waiting, ehca_flush_compare);
    for (unsigned i = 0; i < waiting->len; i++) {
        EhcaWq *wq = g_ptr_array_index(waiting, i);
        EhcaAwaited what = wq->awaits;

        wq->awaits = EHCA_AWAITS_NOTHING;
        ehca_flush_wait(ehca_find(s, EHCA_QP, wq->qp), wq, what);
    }
}
