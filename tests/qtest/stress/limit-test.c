/*
 * eHCA qtests: host memory, and the work that one run may do
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "connection.h"
#include "heap.h"

#define SMALL_QUOTA "-device ehca,max-memory=256K"

static const HcaQpAttr wide = { HCA_RC, .send_wrs = 127, .send_sges = 252 };

EHCA_TEST_WITH(limit, memory_refuses_each_kind, PORTS_UP, SMALL_QUOTA)
{
    HcaQpAttr attr = wide;
    HcaQpRequest req;
    HcaQpGrant grant;
    HcaMr parent, child;
    HcaMw mw;

    attr.send_cq = &hca_port(f->hca, 1)->cq;
    req = hca_qp_request(f->hca, &attr);
    assert_refused(f, hca_h_alloc_qp(f->fw, &req, &grant),
                   H_NOT_ENOUGH_RESOURCES);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_CQ,
                               f->hca->eq.handle, 0, 1 << 18),
                   H_NOT_ENOUGH_RESOURCES);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_MR, 0, 1 * GiB),
                   H_NOT_ENOUGH_RESOURCES);

    assert_ok(hca_create_mr(f->hca, &parent, &(HcaMrAttr) { 1 }));
    while (hca_share_mr(f->hca, &child, &parent, 0, 0) == H_SUCCESS) {
        g_assert_cmpint(resource_count(f, "memory"), <=, 256 * KiB);
    }
    assert_logged(f, "max-memory is 262144 bytes");
    while (hca_h_alloc_mw(f->fw, 0, &mw) == H_SUCCESS) {
        g_assert_cmpint(resource_count(f, "mw"), <, 3);
    }
    assert_logged(f, "do not hold this MW");
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_EQ, 1),
                   H_NOT_ENOUGH_RESOURCES);
}

EHCA_TEST_WITH(limit, memory_comes_back_and_migrates, PORTS_UP, SMALL_QUOTA)
{
    int64_t before = resource_count(f, "memory"), held;
    Pair p;

    open_connection(f, &p, HCA_RC);
    held = resource_count(f, "memory");
    g_assert_cmpint(held, >, before);
    run_op(&p.a, &p.b, HCA_OP_SEND, 100);
    g_assert_cmpint(resource_count(f, "memory"), ==, held);
    machine_migrate(f);
    g_assert_cmpint(resource_count(f, "memory"), ==, held);
    close_endpoint(&p.a);
    close_endpoint(&p.b);
    g_assert_cmpint(resource_count(f, "memory"), ==, before);
}

/* QPs that never get an ACK keep every WQE that they have fetched. */
EHCA_TEST_WITH(limit, memory_covers_requests_in_flight, UNOPENED,
               "-device ehca,max-memory=16M")
{
    int64_t before, grown;
    HcaSge sges[252] = { };
    HcaQpAttr attr = wide;
    HcaConnection conn;
    HcaQp qp;

    steady_heap(f, PORTS_UP);
    attr.send_cq = &hca_port(f->hca, 1)->cq;
    conn = hca_connection(1, hca_address(f->hca, 2, 0x7777, 0));
    conn.timeout = 0;
    before = heap_size(f);
    while (hca_create_qp(f->hca, &qp, &attr) == H_SUCCESS) {
        assert_ok(hca_connect(f->hca, &qp, &conn));
        fill_send_queue(&qp, &(HcaSend) { .op = HCA_OP_SEND, .sge = sges,
                                          .num_sge = ARRAY_SIZE(sges) });
        hca_ring_send(&qp, wide.send_wrs);
        settle(f);
    }
    assert_logged(f, "max-memory");
    if (before < 0) {
        g_test_skip("the sanitizers have a heap of their own");
        return;
    }
    grown = heap_size(f) - before;
    g_assert_cmpint(grown, >, 12 * MiB);
    g_assert_cmpint(grown, <, 17 * MiB);
}

