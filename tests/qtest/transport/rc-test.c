/*
 * eHCA qtests: RC messages that arrive
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define MAX_SGES 252

EHCA_TEST(rc, every_mtu, PORTS_UP)
{
    static const char *const middles[] = {
        "received/rc-send-middle", "received/rc-write-middle",
        "sent/rc-read-middle",
    };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (unsigned code = HCA_MTU_256; code <= HCA_MTU_4096; code++) {
        const uint32_t mtu = HCA_MTU_BYTES(code);
        const uint32_t lengths[] = { 0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu,
                                     2 * mtu + 1, ENDPOINT_BUFFER };

        p.conn.peer.mtu = code;
        connect_pair(&p);
        start_counting(f);
        for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
            FOR_SEND_WRITE_READ(op) {
                run_op(&p.a, &p.b, op, lengths[i]);
            }
        }

        /* Only the last two lengths have packets in the middle. */
        for (size_t i = 0; i < ARRAY_SIZE(middles); i++) {
            assert_counted(f, 2, middles[i], 1 + ENDPOINT_BUFFER / mtu - 2);
        }
        assert_counted(f, 1, "resends", 0);
    }
    assert_gaps_untouched(&p.a.in.pages);
    assert_gaps_untouched(&p.b.in.pages);
}

EHCA_TEST(rc, immediate, PORTS_UP)
{
    static const uint32_t lengths[] = { 0, 100, 10000 };
    const uint32_t imm = 0xfedcba98;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    p.conn.peer.sl = 5;
    connect_pair(&p);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
        uint32_t length = lengths[i / 2];
        bool send = i % 2;
        HcaCompletion wc;

        /* A write with immediate consumes a receive, but not its buffer. */
        post_buffer(&p.b, i, send ? length : 0);
        write_op(&p.a, &p.b, send ? HCA_OP_SEND : HCA_OP_RDMA_WRITE, imm,
                 length, HCA_WR_SIGNALLED | HCA_WR_IMM);
        hca_ring_send(&p.a.qp, 1);
        expect_wc(&p.a.send_cq, imm, HCA_WC_OK);

        wc = expect_wc(&p.b.recv_cq, i, HCA_WC_OK);
        g_assert_cmphex(wc.op, ==, send ? HCA_OP_RECV : HCA_OP_RECV_RDMA_IMM);
        g_assert_cmphex(wc.flags, ==,
                        HCA_WC_RECV | HCA_WC_IMM | HCA_WC_SOLICITED);
        g_assert_cmphex(wc.imm, ==, imm);
        g_assert_cmpuint(wc.length, ==, length);
        g_assert_cmpuint(wc.src_lid, ==, address_of(&p.a).lid);
        g_assert_cmpuint(wc.sl, ==, 5);
        assert_arrived(&p.b.in, length);
    }
}

/* Pieces of @size bytes that run backwards through @mr, with gaps between */
static void scatter(HcaSge *sge, const HcaMr *mr, uint32_t size)
{
    for (unsigned i = 0; i < MAX_SGES; i++) {
        sge[i] = hca_sge(mr, (MAX_SGES - 1 - i) * (size + 3), size);
    }
}

EHCA_TEST(rc, most_sges, PORTS_UP)
{
    enum { PIECE = 41, LENGTH = MAX_SGES * PIECE };
    HcaSge sge[MAX_SGES];
    HcaSend wr;
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .send_sges = MAX_SGES,
                                     .recv_sges = MAX_SGES });
    connect_pair(&p);

    scatter(sge, &p.b.in, PIECE);
    hca_post_recv(&p.b.qp, 1, sge, MAX_SGES);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, LENGTH);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    g_assert_cmpuint(expect_wc(&p.b.recv_cq, 1, HCA_WC_OK).length, ==, LENGTH);

    scatter(sge, &p.a.in, PIECE);
    wr = request(HCA_OP_RDMA_READ, 2, sge, &p.b.out, 0);
    wr.num_sge = MAX_SGES;
    hca_post_send(&p.a.qp, &wr);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OK);

    for (unsigned i = 0; i < 2 * MAX_SGES; i++) {
        const HcaMr *mr = i % 2 ? &p.a.in : &p.b.in;
        uint64_t offset = sge[i / 2].addr - p.a.in.region.start;

        assert_pattern(mr, offset, i / 2 * PIECE, PIECE);
        assert_zero(mr, offset + PIECE, 3);
    }

    /* A write that gathers the same SGEs reassembles the message. */
    set_buffers(&p.b, ENDPOINT_BUFFER);
    wr = request(HCA_OP_RDMA_WRITE, 3, sge, &p.b.in, 0);
    wr.num_sge = MAX_SGES;
    hca_post_send(&p.a.qp, &wr);
    expect_wc(&p.a.send_cq, 3, HCA_WC_OK);
    assert_arrived(&p.b.in, LENGTH);
}

EHCA_TEST(rc, empty_needs_no_key, PORTS_UP)
{
    const HcaSge nothing = { UINT64_MAX, UINT32_MAX, 0 };
    Pair p;

    open_connection(f, &p, HCA_RC);
    hca_post_recv(&p.b.qp, 1, &nothing, 1);
    FOR_SEND_WRITE_READ(op) {
        HcaSend wr = request(op, op, &nothing, NULL, 0);

        hca_post_send(&p.a.qp, &wr);
        expect_wc(&p.a.send_cq, op, HCA_WC_OK);
    }
    g_assert_cmpuint(expect_wc(&p.b.recv_cq, 1, HCA_WC_OK).length, ==, 0);
}

