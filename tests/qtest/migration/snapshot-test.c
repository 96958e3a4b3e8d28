/*
 * eHCA qtests: saving and restoring changes nothing, whenever it is done
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "faults.h"
#include "heap.h"
#include "workload.h"

typedef struct Run {
    Fixture *f;
    Workload w;
} Run;

/* What an undisturbed run has shown after each step, and its memory */
typedef struct Results {
    char *seen[WORKLOAD_STEPS];
    GBytes *memory;
} Results;

static void begin(Run *run, const char *devices)
{
    *run = (Run) { .f = machine_start(devices) };
    attach_adapter(run->f, run->f->hca, 0, OPENED);
}

static void run_reference(Results *results, const char *devices)
{
    Run run;

    begin(&run, devices);
    for (unsigned i = 0; i < WORKLOAD_STEPS; i++) {
        workload_step(run.f, &run.w);
        results->seen[i] = workload_observe(run.f, &run.w);
    }
    results->memory = read_heap(run.f);
    machine_stop(run.f);
}

static void free_results(Results *results)
{
    for (unsigned i = 0; i < WORKLOAD_STEPS; i++) {
        g_free(results->seen[i]);
    }
    g_bytes_unref(results->memory);
}

static void compare(Run *run, const Results *results)
{
    g_autofree char *seen = workload_observe(run->f, &run->w);
    g_autofree char *log = take_log(run->f);
    const char *expected = results->seen[run->w.done - 1];

    g_assert_cmpstr(log, ==, "");
    if (!g_str_equal(seen, expected)) {
        size_t at = 0;

        while (seen[at] == expected[at]) {
            at++;
        }
        at -= MIN(at, 300);
        g_error("after step %u:\n%.400s\nand not:\n%.400s", run->w.done,
                seen + at, expected + at);
    }
    if (run->w.done == WORKLOAD_STEPS) {
        g_autoptr(GBytes) memory = read_heap(run->f);

        g_assert_true(g_bytes_equal(memory, results->memory));
    }
}

/*
 * Each step is followed by either a migration or a loadvm, which share the
 * code that saves and loads.  With "-m slow" it is followed by both.
 */
static bool is_due(const Run *run, bool loadvm)
{
    return g_test_slow() || (run->w.done % 2 == WORKLOAD_BUSY % 2) == loadvm;
}

static void test_migrate(const void *devices)
{
    Results results;
    Run run;

    run_reference(&results, devices);
    begin(&run, devices);
    while (run.w.done < WORKLOAD_STEPS) {
        workload_step(run.f, &run.w);
        if (is_due(&run, false)) {
            machine_migrate(run.f);
        }
        compare(&run, &results);
    }
    machine_stop(run.f);
    free_results(&results);
}

/* Leave timers, scheduled work and traps for the load to get rid of. */
static void disturb(Fixture *f)
{
    add_fault(f, "link=flap,every=1ms,port=1");
    add_fault(f, "packet=drop");
    set_cable(f, 2, false);
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &(HcaMw) { }));
}

static void test_loadvm(const void *devices)
{
    g_autofree char *image = temp_file();
    Results results;
    Run run, earlier = { };
    Fixture then = { };

    run_reference(&results, devices);
    excuse_qemu_leaks();
    begin(&run, devices);
    attach_image(run.f, image, true);
    while (run.w.done < WORKLOAD_STEPS) {
        workload_step(run.f, &run.w);
        if (!is_due(&run, true)) {
            compare(&run, &results);
            continue;
        }
        snapshot(run.f, "savevm", run.w.done);
        disturb(run.f);
        snapshot(run.f, "loadvm", run.w.done);
        if (run.w.done == WORKLOAD_BUSY) {
            earlier = run;
            then = *run.f;
        } else {
            snapshot(run.f, "delvm", run.w.done);
        }
        compare(&run, &results);
    }

    /* Only a new process can set qtest's clock back. */
    run = earlier;
    run.f->first = then.first;
    run.f->now = then.now;
    machine_replace(run.f, "");
    attach_image(run.f, image, false);
    snapshot(run.f, "loadvm", WORKLOAD_BUSY);
    compare(&run, &results);
    while (run.w.done < WORKLOAD_STEPS) {
        workload_step(run.f, &run.w);
        compare(&run, &results);
    }
    machine_stop(run.f);
    free_results(&results);
    unlink(image);
}

