/*
 * eHCA qtests: completion queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

#define CQES_PER_PAGE (HCA_PAGE_SIZE / HCA_CQE_SIZE)

static uint64_t free_entries(Fixture *f, const HcaCq *cq)
{
    return qtest_readq(f->qts, cq->regs + HCA_REG_CQ_FREE);
}

static bool event_pending(Fixture *f, const HcaCq *cq)
{
    return qtest_readq(f->qts, cq->regs + HCA_REG_CQ_PENDING) & HCA_BIT(0);
}

static void expect_completion_event(Fixture *f, const HcaCq *cq)
{
    HcaEvent event = expect_event(f, &f->hca->eq);

    g_assert_true(event.completion);
    g_assert_cmphex(event.token, ==, cq->token);
}

EHCA_TEST(cq, alloc_registers, OPENED)
{
    static const uint32_t sizes[] = { 1, 63, 64, 65, 1320 };
    uint64_t last_regs = 0;

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        assert_ok(hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_CQ,
                           f->hca->eq.handle, i, sizes[i]));
        g_assert_cmpuint(HCA_OUT(f->fw, 7), >=, sizes[i]);
        g_assert_cmpuint(HCA_OUT(f->fw, 7), <=,
                         HCA_OUT(f->fw, 8) * CQES_PER_PAGE);
        g_assert_cmpuint(HCA_OUT(f->fw, 8), <=, sizes[i] / CQES_PER_PAGE + 1);

        /* A kernel with 64K pages maps each register page for one process. */
        g_assert_cmphex(HCA_OUT(f->fw, 9) % (64 * KiB), ==, 0);
        g_assert_cmphex(HCA_OUT(f->fw, 9), >=, RAM_SIZE);
        g_assert_cmphex(HCA_OUT(f->fw, 9), <, UINT64_C(1) << 46);
        g_assert_cmphex(HCA_OUT(f->fw, 9), !=, last_regs);
        g_assert_cmphex(HCA_OUT(f->fw, 10), ==, HCA_OUT(f->fw, 9));
        last_regs = HCA_OUT(f->fw, 9);
    }
}

EHCA_TEST(cq, alloc_refusals, OPENED)
{
    HcaEq unfinished, *eq = &f->hca->eq;
    HcaCq cq, other;

    assert_ok(hca_create_cq(f->hca, &other, 1));
    assert_ok(hca_alloc_eq(f->hca, &unfinished, false, 1));

    assert_refused(f, hca_alloc_cq(f->hca, &cq, eq, 0), H_PARAMETER);
    assert_refused(f, hca_alloc_cq(f->hca, &cq, eq, UINT32_MAX), H_PARAMETER);
    assert_refused(f, hca_alloc_cq(f->hca, &cq, &f->hca->neq, 1), H_EQ_PARM);
    assert_refused(f, hca_alloc_cq(f->hca, &cq, &unfinished, 1), H_EQ_PARM);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_CQ, 0, 0, 1),
                   H_EQ_PARM);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_CQ,
                               other.handle, 0, 1), H_EQ_PARM);
}

EHCA_TEST(cq, query, PORTS_UP)
{
    g_autoptr(QDict) info = NULL;
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_send(&a, &b, 1, 0);
    post_send(&a, &b, 2, 0);
    expect_wc(&a.send_cq, 1, HCA_WC_OK);

    info = query_cq(f, &a.send_cq);
    g_assert_cmpint(qdict_get_int(info, "cq"), ==, a.send_cq.handle & 0xffff);
    g_assert_cmpint(qdict_get_int(info, "token"), ==, a.send_cq.token);
    g_assert_cmpint(qdict_get_int(info, "entries"), ==, a.send_cq.ring.slots);
    g_assert_cmpint(qdict_get_int(info, "used"), ==, 1);
    g_assert_false(qdict_get_bool(info, "error"));
}

