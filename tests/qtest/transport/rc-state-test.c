/*
 * eHCA qtests: what a connected QP does in each state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Take p->b from RESET to @state. */
static void bring_to_state(Pair *p, HcaQpState state)
{
    HcaConnection conn = towards(&p->b, &p->a, p->conn);
    HcaQpBlock block = { 0 };

    if (state == HCA_QPS_INIT) {
        hca_qp_set(&block, HCA_QP_PORT, p->b.port);
        assert_ok(hca_move_qp(p->b.hca, &p->b.qp, state, &block));
    } else if (state == HCA_QPS_RTR) {
        assert_ok(hca_connect_receiver(p->b.hca, &p->b.qp, &conn));
    } else if (state != HCA_QPS_RESET) {
        assert_ok(hca_connect(p->b.hca, &p->b.qp, &conn));
        move_to(&p->b, state);
    }
}

EHCA_TEST(rc_state, permissions, PORTS_UP)
{
    static const struct {
        HcaQpState state;
        bool receives, sends;
    } states[] = {
        { HCA_QPS_RESET }, { HCA_QPS_INIT }, { HCA_QPS_RTR, true },
        { HCA_QPS_RTS, true, true }, { HCA_QPS_SQD, true }, { HCA_QPS_ERR },
    };

    for (HcaService service = HCA_RC; service <= HCA_UC; service++) {
        for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
            bool acknowledged = states[i].receives || service == HCA_UC;
            Pair p;

            create_pair(f, &p, (HcaQpAttr) { service });
            connect_end(&p.a, &p.b, p.conn);
            bring_to_state(&p, states[i].state);

            post_op(&p.b, &p.a, HCA_OP_RDMA_WRITE, 1, 100);
            post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 100);
            expect_wc(&p.a.send_cq, 2,
                      acknowledged ? HCA_WC_OK : HCA_WC_RETRIES_EXCEEDED);
            if (states[i].sends) {
                expect_wc(&p.b.send_cq, 1, HCA_WC_OK);
            }
            assert_no_wc(f, &p.b.send_cq);
            assert_arrived(&p.a.in, states[i].sends ? 100 : 0);
            assert_arrived(&p.b.in, states[i].receives ? 100 : 0);
        }
    }
}

EHCA_TEST(rc_state, receiver_comes_late, PORTS_UP)
{
    HcaConnection conn;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    connect_end(&p.a, &p.b, p.conn);
    bring_to_state(&p, HCA_QPS_INIT);
    start_op(&p.a, &p.b, HCA_OP_SEND, 10000);
    step_clock(f, 3 * TIMEOUT_NS(p.conn.timeout));
    assert_no_wc_yet(&p.b.recv_cq);

    conn = towards(&p.b, &p.a, p.conn);
    assert_ok(hca_connect(f->hca, &p.b.qp, &conn));
    finish_op(&p.a, &p.b, HCA_OP_SEND, 10000);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST(rc_state, established, PORTS_UP)
{
    for (HcaService service = HCA_RC; service <= HCA_UC; service++) {
        Pair p;

        create_pair(f, &p, (HcaQpAttr) { service });

        /* Each connection raises one communication-established event. */
        for (unsigned round = 0; round < 2; round++) {
            connect_end(&p.a, &p.b, p.conn);
            move_to(&p.b, HCA_QPS_RESET);
            bring_to_state(&p, HCA_QPS_RTR);
            assert_no_event(f, &f->hca->eq);
            run_op(&p.a, &p.b, HCA_OP_SEND, 10000);
            expect_qp_event(f, HCA_EV_COMM_ESTABLISHED, &p.b.qp);
            run_op(&p.a, &p.b, HCA_OP_SEND, 8);
            assert_no_event(f, &f->hca->eq);

            start_op(&p.b, &p.a, HCA_OP_SEND, 8);
            assert_no_wc(f, &p.a.recv_cq);
            assert_ok(hca_connect_sender(f->hca, &p.b.qp, &p.conn));
            finish_op(&p.b, &p.a, HCA_OP_SEND, 8);
        }
    }
}

EHCA_TEST(rc_state, drain, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 0);
    move_to(&p.a, HCA_QPS_SQD);
    start_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 100);
    assert_no_wc(f, &p.a.send_cq);
    assert_no_event(f, &f->hca->eq);

    /* In SQD a started request is still retried, and a new one waits. */
    post_buffer(&p.b, 2, 0);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    expect_wc(&p.b.recv_cq, 2, HCA_WC_OK);
    expect_qp_event(f, HCA_EV_SQ_DRAINED, &p.a.qp);
    assert_no_wc(f, &p.a.send_cq);
    assert_zero(&p.b.in, 0, 100);

    move_to(&p.a, HCA_QPS_RTS);
    finish_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 100);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST(rc_state, failure_while_draining, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    set_link(f, 2, false);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 8);
    move_to(&p.a, HCA_QPS_SQD);
    expect_local_failure(f, &p, 1, HCA_WC_RETRIES_EXCEEDED);
}

EHCA_TEST(rc_state, reset_forgets_everything, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 8);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 2, 8);
    post_buffer(&p.a, 3, 8);
    connect_pair(&p);
    start_counting(f);
    assert_no_wc(f, &p.a.send_cq);
    assert_no_wc(f, &p.a.recv_cq);
    assert_counted(f, 1, "resends", 0);
    run_op(&p.a, &p.b, HCA_OP_SEND, 100);
    run_op(&p.b, &p.a, HCA_OP_SEND, 100);
}

EHCA_TEST(rc_state, destroyed_with_work_under_way, PORTS_UP)
{
    uint32_t token;
    Pair p;

    open_connection(f, &p, HCA_RC);
    token = p.a.qp.token;
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 8);
    assert_ok(hca_destroy_qp(f->hca, &p.a.qp));
    settle(f);

    /* The CQE outlives its QP, but the retry timer does not. */
    g_assert_cmpuint(expect_wc(&p.a.send_cq, 1, HCA_WC_OK).qp_token, ==, token);
    assert_no_wc(f, &p.a.send_cq);
    assert_counted(f, 1, "resends", 0);
}
