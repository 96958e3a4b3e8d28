/*
 * The saved state of the transport
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "migration/qemu-file-types.h"
#include "transport.h"

/* IbResponder.message is saved with these values. */
QEMU_BUILD_BUG_ON(IB_IS_SEND != 0x200 || IB_IS_WRITE != 0x400);

static bool ib_members_fit(void *opaque, int version_id)
{
    const IbHca *hca = opaque;

    return hca->member_count <= hca->profile->max_attachments;
}

static const VMStateDescription vmstate_ib_member = {
    .name = "ib-member",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(mgid, IbMember),
        VMSTATE_UINT16(mlid, IbMember),
        VMSTATE_UINT32(qp, IbMember),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_members_needed(void *opaque)
{
    return ((IbHca *)opaque)->member_count;
}

static const VMStateDescription vmstate_ib_members = {
    .name = "ib-hca/multicast",
    .needed = ib_members_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(member_count, IbHca),
        VMSTATE_VALIDATE("multicast attachments", ib_members_fit),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT32(members, IbHca, member_count,
                                             vmstate_ib_member, IbMember),
        VMSTATE_END_OF_LIST()
    },
};

static int ib_hca_pre_load(void *opaque)
{
    IbHca *hca = opaque;

    hca->member_count = 0;
    IB_UNDO_KEEP(hca, member_count, member_count);
    return 0;
}

const VMStateDescription vmstate_ib_hca = {
    .name = "ib-hca",
    .pre_load = ib_hca_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(node, IbHca, 0, vmstate_ib_node, IbNode),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_members,
        NULL
    },
};

static const VMStateDescription vmstate_ib_address = {
    .name = "ib-address",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16(dlid, IbAddress),
        VMSTATE_UINT8(sl, IbAddress),
        VMSTATE_UINT8(path_bits, IbAddress),
        VMSTATE_UINT8(has_grh, IbAddress),
        VMSTATE_UINT8(grh.traffic_class, IbAddress),
        VMSTATE_UINT8(grh.hop_limit, IbAddress),
        VMSTATE_UINT32(grh.flow_label, IbAddress),
        VMSTATE_BUFFER(grh.sgid, IbAddress),
        VMSTATE_BUFFER(grh.dgid, IbAddress),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_path = {
    .name = "ib-path",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(address, IbPath, 0, vmstate_ib_address, IbAddress),
        VMSTATE_UINT8(port, IbPath),
        VMSTATE_UINT8(pkey_index, IbPath),
        VMSTATE_UINT8(sgid_index, IbPath),
        VMSTATE_UINT8(static_rate, IbPath),
        VMSTATE_UINT8(timeout, IbPath),
        VMSTATE_UINT8(retry_count, IbPath),
        VMSTATE_UINT8(rnr_retry, IbPath),
        VMSTATE_END_OF_LIST()
    },
};

static int ib_sge_get(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    IbSge *sge = opaque;

    sge->va = qemu_get_be64(f);
    sge->key = qemu_get_be32(f);
    sge->length = qemu_get_be32(f);
    return 0;
}

static int ib_sge_put(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    const IbSge *sge = opaque;

    qemu_put_be64(f, sge->va);
    qemu_put_be32(f, sge->key);
    qemu_put_be32(f, sge->length);
    return 0;
}

/*
 * After each struct, QEMU takes 05, a length and the struct's name for the
 * header of a subsection.  So no struct may be followed by bytes that a guest
 * chooses: an SGE is not described as a struct, and a reply starts with a flag.
 */
static const VMStateInfo vmstate_info_ib_sge = {
    .name = "ib-sge",
    .get = ib_sge_get,
    .put = ib_sge_put,
};

static bool ib_wr_is_valid(void *opaque, int version_id)
{
    const IbWorkRequest *req = opaque;

    return req->opcode < IB_WR_OPCODE_COUNT &&
           ib_wc_status_completes(req->status) && req->address.sl <= 15 &&
           req->dest_qp <= IB_24_BITS;
}

static bool ib_wr_rate_needed(void *opaque)
{
    const IbWorkRequest *req = opaque;

    return req->static_rate;
}

