/*
 * The machine's nodes, each with its debugging tools
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-core.h"
#include "hw/rdma/debug/debug.h"
#include "hw/rdma/debug/timeline.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "system/system.h"

/* The IbDebug of each node.  No node can be unplugged. */
static GPtrArray *nodes;

IbDebug *ib_debug_node(unsigned index)
{
    return nodes && index < nodes->len ? nodes->pdata[index] : NULL;
}

IbDebug *ib_debug_adapter(const char *type, unsigned index)
{
    IbDebug *debug;

    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        if (object_dynamic_cast(OBJECT(debug->owner), type) && !index--) {
            break;
        }
    }
    return debug;
}

char *ib_debug_name(const IbDebug *debug)
{
    return g_strdup(debug->owner->id) ?:
           object_get_canonical_path(OBJECT(debug->owner));
}

bool ib_debug_is_named(const IbDebug *debug, const char *name)
{
    g_autofree char *path = object_get_canonical_path(OBJECT(debug->owner));

    return !g_strcmp0(name, path) || !g_strcmp0(name, debug->owner->id);
}

static void ib_debug_report_loop(IbPort *port, const IbPacket *pkt)
{
    static const IbRule rule = { "forwarding-loop" };
    g_autofree char *message = g_strdup_printf(
        "the forwarding tables have sent a packet for LID 0x%x back to this "
        "switch, at port %u", pkt->dlid, port->number);

    ib_report(port->node->hooks.debug, (IbReport) {
        .rule = &rule, .message = message, .subject = port->number,
    });
}

static char *ib_debug_state_text(const IbDebug *debug,
                                 const IbHistoryEntry *entry)
{
    return entry->value ?
           g_strdup_printf("state of port %u: %s, LID %" PRIu64, entry->subject,
                           entry->name, entry->value) :
           g_strdup_printf("state of port %u: %s", entry->subject, entry->name);
}

static char *ib_debug_drop_text(const IbDebug *debug,
                                const IbHistoryEntry *entry)
{
    return g_strdup_printf("packet for LID %" PRIu64 " dropped at port %u: %s",
                           entry->value, entry->subject, entry->name);
}

static void ib_debug_port_event(IbPort *port, IbPortEvent event,
                                const char *detail, const IbPacket *pkt)
{
    static const IbHistoryKind state = { "port-state", ib_debug_state_text };
    static const IbHistoryKind drop = { "drop", ib_debug_drop_text };
    IbDebug *debug = port->node->hooks.debug;

    if (event == IB_PORT_EVENT_LOOP) {
        ib_debug_report_loop(port, pkt);
        return;
    }
    if (ib_timeline_is_on()) {
        ib_timeline_port_event(port, event, detail, pkt);
    }
    if (!debug->ops->own_history) {
        ib_history_add(debug, (IbHistoryEntry) {
            .kind = event == IB_PORT_EVENT_DROP ? &drop : &state,
            .name = detail,
            .subject = port->number,
            .value = event == IB_PORT_EVENT_DROP ? pkt->dlid : port->lid,
        });
    }
}

void ib_debug_watch(IbDebug *debug)
{
    IbNodeHooks *hooks = &debug->node->hooks;

    if (ib_timeline_is_on() || !debug->ops->own_history) {
        hooks->event = ib_debug_port_event;
    }
    if (ib_timeline_is_on()) {
        hooks->packet = ib_timeline_packet;
        hooks->qp_state = ib_timeline_qp_state;
    }
}

/* A test whose fault never fired has not tested what its author thinks. */
static void ib_debug_report_hits(const IbDebug *debug)
{
    for (uint32_t i = 0; i < debug->faults.count; i++) {
        const IbFault *fault = debug->faults.list[i];
        g_autofree char *spec = ib_fault_make_visible(fault->spec);

        if (fault->hits) {
            info_report("%s: fault '%s' fired; hits: %" PRIu64 ", matches: %"
                        PRIu64, debug->label, spec, fault->hits,
                        fault->matches);
        } else {
            warn_report("%s: fault '%s' never fired; matches: %" PRIu64,
                        debug->label, spec, fault->matches);
        }
    }
}

static void ib_debug_exit(Notifier *notifier, void *data)
{
    IbDebug *debug;

    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        ib_debug_report_hits(debug);
        ib_capture_stop(&debug->capture);
    }
}

static char *ib_debug_label(IbNode *node, DeviceState *owner,
                            const IbDebugOps *ops)
{
    const char *type = object_get_typename(OBJECT(owner));

    if (ops && ops->label) {
        return ops->label(node);
    }
    return owner->id ? g_strdup_printf("%s '%s'", type, owner->id) :
                       g_strdup(type);
}

bool ib_debug_attach(IbNode *node, DeviceState *owner,
                     const IbDebugOptions *options, Error **errp)
{
    static Notifier at_exit = { .notify = ib_debug_exit };
    g_autofree char *label = ib_debug_label(node, owner, options->ops);
    IbDebug *debug = ib_debug_new(node, label, options->ops);

    node->seed = options->seed;
    if (!ib_faults_add_all(debug, options->faults ?: "", errp) ||
        (options->capture &&
         !ib_capture_start(&debug->capture, node, options->capture, errp))) {
        ib_debug_free(debug);
        return false;
    }
    debug->owner = owner;
    ib_debug_watch(debug);
    if (!nodes) {
        nodes = g_ptr_array_new();
        qemu_add_exit_notifier(&at_exit);
    }
    g_ptr_array_add(nodes, debug);
    return true;
}
