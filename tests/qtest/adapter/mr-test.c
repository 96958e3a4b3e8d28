/*
 * eHCA qtests: memory regions and windows
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

#define KERNEL_BASE 0xc000000000000000
#define MESSAGE 3000

static void assert_query_matches(Fixture *f, const HcaRegion *mr)
{
    HcaRegion now;

    assert_ok(hca_h_query_mr(f->fw, mr->handle, &now));
    g_assert_cmphex(now.start, ==, mr->start);
    g_assert_cmphex(now.length, ==, mr->length);
    g_assert_cmphex(now.access & ALL_RIGHTS, ==, mr->access & ALL_RIGHTS);
    g_assert_cmphex(now.lkey, ==, mr->lkey);
    g_assert_cmphex(now.rkey, ==, mr->rkey);
}

/* Receive into @mr at @offset, and send from there again. */
static void assert_reaches(Endpoint *end, const HcaMr *mr, uint64_t offset)
{
    HcaSge in[] = { hca_sge(&end->in, 0, HCA_GRH_SIZE),
                    hca_sge(mr, offset, MESSAGE) };
    HcaSend wr = datagram(address_of(end), 2, &in[1]);

    hca_post_recv(&end->qp, 1, in, ARRAY_SIZE(in));
    post_send(end, end, 1, MESSAGE);
    expect_wc(&end->send_cq, 1, HCA_WC_OK);
    expect_wc(&end->recv_cq, 1, HCA_WC_OK);
    assert_pattern(mr, offset, 0, MESSAGE);

    post_recv(end, 2, MESSAGE);
    hca_post_send(&end->qp, &wr);
    expect_wc(&end->send_cq, 2, HCA_WC_OK);
    expect_wc(&end->recv_cq, 2, HCA_WC_OK);
    assert_received(end, MESSAGE);
}

static void assert_key_is_invalid(Fixture *f, Endpoint *end, HcaSge sge)
{
    HcaSend wr = datagram(address_of(end), 3, &sge);

    hca_post_send(&end->qp, &wr);
    expect_wc(&end->send_cq, 3, HCA_WC_PROTECTION_ERROR);
    assert_logged(f, "QP");
    assert_ok(hca_recover_sq(f->hca, &end->qp));
    expect_wc(&end->send_cq, 3, HCA_WC_PURGED);
}

EHCA_TEST(mr, layouts, PORTS_UP)
{
    static const struct {
        uint64_t start, length;
        HcaPageSize size;
        uint32_t pages;
    } cases[] = {
        { 0, 4 * KiB, HCA_4K, 1 },
        { 0x10000001, 4 * KiB, HCA_4K, 2 },
        { 0x10000800, 2 * MiB - 0x800, HCA_4K, 512 },
        /* 513 pages: the last is registered by its address, without a list. */
        { 0x10000800, 2 * MiB, HCA_4K, 513 },
        { KERNEL_BASE, 64 * KiB, HCA_64K, 1 },
        { KERNEL_BASE + 0xfc00, 128 * KiB, HCA_64K, 3 },
        { -(uint64_t)(8 * KiB), 8 * KiB - 1, HCA_4K, 2 },
    };
    Endpoint end;

    open_endpoint(f->hca, &end, 1, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        HcaMrAttr attr = { cases[i].length, ALL_RIGHTS, cases[i].start,
                           cases[i].size };
        int64_t pages = resource_count(f, "pages");
        HcaMr mr;

        assert_ok(hca_create_mr(f->hca, &mr, &attr));
        g_assert_cmpint(resource_count(f, "pages"), ==, pages + cases[i].pages);
        assert_query_matches(f, &mr.region);
        assert_reaches(&end, &mr, 0);
        assert_reaches(&end, &mr, attr.length - MESSAGE);
        assert_key_is_invalid(f, &end, hca_sge(&mr, attr.length, 1));
        assert_ok(hca_destroy_mr(f->hca, &mr));
        g_assert_cmpint(resource_count(f, "pages"), ==, pages);
    }
}

