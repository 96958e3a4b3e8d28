/*
 * The built-in subnet manager
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "fixture.h"

#define SECOND  NANOSECONDS_PER_SECOND

static IbSwitch *sw;
static TestAdapter *adapters[16];
static unsigned count;

static TestAdapter *add_adapter(IbPort *port)
{
    adapters[count] = adapter_at(port, TEST_GUID(1 + count));
    return adapters[count++];
}

static void make_star(unsigned adapter_count)
{
    count = 0;
    sw = new_switch(TEST_GUID(100), 32);
    while (count < adapter_count) {
        add_adapter(switch_port(sw, 1 + count));
    }
}

/* Each adapter gets one unicast and one multicast packet from every other. */
static void assert_all_to_all(void)
{
    for (unsigned i = 0; i < count; i++) {
        g_assert_cmpuint(adapters[i]->port->state, ==, IB_PORT_ACTIVE);
        adapters[i]->received = 0;
    }
    for (unsigned i = 0; i < count; i++) {
        for (unsigned j = 0; j < count; j++) {
            send_datagram(adapters[i]->port, adapters[j]->port->lid);
        }
        send_datagram(adapters[i]->port, 0xc000 + i);
    }
    for (unsigned i = 0; i < count; i++) {
        g_assert_cmpuint(adapters[i]->received, ==, 2 * count);
    }
}

UNIT_TEST("/manager/full-switch", test_full_switch)
{
    make_star(16);
    for (unsigned i = 0; i < count; i++) {
        ib_port_connect(ib_node_port(&adapters[i]->node, 2),
                        switch_port(sw, 17 + i));
    }
    new_manager(switch_port(sw, 0));
    settle();
    for (unsigned i = 1; i <= 32; i++) {
        const IbPort *port = switch_port(sw, i)->peer;

        g_assert_cmpuint(port->state, ==, IB_PORT_ACTIVE);
        g_assert_cmpuint(port->lid, ==, i + 1);
        g_assert_cmpuint(port->sm_lid, ==, 1);
        g_assert_cmpuint(port->subnet_timeout, ==, 18);
        g_assert_cmpuint(port->width, ==, IB_WIDTH_4X);
    }
    for (unsigned i = 17; i <= 32; i++) {
        ib_port_plug(switch_port(sw, i), false);
    }
    settle();
    assert_all_to_all();
}

UNIT_TEST("/manager/back-to-back", test_back_to_back)
{
    count = 1;
    adapters[0] = new_adapter(TEST_GUID(50), IB_MTU_2048);
    new_manager(adapters[0]->port);
    settle();
    add_adapter(adapters[0]->port);
    settle();
    assert_all_to_all();
    g_assert_cmpuint(adapters[1]->port->mtu, ==, IB_MTU_2048);
}

UNIT_TEST("/manager/lids-are-stable", test_lids_are_stable)
{
    make_star(3);
    new_manager(switch_port(sw, 0));
    settle();
    adapters[2]->changes = 0;

    ib_port_plug(adapters[0]->port, false);
    settle();
    g_assert_cmpuint(sw->linear[2], ==, IB_NO_PORT);
    add_adapter(switch_port(sw, 9));
    settle();
    adapters[0]->port->lid = 0;
    ib_port_plug(adapters[0]->port, true);
    settle();

    g_assert_cmpuint(adapters[0]->port->lid, ==, 2);
    g_assert_cmpuint(adapters[3]->port->lid, ==, 5);
    g_assert_cmphex(adapters[2]->changes, ==, 0);
    assert_all_to_all();
}

UNIT_TEST("/manager/lids-from-before", test_lids_from_before)
{
    static const uint16_t before[] = { 0, 1, 700, 700, 5000 };
    static const uint16_t after[] = { 3, 1, 700, 4, 5 };

    make_star(ARRAY_SIZE(before));
    for (unsigned i = 0; i < count; i++) {
        adapters[i]->port->lid = before[i];
    }
    new_manager(switch_port(sw, 0));
    settle();
    for (unsigned i = 0; i < count; i++) {
        g_assert_cmpuint(adapters[i]->port->lid, ==, after[i]);
    }
    assert_all_to_all();
}

UNIT_TEST("/manager/lids-run-out", test_lids_run_out)
{
    IbSm *sm;

    make_star(2);
    sm = new_manager(switch_port(sw, 0));
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        sm->guids[lid] = lid;
    }
    sm->guids[1] = adapters[1]->port->guids[0];
    settle();
    g_assert_cmpuint(adapters[1]->port->lid, ==, 1);
    g_assert_cmpuint(adapters[0]->port->lid, ==, 3);
    assert_all_to_all();
}

