/*
 * From WQEs to requests, and from their completions to CQEs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "trace.h"

static const uint8_t optypes[IB_WR_OPCODE_COUNT] = {
    [IB_WR_SEND] = EHCA_OP_SEND,
    [IB_WR_WRITE] = EHCA_OP_WRITE,
    [IB_WR_READ] = EHCA_OP_READ,
    [IB_WR_COMPARE_SWAP] = EHCA_OP_COMPARE_SWAP,
    [IB_WR_FETCH_ADD] = EHCA_OP_FETCH_ADD,
    [IB_WR_BIND] = EHCA_OP_BIND,
    [IB_WR_RECEIVE] = EHCA_OP_RECEIVE,
    [IB_WR_RECEIVE_WRITE] = EHCA_OP_RECEIVE_WRITE,
};

static const uint16_t status_codes[IB_WC_STATUS_COUNT] = {
    [IB_WC_LOCAL_LENGTH] = 0x01,
    [IB_WC_LOCAL_OPERATION] = 0x02,
    [IB_WC_LOCAL_PROTECTION] = 0x04,
    [IB_WC_FLUSHED] = 0x05,
    [IB_WC_BIND_FAILED] = 0x06,
    [IB_WC_REMOTE_INVALID] = 0x0807,
    [IB_WC_REMOTE_ACCESS] = 0x1007,
    [IB_WC_REMOTE_OPERATION] = 0x1807,
    [IB_WC_RETRY_EXCEEDED] = 0x08,
    [IB_WC_RNR_EXCEEDED] = 0x09,
    [IB_WC_BAD_RESPONSE] = 0x0d,
    [IB_WC_PURGED] = 0x10,
};

static IbWrOpcode opcode_of(uint8_t optype)
{
    IbWrOpcode opcode = 0;

    while (opcode < IB_WR_OPCODE_COUNT && optypes[opcode] != optype) {
        opcode++;
    }
    return opcode;
}

const char *ehca_optype_name(uint8_t optype)
{
    IbWrOpcode opcode = opcode_of(optype);

    return opcode < IB_WR_OPCODE_COUNT ? ib_wr_opcode_name(opcode) : "unknown";
}

const char *ehca_status_name(uint32_t status)
{
    for (IbWcStatus i = IB_WC_SUCCESS; i < IB_WC_INVALID_REQUEST; i++) {
        if (status_codes[i] ==
            (status & ~(EHCA_STATUS_ERROR | EHCA_STATUS_RECEIVE))) {
            return ib_wc_status_name(i);
        }
    }
    return "unknown";
}

/* Copy a WQE: its header to @wqe, its id and SGEs to the new request. */
static IbWorkRequest *fetch(const EhcaQp *qp, const EhcaWq *wq,
                            uint32_t past_head, EhcaWqe *wqe, const char **flaw)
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
        /* The guest's other CPUs run on; only the copy may be read again. */
        barrier();
    } else {
        memset(wqe, 0, sizeof(*wqe));
        *flaw = "its page is gone";
    }
    if (send && wqe->optype == EHCA_OP_BIND) {
        /* Its range lies where the SGEs would, and becomes the only one. */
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

static void read_datagram(const EhcaWqe *wqe, IbWorkRequest *req)
{
    const EhcaAddressVector *av = &wqe->av;
    IbAddress *address = &req->address;
    uint64_t grh = be64_to_cpu(av->grh);

    req->dest_qp = be32_to_cpu(wqe->dest_qp) >> 8;
    req->qkey = be32_to_cpu(wqe->qkey);
    req->pkey_index = be16_to_cpu(wqe->pkey_index);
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

/* Inferred: the operands of an atomic are in the order that verbs give them. */
static void read_remote(const EhcaWqe *wqe, IbWorkRequest *req)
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

/* Inferred: the rights are the byte that holds them in an access word. */
static void read_bind(const EhcaWqe *wqe, IbWorkRequest *req)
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

static void read_send(const EhcaQp *qp, const EhcaWqe *wqe, IbWorkRequest *req)
{
    const EhcaState *s = ehca_of(qp->ib.hca);

    req->opcode = opcode_of(wqe->optype);
    req->signalled = qp->signal_all || (wqe->flags & EHCA_WQE_SIGNALLED);
    req->solicited = s->always_solicit || (wqe->flags & EHCA_WQE_SOLICITED);
    req->fence = (wqe->flags & EHCA_WQE_FENCE) ||
                 (s->always_fence && req->opcode != IB_WR_READ);
    req->has_immediate = wqe->flags & EHCA_WQE_IMMEDIATE;
    req->immediate = be32_to_cpu(wqe->immediate);
    if (qp->ib.service == IB_UD) {
        read_datagram(wqe, req);
    } else if (req->opcode == IB_WR_BIND) {
        read_bind(wqe, req);
    } else {
        read_remote(wqe, req);
    }
}

IbWorkRequest *ehca_read_wqe(const EhcaQp *qp, const EhcaWq *wq,
                             uint32_t past_head, const char **flaw)
{
    EhcaWqe wqe;
    IbWorkRequest *req = fetch(qp, wq, past_head, &wqe, flaw);

    if (wq == &qp->rq) {
        req->opcode = IB_WR_RECEIVE;
    } else if (qp->ib.service == IB_UD && wqe.wqef & EHCA_WQEF_PURGE) {
        req->status = IB_WC_PURGED;
    } else if (opcode_of(wqe.optype) >= IB_WR_RECEIVE) {
        *flaw = *flaw ?: "its optype is unknown";
    } else {
        read_send(qp, &wqe, req);
    }
    return req;
}

/* From @wq of @owner for @user, which differ if that is an SRQ */
static IbWorkRequest *take(EhcaQp *user, EhcaQp *owner, EhcaWq *wq,
                           uint32_t past_head)
{
    EhcaState *s = ehca_of(owner->ib.hca);
    const char *flaw = NULL;
    IbWorkRequest *req = ehca_read_wqe(owner, wq, past_head, &flaw);

    ehca_check_wqe_hash(owner, wq, past_head);
    if (flaw && !req->status) {
        ehca_guest_error(s, EHCA_RULE_WQE, "a %s WQE of QP %u: %s",
                         wq == &owner->sq ? "send" : "receive",
                         owner->res.number, flaw);
        req->status = IB_WC_LOCAL_OPERATION;
        user->explained = true;
    }
    if (s->faults.count) {
        ehca_fault_request(user, req);
    }
    return req;
}

IbWorkRequest *ehca_take_send(IbQp *ib)
{
    EhcaQp *qp = ehca_qp(ib);
    IbWorkRequest *req;

    if (ib->requester.count == qp->sq.posted) {
        return NULL;
    }
    req = take(qp, qp, &qp->sq, ib->requester.count);
    trace_ehca_send_wqe(ehca_of(ib->hca)->index, ib->number, req->id,
                        ib_wr_opcode_name(req->opcode), req->sge_count,
                        req->signalled);
    return req;
}

/* Inferred: the event comes once, and the limit then reads as 0. */
static void check_srq_limit(EhcaQp *srq)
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

    /* An SRQ has no CQ, so even in ERR only its QPs can take its WQEs. */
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
    req = take(ehca_qp(ib), qp, &qp->rq, 0);
    ehca_ring_advance(&qp->rq.ring, 1);
    qp->rq.posted--;
    check_srq_limit(qp);
    return req;
}

static void describe_packet(const IbCompletion *done, EhcaCqe *cqe)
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
    bool receive = done->opcode >= IB_WR_RECEIVE;
    EhcaCq *cq = ehca_find(s, EHCA_CQ, receive ? qp->rq.cq : qp->sq.cq);
    EhcaCqe cqe = {
        .id = cpu_to_be64(done->request->id),
        .optype = optypes[done->opcode],
        .flags = receive ? EHCA_CQE_RECEIVE : 0,
        .length = cpu_to_be32(done->length),
        .qp = cpu_to_be32(ib->number),
        .token = cpu_to_be32(qp->token),
    };
    unsigned copies;

    if (!receive) {
        ehca_check_wqe_hash(qp, &qp->sq, 0);
        ehca_ring_advance(&qp->sq.ring, 1);
        qp->sq.posted--;
        if (!done->request->signalled && done->status == IB_WC_SUCCESS) {
            return;
        }
    }
    if (done->status != IB_WC_SUCCESS) {
        cqe.status = cpu_to_be32(EHCA_STATUS_ERROR |
                                 status_codes[done->status] |
                                 (receive ? EHCA_STATUS_RECEIVE : 0));
    } else if (receive) {
        describe_packet(done, &cqe);
    }
    trace_ehca_completion(s->index, cq->res.number, ib->number,
                          done->request->id, ib_wr_opcode_name(done->opcode),
                          ib_wc_status_name(done->status), done->length);
    ehca_history_add(s, EHCA_OPERATION_KIND_COMPLETION,
                     ib_wr_opcode_name(done->opcode), ib->number,
                     done->request->id, ib_wc_status_name(done->status));
    copies = s->faults.count ? ehca_fault_cqe(qp, done->opcode, &cqe) : 1;
    while (copies--) {
        if (!ehca_cq_post(s, cq, &cqe)) {
            ib_qp_fail_later(ib, IB_WC_CQ_FAILED);
        }
    }
}
