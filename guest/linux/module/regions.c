/*
 * Physical, shared, re-registered and queried regions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

/* A region starts at this plus a physical address, unless a test says so. */
#define REGION_BASE (1UL << 44)

enum {
    /* The driver passes this many pages in one hcall. */
    PAGE_LIST = 512,
    LARGEST_PAGE = 1 << 24,
    REREG_ALL = IB_MR_REREG_TRANS | IB_MR_REREG_PD | IB_MR_REREG_ACCESS,
};

/* Memory that an eHCA2's driver takes; see test_large_page_regions(). */
static Buffer *new_high_buffer(size_t size)
{
    Buffer *buffer = new_buffer(size);
    size_t block = 1 << 20;

    /* A large block is seldom free in the kernel's own part of the memory. */
    while (buffer->physical < LARGEST_PAGE) {
        buffer = new_buffer(max(size, block));
    }
    return buffer;
}

/* Memory in which each byte has the pattern of its offset */
static Buffer *new_patterned_buffer(size_t size)
{
    Buffer *buffer = new_high_buffer(size);

    fill_pattern(buffer->data, size, 0);
    return buffer;
}

static u64 start_of(const Buffer *buffer, size_t offset)
{
    return REGION_BASE + buffer->physical + offset;
}

static struct ib_mr *register_part(const Buffer *buffer, size_t offset,
                                   size_t size, int rights)
{
    struct ib_phys_buf part = { buffer->physical + offset, size };

    return reg_phys_mr(rig.pd, &part, 1, rights, start_of(buffer, offset));
}

static int reregister_part(struct ib_mr *mr, int mask, struct ib_pd *pd,
                           const Buffer *buffer, size_t offset, size_t size,
                           int rights)
{
    struct ib_phys_buf part = { buffer->physical + offset, size };

    return rereg_phys_mr(mr, mask, pd, &part, 1, rights,
                         start_of(buffer, offset));
}

static int move_region(struct ib_mr *mr, const Buffer *buffer, size_t offset,
                       size_t size)
{
    return reregister_part(mr, IB_MR_REREG_TRANS, NULL, buffer, offset, size,
                           0);
}

/* The region is that part of a patterned buffer, by query and by RDMA. */
static void check_extent(struct ib_mr *mr, const Buffer *buffer, size_t offset,
                         size_t size, int rights)
{
    struct ib_mr_attr attr;

    about("%zu bytes at offset %zu", size, offset);
    MUST(EQUAL(ib_query_mr(mr, &attr), 0));
    CHECK(attr.pd == mr->pd);
    EQUAL(attr.device_virt_addr, start_of(buffer, offset));
    EQUAL(attr.size, size);
    EQUAL(attr.mr_access_flags, rights);
    EQUAL(attr.lkey, mr->lkey);
    EQUAL(attr.rkey, mr->rkey);
    EQUAL(remote_read(mr->rkey, start_of(buffer, offset), size, offset),
          rights & IB_ACCESS_REMOTE_READ ? 0 : IB_WC_REM_ACCESS_ERR);
}

static void test_physical_regions(void)
{
    static const struct {
        size_t offset, size;
    } parts[] = {
        { 0, 1 },
        { 0, SMALL_PAGE },
        { 100, SMALL_PAGE },
        { 3 * SMALL_PAGE + 1, 5 * SMALL_PAGE - 2 },
        /* With small pages: one full list, a single page more, and two lists */
        { 0, PAGE_LIST * SMALL_PAGE },
        { 8, PAGE_LIST * SMALL_PAGE },
        { SMALL_PAGE, (PAGE_LIST + 100) * SMALL_PAGE },
    };
    Buffer *buffer = new_patterned_buffer(2 * PAGE_LIST * SMALL_PAGE);
    size_t i;

    for (i = 0; i < ARRAY_SIZE(parts); i++) {
        size_t offset = parts[i].offset, size = parts[i].size;
        struct ib_mr *mr = KEEP(register_part(buffer, offset, size, READ_WRITE),
                                destroy_mr);
        u64 start = start_of(buffer, offset);

        check_extent(mr, buffer, offset, size, READ_WRITE);
        EQUAL(remote_read(mr->rkey, start - 1, 1, 0), IB_WC_REM_ACCESS_ERR);
        EQUAL(remote_read(mr->rkey, start + size, 1, 0), IB_WC_REM_ACCESS_ERR);
    }
}

