/*
 * The syntax of faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_FAULT_SPEC_H
#define HW_RDMA_DEBUG_FAULT_SPEC_H

#include "hw/rdma/debug/debug.h"

#define IB_FAULT_CERTAIN (1LL << 32)    /* a probability of 1 */

/* When an action is taken, and which occurrences a fault fires on */
extern const IbFaultParam ib_fault_after, ib_fault_every;
extern const IbFaultParam ib_fault_nth, ib_fault_count, ib_fault_probability;

/* Fill in the kind and the parameters of @fault, which has its node. */
bool ib_fault_parse(IbFault *fault, const char *spec, Error **errp);

/* A value's word, or else its number; the caller frees it. */
char *ib_fault_word(const IbFaultParam *param, int64_t value);

/* fault.c: set the node's packet_fault hook if anything needs it. */
void ib_faults_update_hook(IbDebug *debug);

#endif
