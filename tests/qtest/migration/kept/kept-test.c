/*
 * eHCA qtests: the streams that earlier releases have saved
 *
 * tests/streams/vN-NAME.xz is the scenario NAME in format N.  Its sections and
 * memory replace those in a stream that the emulator under test has saved, so
 * the tests depend on nothing that this emulator writes inside a section.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "workload.h"
#include "../sections.h"
#include "file.h"
#include "scenario.h"

/* More than any scenario sends between two reads */
#define SOCKET_BUFFER (200 * KiB)

static void prepare_workload(Run *r, void *state)
{
    Workload *w = state;

    while (w->done < WORKLOAD_BUSY) {
        workload_step(r->f, w);
    }
}

static void resume_workload(Run *r, void *state)
{
    Workload *w = state;

    checkpoint(r, "loaded");
    while (w->done < WORKLOAD_STEPS) {
        workload_step(r->f, w);
        g_free(workload_observe(r->f, w));
    }
    checkpoint(r, "finished");
}

const Scenario workload_scenario = {
    "workload", "-device ehca,seed=7", 0, sizeof(Workload), prepare_workload,
    resume_workload,
};

static const Scenario *const scenarios[] = {
    &workload_scenario, &adapter_scenario, &switch_scenario, &link_scenario,
    &ipoib_scenario, &roce_scenario,
};

/* Every QEMU of the run inherits the same sockets. */
static char *open_netdevs(Run *r, const Scenario *scenario)
{
    GString *options = g_string_new(NULL);

    for (unsigned i = 0; i < scenario->netdevs; i++) {
        int fds[2];

        g_assert_no_errno(socketpair(AF_UNIX, SOCK_DGRAM, 0, fds));
        r->fds[i] = fds[0];
        r->qemu_fds[i] = fds[1];
        g_string_append_printf(options, "-netdev dgram,id=n%u,local.type=fd,"
                               "local.str=%d ", i, fds[1]);
    }
    g_string_append(options, scenario->devices);
    return g_string_free(options, false);
}

/* What the old QEMU has left in the sockets is lost, as in any migration. */
static void load(Run *r, const Scenario *scenario, const char *path,
                 bool paused)
{
    const int size = SOCKET_BUFFER;
    char byte;

    machine_replace(r->f, paused ? "-incoming defer -S" : "-incoming defer");
    for (unsigned i = 0; i < scenario->netdevs; i++) {
        while (recv(r->fds[i], &byte, 1, MSG_DONTWAIT) >= 0) {
            continue;
        }
        g_assert_no_errno(setsockopt(r->qemu_fds[i], SOL_SOCKET, SO_SNDBUF,
                                     &size, sizeof(size)));
    }
    start_migration(r->f, path, true);
    g_assert_true(migration_reaches(r->f, "completed"));
}

/* Write a stream with @kept in it to @path.  An empty @kept is filled first. */
static void make_stream(Fixture *f, Kept *kept, const char *path)
{
    g_autoptr(GBytes) own = NULL, spliced = NULL;

    /* Any interrupt after the load is then one that the load has led to. */
    take_irq(f, f->hca->eq.irq);
    g_hash_table_remove_all(f->irqs);
    if (kept->heap) {
        g_assert_cmpuint(g_bytes_get_size(kept->heap), ==,
                         f->heap_top - HEAP_BASE);
        f->io.write(&f->io, HEAP_BASE, g_bytes_get_data(kept->heap, NULL),
                    g_bytes_get_size(kept->heap));
    } else {
        kept->heap = read_heap(f);
        kept->clock = f->now;
    }
    machine_save(f, path);
    own = read_file(path);
    kept->sections = kept->sections ?: sections_extract(own);
    spliced = sections_replace(own, kept->sections);
    write_file(path, spliced);
}

/* With @resave, the state also passes through the present format. */
static QList *play(const Scenario *scenario, Kept *kept, bool resave)
{
    g_autofree void *state = g_malloc0(scenario->state_size);
    g_autofree char *path = temp_file(), *options = NULL, *log = NULL;
    Run r = { };

    options = open_netdevs(&r, scenario);
    r.f = machine_start(options);
    attach_adapter(r.f, r.f->hca, 0, OPENED);
    scenario->prepare(&r, state);
    make_stream(r.f, kept, path);
    r.f->now = kept->clock;
    load(&r, scenario, path, resave);
    if (resave) {
        machine_save(r.f, path);
        load(&r, scenario, path, false);
        qtest_qmp_assert_success(r.f->qts, "{'execute': 'cont'}");
    }
    unlink(path);

    r.transcript = qlist_new();
    r.notes = qlist_new();
    scenario->resume(&r, state);
    g_assert_true(qlist_empty(r.notes));
    log = take_log(r.f);
    g_assert_cmpstr(log, ==, "");

    machine_stop(r.f);
    for (unsigned i = 0; i < scenario->netdevs; i++) {
        close(r.fds[i]);
        close(r.qemu_fds[i]);
    }
    qobject_unref(r.notes);
    return r.transcript;
}

