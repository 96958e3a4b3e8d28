/*
 * InfiniPath qtests: queries, the monitor, the timeline and traces
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"
#include "tracing.h"

/* Check that @text, which this frees, has the strings in this order. */
#define assert_in_order(text, ...) \
    check_order(text, (const char *const[]) { __VA_ARGS__, NULL })

static void check_order(char *text, const char *const *parts)
{
    for (const char *at = text; *parts; parts++) {
        assert_contains(at, *parts);
        at = strstr(at, *parts) + strlen(*parts);
    }
    g_free(text);
}

#define assert_shown(f, what, ...) \
    assert_in_order(qtest_hmp((f)->qts, "info ipath " what), __VA_ARGS__)

CARD_TEST(inspect, card, MAPPED)
{
    assert_shown(f, "", "adapter=c0 guid=0x11750000000100 link=yes "
                 "training=disabled state=down lid=0 loopback=no frozen=no "
                 "overrunning=no interrupts=none errors=reset "
                 "hardware-errors=none");
    assert_shown(f, "buffers", "none");
    card_probe(c, SMALL_RING);
    card_loop(c);
    card_send(c, DATA(1, 8, .slid = 7));
    card_send(c, DATA(2, 8));
    card_add_fault(c, "hardware=43");
    step_clock(f, 1);
    card_send_from(c, 9, DATA(3, 8));
    card_put(c, buffer_offset(11), 100);

    assert_shown(f, "", "training=up state=active lid=7 loopback=yes "
                 "frozen=yes overrunning=no interrupts=receive-0,error "
                 "errors=hardware hardware-errors=43");
    assert_shown(f, "registers", "name=Revision offset=0 value=0x202010402",
                 "name=IntStatus offset=0x70 value=0x80001000",
                 "name=IBCStatus offset=0xc0 value=0x31");
    assert_shown(f, "contexts", "context=0 enabled=yes armed=no",
                 "header-head=0 header-tail=64 waiting=2 eager-head=0 "
                 "eager-tail=2 eager-free=509", "context=4 enabled=no");
    assert_shown(f, "buffers", "buffer=9 generation=yes launched=yes dwords=8",
                 "buffer=11 generation=yes launched=no dwords=100");
    assert_shown(f, "counters", "name=sent-packets count=2",
                 "name=received-dwords count=16", "name=overflow-4 count=0");
    assert_shown(f, "faults", "id=1 spec=hardware=43 matches=1 hits=1");
    assert_shown(f, "stacks", "CPU 0", ": 0x");
    assert_shown(f, "qps", "Ask for registers, contexts");
}

CARD_TEST(inspect, history, LOOPED)
{
    g_autoptr(QList) all = NULL;

    card_add_fault(c, "receive=bad-icrc");
    card_send_from(c, 3, DATA(1, 8, .dlid = 5));
    card_put(c, CONTROL, CHIP_RESET);
    assert_shown(f, "history 50", "link up, IBCStatus 0x31",
                 "packet from buffer 3 to LID 5, QP 8: send-only",
                 "fault 1 fired", "error: receive-icrc",
                 "packet into context 0 for QP 8: send-only, with errors: icrc",
                 "MSI: receive-0,error", "link disabled", "reset");
    all = card_query(c, "query-ipath-history");
    g_assert_cmpstr(qdict_get_str(qobject_to(QDict, qlist_peek(all)), "kind"),
                    ==, "reset");
}

/* The cards have sent nothing but answers to SMPs, with the permissive LID. */
CARD_TEST_WITH(inspect, two_cards, JOINED, "|", "")
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ib-nodes'}");
    const QListEntry *entry;
    unsigned found = 0;

    QLIST_FOREACH_ENTRY(qdict_get_qlist(reply, "return"), entry) {
        const QDict *node = qobject_to(QDict, entry->value);
        const QDict *port = qobject_to(QDict, qlist_peek(
            qdict_get_qlist(node, "ports")));

        if (g_str_equal(qdict_get_str(node, "type"), "ipath")) {
            g_assert_cmpint(qdict_get_int(port, "lid"), ==,
                            card_lid(c + found));
            found++;
        }
    }
    g_assert_cmpuint(found, ==, 2);
    assert_shown(f, "contexts", "several adapters");
    assert_shown(f, "-a c1 contexts", "context=0 enabled=yes");
    assert_shown(f, "-a c2 history", "No ipath adapter is called 'c2'");
}

CARD_PLAIN_TEST(inspect, no_card)
{
    Fixture *f = machine_start("");

    assert_shown(f, "", "none");
    assert_qmp_error(f, "has no ipath adapter",
                     "{'execute': 'query-ipath-stacks'}");
    machine_stop(f);
}

CARD_TEST_WITH(inspect, timeline, LOOPED, "",
               "-chardev ringbuf,id=t,size=1M -device ib-timeline,chardev=t")
{
    g_autoptr(QDict) reply = NULL;

    card_add_fault(c, "receive=bad-vcrc");
    card_add_fault(c, "hardware=pbc-parity,on=receive");
    card_send(c, DATA(1, 8));
    reply = qtest_qmp(f->qts, "{'execute': 'ringbuf-read', 'arguments': "
                              "{'device': 't', 'size': 1048576}}");
    assert_in_order(
        g_strdelimit(g_strdup(qdict_get_str(reply, "return")), "\"", '\''),
        "'node': 'ipath0', 'cat': 'state', 'name': 'link up'",
        "{'training': 'up', 'status': '0x31'}",
        "'cat': 'packet', 'name': 'tx RC SEND_ONLY'", "'name': 'fault 1'",
        "'cat': 'error', 'name': 'error: receive-vcrc'",
        "'name': 'hardware error: pbc-parity'",
        "'cat': 'interrupt', 'name': 'MSI: receive-0,error', "
        "'args': {'bits': '0x80001000'}");
}

CARD_TEST(inspect, traces, LOOPED)
{
    set_tracing(f, "ipath_*", true);
    card_put(c, SCRATCH, 5);
    card_send(c, DATA(1, 100));
    card_command(c, DO_ARM);
    card_send(c, DATA(2, 100));
    set_tracing(f, "ipath_*", false);
    assert_trace(f, "*ipath_write ipath0 offset 0x48 size 8 value 0x5",
                 "*ipath_send ipath0 buffer 0, 31 dwords",
                 "*ipath_receive ipath0 context 0 tail 0 eager 0, 20 + 100 *",
                 "*ipath_msi ipath0 causes 0x1000",
                 "*ipath_link ipath0 IBCStatus 0x21",
                 "*ipath_send_drop ipath0 buffer 1, with ErrStatus bit 34");
}
