/*
 * The subnet administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"

#define PATH    0x35
#define MEMBER  0x38
#define COUNT   6

static IbSwitch *sw[3];
static IbSm *sm;
static TestAdapter *ca[COUNT];

/* A ring of three switches with two adapters each; the last has MTU 2048. */
static void make_ring(void)
{
    for (unsigned i = 0; i < 3; i++) {
        sw[i] = new_switch(TEST_GUID(100 + i), 20);
    }
    for (unsigned i = 0; i < 3; i++) {
        ib_port_connect(switch_port(sw[i], 1), switch_port(sw[(i + 1) % 3], 2));
    }
    for (unsigned i = 0; i < COUNT; i++) {
        ca[i] = new_adapter(TEST_GUID(1 + i), i == COUNT - 1 ? IB_MTU_2048 :
                                                               IB_MTU_4096);
        ib_port_connect(ca[i]->port, switch_port(sw[i / 2], i % 2 ? 18 : 3));
    }
    sm = new_manager(switch_port(sw[0], 0));
    settle();
}

static unsigned reach(unsigned from, uint16_t mlid)
{
    return receivers(ca[from], mlid, ca, COUNT);
}

/* With both GIDs, and what else is in @mask */
static uint8_t *begin_path(uint8_t method, unsigned to, uint64_t mask)
{
    uint8_t *record = begin_sa(method, PATH, 0xc | mask);

    ib_port_gid(ca[to]->port, 0, record + 8);
    ib_port_gid(ca[0]->port, 0, record + 24);
    return record;
}

UNIT_TEST("/sa/statuses", test_statuses)
{
    static const struct {
        uint8_t method;
        uint16_t attribute;
        unsigned status;
        uint8_t response;
    } rows[] = {
        { GET, 0x01, 0, 0x81 },
        { SET, 0x01, 0x0c, 0x81 },
        { GET, 0x03, 0x0c, 0x81 },          /* InformInfo */
        { SET, 0x11, 0x0c, 0x81 },          /* NodeRecord */
        { GET_TABLE, 0x39, 0x0c, 0x92 },    /* TraceRecord */
        { DELETE, PATH, 0x0c, 0x95 },
        { 0x13, 0x39, 0x08, 0x93 },         /* GetTraceTable */
        { GET, PATH, 0x600, 0x81 },
        { SET, MEMBER, 0x600, 0x81 },
        { DELETE, MEMBER, 0x600, 0x95 },
        { 0x03, PATH, NO_ANSWER },          /* Send */
        { 0x81, PATH, NO_ANSWER },
    };

    make_ring();
    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        ca[0]->payload[3] = 0;
        begin_sa(rows[i].method, rows[i].attribute, 0);
        g_assert_cmphex(ask_sa(ca[0]), ==, rows[i].status);
        g_assert_cmphex(ca[0]->payload[3], ==, rows[i].response);
    }
    begin_sa(GET, 0x01, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(ldq_be_p(sa_record(ca[0])), ==, 0x0102260000020012);
    request[2] = 1;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x04);
}

UNIT_TEST("/sa/addressing", test_addressing)
{
    IbPort *port;
    IbPacket pkt;

    make_ring();
    port = switch_port(sw[0], 0);
    begin_sa(GET, 0x01, 0);
    pkt = request_packet(ca[4], port->lid, 1);
    pkt.src_qp = 77;
    g_assert_cmphex(ask_with(ca[4], &pkt), ==, 0);
    g_assert_false(ca[4]->last.has_grh);

    pkt.has_grh = true;
    ib_port_gid(ca[4]->port, 0, pkt.grh.sgid);
    g_assert_cmphex(ask_with(ca[4], &pkt), ==, NO_ANSWER);
    ib_port_gid(port, 0, pkt.grh.dgid);
    g_assert_cmphex(ask_with(ca[4], &pkt), ==, 0);
    g_assert_true(ca[4]->last.has_grh);
    g_assert_cmpmem(ca[4]->last.grh.dgid, 16, pkt.grh.sgid, 16);

    pkt.qkey = 1;
    g_assert_cmphex(ask_with(ca[4], &pkt), ==, NO_ANSWER);
    pkt.pkey = 0x8001;
    g_assert_cmphex(ask_with(ca[4], &pkt), ==, NO_ANSWER);
    g_assert_cmpuint(port->qkey_violations, ==, 1);
    g_assert_cmpuint(port->pkey_violations, ==, 1);
}

