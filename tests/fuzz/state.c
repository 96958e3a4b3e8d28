/*
 * eHCA fuzzers: saving and loading our devices, and nothing else
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bitmap.h"
#include "hw/ppc/spapr.h"
#include "hw/ppc/xics.h"
#include "hw/rdma/ib/vmstate.h"
#include "migration/global_state.h"
#include "migration/qemu-file.h"
#include "migration/register.h"
#include "migration/savevm.h"
#include "qapi/error.h"
#include "system/cpu-timers.h"
#include "machine.h"

/* QEMU peeks this far for a subsection; a whole stream has its vmdesc there. */
#define STREAM_PADDING  (2 + UINT8_MAX)
/* The machine gives out its lowest interrupt sources first. */
#define MSIS            64

struct State {
    Stream *stream;
    int64_t time;
    DECLARE_BITMAP(irq_map, MSIS);
    ICSIRQState irqs[MSIS];
};

static SpaprMachineState *spapr;
/* ASan would map and unmap a new stream's buffer for each save. */
static GQueue spare_states;
static bool must_load;

/* These would take most of the time of every input. */
static int drop_sections(Object *obj, void *opaque)
{
    static const char *const names[] = {
        "cpu", "cpu_common", "icp/server", "ics", "spapr", "spapr_iommu",
        "spapr_nvram", "spapr_pci", "spapr/rtc", "PCIBUS", "spapr_drc",
        "spapr_drc/physical",
    };

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        unregister_savevm(NULL, names[i], obj);
        if (object_dynamic_cast(obj, TYPE_DEVICE)) {
            unregister_savevm(VMSTATE_IF(obj), names[i], obj);
        }
    }
    return 0;
}

void state_init(void)
{
    spapr = SPAPR_MACHINE(qdev_get_machine());
    object_child_foreach_recursive(object_get_root(), drop_sections, NULL);
    global_state_store();
}

/* Only MSIs come and go. */
static ICSIRQState *msis(void)
{
    return &spapr->ics->irqs[SPAPR_IRQ_MSI - spapr->ics->offset];
}

/* Closing the file would free the stream's bytes. */
static void close_file(QEMUFile *f, Stream *stream)
{
    uint8_t *data = g_steal_pointer(&stream->data);
    size_t capacity = stream->capacity, usage = stream->usage;

    qemu_fclose(f);
    stream->data = data;
    stream->capacity = capacity;
    stream->usage = usage;
}

void stream_replace_end(Stream *stream, size_t from, const void *bytes,
                        size_t size)
{
    stream->offset = stream->usage = from;
    qio_channel_write_all(QIO_CHANNEL(stream), bytes, size, &error_abort);
}

/* memmem() is slow in a stream that is mostly zeros. */
uint8_t *stream_find(const Stream *stream, size_t from, const void *bytes,
                     size_t size)
{
    uint8_t *last = stream->data + stream->usage - size;

    for (uint8_t *at = stream->data + from; at <= last; at++) {
        at = memchr(at, *(const uint8_t *)bytes, last + 1 - at);
        if (!at || !memcmp(at, bytes, size)) {
            return at;
        }
    }
    return NULL;
}

State *state_save(void)
{
    State *state = g_queue_pop_head(&spare_states) ?: g_new0(State, 1);
    Stream *stream = state->stream ?: qio_channel_buffer_new(0);
    QEMUFile *f = qemu_file_new_output(QIO_CHANNEL(stream));

    stream->offset = stream->usage = 0;
    if (qemu_save_device_state(f) || qemu_fflush(f)) {
        fail("the state cannot be saved");
    }
    close_file(f, stream);

    state->stream = stream;
    state->time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    g_assert(find_next_bit(spapr->irq_map, spapr->irq_map_nr, MSIS) ==
             spapr->irq_map_nr);
    bitmap_copy(state->irq_map, spapr->irq_map, MSIS);
    memcpy(state->irqs, msis(), sizeof(state->irqs));
    return state;
}

Stream *state_stream(State *state)
{
    return state->stream;
}

bool state_load(const State *state)
{
    static const uint8_t padding[STREAM_PADDING];
    Stream *stream = state->stream;
    QEMUFile *f = qemu_file_new_input(QIO_CHANNEL(stream));
    int error;

    ehca_reset(adapter);
    cpus_set_virtual_clock(state->time);
    bitmap_copy(spapr->irq_map, state->irq_map, MSIS);
    memcpy(msis(), state->irqs, sizeof(state->irqs));

    stream_replace_end(stream, stream->usage, padding, sizeof(padding));
    stream->offset = STREAM_HEADER;
    error = qemu_load_device_state(f);
    close_file(f, stream);
    stream->usage -= sizeof(padding);
    return !error;
}

/* A refusal ends the process, so nothing needs a copy to undo the load with. */
WRAP(ib_undo_keep);
void __wrap_ib_undo_keep(void *data, size_t size)
{
    if (!must_load) {
        __real_ib_undo_keep(data, size);
    }
}

void state_restore(const State *state, const char *what)
{
    must_load = true;
    if (!state_load(state)) {
        fail("%s does not load", what);
    }
    must_load = false;
}

void state_free(State *state)
{
    g_queue_push_head(&spare_states, state);
}

void forget_irqs(void)
{
    bitmap_zero(spapr->irq_map, spapr->irq_map_nr);
    memset(msis(), 0, sizeof_field(State, irqs));
}

void step_migrate(Input *in)
{
    g_autoptr(State) state = state_save();

    state_restore(state, "a state that was reached and saved");
}

void step_reset(Input *in)
{
    ehca_reset(adapter);
    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        g_assert_cmpuint(adapter->tables[kind].count, ==, 0);
    }
    g_assert_cmpuint(adapter->pages, ==, 0);
    g_assert_cmpuint(adapter->hca.member_count, ==, 0);
    g_assert_cmpuint(adapter->hca.node.egress.count, ==, 0);
    /* QEMU asserts this when the machine is reset. */
    g_assert(bitmap_empty(spapr->irq_map, spapr->irq_map_nr));
}
