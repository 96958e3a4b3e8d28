/*
 * eHCA provider: posting, polling, and the software flush
 *
 * The adapter completes nothing that a failed QP still holds.  Like the driver
 * (generate_flush_cqes), the provider makes those completions up when the CQ is
 * polled.  It differs from the driver in three ways:
 *
 * - It flushes only when the CQ's ring is empty, so every request that has
 *   succeeded is reported as such, whichever queue has failed.
 * - It counts requests and does not mark slots, so a flush ends at the last one
 *   that was posted.
 * - It also flushes a QP that has failed with an event and no CQE.
 *
 * With full-flush=on the adapter's flush CQEs come first.  Any that comes late
 * is for a request that is over, and is dropped.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "queues.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))

/* A WQE's id is its queue's number, and then its own in that queue. */
#define SERIAL_BITS 40
#define SERIAL_MASK ((UINT64_C(1) << SERIAL_BITS) - 1)
#define WAKE_UP_ID UINT64_MAX

#define MAX_SGES 252
#define CONTROLLED_QKEY 0x80000000u
#define STATUS_CODE 0x1f
#define STATUS_REMOTE_CAUSE 0xf800

struct Request {
    uint64_t wr_id;
    uint8_t op;                 /* HCA_OP_; 0 for an SRQ's free entry */
    uint32_t next_free;         /* SRQ */
};

struct Saved {
    struct ibv_wc wc;
    Saved *next;
};

static const struct {
    uint8_t op, flags;
    uint8_t services;           /* a bit for each HcaService */
} operations[] = {
#define RC (1 << HCA_RC)
#define UC (1 << HCA_UC)
#define UD (1 << HCA_UD)
    [IBV_WR_SEND] = { HCA_OP_SEND, 0, RC | UC | UD },
    [IBV_WR_SEND_WITH_IMM] = { HCA_OP_SEND, HCA_WR_IMM, RC | UC | UD },
    [IBV_WR_RDMA_WRITE] = { HCA_OP_RDMA_WRITE, 0, RC | UC },
    [IBV_WR_RDMA_WRITE_WITH_IMM] = { HCA_OP_RDMA_WRITE, HCA_WR_IMM, RC | UC },
    [IBV_WR_RDMA_READ] = { HCA_OP_RDMA_READ, 0, RC },
    [IBV_WR_ATOMIC_CMP_AND_SWP] = { HCA_OP_COMPARE_SWAP, 0, RC },
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = { HCA_OP_FETCH_ADD, 0, RC },
};

/* Returns false for an operation that the provider never posts. */
static bool wc_set_opcode(struct ibv_wc *wc, uint8_t op)
{
    static const uint8_t opcodes[][2] = {
        { HCA_OP_SEND, IBV_WC_SEND },
        { HCA_OP_RECV, IBV_WC_RECV },
        { HCA_OP_RDMA_WRITE, IBV_WC_RDMA_WRITE },
        { HCA_OP_RDMA_READ, IBV_WC_RDMA_READ },
        { HCA_OP_RECV_RDMA_IMM, IBV_WC_RECV_RDMA_WITH_IMM },
        { HCA_OP_COMPARE_SWAP, IBV_WC_COMP_SWAP },
        { HCA_OP_FETCH_ADD, IBV_WC_FETCH_ADD },
    };

    for (size_t i = 0; i < LENGTH_OF(opcodes); i++) {
        if (opcodes[i][0] == op) {
            wc->opcode = opcodes[i][1];
            return true;
        }
    }
    return false;
}

/* As map_ib_wc_status() does, for the services that the adapter has */
static enum ibv_wc_status wc_status(uint32_t status)
{
    static const struct {
        uint32_t status;
        enum ibv_wc_status result;
    } statuses[] = {
        { HCA_WC_FLUSHED, IBV_WC_WR_FLUSH_ERR },
        { HCA_WC_PURGED, IBV_WC_WR_FLUSH_ERR },
        { HCA_WC_LENGTH_ERROR, IBV_WC_LOC_LEN_ERR },
        { HCA_WC_OPERATION_ERROR, IBV_WC_LOC_QP_OP_ERR },
        { HCA_WC_PROTECTION_ERROR, IBV_WC_LOC_PROT_ERR },
        { HCA_WC_SEQUENCE_ERROR, IBV_WC_GENERAL_ERR },
        { HCA_WC_REMOTE_INVALID_REQUEST, IBV_WC_REM_INV_REQ_ERR },
        { HCA_WC_REMOTE_ACCESS_ERROR, IBV_WC_REM_ACCESS_ERR },
        { HCA_WC_REMOTE_OPERATION_ERROR, IBV_WC_REM_OP_ERR },
        { HCA_WC_RETRIES_EXCEEDED, IBV_WC_RETRY_EXC_ERR },
        { HCA_WC_RNR_RETRIES_EXCEEDED, IBV_WC_RNR_RETRY_EXC_ERR },
        { HCA_WC_BAD_RESPONSE, IBV_WC_BAD_RESP_ERR },
    };

