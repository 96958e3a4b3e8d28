/*
 * eHCA qtests: UD traffic
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

EHCA_TEST(ud, completions, PORTS_UP)
{
    const uint64_t send_id = 0xfedcba9876543210, recv_id = 0x8123456789abcdef;
    HcaCompletion wc;
    Endpoint a, b;
    HcaSend wr;
    HcaSge sge;

    open_pair(f, &a, &b);
    sge = hca_sge(&a.out, 0, 100);
    wr = datagram(address_of(&b), send_id, &sge);
    wr.to.sl = 5;
    post_recv(&b, recv_id, 200);
    hca_post_send(&a.qp, &wr);

    wc = expect_wc(&a.send_cq, send_id, HCA_WC_OK);
    g_assert_cmphex(wc.op, ==, HCA_OP_SEND);
    g_assert_cmphex(wc.flags, ==, 0);
    g_assert_cmpuint(wc.qpn, ==, a.qp.qpn);
    g_assert_cmpuint(wc.qp_token, ==, a.qp.token);

    wc = expect_wc(&b.recv_cq, recv_id, HCA_WC_OK);
    g_assert_cmphex(wc.op, ==, HCA_OP_RECV);
    g_assert_cmphex(wc.flags & ~HCA_WC_SOLICITED, ==, HCA_WC_RECV);
    g_assert_cmpuint(wc.length, ==, HCA_GRH_SIZE + 100);
    g_assert_cmpuint(wc.qpn, ==, b.qp.qpn);
    g_assert_cmpuint(wc.qp_token, ==, b.qp.token);
    g_assert_cmpuint(wc.src_qpn, ==, a.qp.qpn);
    g_assert_cmpuint(wc.src_lid, ==, address_of(&a).lid);
    g_assert_cmpuint(wc.sl, ==, 5);
    g_assert_cmpuint(wc.pkey_index, ==, 0);

    /* ehca_poll_cq_one() takes the low byte, unmasked, for the path bits. */
    g_assert_cmpuint(wc.dlid & 0xff, ==, 0);

    assert_received(&b, 100);
    assert_no_wc(f, &a.recv_cq);
    assert_no_wc(f, &b.send_cq);
}

EHCA_TEST(ud, lengths, PORTS_UP)
{
    static const uint32_t lengths[] = { 0, 1, 2, 3, 4, 5, 2049, 4095, 4096 };
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        transfer(&a, &b, i, lengths[i]);
        transfer(&b, &a, i, lengths[i]);
    }
    assert_gaps_untouched(&a.in.pages);
    assert_gaps_untouched(&b.in.pages);
}

EHCA_TEST(ud, empty_needs_no_key, PORTS_UP)
{
    const HcaSge nothing = { .addr = 0xbad, .lkey = 0xbad };
    const HcaSge *const lists[] = { NULL, &nothing };
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        HcaSend wr = datagram(address_of(&b), i, lists[i]);

        post_recv(&b, i, 0);
        hca_post_send(&a.qp, &wr);
        expect_wc(&a.send_cq, i, HCA_WC_OK);
        g_assert_cmpuint(expect_wc(&b.recv_cq, i, HCA_WC_OK).length, ==,
                         HCA_GRH_SIZE);
    }
}

EHCA_TEST(ud, same_port, PORTS_UP)
{
    Endpoint a, b;

    open_endpoint(f->hca, &a, 2, NULL);
    open_endpoint(f->hca, &b, 2, NULL);
    transfer(&a, &b, 1, 300);
    transfer(&a, &a, 2, 400);
}

EHCA_TEST(ud, immediate, PORTS_UP)
{
    HcaCompletion wc;
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    wr = datagram(address_of(&b), 1, NULL);
    wr.flags |= HCA_WR_IMM;
    wr.imm = 0x01020304;
    post_recv(&b, 2, 0);
    hca_post_send(&a.qp, &wr);

    wc = expect_wc(&b.recv_cq, 2, HCA_WC_OK);
    g_assert_true(wc.flags & HCA_WC_IMM);
    g_assert_cmphex(wc.imm, ==, 0x01020304);
    g_assert_cmpuint(wc.length, ==, HCA_GRH_SIZE);
}

