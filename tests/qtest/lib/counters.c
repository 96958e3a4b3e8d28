/*
 * eHCA qtests: the counters of the ports, by name
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qlist.h"
#include "fixture.h"

/* Add @member of each entry in @list, under the name that @key gives it. */
static void counters_add_list(QDict *flat, const QList *list,
                              const char *prefix, const char *key,
                              const char *suffix, const char *member)
{
    for (const QListEntry *e = qlist_first(list); e; e = qlist_next(e)) {
        const QDict *entry = qobject_to(QDict, qlist_entry_obj(e));
        g_autofree char *name = g_strconcat(prefix, qdict_get_str(entry, key),
                                            suffix, NULL);

        qdict_put_int(flat, name, qdict_get_int(entry, member));
    }
}

static void counters_add_traffic(QDict *flat, const QDict *port,
                                 const char *direction)
{
    const QDict *traffic = qdict_get_qdict(port, direction);
    const QList *opcodes = qdict_get_qlist(traffic, "opcodes");
    g_autofree char *prefix = g_strconcat(direction, "/", NULL);
    g_autofree char *naks = g_strconcat(direction, "/nak/", NULL);

    counters_add_list(flat, opcodes, prefix, "opcode", "", "packets");
    counters_add_list(flat, opcodes, prefix, "opcode", "/bytes", "bytes");
    counters_add_list(flat, qdict_get_qlist(traffic, "naks"), naks, "cause", "",
                      "count");
}

static const char *counters_port_key(unsigned port)
{
    return port == 1 ? "1" : "2";
}

static QDict *counters_read(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts,
                                       "{'execute': 'query-ehca-counters'}");
    const QList *list = qdict_get_qlist(reply, "return");
    QDict *ports = qdict_new();

    g_assert_nonnull(list);
    for (const QListEntry *e = qlist_first(list); e; e = qlist_next(e)) {
        const QDict *port = qobject_to(QDict, qlist_entry_obj(e));
        QDict *flat = qdict_new();

        counters_add_traffic(flat, port, "sent");
        counters_add_traffic(flat, port, "received");
        counters_add_list(flat, qdict_get_qlist(port, "drops"), "drops/",
                          "cause", "", "count");
        qdict_put_int(flat, "resends", qdict_get_int(port, "resends"));
        qdict_put_int(flat, "timeouts", qdict_get_int(port, "timeouts"));
        qdict_put(ports, counters_port_key(qdict_get_int(port, "port")), flat);
    }
    return ports;
}

void start_counting(Fixture *f)
{
    qobject_unref(f->counter_base);
    f->counter_base = counters_read(f);
}

/* query-ehca-counters omits the counters that are 0. */
static uint64_t counters_look_up(const QDict *ports, unsigned port,
                                 const char *name)
{
    return qdict_get_try_int(qdict_get_qdict(ports, counters_port_key(port)),
                             name, 0);
}

uint64_t counted(Fixture *f, unsigned port, const char *name)
{
    g_autoptr(QDict) now = counters_read(f);

    return counters_look_up(now, port, name) -
           counters_look_up(f->counter_base, port, name);
}
