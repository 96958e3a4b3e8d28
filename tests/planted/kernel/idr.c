/*
 * The toy kernel: small numbers that stand for pointers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

/* The ID is at least @start, and below @end unless that is 0. */
HOOKED int idr_alloc(Idr *idr, void *pointer, int start, int end,
                     unsigned flags)
{
    if (flags & GFP_KERNEL) {
        might_sleep();
    }
    for (size_t id = start; id < ARRAY_SIZE(idr->slots); id++) {
        if (!idr->slots[id] && (end <= 0 || (int)id < end)) {
            idr->slots[id] = pointer;
            return id;
        }
    }
    return -ENOSPC;
}

void *idr_find(Idr *idr, int id)
{
    return (size_t)id < ARRAY_SIZE(idr->slots) ? idr->slots[id] : NULL;
}

HOOKED void idr_remove(Idr *idr, int id)
{
    if (idr_find(idr, id)) {
        idr->slots[id] = NULL;
    } else {
        WARN("idr_remove called for an ID which is not allocated");
    }
}
