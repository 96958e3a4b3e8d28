/*
 * Taking a guest's call stack
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_BACKTRACE_H
#define HW_RDMA_DEBUG_BACKTRACE_H

#include "hw/rdma/debug/stack.h"

/*
 * The stack of @cs, which is in an MMIO access or an hcall; empty if @cs is
 * NULL.  The guest's modules are announced first, if they have changed.
 */
void ib_guest_stack(IbLinuxModules *modules, CPUState *cs, IbStack *stack);

/* The addresses, each after a space; the caller frees the text. */
char *ib_stack_text(const IbStack *stack);

#endif
