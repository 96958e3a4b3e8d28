/*
 * From WQEs to work requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "codes.h"
#include "dma.h"
#include "eq.h"
#include "ring.h"
#include "table.h"
#include "trace.h"
#include "wqe.h"

/* Copy a WQE: its header to @wqe, its id and SGEs to the new request. */
static IbWorkRequest *ehca_wqe_fetch(const EhcaQp *qp, const EhcaWq *wq,
                                     uint32_t past_head, EhcaWqe *wqe,
                                     const char **flaw)
{
    const EhcaRing *ring = &wq->ring;
    const uint8_t *slot = ehca_dma_borrow(ehca_ring_address(ring, past_head),
                                          ring->entry_size);
    bool send = wq == &qp->sq;
    unsigned sge_offset = send && qp->ib.service == IB_UD ? EHCA_WQE_UD_SGES :
                                                            EHCA_WQE_SGES;
    IbWorkRequest *req;

    if (slot) {
        memcpy(wqe, slot, sizeof(*wqe));
        /* Other vCPUs can change the WQE now, so read only the copy. */
        barrier();
    } else {
        memset(wqe, 0, sizeof(*wqe));
        *flaw = "its page is no longer in RAM";
    }
    if (send && wqe->optype == EHCA_OP_BIND) {
        /*
         * A bind's range lies where the SGEs would, and becomes its only SGE.
         */
        wqe->sge_count = 1;
    } else if (sge_offset + wqe->sge_count * sizeof(EhcaSge) >
               ring->entry_size) {
        wqe->sge_count = 0;
        *flaw = "it has more SGEs than its slot holds";
    }

    req = ib_wr_new(wqe->sge_count);
    req->id = be64_to_cpu(wqe->id);
    for (unsigned i = 0; i < req->sge_count; i++) {
        const uint8_t *sge = slot + sge_offset + i * sizeof(EhcaSge);

        req->sge[i] = (IbSge) {
            .va = ldq_be_p(sge + offsetof(EhcaSge, va)),
            .key = ldl_be_p(sge + offsetof(EhcaSge, key)),
            .length = ldl_be_p(sge + offsetof(EhcaSge, length)),
        };
    }
    return req;
}

static void ehca_wqe_read_datagram(const EhcaWqe *wqe, IbWorkRequest *req)
{
    const EhcaAddressVector *av = &wqe->av;
    IbAddress *address = &req->address;
    uint64_t grh = be64_to_cpu(av->grh);

    req->dest_qp = be32_to_cpu(wqe->dest_qp) >> 8;
    req->qkey = be32_to_cpu(wqe->qkey);
    req->pkey_index = be16_to_cpu(wqe->pkey_index);
    req->static_rate = av->ipd;
    address->dlid = be16_to_cpu(av->dlid);
    address->sl = av->sl & 0xf;
    address->path_bits = av->path_bits;
    address->has_grh = av->has_grh & 1;
    if (address->has_grh) {
        address->grh.traffic_class = FIELD_EX64(grh, AV_GRH, TRAFFIC_CLASS);
        address->grh.flow_label = FIELD_EX64(grh, AV_GRH, FLOW_LABEL);
        address->grh.hop_limit = FIELD_EX64(grh, AV_GRH, HOP_LIMIT);
        memcpy(address->grh.sgid, av->sgid, IB_GID_SIZE);
        memcpy(address->grh.dgid, av->dgid, IB_GID_SIZE);
    }
}

/*
 * Inferred, since ehca_write_swqe posts no atomics: the operands are in the
 * order that the verbs API gives them.
 */
static void ehca_wqe_read_remote(const EhcaWqe *wqe, IbWorkRequest *req)
{
    uint64_t first = be64_to_cpu(wqe->remote.operand1);

    req->remote_va = be64_to_cpu(wqe->remote.va);
    req->rkey = be32_to_cpu(wqe->remote.rkey);
    if (req->opcode == IB_WR_COMPARE_SWAP) {
        req->compare = first;
        req->swap_add = be64_to_cpu(wqe->remote.operand2);
    } else if (req->opcode == IB_WR_FETCH_ADD) {
        req->swap_add = first;
    }
}

/* Inferred: the rights byte is bits 16-23 of a region's access word. */
static void ehca_wqe_read_bind(const EhcaWqe *wqe, IbWorkRequest *req)
{
    req->rkey = be32_to_cpu(wqe->bind.rkey);
    req->old_rkey = be32_to_cpu(wqe->bind.old_rkey);
    req->rights = wqe->bind.rights << 16;
    req->sge[0] = (IbSge) {
        .va = be64_to_cpu(wqe->bind.va),
        .key = be32_to_cpu(wqe->bind.lkey),
        .length = be32_to_cpu(wqe->bind.length),
    };
}

