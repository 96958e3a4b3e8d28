/*
 * Recording what a guest does with the machine's adapters, as a qtest script
 *
 * A step is an hcall, a register access, a QMP command, a reset, or one run of
 * the virtual clock's timers.  The clock stands still during a step, as it does
 * under qtest.  The script must first write to memory whatever a step will
 * read, so each step goes to the file after it has finished.
 * docs/specs/formats.rst has the format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/boards.h"
#include "hw/qdev-properties.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/ehca/spapr.h"
#include "hw/rdma/ehca/trace.h"
#include "migration/snapshot.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/timer-watch.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "qom/qom-qobject.h"
#include "system/reset.h"
#include "system/runstate.h"
#include "system/system.h"
#include "debug.h"

#define FORMAT_VERSION 2
#define LAST_LINE "# end"

#define TYPE_EHCA_RECORDER "ehca-recorder"

typedef struct EhcaIrqCount {
    uint32_t source;
    uint64_t count;
} EhcaIrqCount;

static struct {
    IbOutput output;
    GString *text;          /* not yet in the file */
    GHashTable *warnings;   /* that have been given */

    int64_t replay_time;    /* where the script has put the clock */
    /* The last run of timers, if the script does not have it yet; or -1 */
    int64_t timers_time;

    unsigned depth;         /* of steps; more than 1 cannot be replayed */
    int64_t step_time;
    bool step_needed;       /* a run of timers needs a line of its own */
    GArray *irqs;           /* of EhcaIrqCount, in this step */

    bool was_reset;
    ResettableState reset;
    Notifier machine_done;
    Notifier exit;
} recorder;

/* True from when the header is written until a write to the file fails */
bool ehca_hook_dma_wanted;

static void ehca_recorder_flush(void)
{
    ehca_hook_dma_wanted = ib_output_append(&recorder.output,
                                            recorder.text->str,
                                            recorder.text->len);
    g_string_truncate(recorder.text, 0);
}

/* Tell the user, and whoever replays the file, of what it cannot hold. */
static void G_GNUC_PRINTF(1, 2) ehca_recorder_warn(const char *format, ...)
{
    va_list args;
    char *cause;

    if (!recorder.output.is_open) {
        return;
    }
    va_start(args, format);
    cause = g_strdelimit(g_strdup_vprintf(format, args), "\r\n", ' ');
    va_end(args);
    if (g_hash_table_add(recorder.warnings, cause)) {
        warn_report("ehca: the recording may not replay: %s", cause);
        g_string_append_printf(recorder.text, "# warning %s\n", cause);
    }
}

/* Steps */

static void ehca_recorder_move_clock(const char *command, int64_t time)
{
    g_string_append_printf(recorder.text, "%s %" PRId64 "\n", command, time);
    recorder.replay_time = time;
    recorder.timers_time = -1;
}

/*
 * Have the replay run the timers that have run here, and then move its clock to
 * @time without running any other.
 */
static void ehca_recorder_skip_to(int64_t time)
{
    if (recorder.timers_time >= 0) {
        ehca_recorder_move_clock("clock_set", recorder.timers_time);
    }
    if (time > recorder.replay_time) {
        ehca_recorder_move_clock("clock_skip", time);
    }
}

/* Returns false if there is no new step to record. */
static bool ehca_recorder_begin_step(int64_t now)
{
    if (!ehca_hook_dma_wanted) {
        return false;
    }
    if (recorder.depth++) {
        ehca_recorder_warn("another device has accessed an adapter");
        return false;
    }
    trace_ehca_record_step(now);
    qemu_clock_freeze(now);
    recorder.step_time = now;
    recorder.step_needed = false;
    return true;
}

static void ehca_recorder_end_step(void)
{
    if (--recorder.depth) {
        return;
    }
    for (unsigned i = 0; i < recorder.irqs->len; i++) {
        EhcaIrqCount *irq = &g_array_index(recorder.irqs, EhcaIrqCount, i);

        g_string_append_printf(recorder.text, "^ 0x%x %" PRIu64 "\n",
                               irq->source, irq->count);
    }
    g_array_set_size(recorder.irqs, 0);
    ehca_shadow_end_step(recorder.text);
    ehca_recorder_flush();
    qemu_clock_thaw();
}

