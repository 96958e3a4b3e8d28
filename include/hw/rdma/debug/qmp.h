/*
 * The QMP commands of any node, for a device's own commands to build on
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_QMP_H
#define HW_RDMA_DEBUG_QMP_H

#include "hw/rdma/debug/debug.h"
#include "qapi/qapi-types-infiniband.h"

/* The node that a command names */
IbDebug *ib_qmp_node(const char *name, Error **errp);
/* @type is a device's, and query-TYPE lists its adapters. */
bool ib_qmp_require_adapter(const char *type, Error **errp);
/* The adapter that a command names, or the only one */
IbDebug *ib_qmp_adapter(const char *type, const char *name, Error **errp);

IbFaultInfo *ib_qmp_add_fault(IbDebug *debug, const char *spec, Error **errp);
IbFaultInfo *ib_qmp_remove_fault(IbDebug *debug, uint32_t id, Error **errp);
void ib_qmp_set_link(IbDebug *debug, uint8_t port, bool up, Error **errp);

IbFaultInfoList *ib_qmp_faults(const IbDebug *debug);
IbPortCountersList *ib_qmp_counters(const IbDebug *debug);
/* The newest @count entries, oldest first */
IbHistoryInfoList *ib_qmp_history(const IbDebug *debug, uint32_t count);
/* stacks.c; this first announces the modules that any node watches. */
IbCpuStackList *ib_qmp_stacks(void);

bool ib_qmp_check_port(const IbDebug *debug, uint8_t port, Error **errp);
IbLogicalState ib_qmp_port_state(IbPortState state);
/* Returns an empty list if @stack is NULL. */
uint64List *ib_qmp_stack(const IbStack *stack);

/* A recorder sees each command that changes a node. */
typedef struct IbCommandWatcher {
    void (*begin)(void);
    /* @command is add-fault, remove-fault or set-link.  Frees @arguments. */
    void (*end)(IbDebug *debug, const char *command, QDict *arguments);
    /* In place of end(), if the command has failed */
    void (*cancel)(void);
} IbCommandWatcher;

void ib_qmp_watch(const IbCommandWatcher *watcher);

#endif
