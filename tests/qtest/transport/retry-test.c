/*
 * eHCA qtests: RC packets that are lost, and receivers that are not ready
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "connection.h"
#include "faults.h"
#include "tracing.h"

#define MTU HCA_MTU_BYTES(HCA_MTU_4096)

/* An ACK timeout that outlasts settle() */
#define SLOW_TIMEOUT 22

/* Check that a completion comes after exactly @ns. */
static void step_to_completion(Fixture *f, HcaCq *cq, int64_t ns, uint64_t id,
                               uint32_t status)
{
    int64_t due = f->now + ns;

    step_clock(f, ns - 1);
    assert_no_wc_yet(cq);
    step_clock(f, 1);
    expect_wc(cq, id, status);
    g_assert_cmpint(f->now, ==, due);
}

EHCA_TEST(retry, exceeded, PORTS_UP)
{
    static const uint8_t timeouts[] = { 1, 8, 14, 20, 31, 2, 3, 4 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    connect_pair(&p);
    set_link(f, 2, false);
    for (unsigned retries = 0; retries <= 7; retries++) {
        p.conn.retries = retries;
        p.conn.timeout = timeouts[retries];
        connect_end(&p.a, &p.b, p.conn);
        start_counting(f);
        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
        step_to_completion(f, &p.a.send_cq,
                           (retries + 1) * TIMEOUT_NS(p.conn.timeout), 1,
                           HCA_WC_RETRIES_EXCEEDED);
        assert_counted(f, 1, "timeouts", retries + 1);
        assert_counted(f, 1, "resends", retries);
        assert_stopped(&p.a, HCA_QPS_ERR);
        assert_running(&p.b);
        assert_no_event(f, &f->hca->eq);
    }
}

EHCA_TEST(retry, no_timeout, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    set_field(&p.a, HCA_QP_TIMEOUT, 0);
    set_link(f, 2, false);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    assert_no_wc(f, &p.a.send_cq);
    assert_counted(f, 1, "sent/rc-write-only", 1);
    assert_running(&p.a);
}

/* One retry is enough for each outage, as progress restores the retry count. */
EHCA_TEST(retry, cable_comes_back, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    p.conn.timeout = SLOW_TIMEOUT;
    p.conn.retries = 1;
    connect_pair(&p);
    for (unsigned port = 1; port <= 2; port++) {
        FOR_SEND_WRITE_READ(op) {
            set_link(f, port, false);
            start_op(&p.a, &p.b, op, ENDPOINT_BUFFER);
            set_link(f, port, true);
            assert_no_wc_yet(&p.a.send_cq);
            finish_op(&p.a, &p.b, op, ENDPOINT_BUFFER);
        }
    }
}

EHCA_TEST(retry, cable_pulled_in_mid_message, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    set_field(&p.a, HCA_QP_TIMEOUT, SLOW_TIMEOUT + 1);
    FOR_SEND_WRITE_READ(op) {
        const HcaMr *to = op == HCA_OP_RDMA_READ ? &p.a.in : &p.b.in;

        start_op(&p.a, &p.b, op, LONG_MESSAGE);
        set_link(f, 2, false);
        assert_pattern(to, 0, 0, MTU);
        assert_zero(to, LONG_MESSAGE - MTU, MTU);
        set_link(f, 2, true);
        settle(f);
        finish_op(&p.a, &p.b, op, LONG_MESSAGE);
    }
    assert_counted(f, 1, "timeouts", 3);
}

/* Reconnect the requester between two requests, so that both have one PSN. */
static void send_twice(Pair *p, uint8_t op)
{
    for (unsigned id = 0; id < 2; id++) {
        connect_end(&p->a, &p->b, p->conn);
        fill_pattern(&p->a.in);
        post_op(&p->a, &p->b, op, id, 8);
        expect_wc(&p->a.send_cq, id, HCA_WC_OK);
    }
    p->conn.send_psn++;
}

EHCA_TEST(retry, duplicates, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    send_twice(&p, HCA_OP_FETCH_ADD);
    g_assert_cmpuint(first_word(&p.a.in), ==, 0);
    g_assert_cmpuint(first_word(&p.b.in), ==, 1);

    hca_mr_write(&p.b.out, 0, "replayed", 8);
    send_twice(&p, HCA_OP_RDMA_READ);
    g_assert_cmphex(first_word(&p.a.in), ==, first_word(&p.b.out));

    post_buffer(&p.b, 1, 8);
    post_buffer(&p.b, 2, 8);
    send_twice(&p, HCA_OP_SEND);
    expect_wc(&p.b.recv_cq, 1, HCA_WC_OK);
    assert_no_wc(f, &p.b.recv_cq);
}

EHCA_TEST(retry, wrong_starting_psn, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    p.conn.send_psn = 5;
    connect_end(&p.a, &p.b, p.conn);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    expect_local_failure(f, &p, 1, HCA_WC_RETRIES_EXCEEDED);
    assert_counted(f, 2, "sent/nak/sequence", 1);
    assert_counted(f, 2, "drops/sequence", 1 + p.conn.retries);
    assert_zero(&p.b.in, 0, 8);
}

/*
 * A doorbell or an hcall lets the adapter send a fixed number of packets.  A
 * write in front makes the first such batch end just before the packet to lose.
 * The receiver is off during the second batch, and sees the gap in the third.
 */
EHCA_TEST(retry, each_packet_lost, PORTS_UP)
{
    /* No SGE ends at a packet boundary. */
    static const uint32_t sizes[] = { 5000, 1, 3000, 0, 9000, 191, 4500 };
    enum { LENGTH = 21692, PACKETS = DIV_ROUND_UP(LENGTH, MTU) };
    HcaSge sge[ARRAY_SIZE(sizes)], buffer;
    uint32_t run, offset = 0;
    HcaSend wr;
    HcaMr mr;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .send_sges = ARRAY_SIZE(sge) });
    connect_pair(&p);
    set_buffers(&p.a, LONG_MESSAGE);
    set_buffers(&p.b, LONG_MESSAGE);
    assert_ok(hca_create_mr(f->hca, &mr,
                            &(HcaMrAttr) { 2 * LENGTH, HCA_LOCAL_WRITE }));
    buffer = hca_sge(&mr, 0, 2 * LENGTH);

    /* The SGEs lie whole pattern periods apart, so the pattern continues. */
    for (size_t i = 0; i < ARRAY_SIZE(sge); i++) {
        sge[i] = hca_sge(&p.a.out, offset + i * 3 * PATTERN_PERIOD, sizes[i]);
        offset += sizes[i];
    }
    wr = request(HCA_OP_SEND, 2, sge, NULL, 0);
    wr.num_sge = ARRAY_SIZE(sge);

    start_counting(f);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 0, LONG_MESSAGE);
    run = 1 + counted(f, 2, "received/rc-write-middle");
    expect_wc(&p.a.send_cq, 0, HCA_WC_OK);

    for (unsigned lost = 0; lost < PACKETS; lost++) {
        start_counting(f);
        hca_post_recv(&p.b.qp, 2, &buffer, 1);
        write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, (run - lost) * MTU, 0);
        hca_write_send(&p.a.qp, &wr);
        write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 3, LONG_MESSAGE,
                 HCA_WR_SIGNALLED);
        hca_ring_send(&p.a.qp, 3);
        set_field(&p.b, HCA_QP_ENABLE, 0);
        assert_counted(f, 2, "received/rc-send-last", 1);
        assert_pattern(&mr, 0, 0, lost * MTU);
        assert_zero(&mr, lost * MTU, LENGTH);

        set_field(&p.b, HCA_QP_ENABLE, 1);
        expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
        expect_wc(&p.a.send_cq, 3, HCA_WC_OK);
        g_assert_cmpuint(expect_wc(&p.b.recv_cq, 2, HCA_WC_OK).length, ==,
                         LENGTH);
        assert_arrived(&mr, LENGTH);
        assert_counted(f, 1, "received/nak/sequence", 1);
        assert_counted(f, 1, "sent/rc-send-first", lost ? 1 : 2);
        assert_counted(f, 1, "timeouts", 0);
    }
}

