/*
 * How SMPs find their way: by LID, directed, and both
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "fixture.h"

static TestAdapter *a, *b;
static IbSwitch *first, *second;
static uint8_t smp[IB_MAD_SIZE];

/* a - 1 first 2 - 3 second 4 - b, configured from b */
static void make_line(void)
{
    first = new_switch(TEST_GUID(10), 4);
    second = new_switch(TEST_GUID(11), 4);
    a = adapter_at(switch_port(first, 1), TEST_GUID(1));
    b = adapter_at(switch_port(second, 4), TEST_GUID(2));
    ib_port_connect(switch_port(first, 2), switch_port(second, 3));
    new_manager(b->port);
    listen_for_smps(a);
    settle();
}

static void node_info_request(const char *path)
{
    directed_smp(smp, path, IB_METHOD_GET, IB_ATTR_NODE_INFO, 0);
}

static void assert_reaches(uint16_t dlid, uint64_t guid, unsigned port)
{
    g_assert_true(exchange(a, smp, dlid));
    g_assert_cmphex(ib_get(smp + IB_SMP_DATA, IB_NI_NODE_GUID), ==, guid);
    g_assert_cmpuint(ib_get(smp + IB_SMP_DATA, IB_NI_LOCAL_PORT), ==, port);
}

UNIT_TEST("/route/directed", test_directed)
{
    make_line();
    node_info_request("");
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(1), 1);
    node_info_request("\1\2");
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(11), 3);
    node_info_request("\1\2\3");
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(10), 2);

    node_info_request("\1\2\4");
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(2), 1);
    g_assert_cmpmem(smp, 8, "\1\x81\1\x81\x80\0\0\3", 8);
    g_assert_cmpmem(smp + 192, 5, "\0\1\3\1\0", 5);
}

UNIT_TEST("/route/longest", test_longest)
{
    char path[IB_SMP_MAX_HOPS + 1] = "\1";

    make_line();
    for (unsigned i = 1; i < IB_SMP_MAX_HOPS; i++) {
        path[i] = i % 2 ? 2 : 3;
    }
    node_info_request(path);
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(10), 2);
    node_info_request(path);
    smp[7]++;
    g_assert_false(exchange(a, smp, IB_LID_PERMISSIVE));
}

UNIT_TEST("/route/by-lid", test_by_lid)
{
    make_line();
    ib_mad_init(smp, IB_CLASS_SMP_LID, IB_METHOD_GET, 1, IB_ATTR_NODE_INFO, 0);
    assert_reaches(switch_port(second, 0)->lid, TEST_GUID(11), 3);
    g_assert_cmpmem(smp, 8, "\1\1\1\x81\0\0\0\0", 8);

    ib_mad_init(smp, IB_CLASS_SMP_LID, IB_METHOD_GET, 2, IB_ATTR_SM_INFO, 0);
    g_assert_true(exchange(a, smp, a->port->sm_lid));
    g_assert_cmphex(ldq_be_p(smp + 64), ==, TEST_GUID(2) + 1);
    g_assert_cmphex(smp[64 + 20], ==, 3);
}

UNIT_TEST("/route/combined", test_combined)
{
    make_line();
    node_info_request("\4");
    stw_be_p(smp + 32, a->port->lid);
    assert_reaches(switch_port(second, 0)->lid, TEST_GUID(2), 1);

    node_info_request("\1");
    stw_be_p(smp + 34, b->port->lid);
    assert_reaches(IB_LID_PERMISSIVE, TEST_GUID(2), 1);

    node_info_request("\2");
    stw_be_p(smp + 32, a->port->lid);
    stw_be_p(smp + 34, b->port->lid);
    assert_reaches(switch_port(first, 0)->lid, TEST_GUID(2), 1);
}

static void assert_discarded(IbPort *port, IbDrop cause)
{
    uint64_t before = port->counters.drops[cause];

    g_assert_false(exchange(a, smp, IB_LID_PERMISSIVE));
    g_assert_cmpuint(port->counters.drops[cause], ==, before + 1);
}

UNIT_TEST("/route/discards", test_discards)
{
    make_line();
    node_info_request("\2");
    assert_discarded(a->port, IB_DROP_NO_ROUTE);
    node_info_request("\1\5");
    assert_discarded(switch_port(first, 1), IB_DROP_NO_ROUTE);
    node_info_request("\1\3");
    assert_discarded(switch_port(first, 3), IB_DROP_PORT_STATE);

    /* An adapter passes nothing on, directed or by LID. */
    node_info_request("\1\2\4\1");
    assert_discarded(b->port, IB_DROP_NO_ROUTE);
    node_info_request("\1\2\4");
    stw_be_p(smp + 34, a->port->lid);
    assert_discarded(b->port, IB_DROP_NO_ROUTE);

    node_info_request("\1");
    smp[6] = 3;
    assert_discarded(a->port, IB_DROP_NO_ROUTE);
    node_info_request("\1");
    smp[3] = IB_METHOD_GET_RESPONSE;
    assert_discarded(switch_port(first, 0), IB_DROP_MALFORMED);
    node_info_request("\1");
    smp[1] = 0x04;
    assert_discarded(switch_port(first, 1), IB_DROP_MALFORMED);
}

UNIT_TEST("/route/queue-is-capped", test_queue_is_capped)
{
    struct iovec iov = { smp, sizeof(smp) };
    IbPacket pkt;

    make_line();
    ib_mad_init(smp, IB_CLASS_SMP_LID, IB_METHOD_GET, 1, IB_ATTR_NODE_INFO, 0);
    pkt = datagram(a->port, b->port->lid, IB_MAD_SIZE);
    pkt.vl = IB_VL_MANAGEMENT;
    pkt.dest_qp = IB_QPN_SMI;
    pkt.iov = &iov;
    for (unsigned i = 0; i < 200; i++) {
        ib_port_send(a->port, &pkt);
    }
    g_assert_cmpuint(a->smps, ==, 0);
    settle();
    g_assert_cmpuint(a->smps, ==, 128);
    g_assert_cmpuint(b->port->counters.drops[IB_DROP_QUEUE_FULL], ==, 72);
}

/* This test is most useful under the sanitizers. */
UNIT_TEST("/route/random", test_random)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    static const char *const paths[] = { "", "\1", "\1\2", "\1\2\4" };
    unsigned answers = 0;

    for (unsigned round = 0; round < 100; round++) {
        make_line();
        for (unsigned i = 0; i < 100; i++) {
            directed_smp(smp, paths[i % 4], g_rand_int_range(rand, 1, 3),
                         g_rand_int_range(rand, 0x10, 0x1c),
                         g_rand_int_range(rand, 0, 3));
            smp[IB_SMP_DATA + 36] = IB_MTU_1024 << 4;
            smp[g_rand_int_range(rand, 0, 8)] ^= g_rand_int(rand) % 16 / 13;
            for (unsigned j = 0; j < 12; j++) {
                smp[g_rand_int_range(rand, 16, IB_MAD_SIZE)] = g_rand_int(rand);
            }
            ib_smp_send(a->port, smp, i % 7 ? IB_LID_PERMISSIVE : i % 5);
            ib_loop_enter();
            ib_loop_leave();
        }
        answers += a->smps;
        fixture_clear();
    }
    g_assert_cmpuint(answers, >, 1000);
}
