/*
 * Completion queues: the ring, its credits and its notification
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"

EhcaCq *ehca_cq_new(EhcaState *s, EhcaEq *eq, uint32_t token, uint32_t entries)
{
    EhcaCq *cq = ehca_resource_new(s, EHCA_CQ);

    cq->eq = eq->res.number;
    cq->token = token;
    ehca_use(s, EHCA_EQ, cq->eq);
    ehca_ring_init(&cq->ring, sizeof(EhcaCqe), entries * sizeof(EhcaCqe),
                   false);
    return cq;
}

void ehca_cq_release(EhcaState *s, EhcaResource *res)
{
    EhcaCq *cq = container_of(res, EhcaCq, res);

    ehca_unuse(s, EHCA_EQ, cq->eq);
    ehca_ring_release(s, &cq->ring);
}

void ehca_cq_inject(EhcaState *s, EhcaCq *cq, EhcaEvent event)
{
    cq->error |= event != EHCA_EVENT_COMPLETION;
    ehca_cq_event(s, cq, event);
}

/* Inferred: one event is out at a time, which keeps the EQ from overrunning. */
static void raise_event(EhcaState *s, EhcaCq *cq)
{
    cq->event_held = cq->event_pending;
    if (!cq->event_pending) {
        cq->event_pending = true;
        ehca_cq_event(s, cq, EHCA_EVENT_COMPLETION);
    }
}

void ehca_cq_clear_pending(EhcaState *s, EhcaCq *cq)
{
    cq->event_pending = false;
    if (cq->event_held) {
        raise_event(s, cq);
    }
}

/* Inferred: arming is for one event. */
void ehca_cq_notify(EhcaState *s, EhcaCq *cq, bool solicited)
{
    if (cq->armed_next || (cq->armed_solicited && solicited)) {
        cq->armed_next = cq->armed_solicited = false;
        raise_event(s, cq);
    }
}

static bool write_entry(EhcaRing *ring, EhcaCqe *cqe)
{
    uint64_t address = ehca_ring_address(ring, 0);
    uint8_t toggle = ring->toggle ? EHCA_CQE_TOGGLE : 0;

    cqe->toggle = toggle ^ EHCA_CQE_TOGGLE;
    if (!ehca_dma_write(address, cqe, sizeof(*cqe))) {
        return false;
    }
    /* The toggle makes the entry valid, so it goes last, wherever it lies. */
    smp_wmb();
    return ehca_dma_write(address + offsetof(EhcaCqe, toggle), &toggle, 1);
}

bool ehca_cq_post(EhcaState *s, EhcaCq *cq, EhcaCqe *cqe)
{
    if (cq->error) {
        return false;
    }
    if (cq->used == cq->ring.slots) {
        ehca_guest_error(s, EHCA_RULE_OVERRUN, "all %u entries of CQ %u are "
                         "in use", cq->used, cq->res.number);
    } else if (!write_entry(&cq->ring, cqe)) {
        ehca_guest_error(s, EHCA_RULE_ADDRESS, "a page of CQ %u is gone",
                         cq->res.number);
    } else {
        ehca_ring_advance(&cq->ring, 1);
        cq->used++;
        ehca_cq_notify(s, cq, cqe->status || (cqe->flags & EHCA_CQE_SOLICITED));
        return true;
    }
    ehca_cq_inject(s, cq, EHCA_EVENT_CQ_ERROR);
    return false;
}

void ehca_cq_credit(EhcaState *s, EhcaCq *cq, uint32_t count)
{
    if (count > cq->used) {
        ehca_guest_error(s, EHCA_RULE_CREDITS, "%u entries given back to CQ "
                         "%u, which has %u in use", count, cq->res.number,
                         cq->used);
        count = cq->used;
    }
    cq->used -= count;
}
