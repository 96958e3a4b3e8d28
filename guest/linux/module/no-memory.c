/*
 * Verbs that find no memory
 *
 * No kernel option is needed.  The thread takes all free memory with
 * PF_MEMALLOC, under which an allocation neither waits nor reclaims, and gives
 * back one page more for each attempt.  These tests need a guest with one CPU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

#define GFP_HOARD (GFP_KERNEL | __GFP_NOWARN)

enum {
    /* Most of the memory is held in such blocks for a whole test. */
    BALLAST_ORDER = 20 - PAGE_SHIFT,
    BLOCKS_LEFT = 12,
    MAX_SPARE_PAGES = 100,
    /* More than a slab holds of any of the driver's objects */
    MAX_OBJECTS = 1100,
};

/* A hoard is a list through its own memory. */
typedef struct Hoarded {
    struct Hoarded *next;
} Hoarded;

static Hoarded *ballast, *hoarded_pages, *hoarded_objects;

static int hoard(Hoarded **list, void *memory)
{
    Hoarded *item = memory;

    if (item) {
        item->next = *list;
        *list = item;
    }
    return item != NULL;
}

static void *unhoard(Hoarded **list)
{
    Hoarded *item = *list;

    *list = item->next;
    return item;
}

static void give_back(Hoarded **list, int order)
{
    while (*list) {
        free_pages((unsigned long)unhoard(list), order);
    }
}

static void take(Hoarded **list, int order, long count)
{
    while (count && hoard(list, (void *)__get_free_pages(GFP_HOARD, order))) {
        count--;
    }
}

static int drop_ballast(void *list)
{
    give_back(list, BALLAST_ORDER);
    return 0;
}

/* No other task may run while there is no memory, or one would be killed. */
static void take_ballast(void)
{
    struct sched_param param = { .sched_priority = 1 };
    Hoarded *left = NULL;

    MUST(EQUAL(sched_setscheduler(current, SCHED_FIFO, &param), 0));
    current->flags |= PF_MEMALLOC;
    take(&left, BALLAST_ORDER, BLOCKS_LEFT);
    take(&ballast, BALLAST_ORDER, LONG_MAX);
    current->flags &= ~PF_MEMALLOC;
    give_back(&left, BALLAST_ORDER);
    KEEP(&ballast, drop_ballast);
}

/*
 * The spare pages are the first that the kernel gives.  The last come from
 * memory for movable pages, where the driver would not find them again.
 */
static void starve(int spare_pages)
{
    Hoarded *spare = NULL;
    size_t size;

    current->flags |= PF_MEMALLOC;
    take(&spare, 0, spare_pages);
    take(&hoarded_pages, 0, LONG_MAX);
    for (size = sizeof(Hoarded); size <= SMALL_PAGE; size *= 2) {
        while (hoard(&hoarded_objects, kmalloc(size, GFP_HOARD))) {
            continue;
        }
    }
    give_back(&spare, 0);
}

static void end_starvation(void)
{
    while (hoarded_objects) {
        kfree(unhoard(&hoarded_objects));
    }
    give_back(&hoarded_pages, 0);
    current->flags &= ~PF_MEMALLOC;
    /* The guest's agent must get to say that it is alive. */
    msleep(1);
}

typedef void *Maker(void);

/*
 * Use up the slab that @make takes its object from.  It must need no other
 * memory.  The caller ends the starvation.
 */
static void starve_slab(Maker *make, Destructor *destructor)
{
    void *object = NULL;
    int count = 0;

    starve(0);
    while (count++ < MAX_OBJECTS && !IS_ERR(object = make())) {
        KEEP(object, destructor);
    }
    REFUSED(object, -ENOMEM);
}

/* Make each allocation of a creation fail in turn, until it succeeds. */
static void *starve_in_steps(Maker *make, Destructor *destructor)
{
    void *object = NULL;
    int spare;

    for (spare = 0; spare < MAX_SPARE_PAGES; spare++) {
        starve(spare);
        object = make();
        end_starvation();
        if (object && !IS_ERR(object)) {
            break;
        }
        CLAIM(object, "the driver has returned NULL, and not an error");
    }
    CHECK(spare > 0);
    return KEEP(object, destructor);
}

static struct ib_cq *starved_cq;

static void *make_pd(void)
{
    /* ib_alloc_pd of Linux 4.4 would fail before it gets to the driver. */
    return rig.device->alloc_pd(rig.device, NULL, NULL);
}

static int destroy_bare_pd(void *pd)
{
    return rig.device->dealloc_pd(pd);
}