EHCA_TEST(mr, alloc_refusals, UNOPENED)
{
    const struct {
        HcaRegion mr;
        int status;
    } cases[] = {
        { { 0, 0 }, H_MLENGTH_PARM },
        { { 0, f->hca->info.max_mr_size + 1, HCA_ACCESS_PAGES(HCA_16M) },
          H_MLENGTH_PARM },
        { { 0, UINT64_MAX }, H_MLENGTH_PARM },
        { { UINT64_MAX - 10, 20 }, H_MLENGTH_PARM },
        { { 0, 1, HCA_REMOTE_WRITE }, H_MEM_ACCESS_PARM },
        { { 0, 1, HCA_REMOTE_ATOMIC }, H_MEM_ACCESS_PARM },
        { { 0, 1, HCA_ACCESS_PAGES(4) }, H_MEM_ACCESS_PARM },
        { { 0, 1, HCA_ACCESS_PAGES(15) }, H_MEM_ACCESS_PARM },
    };
    HcaRegion largest = { 0, f->hca->info.max_mr_size,
                          HCA_ACCESS_PAGES(HCA_16M) };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        HcaRegion mr = cases[i].mr;

        g_test_message("case %zu", i);
        assert_refused(f, hca_h_alloc_mr(f->fw, &mr), cases[i].status);
    }
    assert_ok(hca_h_alloc_mr(f->fw, &largest));
}

/*
 * ehca_reg_internal_maxmr() registers all of RAM with no rights, and
 * ehca_reg_maxmr() shares that region for DMA.
 */
EHCA_TEST(mr, all_of_ram, PORTS_UP)
{
    HcaPages ram = hca_pages_at(&f->io, 0, RAM_SIZE / (64 * KiB), 16);
    HcaMrAttr attr = { RAM_SIZE, 0, KERNEL_BASE, HCA_64K, &ram };
    HcaMr max_mr, dma;
    Endpoint end;

    open_endpoint(f->hca, &end, 1, NULL);
    assert_ok(hca_create_mr(f->hca, &max_mr, &attr));
    assert_ok(hca_share_mr(f->hca, &dma, &max_mr, KERNEL_BASE, ALL_RIGHTS));
    assert_query_matches(f, &dma.region);
    assert_reaches(&end, &dma, 0);
    assert_reaches(&end, &dma, RAM_SIZE - MESSAGE);
}

EHCA_TEST(mr, shared, PORTS_UP)
{
    const HcaMrAttr attr = { 3 * HCA_PAGE_SIZE, 0, 0x10000100 };
    HcaMr parent, child;
    int64_t pages;
    Endpoint end;

    open_endpoint(f->hca, &end, 1, NULL);
    pages = resource_count(f, "pages");
    assert_ok(hca_create_mr(f->hca, &parent, &attr));
    assert_ok(hca_share_mr(f->hca, &child, &parent, 0x7000100,
                           HCA_LOCAL_WRITE));
    g_assert_cmphex(child.region.lkey, !=, parent.region.lkey);
    g_assert_cmpint(resource_count(f, "pages"), ==, pages + 4);

    /*
     * H_MR_CONDITION is no guest error: ehca_rereg_mr() then frees the region
     * and allocates another.
     */
    assert_status(hca_remap_mr(f->hca, &parent, &attr), H_MR_CONDITION);
    assert_status(hca_remap_mr(f->hca, &child, &attr), H_MR_CONDITION);

    /* Shared pages stay registered until their last region is freed. */
    assert_ok(hca_h_free(f->fw, parent.region.handle, false));
    assert_key_is_invalid(f, &end, hca_sge(&parent, 0, 1));
    assert_reaches(&end, &child, HCA_PAGE_SIZE / 2);
    assert_ok(hca_destroy_mr(f->hca, &child));
    g_assert_cmpint(resource_count(f, "pages"), ==, pages);
}

EHCA_TEST(mr, shared_refusals, OPENED)
{
    const HcaMrAttr attr = { 2 * HCA_PAGE_SIZE };
    HcaMr parent, unfinished, mr;

    assert_ok(hca_create_mr(f->hca, &parent, &attr));
    assert_ok(hca_alloc_mr(f->hca, &unfinished, &attr));

    assert_refused(f, hca_share_mr(f->hca, &mr, &unfinished, 0, 0), H_R_STATE);
    assert_refused(f, hca_share_mr(f->hca, &mr, &parent, 1, 0), H_MEM_PARM);
    assert_refused(f, hca_share_mr(f->hca, &mr, &parent,
                                   -(uint64_t)HCA_PAGE_SIZE, 0),
                   H_MLENGTH_PARM);
    assert_refused(f, hca_share_mr(f->hca, &mr, &parent, 0, HCA_REMOTE_WRITE),
                   H_MEM_ACCESS_PARM);
    assert_refused(f, hca_call(f->fw, H_REGISTER_SMR, f->hca->eq.handle),
                   H_RH_PARM);
}

