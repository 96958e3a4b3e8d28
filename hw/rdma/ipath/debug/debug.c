/*
 * The glue between the card and the debugging tools that any node has
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/debug/backtrace.h"
#include "hw/rdma/ib/vmstate.h"
#include "system/tcg.h"
#include "debug.h"

static char *ipath_debug_label(IbNode *node)
{
    return g_strdup_printf(TYPE_IPATH "%u", ipath_of_node(node)->index);
}

static uint16_t ipath_debug_lid(const IbPort *port)
{
    return ipath_of_node(port->node)->debug->lid;
}

static void ipath_debug_guest_stack(IbDebug *debug, IbStack *stack)
{
    ib_guest_stack(&debug->modules, ipath_of_node(debug->node)->debug->cpu,
                   stack);
}

static const IbDebugOps ipath_debug_ops = {
    .label = ipath_debug_label,
    .fault_kinds = ipath_fault_kinds,
    .driver_fault_kinds = ib_alloc_fault_kinds,
    .trigger = &ipath_fault_on,
    .lid = ipath_debug_lid,
    .guest_stack = ipath_debug_guest_stack,
};

void ipath_hook_realize(IpathState *s)
{
    s->attachment.debug.ops = &ipath_debug_ops;
    ib_symbols_set_file(s->linux_symbols);
}

void ipath_hook_realized(IpathState *s)
{
    static const IbCheckMode modes[IPATH_CHECK_MODE__MAX] = {
        [IPATH_CHECK_MODE_OFF] = IB_CHECK_OFF,
        [IPATH_CHECK_MODE_LOG] = IB_CHECK_LOG,
        [IPATH_CHECK_MODE_STOP] = IB_CHECK_STOP,
    };
    IbDebug *debug = ipath_ib_debug(s);

    debug->check = modes[s->check];
    ib_linux_describe(debug, TYPE_IPATH, s->linux_modules);
    s->debug = g_new0(IpathDebug, 1);
    s->debug->card = s;
    ipath_faults_init(s->debug);
}

/* The history stays, since it may tell why the card was reset. */
void ipath_hook_reset(IpathState *s)
{
    s->debug->lid = 0;
    ib_reports_reset(ipath_ib_debug(s));
    ipath_history_reset(s);
}

/* Under KVM, a CPU's registers would be stale. */
void ipath_hook_access(IpathState *s, bool begins)
{
    s->debug->cpu = begins && tcg_enabled() && current_cpu &&
                    current_cpu->running ? current_cpu : NULL;
}

/* What was stored before the save is not known, and so counts as written. */
static int ipath_debug_pre_load(void *opaque)
{
    IpathDebug *debug = opaque;

    IB_UNDO_KEEP(debug, lid, lid);
    memset(debug->written, 0xff, sizeof(debug->written));
    return 0;
}

const VMStateDescription vmstate_ipath_debug = {
    .name = "ipath-debug",
    .pre_load = ipath_debug_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16(lid, IpathDebug),
        VMSTATE_END_OF_LIST()
    },
};