/*
 * The RNR timer's code: 1 is 10 us; from 2 on, 20 and 30 us, doubling every two
 * codes; 0 stands for 32.
 */
static int64_t rnr_wait_ns(unsigned code)
{
    unsigned n = code ?: 32;

    return (n == 1 ? 10 : (n % 2 ? 15 : 10) << n / 2) * (int64_t)SCALE_US;
}

EHCA_TEST(rnr, timer_table, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (unsigned code = 0; code < 32; code++) {
        set_field(&p.b, HCA_QP_MIN_RNR_TIMER, code);
        post_op(&p.a, &p.b, HCA_OP_SEND, code, 10000);
        post_buffer(&p.b, code, 10000);
        step_to_completion(f, &p.a.send_cq, rnr_wait_ns(code), code, HCA_WC_OK);
        expect_wc(&p.b.recv_cq, code, HCA_WC_OK);
        assert_arrived(&p.b.in, 10000);
    }
    assert_counted(f, 2, "sent/nak/rnr", 32);
    assert_counted(f, 1, "timeouts", 0);
}

EHCA_TEST(rnr, exceeded, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (p.conn.rnr_retries = 0; p.conn.rnr_retries < 7; p.conn.rnr_retries++) {
        connect_pair(&p);
        start_counting(f);
        post_op(&p.a, &p.b, HCA_OP_SEND, 1, 8);
        expect_local_failure(f, &p, 1, HCA_WC_RNR_RETRIES_EXCEEDED);
        assert_counted(f, 1, "received/nak/rnr", p.conn.rnr_retries + 1);
    }
}