    if (status == HCA_WC_OK) {
        return IBV_WC_SUCCESS;
    }
    for (size_t i = 0; i < LENGTH_OF(statuses); i++) {
        if (!((statuses[i].status ^ status) &
              (STATUS_CODE | STATUS_REMOTE_CAUSE))) {
            return statuses[i].result;
        }
    }
    return IBV_WC_FATAL_ERR;
}

/* Work queues */

static int wq_number(Queues *queues, WorkQueue *wq)
{
    uint32_t number = queues->first_free;

    while (number < queues->table_size && queues->table[number]) {
        number++;
    }
    if (number == queues->table_size) {
        uint32_t size = 2 * number + 16;
        WorkQueue **table = realloc(queues->table, size * sizeof(*table));

        if (!table) {
            return ENOMEM;
        }
        memset(table + number, 0, (size - number) * sizeof(*table));
        queues->table = table;
        queues->table_size = size;
    }
    queues->table[number] = wq;
    queues->first_free = number + 1;
    wq->number = number;
    return 0;
}

/*
 * One slot stays free, for a wake-up or for hca_mark_end_of_sends().  RHEL 5.0
 * reports a @depth of 0 for every send queue.
 */
static int wq_init(Queues *queues, WorkQueue *wq, const HcaRing *ring,
                   uint32_t depth, unsigned reserved_sges)
{
    if (!ring->slots) {
        return 0;
    }
    wq->depth = depth && depth < ring->slots ? depth : ring->slots - 1;
    wq->max_sge = (ring->entry_size - HCA_WQE_SIZE(reserved_sges)) /
                  (HCA_WQE_SIZE(1) - HCA_WQE_SIZE(0));
    wq->requests = calloc(wq->depth + 1, sizeof(Request));
    if (!wq->requests || wq_number(queues, wq)) {
        free(wq->requests);
        wq->requests = NULL;
        return ENOMEM;
    }
    return 0;
}

/* Drop all requests, without completions. */
static void wq_empty(WorkQueue *wq)
{
    wq->completed = wq->posted;
    if (wq->listed) {
        WorkQueue **link = &wq->cq->flushing;

        while (*link != wq) {
            link = &(*link)->next;
        }
        *link = wq->next;
        wq->listed = false;
    }
}

static void wq_release(Queues *queues, WorkQueue *wq)
{
    if (wq->requests) {
        wq_empty(wq);
        queues->table[wq->number] = NULL;
        if (wq->number < queues->first_free) {
            queues->first_free = wq->number;
        }
        free(wq->requests);
    }
}

static uint32_t wq_pending(const WorkQueue *wq)
{
    return wq->posted - wq->completed;
}

/* Whether the adapter takes no more requests from a QP's queue */
static bool wq_has_failed(const WorkQueue *wq)
{
    return wq->qp->state == IBV_QPS_ERR ||
           (wq->qp->state == IBV_QPS_SQE && wq == &wq->qp->sq);
}

/* Note a request, and give the id for its WQE. */
static int wq_add(WorkQueue *wq, uint64_t wr_id, uint8_t op, uint64_t *id)
{
    Request *request;

    if (wq->qp ? wq_pending(wq) == wq->depth : wq->first_free == wq->depth) {
        return ENOMEM;
    }
    if (wq->qp) {
        *id = wq->posted & SERIAL_MASK;
        request = &wq->requests[wq->posted++ % wq->depth];
    } else {
        *id = wq->first_free;
        request = &wq->requests[*id];
        wq->first_free = request->next_free;
    }
    *id |= (uint64_t)wq->number << SERIAL_BITS;
    request->wr_id = wr_id;
    request->op = op;
    return 0;
}

/*
 * End the request of a CQE, and the unsignalled ones before it.  An SRQ's end
 * in any order.  Returns false if there is no such request.
 */
