/*
 * eHCA qtests: compat=1, which gives the answers of format 1
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define COMPAT "-device ehca,compat=1"

static void assert_identity(Fixture *f, uint32_t vendor, uint32_t part,
                            uint32_t vl_cap, uint32_t port_caps)
{
    HcaPortInfo port;
    HcaInfo info;

    assert_ok(hca_h_query_hca(f->fw, &info));
    g_assert_cmphex(info.vendor, ==, vendor);
    g_assert_cmpuint(info.part, ==, part);
    assert_ok(hca_h_query_port(f->fw, 1, &port));
    g_assert_cmpuint(port.vl_cap, ==, vl_cap);
    g_assert_cmphex(port.caps, ==, port_caps);
}

#define assert_format1(f) assert_identity(f, 0x255, 2, 1, 0x02400848)
#define assert_latest(f) assert_identity(f, 0x5076, 1, 4, 0x02400868)

EHCA_TEST_WITH(compat, limits, PORTS_UP, COMPAT)
{
    const HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq };
    HcaQpRequest req = hca_qp_request(f->hca, &attr);
    HcaRegion large = { 0, 65 * GiB, HCA_ACCESS_PAGES(HCA_64K) };
    HcaRegion huge = { 0, 1, HCA_ACCESS_PAGES(HCA_1M) }, small = { 0, 1 };
    HcaQpGrant grant;

    assert_format1(f);
    g_assert_cmphex(f->hca->info.caps, ==,
                    HCA_CAP_SRQ | HCA_CAP_SMALL_QUEUES | HCA_CAP_ALLOC_SYNC);
    g_assert_cmphex(f->hca->info.page_sizes, ==, 0xc0000000);
    g_assert_cmphex(f->hca->info.max_mr_size, ==, 64 * GiB);
    assert_refused(f, hca_h_alloc_mr(f->fw, &large), H_MLENGTH_PARM);
    assert_refused(f, hca_h_alloc_mr(f->fw, &huge), H_MEM_ACCESS_PARM);
    assert_ok(hca_h_alloc_mr(f->fw, &small));
    assert_refused(f, hca_h_register_pages(f->fw, small.handle, 0, HCA_4K,
                                           0xc000000000000000, 1), H_MEM_PARM);
    req.kind = HCA_QP_LOW_LATENCY;
    assert_refused(f, hca_h_alloc_qp(f->fw, &req, &grant), H_PARAMETER);
}

EHCA_TEST_WITH(compat, flush, PORTS_UP, COMPAT)
{
    Endpoint a, b;
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (unsigned id = 0; id < 2; id++) {
        post_buffer(&p.a, id, 8);
        post_op(&p.a, &p.b, HCA_OP_SEND, id, 8);
    }
    move_to(&p.a, HCA_QPS_ERR);
    expect_wc(&p.a.send_cq, 0, HCA_WC_FLUSHED);
    expect_wc(&p.a.recv_cq, 0, HCA_WC_ON_RECV(HCA_WC_FLUSHED));
    hca_arm_cq(&p.a.recv_cq, HCA_ARM_NEXT);
    assert_no_wc(f, &p.a.send_cq);
    assert_no_wc(f, &p.a.recv_cq);
    assert_no_event(f, &f->hca->eq);

    /* A UD QP with an unpolled send keeps its receives. */
    open_pair(f, &a, &b);
    post_recv(&a, 1, 8);
    post_send(&a, &b, 2, 8);
    move_to(&a, HCA_QPS_ERR);
    assert_no_wc(f, &a.recv_cq);
}

EHCA_TEST_WITH(compat, datagram_above_the_mtu, PORTS_UP, COMPAT)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    post_send(&a, &b, 1, 4097);
    expect_wc(&a.send_cq, 1, HCA_WC_LENGTH_ERROR);
    assert_logged(f, "local-length");
}

/* A loaded guest keeps the saved compat level; a reset takes the property's. */
EHCA_TEST_WITH(compat, lasts_until_a_reset, PORTS_UP, COMPAT)
{
    f->devices = "-device ehca";
    machine_migrate(f);
    assert_format1(f);
    machine_migrate(f);
    assert_format1(f);
    machine_reset(f);
    attach_adapter(f, f->hca, 0, PORTS_UP);
    assert_latest(f);

    f->devices = COMPAT;
    machine_migrate(f);
    assert_latest(f);
}
