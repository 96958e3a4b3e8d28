/*
 * eHCA driver library: memory regions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca.h"

#define LIST_ENTRY_SIZE 8

/* Where the region's byte @offset lies in its pages. */
static uint64_t hca_mr_pages_offset(const HcaMr *mr, uint64_t offset)
{
    uint64_t page_size = UINT64_C(1) << mr->pages.shift;

    return (mr->region.start & (page_size - 1)) + offset;
}

/* Fill in @mr, and allocate its pages, without calling the adapter. */
static int hca_mr_prepare(const Hca *hca, HcaMr *mr, const HcaMrAttr *attr)
{
    unsigned shift = HCA_PAGE_SHIFT_OF(attr->page_size);
    uint64_t mask = (UINT64_C(1) << shift) - 1;
    uint64_t count = ((attr->start & mask) + attr->length + mask) >> shift;

    *mr = (HcaMr) {
        .region.start = attr->start,
        .region.length = attr->length,
        .region.access = attr->access | HCA_ACCESS_PAGES(attr->page_size),
        .region.pd = hca->pd,
    };
    if (attr->pages) {
        mr->pages = *attr->pages;
        mr->pages.count = count;
        mr->pages.owned = 0;
    } else if (count > UINT32_MAX ||
               !hca_pages_alloc(&mr->pages, hca->fw.io, count, shift)) {
        return HCA_E_NO_MEMORY;
    }
    return H_SUCCESS;
}

/* Write a page list into the control block, and return its address. */
static uint64_t hca_mr_write_page_list(const Hca *hca, const HcaPages *pages,
                                       uint32_t first, uint32_t count)
{
    uint8_t list[HCA_PAGE_LIST_MAX * LIST_ENTRY_SIZE] = { 0 };

    /* Write no more than the block holds; the adapter refuses such a count. */
    for (uint32_t i = 0; i < count && i < HCA_PAGE_LIST_MAX; i++) {
        hca_store(list + i * LIST_ENTRY_SIZE, LIST_ENTRY_SIZE,
                  hca_page(pages, first + i));
    }
    hca->fw.io->write(hca->fw.io, hca->fw.block, list, sizeof(list));
    return hca->fw.block;
}

int hca_alloc_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr)
{
    int status = hca_mr_prepare(hca, mr, attr);

    if (!status) {
        status = hca_h_alloc_mr(&hca->fw, &mr->region);
    }
    if (status) {
        hca_pages_free(&mr->pages);
    }
    return status;
}

int hca_register_mr_pages(Hca *hca, const HcaMr *mr, uint32_t first,
                          uint32_t count)
{
    HcaPageSize size = (mr->pages.shift - HCA_PAGE_SHIFT) / 4;
    uint64_t addr = count == 1 ? hca_page(&mr->pages, first) :
                    hca_mr_write_page_list(hca, &mr->pages, first, count);

    return hca_h_register_pages(&hca->fw, mr->region.handle, HCA_PAGES_MAIN,
                                size, addr, count);
}

/* The pages are registered as in ehca_reg_mr_rpages(). */
int hca_create_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr)
{
    int status = hca_alloc_mr(hca, mr, attr);

    if (status) {
        return status;
    }
    for (uint32_t done = 0; done < mr->pages.count; done += HCA_PAGE_LIST_MAX) {
        uint32_t left = mr->pages.count - done;
        bool last = left <= HCA_PAGE_LIST_MAX;

        status = hca_register_mr_pages(hca, mr, done,
                                       last ? left : HCA_PAGE_LIST_MAX);
        if (status != (last ? H_SUCCESS : H_PAGE_REGISTERED)) {
            hca_destroy_mr(hca, mr);
            return status < 0 ? status : HCA_E_BAD_ANSWER;
        }
    }
    return H_SUCCESS;
}

int hca_destroy_mr(Hca *hca, HcaMr *mr)
{
    int status = hca_h_free(&hca->fw, mr->region.handle, false);

    if (!status) {
        hca_pages_free(&mr->pages);
        *mr = (HcaMr) { 0 };
    }
    return status;
}

int hca_share_mr(Hca *hca, HcaMr *mr, const HcaMr *parent, uint64_t start,
                 uint32_t access)
{
    *mr = (HcaMr) {
        .region.start = start,
        .region.length = parent->region.length,
        .region.access = access,
        .region.pd = hca->pd,
        .pages = parent->pages,
    };
    mr->pages.owned = 0;
    return hca_h_register_shared_mr(&hca->fw, parent->region.handle,
                                    &mr->region);
}

/* On success @fresh replaces @mr.  The pages no longer used are freed. */
static int hca_mr_reregister(Hca *hca, HcaMr *mr, HcaMr *fresh,
                             uint64_t page_list)
{
    int status;

    fresh->region.handle = mr->region.handle;
    status = hca_h_reregister_mr(&hca->fw, &fresh->region, page_list);
    if (status) {
        hca_pages_free(&fresh->pages);
    } else {
        hca_pages_free(&mr->pages);
        *mr = *fresh;
    }
    return status;
}

int hca_remap_mr(Hca *hca, HcaMr *mr, const HcaMrAttr *attr)
{
    HcaMr fresh;
    int status = hca_mr_prepare(hca, &fresh, attr);

    if (status) {
        return status;
    }
    return hca_mr_reregister(hca, mr, &fresh,
                             hca_mr_write_page_list(hca, &fresh.pages, 0,
                                                    fresh.pages.count));
}

int hca_unmap_mr(Hca *hca, HcaMr *mr)
{
    HcaMr fresh = { .region.pd = mr->region.pd };

    return hca_mr_reregister(hca, mr, &fresh, 0);
}

HcaSge hca_sge(const HcaMr *mr, uint64_t offset, uint32_t length)
{
    return (HcaSge) { mr->region.start + offset, mr->region.lkey, length };
}

void hca_mr_read(const HcaMr *mr, uint64_t offset, void *buf, size_t len)
{
    hca_pages_read(&mr->pages, hca_mr_pages_offset(mr, offset), buf, len);
}

void hca_mr_write(const HcaMr *mr, uint64_t offset, const void *buf, size_t len)
{
    hca_pages_write(&mr->pages, hca_mr_pages_offset(mr, offset), buf, len);
}
