/*
 * The performance management agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"

enum { CONTROL = 0x10, RESULT = 0x11, BASIC = 0x12, EXTENDED = 0x1d };

/* LRH, BTH, DETH, payload and ICRC */
#define WORDS(payload)  ((8 + 12 + 8 + (payload) + 4) / 4)

static IbSwitch *sw;
static TestAdapter *a, *b;
static const uint8_t *data;

static void make_subnet(void)
{
    sw = new_switch(TEST_GUID(100), 4);
    a = adapter_at(switch_port(sw, 1), TEST_GUID(1));
    b = adapter_at(switch_port(sw, 2), TEST_GUID(2));
    new_manager(switch_port(sw, 0));
    settle();
    data = a->payload + 64;
}

static uint8_t *begin(uint8_t method, uint16_t attribute, uint8_t port,
                      uint16_t select)
{
    begin_request(4, 1, method, attribute);
    request[65] = port;
    stw_be_p(request + 66, select);
    return request + 64;
}

static unsigned ask(uint16_t lid, uint32_t qp)
{
    IbPacket pkt = request_packet(a, lid, qp);

    return ask_with(a, &pkt);
}

static void ask_switch(uint8_t method, uint16_t attribute, uint8_t port,
                       uint16_t select)
{
    begin(method, attribute, port, select);
    g_assert_cmphex(ask(1, 1), ==, 0);
}

UNIT_TEST("/pma/statuses", test_statuses)
{
    make_subnet();
    ask_switch(GET, 0x01, 0, 0);
    g_assert_cmphex(ldq_be_p(data), ==, 0x0101030000000012);
    begin(SET, RESULT, 1, 0);
    g_assert_cmphex(ask(1, 1), ==, 0x0c);
    begin(GET, 0x13, 1, 0);
    g_assert_cmphex(ask(1, 1), ==, 0x0c);
    begin(GET_TABLE, BASIC, 1, 0);
    g_assert_cmphex(ask(1, 1), ==, 0x08);
    begin(GET, BASIC, 5, 0);
    g_assert_cmphex(ask(1, 1), ==, 0x1c);
    begin(SET, CONTROL, 0xff, 0);
    g_assert_cmphex(ask(1, 1), ==, 0x1c);
    begin(SET, CONTROL, 1, 0)[39] = 6;
    g_assert_cmphex(ask(1, 1), ==, 0x1c);
    request[2] = 2;
    g_assert_cmphex(ask(1, 1), ==, 0x04);
    begin(0x81, BASIC, 1, 0);
    g_assert_cmphex(ask(1, 1), ==, NO_ANSWER);
}

UNIT_TEST("/pma/adapter", test_adapter)
{
    make_subnet();
    begin(SET, BASIC, 1, 0xffff);
    g_assert_cmphex(ask(b->port->lid, 1), ==, NO_ANSWER);
    g_assert_cmphex(ask(b->port->lid, test_pma_qp(2)), ==, NO_ANSWER);
    g_assert_cmpuint(b->received, ==, 2);
    g_assert_cmphex(ask(b->port->lid, test_pma_qp(1)), ==, 0);
    g_assert_cmpuint(b->received, ==, 2);

    /* One response has left since, and one request has come. */
    begin(GET, BASIC, 1, 0);
    g_assert_cmphex(ask(b->port->lid, test_pma_qp(1)), ==, 0);
    g_assert_cmpuint(ldl_be_p(data + 24), ==, WORDS(256));
    g_assert_cmpuint(ldl_be_p(data + 36), ==, 1);
}

