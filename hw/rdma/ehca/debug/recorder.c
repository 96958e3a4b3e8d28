/*
 * Recording what a guest does with the machine's adapters, as a qtest script
 *
 * The script must first write to memory whatever an operation will read, so
 * each operation is written to the file after it has finished.  A shadow copy
 * of the replay's memory avoids writing bytes that are there already.
 * docs/recording.rst has the format.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/boards.h"
#include "hw/rdma/debug/qmp.h"
#include "qapi/error.h"
#include "qemu/bitmap.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "qobject/qdict.h"
#include "qobject/qjson.h"
#include "qobject/qnum.h"
#include "qom/qom-qobject.h"
#include "system/system.h"
#include "debug.h"

#define FORMAT_VERSION 1

typedef struct ShadowPage {
    uint64_t address;
    uint8_t data[EHCA_PAGE_SIZE];
    DECLARE_BITMAP(known, EHCA_PAGE_SIZE);
    DECLARE_BITMAP(written, EHCA_PAGE_SIZE);    /* by this operation */
} ShadowPage;

static struct {
    char *path;
    int fd;
    GHashTable *shadow;
    GPtrArray *written;     /* pages, in the order of their first store */
    GString *text;
    int64_t time;           /* of the replay's clock */
    Notifier machine_done;
    Notifier exit;
} recorder;

/* True from when the header is written until a write to the file fails */
bool ehca_hook_dma_wanted;

static void ehca_recorder_flush(void)
{
    if (qemu_write_full(recorder.fd, recorder.text->str, recorder.text->len) !=
        recorder.text->len) {
        error_report("ehca: the recording stops, since '%s' cannot be written: "
                     "%s", recorder.path, strerror(errno));
        ehca_hook_dma_wanted = false;
    }
    g_string_truncate(recorder.text, 0);
}

static ShadowPage *ehca_shadow_page(uint64_t address)
{
    ShadowPage *page;

    address = ROUND_DOWN(address, EHCA_PAGE_SIZE);
    page = g_hash_table_lookup(recorder.shadow, &address);
    if (!page) {
        page = g_new0(ShadowPage, 1);
        page->address = address;
        g_hash_table_add(recorder.shadow, page);
    }
    return page;
}

static void ehca_recorder_note_read(ShadowPage *page, size_t at,
                                    const uint8_t *data, size_t length)
{
    size_t first = length, last = 0;

    for (size_t i = 0; i < length; i++) {
        if (!test_bit(at + i, page->known) || page->data[at + i] != data[i]) {
            first = MIN(first, i);
            last = i;
        }
    }
    if (first < length) {
        g_string_append_printf(recorder.text, "write 0x%" PRIx64 " %zu 0x",
                               page->address + at + first, last + 1 - first);
        qemu_hexdump_line(recorder.text, data + first, last + 1 - first, 0, 0);
        g_string_append_c(recorder.text, '\n');
    }
}

void ehca_hook_dma(uint64_t address, const void *bytes, size_t length,
                   bool is_write)
{
    const uint8_t *data = bytes;

    while (length) {
        ShadowPage *page = ehca_shadow_page(address);
        size_t at = address - page->address;
        size_t part = MIN(length, EHCA_PAGE_SIZE - at);

        if (!is_write) {
            ehca_recorder_note_read(page, at, data, part);
        } else {
            if (bitmap_empty(page->written, EHCA_PAGE_SIZE)) {
                g_ptr_array_add(recorder.written, page);
            }
            bitmap_set(page->written, at, part);
        }
        memcpy(page->data + at, data, part);
        bitmap_set(page->known, at, part);
        address += part;
        data += part;
        length -= part;
    }
}

static void ehca_recorder_expect_stores(void)
{
    for (unsigned i = 0; i < recorder.written->len; i++) {
        ShadowPage *page = g_ptr_array_index(recorder.written, i);
        size_t at, end = 0;

        while ((at = find_next_bit(page->written, EHCA_PAGE_SIZE, end)) <
               EHCA_PAGE_SIZE) {
            end = find_next_zero_bit(page->written, EHCA_PAGE_SIZE, at);
            g_string_append_printf(recorder.text,
                                   "read 0x%" PRIx64 " %zu\n= OK 0x",
                                   page->address + at, end - at);
            qemu_hexdump_line(recorder.text, page->data + at, end - at, 0, 0);
            g_string_append_c(recorder.text, '\n');
        }
        bitmap_zero(page->written, EHCA_PAGE_SIZE);
    }
    g_ptr_array_set_size(recorder.written, 0);
}

/*
 * Any DMA since the last operation came from a timer, so advance the replay's
 * clock and check those stores first.
 */
void ehca_hook_access(void)
{
    int64_t now;

    if (!ehca_hook_dma_wanted) {
        return;
    }
    now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    if (now > recorder.time) {
        g_string_append_printf(recorder.text, "clock_set %" PRId64 "\n", now);
        recorder.time = now;
    }
    ehca_recorder_expect_stores();
}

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
    ehca_recorder_expect_stores();
    ehca_recorder_flush();
}

