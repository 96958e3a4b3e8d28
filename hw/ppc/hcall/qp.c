/*
 * The eHCA calls that allocate and stop queue pairs and attach them to groups
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"
#include "qemu/host-utils.h"

/* The service type goes from the hcall to the transport unchanged. */
QEMU_BUILD_BUG_ON((int)IB_RC != EHCA_SERVICE_RC ||
                  (int)IB_UC != EHCA_SERVICE_UC ||
                  (int)IB_UD != EHCA_SERVICE_UD);

/* WQEs are a power of two in size, so that none straddles two pages. */
static bool hcall_parse_wq(EhcaHcall *call, EhcaWqInit *wq, unsigned wrs,
                           unsigned sges, unsigned small_code, unsigned shape)
{
    uint32_t size = MAX(pow2ceil(EHCA_WQE_SGES + sges * sizeof(EhcaSge)),
                        EHCA_WQE_MIN_SIZE);
    uint32_t small_bytes = EHCA_SMALL_BYTES(small_code);

    if (shape == EHCA_SHAPE_LOW_LATENCY) {
        if (sges > EHCA_MAX_LOW_LATENCY_CODE) {
            hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "the size code "
                         "of a low-latency queue is %u, but must be at most %u",
                         sges, EHCA_MAX_LOW_LATENCY_CODE);
            return false;
        }
        size = EHCA_WQE_MIN_SIZE << sges;
    }
    wq->entry_size = size;
    if (wrs < 1 || wrs > EHCA_MAX_WR + EHCA_WR_RESERVE || sges > EHCA_MAX_SGE) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "a queue of %u WRs with %u SGEs is out of range: it takes "
                     "1 to %u WRs and at most %u SGEs",
                     wrs, sges, EHCA_MAX_WR + EHCA_WR_RESERVE, EHCA_MAX_SGE);
    } else if (!small_code) {
        /*
         * internal_post_recv keeps a part of each request's id in a table by
         * slot.  An SRQ's requests complete out of order, so the driver could
         * reuse a slot too soon; twice the slots prevent that.
         */
        wq->bytes = size * wrs * (shape == EHCA_SHAPE_SRQ ? 2 : 1);
        return true;
    } else if (!ehca_generation(call->s)->small_queues) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "this model has no small queues");
    } else if ((small_code != EHCA_SMALL_512 &&
                small_code != EHCA_SMALL_1024) ||
               size * wrs > small_bytes) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "small queue code "
                     "%u does not suit %u WQEs of %u bytes", small_code, wrs,
                     size);
    } else {
        wq->bytes = small_bytes;
        wq->small = true;
        return true;
    }
    return false;
}

static bool hcall_parse_cq(EhcaHcall *call, EhcaWqInit *wq, int reg,
                           int64_t status)
{
    const EhcaCq *cq = hcall_require_handle(call, reg, EHCA_CQ, status);

    if (cq && !ehca_pages_registered(&cq->ring.pages)) {
        hcall_refuse(call, status, EHCA_RULE_ORDER,
                     "the pages of CQ %u are not all registered",
                     cq->res.number);
        return false;
    }
    wq->cq = cq ? cq->res.number : 0;
    return cq;
}

static bool hcall_parse_srq(EhcaHcall *call, EhcaQpInit *init)
{
    const EhcaQp *srq;

    init->srq = FIELD_EX64(call->in[12], QP_R12, SRQ_NUMBER);
    srq = ehca_lookup(call->s, EHCA_QP, init->srq);
    if (!srq || !ehca_qp_is_srq(srq)) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_HANDLE,
                     "there is no SRQ with number %u", init->srq);
    } else if (!ehca_qp_registered(srq)) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ORDER,
                     "the pages of SRQ %u are not all registered", init->srq);
    } else {
        return true;
    }
    return false;
}

static bool hcall_require_qp_type(EhcaHcall *call, unsigned shape,
                                  unsigned service, unsigned signalling)
{
    if (shape == EHCA_SHAPE_LOW_LATENCY && ehca_is_format1(call->s)) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "compat=1 has no low-latency QPs");
    } else if (shape > EHCA_SHAPE_SRQ) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "there is no QP type %u", shape);
    } else if ((shape == EHCA_SHAPE_ATTACHED || shape == EHCA_SHAPE_SRQ) &&
               !ehca_generation(call->s)->srq) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "this model has no shared receive queues");
    } else if (service != IB_RC && service != IB_UD &&
               (service != IB_UC || shape != EHCA_SHAPE_PLAIN)) {
        hcall_refuse(call, H_ST_PARM, EHCA_RULE_ARGUMENT,
                     "service type %u is not supported for this QP type",
                     service);
    } else if (signalling != EHCA_SIGNAL_BY_WQE &&
               signalling != EHCA_SIGNAL_ALL) {
        hcall_refuse(call, H_SIGT_PARM, EHCA_RULE_ARGUMENT,
                     "signalling type %u is not supported", signalling);
    } else {
        return true;
    }
    return false;
}

