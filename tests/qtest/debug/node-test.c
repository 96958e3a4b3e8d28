/*
 * eHCA qtests: the QMP commands that serve any node
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qobject/qjson.h"
#include "qobject/qlist.h"
#include "faults.h"

#define SWITCH      "/machine/ib-switch"
#define ADAPTER     "-device ehca,id=hca"

#define NODE_TEST(name, devices) EHCA_TEST_WITH(node, name, PORTS_UP, devices)

/* The list that @command returns for @node; the caller owns it. */
static QList *query(Fixture *f, const char *command, const char *node)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts,
        "{'execute': %s, 'arguments': {'node': %s}}", command, node);

    return qobject_ref(qdict_get_qlist(reply, "return"));
}

/* The last element of @list whose @key has the JSON @value, or NULL */
static QDict *element(const QList *list, const char *key, const char *value)
{
    QObject *wanted = qobject_from_json(value, NULL);
    const QListEntry *entry;
    QDict *found = NULL;

    QLIST_FOREACH_ENTRY(list, entry) {
        QDict *dict = qobject_to(QDict, entry->value);

        if (qobject_is_equal(qdict_get(dict, key), wanted)) {
            found = dict;
        }
    }
    qobject_unref(wanted);
    return found;
}

/* Arm the fault in @options, JSON without its braces; returns its spec. */
static char *arm(Fixture *f, const char *node, const char *options)
{
    g_autofree char *json = g_strdup_printf("{'node': '%s', %s}", node,
                                            options);
    g_autoptr(QDict) info = qtest_qmp_assert_success_ref(f->qts,
        "{'execute': 'ib-add-fault', 'arguments': %p}",
        qobject_from_json(json, NULL));

    return g_strdup(qdict_get_str(info, "spec"));
}

static void assert_armed(Fixture *f, const char *node, const char *options,
                         const char *spec)
{
    g_autofree char *got = arm(f, node, options);

    g_assert_cmpstr(got, ==, spec);
}

/* Remove fault @id, and return its hits. */
static int64_t disarm(Fixture *f, const char *node, int id)
{
    g_autoptr(QDict) info = qtest_qmp_assert_success_ref(f->qts,
        "{'execute': 'ib-remove-fault', 'arguments': {'node': %s, 'id': %d}}",
        node, id);

    return qdict_get_int(info, "hits");
}

static void plug(Fixture *f, const char *node, int port, bool up)
{
    qtest_qmp_assert_success(f->qts, "{'execute': 'ib-set-link', 'arguments': "
                             "{'node': %s, 'port': %d, 'up': %i}}", node, port,
                             up);
}

static int64_t fault_drops(Fixture *f, const char *node, const char *port)
{
    g_autoptr(QList) ports = query(f, "query-ib-counters", node);
    QDict *cause = element(qdict_get_qlist(element(ports, "port", port),
                                           "drops"), "cause", "'fault'");

    return cause ? qdict_get_int(cause, "count") : 0;
}

/* What query-ib-nodes says of a port; the caller owns it. */
static QDict *port_summary(Fixture *f, const char *node, const char *port)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ib-nodes'}");
    g_autofree char *name = g_strdup_printf("'%s'", node);
    QDict *info = element(qdict_get_qlist(reply, "return"), "node", name);

    return qobject_ref(element(qdict_get_qlist(info, "ports"), "port", port));
}

static void assert_state(Fixture *f, const char *node, const char *port,
                         const char *state)
{
    g_autoptr(QDict) info = port_summary(f, node, port);

    g_assert_cmpstr(qdict_get_str(info, "state"), ==, state);
}

NODE_TEST(links, ADAPTER)
{
    g_autoptr(QDict) end = port_summary(f, "hca", "2");
    g_autoptr(QList) history = NULL;

    g_assert_cmpstr(qdict_get_str(end, "peer"), ==, SWITCH);
    g_assert_cmpint(qdict_get_int(end, "peer-port"), ==, 2);
    g_assert_cmpint(qdict_get_int(end, "lid"), ==, 3);

    plug(f, SWITCH, 2, false);
    assert_ok(hca_wait_port(f->hca, 2, false));
    assert_state(f, "hca", "1", "active");
    history = query(f, "query-ib-history", SWITCH);
    g_assert_cmpint(
        qdict_get_int(element(history, "name", "'down'"), "subject"), ==, 2);
    g_assert_nonnull(element(history, "text", "'state of port 2: down'"));

    /* A link needs both ends of its cable. */
    plug(f, "hca", 2, false);
    plug(f, SWITCH, 2, true);
    settle(f);
    assert_state(f, SWITCH, "2", "down");
    set_link(f, 2, true);
    assert_ok(hca_wait_port(f->hca, 2, true));
}

