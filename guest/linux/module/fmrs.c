/*
 * Fast memory regions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

#define FMR_START (1UL << 40)

enum {
    SMALL_SHIFT = 12,
    /* More than one hcall takes */
    MANY_PAGES = 600,
};

static u64 fmr_pages[MANY_PAGES];

static struct ib_fmr *alloc_fmr(struct ib_pd *pd, int rights, int pages,
                                int maps, int shift)
{
    struct ib_fmr_attr attr = { pages, maps, shift };

    return ib_alloc_fmr(pd, rights, &attr);
}

static struct ib_fmr *new_fmr(int pages, int shift)
{
    return KEEP(alloc_fmr(rig.pd, READ_WRITE, pages, 2, shift), destroy_fmr);
}

static int unmap_fmrs(struct ib_fmr *fmr, struct ib_fmr *other)
{
    LIST_HEAD(list);

    list_add_tail(&fmr->list, &list);
    if (other) {
        list_add_tail(&other->list, &list);
    }
    return ib_unmap_fmr(&list);
}

/* Map the first pages of a buffer in reverse order. */
static int map_reversed(struct ib_fmr *fmr, Buffer *buffer, int pages,
                        int shift)
{
    int i;

    for (i = 0; i < pages; i++) {
        fmr_pages[i] = buffer->physical + ((u64)(pages - 1 - i) << shift);
    }
    return ib_map_phys_fmr(fmr, fmr_pages, pages, FMR_START);
}

static void check_mapping(struct ib_fmr *fmr, Buffer *buffer, int pages,
                          int shift)
{
    u32 page = 1 << shift, size = pages * page, seed = fmr->rkey;
    int i, wrong = 0;

    about("%d pages of %u bytes", pages, page);
    EQUAL(remote_write(fmr->rkey, FMR_START, size, seed), 0);
    for (i = 0; i < pages; i++) {
        wrong += !has_pattern(buffer->data + (pages - 1 - i) * page, page,
                              seed + i * page);
    }
    EQUAL(wrong, 0);
    EQUAL(remote_read(fmr->rkey, FMR_START + 3, 100, seed + 3), 0);
    EQUAL(remote_read(fmr->rkey, FMR_START + size, 1, 0), IB_WC_REM_ACCESS_ERR);
}

static void map_and_check(struct ib_fmr *fmr, Buffer *buffer, int pages,
                          int shift)
{
    MUST(EQUAL(map_reversed(fmr, buffer, pages, shift), 0));
    check_mapping(fmr, buffer, pages, shift);
}

static int is_unmapped(u32 rkey)
{
    return remote_read(rkey, FMR_START, 1, 0) == IB_WC_REM_ACCESS_ERR;
}

static void test_fmrs(void)
{
    Buffer *buffer = new_buffer(MANY_PAGES << SMALL_SHIFT);
    struct ib_fmr *fmr = new_fmr(8, SMALL_SHIFT);
    struct ib_fmr *other = new_fmr(8, SMALL_SHIFT);
    u32 first_rkey;
    int shift;

    map_and_check(fmr, buffer, 4, SMALL_SHIFT);
    first_rkey = fmr->rkey;
    expect_hcall("REREGISTER_PMR");
    map_and_check(fmr, buffer, 1, SMALL_SHIFT);
    CHECK(is_unmapped(first_rkey));
    stop_faults();
    /* The driver does not enforce max_maps. */
    map_and_check(fmr, buffer, 8, SMALL_SHIFT);
    map_and_check(other, buffer, 2, SMALL_SHIFT);
    EQUAL(unmap_fmrs(fmr, other), 0);
    CHECK(is_unmapped(fmr->rkey) && is_unmapped(other->rkey));
    map_and_check(fmr, buffer, 3, SMALL_SHIFT);

    map_and_check(new_fmr(MANY_PAGES, SMALL_SHIFT), buffer, MANY_PAGES,
                  SMALL_SHIFT);
    for (shift = 16; shift <= 20; shift += 4) {
        if (rig.attr.page_size_cap & 1 << shift) {
            map_and_check(new_fmr(2, shift), buffer, 2, shift);
        } else {
            REFUSED(alloc_fmr(rig.pd, 0, 2, 2, shift), -EINVAL);
        }
    }
}

