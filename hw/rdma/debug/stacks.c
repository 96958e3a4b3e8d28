/*
 * A guest's call stacks: of the CPU in a device, and of all CPUs for a hang
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/debug/backtrace.h"
#include "hw/rdma/debug/qmp.h"
#include "system/replay.h"
#include "guest.h"

void ib_guest_stack(IbLinuxModules *modules, CPUState *cs, IbStack *stack)
{
    stack->depth = 0;
    if (cs) {
        ib_linux_modules_watch(modules, cs);
        ib_arch_backtrace(cs, stack);
    }
}

const IbSite *ib_guest_site(IbDebug *debug, IbSite *site)
{
    IbStack stack;

    if (!ib_faults_want_sites(debug)) {
        return NULL;
    }
    debug->ops->guest_stack(debug, &stack);
    ib_linux_site(NULL, &stack, site);
    return site;
}

static void ib_stacks_take(CPUState *cs, run_on_cpu_data data)
{
    IbCpuStack *info = data.host_ptr;
    IbDebug *debug;
    IbStack stack;

    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        ib_arch_modules_watch(&debug->modules, cs);
    }
    ib_arch_backtrace_at_rest(cs, &stack);
    info->cpu = cs->cpu_index;
    info->halted = cs->halted;
    info->stack = ib_qmp_stack(&stack);
}

IbCpuStackList *ib_qmp_stacks(void)
{
    IbCpuStackList *list = NULL, **tail = &list;
    CPUState *cs;

    CPU_FOREACH(cs) {
        IbCpuStack *info = g_new0(IbCpuStack, 1);

        /*
         * In record and replay, the main loop holds the lock that a CPU needs
         * to run.  So all are at rest, and to wait for one would deadlock.
         */
        if (replay_mode == REPLAY_MODE_NONE) {
            run_on_cpu(cs, ib_stacks_take, RUN_ON_CPU_HOST_PTR(info));
        } else {
            ib_stacks_take(cs, RUN_ON_CPU_HOST_PTR(info));
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}