void ehca_hook_mmio_done(uint64_t address, unsigned size, uint64_t value,
                         bool is_write)
{
    /* qtest's commands end with a letter for their size. */
    char letter = "bwlq"[ctz32(size)];

    if (!ehca_hook_dma_wanted) {
        return;
    }
    if (is_write) {
        ehca_recorder_end("write%c 0x%" PRIx64 " 0x%" PRIx64, letter, address,
                          value);
    } else {
        ehca_recorder_end("read%c 0x%" PRIx64 "\n= OK 0x%016" PRIx64, letter,
                          address, value);
    }
}

void ehca_hook_hcall_done(const EhcaHcall *call, int64_t status)
{
    g_autoptr(GString) in = NULL, out = NULL;

    if (!ehca_hook_dma_wanted) {
        return;
    }
    in = g_string_new(NULL);
    out = g_string_new(NULL);
    for (int reg = 4; reg <= 12; reg++) {
        g_string_append_printf(in, " 0x%" PRIx64, call->in[reg]);
        g_string_append_printf(out, " 0x%" PRIx64, call->out[reg]);
    }
    ehca_recorder_end("# %s\nhcall 0x%" PRIx64 "%s\n= OK %" PRId64 "%s",
                      call->name, call->opcode, in->str, status, out->str);
}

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

static EhcaState *ehca_recorder_adapter(const IbDebug *debug)
{
    return (EhcaState *)object_dynamic_cast(OBJECT(debug->owner), TYPE_EHCA);
}

static void ehca_recorder_warn_of(const IbDebug *debug)
{
    warn_report(
        "%s: the recording leaves out this node's faults and cables, so "
        "it may not replay",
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
        ehca_recorder_warn_of(debug);
        qobject_unref(arguments);
    }
}

/* A reset reloads the firmware, so the shadow of memory is no longer valid. */
void ehca_recorder_reset(void)
{
    if (ehca_hook_dma_wanted && recorder.time) {
        ehca_hook_access();
        ehca_recorder_end("! {\"execute\": \"system_reset\"}");
        g_hash_table_remove_all(recorder.shadow);
    }
}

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
        "max-mr", "max-mw", "max-eq", "max-pages", "compat", "events", "width",
        "speed",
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
     * Omit the default, so that a replayer without max-memory can take most
     * scripts.
     */
    if (s->max_memory != EHCA_DEFAULT_MEMORY) {
        qdict_put(properties, "max-memory", qnum_from_uint(s->max_memory));
    }
    json = qobject_to_json(QOBJECT(properties));
    g_string_append_printf(recorder.text, "# adapter %s\n", json->str);
    if (ehca_property_is_set(OBJECT(s), "switch") ||
        ehca_property_is_set(OBJECT(s), "netdev") ||
        ehca_property_is_set(OBJECT(s), "netdev2")) {
        warn_report("ehca%u is not on the built-in switch, so the recording "
                    "will not replay: it leaves out the fabric", s->index);
    }
}

static void ehca_recorder_write_header(Notifier *notifier, void *data)
{
    static const IbCommandWatcher watcher = {
        .begin = ehca_hook_access,
        .end = ehca_recorder_end_command,
    };
    const IbDebug *debug;

    g_string_printf(recorder.text,
                    "# ehca-recording %d\n# memory %" PRIu64 "\n",
                    FORMAT_VERSION, (uint64_t)current_machine->ram_size);
    for (unsigned i = 0; ehca_adapter(i); i++) {
        ehca_recorder_describe(ehca_adapter(i));
    }
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        if (debug->faults.count && !ehca_recorder_adapter(debug)) {
            ehca_recorder_warn_of(debug);
        }
    }
    ib_qmp_watch(&watcher);
    ehca_hook_dma_wanted = true;
    ehca_recorder_flush();
}

static void ehca_recorder_write_trailer(Notifier *notifier, void *data)
{
    ehca_hook_access();
    ehca_recorder_end("# end");
}

bool ehca_recorder_open(const char *path, Error **errp)
{
    if (recorder.path) {
        error_setg(errp, "'%s' records all adapters already", recorder.path);
        return false;
    }
    recorder.fd = qemu_create(path, O_WRONLY | O_TRUNC, 0666, errp);
    if (recorder.fd < 0) {
        return false;
    }
    recorder.path = g_strdup(path);
    recorder.shadow = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                            NULL);
    recorder.written = g_ptr_array_new();
    recorder.text = g_string_new(NULL);
    recorder.machine_done.notify = ehca_recorder_write_header;
    qemu_add_machine_init_done_notifier(&recorder.machine_done);
    recorder.exit.notify = ehca_recorder_write_trailer;
    qemu_add_exit_notifier(&recorder.exit);
    return true;
}
