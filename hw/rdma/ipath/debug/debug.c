/*
 * The glue between the card and the debugging tools that any node has
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/debug.h"
#include "hw/rdma/ipath/hooks.h"

static char *ipath_debug_label(IbNode *node)
{
    return g_strdup_printf(TYPE_IPATH "%u", ipath_of_node(node)->index);
}

static const IbDebugOps ipath_debug_ops = {
    .label = ipath_debug_label,
};

void ipath_hook_realize(IpathState *s)
{
    s->attachment.debug.ops = &ipath_debug_ops;
}

void ipath_hook_realized(IpathState *s)
{
    static const IbCheckMode modes[IPATH_CHECK_MODE__MAX] = {
        [IPATH_CHECK_MODE_OFF] = IB_CHECK_OFF,
        [IPATH_CHECK_MODE_LOG] = IB_CHECK_LOG,
        [IPATH_CHECK_MODE_STOP] = IB_CHECK_STOP,
    };

    s->node.hooks.debug->check = modes[s->check];
}

void ipath_hook_reset(IpathState *s)
{
    ib_reports_reset(s->node.hooks.debug);
}

void ipath_guest_error(IpathState *s, IpathRule rule, const char *format, ...)
{
    static const IbRule rules[IPATH_RULE_COUNT] = {
        [IPATH_RULE_REGISTER] = { "register" },
        [IPATH_RULE_DMA] = { "dma" },
        [IPATH_RULE_SEND_BUFFER] = { "send-buffer" },
        [IPATH_RULE_SEND_PACKET] = { "send-packet" },
        [IPATH_RULE_HEADER_QUEUE] = { "header-queue" },
        [IPATH_RULE_EAGER_BUFFER] = { "eager-buffer" },
    };
    g_autofree char *message = NULL;
    va_list arguments;

    va_start(arguments, format);
    message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ib_report(s->node.hooks.debug,
              (IbReport) { .rule = &rules[rule], .message = message });
}