UNIT_TEST("/pma/traffic", test_traffic)
{
    static const uint64_t extended[] = {
        3 * WORDS(100), WORDS(100), 3, 1, 2, 1, 1, 0
    };

    make_subnet();
    ask_switch(SET, BASIC, 2, 0xffff);
    ask_switch(SET, EXTENDED, 2, 0xff);
    send_datagram(a->port, b->port->lid);
    send_datagram(a->port, b->port->lid);
    send_datagram(a->port, 0xc123);
    send_datagram(b->port, 999);

    ask_switch(SET, BASIC, 2, 0x4000);
    g_assert_cmpuint(lduw_be_p(data + 12), ==, 1);
    g_assert_cmpuint(ldl_be_p(data + 24), ==, 3 * WORDS(100));
    g_assert_cmpuint(ldl_be_p(data + 28), ==, WORDS(100));
    g_assert_cmpuint(ldl_be_p(data + 32), ==, 0);
    g_assert_cmpuint(ldl_be_p(data + 36), ==, 1);
    ask_switch(GET, EXTENDED, 2, 0xff);
    for (unsigned i = 0; i < ARRAY_SIZE(extended); i++) {
        g_assert_cmpuint(ldq_be_p(data + 8 + 8 * i), ==, extended[i]);
    }
    /* The packet went in at port 1 and out at port 2. */
    ask_switch(GET, EXTENDED, 0xff, 0);
    g_assert_cmpuint(ldq_be_p(data + 56), ==, 1);
    g_assert_cmpuint(ldq_be_p(data + 64), ==, 1);
}

UNIT_TEST("/pma/saturation", test_saturation)
{
    make_subnet();
    for (unsigned i = 0; i < 300; i++) {
        ib_port_plug(b->port, false);
        ib_port_plug(b->port, true);
    }
    settle();
    ask_switch(GET, BASIC, 2, 0);
    g_assert_cmpuint(data[7], ==, 255);
    ask_switch(SET, BASIC, 2, 4);
    ib_port_plug(b->port, false);
    settle();
    ask_switch(GET, BASIC, 2, 0);
    g_assert_cmpuint(data[7], ==, 1);
    g_assert_cmpuint(switch_port(sw, 2)->counters.link_downs, ==, 301);
}

static void start_sample(uint16_t tag)
{
    uint8_t *control = begin(SET, CONTROL, 2, 0);

    stl_be_p(control + 28, 100);
    stl_be_p(control + 32, 200);
    stw_be_p(control + 36, tag);
    stl_be_p(control + 38, 3 << 16 | 1);
    stw_be_p(control + 66, 4);
    g_assert_cmphex(ask(1, 1), ==, 0);
}

static void assert_sample(uint8_t status)
{
    ask_switch(GET, RESULT, 0, 0);
    g_assert_cmphex(ldl_be_p(data), ==, 7 << 16 | status);
}

UNIT_TEST("/pma/sampling", test_sampling)
{
    /* 2500 bit times at DDR */
    const int64_t tick = 500;
    g_autoptr(GBytes) state = NULL;

    make_subnet();
    start_sample(7);
    g_assert_cmphex(ldq_be_p(data), ==, 0x0002f90409249249);
    g_assert_cmphex(ldl_be_p(data + 8), ==, 0x12490001);
    start_sample(8);
    clock_step(100 * tick - 1);
    send_datagram(a->port, b->port->lid);
    assert_sample(1);
    clock_step(1);
    send_datagram(a->port, b->port->lid);
    send_datagram(b->port, a->port->lid);

    state = save_state(&vmstate_ib_switch, sw);
    g_assert_cmpint(load_state(&vmstate_ib_switch, sw, state), ==, 0);
    clock_step(200 * tick - 1);
    send_datagram(a->port, b->port->lid);
    assert_sample(2);
    clock_step(1);
    send_datagram(a->port, b->port->lid);
    assert_sample(0);
    g_assert_cmpuint(ldl_be_p(data + 4), ==, 2);
    g_assert_cmpuint(ldl_be_p(data + 8), ==, 2 * WORDS(100));
    g_assert_cmpuint(ldl_be_p(data + 12), ==, 0);
    g_assert_cmpuint(ldl_be_p(data + 60), ==, 1);
    settle();
}
