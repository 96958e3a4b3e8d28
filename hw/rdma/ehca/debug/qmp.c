/*
 * The QMP commands of qapi/ehca.json
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/cq.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/port.h"
#include "hw/rdma/ehca/qp.h"
#include "hw/rdma/ehca/table.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"

QEMU_BUILD_BUG_ON((int)EHCA_QP_STATE__MAX != (int)IB_QP_STATE_COUNT ||
                  (int)EHCA_QP_STATE_SQE != (int)IB_QP_SQE);

char *ehca_adapter_name(EhcaState *s)
{
    return g_strdup(DEVICE(s)->id) ?: object_get_canonical_path(OBJECT(s));
}

EhcaState *ehca_qmp_adapter(const char *name, Error **errp)
{
    EhcaState *s;

    if (!ehca_adapter(0)) {
        error_setg(errp, "The machine has no ehca adapter");
        return NULL;
    }
    if (!name && ehca_adapter(1)) {
        error_setg(errp, "The machine has several adapters, so 'adapter' is "
                   "needed; query-ehca lists them");
        return NULL;
    }
    for (unsigned i = 0; (s = ehca_adapter(i)); i++) {
        g_autofree char *path = object_get_canonical_path(OBJECT(s));

        if (!name || !strcmp(name, path) || !g_strcmp0(name, DEVICE(s)->id)) {
            return s;
        }
    }
    error_setg(errp, "No ehca adapter is called '%s'; query-ehca lists them",
               name);
    return NULL;
}

static bool check_port(const EhcaState *s, uint8_t port, Error **errp)
{
    if (port < 1 || port > s->port_count) {
        error_setg(errp, "The adapter has no port %u", port);
        return false;
    }
    return true;
}

static EhcaInfo *describe_adapter(EhcaState *s)
{
    EhcaInfo *info = g_new0(EhcaInfo, 1);

    info->adapter = ehca_adapter_name(s);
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
        port->state = ehca_port_state(s, number) - IB_PORT_DOWN;
        port->lid = ib_node_port(&s->hca.node, number)->lid;
        QAPI_LIST_PREPEND(info->ports, port);
    }
    return info;
}

EhcaInfoList *qmp_query_ehca(Error **errp)
{
    EhcaInfoList *list = NULL, **tail = &list;

    for (unsigned i = 0; ehca_adapter(i); i++) {
        QAPI_LIST_APPEND(tail, describe_adapter(ehca_adapter(i)));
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
            .state = qp->ib.attr.state,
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

static void add_cause(EhcaCauseCountList **list, const char *name,
                      uint64_t count)
{
    if (count) {
        EhcaCauseCount *entry = g_new(EhcaCauseCount, 1);

        *entry = (EhcaCauseCount) { .cause = g_strdup(name), .count = count };
        QAPI_LIST_PREPEND(*list, entry);
    }
}

static EhcaTraffic *describe_traffic(const IbTraffic *traffic)
{
    EhcaTraffic *info = g_new0(EhcaTraffic, 1);

    for (int opcode = IB_OPCODE_COUNT - 1; opcode >= 0; opcode--) {
        if (traffic->packets[opcode]) {
            EhcaOpcodeCount *entry = g_new(EhcaOpcodeCount, 1);

            entry->opcode = g_strjoin("-",
                ib_service_name(IB_OPCODE_SERVICE(opcode)),
                ib_operation_name(opcode), NULL);
            entry->packets = traffic->packets[opcode];
            entry->bytes = traffic->bytes[opcode];
            QAPI_LIST_PREPEND(info->opcodes, entry);
        }
    }
    for (int nak = IB_NAK_COUNT - 1; nak >= 0; nak--) {
        add_cause(&info->naks, ib_nak_name(nak), traffic->naks[nak]);
    }
    return info;
}

EhcaCountersList *qmp_query_ehca_counters(const char *adapter, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    EhcaCountersList *list = NULL;

    for (uint8_t number = s ? s->port_count : 0; number >= 1; number--) {
        const IbPort *port = ib_node_port(&s->hca.node, number);
        const IbCounters *counts = &port->counters;
        EhcaCounters *info = g_new(EhcaCounters, 1);

        *info = (EhcaCounters) {
            .port = number,
            .sent = describe_traffic(&counts->sent),
            .received = describe_traffic(&counts->received),
            .resends = counts->resends,
            .timeouts = counts->timeouts,
        };
        for (int cause = IB_DROP_COUNT - 1; cause >= 0; cause--) {
            add_cause(&info->drops, ib_drop_name(cause), counts->drops[cause]);
        }
        QAPI_LIST_PREPEND(list, info);
    }
    return list;
}

static void inject_qp(EhcaState *s, EhcaEvent event, uint32_t number,
                      Error **errp)
{
    EhcaQp *qp = ehca_find(s, EHCA_QP, number);

    if (!qp) {
        error_setg(errp, "There is no QP %u; query-ehca-qps lists them",
                   number);
    } else if (event == EHCA_EVENT_SRQ_LIMIT && !ehca_qp_is_srq(qp)) {
        error_setg(errp, "QP %u is not a shared receive queue", number);
    } else {
        ehca_qp_inject(s, qp, event);
    }
}

static void inject_cq(EhcaState *s, EhcaEvent event, uint32_t number,
                      Error **errp)
{
    EhcaCq *cq = ehca_find(s, EHCA_CQ, number);

    if (!cq) {
        error_setg(errp, "There is no CQ %u; query-ehca-cqs lists them",
                   number);
    } else {
        ehca_cq_inject(s, cq, event);
    }
}

static bool check_subject(EhcaEvent event, EhcaSubject subject,
                          const char *name, bool given, Error **errp)
{
    if (given != (ehca_event_subject(event) == subject)) {
        error_setg(errp, "Event '%s' %s '%s'", EhcaEvent_str(event),
                   given ? "does not take" : "needs", name);
        return false;
    }
    return true;
}

void qmp_ehca_inject_event(const char *adapter, EhcaEvent event,
                           bool has_qp, uint32_t qp, bool has_cq, uint32_t cq,
                           bool has_port, uint8_t port, Error **errp)
{
    ERRP_GUARD();
    EhcaState *s = ehca_qmp_adapter(adapter, errp);
    QDict *arguments;

    if (!s || !check_subject(event, EHCA_SUBJECT_QP, "qp", has_qp, errp) ||
        !check_subject(event, EHCA_SUBJECT_CQ, "cq", has_cq, errp) ||
        !check_subject(event, EHCA_SUBJECT_PORT, "port", has_port, errp) ||
        (has_port && !check_port(s, port, errp))) {
        return;
    }
    ehca_recorder_begin();
    if (has_qp) {
        inject_qp(s, event, qp, errp);
    } else if (has_cq) {
        inject_cq(s, event, cq, errp);
    } else if (!ehca_adapter_event(s, has_port ? port : 0, event)) {
        error_setg(errp, "The guest has no queue for event '%s'; is its "
                   "driver loaded?", EhcaEvent_str(event));
    }
    if (*errp) {
        return;
    }
    arguments = qdict_from_jsonf_nofail("{'event': %s}", EhcaEvent_str(event));
    if (has_qp || has_cq || has_port) {
        qdict_put_int(arguments, has_qp ? "qp" : has_cq ? "cq" : "port",
                      has_qp ? qp : has_cq ? cq : port);
    }
    ehca_recorder_end_qmp(s, "ehca-inject-event", arguments);
}

void qmp_ehca_set_link(const char *adapter, uint8_t port, bool up, Error **errp)
{
    EhcaState *s = ehca_qmp_adapter(adapter, errp);

    if (s && check_port(s, port, errp)) {
        ehca_recorder_begin();
        ehca_port_set_cable(s, port, up);
        ehca_recorder_end_qmp(s, "ehca-set-link",
            qdict_from_jsonf_nofail("{'port': %d, 'up': %i}", port, up));
    }
}