/* Buffers that follow each other in memory, with ragged outer ends */
static void test_adjacent_buffers(void)
{
    Buffer *buffer = new_patterned_buffer(4 * PAGE_SIZE);
    struct ib_phys_buf parts[] = {
        { buffer->physical + 24, PAGE_SIZE - 24 },
        { buffer->physical + PAGE_SIZE, 2 * PAGE_SIZE },
        { buffer->physical + 3 * PAGE_SIZE, 100 },
    };
    struct ib_mr *mr = KEEP(reg_phys_mr(rig.pd, parts, 3, READ_WRITE,
                                        start_of(buffer, 24)), destroy_mr);

    check_extent(mr, buffer, 24, 3 * PAGE_SIZE + 76, READ_WRITE);
}

static void test_scattered_buffers(void)
{
    static const int pages[] = { 1, 5, 3 };
    Buffer *buffer = new_patterned_buffer(8 * PAGE_SIZE);
    u64 start = start_of(buffer, pages[0] * PAGE_SIZE);
    struct ib_phys_buf parts[ARRAY_SIZE(pages)];
    struct ib_mr *mr;
    int i;

    for (i = 0; i < ARRAY_SIZE(pages); i++) {
        parts[i].addr = buffer->physical + pages[i] * PAGE_SIZE;
        parts[i].size = PAGE_SIZE;
    }
    mr = KEEP(reg_phys_mr(rig.pd, parts, ARRAY_SIZE(parts), READ_WRITE, start),
              destroy_mr);
    for (i = 0; i < ARRAY_SIZE(pages); i++) {
        u64 address = start + i * PAGE_SIZE;

        if (remote_read(mr->rkey, address, PAGE_SIZE, pages[i] * PAGE_SIZE)) {
            CLAIM(0, "buffer %d of the region is %s", i,
                  remote_read(mr->rkey, address, PAGE_SIZE,
                              (pages[0] + i) * PAGE_SIZE) ?
                  "wrong" : "the memory after the first buffer");
        }
    }
}

/*
 * The verbs take any page of memory, and ask only that a region's start has the
 * buffer's offset in a kernel page.
 */
static void test_large_page_regions(void)
{
    Buffer *buffer = new_patterned_buffer(2 * PAGE_SIZE);
    struct ib_phys_buf part = { buffer->physical, PAGE_SIZE };
    u64 start = start_of(buffer, PAGE_SIZE);
    struct ib_mr *mr = KEEP(reg_phys_mr(rig.pd, &part, 1, READ_WRITE, start),
                            destroy_mr);

    if (remote_read(mr->rkey, start, PAGE_SIZE, 0)) {
        CLAIM(0, "the region is %s",
              remote_read(mr->rkey, start, PAGE_SIZE, PAGE_SIZE) ?
              "wrong" : "the page after its buffer");
    }
    part.addr = PAGE_SIZE;
    mr = reg_phys_mr(rig.pd, &part, 1, 0, REGION_BASE + part.addr);
    if (CLAIM(!IS_ERR(mr), "the memory's second page is refused with %ld",
              PTR_ERR(mr))) {
        KEEP(mr, destroy_mr);
    }
}

