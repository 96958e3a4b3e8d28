/*
 * Taking a guest's call stack
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_BACKTRACE_H
#define HW_RDMA_DEBUG_BACKTRACE_H

#include "hw/rdma/debug/debug.h"

/*
 * The stack of @cs, which is in an MMIO access or an hcall; empty if @cs is
 * NULL.  The guest's modules are announced first, if they have changed.
 */
void ib_guest_stack(IbLinuxModules *modules, CPUState *cs, IbStack *stack);

/*
 * For the context of an occurrence: fill in and return the site of the CPU that
 * is in the device, or return NULL if nothing needs it.
 */
const IbSite *ib_guest_site(IbDebug *debug, IbSite *site);

/* Tell the tools of a Linux guest, from an adapter's properties. */
void ib_linux_describe(IbDebug *debug, const char *type, uint64_t modules);

/* The addresses, each after a space; the caller frees the text. */
char *ib_stack_text(const IbStack *stack);

#endif
