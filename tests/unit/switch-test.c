/*
 * Forwarding, and the attributes of a switch
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "fixture.h"

#define SWITCH  "\1"

static IbSwitch *sw;
static TestAdapter *a, *b, *c;
static uint8_t data[IB_SMP_DATA_SIZE];

/* a, b and c on ports 1, 2 and 20, with LIDs 2, 3 and 4 */
static void make_star(void)
{
    sw = new_switch(TEST_GUID(10), 20);
    a = adapter_at(switch_port(sw, 1), TEST_GUID(1));
    b = adapter_at(switch_port(sw, 2), TEST_GUID(2));
    c = new_adapter(TEST_GUID(3), IB_MTU_2048);
    ib_port_connect(c->port, switch_port(sw, 20));
    new_manager(switch_port(sw, 0));
    listen_for_smps(a);
    settle();
}

static void assert_received(unsigned by_a, unsigned by_b, unsigned by_c)
{
    g_assert_cmpuint(a->received, ==, by_a);
    g_assert_cmpuint(b->received, ==, by_b);
    g_assert_cmpuint(c->received, ==, by_c);
    a->received = b->received = c->received = 0;
}

UNIT_TEST("/switch/info", test_info)
{
    static const uint8_t expected[IB_SMP_DATA_SIZE] = {
        0x10, 0, 0, 0, 0x04, 0, 0, 4, 0, 255, 255, 0, [15] = 16, 0xc8,
    };

    make_star();
    g_assert_cmpuint(smp_get(a, SWITCH, 0x12, 0, data), ==, 0);
    g_assert_cmpmem(data, sizeof(data), expected, sizeof(expected));
    stw_be_p(data + 6, 0x1000);
    g_assert_cmphex(smp_set(a, SWITCH, 0x12, 0, data), ==, 0x1c);
    g_assert_cmpmem(data, sizeof(data), expected, sizeof(expected));
}

UNIT_TEST("/switch/partitions", test_partitions)
{
    static const struct {
        uint16_t entry, packet;
        bool inbound, outbound;
    } cases[] = {
        { 0x8005, 0x8005, true, true },
        { 0x8005, 0x0005, true, true },
        { 0x0005, 0x8005, false, true },
        { 0x0005, 0x0005, true, false },
        { 0x8005, 0x8006, false, false },
        { 0x8000, 0x0000, false, false },
    };

    make_star();
    g_assert_cmpuint(set_port_field(a, SWITCH, 2, IB_FIELD(348, 2), 3), ==, 0);
    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        IbPacket in = datagram(b->port, 4, 0), out = datagram(c->port, 3, 0);

        memset(data, 0, sizeof(data));
        stw_be_p(data + 30, cases[i].entry);
        g_assert_cmpuint(smp_set(a, SWITCH, 0x16, 2 << 16, data), ==, 0);
        in.pkey = out.pkey = cases[i].packet;
        ib_port_send(b->port, &in);
        ib_port_send(c->port, &out);
        assert_received(0, cases[i].outbound, cases[i].inbound);
    }
    g_assert_cmpuint(switch_port(sw, 2)->counters.drops[IB_DROP_PKEY], ==, 6);
    g_assert_cmpuint(switch_port(sw, 2)->counters.pkeys_outbound, ==, 3);

    /* SMPs belong to no partition. */
    g_assert_cmpuint(smp_get(a, SWITCH "\2", 0x11, 0, data), ==, 0);
}

UNIT_TEST("/switch/modifiers", test_modifiers)
{
    static const struct {
        uint16_t attribute;
        uint32_t last, beyond;
    } cases[] = {
        { IB_ATTR_PORT_INFO, 20, 21 },
        { IB_ATTR_PKEY_TABLE, 20 << 16, 21 << 16 },
        { IB_ATTR_SL_TO_VL, 20, 21 },
        { IB_ATTR_SL_TO_VL, 20 << 8, 21 << 8 },
        { IB_ATTR_VL_ARBITRATION, 1 << 16 | 20, 1 << 16 | 21 },
        { IB_ATTR_LINEAR_TABLE, 63, 64 },
        { IB_ATTR_MULTICAST_TABLE, 31, 32 },
        { IB_ATTR_MULTICAST_TABLE, 1 << 28, 2 << 28 },
    };

    make_star();
    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        uint16_t id = cases[i].attribute;

        g_assert_cmphex(smp_get(a, SWITCH, id, cases[i].last, data), ==, 0);
        g_assert_cmphex(smp_set(a, SWITCH, id, cases[i].beyond, data), ==,
                        0x1c);
    }
}