static void *make_ah(void)
{
    struct ib_ah_attr path = { .dlid = 1, .port_num = 1 };

    return ib_create_ah(rig.pd, &path);
}

static void *make_window(void)
{
    return alloc_window(rig.pd);
}

static void *make_dma_region(void)
{
    return ib_get_dma_mr(rig.pd, 0);
}

static void *make_region(void)
{
    struct ib_phys_buf part = { 0, PAGE_SIZE };

    return reg_phys_mr(rig.pd, &part, 1, 0, part.addr);
}

static void *make_fmr(void)
{
    struct ib_fmr_attr attr = { 1, 1, 12 };

    return ib_alloc_fmr(rig.pd, 0, &attr);
}

static void *make_cq(void)
{
    return create_cq(rig.device, 100, NULL, NULL, NULL);
}

/* ib_create_qp would follow the NULL that the driver can return. */
static void *make_bare_qp(u32 depth)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_RC);

    init.send_cq = init.recv_cq = starved_cq;
    init.cap.max_send_wr = init.cap.max_recv_wr = depth;
    return rig.device->create_qp(rig.pd, &init, NULL);
}

static void *make_small_qp(void)
{
    return make_bare_qp(5);
}

static void *make_large_qp(void)
{
    return make_bare_qp(40);
}

static int destroy_bare_qp(void *qp)
{
    return rig.device->destroy_qp(qp);
}

static void test_objects_without_memory(void)
{
    take_ballast();
    starve_slab(make_pd, destroy_bare_pd);
    end_starvation();
    starve_slab(make_ah, destroy_ah);
    end_starvation();
    starve_slab(make_window, destroy_mw);
    end_starvation();
    starve_slab(make_dma_region, destroy_mr);
    REFUSED(make_region(), -ENOMEM);
    REFUSED(make_fmr(), -ENOMEM);
    end_starvation();
    starve_in_steps(make_region, destroy_mr);
}

/* Each of these needs a control block, which is a page if pages have 4K. */
static void test_calls_without_memory(void)
{
    struct ib_srq_init_attr srq_init = { .attr = { DEPTH, 1 } };
    struct ib_srq *srq = KEEP(ib_create_srq(rig.pd, &srq_init), destroy_srq);
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_fmr *fmr = KEEP(make_fmr(), destroy_fmr);
    u64 page = e->buffer->physical;
    struct ib_port_modify change = { };
    struct ib_qp_init_attr init;
    union {
        struct ib_device_attr device;
        struct ib_port_attr port;
        struct ib_qp_attr qp;
        struct ib_srq_attr srq;
        union ib_gid gid;
        u16 pkey;
    } out;

    skip_unless(PAGE_SIZE == SMALL_PAGE, "the test needs pages of 4K");
    EQUAL(ib_map_phys_fmr(fmr, &page, 1, 0), 0);
    take_ballast();
    starve(0);
    EQUAL(ib_query_device(rig.device, &out.device), -ENOMEM);
    EQUAL(ib_query_port(rig.device, 1, &out.port), -ENOMEM);
    EQUAL(rig.device->query_gid(rig.device, 1, 0, &out.gid), -ENOMEM);
    EQUAL(rig.device->query_pkey(rig.device, 1, 0, &out.pkey), -ENOMEM);
    EQUAL(ib_modify_port(rig.device, 1, 0, &change), -ENOMEM);
    EQUAL(ib_query_qp(e->qp, &out.qp, 0, &init), -ENOMEM);
    EQUAL(move_to(e, IB_QPS_ERR), -ENOMEM);
    EQUAL(ib_query_srq(srq, &out.srq), -ENOMEM);
    EQUAL(ib_modify_srq(srq, &srq_init.attr, IB_SRQ_LIMIT), -ENOMEM);
    EQUAL(ib_map_phys_fmr(fmr, &page, 1, 0), -ENOMEM);
    end_starvation();
    CHECK(delivers(e));
}

/* The objects stay, so that later rounds meet the end of their slab. */
static void test_queues_without_memory(void)
{
    int round;

    take_ballast();
    for (round = 0; round < 12; round++) {
        about("CQ");
        starved_cq = starve_in_steps(make_cq, destroy_cq);
        about("QP");
        starve_in_steps(round % 2 ? make_large_qp : make_small_qp,
                        destroy_bare_qp);
    }
    about("afterwards");
    CHECK(delivers(new_pair(IB_QPT_RC)));
}

static const Test no_memory_tests[] = {
    TEST(objects_without_memory),
    TEST(calls_without_memory),
    TEST(queues_without_memory),
    { }
};
