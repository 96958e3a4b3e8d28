/*
 * eHCA qtests: what a scenario observes after a load
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "scenario.h"

void note(Run *r, const char *format, ...)
{
    g_autofree char *text = NULL;
    va_list args;

    if (r->transcript) {
        va_start(args, format);
        text = g_strdup_vprintf(format, args);
        va_end(args);
        qlist_append_str(r->notes, text);
    }
}

void note_bytes(Run *r, const char *what, const void *bytes, size_t size)
{
    g_autoptr(GString) hex = g_string_new(NULL);
    const uint8_t *data = bytes;
    size_t end = size;

    while (end && !data[end - 1]) {
        end--;
    }
    for (size_t i = 0; i < end; i++) {
        g_string_append_printf(hex, "%s%02x", i % 8 ? "" : " ", data[i]);
    }
    note(r, "%s, %zu bytes:%s", what, size, hex->str);
}

unsigned note_completions(Run *r, HcaCq *cq)
{
    unsigned count = 0;

    for (HcaCompletion wc; hca_poll_cq(cq, &wc); count++) {
        note(r, "QP %u, token %u: request %" PRIu64 ", status 0x%x, op 0x%x, "
             "flags 0x%x, %u bytes, immediate 0x%x, from LID %u QP 0x%x SL %u",
             wc.qpn, wc.qp_token, wc.id, wc.status, wc.op, wc.flags, wc.length,
             wc.imm, wc.src_lid, wc.src_qpn, wc.sl);
    }
    return count;
}

void note_events(Run *r)
{
    HcaEq *eqs[] = { &r->f->hca->eq, &r->f->hca->neq };

    for (size_t i = 0; i < ARRAY_SIZE(eqs); i++) {
        const char *name = i ? "NEQ" : "EQ";

        for (HcaEvent event; hca_poll_eq(eqs[i], &event);) {
            note(r, "%s entry 0x%016" PRIx64, name, event.raw);
        }
        if (take_irq(r->f, eqs[i]->irq)) {
            note(r, "%s interrupt", name);
        }
    }
}

void checkpoint(Run *r, const char *name)
{
    static const char *const queries[] = {
        "query-ehca", "query-ehca-qps", "query-ehca-cqs", "query-ehca-eqs",
        "query-ehca-mrs", "query-ehca-counters", "query-ehca-faults",
        "query-ib-links",
    };
    QDict *part = qdict_new(), *adapter;

    qdict_put_str(part, "checkpoint", name);
    qdict_put(part, "notes", r->notes);
    r->notes = qlist_new();
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        g_autoptr(QDict) reply = qtest_qmp(r->f->qts, "{'execute': %s}",
                                           queries[i]);

        g_assert_nonnull(qdict_get_qlist(reply, "return"));
        qdict_put(part, queries[i],
                  qobject_ref(qdict_get_qlist(reply, "return")));
    }

    /* The use of host memory follows from the sizes of a build's structs. */
    adapter = qobject_to(QDict,
                         qlist_peek(qdict_get_qlist(part, "query-ehca")));
    qdict_del(qdict_get_qdict(adapter, "resources"), "memory");
    qlist_append(r->transcript, part);
}

static char *difference(const char *path, QObject *expected, QObject *actual);

static char *list_difference(const char *path, QList *expected, QList *actual)
{
    const QListEntry *e = qlist_first(expected), *a = qlist_first(actual);
    char *found = NULL;

    for (unsigned i = 0; !found && (e || a); i++) {
        QDict *part = e ? qobject_to(QDict, e->value) : NULL;
        const char *name = part ? qdict_get_try_str(part, "checkpoint") : NULL;
        g_autofree char *inner = name ? g_strdup_printf("'%s'", name) :
                                        g_strdup_printf("%s[%u]", path, i);

        found = difference(inner, e ? e->value : NULL, a ? a->value : NULL);
        e = e ? qlist_next(e) : NULL;
        a = a ? qlist_next(a) : NULL;
    }
    return found;
}

static char *dict_difference(const char *path, QDict *expected, QDict *actual)
{
    char *found = NULL;

    for (const QDictEntry *e = qdict_first(expected); e && !found;
         e = qdict_next(expected, e)) {
        g_autofree char *inner = g_strconcat(path, ".", e->key, NULL);

        found = difference(inner, e->value, qdict_get(actual, e->key));
    }
    return found;
}

static GString *describe(QObject *value)
{
    return value ? qobject_to_json(value) : g_string_new("nothing");
}

static char *difference(const char *path, QObject *expected, QObject *actual)
{
    g_autoptr(GString) was = NULL, is = NULL;

    if (qobject_to(QList, expected) && qobject_to(QList, actual)) {
        return list_difference(path, qobject_to(QList, expected),
                               qobject_to(QList, actual));
    }
    if (qobject_to(QDict, expected) && qobject_to(QDict, actual)) {
        return dict_difference(path, qobject_to(QDict, expected),
                               qobject_to(QDict, actual));
    }
    if (qobject_is_equal(expected, actual)) {
        return NULL;
    }
    was = describe(expected);
    is = describe(actual);
    return g_strdup_printf("%s is %s, but the stream's writer had %s", path,
                           is->str, was->str);
}

char *transcript_difference(QList *expected, QList *actual)
{
    return list_difference("the transcript", expected, actual);
}