void ehca_recorder_begin(void)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    if (!ehca_recorder_begin_step(now)) {
        return;
    }
    if (qemu_clock_expired(QEMU_CLOCK_VIRTUAL)) {
        /* This step overtakes a timer that is due. */
        ehca_recorder_skip_to(now);
    } else if (now > recorder.replay_time || recorder.timers_time >= 0) {
        ehca_recorder_move_clock("clock_set", now);
    }
}

/* End the step, which the replay takes by the lines in @format. */
static void G_GNUC_PRINTF(1, 2) ehca_recorder_end(const char *format, ...)
{
    va_list args;

    if (!ehca_hook_dma_wanted) {
        return;
    }
    va_start(args, format);
    g_string_append_vprintf(recorder.text, format, args);
    va_end(args);
    g_string_append_c(recorder.text, '\n');
    ehca_recorder_end_step();
}

static void ehca_recorder_begin_timers(int64_t due, int64_t now)
{
    if (ehca_recorder_begin_step(now) && due < now) {
        ehca_recorder_skip_to(now);
    }
}

/*
 * Timers that have used no memory and raised no interrupt are left to the next
 * clock_set, so that an idle guest adds nothing to the file.
 */
static void ehca_recorder_end_timers(void)
{
    if (!ehca_hook_dma_wanted) {
        return;
    }
    if (recorder.step_needed) {
        ehca_recorder_move_clock("clock_set", recorder.step_time);
    } else {
        recorder.timers_time = recorder.step_time;
    }
    ehca_recorder_end_step();
}

/* What the adapters do in a step */

/* An adapter has an effect; returns false if that is not part of a step. */
static bool ehca_recorder_note_effect(void)
{
    if (!recorder.depth) {
        ehca_recorder_warn("an adapter has used memory or raised an interrupt "
                           "outside any recorded step");
    }
    recorder.step_needed = true;
    return recorder.depth;
}

void ehca_hook_dma(uint64_t address, const void *bytes, size_t length,
                   bool is_write)
{
    /* The monitor's queries read rings outside any step. */
    if ((!is_write && !recorder.depth) || !ehca_recorder_note_effect()) {
        return;
    }
    if (address + length > current_machine->ram_size) {
        ehca_recorder_warn("an adapter has used memory outside the machine's "
                           "initial RAM");
    }
    if (!ehca_shadow_access(recorder.text, address, bytes, length, is_write)) {
        ehca_recorder_warn("a CPU has changed memory while an adapter was "
                           "using it");
    }
}

void ehca_recorder_count_irq(uint32_t source)
{
    EhcaIrqCount first = { source, 1 };

    if (!ehca_recorder_note_effect()) {
        return;
    }
    for (unsigned i = 0; i < recorder.irqs->len; i++) {
        EhcaIrqCount *irq = &g_array_index(recorder.irqs, EhcaIrqCount, i);

        if (irq->source == source) {
            irq->count++;
            return;
        }
    }
    g_array_append_val(recorder.irqs, first);
}

/* The guest's steps */

void ehca_recorder_end_mmio(uint64_t address, unsigned size, uint64_t value,
                            bool is_write)
{
    /* qtest's commands end with a letter for their size. */
    char letter = "bwlq"[ctz32(size)];

    if (is_write) {
        ehca_recorder_end("write%c 0x%" PRIx64 " 0x%" PRIx64, letter, address,
                          value);
    } else {
        ehca_recorder_end("read%c 0x%" PRIx64 "\n= OK 0x%016" PRIx64, letter,
                          address, value);
    }
}

static bool ehca_irq_is_of_adapter(uint32_t source)
{
    for (unsigned i = 0; ehca_adapter(i); i++) {
        if (ehca_eq_of_irq(ehca_adapter(i), source)) {
            return true;
        }
    }
    return false;
}

/* An EQ gets the lowest free source, and a replay has no other device. */
static void ehca_recorder_check_source(const EhcaResource *res)
{
    if (!res || res->kind != EHCA_EQ) {
        return;
    }
    for (uint32_t source = container_of(res, EhcaEq, res)->irq;
         ehca_irq_is_allocated(source); source--) {
        if (!ehca_irq_is_of_adapter(source)) {
            ehca_recorder_warn("another device has taken the interrupt source "
                               "that an EQ would get");
        }
    }
}

