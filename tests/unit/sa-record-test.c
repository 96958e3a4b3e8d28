/*
 * The subnet administrator's records of nodes, and its tables of paths
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"

enum {
    NODE = 0x11, PORT = 0x12, SL_TO_VL = 0x13, SWITCH = 0x14, LINEAR = 0x15,
    MULTICAST = 0x17, MANAGER = 0x18, LINK = 0x20, GUIDS = 0x30, PKEYS = 0x33,
    PATH = 0x35, ARBITRATION = 0x36, MULTIPATH = 0x3a,
};

static IbSwitch *sw[2];
static IbSm *sm;
static TestAdapter *ca[2];

/* Switches of 20 and 3 ports have LIDs 1 and 2; their adapters 3 and 4. */
static void make_subnet(void)
{
    for (unsigned i = 0; i < 2; i++) {
        sw[i] = new_switch(TEST_GUID(100 + i), i ? 3 : 20);
        ca[i] = adapter_at(switch_port(sw[i], i ? 3 : 18), TEST_GUID(1 + i));
        switch_port(sw[i], 0)->lid = 1 + i;
        ca[i]->port->lid = 3 + i;
    }
    ib_port_connect(switch_port(sw[0], 1), switch_port(sw[1], 2));
    sm = new_manager(switch_port(sw[0], 0));
    settle();
}

/* Start a query whose mask has the LID, and what else is in @mask. */
static uint8_t *begin_lid(uint8_t method, uint16_t attribute, uint16_t lid,
                          uint64_t mask)
{
    uint8_t *record = begin_sa(method, attribute, mask | 1);

    stw_be_p(record, lid);
    return record;
}

static const uint8_t *get_record(void)
{
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    return sa_record(ca[0]);
}

UNIT_TEST("/sa-record/whole-tables", test_whole_tables)
{
    static const struct {
        uint16_t attribute;
        unsigned size, count;
    } rows[] = {
        { NODE, 112, 4 }, { PORT, 72, 21 + 4 + 2 },
        { SL_TO_VL, 16, 21 * 21 + 4 * 4 + 2 }, { SWITCH, 24, 2 },
        { LINEAR, 72, 2 }, { MULTICAST, 72, 2 + 1 }, { MANAGER, 32, 1 },
        { LINK, 8, 6 }, { GUIDS, 72, 4 }, { PKEYS, 72, 21 + 4 + 2 },
        { ARBITRATION, 72, 4 * (21 + 4 + 2) }, { PATH, 64, 16 },
    };

    make_subnet();
    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        begin_sa(GET_TABLE, rows[i].attribute, 0);
        set_sm_key(1);
        g_assert_cmpuint(read_table(ca[0], rows[i].size), ==, rows[i].count);
        settle();
    }
}

/* Each component matches its record, and no longer with its last bit changed */
static void check_components(uint16_t attribute, uint16_t lid,
                             const int16_t *widths, uint64_t fixed)
{
    uint8_t record[200];
    unsigned end = 0;

    begin_lid(GET, attribute, lid, fixed);
    set_sm_key(1);
    memcpy(record, get_record(), sizeof(record));
    for (unsigned bit = 0; widths[bit]; bit++) {
        end += abs(widths[bit]);
        memcpy(begin_sa(GET, attribute, fixed | 1 | 1ULL << bit), record, 200);
        set_sm_key(1);
        g_assert_cmphex(ask_sa(ca[0]), ==, 0);
        request[56 + (end - 1) / 8] ^= 0x80 >> (end - 1) % 8;
        if (bit && !(fixed >> bit & 1)) {
            g_assert_cmphex(ask_sa(ca[0]), ==, widths[bit] < 0 ? 0 : 0x300);
        }
    }
}

UNIT_TEST("/sa-record/components", test_components)
{
    make_subnet();
    check_components(NODE, 4, (int16_t[]) {
        16, -16, 8, 8, 8, 8, 64, 64, 64, 16, 16, 32, 8, 24, 512, 0 }, 0);
    /* Up to the LMC */
    check_components(PORT, 2, (int16_t[]) {
        16, 8, -8, 64, 64, 16, 16, 32, 16, 16, 8, 8, 8, 8, 4, 4, 4, 4, 2, -3, 3,
        0 }, 2);
    check_components(LINK, 4, (int16_t[]) { 16, 8, 8, 16, 0 }, 0);

    /* OpenSM's numbers for the last components, and the first that is wrong */
    begin_lid(GET, PORT, 4, 1ULL << 45)[4 + 51] = 18;
    get_record();
    begin_lid(GET, PORT, 4, 1ULL << 42)[4 + 50] = 8;
    get_record();
    begin_lid(GET, PORT, 4, 1ULL << 57)[4 + 63] = 1;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x300);
}

