/*
 * eHCA driver library: creating queue pairs and moving them between states
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca.h"

#define DEFAULT_WRS 15

/* internal_modify_qp() always sets this; the regions' rights limit the peer. */
#define RDMA_CONTROL 3

/* A small queue of size code n has 1 << (n + SMALL_SHIFT) bytes. */
#define SMALL_SHIFT 7
#define SMALL_FIRST 2
#define SMALL_LAST 3

/*
 * As in ehca_determine_small_queue(), the size is chosen before the allocation,
 * by rounding the WQE up as the adapter will.
 */
static uint8_t hca_small_queue_code(const HcaQueueRequest *queue)
{
    uint32_t wqe_size = 128;

    while (wqe_size < HCA_WQE_SIZE((uint32_t)queue->sges)) {
        wqe_size *= 2;
    }
    for (uint8_t code = SMALL_FIRST; code <= SMALL_LAST; code++) {
        if (wqe_size * queue->wrs <= UINT32_C(1) << (code + SMALL_SHIFT)) {
            return code;
        }
    }
    return 0;
}

static HcaQueueRequest hca_queue_request(const HcaQpAttr *attr, uint16_t wrs,
                                         uint8_t sges, bool exists)
{
    HcaQueueRequest queue = {
        /* One slot stays free, so that a full ring differs from an empty. */
        .wrs = (wrs ? wrs : DEFAULT_WRS) + 1,
        .sges = sges ? sges : 1,
    };

    if (attr->service == HCA_UD) {
        queue.sges += HCA_UD_EXTRA_SGES;
    }
    if (attr->small && exists) {
        queue.small = hca_small_queue_code(&queue);
    }
    return queue;
}

HcaQpRequest hca_qp_request(Hca *hca, const HcaQpAttr *attr)
{
    const HcaCq *recv_cq = attr->recv_cq ? attr->recv_cq : attr->send_cq;

    return (HcaQpRequest) {
        .kind = attr->is_srq ? HCA_QP_SRQ :
                attr->srq ? HCA_QP_ON_SRQ : HCA_QP_PLAIN,
        .service = attr->service,
        .signalling = attr->signal_all ? HCA_SIGNAL_ALL : HCA_SIGNAL_BY_WQE,
        .send_cq = attr->send_cq ? attr->send_cq->handle : 0,
        .recv_cq = recv_cq ? recv_cq->handle : 0,
        .eq = hca->eq.handle,
        .token = hca->next_token++,
        .pd = hca->pd,
        .sq = hca_queue_request(attr, attr->send_wrs, attr->send_sges,
                                !attr->is_srq),
        .rq = hca_queue_request(attr, attr->recv_wrs, attr->recv_sges,
                                !attr->srq),
        .srq_qpn = attr->srq ? attr->srq->qpn : 0,
        .srq_limit = attr->srq_limit,
    };
}

static int hca_alloc_work_queue(Hca *hca, HcaRing *ring,
                                const HcaQueueRequest *req,
                                const HcaQueueGrant *grant)
{
    uint32_t wqe_size = HCA_WQE_SIZE(grant->sges);

    if (req->small) {
        return hca_alloc_ring(hca, ring, grant->size != 0,
                              req->small + SMALL_SHIFT, wqe_size);
    }
    return hca_alloc_ring(hca, ring, grant->size, HCA_PAGE_SHIFT, wqe_size);
}

int hca_alloc_qp(Hca *hca, HcaQp *qp, const HcaQpAttr *attr)
{
    HcaQpRequest req = hca_qp_request(hca, attr);
    HcaQpGrant grant;
    int status;

    *qp = (HcaQp) { .token = req.token, .service = req.service };
    status = hca_h_alloc_qp(&hca->fw, &req, &grant);
    if (status) {
        return status;
    }
    qp->handle = grant.handle;
    qp->qpn = grant.qpn;
    qp->regs = grant.regs;

    if (req.kind != HCA_QP_SRQ) {
        status = hca_alloc_work_queue(hca, &qp->sq, &req.sq, &grant.sq);
    }
    if (!status && req.kind != HCA_QP_ON_SRQ) {
        status = hca_alloc_work_queue(hca, &qp->rq, &req.rq, &grant.rq);
    }
    if (status) {
        hca_destroy_qp(hca, qp);
    }
    return status;
}

