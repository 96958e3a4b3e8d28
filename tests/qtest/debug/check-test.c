/*
 * eHCA qtests: the checker
 *
 * Each rule has a function that breaks it if told to, and otherwise does the
 * nearest thing that is allowed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "faults.h"

typedef void Scenario(Fixture *f, bool wrong);

static void bad_handle(Fixture *f, bool wrong)
{
    hca_h_reset_events(f->fw, (wrong ? &f->hca->eq : &f->hca->neq)->handle);
}

static void bad_argument(Fixture *f, bool wrong)
{
    HcaPortInfo info;

    hca_h_query_port(f->fw, 2 + wrong, &info);
}

static void bad_address(Fixture *f, bool wrong)
{
    HcaCq cq;

    assert_ok(hca_alloc_cq(f->hca, &cq, &f->hca->eq, 1));
    hca_h_register_pages(f->fw, cq.handle, 0, 0, new_page(f) + 8 * wrong, 1);
}

static void not_ready(Fixture *f, bool wrong)
{
    HcaQpAttr attr = { HCA_UD, &hca_port(f->hca, 1)->cq };
    HcaQp qp;

    assert_ok(wrong ? hca_alloc_qp(f->hca, &qp, &attr) :
                      hca_create_qp(f->hca, &qp, &attr));
    hca_ring_send(&qp, 0);
}

static void in_use(Fixture *f, bool wrong)
{
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    if (!wrong) {
        assert_ok(hca_destroy_qp(f->hca, &a.qp));
    }
    hca_h_free(f->fw, a.send_cq.handle, false);
}

static void illegal_transition(Fixture *f, bool wrong)
{
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    hca_move_qp(f->hca, &a.qp, wrong ? HCA_QPS_RTR : HCA_QPS_RESET, NULL);
}

static void bad_register(Fixture *f, bool wrong)
{
    qtest_readq(f->qts, hca_port(f->hca, 1)->cq.regs + (wrong ? 0x28 : 0x30));
}

static void ring_overrun(Fixture *f, bool wrong)
{
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    hca_ring_recv(&a.qp, a.qp.rq.slots + wrong);
}

static void unearned_credits(Fixture *f, bool wrong)
{
    HcaCompletion wc;
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    post_send(&a, &a, 1, 8);
    g_assert_true(hca_read_cq(&a.send_cq, &wc));
    hca_credit_cq(&a.send_cq, 1 + wrong);
}

static void bad_wqe(Fixture *f, bool wrong)
{
    Endpoint a;
    HcaSend wr;

    open_endpoint(f->hca, &a, 1, NULL);
    wr = datagram(address_of(&a), 1, NULL);
    wr.op = wrong ? HCA_OP_RDMA_WRITE : HCA_OP_SEND;
    hca_post_send(&a.qp, &wr);
}

static void send_from(Endpoint *end, HcaSge sge)
{
    HcaSend wr = datagram(address_of(end), 1, &sge);

    hca_post_send(&end->qp, &wr);
}

static void bad_key(Fixture *f, bool wrong)
{
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    send_from(&a, hca_sge(&a.out, ENDPOINT_BUFFER - 8, 8 + wrong));
}

static void stale_key(Fixture *f, bool wrong)
{
    Endpoint a;
    HcaSge sge;

    open_endpoint(f->hca, &a, 1, NULL);
    sge = hca_sge(&a.out, 0, 8);
    assert_ok(hca_destroy_mr(f->hca, wrong ? &a.out : &a.in));
    send_from(&a, sge);
}

static void key_of_old_mapping(Fixture *f, bool wrong)
{
    HcaMrAttr attr = { 4096 };
    Endpoint a;
    HcaSge old;

    open_endpoint(f->hca, &a, 1, NULL);
    old = hca_sge(&a.out, 0, 8);
    attr.start = old.addr;
    assert_ok(hca_remap_mr(f->hca, &a.out, &attr));
    send_from(&a, wrong ? old : hca_sge(&a.out, 0, 8));
}

static void doorbell_after_free(Fixture *f, bool wrong)
{
    Endpoint a, b;
    HcaQp copy;

    open_pair(f, &a, &b);
    copy = a.qp;
    assert_ok(hca_destroy_qp(f->hca, wrong ? &a.qp : &b.qp));
    hca_ring_send(&copy, 0);
}

static void double_free(Fixture *f, bool wrong)
{
    HcaMw a, b;

    assert_ok(hca_h_alloc_mw(f->fw, 0, &a));
    assert_ok(hca_h_alloc_mw(f->fw, 0, &b));
    assert_ok(hca_h_free(f->fw, a.handle, false));
    hca_h_free(f->fw, wrong ? a.handle : b.handle, false);
}

/* Overwrite the id of a posted WQE (wrong), or of the free slot after it. */
static void receive_changed(Fixture *f, bool wrong)
{
    Endpoint a;

    open_endpoint(f->hca, &a, 1, NULL);
    post_recv(&a, 1, 8);
    qtest_writeq(f->qts, hca_ring_addr(&a.qp.rq, !wrong), 5);
    post_send(&a, &a, 1, 8);
}

