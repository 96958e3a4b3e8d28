/*
 * The DMA region, and the addresses that the driver gives for it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

#ifdef HAVE_ib_dma_map_single
static int reads_back(u64 address, u32 length, u32 position)
{
    return !ib_dma_mapping_error(rig.device, address) &&
           remote_read(rig.mr->rkey, address, length, position) == 0;
}

static void test_dma_mappings(void)
{
    const enum dma_data_direction both = DMA_BIDIRECTIONAL;
    Buffer *buffer = new_buffer(2 * PAGE_SIZE);
    struct ib_device *device = rig.device;
    struct scatterlist list[2] = { };
    u64 address;
    u8 *data;
    int i;

    fill_pattern(buffer->data, buffer->size, 0);
    address = ib_dma_map_single(device, buffer->data + 77, PAGE_SIZE, both);
    ib_dma_sync_single_for_device(device, address, PAGE_SIZE, both);
    CHECK(reads_back(address, PAGE_SIZE, 77));
    ib_dma_sync_single_for_cpu(device, address, PAGE_SIZE, both);
    ib_dma_unmap_single(device, address, PAGE_SIZE, both);

    address = ib_dma_map_page(device, virt_to_page(buffer->data + PAGE_SIZE),
                              33, 100, both);
    CHECK(reads_back(address, 100, PAGE_SIZE + 33));
    ib_dma_unmap_page(device, address, 100, both);

    for (i = 0; i < 2; i++) {
        sg_init_one(&list[i], buffer->data + i * (PAGE_SIZE + 8), 200 + i);
        EQUAL(ib_dma_map_sg(device, &list[i], 1, both), 1);
        EQUAL(ib_sg_dma_len(device, &list[i]), 200 + i);
        CHECK(reads_back(ib_sg_dma_address(device, &list[i]), 200 + i,
                         i * (PAGE_SIZE + 8)));
        ib_dma_unmap_sg(device, &list[i], 1, both);
    }

    data = ib_dma_alloc_coherent(device, 3 * PAGE_SIZE, &address, GFP_KERNEL);
    MUST(CHECK(data));
    EQUAL(remote_write(rig.mr->rkey, address, 3 * PAGE_SIZE, 5), 0);
    CHECK(has_pattern(data, 3 * PAGE_SIZE, 5));
    ib_dma_free_coherent(device, 3 * PAGE_SIZE, data, address);
}

static int is_mappable(void *data)
{
    return !ib_dma_mapping_error(
        rig.device, ib_dma_map_single(rig.device, data, 8, DMA_TO_DEVICE));
}

/* Without a map of its own, the driver leaves the addresses to the bus. */
static void check_bus_map(u64 size)
{
    struct page *page = virt_to_page(new_buffer(PAGE_SIZE)->data);

    CHECK(is_mappable(__va(size - 8)));
    CHECK(!is_mappable(NULL));
    /* Each of these is missing at another level of the map. */
    CHECK(!is_mappable(__va(size)));
    CHECK(!is_mappable(__va(1UL << 40)));
    CHECK(!is_mappable(__va(1UL << 52)));
    CHECK(ib_dma_mapping_error(rig.device, ib_dma_map_page(
        rig.device, page, 8, PAGE_SIZE, DMA_TO_DEVICE)));
}

/* The guest's memory has no holes. */
static void test_dma_region(void)
{
    u64 size = (u64)high_memory - PAGE_OFFSET, end;
    struct ib_mr_attr attr;

    MUST(EQUAL(ib_query_mr(rig.mr, &attr), 0));
    EQUAL(attr.size, size);
    EQUAL(attr.mr_access_flags, READ_WRITE);
    end = attr.device_virt_addr + size;
    CHECK(remote_read(rig.mr->rkey, end - 8, 8, 0) <= IB_WC_SUCCESS);
    EQUAL(remote_read(rig.mr->rkey, end - 8, 9, 0), IB_WC_REM_ACCESS_ERR);
    if (rig.device->dma_ops) {
        check_bus_map(size);
    }
}
#endif

static const Test dma_tests[] = {
#ifdef HAVE_ib_dma_map_single
    TEST(dma_mappings),
    TEST(dma_region),
#endif
    { }
};
