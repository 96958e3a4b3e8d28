/*
 * eHCA qtests: regions of large pages, and pages at kernel addresses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

#define HUGE        (16 * MiB)
#define LINEAR      UINT64_C(0xc000000000000000)
#define VMALLOC     UINT64_C(0xd000000000000000)

/* The fixture's heap does not reach the upper half of RAM in these tests. */
#define FREE_RAM    (RAM_SIZE / 2)

/* Write to @mr at @offset, and check that it lands in mr->pages. */
static void assert_writable(Pair *p, const HcaMr *mr, uint64_t offset)
{
    HcaSge sge = hca_sge(&p->a.out, 0, 200);
    HcaSend wr = request(HCA_OP_RDMA_WRITE, 1, &sge, mr, offset);

    hca_mr_write(mr, offset, (const uint8_t[200]) { 0 }, 200);
    hca_post_send(&p->a.qp, &wr);
    expect_wc(&p->a.send_cq, 1, HCA_WC_OK);
    assert_pattern(mr, offset, 0, 200);
}

EHCA_TEST(page_size, huge_pages, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (HcaPageSize size = HCA_1M; size <= HCA_16M; size++) {
        int64_t bytes = INT64_C(1) << HCA_PAGE_SHIFT_OF(size);
        HcaPages pages = hca_pages_at(&f->io, FREE_RAM + 4 * bytes, 3,
                                      HCA_PAGE_SHIFT_OF(size));
        HcaMr mr, one;

        pages.stride = -2 * bytes;
        assert_ok(hca_create_mr(f->hca, &mr, &(HcaMrAttr) {
            2 * bytes, ALL_RIGHTS, 7 * bytes + 1000, size, &pages }));
        assert_ok(hca_create_mr(f->hca, &one, &(HcaMrAttr) {
            bytes, ALL_RIGHTS, 0, size, &pages }));
        machine_migrate(f);
        assert_writable(&p, &mr, bytes - 1100);
        assert_writable(&p, &mr, 2 * bytes - 1100);
        assert_writable(&p, &one, bytes - 200);

        pages.first += bytes / 16;
        assert_refused(f, hca_create_mr(f->hca, &mr, &(HcaMrAttr) {
            bytes, ALL_RIGHTS, 0, size, &pages }), H_MEM_PARM);
        assert_ok(hca_destroy_mr(f->hca, &one));
    }
}

/* Register three pages as ehca_reg_mr_section() does, by a list at @list. */
static void check_sections(Fixture *f, Pair *p, uint64_t start, uint64_t list)
{
    HcaPages pages = hca_pages_at(&f->io, FREE_RAM + HUGE, 3, 24);
    HcaMr all, shared;

    assert_ok(hca_alloc_mr(f->hca, &all, &(HcaMrAttr) {
        3 * HUGE, 0, start, HCA_16M, &pages }));
    for (unsigned i = 0; i < 3; i++) {
        qtest_writeq(f->qts, list, hca_page(&pages, i));
        assert_status(hca_h_register_pages(f->fw, all.region.handle, 0, HCA_16M,
                                           list, 1),
                      i < 2 ? H_PAGE_REGISTERED : H_SUCCESS);
    }
    assert_ok(hca_share_mr(f->hca, &shared, &all, start, ALL_RIGHTS));
    assert_writable(p, &shared, HUGE - 100);
    assert_writable(p, &shared, 3 * HUGE - 200);
}

EHCA_TEST(page_size, list_of_one, PORTS_UP)
{
    HcaPages pages = hca_pages_at(&f->io, FREE_RAM, 1, 24);
    HcaMr one, shared;
    Pair p;

    open_connection(f, &p, HCA_RC);
    check_sections(f, &p, 0, new_page(f));
    check_sections(f, &p, 0, FREE_RAM);
    check_sections(f, &p, 2 * HUGE, FREE_RAM);

    /* ehca_reg_mr_rpages() passes the only page of a region itself. */
    assert_ok(hca_create_mr(f->hca, &one, &(HcaMrAttr) {
        HUGE, 0, 0, HCA_16M, &pages }));
    assert_ok(hca_share_mr(f->hca, &shared, &one, 0, ALL_RIGHTS));
    assert_writable(&p, &shared, 0);
}

/* All pages of this region are the same one. */
EHCA_TEST_WITH(page_size, max_pages_counts_pages, PORTS_UP, "-device ehca")
{
    HcaPages pages = hca_pages_at(&f->io, FREE_RAM, 1, 16);
    HcaMr mr;
    Pair p;

    for (HcaPageSize size = HCA_4K; size <= HCA_16M; size++) {
        uint64_t most = UINT64_C(1) << (24 + HCA_PAGE_SHIFT_OF(size));
        HcaRegion region = { 0, most + 1, HCA_ACCESS_PAGES(size) };

        assert_refused(f, hca_h_alloc_mr(f->fw, &region), H_MLENGTH_PARM);
        region.length = most;
        assert_ok(hca_h_alloc_mr(f->fw, &region));
        assert_ok(hca_h_free(f->fw, region.handle, false));
    }
    pages.stride = 0;
    open_connection(f, &p, HCA_RC);
    assert_ok(hca_create_mr(f->hca, &mr, &(HcaMrAttr) {
        65 * GiB, ALL_RIGHTS, 0, HCA_64K, &pages }));
    assert_writable(&p, &mr, 65 * GiB - 200);
}

/* RHEL 5 maps an FMR by allocating it anew the first time, then in one call. */
EHCA_TEST(page_size, kernel_addresses, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (uint32_t count = 1; count <= 2; count++) {
        HcaPages pages = hca_pages_at(&f->io, LINEAR | FREE_RAM, count, 12);
        const HcaMrAttr attr = { count * HCA_PAGE_SIZE, ALL_RIGHTS,
                                 .pages = &pages };
        HcaMr mr, other;

        assert_ok(hca_create_mr(f->hca, &mr, &attr));
        mr.pages.first = FREE_RAM;
        assert_writable(&p, &mr, attr.length - 200);

        pages.first += MiB;
        assert_ok(hca_remap_mr(f->hca, &mr, &attr));
        mr.pages.first = FREE_RAM + MiB;
        assert_writable(&p, &mr, attr.length - 200);

        pages.first = VMALLOC | FREE_RAM;
        assert_refused(f, hca_create_mr(f->hca, &other, &attr), H_MEM_PARM);
        pages.first = LINEAR | RAM_SIZE;
        assert_refused(f, hca_create_mr(f->hca, &other, &attr), H_MEM_PARM);
    }
}
