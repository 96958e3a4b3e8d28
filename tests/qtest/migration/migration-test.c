/*
 * eHCA qtests: migration with work under way
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qjson.h"
#include "endpoint.h"

#define EHCA_TEST_MIGRATION(name, stage) \
    EHCA_TEST_WITH(migration, name, stage, "-device ehca")

static char *describe_adapter(Fixture *f)
{
    static const char *const queries[] = { "query-ehca", "query-ehca-qps",
                                           "query-ehca-cqs" };
    g_autoptr(QList) replies = qlist_new();

    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        qlist_append(replies, qtest_qmp(f->qts, "{'execute': %s}", queries[i]));
    }
    return g_string_free(qobject_to_json(QOBJECT(replies)), false);
}

/* Migrate, and check that the monitor sees the same afterwards. */
static void migrate(Fixture *f)
{
    g_autofree char *before = describe_adapter(f), *after = NULL;

    machine_migrate(f);
    after = describe_adapter(f);
    g_assert_cmpstr(after, ==, before);
}

EHCA_TEST_MIGRATION(traffic, PORTS_UP)
{
    const HcaQpAttr tiny = { .send_wrs = 3, .recv_wrs = 7, .small = true };
    Endpoint a, b;

    /* Rings on their second lap, and an event whose interrupt is not taken. */
    open_endpoint(f->hca, &a, 1, NULL);
    open_endpoint(f->hca, &b, 2, &tiny);
    for (unsigned id = 0; id < a.send_cq.ring.slots + 3; id++) {
        transfer(&a, &b, id, 8);
    }
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    post_recv(&b, 1, 100);
    post_send(&a, &b, 1, 100);

    /* An event that is held back, an armed CQ, and a receive that waits. */
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    post_send(&a, &a, 2, 100);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    post_recv(&b, 3, 200);
    migrate(f);

    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, a.send_cq.token);
    hca_ack_cq_event(&a.send_cq);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, a.send_cq.token);
    expect_wc(&a.send_cq, 1, HCA_WC_OK);
    expect_wc(&a.send_cq, 2, HCA_WC_OK);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 100);

    post_send(&a, &b, 3, 200);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, b.recv_cq.token);
    expect_wc(&b.recv_cq, 3, HCA_WC_OK);
    assert_received(&b, 200);
    transfer(&b, &a, 4, 4096);
}

/* One run of the adapter cannot send all these, so some wait for the clock. */
EHCA_TEST_MIGRATION(backlog, PORTS_UP)
{
    enum { COUNT = 1000 };
    const HcaQpAttr attr = { .send_wrs = COUNT };
    HcaCompletion wc;
    Endpoint a, b;
    HcaSend wr;
    HcaSge sge;

    open_endpoint(f->hca, &a, 1, &attr);
    open_endpoint(f->hca, &b, 2, NULL);
    sge = hca_sge(&a.out, 0, 4096);
    wr = datagram(address_of(&b), 0, &sge);
    for (; wr.id < COUNT; wr.id++) {
        wr.to.qpn = wr.id == COUNT - 1 ? b.qp.qpn : 0xfffffe;
        wr.flags = wr.id == COUNT - 1 ? HCA_WR_SIGNALLED : 0;
        hca_write_send(&a.qp, &wr);
    }
    post_recv(&b, 1, 4096);
    hca_ring_send(&a.qp, COUNT);
    g_assert_false(hca_poll_cq(&a.send_cq, &wc));
    migrate(f);

    expect_wc(&a.send_cq, COUNT - 1, HCA_WC_OK);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 4096);
    assert_no_wc(f, &a.send_cq);
}

EHCA_TEST_MIGRATION(port_activation, OPENED)
{
    Endpoint a, b;

    set_link(f, 2, false);
    assert_ok(hca_port_define(f->hca, 1));
    assert_ok(hca_port_define(f->hca, 2));
    migrate(f);

    assert_ok(hca_wait_port(f->hca, 1, true));
    g_assert_true(take_irq(f, f->hca->neq.irq));
    assert_status(hca_wait_port(f->hca, 2, true), HCA_E_TIMEOUT);
    set_link(f, 2, true);
    assert_ok(hca_wait_port(f->hca, 2, true));
    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 100);
}

