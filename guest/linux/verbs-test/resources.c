/*
 * verbs-test: memory regions, and running out of resources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests.h"

#define KIB 1024ul
#define MIB (1024 * KIB)
#define HUGE_PAGE (16 * MIB)
#define HUGE_FILE "/mnt/verbs-test"
#define PROBE 64                /* the bytes of one write */
#define PROBES 40
#define MAX_OBJECTS 100000

/* Write to @offset of a region that starts at @iova, and look at the memory. */
static void region_probe(Pair *pair, const struct ibv_mr *mr, uint64_t iova,
                         size_t offset, enum ibv_wc_status status)
{
    static unsigned seed;
    End *from = &pair->ends[0];
    size_t size = mr->length < PROBE ? mr->length : PROBE;
    struct ibv_send_wr wr;
    Buffer source;

    buffer_place(&source, from->region, size, 1, 0);
    buffer_fill(&source, ++seed);
    wr = pair_request(from, seed, IBV_WR_RDMA_WRITE, source.sge, 1);
    wr.wr.rdma.remote_addr = iova + offset;
    wr.wr.rdma.rkey = mr->rkey;
    qp_send(from->qp, &wr);
    pair_expect(pair, from, seed, IBV_WC_RDMA_WRITE, status);
    if (!memcmp((uint8_t *)mr->addr + offset, source.start, size) != !status) {
        fail(status ? "a refused write to offset 0x%zx has changed the memory"
                    : "a write to offset 0x%zx has gone elsewhere", offset);
    }
}

/* Writes at both ends and across the region must arrive where they belong. */
static void region_check(Pair *pair, uint8_t *start, size_t length,
                         uint64_t iova)
{
    const Device *dev = pair->setup.dev;
    size_t last = length < PROBE ? 0 : length - PROBE;
    struct ibv_mr *mr;

    set_context(AT_MESSAGE, "0x%zx bytes at %p", length, start);
    mr = device_made(dev, "REG_MR",
                     ibv_reg_mr_iova(dev->pd, start, length, iova, ALL_RIGHTS));
    for (unsigned i = 0; i <= PROBES; i++) {
        region_probe(pair, mr, iova, last * i / PROBES, IBV_WC_SUCCESS);
    }
    device_did(dev, "DEREG_MR", ibv_dereg_mr(mr));
}

static void region_forbid(const Setup *setup, uint8_t *start, int access,
                          size_t offset)
{
    const Device *dev = setup->dev;
    struct ibv_mr *mr = device_made(dev, "REG_MR",
                                    ibv_reg_mr(dev->pd, start, 1000, access));
    Pair pair;

    pair_open(&pair, setup);
    region_probe(&pair, mr, (uintptr_t)start, offset, IBV_WC_REM_ACCESS_ERR);
    expect_event(&pair, pair.ends[1].qp, IBV_EVENT_QP_FATAL);
    pair_close(&pair);
    device_did(dev, "DEREG_MR", ibv_dereg_mr(mr));
}