static void test_bad_fmrs(void)
{
    Buffer *buffer = new_buffer(4 << SMALL_SHIFT);
    struct ib_fmr *fmr = new_fmr(2, SMALL_SHIFT);
    struct ib_phys_buf part = { buffer->physical, 8 };
    u64 unaligned = buffer->physical + 8, zero = 0;
    struct ib_mr_attr attr;

    REFUSED(alloc_fmr(rig.pd, IB_ACCESS_REMOTE_WRITE, 1, 1, 12), -EINVAL);
    REFUSED(alloc_fmr(rig.pd, IB_ACCESS_REMOTE_ATOMIC, 1, 1, 12), -EINVAL);
    REFUSED(alloc_fmr(rig.pd, IB_ACCESS_MW_BIND, 1, 1, 12), -EINVAL);
    REFUSED(alloc_fmr(rig.pd, 0, 0, 1, 12), -EINVAL);
    REFUSED(alloc_fmr(rig.pd, 0, 1, 0, 12), -EINVAL);
    REFUSED(alloc_fmr(rig.pd, 0, 1, 1, 13), -EINVAL);

    MUST(EQUAL(map_reversed(fmr, buffer, 2, SMALL_SHIFT), 0));
    EQUAL(map_reversed(fmr, buffer, 0, SMALL_SHIFT), -EINVAL);
    EQUAL(map_reversed(fmr, buffer, 3, SMALL_SHIFT), -EINVAL);
    EQUAL(ib_map_phys_fmr(fmr, &unaligned, 1, FMR_START), -EINVAL);
    EQUAL(ib_map_phys_fmr(fmr, fmr_pages, 1, FMR_START + 8), -EINVAL);
    EQUAL(ib_map_phys_fmr(fmr, &zero, 1, FMR_START), -EFAULT);

    /* Both kinds are a struct ehca_mr, and each verb checks which it has. */
    EQUAL(rig.device->query_mr((struct ib_mr *)fmr, &attr), -EINVAL);
    EQUAL(rig.device->dereg_mr((struct ib_mr *)fmr), -EINVAL);
    EQUAL(rig.device->rereg_phys_mr((struct ib_mr *)fmr, IB_MR_REREG_TRANS,
                                    NULL, &part, 1, 0, NULL), -EINVAL);
    EQUAL(ib_map_phys_fmr((struct ib_fmr *)rig.mr, fmr_pages, 1, 0), -EINVAL);
    EQUAL(ib_dealloc_fmr((struct ib_fmr *)rig.mr), -EINVAL);

    fail_hcall("ALLOC_RESOURCE,type=mr", 1);
    REFUSED(alloc_fmr(rig.pd, 0, 1, 1, 12), -ENOMEM);
    inject("hcall=REREGISTER_PMR,status=H_HARDWARE,count=2;"
           "hcall=FREE_RESOURCE,type=mr,status=H_RESOURCE,count=3");
    EQUAL(map_reversed(fmr, buffer, 1, SMALL_SHIFT), -EBUSY);
    EQUAL(unmap_fmrs(fmr, NULL), -EBUSY);
    EQUAL(destroy(fmr), -EBUSY);
    check_mapping(fmr, buffer, 2, SMALL_SHIFT);
}

static void test_fmrs_of_two_adapters(void)
{
    Buffer *buffer = new_buffer(SMALL_PAGE);
    struct ib_fmr *fmr = new_fmr(1, SMALL_SHIFT), *foreign;
    struct ib_pd *pd;

    MUST(CHECK(rig.second_device));
    pd = KEEP(ib_alloc_pd(rig.second_device), destroy_pd);
    foreign = KEEP(alloc_fmr(pd, 0, 1, 1, SMALL_SHIFT), destroy_fmr);
    MUST(EQUAL(map_reversed(fmr, buffer, 1, SMALL_SHIFT), 0));
    EQUAL(unmap_fmrs(fmr, foreign), -EINVAL);
    check_mapping(fmr, buffer, 1, SMALL_SHIFT);
}

/* The driver unmaps such an FMR by freeing it and allocating another. */
static void test_unmap_of_a_large_fmr(void)
{
    Buffer *buffer = new_buffer(2 * SMALL_PAGE);
    struct ib_fmr *fmr = alloc_fmr(rig.pd, READ_WRITE, MANY_PAGES, 2,
                                   SMALL_SHIFT);
    int error;

    MUST(REFUSED(fmr, 0));
    map_and_check(fmr, buffer, 2, SMALL_SHIFT);
    error = unmap_fmrs(fmr, NULL);
    if (!CLAIM(!error, "the FMR cannot be unmapped: %d", error)) {
        /* The driver has overwritten the FMR, so nothing may touch it. */
        abandon_test();
    }
    KEEP(fmr, destroy_fmr);
    CHECK(is_unmapped(fmr->rkey));
    map_and_check(fmr, buffer, 1, SMALL_SHIFT);
}

/* Documentation/infiniband/core_locking.txt lets any context map an FMR. */
static void test_fmr_mapped_under_a_lock(void)
{
    static DEFINE_SPINLOCK(lock);
    Buffer *buffer = new_buffer(SMALL_PAGE);
    struct ib_fmr *fmr = new_fmr(1, SMALL_SHIFT);
    int error;

    spin_lock_irq(&lock);
    error = map_reversed(fmr, buffer, 1, SMALL_SHIFT);
    spin_unlock_irq(&lock);
    MUST(EQUAL(error, 0));
    check_mapping(fmr, buffer, 1, SMALL_SHIFT);
}

static const Test fmr_tests[] = {
    TEST(fmrs),
    TEST(bad_fmrs),
    TEST(fmrs_of_two_adapters),
    TEST(unmap_of_a_large_fmr),
    TEST(fmr_mapped_under_a_lock),
    { }
};