static void ehca_wqe_read_send(const EhcaQp *qp, const EhcaWqe *wqe,
                               IbWorkRequest *req)
{
    const EhcaState *s = ehca_of(qp->ib.hca);

    req->opcode = ehca_wr_opcode(wqe->optype);
    req->signalled = qp->signal_all || (wqe->flags & EHCA_WQE_SIGNALLED);
    /*
     * ehca_write_swqe never sets the solicited flag, and sets the fence flag
     * only on UC QPs; the always-* properties make up for that.
     */
    req->solicited = s->always_solicit || (wqe->flags & EHCA_WQE_SOLICITED);
    req->fence = (wqe->flags & EHCA_WQE_FENCE) ||
                 (s->always_fence && req->opcode != IB_WR_READ);
    req->has_immediate = wqe->flags & EHCA_WQE_IMMEDIATE;
    req->immediate = be32_to_cpu(wqe->immediate);
    if (qp->ib.service == IB_UD) {
        ehca_wqe_read_datagram(wqe, req);
    } else if (req->opcode == IB_WR_BIND) {
        ehca_wqe_read_bind(wqe, req);
    } else {
        ehca_wqe_read_remote(wqe, req);
    }
}

static bool ehca_is_send_optype(uint8_t optype)
{
    IbWrOpcode opcode = ehca_wr_opcode(optype);

    return opcode != IB_WR_OPCODE_COUNT && !ib_wr_opcode_is_receive(opcode);
}

IbWorkRequest *ehca_read_wqe(const EhcaQp *qp, const EhcaWq *wq,
                             uint32_t past_head, const char **flaw)
{
    EhcaWqe wqe;
    IbWorkRequest *req = ehca_wqe_fetch(qp, wq, past_head, &wqe, flaw);

    if (wq == &qp->rq) {
        req->opcode = IB_WR_RECEIVE;
    } else if (qp->ib.service == IB_UD && wqe.wqef & EHCA_WQEF_PURGE) {
        req->status = IB_WC_PURGED;
    } else if (!ehca_is_send_optype(wqe.optype)) {
        *flaw = *flaw ?: "its optype is unknown";
    } else {
        ehca_wqe_read_send(qp, &wqe, req);
    }
    return req;
}

/* Take a WQE from @wq of @owner for @user; they differ if @owner is an SRQ. */
static IbWorkRequest *ehca_wqe_take(EhcaQp *user, EhcaQp *owner, EhcaWq *wq,
                                    uint32_t past_head)
{
    EhcaState *s = ehca_of(owner->ib.hca);
    const char *flaw = NULL;
    IbWorkRequest *req = ehca_read_wqe(owner, wq, past_head, &flaw);

    ehca_hook_wqe(owner, wq, EHCA_WQE_USED, past_head);
    if (flaw && !req->status) {
        ehca_guest_error(s, EHCA_RULE_WQE, "a %s WQE of QP %u is invalid: %s",
                         wq == &owner->sq ? "send" : "receive",
                         owner->res.number, flaw);
        req->status = IB_WC_LOCAL_OPERATION;
        user->error_reported = true;
    }
    ehca_hook_request(user, req);
    return req;
}

IbWorkRequest *ehca_take_send(IbQp *ib)
{
    EhcaQp *qp = ehca_qp(ib);
    IbWorkRequest *req;

    if (ib->requester.count == qp->sq.posted) {
        return NULL;
    }
    req = ehca_wqe_take(qp, qp, &qp->sq, ib->requester.count);
    trace_ehca_send_wqe(ehca_of(ib->hca)->index, ib->number, req->id,
                        ib_wr_opcode_name(req->opcode), req->sge_count,
                        req->signalled);
    return req;
}

/* Inferred: the SRQ limit event comes once, and the limit then reads as 0. */
static void ehca_srq_signal_limit(EhcaQp *srq)
{
    if (srq->srq_armed && srq->rq.posted < srq->srq_limit) {
        srq->srq_armed = false;
        srq->srq_limit = 0;
        ehca_qp_event(ehca_of(srq->ib.hca), srq, EHCA_EVENT_SRQ_LIMIT);
    }
}

IbWorkRequest *ehca_take_receive(IbQp *ib)
{
    EhcaQp *qp = ehca_receive_queue(ehca_qp(ib));
    const IbQpAttr *attr = &qp->ib.attr;
    IbWorkRequest *req;

    /* An SRQ has no CQ to flush to, so only attached QPs take its WQEs. */
    if (ehca_qp_is_srq(ehca_qp(ib))) {
        return NULL;
    }
    if (ib->shares_receives && attr->state == IB_QP_ERR) {
        ib_qp_fail_later(ib, IB_WC_SRQ_FAILED);
    }
    if (!qp->rq.posted ||
        (ib->shares_receives && (attr->state != IB_QP_RTR || !attr->enabled))) {
        return NULL;
    }
    req = ehca_wqe_take(ehca_qp(ib), qp, &qp->rq, 0);
    ehca_ring_advance(&qp->rq.ring, 1);
    qp->rq.posted--;
    ehca_srq_signal_limit(qp);
    return req;
}
