/*
 * eHCA qtests: reads and atomics, their limits, and fences
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Returns the old value. */
static uint64_t atomic_op(Pair *p, uint8_t op, uint64_t first, uint64_t swap)
{
    HcaSge sge = hca_sge(&p->a.in, 0, 8);
    HcaSend wr = request(op, 1, &sge, &p->b.in, 0);
    HcaCompletion wc;

    wr.compare_add = first;
    wr.swap = swap;
    hca_post_send(&p->a.qp, &wr);
    wc = expect_wc(&p->a.send_cq, 1, HCA_WC_OK);
    g_assert_cmphex(wc.op, ==, op);
    g_assert_cmpuint(wc.length, ==, 8);
    assert_zero(&p->a.in, 8, 8);
    assert_zero(&p->b.in, 8, 8);
    return first_word(&p->a.in);
}

EHCA_TEST(atomic, fetch_add, PORTS_UP)
{
    const uint64_t value = 0x01020304ffffffff;
    Pair p;

    open_connection(f, &p, HCA_RC);
    g_assert_cmphex(atomic_op(&p, HCA_OP_FETCH_ADD, value, 7), ==, 0);
    g_assert_cmphex(atomic_op(&p, HCA_OP_FETCH_ADD, 1, 7), ==, value);
    g_assert_cmphex(atomic_op(&p, HCA_OP_FETCH_ADD, -2, 7), ==, value + 1);
    g_assert_cmphex(first_word(&p.b.in), ==, value - 1);
}

EHCA_TEST(atomic, compare_swap, PORTS_UP)
{
    const uint64_t value = 0x8102030405060708;
    Pair p;

    open_connection(f, &p, HCA_RC);
    g_assert_cmphex(atomic_op(&p, HCA_OP_COMPARE_SWAP, 0, value), ==, 0);
    g_assert_cmphex(atomic_op(&p, HCA_OP_COMPARE_SWAP, (uint32_t)value, 9), ==,
                    value);
    g_assert_cmphex(atomic_op(&p, HCA_OP_COMPARE_SWAP, value, 5), ==, value);
    g_assert_cmphex(first_word(&p.b.in), ==, 5);
}

EHCA_TEST(atomic, misaligned, PORTS_UP)
{
    HcaSge sge;
    HcaSend wr;
    Pair p;

    open_connection(f, &p, HCA_RC);
    sge = hca_sge(&p.a.in, 0, 8);
    wr = request(HCA_OP_FETCH_ADD, 1, &sge, &p.b.in, HCA_PAGE_SIZE - 4);
    hca_post_send(&p.a.qp, &wr);
    expect_refusal(f, &p, 1, HCA_WC_REMOTE_INVALID_REQUEST);
    assert_zero(&p.b.in, 0, ENDPOINT_BUFFER);
}

EHCA_TEST(atomic, wrong_length, PORTS_UP)
{
    static const uint32_t lengths[] = { 0, 7, 9 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        connect_pair(&p);
        post_op(&p.a, &p.b, HCA_OP_FETCH_ADD, 1, lengths[i]);
        expect_local_failure(f, &p, 1, HCA_WC_LENGTH_ERROR);
        assert_logged(f, "local-length");
        g_assert_cmpuint(first_word(&p.b.in), ==, 0);
    }
}

static void post_reads(Pair *p, unsigned count)
{
    for (unsigned id = 0; id < count; id++) {
        write_op(&p->a, &p->b, HCA_OP_RDMA_READ, id, 10000, HCA_WR_SIGNALLED);
    }
    hca_ring_send(&p->a.qp, count);
}

EHCA_TEST(read, requester_keeps_its_limit, PORTS_UP)
{
    enum { COUNT = 5 };
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (p.conn.reads = 1; p.conn.reads <= f->hca->info.max_initiator_reads;
         p.conn.reads++) {
        connect_pair(&p);
        set_field(&p.b, HCA_QP_ENABLE, 0);
        start_counting(f);
        post_reads(&p, COUNT);
        assert_counted(f, 1, "sent/rc-read-request", p.conn.reads);

        set_field(&p.b, HCA_QP_ENABLE, 1);
        for (unsigned id = 0; id < COUNT; id++) {
            expect_wc(&p.a.send_cq, id, HCA_WC_OK);
        }
        assert_arrived(&p.a.in, 10000);
    }
}

EHCA_TEST(read, beyond_the_responders_limit, PORTS_UP)
{
    Pair p;

    create_pair(f, &p, (HcaQpAttr) { HCA_RC });
    for (unsigned limit = 0; limit < p.conn.reads; limit++) {
        connect_pair(&p);
        set_field(&p.b, HCA_QP_RESPONDER_READS, limit);
        post_reads(&p, limit + 1);
        if (limit) {
            expect_wc(&p.a.send_cq, 0, HCA_WC_OK);
            assert_arrived(&p.a.in, 10000);
        }
        expect_refusal(f, &p, limit, HCA_WC_REMOTE_INVALID_REQUEST);
    }
}

EHCA_TEST(read, with_a_limit_of_none, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    set_field(&p.a, HCA_QP_INITIATOR_READS, 0);
    post_reads(&p, 1);
    expect_local_failure(f, &p, 0, HCA_WC_OPERATION_ERROR);
    assert_logged(f, "local-operation");
}

/* ehca_post_send() inserts an empty, unsignalled read among the WRs. */
EHCA_TEST(read, hidden, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    hca_post_send(&p.a.qp, &(HcaSend) { .op = HCA_OP_RDMA_READ });
    run_op(&p.a, &p.b, HCA_OP_SEND, 100);
    assert_no_wc(f, &p.a.send_cq);
    assert_counted(f, 1, "received/rc-read-only", 1);
}

/* Run a read and then a write with @flags; returns what the read got. */
static uint64_t read_then_write(Fixture *f, uint8_t flags)
{
    HcaSge sge;
    HcaSend wr;
    Pair p;

    open_connection(f, &p, HCA_RC);
    fill_pattern(&p.a.in);
    sge = hca_sge(&p.a.in, 0, 8);
    wr = request(HCA_OP_RDMA_READ, 1, &sge, &p.b.in, 0);
    hca_write_send(&p.a.qp, &wr);
    write_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 8, HCA_WR_SIGNALLED | flags);
    hca_ring_send(&p.a.qp, 2);

    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    expect_wc(&p.a.send_cq, 2, HCA_WC_OK);
    assert_arrived(&p.b.in, 8);
    return first_word(&p.a.in);
}

EHCA_TEST(read, fenced_by_default, PORTS_UP)
{
    g_assert_cmphex(read_then_write(f, 0), ==, 0);
}

EHCA_TEST_WITH(read, fence_flag, PORTS_UP, "-device ehca,always-fence=off")
{
    g_assert_cmphex(read_then_write(f, 0), !=, 0);
    g_assert_cmphex(read_then_write(f, HCA_WR_FENCE), ==, 0);
}