static void test_region_rights(void)
{
    static const int rights[] = {
        0,
        IB_ACCESS_LOCAL_WRITE,
        IB_ACCESS_REMOTE_READ,
        IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE,
        IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_ATOMIC,
        READ_WRITE | IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_MW_BIND,
    };
    size_t i;

    for (i = 0; i < ARRAY_SIZE(rights); i++) {
        Buffer *buffer = new_patterned_buffer(PAGE_SIZE);
        struct ib_mr *mr = KEEP(register_part(buffer, 0, 256, rights[i]),
                                destroy_mr);
        int local = rights[i] & IB_ACCESS_LOCAL_WRITE;
        int remote = rights[i] & IB_ACCESS_REMOTE_WRITE;
        Endpoint *e = new_pair(IB_QPT_RC);
        Request write = request_of(e, IB_WR_RDMA_WRITE, 256);
        Request read = request_of(e, IB_WR_RDMA_READ, 128);

        check_extent(mr, buffer, 0, 256, rights[i]);
        about("rights 0x%x", rights[i]);
        EQUAL(remote_write(mr->rkey, start_of(buffer, 0), 256, 1000),
              remote ? 0 : IB_WC_REM_ACCESS_ERR);
        CHECK(has_pattern(buffer->data, 256, remote ? 1000 : 0));

        write.sge.addr = read.sge.addr = start_of(buffer, 0);
        write.sge.lkey = read.sge.lkey = mr->lkey;
        EQUAL(carry_out(e, &write), IB_WC_SUCCESS);
        CHECK(!memcmp(e->peer->buffer->data, buffer->data, 256));
        fill_pattern(e->peer->buffer->data, 128, 2000);
        EQUAL(carry_out(e, &read), local ? IB_WC_SUCCESS : IB_WC_LOC_PROT_ERR);
        EQUAL(has_pattern(buffer->data, 128, 2000), !!local);
    }
}

/* The driver shares its own region with one that asks for all memory. */
static struct ib_mr *register_all_memory(int rights)
{
    struct ib_phys_buf all = { };
    struct ib_mr_attr attr;

    MUST(EQUAL(ib_query_mr(rig.mr, &attr), 0));
    all.size = attr.size;
    return reg_phys_mr(rig.pd, &all, 1, rights, attr.device_virt_addr);
}

static void test_shared_regions(void)
{
    Buffer *buffer = new_patterned_buffer(PAGE_SIZE);
    struct ib_mr *all, *read_only;
    u32 rkey;

    expect_hcall("REGISTER_SMR");
    all = KEEP(register_all_memory(READ_WRITE), destroy_mr);
    expect_hcall("REGISTER_SMR");
    read_only = KEEP(ib_get_dma_mr(rig.pd, IB_ACCESS_REMOTE_READ), destroy_mr);
    rkey = all->rkey;

    EQUAL(remote_write(rkey, buffer->dma, PAGE_SIZE, 7), 0);
    EQUAL(remote_write(read_only->rkey, buffer->dma, PAGE_SIZE, 8),
          IB_WC_REM_ACCESS_ERR);
    EQUAL(destroy(all), 0);
    EQUAL(remote_read(rkey, buffer->dma, PAGE_SIZE, 7), IB_WC_REM_ACCESS_ERR);
    EQUAL(remote_read(read_only->rkey, buffer->dma, PAGE_SIZE, 7), 0);
}