/* A queue's size as the guest is told: pages, or bytes for a small queue */
static uint32_t hcall_wq_size(const EhcaWq *wq)
{
    uint32_t bytes = ehca_ring_bytes(&wq->ring);

    return bytes < EHCA_PAGE_SIZE ? bytes : wq->ring.pages.needed;
}

/*
 * One slot stays free: internal_modify_qp marks the end of the WQEs there
 * before prepare_sqe_rts purges them.
 */
static uint32_t hcall_wq_wrs(const EhcaQp *qp, const EhcaWq *wq)
{
    return MAX(ehca_wq_depth(qp, wq), 1) - 1;
}

/*
 * H_ALLOC_RESOURCE, type 1
 * Driver: hipz_h_alloc_resource_qp, from internal_create_qp
 * In:  r5 controls; r6 send CQ; r7 receive CQ; r8 EQ; r9 token and PD;
 *      r10 WR and SGE counts, or size codes for a low-latency QP; r12 the SRQ's
 *      number, or an SRQ's limit
 * Out: r4 handle; r5 number; r6 WR counts; r7 SGE counts, which fix the sizes
 *      of the WQEs; r8 queue sizes; r10 register page
 * H_PARAMETER: a bad count, size code or small queue size; no such SRQ;
 *              a feature that this generation does not have
 * H_ST_PARM, H_SIGT_PARM: no such service or signalling type; UC on any but a
 *              plain QP
 * H_EQ_PARM, H_SCQ_PARM, H_RCQ_PARM: no such queue, or its pages are not all
 *              registered
 */
int64_t h_alloc_qp(EhcaHcall *call)
{
    uint64_t r5 = call->in[5], r10 = call->in[10], *out = call->out;
    unsigned shape = FIELD_EX64(r5, QP_R5, SHAPE);
    unsigned service = FIELD_EX64(r5, QP_R5, SERVICE);
    unsigned signalling = FIELD_EX64(r5, QP_R5, SIGNALLING);
    EhcaQpInit init = {
        .service = service,
        .token = FIELD_EX64(call->in[9], QP_R9, TOKEN),
        .pd = FIELD_EX64(call->in[9], QP_R9, PD),
        .signal_all = signalling == EHCA_SIGNAL_ALL,
        .low_latency = shape == EHCA_SHAPE_LOW_LATENCY,
    };
    const EhcaEq *eq;
    const EhcaQp *qp;

    if (!hcall_require_qp_type(call, shape, service, signalling)) {
        return call->status;
    }
    eq = hcall_require_eq(call, 8);
    if (!eq) {
        return call->status;
    }
    init.eq = eq->res.number;

    if (shape == EHCA_SHAPE_SRQ) {
        init.srq_limit = FIELD_EX64(call->in[12], QP_R12, SRQ_LIMIT);
    } else if (!hcall_parse_cq(call, &init.sq, 6, H_SCQ_PARM) ||
               !hcall_parse_cq(call, &init.rq, 7, H_RCQ_PARM) ||
               !hcall_parse_wq(call, &init.sq,
                               FIELD_EX64(r10, QP_R10, SEND_WRS),
                               FIELD_EX64(r10, QP_R10, SEND_SGES),
                               FIELD_EX64(r5, QP_R5, SMALL_SQ), shape)) {
        return call->status;
    }
    if (shape == EHCA_SHAPE_ATTACHED ?
            !hcall_parse_srq(call, &init) :
            !hcall_parse_wq(
                call, &init.rq, FIELD_EX64(r10, QP_R10, RECEIVE_WRS),
                FIELD_EX64(r10, QP_R10, RECEIVE_SGES),
                FIELD_EX64(r5, QP_R5, SMALL_RQ), shape)) {
        return call->status;
    }
    if (!hcall_require_room(call, EHCA_QP)) {
        return call->status;
    }

    qp = ehca_qp_new(call->s, &init);
    if (!hcall_commit(call, &qp->res)) {
        return call->status;
    }
    out[4] = qp->res.handle;
    out[5] = qp->res.number;
    out[6] = FIELD_DP64(0, QP_OUT6, SEND_WRS, hcall_wq_wrs(qp, &qp->sq));
    out[6] = FIELD_DP64(out[6], QP_OUT6, RECEIVE_WRS,
                        hcall_wq_wrs(qp, &qp->rq));
    out[7] = FIELD_DP64(0, QP_OUT7, SEND_SGES, ehca_wq_size_code(qp, &qp->sq));
    out[7] = FIELD_DP64(out[7], QP_OUT7, RECEIVE_SGES,
                        ehca_wq_size_code(qp, &qp->rq));
    out[8] = FIELD_DP64(0, QP_OUT8, SQ_SIZE, hcall_wq_size(&qp->sq));
    out[8] = FIELD_DP64(out[8], QP_OUT8, RQ_SIZE, hcall_wq_size(&qp->rq));
    out[10] = ehca_register_page(call->s, &qp->res);
    return H_SUCCESS;
}

