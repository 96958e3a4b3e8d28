/*
 * What the subnet administrator keeps for clients: services and subscriptions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"

enum { INFORM = 0x03, SERVICE = 0x31, INFORM_RECORD = 0xf3 };
enum { HAS_LEASE = 0x10, HAS_KEY = 0x20, HAS_NAME = 0x40 };

static IbSwitch *sw;
static IbSm *sm;
static TestAdapter *ca[3];

static void make_subnet(void)
{
    sw = new_switch(TEST_GUID(100), 4);
    for (unsigned i = 0; i < ARRAY_SIZE(ca); i++) {
        ca[i] = adapter_at(switch_port(sw, 1 + i), TEST_GUID(1 + i));
    }
    sm = new_manager(switch_port(sw, 0));
    settle();
}

static void reload(void)
{
    g_autoptr(GBytes) state = save_state(&vmstate_ib_sm, sm);

    ib_sa_reset(&sm->sa);
    g_assert_cmpint(load_state(&vmstate_ib_sm, sm, state), ==, 0);
}

static void plug(TestAdapter *a, bool plugged)
{
    ib_port_plug(a->port, plugged);
    clock_step(SCALE_US);
}

/* A service of the first adapter, by its ID and GID and what is in @mask */
static uint8_t *begin_service(uint8_t method, uint64_t id, uint64_t mask)
{
    uint8_t *record = begin_sa(method, SERVICE, 3 | mask);

    stq_be_p(record, id);
    ib_port_gid(ca[0]->port, 0, record + 8);
    return record;
}

static unsigned count_services(void)
{
    begin_sa(GET_TABLE, SERVICE, 0);
    return read_table(ca[1], 176);
}

UNIT_TEST("/sa-service/set-get-delete", test_set_get_delete)
{
    make_subnet();
    for (unsigned id = 1; id <= 3; id++) {
        uint8_t *record = begin_service(SET, id, HAS_NAME);

        record[48] = id == 1 ? 'a' : 'b';
        record[175] = id;
        g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    }
    /* The default P_Key, and no end of the lease */
    g_assert_cmphex(ldq_be_p(sa_record(ca[0]) + 24), ==, 0xffff0000ffffffff);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    reload();
    g_assert_cmpuint(count_services(), ==, 3);

    /* The last component is the second word of ServiceData64. */
    begin_sa(GET, SERVICE, 1ULL << 36)[175] = 2;
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmpuint(ldq_be_p(sa_record(ca[1])), ==, 2);

    begin_sa(DELETE, SERVICE, HAS_NAME)[48] = 'b';
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x400);
    begin_sa(DELETE, SERVICE, HAS_NAME)[48] = 'a';
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x300);
    begin_service(DELETE, 3, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    begin_sa(DELETE, SERVICE, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x600);
    g_assert_cmpuint(count_services(), ==, 1);

    begin_sa(SET, SERVICE, 1);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    stw_be_p(begin_service(SET, 4, 4) + 24, 0x8001);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    plug(ca[0], false);
    g_assert_cmpuint(count_services(), ==, 0);
}

UNIT_TEST("/sa-service/lease", test_lease)
{
    make_subnet();
    begin_service(SET, 1, HAS_LEASE)[31] = 10;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    settle();
    clock_step(3 * SECOND);
    reload();
    begin_service(GET, 1, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmpuint(ldl_be_p(sa_record(ca[1]) + 28), ==, 7);
    clock_step(7 * SECOND);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x300);
}