static const VMStateDescription vmstate_ib_wr_rate = {
    .name = "ib-work-request/rate",
    .needed = ib_wr_rate_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(static_rate, IbWorkRequest),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_wr = {
    .name = "ib-work-request",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(sge_count, IbWorkRequest),
        VMSTATE_UINT64(id, IbWorkRequest),
        VMSTATE_UINT8(opcode, IbWorkRequest),
        VMSTATE_UINT8(status, IbWorkRequest),
        VMSTATE_BOOL(signalled, IbWorkRequest),
        VMSTATE_BOOL(fence, IbWorkRequest),
        VMSTATE_BOOL(solicited, IbWorkRequest),
        VMSTATE_BOOL(has_immediate, IbWorkRequest),
        VMSTATE_UINT32(immediate, IbWorkRequest),
        VMSTATE_UINT64(remote_va, IbWorkRequest),
        VMSTATE_UINT32(rkey, IbWorkRequest),
        VMSTATE_UINT64(swap_add, IbWorkRequest),
        VMSTATE_UINT64(compare, IbWorkRequest),
        VMSTATE_UINT32(old_rkey, IbWorkRequest),
        VMSTATE_UINT32(rights, IbWorkRequest),
        VMSTATE_STRUCT(address, IbWorkRequest, 0, vmstate_ib_address,
                       IbAddress),
        VMSTATE_UINT32(dest_qp, IbWorkRequest),
        VMSTATE_UINT32(qkey, IbWorkRequest),
        VMSTATE_UINT16(pkey_index, IbWorkRequest),
        VMSTATE_UINT64(psn, IbWorkRequest),
        VMSTATE_UINT32(packets, IbWorkRequest),
        VMSTATE_VALIDATE("work request", ib_wr_is_valid),
        {
            .name = "sge",
            .info = &vmstate_info_ib_sge,
            .size = sizeof(IbSge),
            .num_offset = offsetof(IbWorkRequest, sge_count),
            .offset = offsetof(IbWorkRequest, sge),
            .flags = VMS_VARRAY_UINT8,
        },
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_wr_rate,
        NULL
    },
};

static IbWorkRequest *ib_wr_load(IbListStream *list, const IbQp *qp)
{
    g_autofree IbWorkRequest *req = ib_wr_new(UINT8_MAX);

    if (!ib_list_get(list, req) || req->sge_count > qp->hca->profile->max_sge) {
        return NULL;
    }
    return g_memdup2(req, sizeof(*req) + req->sge_count * sizeof(IbSge));
}

static void ib_sends_save(IbListStream *list, void *opaque)
{
    IbQp *qp = opaque;
    IbWorkRequest *req;

    QTAILQ_FOREACH(req, &qp->requester.requests, link) {
        ib_list_put(list, req);
    }
}

static bool ib_send_load(IbListStream *list, void *opaque)
{
    IbQp *qp = opaque;
    IbWorkRequest *req;

    if (qp->requester.count == qp->hca->profile->max_in_flight) {
        return false;
    }
    req = ib_wr_load(list, qp);
    if (!req) {
        return false;
    }
    QTAILQ_INSERT_TAIL(&qp->requester.requests, req, link);
    qp->requester.count++;
    return true;
}

static void ib_receive_save(IbListStream *list, void *opaque)
{
    IbQp *qp = opaque;

    if (qp->responder.receive) {
        ib_list_put(list, qp->responder.receive);
    }
}

static bool ib_receive_load(IbListStream *list, void *opaque)
{
    IbQp *qp = opaque;

    if (qp->responder.receive) {
        return false;
    }
    qp->responder.receive = ib_wr_load(list, qp);
    return qp->responder.receive;
}

static bool ib_requests_needed(void *opaque)
{
    const IbQp *qp = opaque;

    return qp->requester.count || qp->responder.receive;
}

