/*
 * The QMP commands of qapi/infiniband.json that serve any node
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-core.h"
#include "hw/rdma/debug/qmp.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qobject/qjson.h"
#include "qobject/qdict.h"
#include "hw/rdma/ib/vmstate.h"

static const IbCommandWatcher *watcher;

void ib_qmp_watch(const IbCommandWatcher *new_watcher)
{
    watcher = new_watcher;
}

static void ib_qmp_begin(void)
{
    if (watcher) {
        watcher->begin();
    }
}

static void ib_qmp_end(IbDebug *debug, const char *command, QDict *arguments)
{
    if (watcher) {
        watcher->end(debug, command, arguments);
    } else {
        qobject_unref(arguments);
    }
}

IbDebug *ib_qmp_node(const char *name, Error **errp)
{
    IbDebug *debug;

    if (!ib_vmstate_check_idle(errp)) {
        return NULL;
    }
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        if (ib_debug_is_named(debug, name)) {
            return debug;
        }
    }
    error_setg(errp, "No InfiniBand node is called '%s'; query-ib-nodes lists "
               "them", name);
    return NULL;
}

bool ib_qmp_require_adapter(const char *type, Error **errp)
{
    if (!ib_vmstate_check_idle(errp)) {
        return false;
    }
    if (!ib_debug_adapter(type, 0)) {
        error_setg(errp, "The machine has no %s adapter", type);
        return false;
    }
    return true;
}

IbDebug *ib_qmp_adapter(const char *type, const char *name, Error **errp)
{
    IbDebug *debug;

    if (!ib_qmp_require_adapter(type, errp)) {
        return NULL;
    }
    if (!name && ib_debug_adapter(type, 1)) {
        error_setg(errp, "The machine has several adapters, so 'adapter' is "
                   "needed; query-%s lists them", type);
        return NULL;
    }
    for (unsigned i = 0; (debug = ib_debug_adapter(type, i)); i++) {
        if (!name || ib_debug_is_named(debug, name)) {
            return debug;
        }
    }
    error_setg(errp, "No %s adapter is called '%s'; query-%s lists them", type,
               name, type);
    return NULL;
}

bool ib_qmp_check_port(const IbDebug *debug, uint8_t port, Error **errp)
{
    if (port < 1 || port > debug->node->port_count) {
        error_setg(errp, "The %s has no port %u", ib_debug_noun(debug), port);
        return false;
    }
    return true;
}

uint64List *ib_qmp_stack(const IbStack *stack)
{
    uint64List *list = NULL, **tail = &list;

    for (unsigned i = 0; stack && i < stack->depth; i++) {
        QAPI_LIST_APPEND(tail, stack->frames[i]);
    }
    return list;
}

IbLogicalState ib_qmp_port_state(IbPortState state)
{
    static const IbLogicalState states[] = {
        [IB_PORT_DOWN] = IB_LOGICAL_STATE_DOWN,
        [IB_PORT_INIT] = IB_LOGICAL_STATE_INIT,
        [IB_PORT_ARMED] = IB_LOGICAL_STATE_ARMED,
        [IB_PORT_ACTIVE] = IB_LOGICAL_STATE_ACTIVE,
    };

    return states[state];
}

static IbPortSummary *ib_qmp_port(IbDebug *debug, const IbPort *port)
{
    const IbPort *peer = port->peer;
    IbPortSummary *info = g_new(IbPortSummary, 1);

    *info = (IbPortSummary) {
        .port = port->number,
        .link = ib_debug_has_cable(debug, port->number),
        .state = ib_qmp_port_state(port->state),
        .lid = debug->ops->lid ? debug->ops->lid(port) : port->lid,
        .peer = peer ? ib_debug_name(peer->node->hooks.debug) : NULL,
        .has_peer_port = peer,
        .peer_port = peer ? peer->number : 0,
    };
    return info;
}

IbNodeSummaryList *qmp_query_ib_nodes(Error **errp)
{
    IbNodeSummaryList *list = NULL, **tail = &list;
    IbDebug *debug;

    if (!ib_vmstate_check_idle(errp)) {
        return NULL;
    }
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        const IbNode *node = debug->node;
        IbNodeSummary *info = g_new(IbNodeSummary, 1);

        *info = (IbNodeSummary) {
            .node = ib_debug_name(debug),
            .type = g_strdup(object_get_typename(OBJECT(debug->owner))),
            .guid = node->guid,
        };
        for (int slot = node->port_slots - 1; slot >= 0; slot--) {
            QAPI_LIST_PREPEND(info->ports,
                              ib_qmp_port(debug, &node->ports[slot]));
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

void ib_qmp_set_link(IbDebug *debug, uint8_t port, bool up, Error **errp)
{
    if (ib_qmp_check_port(debug, port, errp)) {
        ib_qmp_begin();
        ib_faults_cancel_flap(debug, port);
        ib_debug_set_cable(debug, port, up);
        ib_qmp_end(debug, "set-link",
                   qdict_from_jsonf_nofail("{'port': %d, 'up': %i}", port, up));
    }
}

void qmp_ib_set_link(const char *node, uint8_t port, bool up, Error **errp)
{
    IbDebug *debug = ib_qmp_node(node, errp);

    if (debug) {
        ib_qmp_set_link(debug, port, up, errp);
    }
}

static char *ib_qmp_opcode_name(uint8_t opcode)
{
    if (!ib_opcode_flags(opcode)) {
        return g_strdup_printf("0x%02x", opcode);
    }
    return g_strjoin("-", ib_service_name(IB_OPCODE_SERVICE(opcode)),
                     ib_operation_name(opcode), NULL);
}

static void ib_qmp_add_cause(IbCauseCountList **list, const char *name,
                             uint64_t count)
{
    if (count) {
        IbCauseCount *entry = g_new(IbCauseCount, 1);

        *entry = (IbCauseCount) { .cause = g_strdup(name), .count = count };
        QAPI_LIST_PREPEND(*list, entry);
    }
}

static IbTrafficCounts *ib_qmp_traffic(const IbTraffic *traffic)
{
    IbTrafficCounts *info = g_new0(IbTrafficCounts, 1);

    for (int opcode = IB_OPCODE_COUNT - 1; opcode >= 0; opcode--) {
        if (traffic->packets[opcode]) {
            IbOpcodeCount *entry = g_new(IbOpcodeCount, 1);

            entry->opcode = ib_qmp_opcode_name(opcode);
            entry->packets = traffic->packets[opcode];
            entry->bytes = traffic->bytes[opcode];
            QAPI_LIST_PREPEND(info->opcodes, entry);
        }
    }
    for (int nak = IB_NAK_COUNT - 1; nak >= 0; nak--) {
        ib_qmp_add_cause(&info->naks, ib_nak_name(nak), traffic->naks[nak]);
    }
    return info;
}

IbPortCountersList *ib_qmp_counters(const IbDebug *debug)
{
    IbPortCountersList *list = NULL, **tail = &list;

    for (unsigned slot = 0; slot < debug->node->port_slots; slot++) {
        const IbPort *port = &debug->node->ports[slot];
        const IbCounters *counts = &port->counters;
        IbPortCounters *info = g_new(IbPortCounters, 1);

        *info = (IbPortCounters) {
            .port = port->number,
            .sent = ib_qmp_traffic(&counts->sent),
            .received = ib_qmp_traffic(&counts->received),
            .resends = counts->resends,
            .timeouts = counts->timeouts,
        };
        for (int cause = IB_DROP_COUNT - 1; cause >= 0; cause--) {
            ib_qmp_add_cause(&info->drops, ib_drop_name(cause),
                             counts->drops[cause]);
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

IbPortCountersList *qmp_query_ib_counters(const char *node, Error **errp)
{
    const IbDebug *debug = ib_qmp_node(node, errp);

    return debug ? ib_qmp_counters(debug) : NULL;
}

static IbFaultInfo *ib_qmp_fault(const IbFault *fault)
{
    IbFaultInfo *info = g_new(IbFaultInfo, 1);

    *info = (IbFaultInfo) {
        .id = fault->id,
        .spec = g_strdup(fault->spec),
        .matches = fault->matches,
        .hits = fault->hits,
    };
    return info;
}

IbFaultInfo *ib_qmp_add_fault(IbDebug *debug, const char *spec, Error **errp)
{
    const IbFault *fault;

    ib_qmp_begin();
    fault = ib_fault_add(debug, spec, errp);
    if (!fault) {
        if (watcher) {
            watcher->cancel();
        }
        return NULL;
    }
    ib_qmp_end(debug, "add-fault",
               qdict_from_jsonf_nofail("{'spec': %s}", spec));
    return ib_qmp_fault(fault);
}

static void ib_spec_add(GString *spec, const char *name, bool given,
                        uint64_t value, const char *unit)
{
    if (given) {
        g_string_append_printf(spec, ",%s=%" PRIu64 "%s", name, value, unit);
    }
}

static void ib_spec_add_occurrences(GString *spec, const IbFaultOccurrences *o)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    ib_spec_add(spec, "nth", o->has_nth, o->nth, "");
    ib_spec_add(spec, "count", o->has_count, o->count, "");
    if (o->has_probability) {
        g_string_append_printf(spec, ",probability=%s",
                               g_ascii_formatd(number, sizeof(number), "%.10g",
                                               o->probability));
    }
}

/*
 * Faults are listed, saved and recorded in the short syntax.  A typed fault is
 * therefore translated to it, and one parser checks both forms.
 */