EHCA_TEST(ud, grh, PORTS_UP)
{
    uint8_t grh[HCA_GRH_SIZE], gids[32];
    Endpoint a, b;
    HcaSend wr;
    HcaSge sge;

    open_pair(f, &a, &b);
    sge = hca_sge(&a.out, 0, 64);
    wr = datagram(address_of(&b), 1, &sge);
    wr.to.grh = true;
    wr.to.sgid = address_of(&a).dgid;
    wr.to.traffic_class = 0xa5;
    wr.to.flow_label = 0x54321;
    wr.to.hop_limit = 9;
    post_recv(&b, 2, 64);
    hca_post_send(&a.qp, &wr);

    g_assert_true(expect_wc(&b.recv_cq, 2, HCA_WC_OK).flags & HCA_WC_GRH);
    assert_received(&b, 64);

    /* The GRH is in wire format.  PayLen counts BTH, DETH, payload and ICRC. */
    hca_mr_read(&b.in, 0, grh, sizeof(grh));
    g_assert_cmphex(hca_load(grh, 4), ==, 0x6a554321);
    g_assert_cmpuint(hca_load(grh + 4, 2), ==, 12 + 8 + 64 + 4);
    g_assert_cmphex(hca_load(grh + 6, 2), ==, 0x1b09);
    hca_store_gid(gids, wr.to.sgid);
    hca_store_gid(gids + 16, wr.to.dgid);
    g_assert_cmpmem(grh + 8, sizeof(gids), gids, sizeof(gids));
}

/* The most SGEs that a UD WQE has room for, of different sizes on each side. */
EHCA_TEST(ud, scatter_gather, PORTS_UP)
{
    enum { SGES = 250, OUT = 16, IN = 20, PITCH = 63 };
    const HcaQpAttr attr = { .send_sges = SGES, .recv_sges = SGES };
    HcaSge out[SGES], in[SGES];
    Endpoint a, b;
    HcaSend wr;

    open_endpoint(f->hca, &a, 1, &attr);
    open_endpoint(f->hca, &b, 2, &attr);
    for (unsigned i = 0; i < SGES; i++) {
        out[i] = hca_sge(&a.out, 251 * (i % 7) + i * OUT, OUT);
        in[i] = hca_sge(&b.in, (SGES - i) * PITCH, IN);
    }
    wr = datagram(address_of(&b), 1, out);
    wr.num_sge = SGES;
    hca_post_recv(&b.qp, 2, in, SGES);
    hca_post_send(&a.qp, &wr);
    g_assert_cmpuint(expect_wc(&b.recv_cq, 2, HCA_WC_OK).length, ==,
                     HCA_GRH_SIZE + SGES * OUT);

    for (unsigned i = HCA_GRH_SIZE / IN; i < SGES; i++) {
        unsigned from = i * IN - HCA_GRH_SIZE;
        unsigned used = from < SGES * OUT ? IN : 0;

        assert_pattern(&b.in, (SGES - i) * PITCH, from, used);
        assert_zero(&b.in, (SGES - i) * PITCH + used, PITCH - used);
    }
}

EHCA_TEST(ud, signalling, PORTS_UP)
{
    const HcaQpAttr every_wqe = { .signal_all = true };
    Endpoint a, b;
    HcaSend wr;

    open_endpoint(f->hca, &a, 1, NULL);
    open_endpoint(f->hca, &b, 2, &every_wqe);

    wr = datagram(address_of(&b), 1, NULL);
    wr.flags = 0;
    post_recv(&b, 2, 0);
    hca_post_send(&a.qp, &wr);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);
    assert_no_wc(f, &a.send_cq);

    wr.to = address_of(&a);
    hca_post_send(&b.qp, &wr);
    expect_wc(&b.send_cq, 1, HCA_WC_OK);
}