static bool wq_complete(WorkQueue *wq, uint64_t id, uint64_t *wr_id)
{
    uint64_t serial = id & SERIAL_MASK;

    if (wq->qp) {
        uint64_t skipped = (serial - wq->completed) & SERIAL_MASK;

        if (skipped >= wq_pending(wq)) {
            return false;
        }
        wq->completed += skipped;
        *wr_id = wq->requests[wq->completed++ % wq->depth].wr_id;
        return true;
    }
    if (serial >= wq->depth || !wq->requests[serial].op) {
        return false;
    }
    *wr_id = wq->requests[serial].wr_id;
    wq->requests[serial] = (Request) { .next_free = wq->first_free };
    wq->first_free = serial;
    return true;
}

/* Report the oldest request as flushed. */
static void wq_flush_one(WorkQueue *wq, struct ibv_wc *wc)
{
    const Request *request = &wq->requests[wq->completed++ % wq->depth];

    *wc = (struct ibv_wc) {
        .wr_id = request->wr_id,
        .status = IBV_WC_WR_FLUSH_ERR,
        .qp_num = wq->qp->hca.qpn,
    };
    wc_set_opcode(wc, request->op);
    if (!wq_pending(wq)) {
        wq_empty(wq);
    }
}

/*
 * A consumer that sleeps needs a completion event, and only the adapter can
 * raise one.  It does for a doorbell of a failed queue.  That must come with a
 * WQE, which full-flush=on completes.
 */
static void wq_wake(WorkQueue *wq)
{
    Qp *qp = wq->qp;

    if (!wq->cq->armed || qp->unmapped) {
        return;
    }
    if (qp->state == IBV_QPS_SQE) {
        /* The adapter keeps these WQEs until the move to RTS. */
        if (!qp->spare_slots) {
            return;
        }
        qp->spare_slots--;
    }
    wq->cq->armed = false;
    if (wq == &qp->sq) {
        hca_post_send(&qp->hca,
                      &(HcaSend) { .id = WAKE_UP_ID, .op = HCA_OP_SEND });
    } else {
        hca_post_recv(&qp->hca, WAKE_UP_ID, NULL, 0);
    }
}

static void wq_start_flush(WorkQueue *wq)
{
    if (!wq_pending(wq) || !wq_has_failed(wq)) {
        return;
    }
    if (!wq->listed) {
        wq->next = wq->cq->flushing;
        wq->cq->flushing = wq;
        wq->listed = true;
    }
    wq_wake(wq);
}

/* Failures */

void qp_is_in(Qp *qp, enum ibv_qp_state state)
{
    uint32_t held = wq_pending(&qp->sq) + 1;    /* with the one that failed */

    if (state == qp->state || (state != IBV_QPS_ERR && state != IBV_QPS_SQE)) {
        return;
    }
    qp->state = state;
    qp->spare_slots = held < qp->hca.sq.slots ? qp->hca.sq.slots - 1 - held : 0;
    wq_start_flush(&qp->sq);
    wq_start_flush(&qp->rq);
}

void qp_check(Qp *qp)
{
    if (qp->state != IBV_QPS_ERR && !qp->unmapped) {
        qp_is_in(qp, qp->queues->query_state(qp));
    }
}

/* The queue whose request has a CQE, or NULL */
static WorkQueue *queues_find_queue(const Queues *queues,
                                    const HcaCompletion *cqe)
{
    uint64_t number = cqe->id >> SERIAL_BITS;

    return number < queues->table_size ? queues->table[number] : NULL;
}

/* The QP of a CQE for a request of @wq, or NULL */
static Qp *queues_find_qp(const Queues *queues, const WorkQueue *wq,
                          const HcaCompletion *cqe)
{
    for (uint32_t i = 0; !wq->qp && i < queues->table_size; i++) {
        Qp *qp = queues->table[i] ? queues->table[i]->qp : NULL;

        if (qp && qp->hca.qpn == cqe->qpn && !qp->unmapped) {
            return qp;
        }
    }
    return wq->qp;
}

static void queues_check_cqe(const Queues *queues, const HcaCompletion *cqe)
{
    WorkQueue *wq = queues_find_queue(queues, cqe);
    Qp *qp = wq && cqe->status ? queues_find_qp(queues, wq, cqe) : NULL;

    if (qp && qp->state != IBV_QPS_ERR && !qp->unmapped) {
        enum ibv_qp_state state = queues->query_state(qp);

        /* An adapter that does not answer will complete nothing more. */
        qp_is_in(qp, state == IBV_QPS_UNKNOWN ? IBV_QPS_ERR : state);
    }
}

