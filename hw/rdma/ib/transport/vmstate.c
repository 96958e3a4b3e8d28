/*
 * Saving and loading the transport
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qemu/error-report.h"
#include "transport.h"

static bool member_count_valid(void *opaque, int version_id)
{
    const IbHca *hca = opaque;

    return hca->member_count <= hca->profile->max_attachments;
}

static const VMStateDescription vmstate_member = {
    .name = "ib-member",
    .fields = (const VMStateField[]) {
        VMSTATE_BUFFER(mgid, IbMember),
        VMSTATE_UINT16(mlid, IbMember),
        VMSTATE_UINT32(qp, IbMember),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_hca = {
    .name = "ib-hca",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(node, IbHca, 0, vmstate_ib_node, IbNode),
        VMSTATE_STRUCT(node, IbHca, 0, vmstate_ib_egress, IbNode),
        VMSTATE_UINT32(member_count, IbHca),
        VMSTATE_VALIDATE("multicast attachments", member_count_valid),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT32(members, IbHca, member_count,
                                             vmstate_member, IbMember),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_address = {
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

static const VMStateDescription vmstate_path = {
    .name = "ib-path",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(address, IbPath, 0, vmstate_address, IbAddress),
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

static const VMStateDescription vmstate_sge = {
    .name = "ib-sge",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(va, IbSge),
        VMSTATE_UINT32(key, IbSge),
        VMSTATE_UINT32(length, IbSge),
        VMSTATE_END_OF_LIST()
    },
};

static bool request_valid(void *opaque, int version_id)
{
    const IbWorkRequest *req = opaque;

    return req->opcode < IB_WR_OPCODE_COUNT &&
           ib_wc_status_completes(req->status) && req->address.sl <= 15 &&
           req->dest_qp <= IB_24_BITS;
}

static const VMStateDescription vmstate_request = {
    .name = "ib-request",
    .fields = (const VMStateField[]) {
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
        VMSTATE_STRUCT(address, IbWorkRequest, 0, vmstate_address, IbAddress),
        VMSTATE_UINT32(dest_qp, IbWorkRequest),
        VMSTATE_UINT32(qkey, IbWorkRequest),
        VMSTATE_UINT16(pkey_index, IbWorkRequest),
        VMSTATE_UINT64(psn, IbWorkRequest),
        VMSTATE_UINT32(packets, IbWorkRequest),
        VMSTATE_VALIDATE("request", request_valid),
        VMSTATE_END_OF_LIST()
    },
};

static int save_request(QEMUFile *f, IbWorkRequest *req)
{
    int ret;

    qemu_put_byte(f, req->sge_count);
    ret = vmstate_save_state(f, &vmstate_request, req, NULL);
    for (unsigned i = 0; !ret && i < req->sge_count; i++) {
        ret = vmstate_save_state(f, &vmstate_sge, &req->sge[i], NULL);
    }
    return ret;
}

static IbWorkRequest *load_request(QEMUFile *f, const IbQp *qp)
{
    g_autofree IbWorkRequest *req = ib_wr_new(qemu_get_byte(f));
    int ret = vmstate_load_state(f, &vmstate_request, req, 0);

    for (unsigned i = 0; !ret && i < req->sge_count; i++) {
        ret = vmstate_load_state(f, &vmstate_sge, &req->sge[i], 0);
    }
    return ret || req->sge_count > qp->hca->profile->max_sge ?
           NULL : g_steal_pointer(&req);
}

/* QEMU's list types neither cap a list nor size its elements one by one. */
static int put_requests(QEMUFile *f, void *opaque, size_t size,
                        const VMStateField *field, JSONWriter *vmdesc)
{
    IbQp *qp = opaque;
    IbWorkRequest *req;
    int ret = 0;

    qemu_put_be32(f, qp->requester.count);
    QTAILQ_FOREACH(req, &qp->requester.requests, link) {
        ret = ret ?: save_request(f, req);
    }
    req = qp->responder.receive;
    qemu_put_byte(f, req != NULL);
    return ret ?: req ? save_request(f, req) : 0;
}

