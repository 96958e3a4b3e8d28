/*
 * A guest's call stack, as data
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_STACK_H
#define HW_RDMA_DEBUG_STACK_H

#define IB_STACK_DEPTH 16

/* Guest addresses: where the CPU is, and then where each call returns to */
typedef struct IbStack {
    unsigned depth;
    uint64_t frames[IB_STACK_DEPTH];
} IbStack;

typedef struct IbLinuxModules {
    const char *prefix;     /* what each message starts with */
    uint64_t list;          /* the address of Linux's module list, or 0 */
    uint64_t digest;        /* of the modules that were last announced */
} IbLinuxModules;

#endif
