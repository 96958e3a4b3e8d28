/*
 * Several subnet managers, and nodes in other processes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"
#include "medium.h"

static IbSwitch *sw[3];
static IbSm *sm[16];
static TestAdapter *ca[16];

static IbSm *manager_of_rank(IbPort *port, uint8_t priority)
{
    IbSm *manager = new_manager(port);

    manager->priority = priority;
    return manager;
}

/* Three switches in a line, each with an adapter and a manager */
static void make_line(const char *priorities)
{
    for (unsigned i = 0; i < 3; i++) {
        sw[i] = new_switch(TEST_GUID(100 + i), 4);
        ca[i] = adapter_at(switch_port(sw[i], 3), TEST_GUID(1 + i));
        sm[i] = manager_of_rank(switch_port(sw[i], 0), priorities[i] - '0');
        if (i) {
            ib_port_connect(switch_port(sw[i - 1], 2), switch_port(sw[i], 1));
        }
    }
}

/* The adapters from @first up to @end are served by @master alone. */
static void assert_subnet(const IbSm *master, unsigned first, unsigned end)
{
    g_assert_cmpuint(master->state, ==, IB_SM_MASTER);
    for (unsigned i = first; i < end; i++) {
        g_assert_true(sm[i] == master || sm[i]->state == IB_SM_STANDBY);
        g_assert_cmpuint(ca[i]->port->state, ==, IB_PORT_ACTIVE);
        g_assert_cmpuint(ca[i]->port->sm_lid, ==, master->port->lid);
        g_assert_true(master->sa.ports[ca[i]->port->lid].guid ==
                      ca[i]->port->guids[0]);
        ca[i]->received = 0;
        send_datagram(ca[first]->port, ca[i]->port->lid);
        pump();
        g_assert_cmpuint(ca[i]->received, ==, 1);
    }
}

UNIT_TEST("/election/priority-then-guid", test_priority_then_guid)
{
    static const struct {
        const char *priorities;
        unsigned master;
        bool polls;
    } rows[] = {
        { "111", 0 }, { "121", 1 }, { "123", 2 }, { "133", 1 },
        { "213", 2, true }, { "313", 0, true },
    };

    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        make_line(rows[i].priorities);
        clock_step(SCALE_US);
        assert_subnet(sm[rows[i].master], 0, 3);
        g_assert_cmpint(clock_is_idle(), !=, rows[i].polls);
        fixture_clear();
    }
}

UNIT_TEST("/election/takeover", test_takeover)
{
    uint16_t lids[3], old;

    make_line("321");
    settle();
    join_group(ca[0], 0);
    join_group(ca[1], 0);
    old = join_group(ca[1], 7);
    for (unsigned i = 0; i < 3; i++) {
        lids[i] = ca[i]->port->lid;
        ca[i]->changes = 0;
    }

    ib_port_plug(switch_port(sw[0], 2), false);
    settle();
    assert_subnet(sm[0], 0, 1);
    assert_subnet(sm[1], 1, 3);
    g_assert_cmphex(ca[0]->changes, ==, 0);
    g_assert_cmphex(ca[2]->changes, ==, IB_CHANGED_SM | IB_CHANGED_REREGISTER);
    g_assert_cmphex(receivers(ca[1], old, ca, 3), ==, 4);
    g_assert_cmphex(join_group(ca[2], 0), ==, 0xc000);

    ca[2]->changes = 0;
    ib_port_plug(switch_port(sw[0], 2), true);
    settle();
    assert_subnet(sm[0], 0, 3);
    g_assert_cmphex(ca[2]->changes, ==, IB_CHANGED_SM | IB_CHANGED_REREGISTER);
    for (unsigned i = 0; i < 3; i++) {
        g_assert_cmpuint(ca[i]->port->lid, ==, lids[i]);
    }
}

UNIT_TEST("/election/distant-master", test_distant_master)
{
    make_line("213");
    clock_step(SCALE_US);
    ib_port_plug(switch_port(sw[2], 1), false);
    clock_step(2 * SECOND);
    settle();
    assert_subnet(sm[0], 0, 2);
}

/* Each of the managers has handed out the LIDs from 1 on. */
UNIT_TEST("/election/subnets-merge", test_subnets_merge)
{
    make_line("123");
    ib_port_plug(switch_port(sw[1], 1), false);
    ib_port_plug(switch_port(sw[1], 2), false);
    settle();
    ca[2]->changes = 0;
    ib_port_plug(switch_port(sw[1], 1), true);
    ib_port_plug(switch_port(sw[1], 2), true);
    settle();
    assert_subnet(sm[2], 0, 3);
    g_assert_cmphex(ca[2]->changes, ==, 0);
    g_assert_true(ca[0]->changes & IB_CHANGED_LID);
}