const char *test_regions(Setup setup)
{
    /* The last needs more than one list of 512 pages of 4K. */
    static const size_t shapes[][2] = {
        { 0, 1 }, { 4095, 2 }, { 0, 4 * KIB }, { 64 * KIB - 1, 64 * KIB + 2 },
        { 12345, 2 * MIB - 12345 }, { 4097, 5 * MIB },
    };
    struct ibv_pd *pd = setup.dev->pd;
    uint8_t *start = mmap(NULL, 6 * MIB, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Pair pair;

    if (start == MAP_FAILED) {
        fail("cannot allocate memory: %m");
    }
    pair_open(&pair, &setup);
    for (size_t i = 0; i < LENGTH_OF(shapes); i++) {
        uint8_t *at = start + shapes[i][0];

        region_check(&pair, at, shapes[i][1], (uintptr_t)at);
        region_check(&pair, at, shapes[i][1], shapes[i][0]);
    }
    pair_close(&pair);

    region_forbid(&setup, start, ALL_RIGHTS, 1000 - PROBE + 1);
    region_forbid(&setup, start, ALL_RIGHTS & ~IBV_ACCESS_REMOTE_WRITE, 0);
    expect_no_object("remote write without local write",
                     ibv_reg_mr(pd, start, 1, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    expect_no_object("an empty region", ibv_reg_mr(pd, start, 0, 0), 0);
    expect_no_object("a region that wraps",
                     ibv_reg_mr_iova(pd, start, 128 * KIB, -(64 * KIB), 0), 0);
    munmap(start, 6 * MIB);
    expect_no_object("a region without memory", ibv_reg_mr(pd, start, 1, 0), 0);
    return NULL;
}

static uint8_t *huge_map(void)
{
    int fd = open(HUGE_FILE, O_RDWR | O_CREAT, 0600);
    uint8_t *start = fd < 0 ? MAP_FAILED :
                     mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
                          MAP_SHARED, fd, 0);

    if (start == MAP_FAILED) {
        fail("cannot map two huge pages of " HUGE_FILE ": %m");
    }
    unlink(HUGE_FILE);
    close(fd);
    return start;
}

/* ehca_reg_user_mr() chooses 4K, 64K, 1M or 16M pages by a region's length. */
const char *test_huge_pages(Setup setup)
{
    static const size_t shapes[][2] = {
        { 100, 3000 }, { 0, 64 * KIB }, { 60 * KIB + 1, 40 * KIB },
        { 0, MIB }, { 900 * KIB + 5, 300 * KIB }, { 15 * MIB + 7, 3 * MIB },
        { 0, 2 * HUGE_PAGE },
    };
    uint8_t *start = huge_map();
    Pair pair;

    pair_open(&pair, &setup);
    for (size_t i = 0; i < LENGTH_OF(shapes); i++) {
        uint8_t *at = start + shapes[i][0];

        region_check(&pair, at, shapes[i][1], (uintptr_t)at);
    }
    pair_close(&pair);
    munmap(start, 2 * HUGE_PAGE);
    return NULL;
}

/*
 * The kernel requires only that a region's iova and its address have the same
 * offset in a base page.
 */
const char *test_huge_iova(Setup setup)
{
    uint8_t *start = huge_map();
    Pair pair;

    pair_open(&pair, &setup);
    region_check(&pair, start + 4 * MIB, 2 * MIB, 0);
    pair_close(&pair);
    munmap(start, 2 * HUGE_PAGE);
    return NULL;
}

typedef enum Kind { KIND_CQ, KIND_QP, KIND_SRQ, KIND_MR, KINDS } Kind;

static void *object_create(const Pair *pair, Kind kind)
{
    const Device *dev = pair->setup.dev;
    const End *end = &pair->ends[0];
    struct ibv_qp_init_attr qp = {
        NULL, end->cq, end->cq, NULL, { 1, 1, 1, 1 }, IBV_QPT_RC,
    };
    struct ibv_srq_init_attr srq = { .attr = { 1, 1 } };

    switch (kind) {
    case KIND_CQ:
        return ibv_create_cq(dev->context, 1, NULL, NULL, 0);
    case KIND_QP:
        return ibv_create_qp(dev->pd, &qp);
    case KIND_SRQ:
        return ibv_create_srq(dev->pd, &srq);
    default:
        return ibv_reg_mr(dev->pd, end->region->addr, 1, ALL_RIGHTS);
    }
}

static int object_destroy(void *object, Kind kind)
{
    return kind == KIND_CQ ? ibv_destroy_cq(object) :
           kind == KIND_QP ? ibv_destroy_qp(object) :
           kind == KIND_SRQ ? ibv_destroy_srq(object) : ibv_dereg_mr(object);
}

/* Returns how many there were.  What exists must work while none is left. */
static unsigned exhaust(Pair *pair, Kind kind)
{
    static void *objects[MAX_OBJECTS];
    unsigned count = 0;

    while ((objects[count] = object_create(pair, kind))) {
        if (++count == MAX_OBJECTS) {
            fail("there is no limit");
        }
    }
    if (!count) {
        fail("not even one can be made: %m");
    }
    pass_message(pair, &pair->ends[0], 100);
    /* Every other one first, so that small queues leave gaps in their pages */
    for (unsigned first = 0; first < 2; first++) {
        for (unsigned i = first; i < count; i += 2) {
            device_did(pair->setup.dev, "to destroy",
                       object_destroy(objects[i], kind));
        }
    }
    return count;
}

const char *test_exhaustion(Setup setup)
{
    static const char *const names[] = { "CQs", "QPs", "SRQs", "regions" };
    Pair pair;

    pair_open(&pair, &setup);
    for (Kind kind = 0; kind < KINDS; kind++) {
        if (kind != KIND_SRQ || setup.dev->attr.max_srq) {
            unsigned count;

            set_context(AT_RUN, "%s", names[kind]);
            count = exhaust(&pair, kind);
            expect_equal("the second count", exhaust(&pair, kind), count);
            printf("%u %s\n", count, names[kind]);
        }
    }
    pair_close(&pair);
    return NULL;
}
