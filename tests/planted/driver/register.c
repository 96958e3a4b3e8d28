/*
 * The toy driver: toy-register, which registers memory and queries the region
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "toy.h"

#define MAX_REGION_PAGES 16

static int region_pages = 3;
MODULE_PARAM(region_pages);
MODULE_PARAM_DESC(region_pages, "the size of toy-register's region, 1 to 16");

static int toy_register_pages(ToyDevice *dev, const HcaRegion *region)
{
    uint64_t *list = (uint64_t *)get_zeroed_page(GFP_KERNEL);
    int status;

    if (!list) {
        return -ENOMEM;
    }
    for (int i = 0; i < region_pages; i++) {
        list[i] = region->start + i * PAGE_SIZE;
    }
    status = hca_h_register_pages(&dev->hca.fw, region->handle, HCA_PAGES_MAIN,
                                  HCA_4K,
                                  region_pages == 1 ? list[0] : (uintptr_t)list,
                                  region_pages);
    free_pages((uintptr_t)list, 0);
    return toy_errno(status);
}

static int toy_create_region(ToyDevice *dev, HcaRegion *region)
{
    int error = toy_errno(hca_h_alloc_mr(&dev->hca.fw, region));

    if (error) {
        return error;
    }
    error = toy_register_pages(dev, region);
    /* Bug: the region stays on the adapter. */
    if (!PLANTED && error) {
        hca_h_free(&dev->hca.fw, region->handle, false);
    }
    return error;
}

static int toy_verify_region(ToyDevice *dev, const HcaRegion *region)
{
    HcaRegion *found = __kmalloc(sizeof(*found), GFP_KERNEL);
    int error;

    if (!found) {
        return -ENOMEM;
    }
    error = toy_errno(hca_h_query_mr(&dev->hca.fw, region->handle, found));
    if (PLANTED && error) {
        /* Bug: the answer's buffer is not freed. */
        return error;
    }
    if (!error && (found->length != region->length ||
                   found->lkey != region->lkey)) {
        error = -EIO;
    }
    kfree(found);
    return error;
}

int toy_register(void *device)
{
    ToyDevice *dev = device;
    HcaRegion region = { .access = HCA_LOCAL_WRITE, .pd = dev->hca.pd };
    void *memory;
    int error;

    if (region_pages < 1 || region_pages > MAX_REGION_PAGES) {
        return -EINVAL;
    }
    region.length = region_pages * PAGE_SIZE;
    memory = vmalloc(region.length);
    if (!memory) {
        return -ENOMEM;
    }
    region.start = (uintptr_t)memory;
    error = toy_create_region(dev, &region);
    if (!error) {
        error = toy_verify_region(dev, &region);
        hca_h_free(&dev->hca.fw, region.handle, false);
    }
    vfree(memory);
    return error;
}