static GString *ib_spec_of(IbFaultOptions *options)
{
    IbPacketFaultOptions *packet = &options->u.packet;
    IbLinkFaultOptions *link = &options->u.link;
    GString *spec = g_string_new(NULL);

    switch (options->type) {
    case IB_FAULT_TYPE_PACKET:
        g_string_printf(spec, "packet=%s",
                        IbPacketFaultAction_str(packet->action));
        if (packet->has_traffic) {
            g_string_append_printf(spec, ",traffic=%s",
                                   IbFaultTraffic_str(packet->traffic));
        }
        ib_spec_add(spec, "port", packet->has_port, packet->port, "");
        ib_spec_add(spec, "qp", packet->has_qp, packet->qp, "");
        ib_spec_add(spec, "opcode", packet->has_opcode, packet->opcode, "");
        ib_spec_add(spec, "delay", packet->has_delay, packet->delay, "ns");
        ib_spec_add_occurrences(spec, qapi_IbPacketFaultOptions_base(packet));
        break;
    case IB_FAULT_TYPE_LINK:
        g_string_printf(spec, "link=%s", IbLinkFaultAction_str(link->action));
        ib_spec_add(spec, "port", link->has_port, link->port, "");
        ib_spec_add(spec, "delay", link->has_delay, link->delay, "ns");
        ib_spec_add(spec, "after", link->has_after, link->after, "ns");
        ib_spec_add(spec, "every", link->has_every, link->every, "ns");
        ib_spec_add_occurrences(spec, qapi_IbLinkFaultOptions_base(link));
        break;
    default:
        g_string_assign(spec, options->u.spec.spec);
    }
    return spec;
}

