/*
 * The call stacks of all CPUs, for a guest that hangs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ehca/dma.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "system/replay.h"
#include "debug.h"

static void ehca_stacks_take(CPUState *cs, run_on_cpu_data data)
{
    EhcaCpuStack *info = data.host_ptr;
    IbStack stack;

    for (unsigned i = 0; ehca_adapter(i); i++) {
        ib_ppc_modules_watch(&ehca_adapter(i)->debug->modules, cs);
    }
    ib_ppc_backtrace_at_rest(cs, ehca_dma_peek, &stack);
    info->cpu = cs->cpu_index;
    info->halted = cs->halted;
    info->stack = ib_qmp_stack(&stack);
}

EhcaCpuStackList *qmp_query_ehca_stacks(Error **errp)
{
    EhcaCpuStackList *list = NULL, **tail = &list;
    CPUState *cs;

    if (!ehca_qmp_require_adapter(errp)) {
        return NULL;
    }
    CPU_FOREACH(cs) {
        EhcaCpuStack *info = g_new0(EhcaCpuStack, 1);

        /*
         * In record and replay, the main loop holds the lock that a CPU needs
         * to run.  So all are at rest, and to wait for one would deadlock.
         */
        if (replay_mode == REPLAY_MODE_NONE) {
            run_on_cpu(cs, ehca_stacks_take, RUN_ON_CPU_HOST_PTR(info));
        } else {
            ehca_stacks_take(cs, RUN_ON_CPU_HOST_PTR(info));
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}