static void test_reregistration(void)
{
    const size_t large = (PAGE_LIST + 1) * SMALL_PAGE;
    Buffer *buffer = new_patterned_buffer(2 * PAGE_LIST * SMALL_PAGE);
    struct ib_pd *pd = KEEP(ib_alloc_pd(rig.device), destroy_pd);
    struct ib_mr *mr = KEEP(register_part(buffer, 0, 4 * PAGE_SIZE, READ_WRITE),
                            destroy_mr);
    u32 old_rkey = mr->rkey;

    /* With no more pages than before, one hcall does it. */
    expect_hcall("REREGISTER_PMR");
    MUST(EQUAL(move_region(mr, buffer, 9 * PAGE_SIZE + 5, 2 * PAGE_SIZE), 0));
    check_extent(mr, buffer, 9 * PAGE_SIZE + 5, 2 * PAGE_SIZE, READ_WRITE);
    EQUAL(remote_read(old_rkey, start_of(buffer, 0), 8, 0),
          IB_WC_REM_ACCESS_ERR);
    EQUAL(reregister_part(mr, IB_MR_REREG_TRANS | IB_MR_REREG_ACCESS, NULL,
                          buffer, 0, 100, IB_ACCESS_LOCAL_WRITE), 0);
    check_extent(mr, buffer, 0, 100, IB_ACCESS_LOCAL_WRITE);
    EQUAL(reregister_part(mr, REREG_ALL, pd, buffer, 200, 100,
                          IB_ACCESS_REMOTE_READ), 0);
    CHECK(mr->pd == pd);
    check_extent(mr, buffer, 200, 100, IB_ACCESS_REMOTE_READ);

    /* Otherwise, or if that hcall refuses, the driver makes a new region. */
    inject("hcall=REREGISTER_PMR,status=H_MR_CONDITION,nth=1");
    EQUAL(reregister_part(mr, IB_MR_REREG_TRANS | IB_MR_REREG_PD, rig.pd,
                          buffer, 300, 100, READ_WRITE), 0);
    CHECK(mr->pd == rig.pd);
    check_extent(mr, buffer, 300, 100, IB_ACCESS_REMOTE_READ);
    EQUAL(move_region(mr, buffer, PAGE_SIZE, large), 0);
    check_extent(mr, buffer, PAGE_SIZE, large, IB_ACCESS_REMOTE_READ);
    EQUAL(move_region(mr, buffer, 0, 1), 0);
    check_extent(mr, buffer, 0, 1, IB_ACCESS_REMOTE_READ);

    mr = KEEP(register_all_memory(READ_WRITE), destroy_mr);
    expect_hcall("FREE_RESOURCE,type=mr");
    EQUAL(move_region(mr, buffer, 64, 64), 0);
    check_extent(mr, buffer, 64, 64, READ_WRITE);
}

static void test_bad_regions(void)
{
    Buffer *buffer = new_patterned_buffer(4 * PAGE_SIZE);
    const u64 at = buffer->physical, start = start_of(buffer, 0);
    const u64 page = PAGE_SIZE, next = at + page;
    struct {
        const char *what;
        int count, rights;
        u64 start;
        struct ib_phys_buf parts[3];
    } bad[] = {
        { "no buffer", 0, 0, start, { { at, page } } },
        { "a negative count", -1, 0, start, { { at, page } } },
        { "remote write alone", 1, IB_ACCESS_REMOTE_WRITE, start,
          { { at, page } } },
        { "atomics alone", 1, IB_ACCESS_REMOTE_ATOMIC, start,
          { { at, page } } },
        { "two offsets", 1, 0, start + 8, { { at, page } } },
        { "an empty buffer", 1, 0, start, { { at, 0 } } },
        { "a wrap", 1, 0, -page, { { at, 2 * page } } },
        { "a short first buffer", 2, 0, start, { { at, 8 }, { next, page } } },
        { "an unaligned second buffer", 2, 0, start,
          { { at, page }, { next + 8, 8 } } },
        { "a short inner buffer", 3, 0, start,
          { { at, page }, { next, 8 }, { next + page, 8 } } },
    };
    struct ib_mr *mr = KEEP(register_part(buffer, 0, page, READ_WRITE),
                            destroy_mr);
    size_t i;

    for (i = 0; i < ARRAY_SIZE(bad); i++) {
        about("%s", bad[i].what);
        REFUSED(reg_phys_mr(rig.pd, bad[i].parts, bad[i].count, bad[i].rights,
                            bad[i].start), -EINVAL);
        EQUAL(rereg_phys_mr(mr, REREG_ALL, rig.pd, bad[i].parts, bad[i].count,
                            bad[i].rights, bad[i].start), -EINVAL);
    }
    about("bad arguments");
    REFUSED(reg_phys_mr(rig.pd, NULL, 1, 0, start), -EINVAL);
    EQUAL(rereg_phys_mr(mr, REREG_ALL, rig.pd, NULL, 1, 0, start), -EINVAL);
    /* The driver cannot keep a region's pages. */
    EQUAL(reregister_part(mr, IB_MR_REREG_ACCESS, NULL, buffer, 0, 8, 0),
          -EINVAL);
    EQUAL(reregister_part(mr, REREG_ALL, NULL, buffer, 0, 8, 0), -EINVAL);
    EQUAL(reregister_part(mr, ~0, rig.pd, buffer, 0, 8, 0), -EINVAL);
    check_extent(mr, buffer, 0, page, READ_WRITE);
}