void queues_find_failures(Queues *queues, bool ask_all)
{
    for (const Cq *cq = queues->cqs; cq; cq = cq->next) {
        HcaCq copy = cq->hca;
        HcaCompletion cqe;

        for (uint32_t n = copy.ring.slots; n && hca_read_cq(&copy, &cqe); n--) {
            queues_check_cqe(queues, &cqe);
        }
    }
    for (uint32_t i = 0; ask_all && i < queues->table_size; i++) {
        WorkQueue *wq = queues->table[i];

        if (wq && wq->qp && wq_pending(wq)) {
            qp_check(wq->qp);
        }
    }
}

void queues_release(Queues *queues)
{
    free(queues->table);
}

/* Completion queues */

void cq_init(Cq *cq, Queues *queues)
{
    cq->queues = queues;
    cq->next = queues->cqs;
    queues->cqs = cq;
}

static void cq_take_saved(Cq *cq, struct ibv_wc *wc)
{
    Saved *saved = cq->saved;

    *wc = saved->wc;
    cq->saved = saved->next;
    free(saved);
}

void cq_unlist(Cq *cq)
{
    Cq **link = &cq->queues->cqs;

    while (*link != cq) {
        link = &(*link)->next;
    }
    *link = cq->next;
}

void cq_release(Cq *cq)
{
    struct ibv_wc wc;

    while (cq->saved) {
        cq_take_saved(cq, &wc);
    }
}

static bool cq_owns(const Cq *cq, const WorkQueue *wq, const HcaCompletion *cqe)
{
    return wq && (!wq->qp || (wq->cq == cq && wq->qp->hca.qpn == cqe->qpn &&
                              wq->qp->hca.token == cqe->qp_token));
}

/* Returns false if the CQE is not for the consumer. */
static bool cq_convert(Cq *cq, const HcaCompletion *cqe, struct ibv_wc *wc)
{
    WorkQueue *wq = queues_find_queue(cq->queues, cqe);

    *wc = (struct ibv_wc) {
        .status = wc_status(cqe->status),
        .vendor_err = cqe->status,
        .byte_len = cqe->length,
        .imm_data = htobe32(cqe->imm),
        .qp_num = cqe->qpn,
        .src_qp = cqe->src_qpn,
        .wc_flags = (cqe->flags & HCA_WC_IMM ? IBV_WC_WITH_IMM : 0) |
                    (cqe->flags & HCA_WC_GRH ? IBV_WC_GRH : 0),
        .pkey_index = cqe->pkey_index,
        .slid = cqe->src_lid,
        .sl = cqe->sl,
        .dlid_path_bits = cqe->dlid,
    };
    if (!cq_owns(cq, wq, cqe) || !wq_complete(wq, cqe->id, &wc->wr_id)) {
        /* The adapter may flush a wake-up, or a request that is over. */
        cq->lost |= wc->status != IBV_WC_WR_FLUSH_ERR;
        return false;
    }
    if (!wq_pending(wq)) {
        wq_empty(wq);
    }
    queues_check_cqe(cq->queues, cqe);
    if (!wc_set_opcode(wc, cqe->op) && !wc->status) {
        wc->status = IBV_WC_GENERAL_ERR;
    }
    return true;
}

int cq_poll(Cq *cq, int count, struct ibv_wc *wc)
{
    uint32_t taken = 0;
    HcaCompletion cqe;
    int done = 0;

    while (done < count) {
        if (cq->saved) {
            cq_take_saved(cq, &wc[done++]);
        } else if (cq->lost) {
            break;
        } else if (hca_read_cq(&cq->hca, &cqe)) {
            taken++;
            done += cq_convert(cq, &cqe, &wc[done]);
        } else if (cq->flushing) {
            wq_flush_one(cq->flushing, &wc[done++]);
        } else {
            break;
        }
    }
    if (taken) {
        hca_credit_cq(&cq->hca, taken);
    }
    if (!done && cq->lost) {
        cq->lost = false;
        return -EIO;
    }
    return done;
}

void cq_arm(Cq *cq, bool solicited_only)
{
    cq->armed = true;
    hca_arm_cq(&cq->hca, solicited_only ? HCA_ARM_SOLICITED : HCA_ARM_NEXT);
}