IbFaultInfo *qmp_ib_add_fault(IbFaultOptions *options, Error **errp)
{
    IbDebug *debug = ib_qmp_node(options->node, errp);
    g_autoptr(GString) spec = ib_spec_of(options);

    return debug ? ib_qmp_add_fault(debug, spec->str, errp) : NULL;
}

IbFaultInfo *ib_qmp_remove_fault(IbDebug *debug, uint32_t id, Error **errp)
{
    IbFault *fault = ib_fault_find(debug, id);
    IbFaultInfo *info;

    if (!fault) {
        error_setg(errp, "The %s has no fault %u", ib_debug_noun(debug), id);
        return NULL;
    }
    info = ib_qmp_fault(fault);
    ib_qmp_begin();
    ib_fault_remove(fault);
    ib_qmp_end(debug, "remove-fault",
               qdict_from_jsonf_nofail("{'id': %u}", id));
    return info;
}

IbFaultInfo *qmp_ib_remove_fault(const char *node, uint32_t id, Error **errp)
{
    IbDebug *debug = ib_qmp_node(node, errp);

    return debug ? ib_qmp_remove_fault(debug, id, errp) : NULL;
}

IbFaultInfoList *ib_qmp_faults(const IbDebug *debug)
{
    IbFaultInfoList *list = NULL, **tail = &list;

    for (uint32_t i = 0; i < debug->faults.count; i++) {
        QAPI_LIST_APPEND(tail, ib_qmp_fault(debug->faults.list[i]));
    }
    return list;
}

IbFaultInfoList *qmp_query_ib_faults(const char *node, Error **errp)
{
    const IbDebug *debug = ib_qmp_node(node, errp);

    return debug ? ib_qmp_faults(debug) : NULL;
}

IbHistoryInfoList *ib_qmp_history(const IbDebug *debug, uint32_t count)
{
    IbHistoryInfoList *list = NULL;

    count = MIN(count, IB_HISTORY_SIZE);
    for (uint32_t age = 1; age <= count && age <= debug->history_count; age++) {
        const IbHistoryEntry *entry =
            &debug->history[(debug->history_count - age) % IB_HISTORY_SIZE];
        IbHistoryInfo *info = g_new(IbHistoryInfo, 1);

        *info = (IbHistoryInfo) {
            .time = entry->time,
            .kind = g_strdup(entry->kind->name),
            .name = g_strdup(entry->name),
            .result = g_strdup(entry->result),
            .subject = entry->subject,
            .value = entry->value,
            .text = entry->kind->text(debug, entry),
        };
        QAPI_LIST_PREPEND(list, info);
    }
    return list;
}

IbHistoryInfoList *qmp_query_ib_history(const char *node, bool has_count,
                                        uint32_t count, Error **errp)
{
    const IbDebug *debug = ib_qmp_node(node, errp);

    return debug ? ib_qmp_history(debug, has_count ? count : UINT32_MAX) : NULL;
}

IbRuleInfoList *qmp_query_ib_reports(const char *node, Error **errp)
{
    const IbDebug *debug = ib_qmp_node(node, errp);
    IbRuleInfoList *list = NULL, **tail = &list;

    for (unsigned i = 0; debug && i < debug->tallies->len; i++) {
        const IbRuleTally *tally = &g_array_index(debug->tallies, IbRuleTally,
                                                  i);
        IbRuleInfo *info = g_new(IbRuleInfo, 1);

        *info = (IbRuleInfo) {
            .rule = g_strdup(tally->rule->name),
            .count = tally->count,
            .message = g_strdup(tally->last_message),
        };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}
