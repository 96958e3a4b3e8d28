/*
 * eHCA qtests: a machine with the driver library attached
 *
 * A test is a function in any file that meson.build lists:
 *
 *   EHCA_TEST(ud, hello, PORTS_UP)
 *   {
 *       Endpoint a, b;
 *
 *       open_pair(f, &a, &b);
 *       post_recv(&b, 1, 100);
 *       post_send(&a, &b, 2, 100);
 *       g_assert_cmpuint(expect_wc(&b.recv_cq, 1, HCA_WC_OK).length, ==,
 *                        HCA_GRH_SIZE + 100);
 *       assert_received(&b, 100);
 *   }
 *
 * It runs as /ppc64/ehca/ud/hello, with the Fixture in "f", and need not free
 * anything.  It fails if the adapter logs a guest error that the test does not
 * take with assert_refused() or assert_logged().
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "libqtest.h"
#include "qemu/units.h"
#include "hca.h"

#define RAM_SIZE (256 * MiB)
#define HEAP_BASE (16 * MiB)

/* How far the first adapter has been taken when a test starts. */
typedef enum Stage {
    UNOPENED,                   /* hca_init() */
    OPENED,                     /* hca_open(), and interrupts routed */
    PORTS_UP,                   /* and hca_port_up() for every port */
} Stage;

typedef struct Fixture {
    QTestState *qts;
    Hca *hca;
    HcaFirmware *fw;            /* &hca->fw */
    HcaIo io;

    /* Private to the fixture */
    Hca first;
    const char *devices;
    FILE *log;
    int64_t now;
    uint64_t heap_top, heap_live;
    GHashTable *irqs;           /* accepted, but not yet taken by take_irq() */
    QDict *counter_base;        /* as of start_counting() */
} Fixture;

/* Define a test on a shared "-device ehca" machine, reset between tests. */
#define EHCA_TEST(area, name, stage) EHCA_TEST_WITH(area, name, stage, NULL)

/* Define a test on its own machine, with the QEMU options in @devices. */
#define EHCA_TEST_WITH(area, name, stage, devices)                      \
    static void area##_##name(Fixture *f);                              \
    static void __attribute__((constructor)) add_##area##_##name(void)  \
    {                                                                   \
        add_test(#area "/" #name, stage, devices, area##_##name);       \
    }                                                                   \
    static void area##_##name(Fixture *f)

void add_test(const char *name, Stage stage, const char *devices,
              void (*run)(Fixture *f));

/* Add a test that starts its own machines. */
void add_plain_test(const char *name, GTestDataFunc run, const void *data);

/* Like add_plain_test(), for a measurement that runs only with "-m perf" */
void add_benchmark(const char *name, GTestDataFunc run, const void *data);

/* The machine */

Fixture *machine_start(const char *devices);
void machine_stop(Fixture *f);

/* Reset the machine, free all guest memory, and leave f->hca unusable. */
void machine_reset(Fixture *f);

/* Migrate to a new QEMU.  Everything that the test holds stays valid. */
void machine_migrate(Fixture *f);

/*
 * The two halves of machine_migrate(), through the file at @path.
 * machine_load() returns false if QEMU refuses the stream.
 */
void machine_save(Fixture *f, const char *path);
bool machine_load(Fixture *f, const char *path);

/*
 * The steps of saving and loading.  machine_replace() starts a QEMU with
 * f->devices, @options and the same clock.  migration_reaches() waits for
 * @status, and returns false if the migration fails first.
 */
void machine_replace(Fixture *f, const char *options);
void start_migration(Fixture *f, const char *path, bool incoming);
bool migration_reaches(Fixture *f, const char *status);

/* Keep snapshots in the file at @path.  @command is savevm, loadvm or delvm. */
void attach_image(Fixture *f, const char *path, bool format);
void snapshot(Fixture *f, const char *command, unsigned number);

/* All guest memory that has been allocated, from HEAP_BASE on */
GBytes *read_heap(Fixture *f);

/* Take adapter number @index, from 0, to @stage. */
void attach_adapter(Fixture *f, Hca *hca, unsigned index, Stage stage);

/* Advance the virtual clock, which drives the subnet and otherwise stands. */
void step_clock(Fixture *f, int64_t ns);

/* Advance the clock by 10 s, which lets the subnet finish its work. */
void settle(Fixture *f);

/* Allocate a zeroed page of guest memory. */
uint64_t new_page(Fixture *f);

/* Create an empty file; the caller unlinks it and frees the name. */
char *temp_file(void);

/* Interrupts */

void route_irq(Fixture *f, uint32_t source);

/*
 * Accept all pending interrupts.  If @source is among those accepted so far,
 * consume it and return true.
 */
bool take_irq(Fixture *f, uint32_t source);

/* The name of take_irq() in release 0.1 */
bool irq_fired(Fixture *f, uint32_t source);

/* Check that @eq has interrupted and holds exactly one entry; return it. */
HcaEvent expect_event(Fixture *f, HcaEq *eq);
void assert_no_event(Fixture *f, HcaEq *eq);

/* QMP.  The caller owns what is returned. */

QDict *query_adapter(Fixture *f, unsigned index);
QDict *query_qp(Fixture *f, const HcaQp *qp);
QDict *query_cq(Fixture *f, const HcaCq *cq);

/* Like qdict_get_int(), but also for numbers of 2^63 and more */
uint64_t member_u64(const QDict *dict, const char *key);

/* A member of the first adapter's EhcaResourceCounts. */
int64_t resource_count(Fixture *f, const char *name);
void assert_no_resources(Fixture *f);

/* Pull or plug a cable of the only adapter; set_link() also does settle(). */
void set_cable(Fixture *f, unsigned port, bool up);
void set_link(Fixture *f, unsigned port, bool up);

/*
 * Inject @event for the @subject ("qp", "cq" or "port") that has @number.
 * @subject is NULL for an event that has none.
 */
void inject(Fixture *f, const char *event, const char *subject,
            uint32_t number);

/* Check that a command, in JSON, fails with a message that has @words. */
void assert_qmp_error(Fixture *f, const char *words, const char *command, ...)
    G_GNUC_PRINTF(3, 4);

/*
 * What a port of the only adapter has counted since start_counting().  Names
 * are like "sent/rc-ack", "sent/rc-ack/bytes", "received/nak/rnr",
 * "drops/qkey", "resends" and "timeouts".
 */
void start_counting(Fixture *f);
uint64_t counted(Fixture *f, unsigned port, const char *name);

#define assert_counted(f, port, name, count) \
    g_assert_cmpuint(counted(f, port, name), ==, count)

/* Statuses and the log */

#define assert_status(call, expected) \
    check_status(G_STRLOC, #call, call, expected)
#define assert_ok(call) check_status(G_STRLOC, #call, call, H_SUCCESS)

/* assert_status(), and check that the call is logged and changes no count. */
#define assert_refused(f, call, expected)                       \
    do {                                                        \
        QDict *before_ = query_adapter(f, 0);                   \
                                                                \
        check_status(G_STRLOC, #call, call, expected);          \
        check_refusal(G_STRLOC, f, before_);                    \
    } while (0)

void check_status(const char *where, const char *call, int got, int expected);
void check_refusal(const char *where, Fixture *f, QDict *before);

/* What QEMU has logged since the last call; the caller frees it. */
char *take_log(Fixture *f);

/* Take the log, and check that it has @words. */
void assert_logged(Fixture *f, const char *words);
void assert_contains(const char *text, const char *words);

#endif
