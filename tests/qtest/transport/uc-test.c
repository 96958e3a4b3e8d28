/*
 * eHCA qtests: unreliable connections
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

EHCA_TEST(uc, send_and_write, PORTS_UP)
{
    static const uint32_t lengths[] = { 0, 1, 256, 4097, ENDPOINT_BUFFER };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_UC });
    p.conn.send_psn = p.conn.recv_psn = (1 << 24) - 8;
    start_counting(f);
    for (unsigned mtu = HCA_MTU_256; mtu <= HCA_MTU_4096; mtu++) {
        p.conn.peer.mtu = mtu;
        connect_pair(&p);
        for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
            run_op(&p.a, &p.b, HCA_OP_SEND, lengths[i]);
            run_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, lengths[i]);
        }
    }
    assert_counted(f, 2, "received/uc-send-first", 2 * HCA_MTU_4096);
    assert_counted(f, 2, "sent/rc-ack", 0);
}

EHCA_TEST(uc, immediate, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_UC);
    for (unsigned send = 0; send < 2; send++) {
        HcaCompletion wc;

        post_buffer(&p.b, 1, 10000);
        write_op(&p.a, &p.b, send ? HCA_OP_SEND : HCA_OP_RDMA_WRITE, 77, 10000,
                 HCA_WR_IMM);
        hca_ring_send(&p.a.qp, 1);
        wc = expect_wc(&p.b.recv_cq, 1, HCA_WC_OK);
        g_assert_cmphex(wc.op, ==, send ? HCA_OP_RECV : HCA_OP_RECV_RDMA_IMM);
        g_assert_cmpuint(wc.imm, ==, 77);
        assert_arrived(&p.b.in, 10000);
    }
}

/* The receive that a broken message has taken serves the next message. */
EHCA_TEST(uc, loss_drops_the_rest, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_UC);
    post_buffer(&p.b, 1, LONG_MESSAGE);
    for (unsigned send = 0; send < 2; send++) {
        start_counting(f);
        post_op(&p.a, &p.b, send ? HCA_OP_SEND : HCA_OP_RDMA_WRITE, 2,
                LONG_MESSAGE);
        set_field(&p.b, HCA_QP_ENABLE, 0);
        set_field(&p.b, HCA_QP_ENABLE, 1);
        expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
        assert_no_wc(f, &p.b.recv_cq);
        g_assert_cmpuint(counted(f, 2, "drops/sequence"), >, 0);
        assert_pattern(&p.b.in, 0, 0, HCA_PAGE_SIZE);
        assert_zero(&p.b.in, LONG_MESSAGE / 2, LONG_MESSAGE / 2);
    }
    post_op(&p.a, &p.b, HCA_OP_SEND, 3, 100);
    g_assert_cmpuint(expect_wc(&p.b.recv_cq, 1, HCA_WC_OK).length, ==, 100);
    assert_running(&p.b);
}

EHCA_TEST(uc, whole_message_lost, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_UC);
    set_link(f, 2, false);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 10000);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    set_link(f, 2, true);
    run_op(&p.a, &p.b, HCA_OP_SEND, 5000);
}

EHCA_TEST(uc, senders_faults_are_dropped, PORTS_UP)
{
    HcaSge sge;
    HcaSend wr;
    Pair p;

    open_connection(f, &p, HCA_UC);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 10000);
    assert_counted(f, 2, "drops/no-receive", 1);
    assert_counted(f, 2, "drops/sequence", 2);

    post_buffer(&p.b, 1, 99);
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 100);
    assert_counted(f, 2, "drops/too-long", 1);

    sge = hca_sge(&p.a.out, 0, 10000);
    wr = request(HCA_OP_RDMA_WRITE, 3, &sge, &p.b.in, ENDPOINT_BUFFER - 9999);
    hca_post_send(&p.a.qp, &wr);
    assert_logged(f, "outside the key's range");
    assert_counted(f, 2, "drops/access", 1);

    for (unsigned id = 1; id <= 3; id++) {
        expect_wc(&p.a.send_cq, id, HCA_WC_OK);
    }
    assert_zero(&p.b.in, 0, ENDPOINT_BUFFER);
    assert_running(&p.b);
    assert_no_event(f, &f->hca->eq);
    post_op(&p.a, &p.b, HCA_OP_SEND, 4, 99);
    expect_wc(&p.b.recv_cq, 1, HCA_WC_OK);
}

EHCA_TEST(uc, bad_receive, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_UC);
    p.b.in = p.b.out;
    post_buffer(&p.b, 1, 8);
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 8);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
    expect_wc(&p.b.recv_cq, 1, HCA_WC_ON_RECV(HCA_WC_PROTECTION_ERROR));
    assert_logged(f, "does not permit");
    assert_stopped(&p.b, HCA_QPS_ERR);
    assert_running(&p.a);
}

/* A looped-back QP fails its receive, and so flushes the send in progress. */
EHCA_TEST(uc, fails_itself, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_UC });
    connect_end(&p.a, &p.a, p.conn);
    run_op(&p.a, &p.a, HCA_OP_SEND, 10000);
    p.a.in = p.a.out;
    post_buffer(&p.a, 1, 8);
    post_op(&p.a, &p.a, HCA_OP_SEND, 2, 8);
    expect_wc(&p.a.recv_cq, 1, HCA_WC_ON_RECV(HCA_WC_PROTECTION_ERROR));
    assert_logged(f, "does not permit");
    assert_no_wc(f, &p.a.send_cq);
}

EHCA_TEST(uc, send_queue_error, PORTS_UP)
{
    static const struct {
        uint8_t op;
        uint32_t length, status;
    } faults[] = {
        { HCA_OP_RDMA_READ, 8, HCA_WC_OPERATION_ERROR },
        { HCA_OP_FETCH_ADD, 8, HCA_WC_OPERATION_ERROR },
        { HCA_OP_COMPARE_SWAP, 8, HCA_WC_OPERATION_ERROR },
        { HCA_OP_SEND, ENDPOINT_BUFFER + 1, HCA_WC_PROTECTION_ERROR },
        { HCA_OP_RDMA_WRITE, 2 * GiB + 1, HCA_WC_LENGTH_ERROR },
    };
    Pair p;

    open_connection(f, &p, HCA_UC);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        post_op(&p.a, &p.b, faults[i].op, 1, faults[i].length);
        expect_local_failure(f, &p, 1, faults[i].status);
        assert_logged(f, "QP");

        /* In SQE the QP still receives, and leaves new sends to the driver. */
        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 1000);
        run_op(&p.b, &p.a, HCA_OP_SEND, 100);
        move_to(&p.a, HCA_QPS_RTS);
        run_op(&p.a, &p.b, HCA_OP_SEND, 100);
        assert_running(&p.a);
    }
}