UNIT_TEST("/sa/path", test_path)
{
    const uint8_t *got;
    uint8_t *path;

    make_ring();
    got = sa_record(ca[0]);
    /* ServiceID, TClass, Reversible, NumbPath, P_Key and QoSClass */
    path = begin_path(GET, 3, 0x7c03);
    stq_be_p(path, 0x0106000000004321);
    stl_be_p(path + 48, 0x0781ffff);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmpmem(got, 40, path, 40);
    g_assert_cmpuint(lduw_be_p(got + 40), ==, ca[3]->port->lid);
    g_assert_cmpuint(lduw_be_p(got + 42), ==, ca[0]->port->lid);
    /* No hop limit; MTU 4096, 20 Gb/s and lifetime 18, each "exactly" */
    g_assert_cmpmem(got + 44, 13, "\0\0\0\0\7\x80\xff\xff\0\0\x85\x86\x92", 13);

    begin_path(GET, 5, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(got[54], ==, 0x84);

    stw_be_p(begin_path(GET, 3, 0x2000) + 50, 0x8001);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x300);
    begin_path(GET, 3, 0)[8] = 0x20;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x500);
    stw_be_p(begin_sa(GET, PATH, 0x20) + 42, 1);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x400);

    ib_port_plug(ca[3]->port, false);
    settle();
    begin_path(GET, 3, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x300);
}

UNIT_TEST("/sa/selectors", test_selectors)
{
    /* 0 above, 0x40 below, 0x80 exactly, 0xc0 the best; 0 for no path */
    static const struct {
        unsigned offset;
        uint8_t asked, given;
    } rows[] = {
        { 54, 0x03, 0x85 }, { 54, 0x05, 0 }, { 54, 0x44, 0x83 },
        { 54, 0x41, 0 }, { 54, 0x82, 0x82 }, { 54, 0xc1, 0x85 },
        /* The codes of rates are not in their order: 4 is 30, 5 is 5 Gb/s. */
        { 55, 0x04, 0 }, { 55, 0x05, 0x86 }, { 55, 0x43, 0x85 },
        { 55, 0x84, 0 }, { 55, 0x4c, 0x86 },
        { 56, 0x11, 0x92 }, { 56, 0x52, 0x91 }, { 56, 0x12, 0 },
    };

    make_ring();
    for (unsigned i = 0; i < ARRAY_SIZE(rows); i++) {
        unsigned at = rows[i].offset;

        begin_path(GET, 3, 0x30000 << 2 * (at - 54))[at] = rows[i].asked;
        g_assert_cmphex(ask_sa(ca[0]), ==, rows[i].given ? 0 : 0x300);
        if (rows[i].given) {
            g_assert_cmphex(sa_record(ca[0])[at], ==, rows[i].given);
        }
    }
}

/* The paths from the first adapter to all 9 end ports: 3 segments */
static unsigned ask_for_table(void)
{
    ib_port_gid(ca[0]->port, 0, begin_sa(GET_TABLE, PATH, 8) + 24);
    return ask_sa(ca[0]);
}

static unsigned acknowledge(uint32_t segment, uint32_t window)
{
    return acknowledge_table(ca[0], segment, window);
}

static void assert_segment(uint8_t flags, uint32_t number, uint32_t length)
{
    g_assert_cmphex(ldl_be_p(ca[0]->payload + 24), ==, 0x0101f800 | flags << 8);
    g_assert_cmpuint(ldl_be_p(ca[0]->payload + 28), ==, number);
    g_assert_cmpuint(ldl_be_p(ca[0]->payload + 32), ==, length);
    /* An empty table, which has only the SA header, has no AttributeOffset. */
    g_assert_cmpuint(lduw_be_p(ca[0]->payload + 44), ==, length == 20 ? 0 : 8);
}

static void reload(void)
{
    g_autoptr(GBytes) state = save_state(&vmstate_ib_sm, sm);

    ib_sa_reset(&sm->sa);
    g_assert_cmpint(load_state(&vmstate_ib_sm, sm, state), ==, 0);
}