static const VMStateDescription vmstate_ib_requests = {
    .name = "ib-qp/requests",
    .needed = ib_requests_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_IB_LIST("sends", vmstate_ib_wr, ib_sends_save,
                        ib_send_load),
        VMSTATE_IB_LIST("receive", vmstate_ib_wr, ib_receive_save,
                        ib_receive_load),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_reply_ack_needed(void *opaque)
{
    const IbReply *reply = opaque;

    return reply->ack_before;
}

static const VMStateDescription vmstate_ib_reply_ack = {
    .name = "ib-reply/ack",
    .needed = ib_reply_ack_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(ack_before, IbReply),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_reply = {
    .name = "ib-reply",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(atomic, IbReply),
        VMSTATE_BOOL(owed, IbReply),
        VMSTATE_SINGLE(source, IbReply, 0, vmstate_info_ib_sge, IbSge),
        VMSTATE_UINT64(original, IbReply),
        VMSTATE_UINT32(psn, IbReply),
        VMSTATE_UINT32(msn, IbReply),
        VMSTATE_UINT32(packets, IbReply),
        VMSTATE_UINT32(first, IbReply),
        VMSTATE_UINT32(next, IbReply),
        VMSTATE_UINT32(end, IbReply),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_reply_ack,
        NULL
    },
};

static bool ib_replies_needed(void *opaque)
{
    const IbQp *qp = opaque;

    return !buffer_is_zero(qp->replies, qp->reply_count * sizeof(IbReply));
}

static const VMStateDescription vmstate_ib_replies = {
    .name = "ib-qp/replies",
    .needed = ib_replies_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8_EQUAL(reply_count, IbQp, NULL),
        {
            .name = "replies",
            .vmsd = &vmstate_ib_reply,
            .size = sizeof(IbReply),
            .num_offset = vmstate_offset_value(IbQp, reply_count, uint8_t),
            .offset = vmstate_offset_pointer(IbQp, replies, IbReply),
            .flags = VMS_POINTER | VMS_VARRAY_UINT8 | VMS_STRUCT,
        },
        VMSTATE_END_OF_LIST()
    },
};

/* A request that never had a packet to send takes no PSN. */
static bool ib_wr_fits(const IbQp *qp, const IbWorkRequest *req)
{
    if (!req->packets && req->status) {
        return true;
    }
    if (ib_send_check(qp, req) != IB_WC_SUCCESS) {
        return false;
    }
    return req->packets == (qp->service == IB_UD || req->opcode == IB_WR_BIND ?
                            0 : ib_packets_for(qp, ib_wr_length(req)));
}

/* The stream has neither the count of reads nor the current request. */
static void ib_requester_derive(IbRequester *rq)
{
    IbWorkRequest *req;

    QTAILQ_FOREACH(req, &rq->requests, link) {
        rq->reads += req->psn < rq->new_psn && ib_wr_is_read(req);
        if (!rq->current &&
            (rq->send_psn < req->psn + req->packets || !req->packets)) {
            rq->current = req;
        }
    }
}

static bool ib_requester_is_valid(const IbQp *qp)
{
    const IbRequester *rq = &qp->requester;
    IbWorkRequest *req, *first = QTAILQ_FIRST(&rq->requests);
    uint64_t end = first ? first->psn : rq->acked_psn;

    QTAILQ_FOREACH(req, &rq->requests, link) {
        bool started = req->psn < rq->new_psn;

        /* Only the newest request can still be waiting to start. */
        if (req->psn != end || !ib_wr_fits(qp, req) ||
            (started ? !req->packets : QTAILQ_NEXT(req, link) != NULL)) {
            return false;
        }
        end += req->packets;
    }
    if (qp->service != IB_RC && (rq->count > 1 || rq->deadline ||
                                 rq->rnr_wait || rq->current != first)) {
        return false;
    }
    if (qp->service == IB_UD) {
        return true;
    }
    if (first && (first->psn > rq->acked_psn ||
                  rq->acked_psn - first->psn >= MAX(first->packets, 1))) {
        return false;
    }
    return rq->acked_psn <= rq->send_psn && rq->send_psn <= rq->new_psn &&
           rq->new_psn <= end && end < INT64_MAX &&
           rq->asked_psn <= rq->new_psn &&
           (!rq->deadline || rq->acked_psn < rq->new_psn);
}

static bool ib_responder_is_valid(const IbQp *qp)
{
    const IbResponder *rs = &qp->responder;

    for (int i = 0; i < qp->reply_count; i++) {
        const IbReply *reply = &qp->replies[i];

        if (reply->next > reply->end || reply->end > reply->packets ||
            reply->packets > ib_packets_for(qp, reply->source.length) ||
            (reply->atomic && reply->source.length)) {
            return false;
        }
    }
    return rs->failure < IB_WC_STATUS_COUNT;
}

