/*
 * Links, and what their ports send and receive
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "fixture.h"

static TestAdapter *a, *b;

/* Back to back, with LIDs 1 and 2 */
static void make_pair(IbPortState state)
{
    a = new_adapter(TEST_GUID(1), IB_MTU_4096);
    b = adapter_at(a->port, TEST_GUID(2));
    a->port->lid = 1;
    b->port->lid = 2;
    a->port->state = b->port->state = state;
}

UNIT_TEST("/port/numbers", test_numbers)
{
    IbNode *node = &new_adapter(TEST_GUID(1), IB_MTU_2048)->node;
    IbSwitch *sw = new_switch(TEST_GUID(2), 4);

    g_assert_null(ib_node_port(node, 0));
    g_assert_cmphex(ib_node_port(node, 2)->guids[0], ==, TEST_GUID(1) + 2);
    g_assert_null(ib_node_port(node, 3));
    g_assert_null(ib_node_port(node, (1ULL << 32) + 1));
    g_assert_cmphex(switch_port(sw, 0)->guids[0], ==, TEST_GUID(2));
    g_assert_cmpuint(switch_port(sw, 4)->number, ==, 4);
    g_assert_null(switch_port(sw, 5));
}

UNIT_TEST("/port/plug", test_plug)
{
    make_pair(IB_PORT_ACTIVE);
    a->changes = b->changes = 0;
    ib_port_plug(a->port, true);
    g_assert_cmphex(a->changes, ==, 0);

    ib_port_plug(a->port, false);
    ib_port_plug(b->port, false);
    ib_port_plug(a->port, true);
    g_assert_cmpuint(a->port->state, ==, IB_PORT_DOWN);
    g_assert_cmpuint(b->port->phys_state, ==, IB_PHYS_POLLING);
    g_assert_cmphex(b->changes, ==, IB_CHANGED_STATE | IB_CHANGED_LINK);
    g_assert_cmpuint(b->port->counters.link_downs, ==, 1);

    ib_port_plug(b->port, true);
    g_assert_cmpuint(a->port->state, ==, IB_PORT_INIT);
    g_assert_cmpuint(b->port->phys_state, ==, IB_PHYS_LINK_UP);
}

UNIT_TEST("/port/states", test_states)
{
    make_pair(IB_PORT_INIT);
    send_datagram(a->port, 2);
    a->port->state = IB_PORT_ARMED;
    send_datagram(a->port, 2);
    g_assert_cmpuint(a->port->counters.drops[IB_DROP_PORT_STATE], ==, 2);

    a->port->state = IB_PORT_ACTIVE;
    send_datagram(a->port, 2);
    g_assert_cmpuint(b->port->counters.drops[IB_DROP_PORT_STATE], ==, 1);
    g_assert_cmpuint(b->received, ==, 0);

    b->port->state = IB_PORT_ARMED;
    send_datagram(a->port, 2);
    g_assert_cmpuint(b->received, ==, 1);
    g_assert_cmpuint(b->port->state, ==, IB_PORT_ACTIVE);
}

UNIT_TEST("/port/payload-and-counters", test_payload)
{
    const uint8_t opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY);
    IbPacket pkt;

    make_pair(IB_PORT_ACTIVE);
    pkt = datagram(a->port, 2, 4093);
    ib_port_send(a->port, &pkt);
    g_assert_true(b->last.iov == pkt.iov);
    g_assert_cmpmem(b->payload, b->last.length, pkt.iov->iov_base, 4093);
    g_assert_cmpuint(a->port->counters.sent.packets[opcode], ==, 1);
    /* LRH, BTH, DETH, padded payload, ICRC */
    g_assert_cmpuint(b->port->counters.received.bytes[opcode], ==,
                     8 + 12 + 8 + 4096 + 4);
}

UNIT_TEST("/port/lmc", test_lmc)
{
    make_pair(IB_PORT_ACTIVE);
    b->port->lid = 8;
    b->port->lmc = 2;
    for (uint16_t lid = 7; lid <= 12; lid++) {
        send_datagram(a->port, lid);
    }
    send_datagram(a->port, 0);
    send_datagram(a->port, IB_LID_PERMISSIVE);
    g_assert_cmpuint(b->received, ==, 4);
    g_assert_cmpuint(b->last.dlid, ==, 11);
    g_assert_cmpuint(b->port->counters.drops[IB_DROP_ADDRESS], ==, 4);
}