void ehca_recorder_end_hcall(const EhcaHcall *call, int64_t status)
{
    g_autoptr(GString) in = g_string_new(NULL), out = g_string_new(NULL);

    if (call->allocates) {
        ehca_recorder_check_source(ehca_lookup_handle(call->s, call->out[4]));
    }
    for (int reg = 4; reg <= 12; reg++) {
        g_string_append_printf(in, " 0x%" PRIx64, call->in[reg]);
        g_string_append_printf(out, " 0x%" PRIx64, call->out[reg]);
    }
    ehca_recorder_end("# %s\nhcall 0x%" PRIx64 "%s\n= OK %" PRId64 "%s",
                      call->name, call->opcode, in->str, status, out->str);
}

/* The monitor's steps */

/*
 * The adapter's ID in a replay.  A QOM path would depend on devices that the
 * replay does not have.
 */
static char *ehca_replay_id(EhcaState *s)
{
    return g_strdup(DEVICE(s)->id) ?: g_strdup_printf("unnamed-%u", s->index);
}

void ehca_recorder_end_qmp(EhcaState *s, const char *command, QDict *arguments)
{
    g_autofree char *adapter = ehca_replay_id(s);
    g_autoptr(GString) json = NULL;

    qdict_put_str(arguments, "adapter", adapter);
    json = qobject_to_json(QOBJECT(arguments));
    ehca_recorder_end("! {\"execute\": \"%s\", \"arguments\": %s}", command,
                      json->str);
    qobject_unref(arguments);
}

void ehca_recorder_cancel(void)
{
    if (ehca_hook_dma_wanted) {
        ehca_recorder_end_step();
    }
}

static EhcaState *ehca_recorder_adapter(const IbDebug *debug)
{
    return (EhcaState *)object_dynamic_cast(OBJECT(debug->owner), TYPE_EHCA);
}

static void ehca_recorder_warn_of_faults(const IbDebug *debug)
{
    ehca_recorder_warn("it leaves out the faults and cables of %s",
                       debug->label);
}

/* A recording holds the ehca-* form of a command, whichever form was sent. */
static void ehca_recorder_end_command(IbDebug *debug, const char *command,
                                      QDict *arguments)
{
    g_autofree char *name = g_strconcat("ehca-", command, NULL);
    EhcaState *s = ehca_recorder_adapter(debug);

    if (s) {
        ehca_recorder_end_qmp(s, name, arguments);
    } else {
        ehca_recorder_warn_of_faults(debug);
        ehca_recorder_cancel();
        qobject_unref(arguments);
    }
}

/* Every adapter resets itself between these two phases. */
static void ehca_recorder_reset_enter(Object *obj, ResetType type)
{
    /* The replay's machine has its own first reset. */
    if (recorder.was_reset) {
        ehca_recorder_begin();
    }
}

static void ehca_recorder_reset_exit(Object *obj, ResetType type)
{
    if (recorder.was_reset) {
        ehca_recorder_end("! {\"execute\": \"system_reset\"}");
        /* A reset loads the firmware into the replay's memory. */
        ehca_shadow_forget();
    }
    recorder.was_reset = true;
}

/* The header */

static bool ehca_property_is_set(Object *obj, const char *name)
{
    g_autofree char *value = object_property_print(obj, name, false, NULL);

    return value && *value;
}

static void ehca_recorder_describe(EhcaState *s)
{
    static const char *const names[] = {
        "model", "ports", "guid", "link", "link2", "timing", "seed", "fault",
        "always-solicit", "always-fence", "full-flush", "max-qp", "max-cq",
        "max-mr", "max-mw", "max-eq", "max-pages", "max-memory", "compat",
        "events", "width", "speed",
    };
    g_autoptr(QDict) properties = qdict_new();
    g_autofree char *id = ehca_replay_id(s);
    g_autoptr(GString) json = NULL;

    qdict_put_str(properties, "id", id);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        qdict_put_obj(properties, names[i],
                      object_property_get_qobject(OBJECT(s), names[i],
                                                  &error_abort));
    }
    /*
     * Only the checker reads WQEs at their doorbell.  Without it, the file
     * lacks those bytes, so the replay must not check either.
     */
    if (s->check == EHCA_CHECK_MODE_OFF) {
        qdict_put_str(properties, "check", "off");
    }
    json = qobject_to_json(QOBJECT(properties));
    g_string_append_printf(recorder.text, "# adapter %s\n", json->str);
    if (ehca_property_is_set(OBJECT(s), "switch") ||
        ehca_property_is_set(OBJECT(s), "netdev") ||
        ehca_property_is_set(OBJECT(s), "netdev2")) {
        ehca_recorder_warn("ehca%u is not on the built-in switch", s->index);
    }
}

