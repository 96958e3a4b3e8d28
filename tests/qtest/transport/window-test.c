/*
 * eHCA qtests: binding memory windows
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Write 100 bytes to the start of p->b.in, through @rkey. */
static void write_through(Pair *p, uint32_t rkey)
{
    HcaSge sge = hca_sge(&p->a.out, 0, 100);
    HcaSend wr = request(HCA_OP_RDMA_WRITE, 2, &sge, &p->b.in, 0);

    wr.rkey = rkey;
    hca_post_send(&p->a.qp, &wr);
}

static void assert_open(Pair *p, uint32_t rkey)
{
    write_through(p, rkey);
    expect_wc(&p->a.send_cq, 2, HCA_WC_OK);
    assert_arrived(&p->b.in, 100);
}

static void assert_closed(Fixture *f, Pair *p, uint32_t rkey)
{
    write_through(p, rkey);
    expect_refusal(f, p, 2, HCA_WC_REMOTE_ACCESS_ERROR);
    assert_logged(f, "has this key");
    assert_zero(&p->b.in, 0, 100);
    connect_pair(p);
}

static void bind_start(Pair *p, HcaMw *mw, uint32_t length)
{
    post_bind(&p->b, mw, hca_sge(&p->b.in, 0, length), HCA_BIND_WRITE);
    g_assert_cmphex(expect_wc(&p->b.send_cq, 1, HCA_WC_OK).op, ==, HCA_OP_BIND);
}

EHCA_TEST(window, bind_again_and_unbind, PORTS_UP)
{
    HcaMw mw, queried;
    uint32_t old;
    Pair p;

    open_connection(f, &p, HCA_RC);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    assert_closed(f, &p, mw.rkey);

    bind_start(&p, &mw, 100);
    assert_ok(hca_h_query_mw(f->fw, mw.handle, &queried));
    g_assert_cmphex(queried.rkey, ==, mw.rkey);
    assert_open(&p, mw.rkey);

    old = mw.rkey;
    bind_start(&p, &mw, 200);
    assert_closed(f, &p, old);
    assert_open(&p, mw.rkey);

    bind_start(&p, &mw, 0);
    assert_closed(f, &p, mw.rkey);
    assert_ok(hca_destroy_mr(f->hca, &p.b.in));
}

EHCA_TEST(window, holds_its_region, PORTS_UP)
{
    HcaMw mw;
    Pair p;

    open_connection(f, &p, HCA_UC);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    bind_start(&p, &mw, 100);
    assert_refused(f, hca_destroy_mr(f->hca, &p.b.in), H_RESOURCE);
    assert_status(hca_unmap_mr(f->hca, &p.b.in), H_MR_CONDITION);
    assert_open(&p, mw.rkey);

    assert_ok(hca_h_free(f->fw, mw.handle, false));
    assert_ok(hca_destroy_mr(f->hca, &p.b.in));
}

EHCA_TEST(window, bind_waits_for_its_turn, PORTS_UP)
{
    HcaMw mw, queried;
    Pair p;

    open_connection(f, &p, HCA_RC);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    post_op(&p.b, &p.a, HCA_OP_SEND, 3, 0);
    post_bind(&p.b, &mw, hca_sge(&p.b.in, 0, 100), HCA_BIND_WRITE);
    post_op(&p.b, &p.a, HCA_OP_RDMA_WRITE, 4, 8);
    assert_no_wc(f, &p.b.send_cq);
    assert_ok(hca_h_query_mw(f->fw, mw.handle, &queried));
    g_assert_cmphex(queried.rkey, !=, mw.rkey);

    post_buffer(&p.a, 5, 0);
    expect_wc(&p.b.send_cq, 3, HCA_WC_OK);
    expect_wc(&p.b.send_cq, 1, HCA_WC_OK);
    expect_wc(&p.b.send_cq, 4, HCA_WC_OK);
    assert_open(&p, mw.rkey);
}

static void expect_bind_error(Fixture *f, Pair *p, const char *reason)
{
    expect_local_failure(f, p, 1, HCA_WC_BIND_ERROR);
    assert_logged(f, reason);
    connect_pair(p);
}

/* @mw is a copy, since a bind that fails leaves the window as it was. */
static void assert_no_bind(Fixture *f, Pair *p, HcaMw mw, HcaSge range,
                           uint8_t rights, const char *reason)
{
    post_bind(&p->a, &mw, range, rights);
    expect_bind_error(f, p, reason);
}

EHCA_TEST(window, bind_errors, PORTS_UP)
{
    HcaMr unbindable, read_only, foreign;
    HcaMw mw, foreign_mw, stale;
    HcaSend wr;
    HcaSge good;
    Pair p;

    open_connection(f, &p, HCA_RC);
    good = hca_sge(&p.a.in, 0, 8);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    stale = mw;
    bind_start(&p, &mw, 100);
    assert_ok(hca_share_mr(f->hca, &unbindable, &p.a.in, 0,
                           ALL_RIGHTS - HCA_MW_BIND));
    assert_ok(hca_share_mr(f->hca, &read_only, &p.a.in, 0, HCA_MW_BIND));
    f->hca->pd++;
    assert_ok(hca_share_mr(f->hca, &foreign, &p.a.in, 0, ALL_RIGHTS));
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &foreign_mw));

    assert_no_bind(f, &p, stale, good, 0, "no window has the old key");
    assert_no_bind(f, &p, foreign_mw, good, 0, "window is in another");
    assert_no_bind(f, &p, mw, hca_sge(&foreign, 0, 8), 0,
                   "region is in another");
    assert_no_bind(f, &p, mw, (HcaSge) { good.addr, mw.rkey, 8 }, 0,
                   "has this key");
    assert_no_bind(f, &p, mw, hca_sge(&p.a.in, -1, 8), 0, "outside");
    assert_no_bind(f, &p, mw, hca_sge(&p.a.in, 1, ENDPOINT_BUFFER), 0,
                   "outside");
    assert_no_bind(f, &p, mw, hca_sge(&unbindable, 0, 8), 0, "not permit");
    assert_no_bind(f, &p, mw, hca_sge(&read_only, 0, 8), HCA_BIND_WRITE,
                   "not permit");
    assert_no_bind(f, &p, mw, hca_sge(&read_only, 0, 8), HCA_BIND_ATOMIC,
                   "not permit");

    wr = request(HCA_OP_BIND, 1, &good, NULL, 0);
    wr.old_rkey = mw.rkey;
    wr.rkey = mw.rkey ^ 0x100;
    hca_post_send(&p.a.qp, &wr);
    expect_bind_error(f, &p, "only the low byte");

    assert_open(&p, mw.rkey);
    post_bind(&p.a, &mw, hca_sge(&read_only, 0, 8), HCA_BIND_READ);
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
}