EHCA_TEST_MIGRATION(resources, PORTS_UP)
{
    const HcaMrAttr attr = { 4 * HCA_PAGE_SIZE, HCA_LOCAL_WRITE };
    const HcaQpAttr srq_attr = { .is_srq = true };
    const HcaGid mgid = { 0xff12401bffff0000, 1 };
    HcaMr half, parent, shared;
    HcaEq second_eq;
    Endpoint a, b;
    HcaMw mw, now;
    HcaQp srq;
    HcaCq cq;

    open_pair(f, &a, &b);
    assert_ok(hca_alloc_mr(f->hca, &half, &attr));
    assert_status(hca_register_mr_pages(f->hca, &half, 0, 2),
                  H_PAGE_REGISTERED);
    assert_ok(hca_alloc_cq(f->hca, &cq, &f->hca->eq, 100));
    assert_status(hca_register_ring_page(f->hca, cq.handle, HCA_PAGES_MAIN,
                                         &cq.ring, 0), H_PAGE_REGISTERED);
    assert_ok(hca_create_mr(f->hca, &parent, &attr));
    assert_ok(hca_share_mr(f->hca, &shared, &parent, 0, HCA_LOCAL_WRITE));
    assert_ok(hca_h_free(f->fw, parent.region.handle, false));
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    assert_ok(hca_create_qp(f->hca, &srq, &srq_attr));
    assert_ok(hca_h_attach(f->fw, a.qp.handle, 0xc000, mgid));
    migrate(f);

    assert_ok(hca_register_mr_pages(f->hca, &half, 2, 2));
    assert_ok(hca_register_ring_page(f->hca, cq.handle, HCA_PAGES_MAIN,
                                     &cq.ring, 1));
    assert_ok(hca_h_query_mw(f->fw, mw.handle, &now));
    g_assert_cmphex(now.rkey, ==, mw.rkey);
    assert_refused(f, hca_h_free(f->fw, parent.region.handle, false),
                   H_RH_PARM);
    assert_refused(f, hca_destroy_cq(f->hca, &a.send_cq), H_RESOURCE);
    assert_ok(hca_create_eq(f->hca, &second_eq, false, 1));
    g_assert_cmpuint(second_eq.irq, !=, f->hca->eq.irq);
    g_assert_cmpuint(second_eq.irq, !=, f->hca->neq.irq);

    assert_ok(hca_destroy_mr(f->hca, &a.in));
    assert_ok(hca_destroy_mr(f->hca, &b.in));
    a.in = half;
    b.in = shared;
    transfer(&a, &b, 1, 4096);
    transfer(&b, &a, 2, 4096);

    /* The counts of users were rebuilt right, if everything can be freed. */
    close_endpoint(&a);
    close_endpoint(&b);
    assert_ok(hca_destroy_cq(f->hca, &cq));
    assert_ok(hca_destroy_qp(f->hca, &srq));
    assert_ok(hca_destroy_eq(f->hca, &second_eq));
    assert_ok(hca_h_free(f->fw, mw.handle, false));
    assert_ok(hca_close(f->hca));
    assert_no_resources(f);
}

EHCA_TEST_MIGRATION(errors, PORTS_UP)
{
    const HcaSge bad = { .lkey = UINT32_MAX, .length = 8 };
    HcaErrorData before, after;
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    wr = datagram(address_of(&b), 1, &bad);
    hca_post_send(&a.qp, &wr);
    post_send(&a, &b, 2, 8);
    expect_wc(&a.send_cq, 1, HCA_WC_PROTECTION_ERROR);
    assert_logged(f, "QP");
    inject(f, "qp-error", "qp", b.qp.qpn);
    inject(f, "cq-error", "cq", b.send_cq.handle & 0xffff);
    assert_ok(hca_h_error_data(f->fw, b.qp.handle, &before));
    migrate(f);

    assert_ok(hca_h_error_data(f->fw, b.qp.handle, &after));
    g_assert_cmphex(after.aer, ==, before.aer);
    assert_ok(hca_h_error_data(f->fw, b.send_cq.handle, &after));
    assert_ok(hca_recover_sq(f->hca, &a.qp));
    expect_wc(&a.send_cq, 1, HCA_WC_PURGED);
    expect_wc(&a.send_cq, 2, HCA_WC_PURGED);
    transfer(&a, &a, 3, 8);
}
