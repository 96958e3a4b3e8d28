/*
 * Completion queues: from completions to CQEs, credits and notification
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "codes.h"
#include "cq.h"
#include "eq.h"
#include "ring.h"
#include "table.h"
#include "trace.h"

void ehca_cq_init(EhcaCq *cq)
{
    QTAILQ_INIT(&cq->awaiting_credit);
    QTAILQ_INIT(&cq->awaiting_arming);
}

const EhcaCq *ehca_cq_new(EhcaState *s, const EhcaEq *eq, uint32_t token,
                          uint32_t entries)
{
    EhcaCq *cq = ehca_table_add(s, EHCA_CQ);

    ehca_cq_init(cq);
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
    ehca_pages_release(s, &cq->ring.pages);
}

/* The error data keeps the first cause. */
static void ehca_cq_fail(EhcaState *s, EhcaCq *cq, uint8_t cause)
{
    trace_ehca_cq_error(s->index, cq->res.number);
    if (!cq->error && !ehca_is_format1(s)) {
        cq->cause = cause;
    }
    cq->error = true;
}

void ehca_cq_inject(EhcaState *s, EhcaCq *cq, EhcaEvent event)
{
    if (event != EHCA_EVENT_COMPLETION) {
        ehca_cq_fail(s, cq, EHCA_AER_CATASTROPHIC);
    }
    ehca_cq_event(s, cq, event);
}

/*
 * Inferred: a CQ has one completion event outstanding, until reset_eq_pending
 * clears it.  That keeps the EQ from overrunning.
 */
static void ehca_cq_raise_event(EhcaState *s, EhcaCq *cq)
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
        ehca_cq_raise_event(s, cq);
    }
}

/* Inferred: arming a CQ (ehca_req_notify_cq) lasts for one event. */
void ehca_cq_notify(EhcaState *s, EhcaCq *cq, bool solicited)
{
    if (cq->armed_next || (cq->armed_solicited && solicited)) {
        cq->armed_next = cq->armed_solicited = false;
        ehca_cq_raise_event(s, cq);
    }
}

static bool ehca_cq_write_entry(EhcaRing *ring, EhcaCqe *cqe)
{
    uint64_t address = ehca_ring_address(ring, 0);
    uint8_t toggle = ring->toggle ? EHCA_CQE_TOGGLE : 0;

    cqe->toggle = toggle ^ EHCA_CQE_TOGGLE;
    if (!ehca_dma_write(address, cqe, sizeof(*cqe))) {
        return false;
    }
    /*
     * The toggle bit makes the CQE valid (ipz_qeit_get_inc_valid), so it is
     * written last, though it is not the last byte.
     */
    smp_wmb();
    return ehca_dma_write(address + offsetof(EhcaCqe, toggle), &toggle, 1);
}

/* Write @cqe to the CQ; false if the CQ has failed, or fails now. */
static bool ehca_cq_post(EhcaState *s, EhcaCq *cq, EhcaCqe *cqe)
{
    if (cq->error) {
        return false;
    }
    if (cq->used == cq->ring.slots) {
        ehca_guest_error(s, EHCA_RULE_OVERRUN, "all %u entries of CQ %u are "
                         "in use", cq->used, cq->res.number);
        ehca_cq_fail(s, cq, EHCA_AER_CQ_OVERRUN);
    } else if (!ehca_cq_write_entry(&cq->ring, cqe)) {
        ehca_guest_error(s, EHCA_RULE_ADDRESS,
                         "a page of CQ %u is no longer in RAM", cq->res.number);
        ehca_cq_fail(s, cq, EHCA_AER_CQ_PAGE);
    } else {
        ehca_ring_advance(&cq->ring, 1);
        cq->used++;
        ehca_cq_notify(s, cq, cqe->status || (cqe->flags & EHCA_CQE_SOLICITED));
        return true;
    }
    ehca_cq_event(s, cq, EHCA_EVENT_CQ_ERROR);
    return false;
}

void ehca_cq_credit(EhcaState *s, EhcaCq *cq, uint32_t count)
{
    if (count > cq->used) {
        ehca_guest_error(s, EHCA_RULE_CREDITS,
                         "%u entries are given back to CQ "
                         "%u, which has %u in use",
                         count, cq->res.number, cq->used);
        count = cq->used;
    }
    cq->used -= count;
    cq->credited += count;
}

static void ehca_cqe_set_packet(const IbCompletion *done, EhcaCqe *cqe)
{
    const IbPacket *pkt = done->packet;

    if (ib_opcode_flags(pkt->opcode) & IB_HAS_IMM) {
        cqe->flags |= EHCA_CQE_IMMEDIATE;
        cqe->immediate = cpu_to_be32(pkt->immediate);
    }
    if (IB_OPCODE_SERVICE(pkt->opcode) == IB_UD) {
        cqe->flags |= pkt->has_grh ? EHCA_CQE_GRH : 0;
        cqe->remote_qp = cpu_to_be32(pkt->src_qp);
    }
    cqe->flags |= pkt->solicited ? EHCA_CQE_SOLICITED : 0;
    cqe->sl = pkt->sl;
    cqe->remote_lid = cpu_to_be16(pkt->slid);
    cqe->path_bits = cpu_to_be16(done->path_bits);
    cqe->pkey_index = cpu_to_be16(done->pkey_index);
}

void ehca_complete(IbQp *ib, const IbCompletion *done)
{
    EhcaState *s = ehca_of(ib->hca);
    EhcaQp *qp = ehca_qp(ib);
    bool receive = ib_wr_opcode_is_receive(done->opcode);
    EhcaWq *wq = receive ? &qp->rq : &qp->sq;
    EhcaCq *cq = ehca_find(s, EHCA_CQ, wq->cq);
    EhcaCqe cqe = {
        .id = cpu_to_be64(done->request->id),
        .optype = ehca_optype(done->opcode),
        .flags = receive ? EHCA_CQE_RECEIVE : 0,
        .length = cpu_to_be32(done->length),
        .qp = cpu_to_be32(ib->number),
        .token = cpu_to_be32(qp->token),
    };
    unsigned copies;

    if (!receive) {
        ehca_hook_wqe(qp, &qp->sq, EHCA_WQE_USED, 0);
        ehca_ring_advance(&qp->sq.ring, 1);
        qp->sq.posted--;
        if (!done->request->signalled && done->status == IB_WC_SUCCESS) {
            return;
        }
    }
    if (done->status != IB_WC_SUCCESS) {
        cqe.status = cpu_to_be32(EHCA_STATUS_ERROR |
                                 ehca_status(done->status) |
                                 (receive ? EHCA_STATUS_RECEIVE : 0));
    } else if (receive) {
        ehca_cqe_set_packet(done, &cqe);
    }
    trace_ehca_completion(s->index, cq->res.number, ib->number,
                          done->request->id, ib_wr_opcode_name(done->opcode),
                          ib_wc_status_name(done->status), done->length);
    ehca_hook_completion(s, cq->res.number, ib->number, done);
    copies = ehca_hook_cqe(qp, done, &cqe);
    while (copies--) {
        if (ehca_cq_post(s, cq, &cqe)) {
            wq->last_cqe = cq->credited + cq->used;
        } else {
            ib_qp_fail_later(ib, IB_WC_CQ_FAILED);
        }
    }
}
