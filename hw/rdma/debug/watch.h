/*
 * What the emulator can watch in a Linux guest's kernel
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_WATCH_H
#define HW_RDMA_DEBUG_WATCH_H

#include "hw/rdma/debug/debug.h"

typedef struct IbAllocation {
    uint64_t address;
    const char *allocator;
    int64_t time;
    IbSite site;
} IbAllocation;

/* allocations.c: make the modules' allocations occasions for faults. */
bool ib_allocations_hook(Error **errp);
/* Also keep each allocation until it is freed. */
bool ib_allocations_watch(Error **errp);
/* The IbAllocations that are kept; the caller frees the list. */
GList *ib_allocations_live(void);

#endif