static void write_stream(const Scenario *scenario, const char *prefix)
{
    g_autofree char *path = g_strdup_printf("%s-%s.xz", prefix, scenario->name);
    g_autoptr(Kept) kept = g_new0(Kept, 1);

    kept->transcript = play(scenario, kept, false);
    kept_write(kept, path);
}

static const Scenario *scenario_of(const char *file)
{
    if (g_str_equal(file, "v1.xz")) {
        return &workload_scenario;
    }
    for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
        g_autofree char *end = g_strdup_printf("-%s.xz", scenarios[i]->name);

        if (g_str_has_suffix(file, end)) {
            return scenarios[i];
        }
    }
    g_error("tests/streams/%s belongs to no scenario", file);
}

static void check_stream(const char *file, bool resave)
{
    g_autoptr(Kept) kept = kept_read(file);
    g_autoptr(QList) actual = play(scenario_of(file), kept, resave);
    char *difference = kept->transcript ?
                       transcript_difference(kept->transcript, actual) : NULL;

    if (difference) {
        g_error("%s: %s", file, difference);
    }
}

static void check_streams(const Scenario *scenario, bool resave)
{
    g_autofree char *folder = kept_folder();
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    unsigned count = 0;

    for (const char *file; (file = g_dir_read_name(dir));) {
        if (g_str_has_suffix(file, ".xz") && scenario_of(file) == scenario) {
            g_test_message("%s", file);
            check_stream(file, resave);
            count++;
        }
    }
    g_assert_cmpuint(count, >, 0);
}

static void test_kept(const void *scenario)
{
    if (g_getenv("EHCA_WRITE_STREAM")) {
        write_stream(scenario, g_getenv("EHCA_WRITE_STREAM"));
    }
    check_streams(scenario, false);
}

static void test_resaved(const void *scenario)
{
    check_streams(scenario, true);
}

/* A field of a section, and the observation that it decides */
typedef struct Forgery {
    const char *section, *scenario;
    struct {
        const char *bytes;
        size_t size;
    } near;                     /* bytes by which the field is found */
    int distance;               /* from their first to the byte to change */
    const char *words;
} Forgery;

#define NEAR(bytes) { bytes, sizeof(bytes) - 1 }
#define COUNT(low_byte) "\0\0\0\0\0\0\0" low_byte

static const Forgery forgeries[] = {
    /* The count of bad Q_Keys, which comes before the GID prefix */
    { "ehca", "adapter", NEAR("\0\2\xfe\x80\0\0\0\0\0\0"), 1, "3 bad Q_Keys" },
    /* A weight in a port's VLArbitrationTable */
    { "ib-switch", "switch", NEAR("\x01\x11\x02\x22"), 1, "attribute 0x18" },
    /* The Q_Key of a group */
    { "ib-port-manager", "link", NEAR("\x12\x34\xab\xcf"), 3, "memberships" },
    { "ib-netdev", "link", NEAR(COUNT("\3") COUNT("\2") COUNT("\1")), 7,
      "junk-frames is 2" },
    { "ib-gateway", "ipoib", NEAR(COUNT("\4") COUNT("\3")), 7,
      "dropped-unknown-destination: 5" },
    { "ib-roce", "roce", NEAR(COUNT("\3") COUNT("\4")), 7,
      "dropped-checksum: 2" },
};

static void check_forgery(const Forgery *forgery, unsigned format)
{
    g_autofree char *file = g_strdup_printf("v%u-%s.xz", format,
                                            forgery->scenario);
    g_autoptr(Kept) kept = kept_read(file);
    size_t offset = section_offset(kept->sections, forgery->section);
    size_t size, length = section_size(kept->sections, forgery->section);
    char *bytes = g_bytes_unref_to_data(kept->sections, &size);
    char *near = memmem(bytes + offset, length, forgery->near.bytes,
                        forgery->near.size);
    g_autofree char *difference = NULL;
    g_autoptr(QList) actual = NULL;

    g_assert_nonnull(near);
    near[forgery->distance] ^= 1;
    if (format == 1) {
        frame_forge(bytes + offset);
    }
    kept->sections = g_bytes_new_take(bytes, size);
    actual = play(scenario_of(file), kept, false);
    difference = transcript_difference(kept->transcript, actual);
    g_assert_nonnull(difference);
    g_test_message("%s: %s", file, difference);
    assert_contains(difference, forgery->words);
}

static void test_forged(const void *forgery)
{
    check_forgery(forgery, 1);
    check_forgery(forgery, 2);
}

static void add_case(const char *group, const char *name, GTestDataFunc run,
                     const void *data)
{
    g_autofree char *path = g_strdup_printf("stream/%s/%s", group, name);

    add_plain_test(path, run, data);
}

static void __attribute__((constructor)) add_kept_streams(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
        add_case("kept", scenarios[i]->name, test_kept, scenarios[i]);
        add_case("resaved", scenarios[i]->name, test_resaved, scenarios[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++) {
        add_case("forged", forgeries[i].section, test_forged, &forgeries[i]);
    }
}