NODE_TEST(switch_packets, ADAPTER)
{
    g_autoptr(QList) history = NULL;
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_armed(f, SWITCH, "'type': 'packet', 'action': 'drop', 'port': 2, "
                 "'opcode': 100, 'count': 1",
                 "packet=drop,port=2,opcode=100,count=1");
    transfer(&b, &a, 1, 100);
    post_recv(&b, 2, 100);
    post_send(&a, &b, 2, 100);
    expect_wc(&a.send_cq, 2, HCA_WC_OK);
    assert_no_wc(f, &b.recv_cq);
    g_assert_cmpint(fault_drops(f, SWITCH, "2"), ==, 1);
    g_assert_cmpint(fault_drops(f, "hca", "1"), ==, 0);
    history = query(f, "query-ib-history", SWITCH);
    g_assert_nonnull(element(history, "kind", "'fault'"));
    g_assert_cmpstr(qdict_get_str(element(history, "kind", "'drop'"), "name"),
                    ==, "fault");
    g_assert_nonnull(element(history, "text",
                             "'packet for LID 3 dropped at port 2: fault'"));

    assert_armed(f, SWITCH, "'type': 'packet', 'action': 'delay', "
                 "'delay': 5000, 'probability': 1",
                 "packet=delay,delay=5000ns,probability=1");
    post_send(&a, &b, 3, 100);
    step_clock(f, 4999);
    assert_no_wc_yet(&b.recv_cq);
    step_clock(f, 1);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);
    assert_received(&b, 100);
    g_assert_cmpint(disarm(f, SWITCH, 1), ==, 1);
    g_assert_cmpint(disarm(f, SWITCH, 2), ==, 1);
}

NODE_TEST(switch_flap, ADAPTER)
{
    assert_armed(f, SWITCH, "'type': 'link', 'action': 'flap', 'port': 2, "
                 "'after': 1000, 'delay': 2000",
                 "link=flap,port=2,delay=2000ns,after=1000ns");
    step_clock(f, 999);
    assert_state(f, "hca", "2", "active");
    step_clock(f, 2000);
    assert_state(f, "hca", "2", "down");
    settle(f);
    assert_state(f, "hca", "2", "active");
    g_assert_cmpint(disarm(f, SWITCH, 1), ==, 1);
}

/* Without "traffic", a fault leaves the agents' packets alone. */
NODE_TEST(management, ADAPTER)
{
    int64_t data = add_fault(f, "packet=drop");

    set_link(f, 2, false);
    set_link(f, 2, true);
    assert_state(f, "hca", "2", "active");

    g_free(arm(f, "hca", "'type': 'packet', 'action': 'drop', 'port': 2, "
                         "'traffic': 'management'"));
    set_link(f, 2, false);
    set_link(f, 2, true);
    assert_state(f, "hca", "2", "init");
    g_assert_cmpint(disarm(f, "hca", 2), >, 0);
    end_fault(f, data, 0);
    set_link(f, 2, false);
    set_link(f, 2, true);
    assert_state(f, "hca", "2", "active");
}

NODE_TEST(gateway, ADAPTER " -netdev hubport,id=n,hubid=0 -device ib-gateway,"
          "id=gw,netdev=n,fault=packet=drop,,traffic=all")
{
    g_autoptr(QList) faults = NULL;

    settle(f);
    g_assert_false(qtest_qom_get_bool(f->qts, "gw", "joined"));
    g_assert_cmpint(fault_drops(f, "gw", "1"), >, 0);
    faults = query(f, "query-ib-faults", "gw");
    g_assert_nonnull(element(faults, "spec", "'packet=drop,traffic=all'"));

    disarm(f, "gw", 1);
    plug(f, "gw", 1, false);
    plug(f, "gw", 1, true);
    settle(f);
    g_assert_true(qtest_qom_get_bool(f->qts, "gw", "joined"));
}