UNIT_TEST("/switch/unicast", test_unicast)
{
    static const uint8_t bad_ports[] = { 1, 21, 64, IB_NO_PORT };
    const uint64_t *drops;

    make_star();
    drops = switch_port(sw, 1)->counters.drops;
    send_datagram(a->port, 4);
    assert_received(0, 0, 1);
    send_datagram(a->port, 1);
    g_assert_cmpuint(switch_port(sw, 0)->counters.drops[IB_DROP_NO_QP], ==, 1);

    smp_get(a, SWITCH, 0x19, 0, data);
    g_assert_cmpmem(data, 6, "\xff\0\1\2\x14\xff", 6);
    for (unsigned i = 0; i < ARRAY_SIZE(bad_ports); i++) {
        data[4] = bad_ports[i];
        data[5] = 2;
        g_assert_cmpuint(smp_set(a, SWITCH, 0x19, 0, data), ==, 0);
        send_datagram(a->port, 4);
    }
    /* Above the top of the table */
    send_datagram(a->port, 5);
    send_datagram(a->port, IB_LID_PERMISSIVE);
    assert_received(0, 0, 0);
    g_assert_cmpuint(drops[IB_DROP_NO_ROUTE], ==, 6);
}

UNIT_TEST("/switch/mtu", test_mtu)
{
    IbPacket pkt;

    make_star();
    pkt = datagram(a->port, 4, 2049);
    ib_port_send(a->port, &pkt);
    assert_received(0, 0, 0);
    g_assert_cmpuint(switch_port(sw, 20)->counters.drops[IB_DROP_MALFORMED],
                     ==, 1);
    pkt.length--;
    ib_port_send(a->port, &pkt);
    assert_received(0, 0, 1);
}

UNIT_TEST("/switch/multicast", test_multicast)
{
    make_star();
    send_datagram(a->port, 0xc021);
    send_datagram(b->port, 0xfffe);
    assert_received(2, 2, 2);

    /* Of ports 20 to 31, only the first exists. */
    memset(data, 0, sizeof(data));
    stw_be_p(data + 2, 0xfff0);
    g_assert_cmpuint(smp_set(a, SWITCH, 0x1b, 1 << 28 | 1, data), ==, 0);
    g_assert_cmphex(lduw_be_p(data + 2), ==, 0x0010);
    send_datagram(a->port, 0xc021);
    assert_received(1, 0, 1);
    send_datagram(a->port, 0xc022);
    assert_received(1, 1, 1);
}

UNIT_TEST("/switch/default-multicast", test_default_multicast)
{
    make_star();
    memset(sw->multicast, 0, sizeof(sw->multicast));
    send_datagram(a->port, 0xc000);
    assert_received(1, 0, 0);

    smp_get(a, SWITCH, IB_ATTR_SWITCH_INFO, 0, data);
    data[9] = 2;
    data[10] = 20;
    g_assert_cmpuint(smp_set(a, SWITCH, IB_ATTR_SWITCH_INFO, 0, data), ==, 0);
    send_datagram(a->port, 0xc000);
    assert_received(1, 1, 0);
    send_datagram(b->port, 0xc000);
    assert_received(0, 1, 1);
}

UNIT_TEST("/switch/loops", test_loops)
{
    IbSwitch *other = new_switch(TEST_GUID(11), 2);

    make_star();
    ib_port_connect(switch_port(sw, 3), switch_port(other, 1));
    ib_port_connect(switch_port(sw, 4), switch_port(other, 2));
    settle();
    new_link(switch_port(other, 2))->full = true;

    sw->linear[3] = 3;
    other->linear[3] = 2;
    g_assert_false(ib_port_request_room(a->port, 3));
    send_datagram(a->port, 3);
    assert_received(0, 0, 0);
    g_assert_cmpuint(switch_port(sw, 4)->counters.drops[IB_DROP_NO_ROUTE],
                     ==, 1);

    sw->multicast[0] = other->multicast[0] = UINT64_MAX;
    send_datagram(a->port, 0xc000);
    assert_received(1, 1, 1);
}

static unsigned runs;

static void count_run(IbWork *work)
{
    runs++;
}

UNIT_TEST("/switch/ready", test_ready)
{
    IbWork work;

    make_star();
    new_link(switch_port(sw, 2))->full = true;
    g_assert_false(ib_port_request_room(a->port, 3));
    g_assert_false(ib_port_request_room(a->port, 0xc000));
    g_assert_false(ib_port_request_room(switch_port(sw, 0), 3));
    g_assert_true(ib_port_request_room(a->port, 4));
    g_assert_true(ib_port_request_room(a->port, 99));
    g_assert_true(ib_port_request_room(b->port, 3));

    ib_work_init(&work, count_run);
    ib_work_block(&work);
    ib_port_plug(b->port, false);
    g_assert_true(ib_port_request_room(a->port, 3));
    settle();
    g_assert_cmpuint(runs, ==, 1);
}
