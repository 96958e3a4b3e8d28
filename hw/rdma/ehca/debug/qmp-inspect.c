/*
 * The QMP commands that look into an adapter's resources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ehca/codes.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/ring.h"
#include "hw/rdma/ehca/source.h"
#include "hw/rdma/ehca/table.h"
#include "hw/rdma/ehca/wqe.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "hw/rdma/ib/vmstate.h"
#include "debug.h"

#define MAX_ENTRIES 256

static EhcaRingInfo *ehca_describe_ring(const EhcaRing *ring)
{
    EhcaRingInfo *info;

    if (!ring->slots) {
        return NULL;
    }
    info = g_new(EhcaRingInfo, 1);
    *info = (EhcaRingInfo) {
        .slots = ring->slots,
        .entry_size = ring->entry_size,
        .head = ring->head,
        .toggle = ring->toggle,
        .pages = ring->pages.count,
        .pages_needed = ring->pages.needed,
    };
    return info;
}

static EhcaConnectionInfo *ehca_describe_connection(const EhcaQp *qp)
{
    const IbQp *ib = &qp->ib;
    const IbRequester *rq = &ib->requester;
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    EhcaConnectionInfo *info;

    if (ib->service == IB_UD || !ib->attr.mtu || ehca_qp_is_srq(qp)) {
        return NULL;
    }
    info = g_new(EhcaConnectionInfo, 1);
    *info = (EhcaConnectionInfo) {
        .dest_lid = ib->attr.path.address.dlid,
        .dest_qp = ib->attr.dest_qp,
        .mtu = ib_mtu_bytes(ib->attr.mtu),
        .send_psn = rq->send_psn & IB_24_BITS,
        .acked_psn = rq->acked_psn & IB_24_BITS,
        .receive_psn = ib->attr.receive_psn,
        .in_flight = rq->count,
        .retries = rq->retries,
        .rnr_retries = rq->rnr_retries,
        .has_ack_timer = rq->deadline && !rq->rnr_wait,
        .ack_timer = rq->deadline - now,
        .has_rnr_timer = rq->deadline && rq->rnr_wait,
        .rnr_timer = rq->deadline - now,
    };
    return info;
}

static const EhcaQpState qp_states[IB_QP_STATE_COUNT] = {
    [IB_QP_RESET] = EHCA_QP_STATE_RESET,
    [IB_QP_INIT] = EHCA_QP_STATE_INIT,
    [IB_QP_RTR] = EHCA_QP_STATE_RTR,
    [IB_QP_RTS] = EHCA_QP_STATE_RTS,
    [IB_QP_SQD] = EHCA_QP_STATE_SQD,
    [IB_QP_SQE] = EHCA_QP_STATE_SQE,
    [IB_QP_ERR] = EHCA_QP_STATE_ERR,
};

static EhcaInfo *ehca_describe_adapter(EhcaState *s)
{
    EhcaInfo *info = g_new0(EhcaInfo, 1);

    info->adapter = ib_debug_name(ehca_ib_debug(s));
    info->model = s->model;
    info->guid = s->guid;
    info->handle = ehca_adapter_handle(s);
    info->resources = g_new(EhcaResourceCounts, 1);
    *info->resources = (EhcaResourceCounts) {
        .eq = s->tables[EHCA_EQ].count,
        .cq = s->tables[EHCA_CQ].count,
        .qp = s->tables[EHCA_QP].count,
        .mr = s->tables[EHCA_MR].count,
        .mw = s->tables[EHCA_MW].count,
        .mcast_attach = s->hca.member_count,
        .pages = s->pages,
        .memory = s->reserved,
    };
    for (uint8_t number = s->port_count; number >= 1; number--) {
        EhcaPortInfo *port = g_new0(EhcaPortInfo, 1);

        port->port = number;
        port->link = s->ports[number - 1].cable;
        port->state = ib_qmp_port_state(ehca_port_state(s, number));
        port->lid = ib_node_port(&s->hca.node, number)->lid;
        QAPI_LIST_PREPEND(info->ports, port);
    }
    return info;
}

EhcaInfoList *qmp_query_ehca(Error **errp)
{
    EhcaInfoList *list = NULL, **tail = &list;

    if (!ib_vmstate_check_idle(errp)) {
        return NULL;
    }
    for (unsigned i = 0; ehca_adapter(i); i++) {
        QAPI_LIST_APPEND(tail, ehca_describe_adapter(ehca_adapter(i)));
    }
    return list;
}

EhcaQpInfoList *qmp_query_ehca_qps(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaQpInfoList *list = NULL, **tail = &list;
    EhcaQp *qp;

    if (!s) {
        return NULL;
    }
    count = has_count ? count : UINT32_MAX;
    EHCA_FOR_SOME(qp, s, EHCA_QP, has_first ? first : 0, count) {
        EhcaQpInfo *info = g_new(EhcaQpInfo, 1);
        int special = ehca_qp_special(s, qp);

        *info = (EhcaQpInfo) {
            .qp = qp->res.number,
            .handle = qp->res.handle,
            .token = qp->token,
            .type = ehca_qp_is_srq(qp) ? EHCA_QP_TYPE_SRQ :
                    qp->ib.service == IB_RC ? EHCA_QP_TYPE_RC :
                    qp->ib.service == IB_UC ? EHCA_QP_TYPE_UC : EHCA_QP_TYPE_UD,
            .state = qp_states[qp->ib.attr.state],
            .port = qp->ib.attr.path.port,
            .has_special = special >= 0,
            .special = special,
            .sq_posted = qp->sq.posted,
            .rq_posted = qp->rq.posted + (qp->ib.responder.receive != NULL),
            .pd = qp->pd,
            .send_cq = qp->sq.cq,
            .receive_cq = qp->rq.cq,
            .has_srq = qp->srq,
            .srq = qp->srq,
            .error = qp->error ? g_strdup(ib_wc_status_name(qp->error)) : NULL,
            .sq = ehca_describe_ring(&qp->sq.ring),
            .rq = ehca_describe_ring(&qp->rq.ring),
            .connection = ehca_describe_connection(qp),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

EhcaCqInfoList *qmp_query_ehca_cqs(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaCqInfoList *list = NULL, **tail = &list;
    EhcaCq *cq;

    if (!s) {
        return NULL;
    }
    count = has_count ? count : UINT32_MAX;
    EHCA_FOR_SOME(cq, s, EHCA_CQ, has_first ? first : 0, count) {
        EhcaCqInfo *info = g_new(EhcaCqInfo, 1);

        *info = (EhcaCqInfo) {
            .cq = cq->res.number,
            .handle = cq->res.handle,
            .token = cq->token,
            .entries = cq->ring.slots,
            .used = cq->used,
            .error = cq->error,
            .armed_next = cq->armed_next,
            .armed_solicited = cq->armed_solicited,
            .event_pending = cq->event_pending,
            .event_held = cq->event_held,
            .ring = ehca_describe_ring(&cq->ring),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

EhcaEqInfoList *qmp_query_ehca_eqs(const char *adapter, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaEqInfoList *list = NULL, **tail = &list;
    EhcaEq *eq;

    if (!s) {
        return NULL;
    }
    EHCA_FOREACH(eq, s, EHCA_EQ) {
        EhcaEqInfo *info = g_new(EhcaEqInfo, 1);

        *info = (EhcaEqInfo) {
            .eq = eq->res.number,
            .handle = eq->res.handle,
            .notification = eq->notification,
            .irq = eq->irq,
            .has_source = s->events == EHCA_EVENT_MODE_LATCHED,
            .source = ehca_source_state(eq),
            .ring = ehca_describe_ring(&eq->ring),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

EhcaMrInfoList *qmp_query_ehca_mrs(const char *adapter, bool has_first,
                                   uint32_t first, bool has_count,
                                   uint32_t count, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaMrInfoList *list = NULL, **tail = &list;
    EhcaMr *mr;

    if (!s) {
        return NULL;
    }
    count = has_count ? count : UINT32_MAX;
    EHCA_FOR_SOME(mr, s, EHCA_MR, has_first ? first : 0, count) {
        const EhcaPageList *page_list = ehca_mr_page_list(s, mr);
        EhcaMrInfo *info = g_new(EhcaMrInfo, 1);

        *info = (EhcaMrInfo) {
            .mr = mr->res.number,
            .handle = mr->res.handle,
            .start = mr->start,
            .length = mr->length,
            .access = mr->access,
            .pd = mr->pd,
            .lkey = mr->lkey,
            .rkey = mr->rkey,
            .page_size = BIT(EHCA_PAGE_CODE_SHIFT(page_list->page_code)),
            .pages = page_list->pages.count,
            .pages_needed = page_list->pages.needed,
            .shared = page_list->res.users > 1,
            .windows = mr->res.users,
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

static EhcaSgeInfoList *ehca_describe_sges(const IbWorkRequest *req)
{
    EhcaSgeInfoList *list = NULL;

    for (int i = req->sge_count - 1; i >= 0; i--) {
        EhcaSgeInfo *info = g_new(EhcaSgeInfo, 1);

        *info = (EhcaSgeInfo) { req->sge[i].va, req->sge[i].key,
                                req->sge[i].length };
        QAPI_LIST_PREPEND(list, info);
    }
    return list;
}

static void ehca_describe_wqe(EhcaQp *qp, const EhcaWq *wq, uint32_t past_head,
                              EhcaWqeInfo *info)
{
    const char *flaw = NULL;
    g_autofree IbWorkRequest *req = ehca_read_wqe(qp, wq, past_head, &flaw);
    bool send = wq == &qp->sq, ud = qp->ib.service == IB_UD;

    *info = (EhcaWqeInfo) {
        .posted = past_head < wq->posted,
        .id = req->id,
        .verb = g_strdup(ib_wr_opcode_name(req->opcode)),
        .signalled = req->signalled,
        .sges = ehca_describe_sges(req),
        .flaw = g_strdup(req->status == IB_WC_PURGED ? "purged" : flaw),
        .has_dest_lid = send && ud,
        .dest_lid = req->address.dlid,
        .has_dest_qp = send && ud,
        .dest_qp = req->dest_qp,
        .has_remote_address = send && req->opcode != IB_WR_SEND,
        .remote_address = req->remote_va,
        .has_rkey = send && req->opcode != IB_WR_SEND,
        .rkey = req->rkey,
    };
}

static void ehca_describe_cqe(uint64_t address, EhcaCqeInfo *info)
{
    EhcaCqe cqe = { };

    ehca_dma_read(address, &cqe, sizeof(cqe));
    *info = (EhcaCqeInfo) {
        .toggle = cqe.toggle & EHCA_CQE_TOGGLE,
        .id = be64_to_cpu(cqe.id),
        .verb = g_strdup(ehca_optype_name(cqe.optype)),
        .status = g_strdup(ehca_status_name(be32_to_cpu(cqe.status))),
        .length = be32_to_cpu(cqe.length),
        .qp = be32_to_cpu(cqe.qp),
        .token = be32_to_cpu(cqe.token),
    };
}

static void ehca_describe_eqe(uint64_t address, EhcaEqeInfo *info)
{
    uint64_t eqe = 0;
    EhcaEvent event;

    ehca_dma_read(address, &eqe, sizeof(eqe));
    eqe = be64_to_cpu(eqe);
    event = ehca_event_of(eqe);
    *info = (EhcaEqeInfo) {
        .toggle = FIELD_EX64(eqe, EQE, TOGGLE),
        .has_event = event != EHCA_EVENT__MAX,
        .event = event,
        .raw = eqe,
    };
    if (info->has_event) {
        info->subject = ehca_event_subject(event) == EHCA_SUBJECT_PORT ?
                        FIELD_EX64(eqe, NEQE, PORT) :
                        FIELD_EX64(eqe, EQE, NUMBER);
    }
}

EhcaEntryInfoList *qmp_query_ehca_ring(const char *adapter, EhcaRingKind kind,
                                       uint32_t number, bool has_first,
                                       uint32_t first, bool has_count,
                                       uint32_t count, Error **errp)
{
    EhcaKind owner = kind == EHCA_RING_KIND_EQ ? EHCA_EQ :
                     kind == EHCA_RING_KIND_CQ ? EHCA_CQ : EHCA_QP;
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaEntryInfoList *list = NULL, **tail = &list;
    EhcaResource *res;
    EhcaRing *ring;

    if (!s) {
        return NULL;
    }
    res = ehca_find(s, owner, number);
    ring = res ? ehca_ring_of(res, kind == EHCA_RING_KIND_RQ) : NULL;
    if (!ring || !ring->slots || !ehca_pages_registered(&ring->pages)) {
        error_setg(errp, "%s %u %s", ehca_kind_name(owner), number,
                   !ring       ? "does not exist" :
                   ring->slots ? "has pages that are not registered" :
                                 "has no such queue");
        return NULL;
    }
    if ((has_first && first >= ring->slots) ||
        (has_count && count > MAX_ENTRIES)) {
        error_setg(errp, "'first' can be up to %u, and 'count' up to %d",
                   ring->slots - 1, MAX_ENTRIES);
        return NULL;
    }
    count = MIN(has_count ? count : 8, ring->slots);
    if (!has_first) {
        first = ring->head + (owner == EHCA_QP ? 0 : ring->slots - count);
    }

    for (uint32_t i = 0; i < count; i++) {
        EhcaEntryInfo *info = g_new0(EhcaEntryInfo, 1);
        uint32_t past_head = (first + i + ring->slots - ring->head) %
                             ring->slots;

        info->ring = kind;
        info->slot = (first + i) % ring->slots;
        info->address = ehca_ring_address(ring, past_head);
        if (owner == EHCA_EQ) {
            ehca_describe_eqe(info->address, &info->u.eq);
        } else if (owner == EHCA_CQ) {
            ehca_describe_cqe(info->address, &info->u.cq);
        } else {
            ehca_describe_wqe(container_of(res, EhcaQp, res),
                              container_of(ring, EhcaWq, ring), past_head,
                              kind == EHCA_RING_KIND_SQ ? &info->u.sq :
                                                          &info->u.rq);
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}
