/*
 * Taking a guest's call stack
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_BACKTRACE_H
#define HW_RDMA_DEBUG_BACKTRACE_H

#include "hw/rdma/debug/stack.h"

/*
 * Read at a virtual address of @cs; false on failure.  The device supplies
 * this, since only it touches guest memory.
 */
typedef bool IbPeekFn(CPUState *cs, uint64_t va, void *data, size_t length);

/* The stack of a PowerPC CPU that is in an MMIO access or an hcall */
void ib_ppc_backtrace(CPUState *cs, IbPeekFn *peek, IbStack *stack);
/* The same of a CPU that is between instructions, and stays there meanwhile */
void ib_ppc_backtrace_at_rest(CPUState *cs, IbPeekFn *peek, IbStack *stack);

/* The addresses, each after a space; the caller frees the text. */
char *ib_stack_text(const IbStack *stack);

typedef struct IbLinuxModules {
    const char *prefix;     /* what each message starts with */
    IbPeekFn *peek;
    uint64_t list;          /* the address of Linux's module list, or 0 */
    uint64_t digest;        /* of the modules that were last announced */
} IbLinuxModules;

/*
 * Announce the guest's modules if they have changed since the last call.
 * Returns false if @cs cannot read their list.
 */
bool ib_linux_modules_watch(IbLinuxModules *modules, CPUState *cs);
/* The same through a CPU at rest, which may be in user space or in real mode */
void ib_ppc_modules_watch(IbLinuxModules *modules, CPUState *cs);

#endif