UNIT_TEST("/election/restart", test_restart)
{
    make_line("321");
    settle();
    ca[2]->changes = 0;
    ib_sm_destroy(sm[0]);
    ib_sm_init(sm[0], switch_port(sw[0], 0), 3);
    settle();
    assert_subnet(sm[0], 0, 3);
    g_assert_cmphex(ca[2]->changes, ==, IB_CHANGED_REREGISTER);
}

UNIT_TEST("/election/back-to-back", test_back_to_back)
{
    for (unsigned i = 0; i < 2; i++) {
        ca[i] = new_adapter(TEST_GUID(2 - i), IB_MTU_4096);
        sm[i] = new_manager(ca[i]->port);
    }
    settle();
    g_assert_cmpuint(ca[0]->port->lid, ==, 0);
    /* Set the capabilities as a guest does when it is reset. */
    ib_port_set_capabilities(ca[1]->port, IB_CAP_REREGISTER);
    new_medium(ca[0]->port, ca[1]->port);
    pump();
    settle();
    assert_subnet(sm[1], 0, 2);
}

UNIT_TEST("/election/false-claim", test_false_claim)
{
    make_line("111");
    ib_port_set_capabilities(ca[1]->port, IB_CAP_SM);
    settle();
    assert_subnet(sm[0], 0, 3);
}

/* A managed switch, and 16 adapters with managers in other processes */
static IbSm *make_cluster(End **ends)
{
    sw[0] = new_switch(TEST_GUID(100), 16);
    for (unsigned i = 0; i < 16; i++) {
        ca[i] = new_adapter(TEST_GUID(1 + i), IB_MTU_4096);
        sm[i] = new_manager(ca[i]->port);
        ends[i] = new_medium(ca[i]->port, switch_port(sw[0], 1 + i));
    }
    return new_manager(switch_port(sw[0], 0));
}

UNIT_TEST("/election/sixteen-at-once", test_sixteen_at_once)
{
    End *ends[16];
    IbSm *master = make_cluster(ends);

    pump();
    settle();
    assert_subnet(master, 0, 16);
}

UNIT_TEST("/election/paused-peers", test_paused_peers)
{
    End *ends[16];
    IbSm *master = make_cluster(ends);

    ib_port_plug(ca[0]->port, false);
    pump();
    for (unsigned i = 1; i < 16; i++) {
        ends[i]->paused = true;
    }
    /* The requests to the silent nodes time out in parallel. */
    ib_port_plug(ca[0]->port, true);
    for (unsigned i = 0; i < 5; i++) {
        pump();
        clock_step(100 * SCALE_MS);
    }
    assert_subnet(master, 0, 1);

    /* The nodes' late responses end the wait for the next sweep. */
    for (unsigned i = 1; i < 16; i++) {
        ends[i]->paused = false;
        ca[i]->changes = 0;
    }
    pump();
    settle();
    assert_subnet(master, 0, 16);
    g_assert_cmphex(ca[9]->changes, ==, 0);
}

/* A node whose process gets to run only once a second */
UNIT_TEST("/election/slow-peer", test_slow_peer)
{
    End *end;

    sw[0] = new_switch(TEST_GUID(100), 2);
    ca[0] = new_adapter(TEST_GUID(1), IB_MTU_4096);
    sm[0] = new_manager(switch_port(sw[0], 0));
    end = new_medium(ca[0]->port, switch_port(sw[0], 1));
    pump();
    ca[0]->port->lid = 0;
    ib_trap_link(&sw[0]->node);
    for (unsigned i = 0; i < 300; i++) {
        end->paused = i % 10 != 9;
        end->other->paused = !end->paused;
        pump();
        clock_step(100 * SCALE_MS);
    }
    g_assert_cmpuint(ca[0]->port->lid, ==, 2);
    g_assert_true(sm[0]->settled);
}

UNIT_TEST("/election/paused-master", test_paused_master)
{
    TestLink *link;

    make_line("321");
    settle();
    link = new_link(switch_port(sw[0], 2));
    link->to_lose = UINT_MAX;
    ib_port_plug(ca[1]->port, false);
    ib_port_plug(ca[1]->port, true);
    clock_step(3 * SECOND);
    g_assert_cmpuint(sm[1]->state, ==, IB_SM_STANDBY);
    clock_step(2 * SECOND);
    assert_subnet(sm[1], 1, 3);

    link->to_lose = 0;
    clock_step(64 * SECOND);
    assert_subnet(sm[0], 0, 3);
}

UNIT_TEST("/election/late-twin", test_late_twin)
{
    g_autofree char *reports = NULL;
    TestAdapter *twin;

    make_line("321");
    settle();
    twin = adapter_at(switch_port(sw[0], 1), ca[2]->node.guid);
    settle();
    reports = take_reports();
    g_assert_nonnull(strstr(reports, "GUID 0x0002550000000300 is in use"));
    g_assert_cmpuint(twin->port->state, ==, IB_PORT_INIT);

    /* A later sweep does not repeat the warning. */
    ib_trap_link(&sw[0]->node);
    settle();
    assert_subnet(sm[0], 0, 3);
}
