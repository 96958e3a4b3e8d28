/*
 * eHCA qtests: looking inside, over QMP and in the monitor
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "qobject/qlist.h"
#include "faults.h"

/* Check that "info ehca @what" has the words of @format. */
static void G_GNUC_PRINTF(3, 4) assert_info(Fixture *f, const char *what,
                                            const char *format, ...)
{
    g_autofree char *text = qtest_hmp(f->qts, "info ehca %s", what);
    g_autofree char *words = NULL;
    va_list args;

    va_start(args, format);
    words = g_strdup_vprintf(format, args);
    va_end(args);
    assert_contains(text, words);
}

static char *ring_name(const char *kind, uint64_t handle)
{
    return g_strdup_printf("%s %u", kind, (unsigned)(handle & 0xffff));
}

EHCA_TEST(inspect, overview, PORTS_UP)
{
    assert_info(f, "", "model=ehca2 guid=0x2550000000100");
    assert_info(f, "", "port=2 link=yes state=active lid=3");
    assert_info(f, "", "eq=2 cq=2 qp=2 mr=0");
    assert_info(f, "mrs", "none");
    assert_info(f, "eqs", "notification=yes irq=0x%x", f->hca->neq.irq);
    assert_info(f, "counters", "opcode=ud-send-only");
    assert_info(f, "nonsense", "Ask for eqs");
    assert_info(f, "sq", "NUMBER");
    assert_info(f, "sq 999", "QP 999 does not exist");
    assert_info(f, "-a other qps", "No ehca adapter is called 'other'");
}

EHCA_TEST(inspect, positions_and_arming, PORTS_UP)
{
    g_autoptr(QDict) cq = NULL;
    const QDict *ring;
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (uint32_t i = 0; i < b.recv_cq.ring.slots + 3; i++) {
        transfer(&a, &b, i, 1);
    }
    hca_arm_cq(&b.recv_cq, HCA_ARM_SOLICITED);
    cq = query_cq(f, &b.recv_cq);
    ring = qdict_get_qdict(cq, "ring");
    g_assert_cmpint(qdict_get_int(ring, "head"), ==, 3);
    g_assert_false(qdict_get_bool(ring, "toggle"));
    g_assert_true(qdict_get_bool(cq, "armed-solicited"));
    g_assert_false(qdict_get_bool(cq, "armed-next"));

    transfer(&a, &b, 0, 1);
    assert_info(f, "cqs", "armed-solicited=no event-pending=yes event-held=no");
    assert_info(f, "mrs", "lkey=0x%x rkey=0x%x page-size=4096 pages=4",
                a.in.region.lkey, a.in.region.rkey);
}

EHCA_TEST(inspect, psns_and_timers, PORTS_UP)
{
    int64_t id;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    p.conn.send_psn = p.conn.recv_psn = 100;
    p.conn.timeout = 10;
    p.conn.rnr_timer = 14;
    connect_pair(&p);

    id = add_fault(f, "packet=drop,opcode=write-last");
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 3 * 4096);
    step_clock(f, TIMEOUT_NS(10) + 1000);
    assert_info(f, "qps", "send-psn=103 acked-psn=102 receive-psn=100 "
                "in-flight=1 retries=0 rnr-retries=0 ack-timer=%" PRId64,
                TIMEOUT_NS(10) - 1000);
    assert_info(f, "faults", "spec=packet=drop,opcode=write-last matches=2");
    end_fault(f, id, 2);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);

    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 1);
    assert_info(f, "qps", "rnr-timer=1280000");
}

EHCA_TEST(inspect, entries, PORTS_UP)
{
    g_autofree char *sq = NULL, *rq = NULL, *cq = NULL, *neq = NULL;
    Pair p;

    open_connection(f, &p, HCA_RC);
    sq = ring_name("sq", p.a.qp.handle);
    rq = ring_name("rq", p.b.qp.handle);
    cq = ring_name("cq", p.b.recv_cq.handle);
    neq = ring_name("eq", f->hca->neq.handle);

    post_op(&p.a, &p.b, HCA_OP_SEND, 0xabc, 33);
    assert_info(f, sq, "slot=0 address=0x%" PRIx64 " posted=yes id=0xabc "
                "verb=send signalled=yes", hca_ring_addr(&p.a.qp.sq, 0));
    assert_info(f, sq, "lkey=0x%x length=33", p.a.out.region.lkey);
    assert_info(f, sq, "posted=no id=0 verb=send signalled=no "
                "flaw=its optype is unknown");
    post_buffer(&p.b, 0xdef, 50);
    assert_info(f, rq, "posted=yes id=0xdef verb=receive");
    expect_wc(&p.a.send_cq, 0xabc, HCA_WC_OK);
    assert_info(f, cq, "toggle=yes id=0xdef verb=receive status=success "
                "length=33 qp=%u", p.b.qp.qpn);
    assert_info(f, neq, "event=port-active subject=2");

    assert_qmp_error(f, "'first' can be up to", "{'execute': 'query-ehca-ring',"
                     " 'arguments': {'ring': 'sq', 'number': %u, 'first': %u}}",
                     p.a.qp.qpn, p.a.qp.sq.slots);
}