UNIT_TEST("/sa-service/key", test_key)
{
    make_subnet();
    begin_service(SET, 1, HAS_KEY)[47] = 7;
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    begin_service(GET, 1, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmpuint(sa_record(ca[1])[47], ==, 0);
    set_sm_key(1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmpuint(sa_record(ca[1])[47], ==, 7);

    begin_service(SET, 1, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x200);
    begin_service(DELETE, 1, HAS_KEY)[47] = 8;
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x200);
    begin_service(SET, 1, HAS_KEY)[47] = 7;
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    begin_service(DELETE, 1, 0);
    g_assert_cmphex(ask_sa(ca[2]), ==, 0x200);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
}

UNIT_TEST("/sa-service/capped", test_services_are_capped)
{
    make_subnet();
    for (unsigned id = 0; id <= 512; id++) {
        begin_service(SET, id, HAS_LEASE)[31] = id ? 2 : 1;
        g_assert_cmphex(ask_sa(ca[0]), ==, id < 512 ? 0 : 0x100);
    }
    clock_step(SECOND);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmpuint(count_services(), ==, 512);
}

/* For a generic trap of any type, from any LID and producer */
static uint8_t *begin_inform(uint16_t trap, bool subscribe)
{
    uint8_t *info = begin_sa(SET, INFORM, 0);

    stw_be_p(info + 16, 0xffff);
    info[22] = 1;
    info[23] = subscribe;
    stl_be_p(info + 24, 0xffff0000 | trap);
    stl_be_p(info + 28, !subscribe << 8);
    stl_be_p(info + 32, 0xffffff);
    return info;
}

static void subscribe(TestAdapter *a, uint16_t trap)
{
    begin_inform(trap, true);
    g_assert_cmphex(ask_sa(a), ==, 0);
    a->received = 0;
}

static void answer_report(TestAdapter *a)
{
    memcpy(request, a->payload, sizeof(request));
    request[3] = 0x86;
    g_assert_cmphex(ask_sa(a), ==, NO_ANSWER);
}

/* @a has had one Report, whose Notice this returns after answering it. */
static const uint8_t *take_report(TestAdapter *a, uint16_t trap)
{
    g_assert_cmpuint(a->received, ==, 1);
    g_assert_cmphex(ldl_be_p(a->payload), ==, 0x01030206);
    g_assert_cmphex(lduw_be_p(a->payload + 16), ==, 2);
    g_assert_cmpuint(lduw_be_p(sa_record(a) + 4), ==, trap);
    answer_report(a);
    a->received = 0;
    return sa_record(a);
}

UNIT_TEST("/sa-event/ports-and-groups", test_ports_and_groups)
{
    const uint8_t *notice;

    make_subnet();
    for (uint16_t trap = 64; trap <= 67; trap++) {
        subscribe(ca[0], trap);
    }
    reload();
    join_group(ca[1], 7);
    notice = take_report(ca[0], 66);
    g_assert_cmpmem(notice, 8, "\x83\0\0\4\0\x42\0\1", 8);
    g_assert_cmphex(ldq_be_p(notice + 24), ==, 7);
    g_assert_cmphex(ldq_be_p(notice + 72), ==, TEST_GUID(100));
    begin_member(ca[1], DELETE, 7, 1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    notice = take_report(ca[0], 67);
    g_assert_cmphex(ldq_be_p(notice + 24), ==, 7);

    plug(ca[2], false);
    notice = take_report(ca[0], 65);
    g_assert_cmphex(ldq_be_p(notice + 24), ==, TEST_GUID(3) + 1);
    plug(ca[2], true);
    notice = take_report(ca[0], 64);
    g_assert_cmphex(ldq_be_p(notice + 24), ==, TEST_GUID(3) + 1);
    settle();

    begin_inform(65, false);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0x200);
    plug(ca[2], false);
    settle();
}

UNIT_TEST("/sa-event/forwarded", test_forwarded)
{
    const uint8_t *notice;
    IbPacket pkt;

    make_subnet();
    subscribe(ca[0], 0xffff);
    /* The second subscription is to one LID, which is not that of the traps. */
    stl_be_p(begin_inform(0xffff, true) + 16, 0x00020000);
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    ca[0]->received = 0;
    ib_port_set_capabilities(ca[2]->port, 0x10000);
    clock_step(SCALE_US);
    notice = take_report(ca[0], 144);
    g_assert_cmphex(ldq_be_p(notice + 72), ==, TEST_GUID(3) + 1);

    /* Only a trusted client hears of bad keys. */
    begin_inform(257, true);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x200);
    set_sm_key(1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    ca[1]->received = 0;
    pkt = datagram(ca[0]->port, ca[2]->port->lid, 1);
    ib_port_drop(ca[2]->port, &pkt, IB_DROP_PKEY);
    clock_step(SCALE_US);
    take_report(ca[1], 257);
    g_assert_cmpuint(ca[0]->received, ==, 0);
    settle();
}

UNIT_TEST("/sa-event/retries", test_retries)
{
    make_subnet();
    subscribe(ca[0], 66);
    join_group(ca[1], 7);
    clock_step(SECOND + SCALE_US);
    g_assert_cmpuint(ca[0]->received, ==, 2);

    /* Only the subscriber can answer. */
    memcpy(ca[2]->payload, ca[0]->payload, IB_MAD_SIZE);
    answer_report(ca[2]);
    reload();
    clock_step(2 * SECOND);
    settle();
    g_assert_cmpuint(ca[0]->received, ==, 4);
}

UNIT_TEST("/sa-event/records-and-caps", test_records_and_caps)
{
    make_subnet();
    for (unsigned i = 0; i < 256; i++) {
        /* 256 ranges of LIDs, each of which has the manager's */
        stl_be_p(begin_inform(66, true) + 16, 0x10001 + i);
        g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    }
    g_assert_cmphex(ask_sa(ca[0]), ==, 0);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0x100);
    begin_sa(GET, INFORM_RECORD, 2)[17] = 255;
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmphex(ldl_be_p(sa_record(ca[1]) + 40), ==, 0x10100);
    g_assert_cmphex(ldl_be_p(sa_record(ca[1]) + 52), ==, 0);
    set_sm_key(1);
    g_assert_cmphex(ask_sa(ca[1]), ==, 0);
    g_assert_cmphex(ldl_be_p(sa_record(ca[1]) + 52), ==, 0x100);

    for (unsigned group = 1; group <= 3; group++) {
        join_group(ca[1], group);
    }
    g_assert_cmpuint(sm->sa.report_count, ==, 512);
    plug(ca[0], false);
    settle();
    begin_sa(GET_TABLE, INFORM_RECORD, 0);
    g_assert_cmpuint(read_table(ca[1], 64), ==, 0);
}