UNIT_TEST("/sa/table", test_table)
{
    uint8_t table[600];

    make_ring();
    begin_path(GET_TABLE, 3, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    assert_segment(7, 1, 20 + 64);
    begin_path(GET_TABLE, 3, 0)[23] = 99;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    assert_segment(7, 1, 20);

    g_assert_cmphex(ask_for_table(), ==, 0);
    assert_segment(3, 1, 3 * 20 + 9 * 64);
    memcpy(table, sa_record(ca[0]), 200);
    g_assert_cmphex(acknowledge(1, 2), ==, 0);
    assert_segment(1, 2, 0);
    memcpy(table + 200, sa_record(ca[0]), 200);
    reload();
    g_assert_cmphex(acknowledge(2, 64), ==, 0);
    assert_segment(5, 3, 20 + 9 * 64 - 400);
    memcpy(table + 400, sa_record(ca[0]), 200);
    g_assert_cmphex(acknowledge(3, 64), ==, NO_ANSWER);
    settle();
    for (unsigned i = 0; i < 9; i++) {
        g_assert_cmpuint(lduw_be_p(table + 64 * i + 40), ==, i + 1);
    }
}

UNIT_TEST("/sa/tables-are-capped", test_tables_are_capped)
{
    make_ring();
    for (unsigned i = 0; i < 8; i++) {
        g_assert_cmphex(ask_for_table(), ==, 0);
    }
    g_assert_cmphex(ask_for_table(), ==, 0x100);

    /* Each table is sent three more times, and then aborted. */
    ca[0]->received = 0;
    clock_step(4 * SECOND);
    settle();
    g_assert_cmpuint(ca[0]->received, ==, 8 * 4);
    g_assert_cmphex(ldl_be_p(ca[0]->payload + 24), ==, 0x0104f97e);
    g_assert_cmphex(ask_for_table(), ==, 0);
}

UNIT_TEST("/sa/broadcast-group", test_broadcast_group)
{
    make_ring();
    g_assert_cmphex(join_group(ca[1], 0), ==, 0xc000);
    g_assert_cmpmem(sa_record(ca[1]), 32, request + 56, 32);
    g_assert_cmpmem(sa_record(ca[1]) + 32, 17,
                    "\0\0\x0b\x1b\xc0\0\x84\0\xff\xff\x83\x92\0\0\0\0\x21", 17);
    begin_member(ca[1], DELETE, 0, 1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    begin_member(ca[1], GET, 0, 0);
    stq_be_p(request + 48, 1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmphex(ldl_be_p(sa_record(ca[1]) + 32), ==, 0xb1b);
}

UNIT_TEST("/sa/group-routes", test_group_routes)
{
    uint16_t mlid;

    make_ring();
    /* The group gets the MTU of its creator, which has the smallest. */
    mlid = join_group(ca[5], 7);
    g_assert_cmphex(join_group(ca[2], 7), ==, mlid);
    g_assert_cmphex(join_group(ca[1], 7), ==, mlid);
    begin_member(ca[4], SET, 7, 4);
    g_assert_cmphex(ask_sa(ca[4]), ==, 0);
    for (unsigned i = 0; i < COUNT; i++) {
        g_assert_cmphex(reach(i, mlid), ==, 0x26 & ~(1 << i));
    }
    g_assert_cmphex(reach(0, mlid + 1), ==, 0x3e);

    ib_port_plug(switch_port(sw[0], 1), false);
    settle();
    g_assert_cmphex(reach(0, mlid), ==, 0x26);

    reload();
    begin_member(ca[2], DELETE, 7, 1);
    g_assert_cmphex(ask_sa(ca[2]), ==, 0);
    g_assert_cmphex(reach(0, mlid), ==, 0x22);

    /* Even a bounce that no sweep sees in between ends a membership. */
    ib_port_plug(ca[5]->port, false);
    ib_port_plug(ca[5]->port, true);
    settle();
    g_assert_cmphex(reach(0, mlid), ==, 0x02);

    /* The group goes with its last full member. */
    ib_port_plug(ca[1]->port, false);
    settle();
    g_assert_cmphex(reach(0, mlid), ==, 0x3c);
    g_assert_cmphex(join_group(ca[0], 8), ==, mlid);
}

UNIT_TEST("/sa/bad-joins", test_bad_joins)
{
    uint8_t *record;

    make_ring();
    begin_member(ca[0], SET, 7, 1);
    stq_be_p(request + 48, 0x10083);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x600);
    begin_member(ca[0], SET, 7, 4);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    begin_member(ca[0], SET, 7, 1)[0] = 0xfe;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    begin_member(ca[0], SET, 7, 1)[41] = 1;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    begin_member(ca[1], SET, 0, 1)[31] = 99;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    begin_member(ca[0], DELETE, 0, 1);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    g_assert_cmpuint(sm->sa.group_top, ==, 1);

    /* A group of MTU 4096 takes no other Q_Key, and no port of MTU 2048. */
    record = begin_member(ca[0], SET, 7, 1);
    request[55] |= 0x30;
    record[38] = 0x85;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    begin_member(ca[1], SET, 7, 1)[32] = 1;
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x200);
    begin_member(ca[5], SET, 7, 1);
    g_assert_cmphex(ask_sa(ca[5]), ==, 0x200);
    g_assert_cmpuint(sm->sa.member_count, ==, 1);

    memset(begin_member(ca[0], SET, 8, 1), 0, 16);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(ldq_be_p(sa_record(ca[0])), ==, 0xff12a01bfe800000);
}

UNIT_TEST("/sa/send-only-full-member", test_send_only_full_member)
{
    uint16_t mlid;

    make_ring();
    begin_member(ca[1], SET, 7, 8);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    mlid = join_group(ca[2], 7);
    reload();
    begin_member(ca[3], SET, 7, 2);
    g_assert_cmphex(ask_sa(ca[3]), ==, 0);
    g_assert_cmphex(reach(0, mlid), ==, 0x0c);

    /* The sender keeps the group alive. */
    begin_member(ca[2], DELETE, 7, 1);
    g_assert_cmphex(ask_sa(ca[2]), ==, 0);
    g_assert_cmphex(reach(1, mlid), ==, 0x08);
}

UNIT_TEST("/sa/proxy-join", test_proxy_join)
{
    g_autoptr(GBytes) without_proxies = NULL;
    IbPacket pkt;

    make_ring();
    join_group(ca[3], 0);
    without_proxies = save_state(&vmstate_ib_sm, sm);
    begin_member(ca[3], DELETE, 0, 1);
    g_assert_cmphex(ask_sa(ca[3]), ==, 0);

    begin_member(ca[3], SET, 0, 1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmphex(reach(0, 0xc000), ==, 0x08);
    reload();
    begin_member(ca[3], SET, 0, 2);
    g_assert_cmphex(ask_sa(ca[2]), ==, 0);
    g_assert_cmphex(lduw_be_p(sa_record(ca[2]) + 48), ==, 0x2380);

    /* The requester must be in the subnet too. */
    begin_member(ca[4], SET, 0, 1);
    pkt = request_packet(ca[1], ca[1]->port->sm_lid, 1);
    pkt.slid = 0x2000;
    g_assert_cmphex(ask_with(ca[1], &pkt), ==, NO_ANSWER);
    g_assert_cmpuint(sm->sa.member_count, ==, 1);

    g_assert_cmpint(load_state(&vmstate_ib_sm, sm, without_proxies), ==, 0);
    begin_member(ca[3], DELETE, 0, 1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x200);
}

UNIT_TEST("/sa/assigned-mgid-is-unique", test_assigned_mgid_is_unique)
{
    uint8_t *record;

    /* A client takes the site-local MGID that the next group would get. */
    make_ring();
    record = begin_member(ca[0], SET, 7, 0x51);
    stq_be_p(record, 0xff15a01bfe800000);
    stq_be_p(record + 8, 0xc002);
    request[54] |= 0x80;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    memset(record, 0, 16);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(ldq_be_p(sa_record(ca[0])), ==, 0xff15a01bfe800000);
    g_assert_cmphex(ldq_be_p(sa_record(ca[0]) + 8), ==, 0xc003);
}

UNIT_TEST("/sa/groups-run-out", test_groups_run_out)
{
    make_ring();
    for (unsigned i = 1; i < 0x3ff; i++) {
        g_assert_cmphex(join_group(ca[3], i), ==, 0xc000 + i);
    }
    begin_member(ca[3], SET, 0x3ff, 1);
    g_assert_cmphex(ask_sa(ca[3]), ==, 0x100);
    g_assert_cmphex(reach(0, 0xc3fe), ==, 0x08);
    g_assert_cmphex(reach(0, 0xd000), ==, 0x3e);
}

static void transmit_data(IbLinkOps *ops, IbPort *from, const IbPacket *pkt)
{
    TestLink *w = container_of(ops, TestLink, ops);

    if (pkt->vl != 15 || !w->to_lose) {
        ib_port_arrive(from->peer, pkt);
    }
}

UNIT_TEST("/sa/join-waits-for-routes", test_join_waits)
{
    TestLink *link;

    make_ring();
    link = new_link(switch_port(sw[0], 1));
    link->ops.transmit = transmit_data;
    link->to_lose = 1;
    for (unsigned i = 0; i < 128; i++) {
        begin_member(ca[1], SET, 0, 1);
        g_assert_cmphex(ask_sa(ca[1]), ==, NO_ANSWER);
    }
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x100);

    ca[1]->received = 0;
    clock_step(250 * SCALE_MS);
    g_assert_cmpuint(ca[1]->received, ==, 0);
    link->to_lose = 0;
    reload();
    settle();
    g_assert_cmpuint(ca[1]->received, ==, 128);
    g_assert_cmphex(reach(2, 0xc000), ==, 0x02);
}

UNIT_TEST("/sa/paused-member", test_paused_member)
{
    TestLink *link;

    make_ring();
    join_group(ca[3], 0);
    link = new_link(ca[3]->port);
    link->to_lose = UINT_MAX;
    ib_port_plug(ca[5]->port, false);
    clock_step(SECOND / 2);
    join_group(ca[0], 0);
    g_assert_cmphex(reach(4, 0xc000), ==, 0x09);
    begin_path(GET, 3, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
}

UNIT_TEST("/sa/client-without-room", test_client_without_room)
{
    TestLink *link;

    make_ring();
    link = new_link(ca[1]->port->peer);
    link->full = true;
    begin_sa(GET, 0x01, 0);
    for (unsigned i = 0; i < 200; i++) {
        g_assert_cmphex(ask_sa(ca[1]), ==, NO_ANSWER);
    }
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    link->full = false;
    ib_loop_unblock();
    settle();
    g_assert_cmpuint(ca[1]->received, ==, 127);
}

UNIT_TEST("/sa/on-an-adapter", test_on_an_adapter)
{
    IbPacket pkt;

    ca[0] = new_adapter(TEST_GUID(1), IB_MTU_4096);
    ca[1] = adapter_at(ca[0]->port, TEST_GUID(2));
    new_manager(ca[0]->port);
    settle();
    g_assert_cmphex(join_group(ca[1], 0), ==, 0xc000);
    g_assert_cmpuint(ca[0]->received, ==, 0);
    g_assert_cmphex(join_group(ca[0], 0), ==, 0xc000);
    g_assert_cmpuint(ca[0]->received, ==, 1);

    /* Other classes are the guest's. */
    begin_request(7, 2, GET, 1);
    pkt = request_packet(ca[1], ca[0]->port->lid, 1);
    g_assert_cmphex(ask_with(ca[1], &pkt), ==, NO_ANSWER);
    g_assert_cmpuint(ca[0]->received, ==, 2);
}

UNIT_TEST("/sa/bad-state", test_bad_state)
{
    static const IbSaMember bad[] = {
        { 1, 4, 1 }, { 0xffff, 4, 1 }, { 0, 0, 1 }, { 0, 900, 1 },
        { 0, 0xffff, 1 }, { 0, 4, 0 }, { 0, 4, 16 },
    };

    for (unsigned i = 0; i < ARRAY_SIZE(bad); i++) {
        g_autoptr(GBytes) state = NULL;
        IbSaMember good;

        make_ring();
        join_group(ca[0], 0);
        good = sm->sa.members[0];
        sm->sa.members[0] = bad[i];
        state = save_state(&vmstate_ib_sa, &sm->sa);
        sm->sa.members[0] = good;
        g_assert_cmpint(load_state(&vmstate_ib_sa, &sm->sa, state), <, 0);
        g_assert_cmpuint(sm->sa.member_count, ==, 1);
        g_assert_cmpmem(sm->sa.members, sizeof(good), &good, sizeof(good));
        g_free(take_reports());
        fixture_clear();
    }
}

static GRand *series;

static unsigned roll(unsigned limit)
{
    return g_rand_int_range(series, 0, limit);
}

/* Mostly @usual, and otherwise a number below @limit */
static unsigned mostly(unsigned usual, unsigned limit)
{
    return roll(8) ? usual : roll(limit);
}

static uint8_t any_limit(unsigned usual)
{
    unsigned selector = roll(4);

    return selector << 6 | (roll(2) ? usual : roll(25));
}

static void begin_any_member(const TestAdapter *a, uint8_t method)
{
    static const uint32_t starts[] = {
        0, 0xfe120000, 0xff120000, 0xff320000, 0xff12a01b, 0xff15a01b,
        0xff15601b, 0xff12401b,
    };
    uint8_t *record = begin_member(a, method, roll(3), 0);

    stl_be_p(record, starts[mostly(7, 8)]);
    if (!record[0]) {
        memset(record, 0, 16);
    }
    record[16] = mostly(0xfe, 256);
    stl_be_p(record + 32, 0x1200 | mostly(0x34, 256));
    stw_be_p(record + 36, 0xc000 + roll(4));
    record[38] = any_limit(4);
    record[40] = 0xff ^ mostly(0, 4) << 6;
    record[42] = any_limit(3);
    record[43] = any_limit(18);
    record[47] = mostly(0, 256);
    record[48] = mostly(2, 16) << 4;
    record[48] |= roll(2) ?: roll(16);
    record[49] = mostly(0, 256);
}

static void begin_any_path(uint8_t method)
{
    uint8_t *record = begin_path(method, roll(COUNT), 0);

    record[0] = record[7] = record[47] = record[53] = roll(256);
    record[8] = mostly(0xfe, 256);
    record[41] = roll(11);
    record[43] = roll(11);
    record[44] = mostly(0, 256);
    record[49] = roll(2);
    stw_be_p(record + 50, 0xffff ^ mostly(0, 4) << 14);
    record[54] = any_limit(4);
    record[55] = any_limit(3);
    record[56] = any_limit(18);
}

/* The digest is of the responses that the SA of format 1 gave. */
UNIT_TEST("/sa/format-1", test_format1)
{
    static const uint8_t methods[] = { GET, GET_TABLE, SET, SET, DELETE };
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA1);

    make_ring();
    sm->port->node->compat = IB_COMPAT_FORMAT1;
    series = g_rand_new_with_seed(1);
    for (unsigned i = 0; i < 20000; i++) {
        uint8_t method = methods[roll(ARRAY_SIZE(methods))];
        bool is_query = method == GET || method == GET_TABLE;
        TestAdapter *a = ca[is_query ? 0 : roll(COUNT)];

        if (!roll(100)) {
            begin_sa(method, roll(2) ?: 0x11, 0);
        } else if (is_query && roll(2)) {
            begin_any_path(method);
        } else {
            begin_any_member(roll(8) ? a : ca[roll(COUNT)], method);
        }
        for (unsigned flips = roll(7); flips; flips--) {
            stq_be_p(request + 48, ldq_be_p(request + 48) ^ 1 << roll(23));
        }
        stq_be_p(request + 8, i);
        request[43] = mostly(0, 2);     /* SM_Key */
        request[45] = mostly(0, 9);     /* AttributeOffset */
        g_assert_cmphex(ask_sa(a), !=, NO_ANSWER);
        /* An active RMPP transfer has a response for each ACK but the last. */
        for (unsigned segment = 1;; segment++) {
            g_checksum_update(digest, a->payload, IB_MAD_SIZE);
            if (!(a->payload[26] & 1) ||
                acknowledge(segment, segment + 1) == NO_ANSWER) {
                break;
            }
        }
    }
    g_rand_free(series);
    g_assert_cmpstr(g_checksum_get_string(digest), ==,
                    "555af951dea37d238c93ea379532d350ddee48a5");
}
