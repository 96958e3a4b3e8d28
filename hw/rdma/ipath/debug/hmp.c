/*
 * "info ipath": the QMP queries, with a line for each thing that they list
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/hmp.h"
#include "monitor/hmp.h"
#include "monitor/monitor.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ipath.h"
#include "qemu/module.h"
#include "qobject/qdict.h"
#include "debug.h"

#define IN_HEX "guid offset value address tail-address"

static const struct {
    const char *word;       /* NULL for the list of cards */
    void (*marshal)(QDict *arguments, QObject **result, Error **errp);
    const char *order;
} queries[] = {
    { NULL, qmp_marshal_query_ipath,
      "adapter guid link training state lid loopback frozen overrunning "
      "interrupts errors hardware-errors" },
    { "registers", qmp_marshal_query_ipath_registers, "name offset value" },
    { "contexts", qmp_marshal_query_ipath_contexts,
      "context enabled armed address tail-address header-head header-tail "
      "waiting eager-head eager-tail eager-free" },
    { "buffers", qmp_marshal_query_ipath_buffers,
      "buffer generation launched dwords" },
    { "counters", qmp_marshal_query_ipath_counters, "name count" },
    { "faults", qmp_marshal_query_ipath_faults, "id spec matches hits" },
};

static void ipath_hmp_members(Monitor *mon, const char *adapter,
                              const char *word)
{
    g_autoptr(QDict) arguments = qdict_new();
    g_autoptr(GString) text = NULL;
    QObject *result = NULL;
    Error *error = NULL;
    size_t i = 0;

    while (i < ARRAY_SIZE(queries) && g_strcmp0(word, queries[i].word)) {
        i++;
    }
    if (word && adapter) {
        qdict_put_str(arguments, "adapter", adapter);
    }
    if (i < ARRAY_SIZE(queries)) {
        queries[i].marshal(arguments, &result, &error);
    } else {
        error_setg(&error, "Ask for registers, contexts, buffers, counters, "
                   "faults, history [COUNT] or stacks");
    }
    if (!hmp_handle_error(mon, error)) {
        text = ib_hmp_text(result, queries[i].order, IN_HEX);
        monitor_printf(mon, "%s\n", text->str);
    }
}

static void hmp_info_ipath(Monitor *mon, const QDict *qdict)
{
    const char *adapter = qdict_get_try_str(qdict, "adapter");
    const char *word = qdict_get_try_str(qdict, "what");

    if (!g_strcmp0(word, "history")) {
        ib_hmp_history(mon, TYPE_IPATH, adapter,
                       qdict_get_try_int(qdict, "number", -1));
    } else if (!g_strcmp0(word, "stacks")) {
        ib_hmp_stacks(mon, TYPE_IPATH);
    } else {
        ipath_hmp_members(mon, adapter, word);
    }
}

static void ipath_hmp_register(void)
{
    monitor_register_hmp(TYPE_IPATH, true, hmp_info_ipath);
}

type_init(ipath_hmp_register)