/* Change a send WQE before it completes (wrong), or afterwards. */
static void send_changed(Fixture *f, bool wrong)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 8);
    if (wrong) {
        qtest_writeb(f->qts, hca_ring_addr(&p.a.qp.sq, 0) + 0x4f, 9);
    }
    post_buffer(&p.b, 1, 8);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    qtest_writeb(f->qts, hca_ring_addr(&p.a.qp.sq, 0) + 0x4f, 7);
}

static void page_overlap(Fixture *f, bool wrong)
{
    HcaCq a, b;
    uint64_t page;

    assert_ok(hca_create_cq(f->hca, &a, 1));
    page = hca_ring_addr(&a.ring, 0);
    if (!wrong) {
        assert_ok(hca_h_free(f->fw, a.handle, false));
    }
    assert_ok(hca_alloc_cq(f->hca, &b, &f->hca->eq, 1));
    assert_ok(hca_h_register_pages(f->fw, b.handle, 0, 0, page, 1));
}

/* Rings of 1024 and 512 bytes in one page */
static void small_overlap(Fixture *f, bool wrong)
{
    HcaQpAttr attr = { HCA_UC, &hca_port(f->hca, 1)->cq, .send_wrs = 7,
                       .recv_wrs = 3, .small = true };
    uint64_t page = new_page(f);
    HcaQp qp;

    assert_ok(hca_alloc_qp(f->hca, &qp, &attr));
    hca_h_register_pages(f->fw, qp.handle, 0, 0, page, 0);
    assert_ok(hca_h_register_pages(f->fw, qp.handle, 1, 0,
                                   page + (wrong ? 512 : 1024), 0));
}

static void leak(Fixture *f, bool wrong)
{
    HcaMr mr;

    assert_ok(hca_create_mr(f->hca, &mr, &(HcaMrAttr) { 4096 }));
    if (!wrong) {
        assert_ok(hca_destroy_mr(f->hca, &mr));
    }
    assert_ok(hca_close(f->hca));
}

/* The rules that the checker has reported since the last call */
static char *take_reports(Fixture *f)
{
    GString *rules = g_string_new(NULL);
    QDict *event;

    /* After a QMP round trip, all earlier events have been read. */
    qtest_qmp_assert_success(f->qts, "{'execute': 'query-ehca'}");
    while ((event = qtest_qmp_event_ref(f->qts, "EHCA_RULE_BROKEN"))) {
        g_string_append(rules,
                        qdict_get_str(qdict_get_qdict(event, "data"), "rule"));
        qobject_unref(event);
    }
    return g_string_free(rules, false);
}