int hca_create_qp(Hca *hca, HcaQp *qp, const HcaQpAttr *attr)
{
    int status = hca_alloc_qp(hca, qp, attr);

    if (status) {
        return status;
    }
    status = hca_register_ring(hca, qp->handle, HCA_PAGES_MAIN, &qp->sq,
                               !qp->rq.slots);
    if (!status) {
        status = hca_register_ring(hca, qp->handle, HCA_PAGES_RQ, &qp->rq,
                                   true);
    }
    if (!status && attr->is_srq) {
        status = hca_move_qp(hca, qp, HCA_QPS_INIT, NULL);
        if (!status) {
            status = hca_move_qp(hca, qp, HCA_QPS_RTR, NULL);
        }
    }
    if (status) {
        hca_destroy_qp(hca, qp);
    }
    return status;
}

int hca_destroy_qp(Hca *hca, HcaQp *qp)
{
    HcaNextWqes next;
    int status;

    /* hipz_h_destroy_qp() also frees the QP whatever this call returns. */
    hca_h_disable_qp(&hca->fw, HCA_DISABLE_DESTROY, qp->handle, &next);
    status = hca_h_free(&hca->fw, qp->handle, false);
    if (!status) {
        hca_pages_free(&qp->sq.pages);
        hca_pages_free(&qp->rq.pages);
        *qp = (HcaQp) { 0 };
    }
    return status;
}

int hca_move_qp(Hca *hca, HcaQp *qp, HcaQpState state, HcaQpBlock *block)
{
    HcaQpBlock empty = { 0 };
    int status;

    if (!block) {
        block = &empty;
    }
    hca_qp_set(block, HCA_QP_STATE, state);
    status = hca_h_modify_qp(&hca->fw, qp->handle, block);
    if (status) {
        return status;
    }
    block->mask = 0;

    if (state == HCA_QPS_INIT) {
        hca_qp_set(block, HCA_QP_ENABLE, 1);
        status = hca_h_modify_qp(&hca->fw, qp->handle, block);
        block->mask = 0;
    } else if (state == HCA_QPS_RESET) {
        hca_ring_rewind(&qp->sq);
        hca_ring_rewind(&qp->rq);
    }
    return status;
}

int hca_qp_state(Hca *hca, const HcaQp *qp)
{
    HcaQpBlock block;
    int status = hca_h_query_qp(&hca->fw, qp->handle, &block);

    if (status) {
        return status < 0 ? status : HCA_E_BAD_ANSWER;
    }
    return hca_qp_get(&block, HCA_QP_STATE);
}

int hca_start_ud(Hca *hca, HcaQp *qp, unsigned port, uint32_t qkey)
{
    HcaQpBlock block = { 0 };
    int status;

    if (port) {
        hca_qp_set(&block, HCA_QP_PORT, port);
    }
    hca_qp_set(&block, HCA_QP_PKEY_INDEX, 0);
    hca_qp_set(&block, HCA_QP_QKEY, qkey);
    status = hca_move_qp(hca, qp, HCA_QPS_INIT, &block);
    if (!status) {
        status = hca_move_qp(hca, qp, HCA_QPS_RTR, &block);
    }
    if (!status) {
        hca_qp_set(&block, HCA_QP_SEND_PSN, 0);
        status = hca_move_qp(hca, qp, HCA_QPS_RTS, &block);
    }
    return status;
}

HcaConnection hca_connection(unsigned port, HcaAddress peer)
{
    return (HcaConnection) {
        .port = port,
        .peer = peer,
        .timeout = 14,          /* 67 ms */
        .retries = 7,
        .rnr_timer = 12,        /* 0.64 ms */
        .rnr_retries = 7,       /* infinite */
        .reads = 2,
    };
}

