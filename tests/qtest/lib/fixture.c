/*
 * eHCA qtests: a machine with the driver library attached
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qjson.h"
#include "qobject/qnum.h"
#include "fixture.h"

#define RTAS_BUFFER (HEAP_BASE - HCA_PAGE_SIZE)

/* The waits double, and add up to about 16 s of virtual time. */
#define FIRST_WAIT_NS SCALE_MS
#define WAIT_ROUNDS 14

/* qtest's cost is quadratic in a line's length, so accesses are split. */
#define CHUNK_SIZE (64 * KiB)

#define PRIORITY_NORMAL 5
#define PRIORITY_NONE 0xff
#define XIRR_SOURCE 0xffffff

static Fixture *fixture_of(HcaIo *io)
{
    return container_of(io, Fixture, io);
}

static void fixture_io_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    for (size_t at = 0; at < len; at += CHUNK_SIZE) {
        qtest_bufread(fixture_of(io)->qts, addr + at, (char *)buf + at,
                      MIN(len - at, CHUNK_SIZE));
    }
}

static void fixture_io_write(HcaIo *io, uint64_t addr, const void *buf,
                             size_t len)
{
    for (size_t at = 0; at < len; at += CHUNK_SIZE) {
        qtest_bufwrite(fixture_of(io)->qts, addr + at, (const char *)buf + at,
                       MIN(len - at, CHUNK_SIZE));
    }
}

static uint64_t fixture_io_reg_read(HcaIo *io, uint64_t addr)
{
    return qtest_readq(fixture_of(io)->qts, addr);
}

static void fixture_io_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    qtest_writeq(fixture_of(io)->qts, addr, value);
}

static int fixture_io_hcall(HcaIo *io, uint64_t opcode,
                            uint64_t regs[HCA_HCALL_REGS])
{
    return qtest_hcall(fixture_of(io)->qts, opcode, regs);
}

/* A test never reuses memory, so a late write cannot go unnoticed. */
static uint64_t fixture_io_alloc(HcaIo *io, uint64_t size, uint32_t align)
{
    Fixture *f = fixture_of(io);
    uint64_t addr = QEMU_ALIGN_UP(f->heap_top, align);

    if (size > RAM_SIZE || addr + size > RAM_SIZE) {
        return 0;
    }
    f->heap_top = addr + size;
    f->heap_live += size;
    qtest_memset(f->qts, addr, 0, size);
    return addr;
}

static void fixture_io_free(HcaIo *io, uint64_t addr, uint64_t size)
{
    fixture_of(io)->heap_live -= size;
}

static bool fixture_io_wait(HcaIo *io, unsigned round)
{
    if (round >= WAIT_ROUNDS) {
        return false;
    }
    step_clock(fixture_of(io), (int64_t)FIRST_WAIT_NS << round);
    return true;
}

static const HcaIo fixture_io = {
    .read = fixture_io_read,
    .write = fixture_io_write,
    .reg_read = fixture_io_reg_read,
    .reg_write = fixture_io_reg_write,
    .hcall = fixture_io_hcall,
    .alloc = fixture_io_alloc,
    .free = fixture_io_free,
    .wait = fixture_io_wait,
};

char *temp_file(void)
{
    char *path;
    int fd = g_file_open_tmp("ehca-qtest-XXXXXX", &path, NULL);

    g_assert_cmpint(fd, >=, 0);
    close(fd);
    return path;
}

static void fixture_launch(Fixture *f, const char *extra)
{
    g_autofree char *log = temp_file();
    g_autofree char *quoted = g_shell_quote(log);
    /* Under qtest, pseries acts as if the guest had chosen XIVE if it can. */
    const char *machine = g_str_equal(qtest_get_arch(), "x86_64") ?
                          "q35" : "pseries,x-vof=on,ic-mode=xics";

    f->qts = qtest_initf("-M %s -m %" PRId64 "B -nodefaults "
                         "-d guest_errors,unimp -D %s %s %s",
                         machine, RAM_SIZE, quoted, f->devices, extra);
    f->log = fopen(log, "r");
    g_assert_nonnull(f->log);
    unlink(log);
}