static void run_scenario(Fixture *f, Scenario *scenario, const char *rule)
{
    g_autofree char *prefix = g_strdup_printf("ehca0: %s: ", rule);
    g_autofree char *reports = NULL;

    /* Discard the reports of earlier tests on the shared machine. */
    g_free(take_reports(f));
    scenario(f, *rule);
    reports = take_reports(f);
    g_assert_cmpstr(reports, ==, rule);
    if (*rule) {
        assert_logged(f, prefix);
    }
}

#define CASE(name, scenario, rule) \
    EHCA_TEST(check, name, PORTS_UP) { run_scenario(f, scenario, rule); }

#define RULE(scenario, rule) \
    CASE(scenario##_broken, scenario, rule) CASE(scenario##_kept, scenario, "")

RULE(bad_handle, "bad-handle")
RULE(bad_argument, "bad-argument")
RULE(bad_address, "bad-address")
RULE(not_ready, "not-ready")
RULE(in_use, "in-use")
RULE(illegal_transition, "illegal-transition")
RULE(bad_register, "bad-register")
RULE(ring_overrun, "ring-overrun")
RULE(unearned_credits, "unearned-credits")
RULE(bad_wqe, "bad-wqe")
RULE(bad_key, "bad-key")
RULE(stale_key, "stale-key")
RULE(key_of_old_mapping, "stale-key")
RULE(doorbell_after_free, "use-after-free")
RULE(double_free, "use-after-free")
RULE(receive_changed, "wqe-changed")
RULE(send_changed, "wqe-changed")
RULE(page_overlap, "page-overlap")
RULE(small_overlap, "page-overlap")
RULE(leak, "leak")

static void assert_no_report(Fixture *f)
{
    g_autofree char *reports = take_reports(f);

    g_assert_cmpstr(reports, ==, "");
}

EHCA_TEST_WITH(check, blameless, PORTS_UP, "-device ehca,max-mw=1")
{
    HcaMw mw;
    Pair p;

    assert_ok(hca_h_alloc_mw(f->fw, 0, &mw));
    assert_status(hca_h_alloc_mw(f->fw, 0, &mw), H_NOT_ENOUGH_RESOURCES);
    assert_logged(f, "limit");
    open_connection(f, &p, HCA_RC);
    p.b.in.region.rkey ^= 1;
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    assert_logged(f, "bad-remote-key");
    assert_no_report(f);
}

EHCA_TEST_WITH(check, off, PORTS_UP, "-device ehca,check=off")
{
    receive_changed(f, true);
    page_overlap(f, true);
    bad_argument(f, true);
    assert_logged(f, "bad-argument");
    assert_no_report(f);
}

EHCA_TEST(check, floods_are_cut_short, OPENED)
{
    g_autofree char *reports = NULL;

    g_free(take_reports(f));
    for (int i = 0; i < 12; i++) {
        bad_argument(f, true);
    }
    reports = take_reports(f);
    g_assert_cmpuint(strlen(reports), ==, 10 * strlen("bad-argument"));
    assert_logged(f, "bad-argument");
}

static bool running(Fixture *f)
{
    g_autoptr(QDict) status = qtest_qmp_assert_success_ref(f->qts,
        "{'execute': 'query-status'}");

    return qdict_get_bool(status, "running");
}

EHCA_TEST_WITH(check, stop, OPENED, "-device ehca,check=stop")
{
    bad_argument(f, false);
    g_assert_true(running(f));
    bad_argument(f, true);
    qtest_qmp_eventwait(f->qts, "STOP");
    g_assert_false(running(f));
    assert_logged(f, "bad-argument");
}

EHCA_TEST_WITH(check, pages_are_known_after_a_load, OPENED, "-device ehca")
{
    HcaCq cq;

    machine_migrate(f);
    assert_ok(hca_alloc_cq(f->hca, &cq, &f->hca->eq, 1));
    assert_ok(hca_h_register_pages(f->fw, cq.handle, 0, 0,
                                   hca_ring_addr(&f->hca->eq.ring, 0), 1));
    assert_logged(f, "page-overlap");
}
