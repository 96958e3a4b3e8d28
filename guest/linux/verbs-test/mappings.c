/*
 * verbs-test: what ehca_uverbs.c maps, and the responses that describe it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/ib_user_verbs.h>

#include "tests.h"

#define DRIVER_MAPS "with user ABI 5, the driver makes the mappings"
#define LARGE_DEPTH 1100        /* rings of several 64K pages */

static void *try_map(const Device *dev, size_t length, off_t offset)
{
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED,
                       dev->context->cmd_fd, offset);

    return start == MAP_FAILED ? NULL : start;
}

static uint8_t *map_again(const Device *dev, struct ehcadv_area area)
{
    return device_made(dev, "mmap", try_map(dev, area.length, area.offset));
}

/* A second mapping shows the same ring, and no other context may have one. */
static void map_parts(const Device *dev, const Device *stranger,
                      struct ehcadv_queue queue)
{
    size_t page = getauxval(AT_PAGESZ);

    for (int part = 0; part < EHCADV_PARTS; part++) {
        struct ehcadv_area area = queue.areas[part];
        uint8_t *copy;

        if (!area.start) {
            continue;
        }
        set_context(AT_MESSAGE, "part %d", part);
        expect_no_object("another context's mapping",
                         try_map(stranger, area.length, area.offset), 0);
        copy = map_again(dev, area);
        if (part != EHCADV_REGISTERS) {
            expect_equal("whether two mappings differ",
                         memcmp(copy, area.start, area.length), 0);
            expect_no_object("a mapping that is too short",
                             try_map(dev, page, area.offset), 0);
        }
        munmap(copy, area.length);
    }
}

/* The kinds of area are evenly spaced, and the one after the last is none. */
static void map_nonsense(const Device *dev, struct ehcadv_queue queue,
                         enum ehcadv_part last)
{
    off_t step = queue.areas[EHCADV_RING].offset -
                 queue.areas[EHCADV_REGISTERS].offset;

    expect_no_object("an unknown kind of area",
                     try_map(dev, getauxval(AT_PAGESZ),
                             queue.areas[last].offset + step), EINVAL);
}

static void map_stale(const Device *dev, struct ehcadv_queue queue)
{
    struct ehcadv_area area = queue.areas[EHCADV_RING];

    expect_no_object("a mapping of a destroyed queue",
                     try_map(dev, area.length, area.offset), EINVAL);
}

/* Unmapping the middle page splits the mapping, and both halves count. */
static void map_in_pieces(Pair *pair)
{
    End *end = &pair->ends[0];
    struct ehcadv_area area = ehcadv_query_qp(end->qp).areas[EHCADV_SEND_RING];
    uint8_t *copy = map_again(pair->setup.dev, area);
    size_t page = getauxval(AT_PAGESZ);

    munmap(copy + page, page);
    munmap(copy, page);
    expect_error("freeing a QP that is mapped", ibv_destroy_qp(end->qp),
                 EINVAL);
    pass_message(pair, end, 100);
    munmap(copy, area.length);
}

static void map_busy_cq(const Device *dev)
{
    struct ibv_cq *cq = cq_create(dev, 1);
    struct ehcadv_area area = ehcadv_query_cq(cq).areas[EHCADV_REGISTERS];
    uint8_t *copy = map_again(dev, area);

    expect_error("freeing a CQ that is mapped", ibv_destroy_cq(cq), EINVAL);
    munmap(copy, area.length);
    cq_destroy(dev, cq);
}

const char *test_mmap(Setup setup)
{
    const Device *dev = setup.dev;
    struct ehcadv_queue cq, qp;
    Device stranger;
    Pair pair;

    if (ehcadv_abi(dev->context) == 5) {
        return DRIVER_MAPS;
    }
    device_open(&stranger, dev->name);
    setup.depth = LARGE_DEPTH;
    pair_open(&pair, &setup);
    pass_message(&pair, &pair.ends[0], 100);
    pass_message(&pair, &pair.ends[1], 100);
    cq = ehcadv_query_cq(pair.ends[0].cq);
    qp = ehcadv_query_qp(pair.ends[0].qp);

    set_context(AT_RUN, "CQ");
    map_parts(dev, &stranger, cq);
    map_nonsense(dev, cq, EHCADV_RING);
    map_busy_cq(dev);
    set_context(AT_RUN, "QP");
    map_parts(dev, &stranger, qp);
    map_nonsense(dev, qp, EHCADV_SEND_RING);
    map_in_pieces(&pair);
    if (dev->attr.max_srq) {
        struct ibv_srq *srq = srq_create(dev, LARGE_DEPTH, 1);

        set_context(AT_RUN, "SRQ");
        map_parts(dev, &stranger, ehcadv_query_srq(srq));
        device_did(dev, "DESTROY_SRQ", ibv_destroy_srq(srq));
    }
    pair_close(&pair);
    map_stale(dev, cq);
    map_stale(dev, qp);
    device_close(&stranger);
    return NULL;
}

