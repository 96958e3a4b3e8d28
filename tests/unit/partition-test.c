/*
 * The built-in subnet manager's partitions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "client.h"

#define PATH    0x35

static IbSwitch *sw;
static TestAdapter *ca[2];

static IbSm *manage(IbSwitch *managed, const char *pkeys)
{
    IbSm *sm = new_manager(switch_port(managed, 0));
    IbPartitions partitions;

    ib_partitions_parse(&partitions, pkeys, &error_abort);
    ib_sa_set_partitions(&sm->sa, &partitions);
    return sm;
}

static IbSm *make_subnet(const char *pkeys)
{
    IbSm *sm;

    sw = new_switch(TEST_GUID(100), 4);
    for (unsigned i = 0; i < ARRAY_SIZE(ca); i++) {
        ca[i] = adapter_at(switch_port(sw, 1 + i), TEST_GUID(1 + i));
    }
    sm = manage(sw, pkeys);
    settle();
    return sm;
}

/* Join or leave an IPoIB group of a partition; returns the status. */
static unsigned ask_member(TestAdapter *a, uint8_t method, uint16_t pkey,
                           unsigned group)
{
    uint8_t *record = begin_member(a, method, group, 1);

    stw_be_p(record + 4, pkey);
    stw_be_p(record + 40, pkey);
    return ask_sa(a);
}

static unsigned ask_path(uint16_t pkey)
{
    uint8_t *record = begin_sa(GET, PATH, 0x200c);

    ib_port_gid(ca[1]->port, 0, record + 8);
    ib_port_gid(ca[0]->port, 0, record + 24);
    stw_be_p(record + 50, pkey);
    return ask_sa(ca[0]);
}

UNIT_TEST("/partitions/tables", test_tables)
{
    static const uint16_t expected[IB_PORT_PKEYS] = { 0xffff, 0x8001, 0x8123 };
    TestAdapter *late;

    make_subnet("0x8001:0x123");
    ca[1]->port->pkeys[5] = 0x8005;
    ca[0]->changes = 0;
    late = adapter_at(switch_port(sw, 3), TEST_GUID(3));
    settle();
    for (unsigned i = 0; i < 3; i++) {
        const IbPort *port = i < 2 ? ca[i]->port : late->port;

        g_assert_cmpmem(port->pkeys, sizeof(port->pkeys), expected,
                        sizeof(expected));
    }
    g_assert_false(ca[0]->changes & IB_CHANGED_PKEY);
}

UNIT_TEST("/partitions/none", test_none)
{
    make_subnet("");
    ca[1]->port->pkeys[5] = 0x8005;
    adapter_at(switch_port(sw, 3), TEST_GUID(3));
    settle();
    g_assert_cmphex(ca[1]->port->pkeys[5], ==, 0x8005);
    g_assert_cmphex(ask_path(0x8001), ==, 0x300);
    g_assert_cmphex(ask_member(ca[0], SET, 0x8001, 0), ==, 0x600);
}

UNIT_TEST("/partitions/paths", test_paths)
{
    make_subnet("0x8001");
    g_assert_cmphex(ask_path(0x8001), ==, 0);
    g_assert_cmphex(lduw_be_p(sa_record(ca[0]) + 50), ==, 0x8001);
    g_assert_cmphex(ask_path(0xffff), ==, 0);
    g_assert_cmphex(ask_path(0x8002), ==, 0x300);
}

UNIT_TEST("/partitions/groups", test_groups)
{
    make_subnet("0x8001:0x8002");
    /* A broadcast group outlasts its members. */
    for (unsigned round = 0; round < 2; round++) {
        g_assert_cmphex(ask_member(ca[1], SET, 0x8002, 0), ==, 0);
        g_assert_cmphex(lduw_be_p(sa_record(ca[1]) + 36), ==, 0xc002);
        g_assert_cmphex(lduw_be_p(sa_record(ca[1]) + 40), ==, 0x8002);
        g_assert_cmphex(receivers(ca[0], 0xc002, ca, 2), ==, 2);
        g_assert_cmphex(ask_member(ca[1], DELETE, 0x8002, 0), ==, 0);
    }
    g_assert_cmphex(ask_member(ca[1], SET, 0x8001, 7), ==, 0);
    g_assert_cmphex(lduw_be_p(sa_record(ca[1]) + 36), ==, 0xc003);
    g_assert_cmphex(ask_member(ca[1], SET, 0x8003, 7), ==, 0x200);
}

UNIT_TEST("/partitions/load", test_load)
{
    static const char *const pkeys[] = { "", "1", "2", "1:2" };
    IbSm *sm[ARRAY_SIZE(pkeys)];

    for (unsigned i = 0; i < ARRAY_SIZE(pkeys); i++) {
        sm[i] = manage(new_switch(TEST_GUID(100 + i), 4), pkeys[i]);
    }
    settle();
    for (unsigned from = 0; from < ARRAY_SIZE(pkeys); from++) {
        g_autoptr(GBytes) state = save_state(&vmstate_ib_sm, sm[from]);

        for (unsigned to = 0; to < ARRAY_SIZE(pkeys); to++) {
            int status = load_state(&vmstate_ib_sm, sm[to], state);
            g_autofree char *reports = take_reports();

            g_assert_cmpint(!status, ==, from == to);
            g_assert_cmpint(!strstr(reports, "'pkeys'"), ==, from == to);
        }
    }
}

UNIT_TEST("/partitions/mistakes", test_mistakes)
{
    static const struct {
        const char *text, *cause;
    } rows[] = {
        { "0", "not a P_Key" }, { "0x8000", "not a P_Key" },
        { "0x18001", "not a P_Key" }, { "-1", "not a P_Key" },
        { "1:", "not a P_Key" }, { "1x", "not a P_Key" },
        { "0x7fff", "already" }, { "1:0x8001", "already" },
        { "1:2:3:4:5:6:7:8:9:10:11:12:13:14:15:16", "up to 15" },
    };
    IbPartitions partitions;

    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        Error *error = NULL;

        g_assert_false(ib_partitions_parse(&partitions, rows[i].text, &error));
        g_assert_nonnull(strstr(error_get_pretty(error), rows[i].cause));
        error_free(error);
    }
    ib_partitions_parse(&partitions, "1:2:3:4:5:6:7:8:9:10:11:12:13:14:15",
                        &error_abort);
    g_assert_cmphex(partitions.pkeys[15], ==, 0x800f);
}