static void fixture_quit(Fixture *f)
{
    qtest_quit(f->qts);
    fclose(f->log);
}

Fixture *machine_start(const char *devices)
{
    Fixture *f = g_new0(Fixture, 1);

    f->hca = &f->first;
    f->fw = &f->first.fw;
    f->io = fixture_io;
    f->devices = devices;
    f->heap_top = HEAP_BASE;
    f->irqs = g_hash_table_new(NULL, NULL);
    fixture_launch(f, "");
    return f;
}

void machine_stop(Fixture *f)
{
    fixture_quit(f);
    g_hash_table_destroy(f->irqs);
    qobject_unref(f->counter_base);
    g_free(f);
}

void machine_reset(Fixture *f)
{
    qtest_system_reset(f->qts);
    f->heap_top = HEAP_BASE;
    f->heap_live = 0;
    g_hash_table_remove_all(f->irqs);
}

void machine_replace(Fixture *f, const char *options)
{
    g_autofree char *log = take_log(f);

    g_assert_cmpstr(log, ==, "");
    fixture_quit(f);
    fixture_launch(f, options);
    /* A guest's clock is migrated, but qtest's is not. */
    qtest_clock_set(f->qts, f->now);
}

void start_migration(Fixture *f, const char *path, bool incoming)
{
    g_autofree char *uri = g_strconcat("file:", path, NULL);
    QDict *args = qdict_new();

    qdict_put_str(args, "uri", uri);
    if (incoming) {
        qdict_put_bool(args, "exit-on-error", false);
    }
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-set-capabilities', 'arguments':"
        " {'capabilities': [{'capability': 'events', 'state': true}]}}");
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'migrate-set-parameters',"
        " 'arguments': {'max-bandwidth': 0}}");
    qtest_qmp_assert_success(f->qts, "{'execute': %s, 'arguments': %p}",
                             incoming ? "migrate-incoming" : "migrate", args);
}

bool migration_reaches(Fixture *f, const char *wanted)
{
    for (;;) {
        g_autoptr(QDict) event = qtest_qmp_eventwait_ref(f->qts, "MIGRATION");
        const char *status = qdict_get_str(qdict_get_qdict(event, "data"),
                                           "status");

        if (g_str_equal(status, wanted) || g_str_equal(status, "failed")) {
            return g_str_equal(status, wanted);
        }
    }
}

void machine_save(Fixture *f, const char *path)
{
    start_migration(f, path, false);
    g_assert_true(migration_reaches(f, "completed"));
}

bool machine_load(Fixture *f, const char *path)
{
    machine_replace(f, "-incoming defer");
    start_migration(f, path, true);
    return migration_reaches(f, "completed");
}

void machine_migrate(Fixture *f)
{
    g_autofree char *path = temp_file();

    machine_save(f, path);
    g_assert_true(machine_load(f, path));
    unlink(path);
}

static void fixture_format_image(Fixture *f)
{
    bool done = false;

    qtest_qmp_assert_success(f->qts,
        "{'execute': 'blockdev-create', 'arguments': {'job-id': 'format',"
        " 'options': {'driver': 'qcow2', 'file': 'file', 'size': 0,"
        " 'cluster-size': 2097152}}}");
    while (!done) {
        g_autoptr(QDict) event = qtest_qmp_eventwait_ref(f->qts,
                                                         "JOB_STATUS_CHANGE");

        done = g_str_equal(qdict_get_str(qdict_get_qdict(event, "data"),
                                         "status"), "concluded");
    }
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'job-dismiss', 'arguments': {'id': 'format'}}");
}

void attach_image(Fixture *f, const char *path, bool format)
{
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'blockdev-add', 'arguments': {'driver': 'file',"
        " 'node-name': 'file', 'filename': %s, 'cache': {'no-flush': true}}}",
        path);
    if (format) {
        fixture_format_image(f);
    }
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'blockdev-add', 'arguments': {'driver': 'qcow2',"
        " 'node-name': 'snapshots', 'file': 'file'}}");
}