/* NULL, or what is wrong with a loaded QP */
static const char *ib_qp_check_load(const IbQp *qp)
{
    const char *error;

    if (qp->service != IB_RC && qp->service != IB_UC && qp->service != IB_UD) {
        return "its service is unknown";
    }
    error = ib_qp_attr_error(qp, &qp->attr);
    if (error || qp->pending_error >= IB_WC_STATUS_COUNT) {
        return error ?: "its pending error is unknown";
    }
    /* In ERR, requests are only ever flushed. */
    if (qp->attr.state == IB_QP_ERR) {
        return NULL;
    }
    if (!ib_qp_has_been_rts(qp->attr.state) &&
        (qp->requester.count || qp->requester.deadline)) {
        return "it has requests under way before RTS";
    }
    if (!ib_requester_is_valid(qp)) {
        return "its requests do not fit its PSNs";
    }
    return ib_responder_is_valid(qp) ? NULL : "a reply is out of range";
}

static int ib_qp_pre_load(void *opaque)
{
    IbQp *qp = opaque;

    memset(qp->replies, 0, qp->reply_count * sizeof(IbReply));
    return 0;
}

static int ib_qp_post_load(void *opaque, int version_id)
{
    IbQp *qp = opaque;
    const char *error;

    if (qp->attr.state != IB_QP_ERR) {
        ib_requester_derive(&qp->requester);
    }
    error = ib_qp_check_load(qp);
    if (error) {
        error_report("QP %" PRIu32 " cannot be loaded: %s", qp->number, error);
        return -EINVAL;
    }
    ib_work_schedule(&qp->work);
    return 0;
}

static bool ib_qp_pace_needed(void *opaque)
{
    const IbQp *qp = opaque;

    return qp->next_packet;
}

static const VMStateDescription vmstate_ib_qp_pace = {
    .name = "ib-qp/pace",
    .needed = ib_qp_pace_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_INT64(next_packet, IbQp),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_qp = {
    .name = "ib-qp",
    .pre_load = ib_qp_pre_load,
    .post_load = ib_qp_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(service, IbQp),
        VMSTATE_BOOL(is_gsi, IbQp),
        VMSTATE_BOOL(shares_receives, IbQp),
        VMSTATE_UINT8(pending_error, IbQp),

        VMSTATE_UINT8(attr.state, IbQp),
        VMSTATE_UINT8(attr.enabled, IbQp),
        VMSTATE_UINT8(attr.mtu, IbQp),
        VMSTATE_UINT8(attr.min_rnr_timer, IbQp),
        VMSTATE_UINT8(attr.max_dest_rd_atomic, IbQp),
        VMSTATE_UINT8(attr.max_rd_atomic, IbQp),
        VMSTATE_UINT8(attr.migration, IbQp),
        VMSTATE_UINT32(attr.qkey, IbQp),
        VMSTATE_UINT32(attr.dest_qp, IbQp),
        VMSTATE_UINT32(attr.send_psn, IbQp),
        VMSTATE_UINT32(attr.receive_psn, IbQp),
        VMSTATE_STRUCT(attr.path, IbQp, 0, vmstate_ib_path, IbPath),
        VMSTATE_STRUCT(attr.alternate, IbQp, 0, vmstate_ib_path, IbPath),

        VMSTATE_BOOL(requester.draining, IbQp),
        VMSTATE_UINT64(requester.acked_psn, IbQp),
        VMSTATE_UINT64(requester.asked_psn, IbQp),
        VMSTATE_UINT64(requester.send_psn, IbQp),
        VMSTATE_UINT64(requester.new_psn, IbQp),
        VMSTATE_UINT8(requester.retries, IbQp),
        VMSTATE_UINT8(requester.rnr_retries, IbQp),
        VMSTATE_BOOL(requester.recovering, IbQp),
        VMSTATE_BOOL(requester.rnr_wait, IbQp),
        VMSTATE_INT64(requester.deadline, IbQp),

        VMSTATE_BOOL(responder.established, IbQp),
        VMSTATE_BOOL(responder.migration_refused, IbQp),
        VMSTATE_UINT32(responder.message, IbQp),
        VMSTATE_UINT32(responder.offset, IbQp),
        VMSTATE_SINGLE(responder.target, IbQp, 0, vmstate_info_ib_sge, IbSge),
        VMSTATE_UINT32(responder.msn, IbQp),
        VMSTATE_BOOL(responder.ack_due, IbQp),
        VMSTATE_BOOL(responder.nak_sent, IbQp),
        VMSTATE_UINT8(responder.syndrome, IbQp),
        VMSTATE_UINT8(responder.failure, IbQp),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_replies,
        &vmstate_ib_requests,
        &vmstate_ib_qp_pace,
        NULL
    },
};
