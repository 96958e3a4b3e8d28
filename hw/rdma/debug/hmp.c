/*
 * The results of queries, as text for the monitor
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/hmp.h"
#include "hw/rdma/debug/qmp.h"
#include "monitor/hmp.h"
#include "monitor/monitor.h"
#include "qobject/qbool.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnum.h"
#include "qobject/qstring.h"

#define DEFAULT_HISTORY 20

typedef struct IbHmpWriter {
    GString *text;
    const char *const *order;
    const char *const *in_hex;
} IbHmpWriter;

static void ib_hmp_scalar(const IbHmpWriter *w, const char *name,
                          QObject *value)
{
    const QNum *number = qobject_to(QNum, value);
    const QBool *flag = qobject_to(QBool, value);
    uint64_t whole;

    g_string_append_printf(w->text, " %s%s", name ?: "", name ? "=" : "");
    if (flag) {
        g_string_append(w->text, qbool_get_bool(flag) ? "yes" : "no");
    } else if (!number) {
        g_string_append(w->text, qstring_get_str(qobject_to(QString, value)));
    } else if (!qnum_get_try_uint(number, &whole)) {
        g_string_append_printf(w->text, "%" PRId64, qnum_get_int(number));
    } else if (name && g_strv_contains(w->in_hex, name) && whole > 9) {
        g_string_append_printf(w->text, "0x%" PRIx64, whole);
    } else {
        g_string_append_printf(w->text, "%" PRIu64, whole);
    }
}

/* @name is NULL for an element of a list, and @depth counts the structs. */
static void ib_hmp_value(const IbHmpWriter *w, const char *name, QObject *value,
                         unsigned depth)
{
    const QDict *dict = qobject_to(QDict, value);
    const QList *list = qobject_to(QList, value);
    const QListEntry *element;

    if (dict) {
        g_string_append_printf(w->text, "\n%*s%s%s", 4 * depth + 1, "",
                               name ?: "", name ? ":" : "");
        for (const char *const *member = w->order; *member; member++) {
            if (qdict_haskey(dict, *member)) {
                ib_hmp_value(w, *member, qdict_get(dict, *member), depth + 1);
            }
        }
        for (const QDictEntry *at = qdict_first(dict); at;
             at = qdict_next(dict, at)) {
            if (!g_strv_contains(w->order, at->key)) {
                ib_hmp_value(w, at->key, at->value, depth + 1);
            }
        }
    } else if (list) {
        if (name && !qlist_empty(list)) {
            g_string_append_printf(w->text, "\n%*s%s:", 4 * depth, "", name);
        }
        QLIST_FOREACH_ENTRY(list, element) {
            ib_hmp_value(w, NULL, element->value, depth);
        }
    } else {
        ib_hmp_scalar(w, name, value);
    }
}

GString *ib_hmp_text(QObject *result, const char *order, const char *in_hex)
{
    g_auto(GStrv) members = g_strsplit(order, " ", 0);
    g_auto(GStrv) hex = g_strsplit(in_hex, " ", 0);
    IbHmpWriter w = { g_string_new(NULL), (const char *const *)members,
                      (const char *const *)hex };

    ib_hmp_value(&w, NULL, result, 0);
    qobject_unref(result);
    return w.text->len ? g_string_erase(w.text, 0, 1) :
                         g_string_assign(w.text, "none");
}

void ib_hmp_history(Monitor *mon, const char *type, const char *adapter,
                    int64_t count)
{
    g_autoptr(IbHistoryInfoList) list = NULL;
    Error *error = NULL;
    const IbDebug *debug = ib_qmp_adapter(type, adapter, &error);

    if (hmp_handle_error(mon, error)) {
        return;
    }
    list = ib_qmp_history(debug, count < 0 ? DEFAULT_HISTORY :
                                             MIN(count, UINT32_MAX));
    if (!list) {
        monitor_printf(mon, "none\n");
    }
    for (const IbHistoryInfoList *at = list; at; at = at->next) {
        lldiv_t time = lldiv(at->value->time, NANOSECONDS_PER_SECOND);

        monitor_printf(mon, "%5lld.%09lld %s\n", time.quot, time.rem,
                       at->value->text);
    }
}

void ib_hmp_stacks(Monitor *mon, const char *type)
{
    Error *error = NULL;
    g_autoptr(IbCpuStackList) list =
        ib_qmp_require_adapter(type, &error) ? ib_qmp_stacks() : NULL;

    hmp_handle_error(mon, error);
    for (const IbCpuStackList *at = list; at; at = at->next) {
        const struct uint64List *pc;

        monitor_printf(mon, "CPU %" PRId64 "%s:", at->value->cpu,
                       at->value->halted ? " (halted)" : "");
        for (pc = at->value->stack; pc; pc = pc->next) {
            monitor_printf(mon, " 0x%" PRIx64, pc->value);
        }
        monitor_printf(mon, "\n");
    }
}