UNIT_TEST("/sa-record/values", test_values)
{
    const uint8_t *got;

    make_subnet();
    join_group(ca[0], 0);
    begin_lid(GET, NODE, 4, 0);
    got = get_record();
    g_assert_cmpmem(got, 8, "\0\4\0\0\1\1\1\2", 8);
    g_assert_cmphex(ldq_be_p(got + 24), ==, TEST_GUID(2) + 1);
    g_assert_cmpstr((char *)got + 44, ==, "test adapter");

    /* The records are those of now, not of the last sweep. */
    switch_port(sw[1], 3)->sl_to_vl[2] = 0x0123;
    stw_be_p(begin_lid(GET, SL_TO_VL, 2, 6) + 2, 0x0203);
    g_assert_cmphex(ldq_be_p(get_record() + 8), ==, 0x0123);
    ca[1]->port->guids[7] = 77;
    begin_lid(GET, GUIDS, 4, 0);
    g_assert_cmphex(ldq_be_p(get_record() + 64), ==, 77);

    /* An adapter ignores the port, and a block that it lacks is empty. */
    ca[1]->port->vl_weights[1][1] = 9;
    begin_lid(GET, ARBITRATION, 4, 6)[3] = 3;
    g_assert_cmpmem(get_record(), 10, "\0\4\1\3\0\0\0\0\0\x09", 10);
    begin_lid(GET, ARBITRATION, 4, 6)[3] = 4;
    g_assert_cmpmem(get_record(), 10, "\0\4\1\4\0\0\0\0\0\0", 10);

    begin_lid(GET, LINEAR, 1, 0);
    g_assert_cmpmem(get_record() + 8, 6, "\xff\0\1\x12\1\xff", 6);
    begin_lid(GET, MULTICAST, 1, 2)[2] = 0x10;
    g_assert_cmpmem(get_record() + 2, 8, "\x10\0\0\0\0\0\0\4", 8);
    begin_lid(GET, LINK, 2, 2)[2] = 2;
    g_assert_cmpmem(get_record(), 6, "\0\2\2\1\0\1", 6);
    begin_sa(GET, MANAGER, 0);
    got = get_record();
    g_assert_cmphex(ldq_be_p(got + 4), ==, TEST_GUID(100));
    g_assert_cmphex(got[24], ==, 0x13);
    begin_lid(GET, SWITCH, 4, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x300);
    begin_sa(GET, NODE, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x400);
}

UNIT_TEST("/sa-record/capabilities", test_capabilities)
{
    make_subnet();
    stl_be_p(begin_sa(GET, PORT, 0x80) + 4 + 20, 2);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x300);
    request[20] = 0x80;
    g_assert_cmpmem(get_record(), 3, "\0\1\0", 3);
}

