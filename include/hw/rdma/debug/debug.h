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

#define IB_HISTORY_SIZE 512

/* One event in a node's history.  The strings must be constants. */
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
    bool blameless;         /* correct software can break the rule too */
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
    /*
     * The parameter that ties an action to an event of the device, such as an
     * hcall, and the parameter that selects among those events
     */
    const IbFaultParam *trigger, *trigger_selector;
    void (*fault_hit)(const IbFault *fault);

    bool has_qps;
    /*
     * Keep port events out of the history, where drops would crowd out the
     * device's own entries.
     */
    bool own_history;

    /*
     * Replace IbPort.plugged and ib_port_plug(), for a device that also takes
     * its links down for other reasons than a pulled cable.
     */
    bool (*has_cable)(IbPort *port);
    void (*set_cable)(IbPort *port, bool in);

    /* Take the stack of the CPU that is in the device; empty if none is. */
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

/*
 * debug.c, which needs no machine, so unit tests can use it.  @ops may be NULL.
 */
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

/* report.c. ib_report() fills in the report's @here from the device. */
void ib_report(IbDebug *debug, IbReport report);
void ib_reports_reset(IbDebug *debug);

/* nodes.c: node @index in the order of creation; NULL past the last */
IbDebug *ib_debug_node(unsigned index);
/* The device's ID or else its QOM path; the caller frees it. */
char *ib_debug_name(const IbDebug *debug);
bool ib_debug_is_named(const IbDebug *debug, const char *name);

#endif
