/*
 * The state of a node's debugging tools
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/debug.h"

static void ib_tally_clear(void *tally)
{
    g_free(((IbRuleTally *)tally)->last_message);
}

IbDebug *ib_debug_new(IbNode *node, const char *label, const IbDebugOps *ops)
{
    static const IbDebugOps no_ops;
    IbDebug *debug = g_new0(IbDebug, 1);

    debug->node = node;
    debug->ops = ops ?: &no_ops;
    debug->label = g_strdup(label);
    debug->check = IB_CHECK_LOG;
    debug->tallies = g_array_new(false, true, sizeof(IbRuleTally));
    g_array_set_clear_func(debug->tallies, ib_tally_clear);
    node->hooks.debug = debug;
    return debug;
}

void ib_debug_free(IbDebug *debug)
{
    ib_faults_discard(debug);
    g_clear_pointer(&debug->occasions, ib_occasions_free);
    ib_capture_stop(&debug->capture);
    debug->node->hooks = (IbNodeHooks) { };
    g_array_unref(debug->tallies);
    g_free(debug->label);
    g_free(debug);
}

const char *ib_debug_noun(const IbDebug *debug)
{
    return debug->node->type == IB_NODE_SWITCH ? "switch" : "adapter";
}

bool ib_debug_has_cable(IbDebug *debug, uint8_t port)
{
    IbPort *ib = ib_node_port(debug->node, port);

    return debug->ops->has_cable ? debug->ops->has_cable(ib) : ib->plugged;
}

void ib_debug_set_cable(IbDebug *debug, uint8_t port, bool in)
{
    IbPort *ib = ib_node_port(debug->node, port);

    if (debug->ops->set_cable) {
        debug->ops->set_cable(ib, in);
    } else {
        ib_port_plug(ib, in);
    }
}