EHCA_TEST(mr, reregister, PORTS_UP)
{
    const HcaMrAttr first = { 4 * HCA_PAGE_SIZE, 0, 0x10000000 };
    const HcaMrAttr one_page = { HCA_PAGE_SIZE, HCA_LOCAL_WRITE, 0x10000000 };
    const HcaMrAttr moved = { 3 * HCA_PAGE_SIZE, ALL_RIGHTS, 0x20000800 };
    Endpoint end;
    HcaSge old;
    HcaMr mr;

    open_endpoint(f->hca, &end, 1, NULL);
    assert_ok(hca_create_mr(f->hca, &mr, &first));
    old = hca_sge(&mr, 0, 1);

    /* H_REREGISTER_PMR takes a page list even for one page. */
    assert_ok(hca_remap_mr(f->hca, &mr, &one_page));
    assert_query_matches(f, &mr.region);
    assert_reaches(&end, &mr, 0);
    assert_key_is_invalid(f, &end, old);

    assert_ok(hca_remap_mr(f->hca, &mr, &moved));
    assert_query_matches(f, &mr.region);
    assert_reaches(&end, &mr, moved.length - MESSAGE);
}

EHCA_TEST(mr, reregister_refusals, PORTS_UP)
{
    HcaMrAttr attr = { 2 * HCA_PAGE_SIZE, HCA_LOCAL_WRITE };
    uint64_t list = new_page(f);
    HcaRegion change;
    Endpoint end;
    HcaMr mr;

    open_endpoint(f->hca, &end, 1, NULL);
    assert_ok(hca_create_mr(f->hca, &mr, &attr));

    change = mr.region;
    assert_refused(f, hca_h_reregister_mr(f->fw, &change, list + 8),
                   H_PARAMETER);
    assert_refused(f, hca_h_reregister_mr(f->fw, &change, RAM_SIZE),
                   H_PARAMETER);
    qtest_writeq(f->qts, list + 8, RAM_SIZE);
    assert_refused(f, hca_h_reregister_mr(f->fw, &change, list), H_MEM_PARM);
    change.handle = end.qp.handle;
    assert_refused(f, hca_h_reregister_mr(f->fw, &change, list), H_RH_PARM);

    attr.access = HCA_REMOTE_WRITE;
    assert_refused(f, hca_remap_mr(f->hca, &mr, &attr), H_MEM_ACCESS_PARM);
    attr.access = 0;
    attr.length = 2 * HCA_PAGE_SIZE + 1;
    assert_refused(f, hca_remap_mr(f->hca, &mr, &attr), H_MLENGTH_PARM);

    /* The refused calls have left the region unchanged. */
    assert_query_matches(f, &mr.region);
    assert_reaches(&end, &mr, 2 * KiB);
}

EHCA_TEST(mr, fmr, PORTS_UP)
{
    const HcaMrAttr attr = { 16 * HCA_PAGE_SIZE, ALL_RIGHTS };
    Endpoint end;
    HcaMr fmr;

    /*
     * ehca_alloc_fmr() registers no pages, and the first mapping frees the
     * region and allocates another.
     */
    open_endpoint(f->hca, &end, 1, NULL);
    assert_ok(hca_alloc_mr(f->hca, &fmr, &attr));
    assert_ok(hca_destroy_mr(f->hca, &fmr));
    assert_ok(hca_create_mr(f->hca, &fmr, &attr));

    for (unsigned round = 0; round < 3; round++) {
        HcaSge mapped = hca_sge(&fmr, 0, 1);

        assert_reaches(&end, &fmr, attr.length - MESSAGE);
        assert_ok(hca_unmap_mr(f->hca, &fmr));
        assert_key_is_invalid(f, &end, mapped);
        assert_key_is_invalid(f, &end, hca_sge(&fmr, 0, 1));
        assert_ok(hca_remap_mr(f->hca, &fmr, &attr));
    }
}

EHCA_TEST(mr, windows, PORTS_UP)
{
    HcaMw first, second, now;
    HcaRegion region;
    Endpoint end;

    open_endpoint(f->hca, &end, 1, NULL);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &first));
    assert_ok(hca_h_alloc_mw(f->fw, 0xffffffff, &second));
    g_assert_cmphex(first.rkey, !=, second.rkey);
    g_assert_cmphex(first.rkey, !=, end.in.region.rkey);
    g_assert_cmphex(first.rkey, !=, end.out.region.rkey);

    assert_ok(hca_h_query_mw(f->fw, second.handle, &now));
    g_assert_cmphex(now.rkey, ==, second.rkey);
    g_assert_cmphex(now.pd, ==, 0xffffffff);

    assert_key_is_invalid(f, &end, (HcaSge) { 0, first.rkey, 1 });
    assert_refused(f, hca_h_query_mr(f->fw, first.handle, &region), H_RH_PARM);
    assert_refused(f, hca_h_query_mw(f->fw, end.in.region.handle, &now),
                   H_RH_PARM);
}