/* Sends and receives share a CQ of several scattered pages. */
EHCA_TEST(cq, ring_laps, PORTS_UP)
{
    HcaCq cq;
    HcaQp qp;
    HcaSend wr;
    HcaQpAttr attr = { HCA_UD, &cq };

    assert_ok(hca_create_cq(f->hca, &cq, 2 * CQES_PER_PAGE + 1));
    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    assert_ok(hca_start_ud(f->hca, &qp, 1, TEST_QKEY));
    g_assert_cmpuint(cq.ring.pages.count, ==, 3);

    wr = datagram(hca_address(f->hca, 2, qp.qpn, TEST_QKEY), 0, NULL);
    for (; cq.ring.laps < 4; wr.id++) {
        HcaCompletion wc;

        hca_post_send(&qp, &wr);
        expect_wc(&cq, wr.id, HCA_WC_OK);
        g_assert_false(hca_poll_cq(&cq, &wc));
    }
    assert_gaps_untouched(&cq.ring.pages);
}

EHCA_TEST(cq, arm_next, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_send(&a, &b, 1, 0);
    assert_no_event(f, &f->hca->eq);

    /* A completion that precedes the arming raises no event. */
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    assert_no_event(f, &f->hca->eq);
    post_send(&a, &b, 2, 0);
    expect_completion_event(f, &a.send_cq);

    hca_ack_cq_event(&a.send_cq);
    post_send(&a, &b, 3, 0);
    assert_no_event(f, &f->hca->eq);
}

