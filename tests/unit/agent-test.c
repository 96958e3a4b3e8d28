/*
 * The attributes of the subnet management agent
 *
 * Layouts are written out as bytes, so that a wrong offset in the model does
 * not pass on both sides.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "fixture.h"

#define PEER    "\1"

static TestAdapter *a, *b;
static IbPort *port;
static uint8_t data[IB_SMP_DATA_SIZE];

/* The agent under test is behind port 2 of @b. */
static void make_pair(void)
{
    b = new_adapter(TEST_GUID(2), IB_MTU_2048);
    port = ib_node_port(&b->node, 2);
    a = adapter_at(port, TEST_GUID(1));
    listen_for_smps(a);
    b->changes = 0;
}

static unsigned set_field(IbField field, uint64_t value)
{
    return set_port_field(a, PEER, 0, field, value);
}

UNIT_TEST("/agent/node-info", test_node_info)
{
    static const uint8_t expected[IB_SMP_DATA_SIZE] = {
        1, 1, 1, 2,
        0, 2, 0x55, 0, 0, 0, 2, 0,
        0, 2, 0x55, 0, 0, 0, 2, 0,
        0, 2, 0x55, 0, 0, 0, 2, 2,
        0, 16, 0x78, 0x9a, 0xbc, 0xde, 0xf0, 0x12, 2, 0x12, 0x34, 0x56,
    };

    make_pair();
    g_assert_cmpuint(smp_get(a, PEER, 0x11, 0, data), ==, 0);
    g_assert_cmpmem(data, sizeof(data), expected, sizeof(expected));
    g_assert_cmpuint(smp_get(a, PEER, 0x10, 0, data), ==, 0);
    g_assert_cmpstr((char *)data, ==, "test adapter");
}

UNIT_TEST("/agent/port-info", test_port_info)
{
    static const uint8_t request[IB_SMP_DATA_SIZE] = {
        [8] = 0xfe, 0xc0,
        [16] = 0x12, 0x30, 0x00, 0x07, 0xff, 0xff, 0xff, 0xff,
        [26] = 0x01, 0x02, 0, 0x01,
        [32] = 0x03, 0x01, 0x43, 0x01, 0x35, 0, 0x09,
        [42] = 0xf2, 0x20,
        [51] = 0x92, 0, 0x87,
    };
    static const uint8_t expected[IB_SMP_DATA_SIZE] = {
        [8] = 0xfe, 0xc0,
        [16] = 0x12, 0x30, 0x00, 0x07, 0x02, 0x40, 0x08, 0x48,
        [26] = 0x01, 0x02, 2, 0x01, 0x03, 0x02,
        [32] = 0x33, 0x51, 0x43, 0x21, 0x35, 0x40, 0x09, 8, 8, 0x04,
        [42] = 0xf2, 0x20,
        [50] = 8, 0x92, 16, 0x87,
    };

    make_pair();
    memcpy(data, request, sizeof(data));
    g_assert_cmpuint(smp_set(a, PEER, 0x15, 0, data), ==, 0);
    g_assert_cmpmem(data, sizeof(data), expected, sizeof(expected));
    g_assert_cmphex(port->lid, ==, 0x1230);
    g_assert_cmpuint(port->lmc, ==, 3);
    g_assert_cmpuint(port->sm_lid, ==, 7);
    g_assert_cmpuint(port->sm_sl, ==, 5);
    g_assert_cmpuint(port->mtu, ==, IB_MTU_1024);
    g_assert_cmphex(b->changes, ==,
                    IB_CHANGED_STATE | IB_CHANGED_LID | IB_CHANGED_GID |
                    IB_CHANGED_SM | IB_CHANGED_REREGISTER);

    /* Port 1, which has no cable, is down and polling. */
    g_assert_cmpuint(smp_get(a, PEER, 0x15, 1, data), ==, 0);
    g_assert_cmphex(lduw_be_p(data + 32), ==, 0x3122);
    g_assert_cmpuint(data[28], ==, 2);
}