UNIT_TEST("/port/loopback", test_loopback)
{
    make_pair(IB_PORT_ACTIVE);
    send_datagram(a->port, 1);
    g_assert_cmpuint(a->received, ==, 1);
    g_assert_cmpuint(b->port->counters.drops[IB_DROP_ADDRESS], ==, 0);

    send_datagram(a->port, 0xc123);
    g_assert_cmpuint(a->received, ==, 2);
    g_assert_cmpuint(a->last.slid, ==, 1);
    g_assert_cmpuint(b->received, ==, 1);
    g_assert_cmpuint(a->port->counters.sent.multicast, ==, 1);
}

UNIT_TEST("/port/malformed", test_malformed)
{
    IbPacket bad[7];

    make_pair(IB_PORT_ACTIVE);
    for (unsigned i = 0; i < ARRAY_SIZE(bad); i++) {
        bad[i] = datagram(a->port, 2, IB_MAD_SIZE);
    }
    bad[0].opcode = 0xff;
    bad[1].opcode = IB_OPCODE(IB_RC, IB_OP_ACK);
    bad[2].length = IB_MAX_PAYLOAD + 1;
    bad[3].dest_qp = IB_QPN_SMI;
    bad[4].vl = IB_VL_MANAGEMENT;
    bad[5].vl = IB_VL_MANAGEMENT;
    bad[5].dest_qp = IB_QPN_SMI;
    bad[5].length = IB_MAD_SIZE - 1;
    bad[6].opcode = IB_OPCODE(IB_RC, IB_OP_SEND_ONLY);
    bad[6].dlid = IB_LID_MULTICAST;

    for (unsigned i = 0; i < ARRAY_SIZE(bad); i++) {
        ib_port_send(a->port, &bad[i]);
        ib_port_arrive(b->port, &bad[i]);
        g_assert_cmpuint(a->port->counters.drops[IB_DROP_MALFORMED], ==, i + 1);
        g_assert_cmpuint(b->port->counters.drops[IB_DROP_MALFORMED], ==, i + 1);
    }
    g_assert_cmpuint(a->received + b->received, ==, 0);
}

UNIT_TEST("/port/service-levels", test_service_levels)
{
    uint8_t table[IB_SMP_DATA_SIZE] = { 0x03, 0xf5 };
    IbPacket pkt;

    make_pair(IB_PORT_ACTIVE);
    listen_for_smps(a);
    g_assert_cmpuint(smp_set(a, "", IB_ATTR_SL_TO_VL, 0, table), ==, 0);
    /* VL0 to VL3 */
    g_assert_cmpuint(set_port_field(a, "", 1, IB_PI_OPERATIONAL_VLS, 3), ==, 0);

    pkt = datagram(a->port, 2, 0);
    for (pkt.sl = 1; pkt.sl <= 3; pkt.sl++) {
        ib_port_send(a->port, &pkt);
    }
    g_assert_cmpuint(b->received, ==, 1);
    g_assert_cmpuint(b->last.vl, ==, 3);
    g_assert_cmpuint(a->port->counters.drops[IB_DROP_NO_ROUTE], ==, 2);
}

UNIT_TEST("/port/gids", test_gids)
{
    IbPort *port = new_adapter(TEST_GUID(1), IB_MTU_4096)->port;
    uint8_t link_local[IB_GID_SIZE], gid[IB_GID_SIZE];

    ib_port_gid(port, 0, link_local);
    g_assert_cmphex(ldq_be_p(link_local), ==, 0xfe80ULL << 48);
    g_assert_cmphex(ldq_be_p(link_local + 8), ==, TEST_GUID(1) + 1);

    port->gid_prefix = 0xfec0ULL << 48;
    ib_port_gid(port, 7, gid);
    g_assert_false(ib_port_has_gid(port, gid));
    port->guids[7] = 77;
    ib_port_gid(port, 7, gid);
    g_assert_true(ib_port_has_gid(port, gid));
    g_assert_true(ib_port_has_gid(port, link_local));
    gid[2] = 1;
    g_assert_false(ib_port_has_gid(port, gid));
}

UNIT_TEST("/port/pkeys", test_pkeys)
{
    IbPort *port = new_adapter(TEST_GUID(1), IB_MTU_4096)->port;

    port->pkeys[15] = 0x0012;
    g_assert_cmpint(ib_port_find_pkey(port, 0x7fff), ==, 0);
    g_assert_cmpint(ib_port_find_pkey(port, 0x8012), ==, 15);
    g_assert_cmpint(ib_port_find_pkey(port, 0x0012), ==, -1);
    g_assert_cmpint(ib_port_find_pkey(port, 0x8000), ==, -1);
}