/* This needs an adapter with small pages only. */
static void test_region_hcalls(void)
{
    const size_t large = (PAGE_LIST + 8) * SMALL_PAGE;
    Buffer *buffer = new_patterned_buffer(large);
    struct ib_mr *mr = KEEP(register_part(buffer, 0, 64, READ_WRITE),
                            destroy_mr);
    struct ib_mr_attr attr;

    fail_hcall("ALLOC_RESOURCE,type=mr", 1);
    REFUSED(register_part(buffer, 0, large, 0), -ENOMEM);
    fail_hcall("REGISTER_RPAGES,type=mr", 1);
    REFUSED(register_part(buffer, 0, large, 0), -ENOMEM);
    fail_hcall("REGISTER_RPAGES,type=mr", 2);
    REFUSED(register_part(buffer, 0, large, 0), -ENOMEM);
    inject("hcall=REGISTER_RPAGES,type=mr,status=H_HARDWARE,nth=1;"
           "hcall=FREE_RESOURCE,type=mr,status=H_HARDWARE,effect=on,nth=1");
    REFUSED(register_part(buffer, 0, large, 0), -EINVAL);
    fail_hcall("REGISTER_SMR", 1);
    REFUSED(ib_get_dma_mr(rig.pd, 0), -ENOMEM);
    fail_hcall("REGISTER_SMR", 1);
    REFUSED(register_all_memory(0), -ENOMEM);
    fail_hcall("QUERY_MR", 1);
    EQUAL(ib_query_mr(mr, &attr), -ENOMEM);
    inject("hcall=FREE_RESOURCE,type=mr,status=H_RESOURCE,count=2");
    EQUAL(destroy(mr), -EBUSY);
    EQUAL(move_region(mr, buffer, 0, large), -EBUSY);
    check_extent(mr, buffer, 0, 64, READ_WRITE);

    /* The firmware must keep the start that it is given. */
    inject("hcall=REREGISTER_PMR,set=r5,value=0,nth=1");
    EQUAL(move_region(mr, buffer, 8, 8), -EFAULT);
}

/* After a failed re-registration, the region must still be freeable. */
static void test_failed_reregistration(void)
{
    Buffer *buffer = new_buffer(4 * PAGE_SIZE);
    struct ib_mr *mr = KEEP(register_part(buffer, 0, 8, 0), destroy_mr);
    int error;

    fail_hcall("ALLOC_RESOURCE,type=mr", 1);
    EQUAL(move_region(mr, buffer, 0, 4 * PAGE_SIZE), -ENOMEM);
    error = destroy(mr);
    CLAIM(!error, "the region cannot be deregistered: %d", error);
}

static const Test region_tests[] = {
    TEST(physical_regions),
    TEST(adjacent_buffers),
    TEST(scattered_buffers),
    TEST(large_page_regions),
    TEST(region_rights),
    TEST(shared_regions),
    TEST(reregistration),
    TEST(bad_regions),
    TEST(region_hcalls),
    TEST(failed_reregistration),
    { }
};
