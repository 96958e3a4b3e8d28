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

static GBytes *save(Fixture *f)
{
    g_autofree char *path = temp_file();
    GBytes *stream;

    machine_save(f, path);
    stream = read_file(path);
    unlink(path);
    return stream;
}

/* QEMU builds this JSON in memory, and appends it to the stream. */
static size_t vmdesc_size(Fixture *f)
{
    g_autoptr(GBytes) stream = save(f);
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

static bool is_loading(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ehca'}");

    return qdict_haskey(reply, "error");
}

/*
 * Send a new QEMU the stream up to the last of the adapter's resources, call
 * @meanwhile, and send the rest.  Returns whether the load has succeeded.
 */
static bool load_in_two_parts(Fixture *f, void (*meanwhile)(Fixture *f))
{
    g_autoptr(GBytes) stream = save(f);
    size_t size, cut = section_offset(stream, "ehca") +
                       section_size(stream, "ehca") - 16;
    const char *bytes = g_bytes_get_data(stream, &size);
    int fds[2];

    machine_replace(f, "-incoming defer -global migration.x-events=on");
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    qtest_qmp_fds_assert_success(f->qts, &fds[1], 1,
        "{'execute': 'getfd', 'arguments': {'fdname': 'stream'}}");
    close(fds[1]);
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-incoming',"
        " 'arguments': {'uri': 'fd:stream', 'exit-on-error': false}}");

    g_assert_cmpint(qemu_write_full(fds[0], bytes, cut), ==, cut);
    while (!is_loading(f)) {
        continue;
    }
    meanwhile(f);
    /* A QEMU that refuses the stream need not read it to its end. */
    send(fds[0], bytes + cut, size - cut, MSG_NOSIGNAL);
    close(fds[0]);
    return migration_reaches(f, "completed");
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
    g_assert_true(load_in_two_parts(f, use_monitor));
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
    g_assert_false(load_in_two_parts(f, reset));
    assert_no_resources(f);
}
