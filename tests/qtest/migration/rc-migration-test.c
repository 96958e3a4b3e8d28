/*
 * eHCA qtests: migration of connections with work under way
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "connection.h"

#define EHCA_TEST_MIGRATION(name) \
    EHCA_TEST_WITH(rc_migration, name, PORTS_UP, "-device ehca")

/* The QPs run round-robin, so all messages are under way and none is done. */
EHCA_TEST_MIGRATION(in_mid_message)
{
    static const struct {
        HcaService service;
        uint8_t op;
    } kinds[] = {
        { HCA_RC, HCA_OP_SEND }, { HCA_RC, HCA_OP_RDMA_WRITE },
        { HCA_RC, HCA_OP_RDMA_READ }, { HCA_UC, HCA_OP_SEND },
    };
    Pair pairs[ARRAY_SIZE(kinds)];

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        open_long_connection(f, &pairs[i], kinds[i].service);
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        start_op(&pairs[i].a, &pairs[i].b, kinds[i].op, LONG_MESSAGE);
    }
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        Pair *p = &pairs[i];

        assert_pattern(kinds[i].op == HCA_OP_RDMA_READ ? &p->a.in : &p->b.in, 0,
                       0, 8);
        assert_no_wc_yet(&p->a.send_cq);
    }
    machine_migrate(f);

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        finish_op(&pairs[i].a, &pairs[i].b, kinds[i].op, LONG_MESSAGE);
    }
    assert_counted(f, 1, "resends", 0);
    assert_counted(f, 1, "sent/rc-read-request", 1);
}

/* Behind the send wait a read and a bind, and the queue is being drained. */
EHCA_TEST_MIGRATION(during_rnr)
{
    const int64_t wait = 655360 * 1000;
    HcaMw mw;
    Pair p;

    open_connection(f, &p, HCA_RC);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    set_field(&p.b, HCA_QP_MIN_RNR_TIMER, 0);
    set_field(&p.a, HCA_QP_ENABLE, 0);
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 10000);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 3, 5000);
    post_bind(&p.a, &mw, hca_sge(&p.a.in, 0, 8), HCA_BIND_READ);
    set_field(&p.a, HCA_QP_ENABLE, 1);
    move_to(&p.a, HCA_QPS_SQD);
    post_buffer(&p.b, 4, 10000);
    step_clock(f, wait / 2);
    machine_migrate(f);

    step_clock(f, wait / 2 - 1);
    assert_no_wc_yet(&p.b.recv_cq);
    step_clock(f, 1);
    assert_arrived(&p.b.in, 10000);
    assert_arrived(&p.a.in, 5000);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
    expect_wc(&p.a.send_cq, 3, HCA_WC_OK);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    expect_qp_event(f, HCA_EV_SQ_DRAINED, &p.a.qp);
}

/* Both the time that is left and the retries that are left carry over. */
EHCA_TEST_MIGRATION(retry_pending)
{
    Pair saved, doomed;
    int64_t timeout;

    open_connection(f, &saved, HCA_RC);
    open_connection(f, &doomed, HCA_RC);
    timeout = TIMEOUT_NS(saved.conn.timeout);
    set_field(&saved.b, HCA_QP_ENABLE, 0);
    set_field(&doomed.b, HCA_QP_ENABLE, 0);
    start_op(&saved.a, &saved.b, HCA_OP_RDMA_READ, 10000);
    post_op(&doomed.a, &doomed.b, HCA_OP_RDMA_WRITE, 1, 8);
    step_clock(f, 3 * timeout + timeout / 2);
    machine_migrate(f);

    set_field(&saved.b, HCA_QP_ENABLE, 1);
    step_clock(f, 4 * timeout + timeout / 2 - 1);
    assert_running(&doomed.a);
    step_clock(f, 1);
    assert_stopped(&doomed.a, HCA_QPS_ERR);
    expect_wc(&doomed.a.send_cq, 1, HCA_WC_RETRIES_EXCEEDED);
    finish_op(&saved.a, &saved.b, HCA_OP_RDMA_READ, 10000);
}

EHCA_TEST_MIGRATION(window_and_saved_atomic)
{
    HcaMw mw;
    Pair p;

    open_connection(f, &p, HCA_RC);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    post_bind(&p.b, &mw, hca_sge(&p.b.in, 0, 8), HCA_BIND_ATOMIC);
    p.b.in.region.rkey = mw.rkey;
    for (unsigned id = 0; id < 2; id++) {
        post_op(&p.a, &p.b, HCA_OP_FETCH_ADD, id, 8);
        expect_wc(&p.a.send_cq, id, HCA_WC_OK);
    }
    machine_migrate(f);

    /* The first of these repeats the last PSN. */
    p.conn.send_psn = 1;
    connect_end(&p.a, &p.b, p.conn);
    for (unsigned old = 1; old <= 2; old++) {
        post_op(&p.a, &p.b, HCA_OP_FETCH_ADD, old, 8);
        expect_wc(&p.a.send_cq, old, HCA_WC_OK);
        g_assert_cmpuint(first_word(&p.a.in), ==, old);
    }
    assert_refused(f, hca_destroy_mr(f->hca, &p.b.in), H_RESOURCE);
}

EHCA_TEST_MIGRATION(failed_qps)
{
    Pair rc, uc;

    open_connection(f, &rc, HCA_RC);
    open_connection(f, &uc, HCA_UC);
    for (unsigned id = 1; id <= 3; id++) {
        post_op(&rc.a, &rc.b, HCA_OP_SEND, id, 8);
    }
    move_to(&rc.b, HCA_QPS_ERR);
    expect_wc(&rc.a.send_cq, 1, HCA_WC_RETRIES_EXCEEDED);
    run_op(&uc.a, &uc.b, HCA_OP_SEND, 10000);
    post_op(&uc.a, &uc.b, HCA_OP_RDMA_READ, 1, 8);
    expect_local_failure(f, &uc, 1, HCA_WC_OPERATION_ERROR);
    assert_logged(f, "local-operation");
    machine_migrate(f);

    assert_stopped(&rc.a, HCA_QPS_ERR);
    assert_no_wc(f, &rc.a.send_cq);
    connect_pair(&rc);
    run_op(&rc.a, &rc.b, HCA_OP_SEND, 10000);
    move_to(&uc.a, HCA_QPS_RTS);
    run_op(&uc.a, &uc.b, HCA_OP_SEND, 10000);
}

/*
 * After each struct, QEMU takes the byte 5, a length and the struct's name for
 * the start of a subsection.  A guest's data must not be taken for one.
 */
EHCA_TEST_MIGRATION(subsection_lookalike)
{
    const uint64_t lookalike = ldq_be_p("\5\7ib-sge");
    HcaSend wr;
    HcaSge sge;
    Pair p;

    open_connection(f, &p, HCA_RC);
    sge = hca_sge(&p.a.in, 0, 8);
    wr = request(HCA_OP_FETCH_ADD, 1, &sge, &p.b.in, 0);
    wr.compare_add = lookalike;
    for (int i = 0; i < 2; i++) {
        hca_post_send(&p.a.qp, &wr);
        expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    }
    g_assert_cmphex(first_word(&p.a.in), ==, lookalike);
    machine_migrate(f);
    hca_post_send(&p.a.qp, &wr);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    g_assert_cmphex(first_word(&p.a.in), ==, 2 * lookalike);
}