/* The manager of a port passes the Reports for that port on to its guest. */
UNIT_TEST("/sa-event/on-an-adapter", test_on_an_adapter)
{
    ca[0] = new_adapter(TEST_GUID(1), IB_MTU_4096);
    ca[1] = adapter_at(ca[0]->port, TEST_GUID(2));
    new_manager(ca[0]->port);
    settle();
    subscribe(ca[0], 66);
    join_group(ca[1], 7);
    take_report(ca[0], 66);
    settle();
}

UNIT_TEST("/sa-event/bad-state", test_bad_state)
{
    for (unsigned flaw = 0; flaw < 8; flaw++) {
        g_autofree IbSa *bad = NULL;
        g_autoptr(GBytes) state = NULL;

        make_subnet();
        subscribe(ca[0], 66);
        join_group(ca[1], 7);
        begin_service(SET, 1, 0);
        g_assert_cmphex(ask_sa(ca[0]), ==, 0);
        bad = g_memdup2(&sm->sa, sizeof(*bad));
        bad->services[0].lid += flaw == 0 ? 2000 : 0;
        bad->services[0].expiry = flaw == 1 ? -1 : 0;
        bad->subscriptions[0].to.lid += flaw == 2 ? 9 : 0;
        bad->reports[0].to.lid += flaw == 3 ? 9 : 0;
        bad->reports[0].sends = flaw == 4 ? 4 : 0;
        bad->reports[0].due = flaw == 5 ? -1 : 0;
        bad->survey_count = flaw == 6;
        bad->ports[2].missing_pkeys = flaw == 7;
        state = save_state(&vmstate_ib_sa, bad);
        g_assert_cmpint(load_state(&vmstate_ib_sa, &sm->sa, state), <, 0);
        g_free(take_reports());

        /* The refusal has left the report to be repeated. */
        clock_step(SECOND + SCALE_US);
        g_assert_cmpuint(lduw_be_p(sa_record(ca[0]) + 4), ==, 66);
        g_assert_cmpuint(count_services(), ==, 1);
        fixture_clear();
    }
}