/* The stream's faults replace those of the destination's command line. */
NODE_TEST(migration, ADAPTER " -netdev hubport,id=n,hubid=0 -device "
          "ib-gateway,id=gw,netdev=n,fault=packet=duplicate")
{
    g_autoptr(QList) faults = NULL;
    Endpoint a, b;

    open_pair(f, &a, &b);
    settle(f);
    disarm(f, "gw", 1);
    g_free(arm(f, "gw", "'type': 'link', 'action': 'down', 'after': 9000"));
    g_free(arm(f, SWITCH, "'type': 'packet', 'action': 'delay', "
                          "'delay': 5000, 'count': 1"));
    post_recv(&b, 1, 100);
    post_send(&a, &b, 1, 100);
    machine_migrate(f);

    faults = query(f, "query-ib-faults", "gw");
    g_assert_cmpuint(qlist_size(faults), ==, 1);
    step_clock(f, 4999);
    assert_no_wc_yet(&b.recv_cq);
    step_clock(f, 1);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 100);
    assert_state(f, "gw", "1", "active");
    step_clock(f, 4000);
    assert_state(f, "gw", "1", "down");
    g_assert_cmpint(disarm(f, SWITCH, 1), ==, 1);
    g_assert_cmpint(disarm(f, "gw", 2), ==, 1);
}

NODE_TEST(adapter, ADAPTER)
{
    g_autoptr(QList) reports = NULL, after_reset = NULL;
    g_autoptr(QDict) event = NULL;
    HcaPortInfo port;
    HcaInfo info;
    QDict *rule;

    g_free(arm(f, "hca", "'type': 'spec', "
                         "'spec': 'hcall=query-hca,status=hardware'"));
    assert_status(hca_h_query_hca(f->fw, &info), H_HARDWARE);
    end_fault(f, 1, 1);

    assert_refused(f, hca_h_query_port(f->fw, 3, &port), H_PORT_PARM);
    assert_refused(f, hca_h_query_port(f->fw, 4, &port), H_PORT_PARM);
    event = qtest_qmp_eventwait_ref(f->qts, "IB_RULE_BROKEN");
    g_assert_cmpstr(qdict_get_str(qdict_get_qdict(event, "data"), "node"), ==,
                    "hca");
    reports = query(f, "query-ib-reports", "hca");
    rule = element(reports, "rule", "'bad-argument'");
    g_assert_cmpint(qdict_get_int(rule, "count"), ==, 2);
    assert_contains(qdict_get_str(rule, "message"), "port 4");
    machine_reset(f);
    after_reset = query(f, "query-ib-reports", "hca");
    g_assert_true(qlist_empty(after_reset));
}

NODE_TEST(mistakes, ADAPTER)
{
    static const char *const rows[][2] = {
        { "'type': 'spec', 'spec': 'irq=lost'", "no parameter 'irq'" },
        { "'type': 'spec', 'spec': 'link=down,count=2'", "need every" },
        { "'type': 'packet', 'action': 'drop', 'qp': 8", "no parameter 'qp'" },
        { "'type': 'packet', 'action': 'drop', 'delay': 1", "not take delay" },
        { "'type': 'packet', 'action': 'drop', 'port': 33",
          "the switch has no port 33" },
        { "'type': 'packet', 'action': 'drop', 'probability': 0", "above 0" },
        { "'type': 'packet', 'action': 'lose'", "does not accept value" },
        { "'type': 'link', 'action': 'flap', 'every': 1", "from 1000000 ns" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        g_autofree char *json = g_strdup_printf("{'node': '" SWITCH "', %s}",
                                                rows[i][0]);

        assert_qmp_error(f, rows[i][1], "{'execute': 'ib-add-fault', "
                         "'arguments': %p}", qobject_from_json(json, NULL));
    }
    assert_qmp_error(f, "No InfiniBand node is called 'x'",
                     "{'execute': 'query-ib-faults', 'arguments': "
                     "{'node': 'x'}}");
    assert_qmp_error(f, "The switch has no port 0",
                     "{'execute': 'ib-set-link', 'arguments': "
                     "{'node': %s, 'port': 0, 'up': false}}", SWITCH);
    assert_qmp_error(f, "The switch has no fault 1",
                     "{'execute': 'ib-remove-fault', 'arguments': "
                     "{'node': %s, 'id': 1}}", SWITCH);
}