static void hca_qp_set_path(HcaQpBlock *block, const HcaAddress *peer)
{
    hca_qp_set(block, HCA_QP_DEST_QPN, peer->qpn);
    hca_qp_set(block, HCA_QP_MTU, peer->mtu);
    hca_qp_set(block, HCA_QP_DLID, peer->lid);
    hca_qp_set(block, HCA_QP_SL, peer->sl);
    hca_qp_set(block, HCA_QP_PATH_BITS, peer->path_bits);
    hca_qp_set(block, HCA_QP_RATE, 0);
    hca_qp_set(block, HCA_QP_GRH, peer->grh);
    if (peer->grh) {
        hca_qp_set(block, HCA_QP_SGID_INDEX, 0);
        hca_qp_set_gid(block, HCA_QP_DGID, peer->dgid);
        hca_qp_set(block, HCA_QP_TRAFFIC_CLASS, peer->traffic_class);
        hca_qp_set(block, HCA_QP_FLOW_LABEL, peer->flow_label);
        hca_qp_set(block, HCA_QP_HOP_LIMIT, peer->hop_limit);
    }
}

int hca_connect_receiver(Hca *hca, HcaQp *qp, const HcaConnection *conn)
{
    bool reliable = qp->service == HCA_RC;
    HcaQpBlock block = { 0 };
    int status;

    hca_qp_set(&block, HCA_QP_PORT, conn->port);
    hca_qp_set(&block, HCA_QP_PKEY_INDEX, 0);
    hca_qp_set(&block, HCA_QP_RDMA_CONTROL, RDMA_CONTROL);
    status = hca_move_qp(hca, qp, HCA_QPS_INIT, &block);
    if (status) {
        return status;
    }

    hca_qp_set_path(&block, &conn->peer);
    hca_qp_set(&block, HCA_QP_RECV_PSN, conn->recv_psn);
    hca_qp_set(&block, HCA_QP_RESPONDER_READS, reliable ? conn->reads : 1);
    if (reliable) {
        hca_qp_set(&block, HCA_QP_MIN_RNR_TIMER, conn->rnr_timer);
    }
    return hca_move_qp(hca, qp, HCA_QPS_RTR, &block);
}

int hca_connect_sender(Hca *hca, HcaQp *qp, const HcaConnection *conn)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, HCA_QP_SEND_PSN, conn->send_psn);
    if (qp->service == HCA_RC) {
        hca_qp_set(&block, HCA_QP_TIMEOUT, conn->timeout);
        hca_qp_set(&block, HCA_QP_RETRIES, conn->retries);
        hca_qp_set(&block, HCA_QP_RNR_RETRIES, conn->rnr_retries);
        hca_qp_set(&block, HCA_QP_INITIATOR_READS, conn->reads);
    }
    return hca_move_qp(hca, qp, HCA_QPS_RTS, &block);
}

int hca_connect(Hca *hca, HcaQp *qp, const HcaConnection *conn)
{
    int status = hca_connect_receiver(hca, qp, conn);

    return status ? status : hca_connect_sender(hca, qp, conn);
}

int hca_arm_srq(Hca *hca, const HcaQp *srq, uint16_t limit)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, HCA_QP_SRQ_LIMIT, limit);
    hca_qp_set(&block, HCA_QP_EVENT_LOG, HCA_EVENT_LOG_ARM_SRQ);
    return hca_h_modify_qp(&hca->fw, srq->handle, &block);
}

int hca_recover_sq(Hca *hca, HcaQp *qp)
{
    HcaNextWqes next;
    uint32_t count;
    int status, slot;

    status = hca_h_disable_qp(&hca->fw, HCA_DISABLE_SQ_ERROR, qp->handle,
                              &next);
    if (status) {
        return status;
    }
    slot = hca_ring_find(&qp->sq, next.send);
    count = slot < 0 ? 0 : hca_purge_sends(qp, slot);
    if (!count) {
        return HCA_E_BAD_ANSWER;
    }
    status = hca_move_qp(hca, qp, HCA_QPS_RTS, NULL);
    if (!status) {
        /* As in internal_modify_qp(), the bad WQE needs no doorbell. */
        hca_ring_send(qp, count - 1);
    }
    return status;
}
