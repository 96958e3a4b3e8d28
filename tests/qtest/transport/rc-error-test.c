/*
 * eHCA qtests: RC requests that fail for a reason other than a key
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

EHCA_TEST(rc_error, bad_request, PORTS_UP)
{
    static const uint8_t ops[] = { 0, HCA_OP_RECV, HCA_OP_RECV_RDMA_IMM, 0xff };
    const HcaSge sge[5] = { 0 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (size_t i = 0; i <= ARRAY_SIZE(ops); i++) {
        HcaSend wr = { .id = 2, .op = HCA_OP_SEND, .sge = sge };

        if (i < ARRAY_SIZE(ops)) {
            wr.op = ops[i];
        } else {
            wr.num_sge = ARRAY_SIZE(sge);
        }

        /* The WQE before the bad one completes; the next is not sent. */
        connect_pair(&p);
        write_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 100, HCA_WR_SIGNALLED);
        hca_write_send(&p.a.qp, &wr);
        write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 3, 100, HCA_WR_SIGNALLED);
        hca_ring_send(&p.a.qp, 3);
        expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
        expect_local_failure(f, &p, 2, HCA_WC_OPERATION_ERROR);
        assert_logged(f, "WQE");
        assert_arrived(&p.a.in, 100);
        assert_no_wc(f, &p.a.send_cq);
        assert_zero(&p.b.in, 0, 100);
    }
}

EHCA_TEST(rc_error, receive_too_short, PORTS_UP)
{
    static const uint32_t rooms[] = { 0, 99, 4096, 9999 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
        connect_pair(&p);
        post_buffer(&p.b, 1, rooms[i]);
        post_op(&p.a, &p.b, HCA_OP_SEND, 1, rooms[i] + 1);
        expect_bad_receive(f, &p, 1, HCA_WC_REMOTE_INVALID_REQUEST,
                           HCA_WC_LENGTH_ERROR);
        assert_logged(f, "local-length");
        assert_zero(&p.b.in, rooms[i], ENDPOINT_BUFFER - rooms[i]);
    }
}

EHCA_TEST(rc_error, bad_receive, PORTS_UP)
{
    const HcaSge sge[5] = { 0 };
    Pair p;

    open_connection(f, &p, HCA_RC);
    hca_post_recv(&p.b.qp, 1, sge, ARRAY_SIZE(sge));
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 0);
    expect_bad_receive(f, &p, 1, HCA_WC_REMOTE_OPERATION_ERROR,
                       HCA_WC_OPERATION_ERROR);
    assert_logged(f, "more SGEs than its slot holds");
    assert_counted(f, 1, "received/nak/operation", 1);
}

static void connect_with_mtus(Pair *p, uint8_t of_a, uint8_t of_b)
{
    p->conn.peer.mtu = of_a;
    connect_end(&p->a, &p->b, p->conn);
    p->conn.peer.mtu = of_b;
    connect_end(&p->b, &p->a, p->conn);
}

EHCA_TEST(rc_error, mtus_differ, PORTS_UP)
{
    static const uint8_t mtus[] = { HCA_MTU_1024, HCA_MTU_2048 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (unsigned i = 0; i < 2; i++) {
        connect_with_mtus(&p, mtus[i], mtus[!i]);
        post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 2048);
        expect_local_failure(f, &p, 1, HCA_WC_BAD_RESPONSE);
        assert_zero(&p.a.in, 0, ENDPOINT_BUFFER);

        connect_with_mtus(&p, mtus[i], mtus[!i]);
        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 2048);
        expect_refusal(f, &p, 2, HCA_WC_REMOTE_INVALID_REQUEST);
        assert_zero(&p.b.in, 0, ENDPOINT_BUFFER);
    }
}

/* RC packets carry no source QP, so only the SLID identifies the peer. */
EHCA_TEST(rc_error, third_qp, PORTS_UP)
{
    Endpoint third;
    Pair p;

    open_connection(f, &p, HCA_RC);
    p.conn.timeout = 0;
    create_endpoint(f->hca, &third, 2, (HcaQpAttr) { HCA_RC });
    connect_end(&third, &p.b, p.conn);
    post_op(&third, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    assert_counted(f, 2, "drops/wrong-peer", 1);
    assert_zero(&p.b.in, 0, 8);

    /*
     * The response to the third QP's read goes to p.a, whose pending send has
     * the same PSN.
     */
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 8);
    third.port = 1;
    connect_end(&third, &p.b, p.conn);
    post_op(&third, &p.b, HCA_OP_RDMA_READ, 3, 8);
    expect_local_failure(f, &p, 2, HCA_WC_BAD_RESPONSE);
}

EHCA_TEST(rc_error, new_message_inside_another, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    start_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, LONG_MESSAGE);
    move_to(&p.a, HCA_QPS_RESET);
    p.conn.send_psn = get_field(&p.b, HCA_QP_RECV_PSN);
    connect_end(&p.a, &p.b, p.conn);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 8);
    expect_refusal(f, &p, 1, HCA_WC_REMOTE_INVALID_REQUEST);
}

/* A message whose completion is lost must not be acknowledged. */
EHCA_TEST(rc_error, receive_cq_overrun, PORTS_UP)
{
    HcaEvent event;
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (unsigned id = 0; id < p.b.recv_cq.ring.slots; id++) {
        post_buffer(&p.b, id, 8);
        post_op(&p.a, &p.b, HCA_OP_SEND, id, 8);
        expect_wc(&p.a.send_cq, id, HCA_WC_OK);
    }
    post_buffer(&p.b, 100, 8);
    post_op(&p.a, &p.b, HCA_OP_SEND, 100, 8);
    assert_logged(f, "in use");
    g_assert_true(hca_poll_eq(&f->hca->eq, &event));
    g_assert_cmphex(event.code, ==, HCA_EV_CQ_ERROR);
    g_assert_cmpuint(event.token, ==, p.b.recv_cq.token);
    expect_refusal(f, &p, 100, HCA_WC_RETRIES_EXCEEDED);
}

EHCA_TEST(rc_error, peer_destroyed_in_mid_message, PORTS_UP)
{
    Pair p;
    const HcaQpAttr attr = { HCA_RC, &p.b.recv_cq };

    open_long_connection(f, &p, HCA_RC);
    FOR_SEND_WRITE_READ(op) {
        post_buffer(&p.b, 1, LONG_MESSAGE);
        post_op(&p.a, &p.b, op, 2, LONG_MESSAGE);
        assert_ok(hca_destroy_qp(f->hca, &p.b.qp));
        expect_wc(&p.a.send_cq, 2, HCA_WC_RETRIES_EXCEEDED);
        assert_no_wc_yet(&p.b.recv_cq);

        assert_ok(hca_create_qp(f->hca, &p.b.qp, &attr));
        connect_pair(&p);
    }
}
