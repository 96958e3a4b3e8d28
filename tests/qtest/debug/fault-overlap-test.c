/*
 * eHCA qtests: faults that meet each other or the user, now and in format 1
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "faults.h"

#define SWITCH "/machine/ib-switch"

/* Define a test that runs with and without @format1. */
#define IN_BOTH_FORMATS(name, stage)                                    \
    static void name(Fixture *f, bool format1);                         \
    EHCA_TEST_WITH(fault, name, stage, "-device ehca,id=hca")           \
    {                                                                   \
        name(f, false);                                                 \
    }                                                                   \
    EHCA_TEST_WITH(fault, name##_in_format1, stage,                     \
                   "-device ehca,id=hca,compat=1")                      \
    {                                                                   \
        name(f, true);                                                  \
    }                                                                   \
    static void name(Fixture *f, bool format1)

/* Allocate a window under @fault, and return whether there is a new one. */
static bool allocates(Fixture *f, const char *fault, int status)
{
    int64_t id = add_fault(f, "hcall=alloc-resource,%s", fault);
    int64_t before = resource_count(f, "mw");
    HcaMw mw;

    assert_status(hca_h_alloc_mw(f->fw, 0, &mw), status);
    g_assert_cmphex(HCA_OUT(f->fw, 7), ==, 0x77);
    end_fault(f, id, 1);
    return resource_count(f, "mw") > before;
}

IN_BOTH_FORMATS(set_with_status, OPENED)
{
    int64_t id = add_fault(f, "hcall=query-hca,set=block+0xc0,value=3,"
                           "status=success");
    HcaInfo info;

    qtest_memset(f->qts, f->fw->block, 0, HCA_PAGE_SIZE);
    assert_ok(hca_h_query_hca(f->fw, &info));
    g_assert_cmpuint(info.ports, ==, format1 ? 0 : 3);
    g_assert_cmphex(info.guid, ==, format1 ? 0 : f->hca->info.guid);
    end_fault(f, id, 1);

    g_assert_cmpint(allocates(f, "set=r7,value=0x77,status=hardware",
                              H_HARDWARE), ==, !format1);
    g_assert_true(allocates(f, "set=r7,value=0x77,status=busy,effect=on",
                            H_BUSY));
    g_assert_false(allocates(f, "set=r7,value=0x77,effect=off", H_SUCCESS));
}

static void node_command(Fixture *f, const char *command, const char *node,
                         const char *arguments)
{
    g_autofree char *line = g_strdup_printf(
        "{'execute': '%s', 'arguments': {'node': '%s', %s}}\n", command, node,
        arguments);
    g_autoptr(QDict) reply = NULL;

    qtest_qmp_send_raw(f->qts, "%s", line);
    reply = qtest_qmp_receive(f->qts);
    g_assert_true(qdict_haskey(reply, "return"));
}

static void plug(Fixture *f, const char *node, int port, bool in)
{
    g_autofree char *arguments = g_strdup_printf("'port': %d, 'up': %s", port,
                                                 in ? "true" : "false");

    node_command(f, "ib-set-link", node, arguments);
}

/* Wait for @ms, and return whether the adapter's port 2 then has a link. */
static bool linked_after(Fixture *f, int64_t ms)
{
    HcaPortInfo info;

    step_clock(f, ms * SCALE_MS);
    assert_ok(hca_h_query_port(f->fw, 2, &info));
    return info.state != HCA_PORT_DOWN;
}

/* Have port 2 of @node flap for a second, and wait for the first 300 ms. */
static void start_flap(Fixture *f, const char *node)
{
    node_command(f, "ib-add-fault", node,
                 "'type': 'spec', 'spec': 'link=flap,port=2,delay=1s'");
    g_assert_false(linked_after(f, 300));
}

IN_BOTH_FORMATS(cable_during_flap, PORTS_UP)
{
    static const char *const nodes[] = { "hca", SWITCH };

    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
        const char *node = nodes[i];

        /* A pulled cable stays out at the flap's end, and at its removal. */
        start_flap(f, node);
        plug(f, node, 2, false);
        g_assert_cmpint(linked_after(f, 1000), ==, format1);
        plug(f, node, 2, true);
        start_flap(f, node);
        plug(f, node, 2, false);
        node_command(f, "ib-remove-fault", node, "'id': 2");
        g_assert_cmpint(linked_after(f, 1000), ==, format1);
        plug(f, node, 2, true);

        /* A flap that the user has ended does not cut the next one short. */
        start_flap(f, node);
        plug(f, node, 2, true);
        g_assert_true(linked_after(f, 100));
        start_flap(f, node);
        g_assert_cmpint(linked_after(f, 400), ==, format1);
        g_assert_true(linked_after(f, 1000));

        /* Plugging another port's cable does not affect the flap. */
        start_flap(f, node);
        plug(f, node, 1, true);
        g_assert_true(linked_after(f, 1000));
    }
}

EHCA_TEST_WITH(fault, cable_during_repeated_flap, PORTS_UP, "-device ehca")
{
    int64_t id = add_fault(f, "link=flap,port=2,after=0s,every=1s,delay=1.5s");

    /* The second flap lasts its own full time, from 1 s to 2.5 s. */
    g_assert_false(linked_after(f, 500));
    set_cable(f, 2, true);
    g_assert_true(linked_after(f, 400));
    g_assert_false(linked_after(f, 800));
    set_cable(f, 2, false);
    machine_migrate(f);
    g_assert_false(linked_after(f, 900));
    end_fault(f, id, 2);
}

/* One occurrence each for the faults of same_nth */
static void occur(Fixture *f, Endpoint *a, Endpoint *b)
{
    HcaInfo info;

    hca_h_query_hca(f->fw, &info);
    inject(f, "trace-stopped", NULL, 0);
    post_send(a, b, 1, 10);
    settle(f);
}

IN_BOTH_FORMATS(same_nth, PORTS_UP)
{
    static const char *const pairs[][2] = {
        { "hcall=query-hca,status=hardware", "hcall=query-hca,status=busy" },
        { "irq=lost", "irq=late" },
        { "cqe=duplicate", "cqe=alter,set=id,value=7" },
        { "packet=drop", "packet=delay" },
    };
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        int64_t older = add_fault(f, "%s,nth=2", pairs[i][0]);
        int64_t same = add_fault(f, "%s,nth=2", pairs[i][1]);
        /* With a count, a fault may take any match from the Nth on. */
        int64_t waiting = add_fault(f, "%s,nth=2,count=1", pairs[i][1]);

        for (int n = 0; n < 3; n++) {
            occur(f, &a, &b);
        }
        end_fault(f, older, 1);
        end_fault(f, same, format1);
        end_fault(f, waiting, !format1);
    }
}

/* The second action finds the cable out already. */
IN_BOTH_FORMATS(same_nth_of_actions, OPENED)
{
    int64_t older = add_fault(f, "link=down,port=2,on=query-port,nth=2");
    int64_t same = add_fault(f, "link=down,port=2,on=query-port,nth=2");

    g_assert_true(linked_after(f, 1));
    g_assert_false(linked_after(f, 1));
    set_cable(f, 2, true);
    g_assert_cmpint(linked_after(f, 1), ==, !format1);
    end_fault(f, older, 1);
    end_fault(f, same, format1);
}
