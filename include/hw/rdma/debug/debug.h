/*
 * A node's debugging tools: faults, capture, history and rule reports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_DEBUG_H
#define HW_RDMA_DEBUG_DEBUG_H

#include "hw/rdma/debug/capture.h"
#include "hw/rdma/debug/fault.h"
#include "hw/rdma/debug/hooks.h"
#include "hw/rdma/debug/stack.h"
#include "migration/vmstate.h"

#define IB_HISTORY_SIZE 512

/* The strings are constants. */
typedef struct IbHistoryEntry {
    int64_t time;
    const char *kind;
    const char *name;
    const char *result;     /* or NULL */
    uint32_t subject;
    uint64_t value;
} IbHistoryEntry;

/* What a broken rule leads to, besides a line under -d guest_errors */
typedef enum IbCheckMode {
    IB_CHECK_OFF,
    IB_CHECK_LOG,
    IB_CHECK_STOP,
} IbCheckMode;

typedef struct IbRule {
    const char *name;
    bool blameless;         /* correct software can run into it too */
} IbRule;

/* The stacks are NULL where they are unknown. */
typedef struct IbReport {
    const IbRule *rule;
    const char *message;
    uint32_t subject;
    const IbStack *here, *allocated, *freed;
} IbReport;

/* What has been reported of one rule since the last reset */
typedef struct IbRuleTally {
    const IbRule *rule;
    uint64_t count;
    unsigned announced;
    char *last_message;
} IbRuleTally;

/* What a device adds to the tools of every node.  All of it is optional. */
struct IbDebugOps {
    /* The start of messages, in place of the device's type and ID */
    char *(*label)(IbNode *node);

    const IbFaultKind *fault_kinds;
    /* An occasion for actions, such as an hcall, and what narrows it */
    const IbFaultParam *trigger, *trigger_selector;
    void (*fault_hit)(const IbFault *fault);

    bool has_qps;
    /* The device fills the history, and drops would crowd its entries out. */
    bool own_history;

    /* For a device whose cable is not all that takes a link down */
    bool (*has_cable)(IbPort *port);
    void (*set_cable)(IbPort *port, bool in);

    /* Of the CPU that is in the device now; empty if none is */
    void (*guest_stack)(IbDebug *debug, IbStack *stack);
    /* Called with each report that the monitor is told of */
    void (*announce)(IbDebug *debug, const IbReport *report);
};

struct IbDebug {
    IbNode *node;
    const IbDebugOps *ops;
    char *label;
    DeviceState *owner;     /* NULL until the node is attached */

    IbFaults faults;
    IbCapture capture;

    IbCheckMode check;
    GArray *tallies;        /* of IbRuleTally */

    uint64_t history_count;
    IbHistoryEntry history[IB_HISTORY_SIZE];
};

/* debug.c needs no machine.  @ops may be NULL. */
IbDebug *ib_debug_new(IbNode *node, const char *label, const IbDebugOps *ops);
void ib_debug_free(IbDebug *debug);
/* "switch" or "adapter" */
const char *ib_debug_noun(const IbDebug *debug);
bool ib_debug_has_cable(IbDebug *debug, uint8_t port);
void ib_debug_set_cable(IbDebug *debug, uint8_t port, bool in);

static inline void ib_history_add(IbDebug *debug, const char *kind,
                                  const char *name, uint32_t subject,
                                  uint64_t value, const char *result)
{
    debug->history[debug->history_count++ % IB_HISTORY_SIZE] = (IbHistoryEntry){
        .time = ib_loop_time(),
        .kind = kind,
        .name = name,
        .result = result,
        .subject = subject,
        .value = value,
    };
}

/* report.c.  The report's @here is taken from the device. */
void ib_report(IbDebug *debug, IbReport report);
void ib_reports_reset(IbDebug *debug);

/* nodes.c: the machine's nodes in the order of their creation; then NULL */
IbDebug *ib_debug_node(unsigned index);
/* The device's ID or else its QOM path; the caller frees it. */
char *ib_debug_name(const IbDebug *debug);
bool ib_debug_is_named(const IbDebug *debug, const char *name);

/* vmstate.c: for a field that is an IbDebug */
extern const VMStateInfo vmstate_info_ib_faults;

#endif
