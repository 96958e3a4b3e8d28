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

typedef struct IbHistoryEntry IbHistoryEntry;

typedef struct IbHistoryKind {
    const char *name;
    /* Put an entry into words, at the time of a query; the caller frees it. */
    char *(*text)(const IbDebug *debug, const IbHistoryEntry *entry);
} IbHistoryKind;

/* One event in a node's history.  The strings must be constants. */
struct IbHistoryEntry {
    int64_t time;
    const IbHistoryKind *kind;
    const char *name;
    const char *result;     /* or NULL */
    uint32_t subject;
    uint32_t detail;        /* only for the kind's text() */
    uint64_t value;
};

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
    /* The kinds that are injected into the device's driver */
    const IbFaultKind *driver_fault_kinds;
    /*
     * The parameter that ties an action to an event of the device, such as an
     * hcall, and the parameter that selects among those events
     */
    const IbFaultParam *trigger, *trigger_selector;
    /* Whether those events have a site, which "at" can name */
    bool trigger_has_site;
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

    /* Replaces IbPort.lid in queries, where only the driver has the LID */
    uint16_t (*lid)(const IbPort *port);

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
    IbOccasions *occasions; /* NULL unless they are logged */
    IbCapture capture;

    IbLinuxModules modules;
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

/* While this is false, a device need not describe its occurrences. */
static inline bool ib_faults_wanted(const IbDebug *debug)
{
    return unlikely(debug->faults.count || debug->occasions);
}

/* This supplies the entry's time. */
static inline void ib_history_add(IbDebug *debug, IbHistoryEntry entry)
{
    entry.time = ib_loop_time();
    debug->history[debug->history_count++ % IB_HISTORY_SIZE] = entry;
}

/* report.c. ib_report() fills in the report's @here from the device. */
void ib_report(IbDebug *debug, IbReport report);
void ib_reports_reset(IbDebug *debug);

/* nodes.c: node @index in the order of creation; NULL past the last */
IbDebug *ib_debug_node(unsigned index);
/* The same among the devices of one QOM type */
IbDebug *ib_debug_adapter(const char *type, unsigned index);
/* The device's ID or else its QOM path; the caller frees it. */
char *ib_debug_name(const IbDebug *debug);
bool ib_debug_is_named(const IbDebug *debug, const char *name);
/* Set the node's hooks for its history, and for the timeline if that is on. */
void ib_debug_watch(IbDebug *debug);

#endif
