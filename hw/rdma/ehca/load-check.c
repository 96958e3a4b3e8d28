/*
 * Whether a loaded adapter is in a state that hcalls could have brought about
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "mr.h"
#include "spapr.h"
#include "table.h"
#include "vmstate.h"

static bool ring_valid(const EhcaRing *ring, uint32_t max_slots)
{
    uint32_t bytes = ehca_ring_bytes(ring);

    return ring->slots <= max_slots && ring->head < ring->slots &&
           ring->pages.needed == DIV_ROUND_UP(bytes, EHCA_PAGE_SIZE);
}

static bool eq_usable(EhcaState *s, uint32_t number)
{
    const EhcaEq *eq = ehca_find(s, EHCA_EQ, number);

    return eq && !eq->notification && ehca_pages_complete(&eq->ring.pages);
}

/* Adapters are loaded in their order, so the later ones check the rest. */
static bool shares_irq(const EhcaState *s, const EhcaEq *eq)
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

static bool eq_valid(EhcaState *s, EhcaResource *res)
{
    const EhcaEq *eq = container_of(res, EhcaEq, res);

    return eq->ring.entry_size == EHCA_EQE_SIZE &&
           ring_valid(&eq->ring, EHCA_MAX_EQ_ENTRIES) &&
           ehca_irq_is_allocated(eq->irq) && !shares_irq(s, eq);
}

static bool cq_valid(EhcaState *s, EhcaResource *res)
{
    const EhcaCq *cq = container_of(res, EhcaCq, res);

    return cq->ring.entry_size == sizeof(EhcaCqe) &&
           ring_valid(&cq->ring, 2 * EHCA_MAX_CQE) &&
           cq->used <= cq->ring.slots &&
           eq_usable(s, cq->eq);
}

static bool wq_valid(const EhcaWq *wq)
{
    const EhcaRing *ring = &wq->ring;

    if (!ring->slots) {
        return !wq->posted && !ring->pages.needed;
    }
    return is_power_of_2(ring->entry_size) &&
           ring->entry_size >= EHCA_WQE_MIN_SIZE &&
           ring->entry_size <= EHCA_PAGE_SIZE &&
           ring_valid(ring, UINT16_MAX) && wq->posted <= ring->slots;
}

static bool cq_usable(EhcaState *s, uint32_t number)
{
    const EhcaCq *cq = ehca_find(s, EHCA_CQ, number);

    return cq && ehca_pages_complete(&cq->ring.pages);
}

static bool qp_references_valid(EhcaState *s, const EhcaQp *qp)
{
    const EhcaQp *srq = ehca_find(s, EHCA_QP, qp->srq);

    if (ehca_qp_is_srq(qp)) {
        return qp->rq.ring.slots && !qp->srq && !qp->sq.cq && !qp->rq.cq;
    }
    if (!cq_usable(s, qp->sq.cq) || !cq_usable(s, qp->rq.cq)) {
        return false;
    }
    if (!qp->ib.shares_receives) {
        return qp->rq.ring.slots && !qp->srq;
    }
    return srq && ehca_qp_is_srq(srq) && ehca_qp_complete(srq) &&
           !qp->rq.ring.slots;
}

static bool qp_valid(EhcaState *s, EhcaResource *res)
{
    EhcaQp *qp = container_of(res, EhcaQp, res);
    const IbQp *ib = &qp->ib;

    if (!ehca_qp_complete(qp) &&
        (qp->sq.posted || qp->rq.posted ||
         (ib->attr.state != IB_QP_RESET && ib->attr.state != IB_QP_ERR))) {
        return false;
    }
    if (ehca_qp_is_srq(qp) &&
        (ib->attr.path.port || ib->responder.receive || ib->shares_receives ||
         (ib_qp_has_been_rts(ib->attr.state) && ib->attr.state != IB_QP_ERR))) {
        return false;
    }
    return wq_valid(&qp->sq) && wq_valid(&qp->rq) &&
           ib->requester.count <= qp->sq.posted &&
           (ib->attr.state != IB_QP_SQE || !ib->requester.count) &&
           qp->error < IB_WC_STATUS_COUNT &&
           eq_usable(s, qp->eq) && qp_references_valid(s, qp);
}

static bool mw_valid(EhcaState *s, EhcaResource *res)
{
    const EhcaMw *mw = container_of(res, EhcaMw, res);
    const EhcaMr *mr = ehca_find(s, EHCA_MR, mw->mr);

    return !mw->mr || (mr && ehca_mr_contains(mr, mw->start, mw->length));
}

static bool mr_valid(EhcaState *s, EhcaResource *res)
{
    const EhcaMr *mr = container_of(res, EhcaMr, res);
    const EhcaPageList *map = ehca_mr_page_list(s, mr);

    return map && map->page_code <= s->generation->max_page_code &&
           (!mr->length || mr->start + (mr->length - 1) >= mr->start) &&
           map->pages.needed == ehca_pages_spanned(mr->start, mr->length,
                                                   map->page_code);
}

static bool map_valid(EhcaState *s, EhcaResource *res)
{
    return res->users;
}

static bool is_ud(EhcaState *s, uint32_t number)
{
    const EhcaQp *qp = ehca_find(s, EHCA_QP, number);

    return qp && qp->ib.service == IB_UD;
}

const char *ehca_check_load(EhcaState *s)
{
    static bool (*const valid[EHCA_KINDS])(EhcaState *, EhcaResource *) = {
        [EHCA_QP] = qp_valid,
        [EHCA_CQ] = cq_valid,
        [EHCA_EQ] = eq_valid,
        [EHCA_MW] = mw_valid,
        [EHCA_MR] = mr_valid,
        [EHCA_PAGE_LIST] = map_valid,
    };
    EhcaResource *res;

    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        EHCA_FOREACH(res, s, kind) {
            if (!valid[kind](s, res)) {
                return ehca_kind_name(kind);
            }
        }
    }
    for (unsigned i = 0; i < EHCA_MAX_PORTS; i++) {
        EhcaPort *port = &s->ports[i];

        if ((port->special[0] && !is_ud(s, port->special[0])) ||
            (port->special[1] && !is_ud(s, port->special[1])) ||
            (i >= s->port_count && (port->special[0] || port->special[1])) ||
            (!port->special[1] && (port->announced || port->activated ||
                                   timer_pending(&port->activation)))) {
            return "port";
        }
    }
    for (uint32_t i = 0; i < s->hca.member_count; i++) {
        if (!is_ud(s, s->hca.members[i].qp)) {
            return "multicast group";
        }
    }
    return NULL;
}