static void __attribute__((constructor)) add_workloads(void)
{
    static const char instant[] = "-device ehca,seed=7";
    static const char timed[] = "-device ehca,seed=7,timing=link";

    add_plain_test("snapshot/migrate/instant", test_migrate, instant);
    add_plain_test("snapshot/migrate/timed", test_migrate, timed);
    add_plain_test("snapshot/loadvm/instant", test_loadvm, instant);
    add_plain_test("snapshot/loadvm/timed", test_loadvm, timed);
}

/* Return with every page sent, and with the last pass yet to come. */
static void send_all_pages(Fixture *f, const char *path)
{
    g_autoptr(QDict) info = NULL;

    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-set-capabilities', 'arguments': {'capabilities':"
        " [{'capability': 'pause-before-switchover', 'state': true}]}}");
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-set-parameters',"
        " 'arguments': {'downtime-limit': 0}}");
    start_migration(f, path, false);
    g_assert_true(migration_reaches(f, "pre-switchover"));
    info = qtest_qmp_assert_success_ref(f->qts, "{'execute': 'query-migrate'}");
    g_assert_cmpint(qdict_get_int(qdict_get_qdict(info, "ram"), "remaining"),
                    ==, 0);
}

/* Each kind of write has pages of its own, which only the adapter writes. */
EHCA_TEST_WITH(snapshot, dirty_pages, PORTS_UP, "-device ehca")
{
    g_autofree char *path = temp_file();
    g_autoptr(GBytes) source = NULL, destination = NULL;
    uint64_t block = new_page(f);
    Pair pairs[3], atomic, *p = pairs;
    Endpoint a, b;

    open_pair(f, &a, &b);
    FOR_SEND_WRITE_READ(op) {
        open_connection(f, p++, HCA_RC);
    }
    open_connection(f, &atomic, HCA_RC);
    fill_pattern(&atomic.b.in);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    send_all_pages(f, path);

    post_recv(&b, 1, 100);
    post_send(&a, &b, 1, 100);
    p = pairs;
    FOR_SEND_WRITE_READ(op) {
        start_op(&p->a, &p->b, op, 10000);
        p++;
    }
    post_op(&atomic.a, &atomic.b, HCA_OP_FETCH_ADD, 2, 8);
    assert_ok(hca_call(f->fw, H_QUERY_HCA, block));
    source = read_heap(f);
    /* The data has moved on the source, before the switchover. */
    assert_pattern(&pairs[1].a.in, 0, 0, 10000);
    assert_pattern(&atomic.a.in, 0, 0, 8);

    qtest_qmp_assert_success(f->qts, "{'execute': 'migrate-continue',"
                             " 'arguments': {'state': 'pre-switchover'}}");
    g_assert_true(migration_reaches(f, "completed"));
    g_assert_true(machine_load(f, path));
    unlink(path);
    destination = read_heap(f);
    g_assert_true(g_bytes_equal(source, destination));

    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, b.recv_cq.token);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    assert_received(&b, 100);
    p = pairs;
    FOR_SEND_WRITE_READ(op) {
        finish_op(&p->a, &p->b, op, 10000);
        p++;
    }
    g_assert_cmphex(first_word(&atomic.b.in), ==, first_word(&atomic.a.in) + 1);
    g_assert_cmphex(qtest_readq(f->qts, block), !=, 0);
}

EHCA_TEST_WITH(snapshot, checker_remembers, PORTS_UP, "-device ehca")
{
    HcaMw mw;

    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &mw));
    assert_ok(hca_h_free(f->fw, mw.handle, false));
    machine_migrate(f);
    assert_status(hca_h_free(f->fw, mw.handle, false), H_RH_PARM);
    assert_logged(f, "use-after-free");
}

/* A CPU does not poll, as the other tests do, but waits for its line. */
EHCA_TEST_WITH(snapshot, interrupt_reaches_the_cpu, PORTS_UP, "-device ehca")
{
    g_autofree char *path = temp_file();
    g_autoptr(QDict) reply = qtest_qmp(f->qts,
                                       "{'execute': 'query-cpus-fast'}");
    QDict *cpu = qobject_to(QDict,
                            qlist_peek(qdict_get_qlist(reply, "return")));

    inject(f, "port-changed", "port", 1);
    machine_save(f, path);
    excuse_qemu_leaks();
    machine_replace(f, "-incoming defer");
    qtest_irq_intercept_in(f->qts, qdict_get_str(cpu, "qom-path"));
    g_assert_false(qtest_get_irq(f->qts, 0));
    start_migration(f, path, true);
    g_assert_true(migration_reaches(f, "completed"));
    unlink(path);
    g_assert_true(qtest_get_irq(f->qts, 0));
}