void snapshot(Fixture *f, const char *command, unsigned number)
{
    g_autofree char *said = qtest_hmp(f->qts, "%s s%u", command, number);

    g_assert_cmpstr(said, ==, "");
}

GBytes *read_heap(Fixture *f)
{
    size_t size = f->heap_top - HEAP_BASE;
    void *bytes = g_malloc(size);

    fixture_io_read(&f->io, HEAP_BASE, bytes, size);
    return g_bytes_new_take(bytes, size);
}

void attach_adapter(Fixture *f, Hca *hca, unsigned index, Stage stage)
{
    g_autoptr(QDict) info = query_adapter(f, index);
    uint64_t handle = member_u64(info, "handle");

    if (stage == UNOPENED) {
        assert_ok(hca_init(hca, &f->io, handle));
        return;
    }
    assert_ok(hca_open(hca, &f->io, handle));
    route_irq(f, hca->eq.irq);
    route_irq(f, hca->neq.irq);

    if (stage == PORTS_UP) {
        for (unsigned port = 1; port <= hca->info.ports; port++) {
            assert_ok(hca_port_up(hca, port));
        }
        g_assert_true(take_irq(f, hca->neq.irq));
    }
}

void step_clock(Fixture *f, int64_t ns)
{
    f->now = qtest_clock_step(f->qts, ns);
}

void settle(Fixture *f)
{
    step_clock(f, 10 * NANOSECONDS_PER_SECOND);
}

uint64_t new_page(Fixture *f)
{
    return fixture_io_alloc(&f->io, HCA_PAGE_SIZE, HCA_PAGE_SIZE);
}

void route_irq(Fixture *f, uint32_t source)
{
    const uint32_t args[] = { source, 0, PRIORITY_NORMAL };
    uint64_t result = RTAS_BUFFER + sizeof(args);
    uint64_t regs[HCA_HCALL_REGS] = { PRIORITY_NONE };

    assert_ok(qtest_hcall(f->qts, H_CPPR, regs));
    for (size_t i = 0; i < ARRAY_SIZE(args); i++) {
        qtest_writel(f->qts, RTAS_BUFFER + i * sizeof(args[0]), args[i]);
    }
    qtest_rtas_call(f->qts, "ibm,set-xive", ARRAY_SIZE(args), RTAS_BUFFER, 1,
                    result);
    g_assert_cmpuint(qtest_readl(f->qts, result), ==, 0);
}

bool take_irq(Fixture *f, uint32_t source)
{
    for (;;) {
        uint64_t regs[HCA_HCALL_REGS] = { 0 };

        assert_ok(qtest_hcall(f->qts, H_XIRR, regs));
        g_hash_table_add(f->irqs, GUINT_TO_POINTER(regs[0] & XIRR_SOURCE));
        assert_ok(qtest_hcall(f->qts, H_EOI, regs));
        if (!(regs[0] & XIRR_SOURCE)) {
            return g_hash_table_remove(f->irqs, GUINT_TO_POINTER(source));
        }
    }
}

bool irq_fired(Fixture *f, uint32_t source)
{
    return take_irq(f, source);
}

HcaEvent expect_event(Fixture *f, HcaEq *eq)
{
    HcaEvent event;

    g_assert_true(hca_poll_eq(eq, &event));
    g_assert_true(take_irq(f, eq->irq));
    assert_no_event(f, eq);
    return event;
}

void assert_no_event(Fixture *f, HcaEq *eq)
{
    HcaEvent event;

    if (hca_poll_eq(eq, &event)) {
        g_error("unexpected event 0x%016" PRIx64, event.raw);
    }
    g_assert_false(take_irq(f, eq->irq));
}

uint64_t member_u64(const QDict *dict, const char *key)
{
    return qnum_get_uint(qobject_to(QNum, qdict_get(dict, key)));
}

/*
 * The entry of a query's list whose @key is @value; with no @key, the entry at
 * index @value.
 */