static int get_requests(QEMUFile *f, void *opaque, size_t size,
                        const VMStateField *field)
{
    IbQp *qp = opaque;
    uint32_t count = qemu_get_be32(f);

    if (count > qp->hca->profile->max_in_flight) {
        return -EINVAL;
    }
    while (qp->requester.count < count) {
        IbWorkRequest *req = load_request(f, qp);

        if (!req) {
            return -EINVAL;
        }
        QTAILQ_INSERT_TAIL(&qp->requester.requests, req, link);
        qp->requester.count++;
    }
    if (qemu_get_byte(f)) {
        qp->responder.receive = load_request(f, qp);
        return qp->responder.receive ? 0 : -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_reply = {
    .name = "ib-reply",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(source, IbReply, 0, vmstate_sge, IbSge),
        VMSTATE_UINT64(original, IbReply),
        VMSTATE_UINT32(psn, IbReply),
        VMSTATE_UINT32(msn, IbReply),
        VMSTATE_UINT32(packets, IbReply),
        VMSTATE_UINT32(first, IbReply),
        VMSTATE_UINT32(next, IbReply),
        VMSTATE_UINT32(end, IbReply),
        VMSTATE_BOOL(atomic, IbReply),
        VMSTATE_BOOL(owed, IbReply),
        VMSTATE_END_OF_LIST()
    },
};

/* A request that never had a packet to send takes no PSN. */
static bool request_fits(const IbQp *qp, const IbWorkRequest *req)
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

static bool requester_valid(IbQp *qp)
{
    IbRequester *rq = &qp->requester;
    IbWorkRequest *req, *first = QTAILQ_FIRST(&rq->requests);
    uint64_t end = first ? first->psn : rq->acked_psn;

    QTAILQ_FOREACH(req, &rq->requests, link) {
        bool started = req->psn < rq->new_psn;

        /* Only the newest request can still be waiting to start. */
        if (req->psn != end || !request_fits(qp, req) ||
            (started ? !req->packets : QTAILQ_NEXT(req, link) != NULL)) {
            return false;
        }
        end += req->packets;
        rq->reads += started && ib_wr_is_read(req);
        if (!rq->current && (rq->send_psn < end || !req->packets)) {
            rq->current = req;
        }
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

static bool responder_valid(const IbQp *qp)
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

/* Derive what was not saved, or say what cannot be right. */
static const char *ib_qp_check_load(IbQp *qp)
{
    const char *error;

    if (qp->service != IB_RC && qp->service != IB_UC && qp->service != IB_UD) {
        return "no such service";
    }
    error = ib_qp_attr_error(qp, &qp->attr);
    if (error || qp->pending_error >= IB_WC_STATUS_COUNT) {
        return error ?: "no such fault";
    }
    /* In ERR, requests are only ever flushed. */
    if (qp->attr.state == IB_QP_ERR) {
        return NULL;
    }
    if (!ib_qp_has_been_rts(qp->attr.state) &&
        (qp->requester.count || qp->requester.deadline)) {
        return "requests under way before RTS";
    }
    return !requester_valid(qp) ? "its requests do not fit its PSNs" :
           !responder_valid(qp) ? "an impossible reply" : NULL;
}

static int qp_post_load(void *opaque, int version_id)
{
    IbQp *qp = opaque;
    const char *error = ib_qp_check_load(qp);

    if (error) {
        error_report("QP %" PRIu32 " cannot be loaded: %s", qp->number, error);
        return -EINVAL;
    }
    ib_work_schedule(&qp->work);
    return 0;
}

const VMStateDescription vmstate_ib_qp = {
    .name = "ib-qp",
    .post_load = qp_post_load,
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
        VMSTATE_STRUCT(attr.path, IbQp, 0, vmstate_path, IbPath),
        VMSTATE_STRUCT(attr.alternate, IbQp, 0, vmstate_path, IbPath),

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
        VMSTATE_STRUCT(responder.target, IbQp, 0, vmstate_sge, IbSge),
        VMSTATE_UINT32(responder.msn, IbQp),
        {
            .name = "replies",
            .vmsd = &vmstate_reply,
            .size = sizeof(IbReply),
            .num_offset = vmstate_offset_value(IbQp, reply_count, uint8_t),
            .offset = vmstate_offset_pointer(IbQp, replies, IbReply),
            .flags = VMS_POINTER | VMS_VARRAY_UINT8 | VMS_STRUCT,
        },
        VMSTATE_BOOL(responder.ack_due, IbQp),
        VMSTATE_BOOL(responder.nak_sent, IbQp),
        VMSTATE_UINT8(responder.syndrome, IbQp),
        VMSTATE_UINT8(responder.failure, IbQp),
        {
            .name = "requests",
            .info = &(const VMStateInfo) { "ib-requests", get_requests,
                                           put_requests },
            .size = sizeof(IbQp),
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