/* The address of the WQE that lies @before slots before the head */
static uint64_t hcall_wqe_address(const EhcaWq *wq, unsigned before)
{
    const EhcaRing *ring = &wq->ring;

    return ring->slots && ehca_pages_registered(&ring->pages) ?
           ehca_ring_address(ring, ring->slots - before) : 0;
}

/*
 * H_DISABLE_AND_GETC
 * Driver: function 1 from hipz_h_destroy_qp; hipz_h_disable_and_get_wqe, with
 *         function 2 from prepare_sqe_rts and 4 from check_for_left_cqes
 * In:  r5 function; r6 QP handle
 * Out: r4, r5 addresses of the first send and receive WQE that have not
 *      completed; in SQE, function 2 gives the send WQE that failed
 * H_RH_PARM:   no such QP
 * H_PARAMETER: no such function; function 4 on a QP attached to an SRQ
 * H_R_STATE:   function 2 or 4 on a QP whose pages are not all registered
 *
 * Only function 1 disables the QP: the driver sends no enable after the others.
 */
int64_t h_disable_and_getc(EhcaHcall *call)
{
    const EhcaQp *qp = hcall_require_handle(call, 6, EHCA_QP, H_RH_PARM);
    uint64_t function = call->in[5];

    if (!qp) {
        return call->status;
    }
    if (function == EHCA_DISABLE_FOR_FREE) {
        ehca_qp_disable(call->s, qp);
    } else if (function != EHCA_GET_FAILED_WQE &&
               (function != EHCA_GET_NEXT_WQES || qp->srq)) {
        return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                            "QP %u does not support function %" PRIu64,
                            qp->res.number, function);
    } else if (!ehca_qp_registered(qp)) {
        return hcall_refuse(call, H_R_STATE, EHCA_RULE_ORDER,
                            "the pages of QP %u are not all registered",
                            qp->res.number);
    } else if (function == EHCA_GET_NEXT_WQES) {
        ehca_qp_expect_flush(call->s, qp);
    }
    call->out[4] = hcall_wqe_address(&qp->sq, function == EHCA_GET_FAILED_WQE &&
                                              qp->ib.attr.state == IB_QP_SQE);
    call->out[5] = hcall_wqe_address(&qp->rq,
                                     !qp->srq && qp->ib.responder.receive);
    return H_SUCCESS;
}

/*
 * H_ATTACH_MCQP, H_DETACH_MCQP
 * Driver: hipz_h_attach_mcqp and hipz_h_detach_mcqp, from ehca_attach_mcast and
 *         ehca_detach_mcast
 * In:  r5 QP handle; r6 MLID; r7 second half of the MGID; r8 its first half
 * H_RH_PARM:  no such QP
 * H_ST_PARM:  the QP is not UD, or is an SRQ
 * H_MCG_PARM: not a multicast LID or GID; detach: not attached
 * H_MCG_FULL: attach: too many groups, members or attachments
 */
static const EhcaQp *hcall_parse_mcast(EhcaHcall *call,
                                       uint8_t mgid[IB_GID_SIZE])
{
    const EhcaQp *qp = hcall_require_handle(call, 5, EHCA_QP, H_RH_PARM);

    stq_be_p(mgid, call->in[8]);
    stq_be_p(mgid + 8, call->in[7]);
    /* With compat=1, an SRQ of service UD may attach, to no effect. */
    if (!qp || ((qp->ib.service != IB_UD || !ehca_is_format1(call->s)) &&
                !hcall_require_ud(call, qp))) {
        return NULL;
    }
    if (call->in[6] > UINT16_MAX || !ib_lid_is_multicast(call->in[6]) ||
        mgid[0] != 0xff) {
        hcall_refuse(call, H_MCG_PARM, EHCA_RULE_ARGUMENT, "LID 0x%" PRIx64
                     " and GID %016" PRIx64 "%016" PRIx64 " are not both "
                     "multicast", call->in[6], call->in[8], call->in[7]);
    } else {
        return qp;
    }
    return NULL;
}

int64_t h_attach_mcqp(EhcaHcall *call)
{
    uint8_t mgid[IB_GID_SIZE];
    const EhcaQp *qp = hcall_parse_mcast(call, mgid);

    if (qp && !ehca_qp_attach(call->s, qp, mgid, call->in[6])) {
        hcall_refuse(call, H_MCG_FULL, EHCA_RULE_LIMIT,
                     "a multicast limit is reached: %d groups, %d members of "
                     "each and %d in all",
                     EHCA_MAX_GROUPS, EHCA_MAX_GROUP_MEMBERS,
                     EHCA_MAX_ATTACHMENTS);
    }
    return call->status;
}

int64_t h_detach_mcqp(EhcaHcall *call)
{
    uint8_t mgid[IB_GID_SIZE];
    const EhcaQp *qp = hcall_parse_mcast(call, mgid);

    if (qp && !ehca_qp_detach(call->s, qp, mgid, call->in[6])) {
        hcall_refuse(call, H_MCG_PARM, EHCA_RULE_ORDER,
                     "QP %u is not attached to that multicast group",
                     qp->res.number);
    }
    return call->status;
}
