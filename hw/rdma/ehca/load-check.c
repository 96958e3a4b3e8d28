/*
 * Whether a loaded adapter is in a state that hcalls could have brought about
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/host-utils.h"
#include "eq.h"
#include "flush.h"
#include "mr.h"
#include "spapr.h"
#include "table.h"
#include "vmstate.h"

static bool ehca_ring_valid(const EhcaRing *ring, uint32_t max_slots)
{
    uint32_t bytes = ehca_ring_bytes(ring);

    return ring->slots <= max_slots && ring->head < ring->slots &&
           ring->pages.needed == DIV_ROUND_UP(bytes, EHCA_PAGE_SIZE);
}

static bool ehca_eq_usable(EhcaState *s, uint32_t number)
{
    const EhcaEq *eq = ehca_find(s, EHCA_EQ, number);

    return eq && !eq->notification && ehca_pages_registered(&eq->ring.pages);
}

/* Adapters are loaded in their order, so the later ones check the rest. */
static bool ehca_shares_irq(const EhcaState *s, const EhcaEq *eq)
{
    for (unsigned i = 0; i <= s->index; i++) {
        const EhcaEq *other;

        EHCA_FOREACH(other, ehca_adapter(i), EHCA_EQ) {
            if (other != eq && other->irq == eq->irq) {
                return true;
            }
        }
    }
    return false;
}

/* Each ehca_*_flaw() returns NULL, or the rule that the resource breaks. */
static const char *ehca_source_flaw(const EhcaState *s, EhcaEq *eq)
{
    EhcaTransit *transit = &eq->transit;

    if ((transit->count || eq->latched) &&
        (s->events != EHCA_EVENT_MODE_LATCHED ||
         !ehca_pages_registered(&eq->ring.pages))) {
        return "its interrupt source must be idle";
    }
    if (eq->late_fault && !ehca_pages_registered(&eq->ring.pages)) {
        return "it has a late interrupt, but not all its pages";
    }
    if (transit->count > EHCA_MAX_IN_TRANSIT ||
        !transit->count == timer_pending(&transit->timer)) {
        return "its entries in transit do not fit their count or timer";
    }
    for (unsigned i = 0; i < transit->count; i++) {
        if (ehca_event_of(transit->entries[i]) == EHCA_EVENT__MAX) {
            return "an entry in transit has no event";
        }
    }
    if ((eq->latched && !eq->notification) || (eq->held && !eq->latched) ||
        (timer_pending(&eq->overdue) && !eq->held)) {
        return "only a latched NEQ holds an interrupt back";
    }
    return NULL;
}

static const char *ehca_eq_flaw(EhcaState *s, EhcaResource *res)
{
    EhcaEq *eq = container_of(res, EhcaEq, res);

    if (eq->ring.entry_size != EHCA_EQE_SIZE ||
        !ehca_ring_valid(&eq->ring, EHCA_MAX_EQ_ENTRIES)) {
        return "its ring is out of range";
    }
    if (!ehca_irq_is_allocated(eq->irq)) {
        return "the machine has not allocated its interrupt source";
    }
    return ehca_shares_irq(s, eq) ? "another EQ has its interrupt source" :
                                    ehca_source_flaw(s, eq);
}

static const char *ehca_cq_flaw(EhcaState *s, EhcaResource *res)
{
    const EhcaCq *cq = container_of(res, EhcaCq, res);

    if (cq->ring.entry_size != sizeof(EhcaCqe) ||
        !ehca_ring_valid(&cq->ring, 2 * EHCA_MAX_CQE) ||
        cq->used > cq->ring.slots) {
        return "its ring is out of range";
    }
    return ehca_eq_usable(s, cq->eq) ? NULL : "it has no usable EQ";
}

static bool ehca_wq_valid(const EhcaWq *wq)
{
    const EhcaRing *ring = &wq->ring;

    if (!ring->slots) {
        return !wq->posted && !ring->pages.needed;
    }
    return is_power_of_2(ring->entry_size) &&
           ring->entry_size >= EHCA_WQE_MIN_SIZE &&
           ring->entry_size <= EHCA_PAGE_SIZE &&
           ehca_ring_valid(ring, UINT16_MAX) && wq->posted <= ring->slots;
}

static bool ehca_cq_usable(EhcaState *s, uint32_t number)
{
    const EhcaCq *cq = ehca_find(s, EHCA_CQ, number);

    return cq && ehca_pages_registered(&cq->ring.pages);
}

static const char *ehca_srq_flaw(const EhcaQp *qp)
{
    const IbQp *ib = &qp->ib;

    if (ib->attr.path.port || qp->sq.cq || qp->rq.cq) {
        return "an SRQ must not have a port or a CQ";
    }
    if (!qp->rq.ring.slots || qp->srq || ib->shares_receives) {
        return "an SRQ must have a receive queue of its own";
    }
    if (ib->responder.receive ||
        (ib_qp_has_been_rts(ib->attr.state) && ib->attr.state != IB_QP_ERR)) {
        return "an SRQ must not send or receive by itself";
    }
    return NULL;
}

