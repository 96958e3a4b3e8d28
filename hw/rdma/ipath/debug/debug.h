/*
 * What the InfiniPath's debugging tools share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_DEBUG_DEBUG_H
#define HW_RDMA_IPATH_DEBUG_DEBUG_H

#include "hw/rdma/debug/debug.h"
#include "hw/rdma/ipath/hooks.h"
#include "qemu/bitmap.h"

#define IPATH_BUFFER_DWORDS (IPATH_LARGE_SIZE / 4)

/* What an action can be tied to, with "on" */
typedef enum IpathTrigger {
    IPATH_ON_SEND,
    IPATH_ON_RECEIVE,
    IPATH_ON_ACTIVE,
    IPATH_TRIGGERS,
} IpathTrigger;

struct IpathDebug {
    IpathState *card;
    CPUState *cpu;          /* whose access to the BAR is under way, or NULL */
    uint16_t lid;           /* as the card's packets show it */

    /* For each send buffer, the dwords that were stored since its PBC */
    unsigned long written[IPATH_BUFFERS][BITS_TO_LONGS(IPATH_BUFFER_DWORDS)];

    /* How often each trigger has come in this run of the loop */
    unsigned triggers[IPATH_TRIGGERS];
    IbWork trigger_work;
};

/* The card's faults, history and reports, which any node has */
static inline IbDebug *ipath_ib_debug(const IpathState *s)
{
    return s->node.hooks.debug;
}

/* faults.c */
extern const IbFaultKind ipath_fault_kinds[];
extern const IbFaultParam ipath_fault_on;
void ipath_faults_init(IpathDebug *debug);
void ipath_faults_trigger(IpathState *s, IpathTrigger trigger);

/* history.c */
void ipath_history_reset(IpathState *s);

/* names.c: bits of ErrStatus, HwErrStatus, IntStatus and the RHF by number */
extern const IbName ipath_error_names[], ipath_hardware_names[];
extern const IbName ipath_interrupt_names[], ipath_rhf_names[];
/* Registers by offset, counters by index, and IBCStatus's training states */
extern const IbName ipath_register_names[], ipath_counter_names[];
extern const IbName ipath_training_names[];

/* NULL if @value has no name */
const char *ipath_name(const IbName *names, int64_t value);
/* The names of @bits, separated by commas, or "none"; the caller frees them. */
char *ipath_bit_names(const IbName *names, uint64_t bits);

#endif
