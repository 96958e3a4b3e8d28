/*
 * Taking over at the calls of a guest kernel's functions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_CALLS_H
#define HW_RDMA_DEBUG_CALLS_H

#include "hw/rdma/debug/site.h"

typedef struct IbCallHook IbCallHook;

typedef struct IbCall {
    const IbCallHook *hook;
    uint64_t function;
    uint64_t return_address;
    uint64_t sp;            /* as it is after the return */
    uint64_t args[2];
    /* For the hook to fill in, and to find again at the return */
    int64_t time;
    IbSite site;
} IbCall;

typedef enum IbCallAction {
    IB_CALL_IGNORE,
    /* Keep the call until it returns. */
    IB_CALL_FOLLOW,
    /* Return the hook's @failure at once. */
    IB_CALL_FAIL,
} IbCallAction;

/* The functions are called with the BQL held. */
struct IbCallHook {
    const char *function;
    IbCallAction (*entered)(CPUState *cs, IbCall *call);
    /* Optional, for a call that is followed */
    void (*returned)(const IbCall *call, uint64_t result);
    int64_t failure;
    int detail;
};

/*
 * Hook each of the kernel's functions that the table names, also with Linux
 * 6.10's suffix _noprof.  It ends with an empty hook.  Needs the symbols.
 * Returns how many functions there are.
 */
unsigned ib_calls_hook(const IbCallHook *hooks);
/* The followed calls of @hook that have not returned; the caller frees it. */
GSList *ib_calls_under_way(const IbCallHook *hook);

/* Each backtrace-ARCH.c has these.  @cs is at the call's first instruction. */
void ib_arch_call_read(CPUState *cs, IbCall *call);
/* The stack from the return address on */
void ib_arch_call_backtrace(CPUState *cs, const IbCall *call, IbStack *stack);
void ib_arch_call_return(CPUState *cs, const IbCall *call, uint64_t result);
/* The stack pointer and the result, once @cs is at a return address */
uint64_t ib_arch_call_result(CPUState *cs, uint64_t *sp);

#endif