static const char *ehca_qp_references_flaw(EhcaState *s, const EhcaQp *qp)
{
    const EhcaQp *srq = ehca_find(s, EHCA_QP, qp->srq);

    if (!ehca_cq_usable(s, qp->sq.cq) || !ehca_cq_usable(s, qp->rq.cq)) {
        return "a work queue has no usable CQ";
    }
    if (qp->ib.shares_receives ?
        qp->rq.ring.slots || !srq || !ehca_qp_is_srq(srq) ||
            !ehca_qp_registered(srq) :
        !qp->rq.ring.slots || qp->srq) {
        return "it must have either a receive queue or a usable SRQ";
    }
    return NULL;
}

static const char *ehca_qp_flaw(EhcaState *s, EhcaResource *res)
{
    const EhcaQp *qp = container_of(res, EhcaQp, res);
    const IbQp *ib = &qp->ib;

    if (!ehca_qp_registered(qp) &&
        (qp->sq.posted || qp->rq.posted ||
         (ib->attr.state != IB_QP_RESET && ib->attr.state != IB_QP_ERR))) {
        return "it is in use, but its pages are not all registered";
    }
    if (!ehca_wq_valid(&qp->sq) || !ehca_wq_valid(&qp->rq)) {
        return "a work queue is out of range";
    }
    if (ib->requester.count > qp->sq.posted ||
        (ib->attr.state == IB_QP_SQE && ib->requester.count)) {
        return "it has more requests under way than its send queue allows";
    }
    if (qp->error >= IB_WC_STATUS_COUNT) {
        return "the cause of its error is unknown";
    }
    if (!ehca_eq_usable(s, qp->eq)) {
        return "it has no usable EQ";
    }
    if (qp->low_latency && (!qp->sq.ring.slots || !qp->rq.ring.slots ||
                            qp->sq.posted || qp->rq.posted)) {
        return "a low-latency QP must have two empty queues";
    }
    return ehca_flush_flaw(qp) ?:
           ehca_qp_is_srq(qp) ? ehca_srq_flaw(qp) :
                                ehca_qp_references_flaw(s, qp);
}

static const char *ehca_mw_flaw(EhcaState *s, EhcaResource *res)
{
    const EhcaMw *mw = container_of(res, EhcaMw, res);
    const EhcaMr *mr = ehca_find(s, EHCA_MR, mw->mr);

    if (mw->mr && !(mr && ehca_mr_contains(mr, mw->start, mw->length))) {
        return "it is not inside its region";
    }
    return NULL;
}

static const char *ehca_mr_flaw(EhcaState *s, EhcaResource *res)
{
    const EhcaMr *mr = container_of(res, EhcaMr, res);
    const EhcaPageList *list = ehca_mr_page_list(s, mr);

    if (mr->length && mr->start + (mr->length - 1) < mr->start) {
        return "its addresses wrap around";
    }
    if (!list || list->page_code > s->generation.max_page_code ||
        list->pages.needed != ehca_pages_spanned(mr->start, mr->length,
                                                 list->page_code)) {
        return "its list of pages is missing or does not fit its length";
    }
    return NULL;
}

static const char *ehca_page_list_flaw(EhcaState *s, EhcaResource *res)
{
    return res->users ? NULL : "no region uses it";
}

static bool ehca_is_ud_qp(EhcaState *s, uint32_t number)
{
    const EhcaQp *qp = ehca_find(s, EHCA_QP, number);

    return qp && qp->ib.service == IB_UD;
}

static const char *ehca_port_flaw(EhcaState *s, unsigned index)
{
    EhcaPort *port = &s->ports[index];

    for (unsigned i = 0; i < ARRAY_SIZE(port->special); i++) {
        if (port->special[i] && (index >= s->port_count ||
                                 !ehca_is_ud_qp(s, port->special[i]))) {
            return "a special QP must be a UD QP on a port that exists";
        }
    }
    if (!port->special[1] && (port->announced || port->activated ||
                              timer_pending(&port->activation))) {
        return "it is activated without a QP1";
    }
    return NULL;
}

static bool ehca_refuse_load(Error **errp, const char *kind, uint32_t number,
                             const char *flaw)
{
    error_setg(errp, "%s %" PRIu32 " cannot be loaded: %s", kind, number, flaw);
    return false;
}

bool ehca_check_load(EhcaState *s, Error **errp)
{
    static const char *(*const flaw_of[])(EhcaState *, EhcaResource *) = {
        [EHCA_QP] = ehca_qp_flaw,
        [EHCA_CQ] = ehca_cq_flaw,
        [EHCA_EQ] = ehca_eq_flaw,
        [EHCA_MW] = ehca_mw_flaw,
        [EHCA_MR] = ehca_mr_flaw,
        [EHCA_PAGE_LIST] = ehca_page_list_flaw,
    };
    const char *flaw;
    EhcaResource *res;

    QEMU_BUILD_BUG_ON(ARRAY_SIZE(flaw_of) != EHCA_KINDS);
    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        EHCA_FOREACH(res, s, kind) {
            flaw = flaw_of[kind](s, res);
            if (flaw) {
                return ehca_refuse_load(errp, ehca_kind_name(kind), res->number,
                                        flaw);
            }
        }
    }
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        flaw = ehca_port_flaw(s, i);
        if (flaw) {
            return ehca_refuse_load(errp, "port", i + 1, flaw);
        }
    }
    for (uint32_t i = 0; i < s->hca.member_count; i++) {
        if (!ehca_is_ud_qp(s, s->hca.members[i].qp)) {
            return ehca_refuse_load(errp, "multicast attachment", i,
                                    "its QP is not a UD QP");
        }
    }
    return true;
}