/*
 * Besides the adapters, a replay has only the built-in switch, with its default
 * properties.
 */
static void ehca_recorder_check_node(const IbDebug *debug)
{
    static const char *const names[] = {
        "guid", "ports", "managed", "priority", "pkeys",
    };

    if (!ib_debug_is_named(debug, "/machine/ib-switch")) {
        ehca_recorder_warn("it leaves out %s", debug->label);
        return;
    }
    if (debug->faults.count) {
        ehca_recorder_warn_of_faults(debug);
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (qdev_find_global_prop(OBJECT(debug->owner), names[i])) {
            ehca_recorder_warn("it leaves out the built-in switch's '%s'",
                               names[i]);
        }
    }
}

static void ehca_recorder_write_header(Notifier *notifier, void *data)
{
    static const IbCommandWatcher commands = {
        .begin = ehca_recorder_begin,
        .end = ehca_recorder_end_command,
        .cancel = ehca_recorder_cancel,
    };
    static const QEMUTimerWatcher timers = {
        .begin = ehca_recorder_begin_timers,
        .end = ehca_recorder_end_timers,
    };
    const IbDebug *debug;

    g_string_printf(recorder.text,
                    "# ehca-recording %d\n# memory %" PRIu64 "\n",
                    FORMAT_VERSION, (uint64_t)current_machine->ram_size);
    for (unsigned i = 0; ehca_adapter(i); i++) {
        ehca_recorder_describe(ehca_adapter(i));
    }
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        if (!ehca_recorder_adapter(debug)) {
            ehca_recorder_check_node(debug);
        }
    }
    ib_qmp_watch(&commands);
    qemu_timers_watch(&timers);
    ehca_recorder_flush();
}

static void ehca_recorder_write_trailer(Notifier *notifier, void *data)
{
    ehca_recorder_begin();
    ehca_recorder_end(LAST_LINE);
    ehca_hook_dma_wanted = false;
    ib_output_close(&recorder.output);
}

bool ehca_recorder_open(const char *path, Error **errp)
{
    if (recorder.text) {
        error_setg(errp, "'%s' records all adapters already",
                   recorder.output.path);
        return false;
    }
    /* This comes first, since a migration's source may have the same file. */
    if (runstate_check(RUN_STATE_INMIGRATE)) {
        error_setg(errp, "a recording begins with the machine's start, so "
                   "'record' does not go with -incoming");
        return false;
    }
    if (!ib_output_open(&recorder.output, "recording", g_intern_string(path),
                        LAST_LINE "\n", errp)) {
        return false;
    }
    load_snapshot_block("An ehca adapter is recording, and a recording cannot "
                        "hold a snapshot's state");
    recorder.text = g_string_new(NULL);
    recorder.warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                              NULL);
    recorder.timers_time = -1;
    recorder.irqs = g_array_new(false, false, sizeof(EhcaIrqCount));
    qemu_register_resettable(object_new(TYPE_EHCA_RECORDER));
    recorder.machine_done.notify = ehca_recorder_write_header;
    qemu_add_machine_init_done_notifier(&recorder.machine_done);
    recorder.exit.notify = ehca_recorder_write_trailer;
    qemu_add_exit_notifier(&recorder.exit);
    return true;
}

static ResettableState *ehca_recorder_reset_state(Object *obj)
{
    return &recorder.reset;
}

static void ehca_recorder_class_init(ObjectClass *klass, void *data)
{
    ResettableClass *rc = RESETTABLE_CLASS(klass);

    rc->get_state = ehca_recorder_reset_state;
    rc->phases.enter = ehca_recorder_reset_enter;
    rc->phases.exit = ehca_recorder_reset_exit;
}

static const TypeInfo ehca_recorder_types[] = {
    {
        .name = TYPE_EHCA_RECORDER,
        .parent = TYPE_OBJECT,
        .class_init = ehca_recorder_class_init,
        .interfaces = (InterfaceInfo[]) { { TYPE_RESETTABLE_INTERFACE }, { } },
    },
};

DEFINE_TYPES(ehca_recorder_types)