static void cq_save(Cq *cq, const struct ibv_wc *wc)
{
    Saved *saved = malloc(sizeof(*saved));

    if (!saved) {
        cq->lost = true;
        return;
    }
    *saved = (Saved) { *wc };
    *(cq->saved ? &cq->last_saved->next : &cq->saved) = saved;
    cq->last_saved = saved;
}

/* Convert the CQEs in the ring, while their requests are still known. */
static void cq_save_ring(Cq *cq)
{
    uint32_t taken = 0;
    HcaCompletion cqe;
    struct ibv_wc wc;

    while (taken < cq->hca.ring.slots && hca_read_cq(&cq->hca, &cqe)) {
        taken++;
        if (cq_convert(cq, &cqe, &wc)) {
            cq_save(cq, &wc);
        }
    }
    if (taken) {
        hca_credit_cq(&cq->hca, taken);
    }
}

/* Queue pairs */

int qp_init(Qp *qp, Cq *send_cq, Cq *recv_cq, const struct ibv_qp_cap *cap)
{
    Queues *queues = send_cq->queues;

    qp->queues = queues;
    qp->sq = (WorkQueue) { qp, send_cq };
    qp->rq = (WorkQueue) { qp, recv_cq };
    if (wq_init(queues, &qp->sq, &qp->hca.sq, cap->max_send_wr,
                qp->hca.service == HCA_UD ? HCA_UD_EXTRA_SGES : 0) ||
        wq_init(queues, &qp->rq, &qp->hca.rq, cap->max_recv_wr, 0)) {
        wq_release(queues, &qp->sq);
        return ENOMEM;
    }
    return 0;
}

/* What the adapter has completed stays in the CQs, and the rest is dropped. */
static void qp_drop_requests(Qp *qp)
{
    bool unmapped = qp->unmapped;

    qp->unmapped = true;
    cq_save_ring(qp->sq.cq);
    cq_save_ring(qp->rq.cq);
    qp->unmapped = unmapped;
    wq_empty(&qp->sq);
    wq_empty(&qp->rq);
}

void qp_release(Qp *qp)
{
    qp_drop_requests(qp);
    wq_release(qp->queues, &qp->sq);
    wq_release(qp->queues, &qp->rq);
}

void qp_will_move(Qp *qp, enum ibv_qp_state state)
{
    /* The QP may be in SQE; if so, the ring has its error CQE or has had it. */
    if (state == IBV_QPS_RTS && qp->state > IBV_QPS_RTR &&
        qp->hca.service != HCA_RC) {
        cq_save_ring(qp->sq.cq);
        hca_mark_end_of_sends(&qp->hca);
    }
}

void qp_has_moved(Qp *qp, enum ibv_qp_state state)
{
    struct ibv_wc wc;

    if (state == IBV_QPS_RESET) {
        qp_drop_requests(qp);
        hca_ring_rewind(&qp->hca.sq);
        hca_ring_rewind(&qp->hca.rq);
    } else if (state == IBV_QPS_RTS && qp->state == IBV_QPS_SQE) {
        /* These must come before the completions of new requests. */
        while (wq_pending(&qp->sq)) {
            wq_flush_one(&qp->sq, &wc);
            cq_save(qp->sq.cq, &wc);
        }
    }
    qp_is_in(qp, state);
    qp->state = state;
}

/* Posting */

static int sges_convert(const WorkQueue *wq, const struct ibv_sge *from,
                        int count, HcaSge to[MAX_SGES])
{
    if (count < 0 || count > MAX_SGES || (uint32_t)count > wq->max_sge) {
        return EINVAL;
    }
    for (int i = 0; i < count; i++) {
        to[i] = (HcaSge) { from[i].addr, from[i].lkey, from[i].length };
    }
    return 0;
}

static int send_set_target(const Qp *qp, const struct ibv_send_wr *wr,
                           HcaSend *send)
{
    send->remote_addr = send->rkey = send->old_rkey = send->rights = 0;
    send->compare_add = send->swap = 0;
    if (qp->hca.service == HCA_UD) {
        if (!wr->wr.ud.ah || !wr->wr.ud.remote_qpn) {
            return EINVAL;
        }
        send->to = ((const Ah *)wr->wr.ud.ah)->address;
        send->to.qpn = wr->wr.ud.remote_qpn;
        /* The adapter leaves this to software (ehca_write_swqe). */
        send->to.qkey = wr->wr.ud.remote_qkey & CONTROLLED_QKEY ?
                        qp->qkey : wr->wr.ud.remote_qkey;
    } else if (send->op == HCA_OP_COMPARE_SWAP ||
               send->op == HCA_OP_FETCH_ADD) {
        send->remote_addr = wr->wr.atomic.remote_addr;
        send->rkey = wr->wr.atomic.rkey;
        send->compare_add = wr->wr.atomic.compare_add;
        send->swap = wr->wr.atomic.swap;
    } else if (send->op != HCA_OP_SEND) {
        send->remote_addr = wr->wr.rdma.remote_addr;
        send->rkey = wr->wr.rdma.rkey;
    }
    return 0;
}

