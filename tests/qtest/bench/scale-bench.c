/*
 * What many resources cost: host memory, and the time of a snapshot
 *
 * It runs only with "-m perf", and prints "result NAME SIZE COUNT TOTAL", where
 * the total is in bytes or nanoseconds.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"
#include "heap.h"

/* The resources of a large guest; the second round has ten times as many. */
#define USUAL_QPS   1638
#define USUAL_PAGES 262144
#define SAVES       5

static void result(const char *name, int64_t size, int64_t count, int64_t total)
{
    g_test_message("result %s %" PRId64 " %" PRId64 " %" PRId64, name, size,
                   count, total);
}

static void time_saves(Fixture *f, int scale)
{
    g_autofree char *path = temp_file();

    for (int i = 0; i < SAVES; i++) {
        int64_t start = g_get_monotonic_time();

        qtest_qmp_assert_success(f->qts,
            "{'execute': 'xen-save-devices-state',"
            " 'arguments': {'filename': %s, 'live': false}}", path);
        result("snapshot", scale, 1, (g_get_monotonic_time() - start) * 1000);
    }
    unlink(path);
}

static void grow(Fixture *f, int times)
{
    int64_t before = heap_size(f);

    g_free(add_connected_qps(f, times * USUAL_QPS));
    result("qp-bytes", times, times * USUAL_QPS, heap_size(f) - before);
    before = heap_size(f);
    add_large_region(f, times * USUAL_PAGES);
    result("page-bytes", times, times * USUAL_PAGES, heap_size(f) - before);
}

static void measure(const void *unused)
{
    Fixture *f = machine_start("-device ehca,max-qp=16384");

    steady_heap(f, PORTS_UP);
    grow(f, 1);
    time_saves(f, 1);
    grow(f, 9);
    time_saves(f, 10);
    machine_stop(f);
}

static void __attribute__((constructor)) add_scale_benchmark(void)
{
    add_benchmark("scale/resources", measure, NULL);
}
