/*
 * What the files that read a guest's stacks and modules share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_GUEST_H
#define HW_RDMA_DEBUG_GUEST_H

#include "hw/rdma/debug/site.h"

/* peek.c: read RAM at a virtual address of @cs.  A failure may read a part. */
bool ib_guest_peek(CPUState *cs, uint64_t va, void *data, size_t length);
/* The ram_addr_t of such an address; returns false if it is not in RAM. */
bool ib_guest_ram_address(CPUState *cs, uint64_t va, uint64_t *ram);

/*
 * linux-modules.c: announce the guest's modules if they have changed since the
 * last call.  Returns false if @cs cannot read their list.
 */
bool ib_linux_modules_watch(IbLinuxModules *modules, CPUState *cs);
/* Name a stack's frames.  With @cs, the list of modules is read again first. */
void ib_linux_site(CPUState *cs, const IbStack *stack, IbSite *site);
/* The names of the modules that the list last had; the caller frees it. */
GPtrArray *ib_linux_loaded(void);
bool ib_linux_is_loaded(const IbImage *image);

/* Each backtrace-ARCH.c has the rest, and an emulator links one of them. */

/* The stack of a CPU that is in an MMIO access or an hcall */
void ib_arch_backtrace(CPUState *cs, IbStack *stack);
/* The same of a CPU that is between instructions, and stays there meanwhile */
void ib_arch_backtrace_at_rest(CPUState *cs, IbStack *stack);
/* ib_linux_modules_watch() through a CPU at rest, in whatever mode it is */
void ib_arch_modules_watch(IbLinuxModules *modules, CPUState *cs);

/*
 * If @word[0] of the struct module whose list node is at @node is the address
 * of the module's code, return the size that goes with it; otherwise 0.  This
 * may read from @word[-1] to @word[2], which are in the host's byte order.
 */
uint32_t ib_arch_module_size(uint64_t node, const uint64_t *word);

#endif