static int qp_add_send(Qp *qp, const struct ibv_send_wr *wr)
{
    unsigned flags = wr->send_flags | (qp->signal_all ? IBV_SEND_SIGNALED : 0);
    HcaSge sges[MAX_SGES];
    HcaSend send;   /* set field by field, as clearing it would take a call */
    int error;

    /* The adapter has no inline data. */
    if (qp->state < IBV_QPS_RTS || qp->unmapped ||
        (unsigned)wr->opcode >= LENGTH_OF(operations) ||
        !(operations[wr->opcode].services & 1 << qp->hca.service) ||
        (flags & IBV_SEND_INLINE && wr->num_sge)) {
        return EINVAL;
    }
    send.sge = sges;
    send.num_sge = wr->num_sge;
    send.op = operations[wr->opcode].op;
    send.flags = operations[wr->opcode].flags |
                 (flags & IBV_SEND_SIGNALED ? HCA_WR_SIGNALLED : 0) |
                 (flags & IBV_SEND_SOLICITED ? HCA_WR_SOLICITED : 0) |
                 (flags & IBV_SEND_FENCE ? HCA_WR_FENCE : 0);
    send.imm = send.flags & HCA_WR_IMM ? be32toh(wr->imm_data) : 0;
    error = sges_convert(&qp->sq, wr->sg_list, wr->num_sge, sges) ?:
            send_set_target(qp, wr, &send) ?:
            wq_add(&qp->sq, wr->wr_id, send.op, &send.id);
    if (!error && !wq_has_failed(&qp->sq)) {
        hca_write_send(&qp->hca, &send);
    }
    return error;
}

int qp_post_send(Qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    unsigned count = 0;
    int error = 0;

    for (; wr; wr = wr->next, count++) {
        error = qp_add_send(qp, wr);
        if (error) {
            *bad = wr;
            break;
        }
    }
    if (count && wq_has_failed(&qp->sq)) {
        wq_start_flush(&qp->sq);
    } else if (count) {
        hca_ring_send(&qp->hca, count);
    }
    return error;
}

static int wq_post_recv(WorkQueue *wq, HcaQp *hca, struct ibv_recv_wr *wr,
                        struct ibv_recv_wr **bad)
{
    bool failed = wq->qp && wq_has_failed(wq);
    unsigned count = 0;
    HcaSge sges[MAX_SGES];
    int error = 0;

    for (; wr; wr = wr->next, count++) {
        uint64_t id;

        error = sges_convert(wq, wr->sg_list, wr->num_sge, sges) ?:
                wq_add(wq, wr->wr_id, HCA_OP_RECV, &id);
        if (error) {
            *bad = wr;
            break;
        }
        if (!failed) {
            hca_write_recv(hca, id, sges, wr->num_sge);
        }
    }
    if (count && failed) {
        wq_start_flush(wq);
    } else if (count) {
        hca_ring_recv(hca, count);
    }
    return error;
}

int qp_post_recv(Qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    if (qp->state == IBV_QPS_RESET || qp->unmapped || !qp->rq.requests) {
        *bad = wr;
        return EINVAL;
    }
    return wq_post_recv(&qp->rq, &qp->hca, wr, bad);
}

/* Shared receive queues */

int srq_init(Srq *srq, Queues *queues, const struct ibv_srq_attr *attr)
{
    int error = wq_init(queues, &srq->rq, &srq->hca.rq, attr->max_wr, 0);

    srq->queues = queues;
    if (attr->max_sge && attr->max_sge < srq->rq.max_sge) {
        srq->rq.max_sge = attr->max_sge;
    }
    for (uint32_t i = 0; !error && i < srq->rq.depth; i++) {
        srq->rq.requests[i].next_free = i + 1;
    }
    return error;
}

void srq_release(Srq *srq)
{
    wq_release(srq->queues, &srq->rq);
}

int srq_post_recv(Srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    return wq_post_recv(&srq->rq, &srq->hca, wr, bad);
}