/* Run three laps of the rings, in batches that do not divide their size. */
static void run_laps(Endpoint *a, Endpoint *b, unsigned batch)
{
    for (unsigned id = 0; a->qp.sq.laps < 3 || b->qp.rq.laps < 3; id += batch) {
        for (unsigned i = 0; i < batch; i++) {
            HcaSge out = hca_sge(&a->out, id + i, 24);
            HcaSge in = hca_sge(&b->in, i * 64, 64);
            HcaSend wr = datagram(address_of(b), id + i, &out);

            hca_write_recv(&b->qp, id + i, &in, 1);
            hca_write_send(&a->qp, &wr);
        }
        hca_ring_recv(&b->qp, batch);
        hca_ring_send(&a->qp, batch);
        for (unsigned i = 0; i < batch; i++) {
            expect_wc(&a->send_cq, id + i, HCA_WC_OK);
            expect_wc(&b->recv_cq, id + i, HCA_WC_OK);
            assert_pattern(&b->in, i * 64 + HCA_GRH_SIZE, id + i, 24);
        }
    }
}

EHCA_TEST(ud, ring_laps, PORTS_UP)
{
    static const uint8_t sges[] = { 1, 3, 11, 27, 59, 123 };

    for (size_t i = 0; i < ARRAY_SIZE(sges); i++) {
        HcaQpAttr attr = { .send_sges = sges[i], .recv_sges = sges[i] };
        Endpoint a, b;

        attr.send_wrs = attr.recv_wrs = 6 + (64 >> i);
        open_endpoint(f->hca, &a, 1, &attr);
        open_endpoint(f->hca, &b, 2, &attr);
        g_assert_cmpuint(a.qp.sq.entry_size, ==, 128 << i);
        g_assert_cmpuint(a.qp.sq.pages.count, >=, 3);
        run_laps(&a, &b, 7);
    }
}

EHCA_TEST(ud, small_queue_laps, PORTS_UP)
{
    static const struct {
        uint16_t send_wrs, recv_wrs;
        uint32_t sq_slots, rq_slots;
    } sizes[] = { { 3, 3, 4, 4 }, { 7, 3, 8, 4 }, { 3, 20, 4, 32 },
                  { 20, 7, 32, 8 } };

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        HcaQpAttr attr = { .small = true };
        Endpoint a;

        attr.send_wrs = sizes[i].send_wrs;
        attr.recv_wrs = sizes[i].recv_wrs;
        open_endpoint(f->hca, &a, 1, &attr);
        g_assert_cmpuint(a.qp.sq.slots, ==, sizes[i].sq_slots);
        g_assert_cmpuint(a.qp.rq.slots, ==, sizes[i].rq_slots);
        run_laps(&a, &a, 3);
    }
}

EHCA_TEST(ud, only_rung_wqes_run, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    for (unsigned id = 0; id < 3; id++) {
        HcaSend wr = datagram(address_of(&b), id, NULL);

        hca_write_send(&a.qp, &wr);
    }
    hca_ring_send(&a.qp, 0);
    assert_no_wc(f, &a.send_cq);

    hca_ring_send(&a.qp, 2);
    expect_wc(&a.send_cq, 0, HCA_WC_OK);
    expect_wc(&a.send_cq, 1, HCA_WC_OK);
    assert_no_wc(f, &a.send_cq);

    hca_ring_send(&a.qp, 1);
    expect_wc(&a.send_cq, 2, HCA_WC_OK);
}

EHCA_TEST(ud, qp1, PORTS_UP)
{
    HcaPort *port1 = hca_port(f->hca, 1), *port2 = hca_port(f->hca, 2);
    HcaCompletion wc;
    HcaSge in, out;
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    out = hca_sge(&a.out, 0, 256);
    in = hca_sge(&b.in, 0, HCA_GRH_SIZE + 256);
    wr = datagram(hca_address(f->hca, 2, 1, HCA_QP1_QKEY), 1, &out);
    wr.to.mtu = HCA_MTU_256;
    hca_post_recv(&port2->qp1, 2, &in, 1);
    hca_post_send(&port1->qp1, &wr);

    /* QP1 has number 1 on the wire, but its allocated number in CQEs. */
    g_assert_cmpuint(expect_wc(&port1->cq, 1, HCA_WC_OK).qpn, ==,
                     port1->qp1.qpn);
    wc = expect_wc(&port2->cq, 2, HCA_WC_OK);
    g_assert_cmpuint(wc.src_qpn, ==, 1);
    g_assert_cmpuint(wc.qpn, ==, port2->qp1.qpn);
    assert_received(&b, 256);
}
