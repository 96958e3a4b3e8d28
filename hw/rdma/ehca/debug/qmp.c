/*
 * The QMP command that injects events, and the ehca-* aliases of the commands
 * that any node has
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ehca/cq.h"
#include "hw/rdma/ehca/eq.h"
#include "hw/rdma/ehca/qp.h"
#include "hw/rdma/ehca/table.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "debug.h"

EhcaState *ehca_qmp_adapter(const char *name, Error **errp)
{
    IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, name, errp);

    return debug ? ehca_of_node(debug->node) : NULL;
}

static void ehca_qmp_inject_qp(EhcaState *s, EhcaEvent event, uint32_t number,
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

static void ehca_qmp_inject_cq(EhcaState *s, EhcaEvent event, uint32_t number,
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

static bool ehca_qmp_require_subject(EhcaEvent event, EhcaSubject subject,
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

    if (!s ||
        !ehca_qmp_require_subject(event, EHCA_SUBJECT_QP, "qp", has_qp, errp) ||
        !ehca_qmp_require_subject(event, EHCA_SUBJECT_CQ, "cq", has_cq, errp) ||
        !ehca_qmp_require_subject(event, EHCA_SUBJECT_PORT, "port", has_port,
                                  errp) ||
        (has_port && !ib_qmp_check_port(ehca_ib_debug(s), port, errp))) {
        return;
    }
    ehca_recorder_begin();
    if (has_qp) {
        ehca_qmp_inject_qp(s, event, qp, errp);
    } else if (has_cq) {
        ehca_qmp_inject_cq(s, event, cq, errp);
    } else if (!ehca_adapter_event(s, has_port ? port : 0, event)) {
        error_setg(errp, "The guest has no queue for event '%s'; is its "
                   "driver loaded?", EhcaEvent_str(event));
    }
    if (*errp) {
        ehca_recorder_cancel();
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
    IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    if (debug) {
        ib_qmp_set_link(debug, port, up, errp);
    }
}

IbFaultInfo *qmp_ehca_add_fault(const char *adapter, const char *spec,
                                Error **errp)
{
    IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    return debug ? ib_qmp_add_fault(debug, spec, errp) : NULL;
}

IbFaultInfo *qmp_ehca_remove_fault(const char *adapter, uint32_t id,
                                   Error **errp)
{
    IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    return debug ? ib_qmp_remove_fault(debug, id, errp) : NULL;
}

IbFaultInfoList *qmp_query_ehca_faults(const char *adapter, Error **errp)
{
    const IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    return debug ? ib_qmp_faults(debug) : NULL;
}

IbPortCountersList *qmp_query_ehca_counters(const char *adapter, Error **errp)
{
    const IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    return debug ? ib_qmp_counters(debug) : NULL;
}

IbHistoryInfoList *qmp_query_ehca_history(const char *adapter, bool has_count,
                                          uint32_t count, Error **errp)
{
    const IbDebug *debug = ib_qmp_adapter(TYPE_EHCA, adapter, errp);

    return debug ? ib_qmp_history(debug, has_count ? count : UINT32_MAX) : NULL;
}

IbCpuStackList *qmp_query_ehca_stacks(Error **errp)
{
    return ib_qmp_require_adapter(TYPE_EHCA, errp) ? ib_qmp_stacks() : NULL;
}