/* RNR retries use up no transport retries, and keep requests in order. */
EHCA_TEST(rnr, seven_means_for_ever, PORTS_UP)
{
    enum { WAITS = 300 };
    Pair p;

    open_connection(f, &p, HCA_RC);
    set_field(&p.a, HCA_QP_RETRIES, 0);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 0);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 8);
    step_clock(f, WAITS * rnr_wait_ns(p.conn.rnr_timer));
    assert_counted(f, 1, "received/nak/rnr", WAITS + 1);
    assert_zero(&p.b.in, 0, 8);

    post_buffer(&p.b, 3, 0);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
    assert_arrived(&p.b.in, 8);
}

/* Only the write's last packet needs a receive, and only it is sent again. */
EHCA_TEST(rnr, write_with_immediate, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 10000, HCA_WR_IMM);
    hca_ring_send(&p.a.qp, 1);
    post_buffer(&p.b, 2, 0);
    g_assert_cmpuint(expect_wc(&p.b.recv_cq, 2, HCA_WC_OK).length, ==, 10000);
    assert_arrived(&p.b.in, 10000);
    assert_counted(f, 1, "resends", 1);
}

/* Write at PSN 30 and read at 31; both answers are lost, so both are resent. */
static void repeat_write_and_read(Fixture *f, Pair *p)
{
    int64_t fault = add_fault(f, "packet=drop,port=2,count=2");

    create_pair(f, p, (HcaQpAttr) { HCA_RC });
    p->conn.send_psn = p->conn.recv_psn = 30;
    connect_pair(p);
    start_counting(f);
    post_op(&p->a, &p->b, HCA_OP_RDMA_WRITE, 1, 8);
    post_op(&p->a, &p->b, HCA_OP_RDMA_READ, 2, 8);
    end_fault(f, fault, 2);
    set_tracing(f, "ib_packet", true);
    expect_wc(&p->a.send_cq, 1, HCA_WC_OK);
    expect_wc(&p->a.send_cq, 2, HCA_WC_OK);
}

static void check_repeated_ack(Fixture *f)
{
    Pair p;

    repeat_write_and_read(f, &p);
    assert_trace(f, "* rc ack, * psn 30, *", "* rc read-*, * psn 31, 8 bytes");
    assert_counted(f, 2, "sent/rc-ack", 1);
    assert_counted(f, 1, "resends", 2);
}

EHCA_TEST(retry, ack_of_a_write_before_a_read, PORTS_UP)
{
    check_repeated_ack(f);
}

/* Here the ACK leaves before the repeated read has come. */
EHCA_TEST_WITH(retry, ack_of_a_write_before_a_slow_read, PORTS_UP,
               "-device ehca,fault=packet=delay,,opcode=read-request,,nth=2")
{
    check_repeated_ack(f);
}

EHCA_TEST_WITH(retry, ack_in_format_1, PORTS_UP, "-device ehca,compat=1")
{
    Pair p;

    repeat_write_and_read(f, &p);
    assert_trace(f, "* rc ack, * psn 31, *");
}
