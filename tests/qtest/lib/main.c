/*
 * eHCA qtests: running the tests that the other files declare
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "fixture.h"

typedef struct Test {
    char *path;
    Stage stage;
    const char *devices;
    void (*run)(Fixture *f);

    GTestDataFunc plain;
    const void *data;
    bool is_benchmark;
} Test;

static GSList *tests;
static Fixture *shared;

static gint harness_compare_paths(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Test *)a)->path, ((const Test *)b)->path);
}

/* Called before main(), when GLib's test framework is not yet ready. */
static void harness_add(const char *name, const Test *template)
{
    Test *test = g_memdup2(template, sizeof(*template));

    test->path = g_strconcat("ehca/", name, NULL);
    g_strdelimit(test->path, "_", '-');
    tests = g_slist_insert_sorted(tests, test, harness_compare_paths);
}

void add_test(const char *name, Stage stage, const char *devices,
              void (*run)(Fixture *f))
{
    harness_add(name,
                &(Test) { .stage = stage, .devices = devices, .run = run });
}

void add_plain_test(const char *name, GTestDataFunc run, const void *data)
{
    harness_add(name, &(Test) { .plain = run, .data = data });
}

void add_benchmark(const char *name, GTestDataFunc run, const void *data)
{
    harness_add(name,
                &(Test) { .plain = run, .data = data, .is_benchmark = true });
}

static void harness_run_on(Fixture *f, const Test *test)
{
    g_autofree char *unexpected = NULL;

    attach_adapter(f, f->hca, 0, test->stage);
    test->run(f);
    unexpected = take_log(f);
    g_assert_cmpstr(unexpected, ==, "");

    /* Whatever state a test ends in, a reset must clear it. */
    machine_reset(f);
    assert_no_resources(f);
}

static void harness_run_test(const void *data)
{
    const Test *test = data;

    if (test->plain) {
        test->plain(test->data);
        return;
    }
    if (test->devices) {
        Fixture *own = machine_start(test->devices);

        harness_run_on(own, test);
        machine_stop(own);
        return;
    }
    if (!shared) {
        shared = machine_start("-device ehca");
    }
    harness_run_on(shared, test);

    /* A reset leaves the cables as they are. */
    for (unsigned port = 1; port <= HCA_MAX_PORTS; port++) {
        set_link(shared, port, true);
    }
}

int main(int argc, char **argv)
{
    int result;

    g_test_init(&argc, &argv, NULL);
    g_setenv("QTEST_QEMU_BINARY", "ehca-qemu-system-ppc64", false);
    for (const GSList *t = tests; t; t = t->next) {
        const Test *test = t->data;

        if (!test->is_benchmark || g_test_perf()) {
            qtest_add_data_func(test->path, test, harness_run_test);
        }
    }
    result = g_test_run();
    if (shared) {
        machine_stop(shared);
    }
    return result;
}