/* A ring with chords, parallel cables and cables from a switch to itself */
UNIT_TEST("/manager/meshes", test_meshes)
{
    for (unsigned seed = 0; seed < 20; seed++) {
        g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
        IbSwitch *ring[8];
        unsigned size = 2 + seed % 7;

        count = 0;
        for (unsigned i = 0; i < size; i++) {
            ring[i] = new_switch(TEST_GUID(100 + i), 12);
            add_adapter(switch_port(ring[i], 3));
        }
        for (unsigned i = 0; i < size; i++) {
            ib_port_connect(switch_port(ring[i], 1),
                            switch_port(ring[(i + 1) % size], 2));
            ib_port_connect(switch_port(ring[i], 4),
                            switch_port(ring[g_rand_int(rand) % size], 5 + i));
        }
        new_manager(seed % 2 ? adapters[1]->port : switch_port(ring[0], 0));
        settle();
        assert_all_to_all();
        for (unsigned i = 0; i < size; i++) {
            /* No packet went round a loop. */
            for (unsigned j = 1; j <= 12; j++) {
                const IbCounters *counters = &switch_port(ring[i], j)->counters;

                g_assert_cmpuint(counters->drops[IB_DROP_NO_ROUTE], ==, 0);
            }
        }

        for (unsigned i = 0; i < size; i++) {
            ib_port_plug(switch_port(ring[i], 1), false);
            settle();
            assert_all_to_all();
            ib_port_plug(switch_port(ring[i], 1), true);
            settle();
        }
        fixture_clear();
    }
}

UNIT_TEST("/manager/lost-smps", test_lost_smps)
{
    make_star(2);
    new_link(adapters[0]->port)->to_lose = 3;
    new_manager(switch_port(sw, 0));
    clock_step(299 * SCALE_MS);
    g_assert_cmpuint(adapters[0]->port->state, ==, IB_PORT_INIT);
    clock_step(SCALE_MS);
    settle();
    assert_all_to_all();
}

UNIT_TEST("/manager/silent-node", test_silent_node)
{
    TestLink *link;

    make_star(2);
    link = new_link(switch_port(sw, 1));
    link->to_lose = UINT_MAX;
    new_manager(switch_port(sw, 0));
    clock_step(SECOND / 2);
    g_assert_cmpuint(adapters[1]->port->state, ==, IB_PORT_ACTIVE);

    /* The node gets a probe every 500 ms, and one from each of 8 sweeps. */
    clock_step(200 * SECOND);
    g_assert_cmpuint(link->transmitted, ==, 4 + 400 + 8);
    link->to_lose = 0;
    clock_step(SECOND / 2);
    settle();
    assert_all_to_all();
}

UNIT_TEST("/manager/paused-node-keeps-routes", test_paused_node)
{
    make_star(2);
    new_manager(switch_port(sw, 0));
    settle();
    new_link(adapters[0]->port)->to_lose = 4;
    add_adapter(switch_port(sw, 3));
    clock_step(SECOND / 2);
    g_assert_false(clock_is_idle());
    assert_all_to_all();
}

static void transmit_and_plug(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    ib_port_arrive(from->peer, pkt);
    ib_port_plug(adapters[0]->port, true);
}

/* Port 1 has been read, and the switch has no LID yet to send a trap from. */
UNIT_TEST("/manager/change-during-sweep", test_change_during_sweep)
{
    make_star(2);
    ib_port_plug(adapters[0]->port, false);
    new_link(adapters[1]->port)->ops.transmit = transmit_and_plug;
    new_manager(switch_port(sw, 0));
    settle();
    assert_all_to_all();
}

static void assert_duplicate(uint64_t guid, const IbPort *ignored)
{
    g_autofree char *text = g_strdup_printf("GUID 0x%016" PRIx64, guid);
    g_autofree char *reports = NULL;

    new_manager(switch_port(sw, 0));
    settle();
    reports = take_reports();
    g_assert_nonnull(strstr(reports, text));
    g_assert_cmpuint(ignored->state, ==, IB_PORT_INIT);
    assert_all_to_all();
    fixture_clear();
}

UNIT_TEST("/manager/duplicate-guids", test_duplicate_guids)
{
    IbSwitch *twin;
    TestAdapter *a;

    make_star(2);
    assert_duplicate(TEST_GUID(1),
                     adapter_at(switch_port(sw, 3), TEST_GUID(1))->port);

    /* An adapter whose port 2 has the GUID of another adapter's port 1 */
    make_star(2);
    a = new_adapter(TEST_GUID(1) - 1, IB_MTU_4096);
    ib_port_connect(ib_node_port(&a->node, 2), switch_port(sw, 3));
    assert_duplicate(TEST_GUID(1) + 1, ib_node_port(&a->node, 2));

    make_star(2);
    twin = new_switch(sw->node.guid, 32);
    ib_port_connect(switch_port(twin, 1), switch_port(sw, 3));
    assert_duplicate(sw->node.guid, switch_port(twin, 1));
}
