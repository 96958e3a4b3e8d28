/*
 * "info ehca": the QMP queries, a line for each thing that they list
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
#include "qapi/qapi-visit-ehca.h"
#include "qapi/qapi-visit-ehca-debug.h"
#include "qapi/visitor-impl.h"
#include "qemu/module.h"
#include "qobject/qdict.h"
#include "debug.h"

/* A visitor keeps the schema's order of members, which a QDict would lose. */
typedef struct Printer {
    Visitor visitor;
    GString *text;
    unsigned depth;         /* of structs */
} Printer;

static Printer *printer_of(Visitor *v)
{
    return container_of(v, Printer, visitor);
}

static bool G_GNUC_PRINTF(3, 4) print(Visitor *v, const char *name,
                                      const char *format, ...)
{
    GString *text = printer_of(v)->text;
    va_list args;

    g_string_append_printf(text, " %s=", name);
    va_start(args, format);
    g_string_append_vprintf(text, format, args);
    va_end(args);
    return true;
}

static bool start_struct(Visitor *v, const char *name, void **obj, size_t size,
                         Error **errp)
{
    Printer *p = printer_of(v);

    g_string_append_printf(p->text, "\n%*s%s%s", 4 * p->depth + 1, "",
                           name ?: "", name ? ":" : "");
    p->depth++;
    return true;
}

static void end_struct(Visitor *v, void **obj)
{
    printer_of(v)->depth--;
}

static bool start_list(Visitor *v, const char *name, GenericList **list,
                       size_t size, Error **errp)
{
    if (name && *list) {
        Printer *p = printer_of(v);

        g_string_append_printf(p->text, "\n%*s%s:", 4 * p->depth, "", name);
    }
    return true;
}

static GenericList *next_list(Visitor *v, GenericList *tail, size_t size)
{
    return tail->next;
}

static void end_list(Visitor *v, void **list)
{
    /* The next line's indentation shows the end. */
}

static bool type_int64(Visitor *v, const char *name, int64_t *obj, Error **errp)
{
    return print(v, name, "%" PRId64, *obj);
}

static bool type_uint64(Visitor *v, const char *name, uint64_t *obj,
                        Error **errp)
{
    static const char *const in_hex[] = {
        "access", "address", "guid", "handle", "id", "irq", "lkey", "pd", "raw",
        "remote-address", "rkey", "start", "value", NULL,
    };

    return g_strv_contains(in_hex, name) && *obj > 9 ?
           print(v, name, "0x%" PRIx64, *obj) :
           print(v, name, "%" PRIu64, *obj);
}

static bool type_bool(Visitor *v, const char *name, bool *obj, Error **errp)
{
    return print(v, name, "%s", *obj ? "yes" : "no");
}

static bool type_str(Visitor *v, const char *name, char **obj, Error **errp)
{
    return print(v, name, "%s", *obj);
}

/* Entries of a table that are shown at a time */
#define PAGE 1024

#define SHOW(Type, query)                                       \
    do {                                                        \
        g_autoptr(Type) list = query;                           \
                                                                \
        visit_type_##Type(v, NULL, &list, &error_abort);        \
    } while (0)

static void mention_rest(Printer *printer, const char *adapter,
                         const char *what, EhcaKind kind, uint32_t first)
{
    const EhcaState *s = ehca_qmp_adapter(adapter, NULL);
    const EhcaResource *res = s ? ehca_find_from(s, kind, first) : NULL;

    for (int i = 0; res && i < PAGE; i++) {
        res = ehca_find_next(s, kind, res);
    }
    if (res) {
        g_string_append_printf(printer->text, "\nfor more, ask for '%s %u'",
                               what, res->number);
    }
}

static void show(Printer *printer, const char *adapter, const char *what,
                 int64_t number, Error **errp)
{
    int ring = qapi_enum_parse(&EhcaRingKind_lookup, what, -1, NULL);
    uint32_t first = MIN(MAX(number, 0), UINT32_MAX);
    Visitor *v = &printer->visitor;

    if (ring >= 0 && number >= 0) {
        SHOW(EhcaEntryInfoList, qmp_query_ehca_ring(adapter, ring, number,
                                                    false, 0, false, 0, errp));
    } else if (!strcmp(what, "history")) {
        SHOW(IbHistoryInfoList, qmp_query_ehca_history(adapter, true,
                                    number < 0 ? 20 : number, errp));
    } else if (!strcmp(what, "eqs")) {
        SHOW(EhcaEqInfoList, qmp_query_ehca_eqs(adapter, errp));
    } else if (!strcmp(what, "cqs")) {
        SHOW(EhcaCqInfoList, qmp_query_ehca_cqs(adapter, true, first,
                                                true, PAGE, errp));
        mention_rest(printer, adapter, what, EHCA_CQ, first);
    } else if (!strcmp(what, "qps")) {
        SHOW(EhcaQpInfoList, qmp_query_ehca_qps(adapter, true, first,
                                                true, PAGE, errp));
        mention_rest(printer, adapter, what, EHCA_QP, first);
    } else if (!strcmp(what, "mrs")) {
        SHOW(EhcaMrInfoList, qmp_query_ehca_mrs(adapter, true, first,
                                                true, PAGE, errp));
        mention_rest(printer, adapter, what, EHCA_MR, first);
    } else if (!strcmp(what, "counters")) {
        SHOW(IbPortCountersList, qmp_query_ehca_counters(adapter, errp));
    } else if (!strcmp(what, "faults")) {
        SHOW(IbFaultInfoList, qmp_query_ehca_faults(adapter, errp));
    } else {
        error_setg(errp, "Ask for eqs, counters, faults, cqs, qps or mrs "
                   "[FIRST], history [COUNT], or eq, cq, sq or rq and its "
                   "NUMBER");
    }
}

static void hmp_info_ehca(Monitor *mon, const QDict *qdict)
{
    const char *adapter = qdict_get_try_str(qdict, "adapter");
    const char *what = qdict_get_try_str(qdict, "what");
    g_autoptr(GString) text = g_string_new(NULL);
    Printer printer = {
        .text = text,
        .visitor = {
            .type = VISITOR_OUTPUT,
            .start_struct = start_struct, .end_struct = end_struct,
            .start_list = start_list, .next_list = next_list,
            .end_list = end_list, .type_int64 = type_int64,
            .type_uint64 = type_uint64, .type_bool = type_bool,
            .type_str = type_str,
        },
    };
    Visitor *v = &printer.visitor;
    Error *error = NULL;

    if (what) {
        show(&printer, adapter, what, qdict_get_try_int(qdict, "number", -1),
             &error);
    } else {
        SHOW(EhcaInfoList, qmp_query_ehca(&error));
    }
    if (!hmp_handle_error(mon, error)) {
        monitor_printf(mon, "%s\n", text->len ? text->str + 1 : "none");
    }
}

static void register_command(void)
{
    monitor_register_hmp("ehca", true, hmp_info_ehca);
}

type_init(register_command)