static int64_t data_sent(Fixture *f)
{
    return counted(f, 1, "sent/rc-write-first/bytes") +
           counted(f, 1, "sent/rc-write-middle/bytes") +
           counted(f, 1, "sent/rc-write-last/bytes");
}

/* The ACK timers of all the QPs expire at the same instant. */
EHCA_TEST(limit, timeouts_share_one_budget, PORTS_UP)
{
    HcaConnection conn = hca_connection(1, hca_address(f->hca, 2, 0x7777, 0));
    const HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq };
    const int count = 32, length = 256 * KiB;
    HcaSend wr;
    HcaSge sge;
    HcaMr mr;

    assert_ok(hca_create_mr(f->hca, &mr, &(HcaMrAttr) { length }));
    sge = hca_sge(&mr, 0, length);
    wr = request(HCA_OP_RDMA_WRITE, 1, &sge, &mr, 0);
    for (int i = 0; i < count; i++) {
        HcaQp qp;

        assert_ok(hca_create_qp(f->hca, &qp, &attr));
        assert_ok(hca_connect(f->hca, &qp, &conn));
        hca_post_send(&qp, &wr);
    }
    start_counting(f);
    step_clock(f, TIMEOUT_NS(conn.timeout));
    g_assert_cmpint(data_sent(f), >, 0);
    g_assert_cmpint(data_sent(f), <, 2 * MiB);
    step_clock(f, SCALE_US);
    g_assert_cmpint(data_sent(f), >=, count * length);
    assert_counted(f, 1, "timeouts", count);
}

/* An SGE of one byte costs a key check and a page lookup, as a page does. */
EHCA_TEST(limit, pieces_count_against_the_budget, PORTS_UP)
{
    HcaSge sges[252];
    HcaSend wr;
    Pair p;

    create_pair(f, &p, wide);
    connect_pair(&p);
    for (size_t i = 0; i < ARRAY_SIZE(sges); i++) {
        sges[i] = hca_sge(&p.a.out, i, 1);
    }
    wr = request(HCA_OP_RDMA_WRITE, 1, sges, &p.b.in, 0);
    wr.num_sge = ARRAY_SIZE(sges);
    wr.flags = 0;
    fill_send_queue(&p.a.qp, &wr);
    start_counting(f);
    hca_ring_send(&p.a.qp, wide.send_wrs);
    g_assert_cmpuint(counted(f, 1, "sent/rc-write-only"), <, 64);
    settle(f);
    assert_counted(f, 1, "sent/rc-write-only", wide.send_wrs);
    assert_arrived(&p.b.in, ARRAY_SIZE(sges));
}

static void assert_page(Fixture *f, int first, int count, int from, int size)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts,
        "{'execute': 'query-ehca-mrs',"
        " 'arguments': {'first': %d, 'count': %d}}", first, count);
    QList *list = qdict_get_qlist(reply, "return");

    g_assert_cmpuint(qlist_size(list), ==, size);
    if (size) {
        g_assert_cmpint(qdict_get_int(qobject_to(QDict, qlist_peek(list)),
                                      "mr"), ==, from);
    }
}

EHCA_TEST(limit, long_lists_come_in_pages, OPENED)
{
    g_autofree char *first = NULL, *second = NULL;

    for (int i = 0; i < 1030; i++) {
        assert_ok(hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_MR, 0, 1));
    }
    assert_page(f, 0, 5, 1, 5);
    assert_page(f, 1028, 5, 1028, 3);
    assert_page(f, 1031, 5, 0, 0);
    assert_page(f, 1, 0, 0, 0);

    first = qtest_hmp(f->qts, "info ehca mrs");
    assert_contains(first, "for more, ask for 'mrs 1025'");
    second = qtest_hmp(f->qts, "info ehca mrs 1025");
    assert_contains(second, "1030");
    g_assert_null(strstr(second, "for more"));
}
