/*
 * "info ehca": the QMP queries, with a line for each thing that they list
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/hmp.h"
#include "hw/rdma/ehca/table.h"
#include "monitor/hmp.h"
#include "monitor/monitor.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qemu/module.h"
#include "qobject/qdict.h"
#include "debug.h"

/* Entries of a table that are shown at a time */
#define PAGE_ENTRIES    1024

#define RING_MEMBERS "slots entry-size head toggle pages pages-needed"
#define IN_HEX \
    "access address guid handle id irq lkey pd raw remote-address rkey start"

typedef struct HmpQuery {
    const char *word;
    void (*marshal)(QDict *arguments, QObject **result, Error **errp);
    /* A QDict has no order.  Members that are not named here come last. */
    const char *order;
    bool paged;
    EhcaKind kind;          /* of a paged one */
} HmpQuery;

static const HmpQuery adapters_query = {
    NULL, qmp_marshal_query_ehca,
    "adapter model guid handle ports resources port link state lid "
    "eq cq qp mr mw mcast-attach pages memory",
};

static const HmpQuery ring_query = {
    NULL, qmp_marshal_query_ehca_ring,
    "ring slot address posted toggle event subject raw id verb signalled "
    "status dest-lid dest-qp remote-address rkey flaw lkey length qp token "
    "sges",
};

static const HmpQuery queries[] = {
    { "eqs", qmp_marshal_query_ehca_eqs,
      "eq handle notification irq source ring " RING_MEMBERS },
    { "cqs", qmp_marshal_query_ehca_cqs,
      "cq handle token entries used error armed-next armed-solicited "
      "event-pending event-held ring " RING_MEMBERS, true, EHCA_CQ },
    { "qps", qmp_marshal_query_ehca_qps,
      "qp handle token type state port special sq-posted rq-posted pd send-cq "
      "receive-cq srq error sq rq connection dest-lid dest-qp mtu send-psn "
      "acked-psn receive-psn in-flight retries rnr-retries ack-timer "
      "rnr-timer " RING_MEMBERS, true, EHCA_QP },
    { "mrs", qmp_marshal_query_ehca_mrs,
      "mr handle start length access pd lkey rkey page-size pages "
      "pages-needed shared windows", true, EHCA_MR },
    { "counters", qmp_marshal_query_ehca_counters,
      "port resends timeouts sent received drops opcodes naks opcode packets "
      "bytes cause count" },
    { "faults", qmp_marshal_query_ehca_faults, "id spec matches hits" },
};

static void ehca_hmp_mention_rest(GString *text, const HmpQuery *query,
                                  const QDict *arguments)
{
    const EhcaState *s =
        ehca_qmp_adapter(qdict_get_try_str(arguments, "adapter"), &error_abort);
    const EhcaResource *res =
        ehca_find_from(s, query->kind, qdict_get_int(arguments, "first"));

    for (int i = 0; res && i < PAGE_ENTRIES; i++) {
        res = ehca_find_next(s, query->kind, res);
    }
    if (res) {
        g_string_append_printf(text, "\nfor more, ask for '%s %u'", query->word,
                               res->number);
    }
}

/* Choose the query for @word, and add its arguments.  @number is -1 if none. */
static const HmpQuery *ehca_hmp_query(const char *word, int64_t number,
                                      QDict *arguments, Error **errp)
{
    int64_t clamped = MIN(MAX(number, 0), UINT32_MAX);

    if (number >= 0 &&
        qapi_enum_parse(&EhcaRingKind_lookup, word, -1, NULL) >= 0) {
        qdict_put_str(arguments, "ring", word);
        qdict_put_int(arguments, "number", clamped);
        return &ring_query;
    }
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        if (strcmp(word, queries[i].word)) {
            continue;
        }
        if (queries[i].paged) {
            qdict_put_int(arguments, "first", clamped);
            qdict_put_int(arguments, "count", PAGE_ENTRIES);
        }
        return &queries[i];
    }
    error_setg(errp, "Ask for eqs, counters, faults, cqs, qps or mrs [FIRST], "
               "history [COUNT], stacks, or eq, cq, sq or rq and its NUMBER");
    return NULL;
}

/* @word is NULL for the list of adapters. */
static void ehca_hmp_members(Monitor *mon, const char *adapter,
                             const char *word, int64_t number)
{
    const HmpQuery *query = &adapters_query;
    g_autoptr(QDict) arguments = qdict_new();
    g_autoptr(GString) text = NULL;
    QObject *result = NULL;
    Error *error = NULL;

    if (word) {
        query = ehca_hmp_query(word, number, arguments, &error);
        if (adapter) {
            qdict_put_str(arguments, "adapter", adapter);
        }
    }
    if (query) {
        query->marshal(arguments, &result, &error);
    }
    if (hmp_handle_error(mon, error)) {
        return;
    }
    text = ib_hmp_text(result, query->order, IN_HEX);
    if (query->paged) {
        ehca_hmp_mention_rest(text, query, arguments);
    }
    monitor_printf(mon, "%s\n", text->str);
}

static void hmp_info_ehca(Monitor *mon, const QDict *qdict)
{
    const char *adapter = qdict_get_try_str(qdict, "adapter");
    const char *word = qdict_get_try_str(qdict, "what");
    int64_t number = qdict_get_try_int(qdict, "number", -1);

    if (!g_strcmp0(word, "history")) {
        ib_hmp_history(mon, TYPE_EHCA, adapter, number);
    } else if (!g_strcmp0(word, "stacks")) {
        ib_hmp_stacks(mon, TYPE_EHCA);
    } else {
        ehca_hmp_members(mon, adapter, word, number);
    }
}

static void ehca_hmp_register(void)
{
    monitor_register_hmp("ehca", true, hmp_info_ehca);
}

type_init(ehca_hmp_register)