static QDict *fixture_query(Fixture *f, const char *command, const char *key,
                            uint64_t value)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': %s}", command);
    const QList *list = qdict_get_qlist(reply, "return");
    uint64_t index = 0;

    g_assert_nonnull(list);
    for (const QListEntry *e = qlist_first(list); e; e = qlist_next(e)) {
        QDict *entry = qobject_to(QDict, qlist_entry_obj(e));

        if ((key ? member_u64(entry, key) : index++) == value) {
            return qobject_ref(entry);
        }
    }
    g_error("%s does not list 0x%" PRIx64, command, value);
}

QDict *query_adapter(Fixture *f, unsigned index)
{
    return fixture_query(f, "query-ehca", NULL, index);
}

QDict *query_qp(Fixture *f, const HcaQp *qp)
{
    return fixture_query(f, "query-ehca-qps", "handle", qp->handle);
}

QDict *query_cq(Fixture *f, const HcaCq *cq)
{
    return fixture_query(f, "query-ehca-cqs", "handle", cq->handle);
}

int64_t resource_count(Fixture *f, const char *name)
{
    g_autoptr(QDict) info = query_adapter(f, 0);

    return qdict_get_int(qdict_get_qdict(info, "resources"), name);
}

void assert_no_resources(Fixture *f)
{
    g_autoptr(QDict) info = query_adapter(f, 0);
    const QDict *counts = qdict_get_qdict(info, "resources");

    for (const QDictEntry *e = qdict_first(counts); e;
         e = qdict_next(counts, e)) {
        if (qdict_get_int(counts, qdict_entry_key(e))) {
            g_error("the count '%s' is not 0", qdict_entry_key(e));
        }
    }
}

void set_cable(Fixture *f, unsigned port, bool up)
{
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'ehca-set-link', 'arguments': {'port': %u, 'up': %i}}",
        port, up);
}

void set_link(Fixture *f, unsigned port, bool up)
{
    set_cable(f, port, up);
    settle(f);
}

void inject(Fixture *f, const char *event, const char *subject, uint32_t number)
{
    QDict *args = qdict_new();

    qdict_put_str(args, "event", event);
    if (subject) {
        qdict_put_int(args, subject, number);
    }
    qtest_qmp_assert_success(f->qts,
        "{'execute': 'ehca-inject-event', 'arguments': %p}", args);
}

void assert_qmp_error(Fixture *f, const char *words, const char *command, ...)
{
    g_autoptr(QDict) error = NULL;
    va_list args;

    va_start(args, command);
    error = qtest_vqmp_assert_failure_ref(f->qts, command, args);
    va_end(args);
    assert_contains(qdict_get_str(error, "desc"), words);
}

void check_status(const char *where, const char *call, int got, int expected)
{
    if (got != expected) {
        g_error("%s: %s gave %s (%d), not %s", where, call,
                hca_status_name(got), got, hca_status_name(expected));
    }
}

void check_refusal(const char *where, Fixture *f, QDict *before)
{
    g_autoptr(QDict) after = query_adapter(f, 0);
    g_autoptr(GString) was = qobject_to_json(QOBJECT(before));
    g_autoptr(GString) is = qobject_to_json(QOBJECT(after));
    g_autofree char *log = take_log(f);

    qobject_unref(before);
    if (!g_string_equal(was, is)) {
        g_error("%s: the refusal changed %s to %s", where, was->str, is->str);
    }
    if (!*log) {
        g_error("%s: the refusal was not logged", where);
    }
}

char *take_log(Fixture *f)
{
    GString *text = g_string_new(NULL);
    char buf[512];

    clearerr(f->log);
    while (fgets(buf, sizeof(buf), f->log)) {
        g_string_append(text, buf);
    }
    return g_string_free(text, false);
}

void assert_logged(Fixture *f, const char *words)
{
    g_autofree char *log = take_log(f);

    assert_contains(log, words);
}

void assert_contains(const char *text, const char *words)
{
    if (!strstr(text, words)) {
        g_error("'%s' is not in '%s'", words, text);
    }
}