EHCA_TEST(inspect, history, PORTS_UP)
{
    g_autoptr(QDict) reply = NULL;
    HcaPortInfo info;
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (int i = 0; i < 100; i++) {
        transfer(&a, &b, 0x70 + i, 1);
    }
    assert_info(f, "history 6", " doorbell of QP %u: 1 send request\r",
                a.qp.qpn);
    assert_info(f, "history 6", "completion on CQ %u for QP %u: receive, "
                "success", (uint16_t)b.recv_cq.handle, b.qp.qpn);
    assert_info(f, "history 6", "register of CQ %u: credit = 1",
                (uint16_t)b.recv_cq.handle);
    assert_refused(f, hca_h_query_port(f->fw, 3, &info), H_PORT_PARM);
    assert_info(f, "history 2", "rule bad-argument broken");
    assert_info(f, "history 1", "H_QUERY_PORT of port 3: H_PORT_PARM");

    reply = qtest_qmp(f->qts, "{'execute': 'query-ehca-history'}");
    g_assert_cmpuint(qlist_size(qdict_get_qlist(reply, "return")), ==, 512);
}

/* Check that the history's newest entry is @json, apart from its time. */
static void G_GNUC_PRINTF(2, 3) assert_newest(Fixture *f, const char *json, ...)
{
    g_autoptr(QDict) reply = qtest_qmp(
        f->qts, "{'execute': 'query-ehca-history', 'arguments': {'count': 1}}");
    QObject *entry = qlist_peek(qdict_get_qlist(reply, "return"));
    g_autoptr(QDict) expected = NULL;
    va_list args;

    va_start(args, json);
    expected = qdict_from_vjsonf_nofail(json, args);
    va_end(args);
    qdict_del(qobject_to(QDict, entry), "time");
    g_assert_true(qobject_is_equal(entry, QOBJECT(expected)));
}

EHCA_TEST(inspect, history_in_words, OPENED)
{
    HcaInfo info;
    HcaMw mw;

    assert_ok(hca_h_alloc_mw(f->fw, 1, &mw));
    assert_newest(f, "{'kind': 'hcall', 'name': 'H_ALLOC_RESOURCE', "
                  "'result': 'H_SUCCESS', 'subject': 0, 'value': 6, "
                  "'text': 'H_ALLOC_RESOURCE of MW 1: H_SUCCESS'}");
    assert_ok(hca_h_free(f->fw, mw.handle, false));
    assert_newest(f, "{'kind': 'hcall', 'name': 'H_FREE_RESOURCE', "
                  "'result': 'H_SUCCESS', 'subject': 0, 'value': %" PRIu64 ", "
                  "'text': 'H_FREE_RESOURCE of MW 1: H_SUCCESS'}", mw.handle);
    assert_refused(f, hca_h_free(f->fw, 5, false), H_RH_PARM);
    assert_info(f, "history 1", "H_FREE_RESOURCE of handle 0x5: H_RH_PARM");
    assert_ok(hca_h_query_hca(f->fw, &info));
    assert_info(f, "history 1", " H_QUERY_HCA: H_SUCCESS");

    inject(f, "port-down", "port", 2);
    assert_info(f, "history 1", "event on EQ %u for port 2: port-down",
                (uint16_t)f->hca->neq.handle);
    inject(f, "eq-error", NULL, 0);
    assert_info(f, "history 1", "event on EQ %u: eq-error",
                (uint16_t)f->hca->eq.handle);
    assert_info(f, "history 0", "none");
}

EHCA_TEST_WITH(inspect, history_of_faults, OPENED,
               "-device ehca,fault=hcall=query-mw,,status=H_HARDWARE")
{
    HcaMw mw;

    assert_status(hca_h_query_mw(f->fw, 0, &mw), H_HARDWARE);
    assert_info(f, "history 2", "fault 1 fired\r");
    assert_status(hca_h_query_mw(f->fw, 0, &mw), H_HARDWARE);
    assert_info(f, "history 2", "fault 1 fired (hit 2)");
    add_fault(f, "hcall=alloc-resource,status=H_NO_MEM");
    assert_status(hca_h_alloc_mw(f->fw, 1, &mw), H_NO_MEM);
    assert_info(f, "history 1", "H_ALLOC_RESOURCE of a new MW: H_NO_MEM");
}
