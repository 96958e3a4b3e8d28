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

#endif
