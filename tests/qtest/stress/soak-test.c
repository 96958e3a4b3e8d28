/*
 * eHCA qtests: bring-up and reset, over and over
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"
#include "heap.h"

#define ROUNDS 7

/* Reset with a message half sent, a retry pending and a region incomplete. */
static void cycle(Fixture *f)
{
    Endpoint a, b;
    Pair rc, lost;
    HcaMr mr;

    attach_adapter(f, f->hca, 0, PORTS_UP);
    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 100);
    open_connection(f, &rc, HCA_RC);
    run_op(&rc.a, &rc.b, HCA_OP_RDMA_READ, 5000);
    post_op(&rc.a, &rc.b, HCA_OP_SEND, 1, 5000);
    open_connection(f, &lost, HCA_RC);
    move_to(&lost.b, HCA_QPS_RESET);
    post_op(&lost.a, &lost.b, HCA_OP_RDMA_WRITE, 1, 5000);
    assert_ok(hca_alloc_mr(f->hca, &mr, &(HcaMrAttr) { 8 * HCA_PAGE_SIZE }));
    assert_status(hca_register_mr_pages(f->hca, &mr, 0, 4), H_PAGE_REGISTERED);
    set_cable(f, 2, false);
    machine_reset(f);
    assert_no_resources(f);
    set_link(f, 2, true);
}

/* malloc keeps a varying amount of freed memory, so take the minimum. */
static int64_t lowest_heap(Fixture *f, int cycles)
{
    int64_t lowest = INT64_MAX;

    while (cycles--) {
        cycle(f);
        lowest = MIN(lowest, heap_size(f));
    }
    return lowest;
}

/*
 * A leak raises the heap in every round.  The allocator also raises it, by as
 * much as 2 MiB on a busy host, but only now and then.  So most rounds must be
 * flat.  "-m slow" runs 1000 cycles.
 */
EHCA_TEST_WITH(soak, resets, UNOPENED, "-device ehca")
{
    int cycles = g_test_slow() ? 125 : 30, rises = 0;
    int64_t size;

    steady_heap(f, UNOPENED);
    size = lowest_heap(f, cycles);
    if (size < 0) {
        g_test_skip("the sanitizers have a heap of their own");
        return;
    }
    for (int round = 0; round < ROUNDS; round++) {
        int64_t before = size;

        size = lowest_heap(f, cycles);
        g_test_message("%d cycles: from %" PRId64 " to %" PRId64 " KiB", cycles,
                       before / KiB, size / KiB);
        rises += size - before >= 32 * KiB;
    }
    g_assert_cmpint(rises, <=, ROUNDS / 2);
}
