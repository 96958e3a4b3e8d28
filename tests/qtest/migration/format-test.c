/*
 * eHCA qtests: what saving costs, and loads that have to wait for their bytes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"
#include "heap.h"
#include "sections.h"

#define EHCA_TEST_FORMAT(name, stage) \
    EHCA_TEST_WITH(format, name, stage, "-device ehca")

/* The page list takes 32 MiB, which a copy of the state would take again. */
EHCA_TEST_FORMAT(no_copy, UNOPENED)
{
    g_autofree char *path = temp_file();

    steady_heap(f, OPENED);
    if (heap_size(f) < 0) {
        g_test_skip("ASan holds freed memory back");
    } else {
        add_large_region(f, 32 * MiB / sizeof(uint64_t));
        g_assert_cmpint(peak_growth(f, machine_save, path), <, 8 * MiB);
    }
    unlink(path);
}

/* QEMU builds this JSON in memory, and appends it to the stream. */
static size_t vmdesc_size(Fixture *f)
{
    g_autoptr(GBytes) stream = save_to_bytes(f);
    size_t size;
    const char *bytes = g_bytes_get_data(stream, &size);
    const char *json = memmem(bytes, size, "\"page_size\"", 11);

    g_assert_nonnull(json);
    return bytes + size - json;
}

EHCA_TEST_FORMAT(small_vmdesc, PORTS_UP)
{
    size_t before = vmdesc_size(f);

    machine_replace(f, "");
    attach_adapter(f, f->hca, 0, PORTS_UP);
    g_free(add_connected_qps(f, 200));
    g_assert_cmpuint(vmdesc_size(f), <, before + 200);
}

static void use_monitor(Fixture *f)
{
    static const char words[] = "is loading its state";

    assert_qmp_error(f, words, "{'execute': 'query-ehca-qps'}");
    assert_qmp_error(f, words, "{'execute': 'query-ib-nodes'}");
    assert_qmp_error(f, words, "{'execute': 'ib-set-link', 'arguments': "
                     "{'node': '/machine/ib-switch', 'port': 1, 'up': false}}");
}

EHCA_TEST_FORMAT(monitor_during_load, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    g_assert_true(load_in_two_parts(f, "ehca", use_monitor));
    transfer(&a, &b, 1, 100);
}

static void reset(Fixture *f)
{
    qtest_system_reset(f->qts);
}

/* The reset frees the interrupt sources that the stream's EQs had. */
EHCA_TEST_FORMAT(reset_during_load, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    g_assert_false(load_in_two_parts(f, "ehca", reset));
    assert_no_resources(f);
}
