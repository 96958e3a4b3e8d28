/*
 * "info ehca": the QMP queries, with a line for each thing that they list
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/table.h"
#include "monitor/hmp.h"
#include "monitor/monitor.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qemu/module.h"
#include "qobject/qbool.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnum.h"
#include "qobject/qstring.h"
#include "debug.h"

/* Entries of a table that are shown at a time */
#define PAGE_ENTRIES    1024
#define DEFAULT_HISTORY 20

#define RING_MEMBERS "slots entry-size head toggle pages pages-needed"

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

static void ehca_hmp_number(GString *text, const char *name, const QNum *number)
{
    static const char *const in_hex[] = {
        "access", "address", "guid", "handle", "id", "irq", "lkey", "pd", "raw",
        "remote-address", "rkey", "start", NULL,
    };
    uint64_t value;

    if (!qnum_get_try_uint(number, &value)) {
        g_string_append_printf(text, " %s=%" PRId64, name,
                               qnum_get_int(number));
    } else if (g_strv_contains(in_hex, name) && value > 9) {
        g_string_append_printf(text, " %s=0x%" PRIx64, name, value);
    } else {
        g_string_append_printf(text, " %s=%" PRIu64, name, value);
    }
}

/* @name is NULL for an element of a list, and @depth counts the structs. */
static void ehca_hmp_value(GString *text, const char *const *order,
                           const char *name, QObject *value, unsigned depth)
{
    const QDict *dict = qobject_to(QDict, value);
    const QList *list = qobject_to(QList, value);
    const QListEntry *element;

    if (dict) {
        g_string_append_printf(text, "\n%*s%s%s", 4 * depth + 1, "", name ?: "",
                               name ? ":" : "");
        for (const char *const *member = order; *member; member++) {
            if (qdict_haskey(dict, *member)) {
                ehca_hmp_value(text, order, *member, qdict_get(dict, *member),
                               depth + 1);
            }
        }
        for (const QDictEntry *at = qdict_first(dict); at;
             at = qdict_next(dict, at)) {
            if (!g_strv_contains(order, at->key)) {
                ehca_hmp_value(text, order, at->key, at->value, depth + 1);
            }
        }
    } else if (list) {
        if (name && !qlist_empty(list)) {
            g_string_append_printf(text, "\n%*s%s:", 4 * depth, "", name);
        }
        QLIST_FOREACH_ENTRY(list, element) {
            ehca_hmp_value(text, order, NULL, element->value, depth);
        }
    } else if (qobject_type(value) == QTYPE_QNUM) {
        ehca_hmp_number(text, name, qobject_to(QNum, value));
    } else if (qobject_type(value) == QTYPE_QBOOL) {
        g_string_append_printf(text, " %s=%s", name,
            qbool_get_bool(qobject_to(QBool, value)) ? "yes" : "no");
    } else {
        g_string_append_printf(text, " %s=%s", name,
                               qstring_get_str(qobject_to(QString, value)));
    }
}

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

static void ehca_hmp_history(Monitor *mon, const char *adapter, int64_t count)
{
    Error *error = NULL;
    g_autoptr(IbHistoryInfoList) list = qmp_query_ehca_history(
        adapter, true, count < 0 ? DEFAULT_HISTORY : MIN(count, UINT32_MAX),
        &error);

    if (!hmp_handle_error(mon, error) && !list) {
        monitor_printf(mon, "none\n");
    }
    for (const IbHistoryInfoList *at = list; at; at = at->next) {
        lldiv_t time = lldiv(at->value->time, NANOSECONDS_PER_SECOND);

        monitor_printf(mon, "%5lld.%09lld %s\n", time.quot, time.rem,
                       at->value->text);
    }
}

static void ehca_hmp_stacks(Monitor *mon)
{
    Error *error = NULL;
    g_autoptr(EhcaCpuStackList) list = qmp_query_ehca_stacks(&error);

    hmp_handle_error(mon, error);
    for (const EhcaCpuStackList *at = list; at; at = at->next) {
        const struct uint64List *pc;

        monitor_printf(mon, "CPU %" PRId64 "%s:", at->value->cpu,
                       at->value->halted ? " (halted)" : "");
        for (pc = at->value->stack; pc; pc = pc->next) {
            monitor_printf(mon, " 0x%" PRIx64, pc->value);
        }
        monitor_printf(mon, "\n");
    }
}

/* @word is NULL for the list of adapters. */
static void ehca_hmp_members(Monitor *mon, const char *adapter,
                             const char *word, int64_t number)
{
    const HmpQuery *query = &adapters_query;
    g_autoptr(QDict) arguments = qdict_new();
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(GStrv) order = NULL;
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
    order = g_strsplit(query->order, " ", 0);
    ehca_hmp_value(text, (const char *const *)order, NULL, result, 0);
    qobject_unref(result);
    if (query->paged) {
        ehca_hmp_mention_rest(text, query, arguments);
    }
    monitor_printf(mon, "%s\n", text->len ? text->str + 1 : "none");
}

static void hmp_info_ehca(Monitor *mon, const QDict *qdict)
{
    const char *adapter = qdict_get_try_str(qdict, "adapter");
    const char *word = qdict_get_try_str(qdict, "what");
    int64_t number = qdict_get_try_int(qdict, "number", -1);

    if (!g_strcmp0(word, "history")) {
        ehca_hmp_history(mon, adapter, number);
    } else if (!g_strcmp0(word, "stacks")) {
        ehca_hmp_stacks(mon);
    } else {
        ehca_hmp_members(mon, adapter, word, number);
    }
}

static void ehca_hmp_register(void)
{
    monitor_register_hmp("ehca", true, hmp_info_ehca);
}

type_init(ehca_hmp_register)