/* A signal can make a 32-bit process store 0 before the real value. */
EHCA_TEST(cq, zero_does_not_arm, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    qtest_writeq(f->qts, b.recv_cq.regs + HCA_REG_CQ_ARM_NEXT, 0);
    qtest_writeq(f->qts, b.recv_cq.regs + HCA_REG_CQ_ARM_SOLICITED, 0);
    transfer(&a, &b, 1, 8);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST_WITH(cq, arm_solicited, PORTS_UP, "-device ehca,always-solicit=off")
{
    const HcaSge bad = { .lkey = UINT32_MAX, .length = 8 };
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    hca_arm_cq(&a.send_cq, HCA_ARM_SOLICITED);
    hca_arm_cq(&b.recv_cq, HCA_ARM_SOLICITED);
    transfer(&a, &b, 0, 8);
    assert_no_event(f, &f->hca->eq);

    /* A solicited receive raises an event; a successful send never does. */
    wr = datagram(address_of(&b), 1, NULL);
    wr.flags |= HCA_WR_SOLICITED;
    post_recv(&b, 1, 0);
    hca_post_send(&a.qp, &wr);
    g_assert_true(expect_wc(&b.recv_cq, 1, HCA_WC_OK).flags & HCA_WC_SOLICITED);
    expect_completion_event(f, &b.recv_cq);

    wr = datagram(address_of(&b), 2, &bad);
    hca_post_send(&a.qp, &wr);
    expect_completion_event(f, &a.send_cq);
    assert_logged(f, "QP");
}

/*
 * ehca_write_swqe() never sets the solicited flag, yet RDS arms its receive CQ
 * for solicited completions only.
 */
EHCA_TEST(cq, every_message_is_solicited, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    hca_arm_cq(&b.recv_cq, HCA_ARM_SOLICITED);
    transfer(&a, &b, 1, 8);
    expect_completion_event(f, &b.recv_cq);
}

EHCA_TEST(cq, arm_solicited_does_not_narrow, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    hca_arm_cq(&a.send_cq, HCA_ARM_SOLICITED);
    post_send(&a, &b, 1, 0);
    expect_completion_event(f, &a.send_cq);
}

EHCA_TEST(cq, event_pending, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    g_assert_false(event_pending(f, &a.send_cq));
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    post_send(&a, &b, 1, 0);
    expect_completion_event(f, &a.send_cq);
    g_assert_true(event_pending(f, &a.send_cq));

    /* While event-pending is set, further events wait and merge into one. */
    for (unsigned id = 2; id <= 3; id++) {
        hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
        post_send(&a, &b, id, 0);
    }
    assert_no_event(f, &f->hca->eq);
    hca_ack_cq_event(&a.send_cq);
    expect_completion_event(f, &a.send_cq);
    g_assert_true(event_pending(f, &a.send_cq));

    hca_ack_cq_event(&a.send_cq);
    assert_no_event(f, &f->hca->eq);
    g_assert_false(event_pending(f, &a.send_cq));
}

static void fill_send_cq(Fixture *f, Endpoint *a, const Endpoint *b)
{
    for (unsigned id = 0; id < a->send_cq.ring.slots; id++) {
        post_send(a, b, id, 0);
    }
    g_assert_cmpuint(free_entries(f, &a->send_cq), ==, 0);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST(cq, credits, PORTS_UP)
{
    HcaCompletion wc;
    Endpoint a, b;

    open_pair(f, &a, &b);
    g_assert_cmpuint(free_entries(f, &a.send_cq), ==, a.send_cq.ring.slots);
    fill_send_cq(f, &a, &b);

    while (hca_read_cq(&a.send_cq, &wc)) {
        g_assert_cmpuint(free_entries(f, &a.send_cq), ==, 0);
    }
    hca_credit_cq(&a.send_cq, 5);
    g_assert_cmpuint(free_entries(f, &a.send_cq), ==, 5);
    post_send(&a, &b, 100, 0);
    g_assert_cmpuint(free_entries(f, &a.send_cq), ==, 4);

    /* Credits for entries that were never written must not enlarge the ring. */
    hca_credit_cq(&a.send_cq, UINT32_MAX);
    assert_logged(f, "CQ");
    g_assert_cmpuint(free_entries(f, &a.send_cq), <=, a.send_cq.ring.slots);
}

EHCA_TEST(cq, overrun, PORTS_UP)
{
    HcaErrorData data;
    HcaCompletion wc;
    HcaEvent event;
    Endpoint a, b;

    open_pair(f, &a, &b);
    fill_send_cq(f, &a, &b);
    post_send(&a, &b, 100, 0);
    assert_logged(f, "CQ");

    g_assert_true(take_irq(f, f->hca->eq.irq));
    g_assert_true(hca_poll_eq(&f->hca->eq, &event));
    g_assert_cmphex(event.code, ==, HCA_EV_CQ_ERROR);
    g_assert_cmpuint(event.token, ==, a.send_cq.token);
    assert_ok(hca_h_error_data(f->fw, a.send_cq.handle, &data));
    g_assert_cmpuint(data.type, ==, HCA_ERROR_OF_CQ);

    /* The QP whose completion was lost fails too. */
    g_assert_true(hca_poll_eq(&f->hca->eq, &event));
    g_assert_cmphex(event.code, ==, HCA_EV_QP_ERROR);
    g_assert_cmpuint(event.token, ==, a.qp.token);
    assert_ok(hca_h_error_data(f->fw, a.qp.handle, &data));
    g_assert_cmphex(data.aer, !=, 0);

    /* Nothing that was in the ring has been overwritten. */
    for (unsigned id = 0; id < a.send_cq.ring.slots; id++) {
        expect_wc(&a.send_cq, id, HCA_WC_OK);
    }
    g_assert_false(hca_poll_cq(&a.send_cq, &wc));

    assert_ok(hca_destroy_qp(f->hca, &a.qp));
    assert_status(hca_h_free(f->fw, a.send_cq.handle, false), H_R_STATE);
    assert_ok(hca_h_free(f->fw, a.send_cq.handle, true));
}

EHCA_TEST(cq, entry_outlives_its_qp, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_send(&a, &b, 1, 0);
    assert_ok(hca_destroy_qp(f->hca, &a.qp));
    expect_wc(&a.send_cq, 1, HCA_WC_OK);
}

EHCA_TEST(cq, bad_register_access, PORTS_UP)
{
    Endpoint a, b;
    HcaCq freed;
    uint64_t regs;

    open_pair(f, &a, &b);
    g_assert_cmphex(qtest_readq(f->qts, a.send_cq.regs + 0xff8), ==, 0);
    assert_logged(f, "0xff8");
    qtest_writeq(f->qts, a.send_cq.regs + 0xff8, UINT64_MAX);
    assert_logged(f, "0xff8");
    qtest_writel(f->qts, a.send_cq.regs + HCA_REG_CQ_ARM_NEXT, UINT32_MAX);
    assert_logged(f, "4 bytes");

    assert_ok(hca_create_cq(f->hca, &freed, 1));
    regs = freed.regs;
    assert_ok(hca_destroy_cq(f->hca, &freed));
    qtest_writeq(f->qts, regs + HCA_REG_CQ_ARM_NEXT, HCA_BIT(0));
    assert_logged(f, "CQ");

    transfer(&a, &b, 1, 8);
    assert_no_event(f, &f->hca->eq);
}