UNIT_TEST("/agent/port-info-refusals", test_port_info_refusals)
{
    static const struct {
        IbField field;
        uint64_t value;
    } cases[] = {
        { IB_PI_LID, 0xc000 },
        { IB_PI_SM_LID, 0xffff },
        { IB_PI_WIDTH_ENABLED, IB_WIDTH_12X },
        { IB_PI_SPEED_ENABLED, IB_SPEED_QDR },
        { IB_PI_STATE, IB_PORT_INIT },
        { IB_PI_STATE, IB_PORT_ACTIVE },
        { IB_PI_STATE, 5 },
        { IB_PI_PHYS_STATE, IB_PHYS_LINK_UP },
        { IB_PI_DOWN_DEFAULT, 3 },
        { IB_PI_NEIGHBOR_MTU, 0 },
        { IB_PI_NEIGHBOR_MTU, IB_MTU_4096 },
        { IB_PI_OPERATIONAL_VLS, 5 },
    };
    uint8_t before[IB_SMP_DATA_SIZE];

    make_pair();
    smp_get(a, PEER, IB_ATTR_PORT_INFO, 0, before);
    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        memcpy(data, before, sizeof(data));
        ib_put(data, IB_PI_STATE, 0);
        ib_put(data, IB_PI_PHYS_STATE, 0);
        ib_put(data, IB_PI_LMC, 1);
        ib_put(data, cases[i].field, cases[i].value);
        g_assert_cmphex(smp_set(a, PEER, IB_ATTR_PORT_INFO, 0, data), ==, 0x1c);
        g_assert_cmpmem(data, sizeof(data), before, sizeof(before));
    }
    g_assert_cmphex(b->changes, ==, 0);
}

UNIT_TEST("/agent/port-states", test_port_states)
{
    make_pair();
    g_assert_cmpuint(set_field(IB_PI_STATE, IB_PORT_ARMED), ==, 0);
    g_assert_cmpuint(set_field(IB_PI_STATE, IB_PORT_ACTIVE), ==, 0);
    g_assert_cmpuint(port->state, ==, IB_PORT_ACTIVE);
    /* OpenSM expects this of a port that data has activated. */
    g_assert_cmphex(set_field(IB_PI_STATE, IB_PORT_ACTIVE), ==, 0x1c);
    g_assert_cmphex(set_field(IB_PI_STATE, IB_PORT_ARMED), ==, 0x1c);

    /* A new width counts from the next training. */
    g_assert_cmpuint(set_field(IB_PI_WIDTH_ENABLED, IB_WIDTH_1X), ==, 0);
    g_assert_cmpuint(a->port->width, ==, IB_WIDTH_4X);
    g_assert_cmpuint(set_field(IB_PI_STATE, IB_PORT_DOWN), ==, 0);
    g_assert_cmpuint(port->state, ==, IB_PORT_INIT);
    g_assert_cmpuint(a->port->width, ==, IB_WIDTH_1X);
    g_assert_cmpuint(set_field(IB_PI_WIDTH_ENABLED, 0xff), ==, 0);

    set_port_field(a, "", 1, IB_PI_PHYS_STATE, IB_PHYS_DISABLED);
    ib_port_plug(a->port, true);
    g_assert_cmpuint(port->state, ==, IB_PORT_DOWN);
    set_port_field(a, "", 1, IB_PI_PHYS_STATE, IB_PHYS_POLLING);
    g_assert_cmpuint(port->state, ==, IB_PORT_INIT);
    g_assert_cmpuint(port->width, ==, IB_WIDTH_4X);
}

UNIT_TEST("/agent/tables", test_tables)
{
    static const uint8_t zeros[IB_SMP_DATA_SIZE];

    make_pair();
    memset(data, 0x81, sizeof(data));
    g_assert_cmpuint(smp_set(a, PEER, 0x14, 0, data), ==, 0);
    g_assert_cmphex(ldq_be_p(data), ==, TEST_GUID(2) + 2);
    g_assert_cmphex(port->guids[7], ==, 0x8181818181818181);
    g_assert_cmphex(b->changes, ==, IB_CHANGED_GID);

    memset(data, 0x82, sizeof(data));
    g_assert_cmpuint(smp_set(a, PEER, 0x16, 0, data), ==, 0);
    g_assert_cmphex(port->pkeys[15], ==, 0x8282);
    g_assert_cmpmem(data + 32, 32, zeros, 32);
    g_assert_cmphex(b->changes, ==, IB_CHANGED_GID | IB_CHANGED_PKEY);
    b->changes = 0;
    g_assert_cmpuint(smp_set(a, PEER, 0x16, 0, data), ==, 0);
    g_assert_cmphex(b->changes, ==, 0);

    memset(data, 0x83, sizeof(data));
    g_assert_cmpuint(smp_set(a, PEER, 0x18, 3 << 16, data), ==, 0);
    g_assert_cmphex(ldl_be_p(data + 14), ==, 0x03830000);
    g_assert_cmpuint(smp_get(a, PEER, 0x18, 1 << 16, data), ==, 0);
    g_assert_cmpmem(data, sizeof(data), zeros, sizeof(zeros));
}

