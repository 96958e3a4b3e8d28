/*
 * Traps, their repetition and their repression
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "fixture.h"

#define TIMEOUT (4096LL << 18)

static IbSwitch *sw;
static TestAdapter *a, *b;

/* a, with LID 1, takes over as manager; the switch has LID 2, and b 3. */
static void make_subnet(void)
{
    IbSm sm;

    sw = new_switch(TEST_GUID(10), 4);
    a = adapter_at(switch_port(sw, 1), TEST_GUID(1));
    b = adapter_at(switch_port(sw, 2), TEST_GUID(2));
    ib_sm_init(&sm, a->port, IB_SM_PRIORITY_ADAPTER);
    settle();
    a->port->sm_lid = 0;
    ib_sm_destroy(&sm);
    listen_for_smps(a);
}

static void assert_trap(unsigned count, const char *notice, size_t size)
{
    clock_step(SCALE_US);
    g_assert_cmpuint(a->smps, ==, count);
    g_assert_cmpmem(a->smp, 4, "\1\1\1\5", 4);
    g_assert_cmphex(lduw_be_p(a->smp + 16), ==, 2);
    g_assert_cmpmem(a->smp + 64, size, notice, size);
}

static void repress(uint16_t lid)
{
    a->smp[3] = 7;
    ib_smp_send(a->port, a->smp, lid);
}

#define LINK_NOTICE "\x81\0\0\2\0\x80\0\2\0\0\0\2", 12

UNIT_TEST("/trap/link", test_link)
{
    uint8_t info[IB_SMP_DATA_SIZE];

    make_subnet();
    ib_port_plug(b->port, false);
    assert_trap(1, LINK_NOTICE);
    repress(2);
    settle();

    smp_get(a, "\1", IB_ATTR_SWITCH_INFO, 0, info);
    g_assert_cmphex(info[11], ==, 0x04);
    smp_set(a, "\1", IB_ATTR_SWITCH_INFO, 0, info);
    g_assert_cmphex(info[11], ==, 0);
}

UNIT_TEST("/trap/repeats-then-rests", test_repeats)
{
    make_subnet();
    ib_port_plug(b->port, false);
    assert_trap(1, LINK_NOTICE);
    /* This TrapRepress is for another transaction. */
    a->smp[15]++;
    repress(2);
    clock_step(TIMEOUT - 3 * SCALE_US);
    g_assert_cmpuint(a->smps, ==, 1);
    clock_step(2 * SCALE_US);
    assert_trap(2, LINK_NOTICE);
    clock_step(100 * TIMEOUT);
    assert_trap(8, LINK_NOTICE);
    g_assert_true(clock_is_idle());
}

UNIT_TEST("/trap/second-event", test_second_event)
{
    make_subnet();
    ib_port_plug(b->port, false);
    ib_port_plug(b->port, true);
    assert_trap(1, LINK_NOTICE);
    repress(2);
    assert_trap(2, LINK_NOTICE);
    repress(2);
    settle();
}

UNIT_TEST("/trap/capabilities", test_capabilities)
{
    make_subnet();
    ib_port_set_capabilities(b->port, b->port->capabilities);
    settle();
    ib_port_set_capabilities(b->port, 0x02410048);
    assert_trap(1, "\x84\0\0\1\0\x90\0\3\0\0\0\0\0\3\0\0\2\x41\0\x48", 20);
}

UNIT_TEST("/trap/mkey", test_mkey)
{
    uint8_t smp[IB_MAD_SIZE];

    make_subnet();
    b->port->mkey = 5;
    ib_mad_init(smp, IB_CLASS_SMP_LID, IB_METHOD_SET, 1, IB_ATTR_PORT_INFO, 1);
    smp[31] = 6;
    ib_smp_send(a->port, smp, 3);
    assert_trap(1, "\x82\0\0\1\1\0\0\3\0\0\0\0\0\1\0\0"
                   "\2\0\0\x15\0\0\0\1\0\0\0\0\0\0\0\6", 32);
    repress(3);
    settle();
}

UNIT_TEST("/trap/bad-keys", test_bad_keys)
{
    IbPacket pkt;

    make_subnet();
    pkt = datagram(a->port, 3, 0);
    pkt.pkey = 0x8123;
    pkt.qkey = 0x11223344;
    pkt.sl = 5;
    pkt.src_qp = 8;
    ib_port_drop(b->port, &pkt, IB_DROP_PKEY);
    assert_trap(1, "\x82\0\0\1\1\1\0\3\0\0\0\0\0\1\0\3"
                   "\0\0\x81\x23\x50\0\0\x08\0\0\0\x09", 28);
    repress(3);
    ib_port_drop(b->port, &pkt, IB_DROP_QKEY);
    assert_trap(2, "\x82\0\0\1\1\2\0\3\0\0\0\0\0\1\0\3\x11\x22\x33\x44", 20);
    repress(3);

    /* A flood is counted, up to the counter's limit, but not reported. */
    for (unsigned i = 0; i < 70000; i++) {
        ib_port_drop(b->port, &pkt, IB_DROP_PKEY);
    }
    settle();
    g_assert_cmpuint(a->smps, ==, 2);
    g_assert_cmpuint(b->port->pkey_violations, ==, UINT16_MAX);
    g_assert_cmpuint(b->port->qkey_violations, ==, 1);
}