/* The child lives until the file that this returns is closed. */
static int fork_waiting_child(void)
{
    int ends[2];
    pid_t pid = pipe(ends) ? -1 : fork();
    char byte;

    if (pid < 0) {
        fail("cannot start a child: %m");
    } else if (!pid) {
        close(ends[1]);
        _exit(read(ends[0], &byte, 1));
    }
    close(ends[0]);
    return ends[1];
}

static void end_child(int file)
{
    int status = -1;

    close(file);
    wait(&status);
    expect_equal("the child's status", status, 0);
}

const char *test_fork(Setup setup)
{
    struct ehcadv_area area;
    uint8_t *copy;
    Pair pair;
    End *end = &pair.ends[0];
    int child;

    if (ehcadv_abi(setup.dev->context) == 5) {
        return DRIVER_MAPS;
    }
    pair_open(&pair, &setup);
    /* A write after the fork must not part the region from its pages. */
    for (int i = 0; i < 2; i++) {
        madvise(pair.ends[i].region->addr, pair.ends[i].region->length,
                MADV_DONTFORK);
    }
    area = ehcadv_query_qp(end->qp).areas[EHCADV_RING];
    copy = map_again(setup.dev, area);
    child = fork_waiting_child();
    munmap(copy, area.length);
    expect_error("freeing a QP that a child has mapped",
                 ibv_destroy_qp(end->qp), EINVAL);
    pass_message(&pair, end, 100);
    end_child(child);

    /* The provider's own mappings do not pass to a child. */
    child = fork_waiting_child();
    pass_message(&pair, &pair.ends[1], 100);
    pair_close(&pair);
    end_child(child);
    return NULL;
}

/*
 * Send a create command, with room for the common part of the response only.
 * libibverbs would not.  A request starts with the address of its response.
 */
static void create_without_room(const Device *dev, uint32_t command,
                                const void *request, size_t size,
                                size_t common_size)
{
    size_t page = getauxval(AT_PAGESZ);
    uint8_t *room = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct {
        struct ib_uverbs_cmd_hdr header;
        uint64_t words[16];
    } in = { { command, (sizeof(in.header) + size) / 4, 64 } };

    if (room == MAP_FAILED || mprotect(room + page, page, PROT_NONE)) {
        fail("cannot allocate a page: %m");
    }
    memcpy(in.words, request, size);
    in.words[0] = (uintptr_t)room + page - common_size;
    expect_error("a response that does not fit",
                 write(dev->context->cmd_fd, &in, sizeof(in.header) + size) < 0
                 ? errno : 0, 0);
    munmap(room, 2 * page);
}

const char *test_bad_cq_response(Setup setup)
{
    struct ib_uverbs_create_cq cq = { .cqe = 1, .comp_channel = -1 };

    create_without_room(setup.dev, IB_USER_VERBS_CMD_CREATE_CQ, &cq, sizeof(cq),
                        sizeof(struct ib_uverbs_create_cq_resp));
    return NULL;
}

const char *test_bad_qp_response(Setup setup)
{
    struct ib_uverbs_create_qp qp = {
        .pd_handle = setup.dev->pd->handle,
        .max_send_wr = 1, .max_recv_wr = 1, .qp_type = IBV_QPT_RC,
    };
    Pair pair;

    pair_open(&pair, &setup);
    qp.send_cq_handle = qp.recv_cq_handle = pair.ends[0].cq->handle;
    create_without_room(setup.dev, IB_USER_VERBS_CMD_CREATE_QP, &qp, sizeof(qp),
                        sizeof(struct ib_uverbs_create_qp_resp));
    pass_message(&pair, &pair.ends[0], 100);
    pair_close(&pair);
    return NULL;
}

const char *test_bad_srq_response(Setup setup)
{
    struct ib_uverbs_create_srq srq = {
        .pd_handle = setup.dev->pd->handle, .max_wr = 1, .max_sge = 1,
    };

    if (!setup.dev->attr.max_srq) {
        return NO_SRQS;
    }
    create_without_room(setup.dev, IB_USER_VERBS_CMD_CREATE_SRQ, &srq,
                        sizeof(srq), sizeof(struct ib_uverbs_create_srq_resp));
    return NULL;
}