UNIT_TEST("/sa-record/keys", test_keys)
{
    make_subnet();
    ca[1]->port->mkey = 5;
    begin_lid(GET, PORT, 4, 0);
    g_assert_cmphex(ldq_be_p(get_record() + 4), ==, 0);
    set_sm_key(1);
    g_assert_cmphex(ldq_be_p(get_record() + 4), ==, 5);
    set_sm_key(2);
    g_assert_cmphex(ask_sa(ca[0]), ==, NO_ANSWER);

    begin_lid(GET, PKEYS, 4, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    set_sm_key(1);
    g_assert_cmpmem(get_record() + 8, 4, "\xff\xff\0", 4);
}

UNIT_TEST("/sa-record/silent-node", test_silent_node)
{
    g_autoptr(GBytes) state = NULL;
    TestLink *link;

    make_subnet();
    link = new_link(ca[1]->port);
    link->to_lose = UINT_MAX;
    for (unsigned i = 0; i < 32; i++) {
        begin_lid(GET, NODE, 4, 0);
        g_assert_cmphex(ask_sa(ca[0]), ==, NO_ANSWER);
    }
    /* A repeated request takes no further place. */
    g_assert_cmphex(ask_sa(ca[0]), ==, NO_ANSWER);
    begin_lid(GET, NODE, 4, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x100);
    state = save_state(&vmstate_ib_sm, sm);

    ca[0]->received = 0;
    clock_step(3399 * (int64_t)SCALE_MS);
    g_assert_cmpuint(ca[0]->received, ==, 0);
    clock_step(2 * SCALE_MS);
    g_assert_cmpuint(ca[0]->received, ==, 32);
    begin_sa(GET_TABLE, NODE, 0);
    g_assert_cmpuint(read_table(ca[0], 112), ==, 3);

    link->to_lose = 0;
    ca[0]->received = 0;
    g_assert_cmpint(load_state(&vmstate_ib_sm, sm, state), ==, 0);
    settle();
    g_assert_cmpuint(ca[0]->received, ==, 32);
    g_assert_cmphex(ldl_be_p(ca[0]->payload + 2), ==, 0x02810000);
}

UNIT_TEST("/sa-record/tables-are-capped", test_tables_are_capped)
{
    IbSwitch *next, *last;

    make_subnet();
    last = sw[0];
    /* 16 switches of 63 ports have 1 MiB of SL-to-VL records. */
    for (unsigned i = 0; i < 16; i++, last = next) {
        next = new_switch(TEST_GUID(200 + i), 63);
        ib_port_connect(switch_port(last, 2), switch_port(next, 1));
        for (unsigned j = 0; j < 7; j++) {
            adapter_at(switch_port(next, 3 + j), TEST_GUID(300 + 7 * i + j));
        }
    }
    clock_step(SCALE_MS);
    begin_sa(GET_TABLE, SL_TO_VL, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x100);
    begin_sa(GET_TABLE, PATH, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x100);
    begin_sa(GET_TABLE, NODE, 0);
    g_assert_cmpuint(read_table(ca[0], 112), ==, 4 + 16 * 8);
}

/* From the first adapter, to both */
static uint8_t *begin_multipath(uint64_t mask)
{
    uint8_t *record = begin_sa(0x14, MULTIPATH, 0x180000 | mask);

    record[15] = 1;
    record[16] = 2;
    for (unsigned i = 0; i < 3; i++) {
        ib_port_gid(ca[i / 2]->port, 0, record + 24 + 16 * i);
    }
    return record;
}

static void ask_multipath(unsigned status)
{
    IbPacket pkt = request_packet(ca[0], 1, 1);

    ca[0]->received = 0;
    ib_port_send(ca[0]->port, &pkt);
    settle();
    g_assert_cmphex(ca[0]->payload[3], ==, 0x94);
    g_assert_cmphex(lduw_be_p(ca[0]->payload + 4), ==, status);
}

UNIT_TEST("/sa-record/multipath", test_multipath)
{
    const uint8_t *got;

    make_subnet();
    got = sa_record(ca[0]);
    /* With SL 5, and as one RMPP segment, which gets an ACK first */
    begin_multipath(0x200)[9] = 5;
    stl_be_p(request + 24, 0x01010700);
    ask_multipath(0);
    g_assert_cmpuint(ca[0]->received, ==, 2);
    g_assert_cmphex(lduw_be_p(ca[0]->payload + 16), ==, PATH);
    g_assert_cmpuint(ldl_be_p(ca[0]->payload + 32), ==, 20 + 2 * 64);
    g_assert_cmphex(ldl_be_p(got + 64 + 40), ==, 0x00040003);
    g_assert_cmphex(got[53], ==, 5);

    request[26] = 3;
    ask_multipath(0);
    g_assert_cmpuint(ca[0]->received, ==, 1);
    g_assert_cmphex(ldl_be_p(ca[0]->payload + 24), ==, 0x0103f901);

    begin_multipath(0x40)[5] = 1;
    ask_multipath(0);
    g_assert_cmpuint(ldl_be_p(ca[0]->payload + 32), ==, 20 + 64);
    begin_multipath(0)[16] = 11;
    ask_multipath(0x200);
    begin_multipath(0)[40] = 0xff;
    ask_multipath(0x500);
    begin_sa(0x14, MULTIPATH, 0);
    ask_multipath(0x600);
}