EHCA_TEST(rc, psn_wraps, PORTS_UP)
{
    enum { PACKETS = ENDPOINT_BUFFER / HCA_MTU_BYTES(HCA_MTU_4096) };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (unsigned before = 1; before <= PACKETS; before++) {
        p.conn.send_psn = p.conn.recv_psn = (1 << 24) - before;
        FOR_SEND_WRITE_READ(op) {
            connect_pair(&p);
            run_op(&p.a, &p.b, op, ENDPOINT_BUFFER);
            g_assert_cmphex(get_field(&p.a, HCA_QP_SEND_PSN), ==,
                            PACKETS - before);
            g_assert_cmphex(get_field(&p.b, HCA_QP_RECV_PSN), ==,
                            PACKETS - before);
            run_op(&p.a, &p.b, op, 1);
        }
    }
}

EHCA_TEST(rc, acks_are_coalesced, PORTS_UP)
{
    enum { COUNT = 12 };
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (unsigned id = 0; id < COUNT; id++) {
        write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, id, 8, HCA_WR_SIGNALLED);
    }
    hca_ring_send(&p.a.qp, COUNT);
    for (unsigned id = 0; id < COUNT; id++) {
        expect_wc(&p.a.send_cq, id, HCA_WC_OK);
    }
    assert_counted(f, 2, "received/rc-write-only", COUNT);
    assert_counted(f, 2, "sent/rc-ack", 1);
}

/* The rings wrap, and a batch exceeds what the adapter keeps in flight. */
EHCA_TEST(rc, unsignalled, PORTS_UP)
{
    enum { BATCH = 200, BATCHES = 3 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .send_wrs = BATCH });
    connect_pair(&p);
    for (unsigned id = 1; id <= BATCH * BATCHES; id++) {
        write_op(&p.a, &p.b, id % 2 ? HCA_OP_FETCH_ADD : HCA_OP_RDMA_READ, id,
                 8, id % BATCH ? 0 : HCA_WR_SIGNALLED);
        if (id % BATCH == 0) {
            hca_ring_send(&p.a.qp, BATCH);
            expect_wc(&p.a.send_cq, id, HCA_WC_OK);
        }
    }
    assert_no_wc(f, &p.a.send_cq);
    g_assert_cmpuint(first_word(&p.b.in), ==, BATCH * BATCHES / 2);
}

EHCA_TEST(rc, signal_all, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .signal_all = true });
    connect_pair(&p);
    write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8, 0);
    hca_ring_send(&p.a.qp, 1);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
}

EHCA_TEST_WITH(rc, solicited, PORTS_UP, "-device ehca,always-solicit=off")
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (unsigned i = 0; i < 4; i++) {
        uint8_t op = i / 2 ? HCA_OP_RDMA_WRITE : HCA_OP_SEND;
        bool solicited = i % 2;

        hca_arm_cq(&p.b.recv_cq, HCA_ARM_SOLICITED);
        post_buffer(&p.b, i, ENDPOINT_BUFFER);
        write_op(&p.a, &p.b, op, i, ENDPOINT_BUFFER,
                 HCA_WR_IMM | (solicited ? HCA_WR_SOLICITED : 0));
        hca_ring_send(&p.a.qp, 1);
        g_assert_cmphex(expect_wc(&p.b.recv_cq, i, HCA_WC_OK).flags &
                        HCA_WC_SOLICITED, ==, solicited * HCA_WC_SOLICITED);
        if (solicited) {
            g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==,
                             p.b.recv_cq.token);
            hca_ack_cq_event(&p.b.recv_cq);
        }
        assert_no_event(f, &f->hca->eq);
    }
}

EHCA_TEST(rc, both_ways_at_once, PORTS_UP)
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    start_op(&p.a, &p.b, HCA_OP_RDMA_READ, LONG_MESSAGE);
    start_op(&p.b, &p.a, HCA_OP_RDMA_READ, LONG_MESSAGE);
    assert_no_wc_yet(&p.a.send_cq);
    finish_op(&p.a, &p.b, HCA_OP_RDMA_READ, LONG_MESSAGE);
    finish_op(&p.b, &p.a, HCA_OP_RDMA_READ, LONG_MESSAGE);
}

EHCA_TEST(rc, connected_to_itself, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    connect_end(&p.a, &p.a, p.conn);
    FOR_SEND_WRITE_READ(op) {
        run_op(&p.a, &p.a, op, ENDPOINT_BUFFER);
    }

    /* The looped-back QP gets its own NAK while it is still sending it. */
    post_buffer(&p.a, 1, 7);
    post_op(&p.a, &p.a, HCA_OP_SEND, 2, 8);
    expect_wc(&p.a.send_cq, 2, HCA_WC_REMOTE_INVALID_REQUEST);
    assert_no_wc(f, &p.a.recv_cq);
    assert_stopped(&p.a, HCA_QPS_ERR);
}

EHCA_TEST_WITH(rc, two_adapters, PORTS_UP,
               "-device ehca -device ehca,model=ehca1")
{
    Hca second;
    Pair p;

    attach_adapter(f, &second, 1, PORTS_UP);
    create_endpoint(f->hca, &p.a, 2, (HcaQpAttr) { HCA_RC });
    create_endpoint(&second, &p.b, 1, (HcaQpAttr) { HCA_RC });
    p.conn = hca_connection(1, address_of(&p.b));
    p.conn.peer.grh = true;
    connect_pair(&p);
    FOR_SEND_WRITE_READ(op) {
        run_op(&p.a, &p.b, op, 10000);
        run_op(&p.b, &p.a, op, 10000);
    }
}