UNIT_TEST("/agent/statuses", test_statuses)
{
    static const struct {
        uint8_t method;
        uint16_t attribute;
        uint32_t modifier;
        uint16_t status;
    } cases[] = {
        { 0x03, IB_ATTR_NODE_INFO, 0, 0x08 },
        { IB_METHOD_SET, IB_ATTR_NODE_INFO, 0, 0x0c },
        { IB_METHOD_GET, IB_ATTR_SWITCH_INFO, 0, 0x0c },
        { IB_METHOD_GET, IB_ATTR_SM_INFO, 0, 0x0c },
        { IB_METHOD_GET, 0, 0, 0x0c },
        { IB_METHOD_GET, 0xff90, 0, 0x0c },
        { IB_METHOD_GET, IB_ATTR_PORT_INFO, 3, 0x1c },
        { IB_METHOD_GET, IB_ATTR_GUID_INFO, 1, 0x1c },
        { IB_METHOD_GET, IB_ATTR_PKEY_TABLE, 1, 0x1c },
        { IB_METHOD_GET, IB_ATTR_VL_ARBITRATION, 2 << 16, 0x1c },
    };
    uint8_t smp[IB_MAD_SIZE];

    make_pair();
    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++) {
        directed_smp(smp, PEER, cases[i].method, cases[i].attribute,
                     cases[i].modifier);
        g_assert_true(exchange(a, smp, IB_LID_PERMISSIVE));
        g_assert_cmphex(lduw_be_p(smp + 4), ==, 0x8000 | cases[i].status);
    }
    directed_smp(smp, PEER, IB_METHOD_GET, IB_ATTR_NODE_INFO, 0);
    smp[2] = 2;
    g_assert_true(exchange(a, smp, IB_LID_PERMISSIVE));
    g_assert_cmphex(lduw_be_p(smp + 4), ==, 0x8004);
}

/* Leaves the PortInfo in data; false if the agent keeps silent. */
static bool ask_with_key(uint8_t method, uint64_t mkey)
{
    uint8_t smp[IB_MAD_SIZE];
    bool answered;

    directed_smp(smp, PEER, method, IB_ATTR_PORT_INFO, 0);
    stq_be_p(smp + 24, mkey);
    answered = exchange(a, smp, IB_LID_PERMISSIVE);
    memcpy(data, smp + IB_SMP_DATA, sizeof(data));
    return answered;
}

UNIT_TEST("/agent/mkey", test_mkey)
{
    make_pair();
    g_assert_cmpuint(set_field(IB_PI_MKEY, 42), ==, 0);
    g_assert_false(ask_with_key(IB_METHOD_SET, 41));
    g_assert_true(ask_with_key(IB_METHOD_GET, 41));
    g_assert_cmpuint(ldq_be_p(data), ==, 42);

    port->mkey_protect = 1;
    g_assert_true(ask_with_key(IB_METHOD_GET, 41));
    g_assert_cmpuint(ldq_be_p(data), ==, 0);

    port->mkey_protect = 2;
    g_assert_false(ask_with_key(IB_METHOD_GET, 41));
    g_assert_true(ask_with_key(IB_METHOD_GET, 42));
    g_assert_cmpuint(ldq_be_p(data), ==, 42);
    g_assert_cmpuint(lduw_be_p(data + 44), ==, 2);
}

UNIT_TEST("/agent/mkey-lease", test_mkey_lease)
{
    make_pair();
    port->mkey = 42;
    port->mkey_protect = 2;
    port->mkey_lease = 3;

    g_assert_false(ask_with_key(IB_METHOD_GET, 0));
    clock_step(2 * NANOSECONDS_PER_SECOND);
    g_assert_true(ask_with_key(IB_METHOD_GET, 42));
    clock_step(2 * NANOSECONDS_PER_SECOND);
    g_assert_false(ask_with_key(IB_METHOD_GET, 0));
    clock_step(3 * NANOSECONDS_PER_SECOND);
    g_assert_true(ask_with_key(IB_METHOD_GET, 0));
    g_assert_cmpuint(ldq_be_p(data), ==, 42);
}
