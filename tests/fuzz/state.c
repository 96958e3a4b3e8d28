/*
 * eHCA fuzzers: saving and loading our devices, and nothing else
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bitmap.h"
#include "hw/ppc/spapr.h"
#include "hw/ppc/xics.h"
#include "io/channel-buffer.h"
#include "migration/global_state.h"
#include "migration/qemu-file.h"
#include "migration/register.h"
#include "migration/savevm.h"
#include "system/cpu-timers.h"
#include "machine.h"

/* The magic number and the version */
#define STREAM_HEADER   8
/* QEMU peeks this far for a subsection; a whole stream has its vmdesc there. */
#define STREAM_PADDING  (2 + UINT8_MAX)

struct State {
    GByteArray *stream;
    int64_t time;
    unsigned long *irq_map;
    ICSIRQState *irqs;
};

static SpaprMachineState *spapr;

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

static size_t irq_bytes(void)
{
    return spapr->ics->nr_irqs * sizeof(ICSIRQState);
}

State *state_save(void)
{
    static size_t capacity;
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(capacity);
    g_autoptr(QEMUFile) f = qemu_file_new_output(QIO_CHANNEL(buffer));
    State *state = g_new(State, 1);

    if (qemu_save_device_state(f) || qemu_fflush(f)) {
        fail("the state cannot be saved");
    }
    capacity = buffer->usage;
    *state = (State) {
        .stream = g_byte_array_new(),
        .time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL),
        .irq_map = bitmap_new(spapr->irq_map_nr),
        .irqs = g_memdup2(spapr->ics->irqs, irq_bytes()),
    };
    g_byte_array_append(state->stream, buffer->data + STREAM_HEADER,
                        buffer->usage - STREAM_HEADER);
    bitmap_copy(state->irq_map, spapr->irq_map, spapr->irq_map_nr);
    return state;
}

GByteArray *state_stream(State *state)
{
    return state->stream;
}

bool state_load(const State *state)
{
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(0);
    g_autoptr(QEMUFile) f = qemu_file_new_input(QIO_CHANNEL(buffer));

    buffer->capacity = buffer->usage = state->stream->len + STREAM_PADDING;
    buffer->data = g_malloc0(buffer->usage);
    memcpy(buffer->data, state->stream->data, state->stream->len);

    ehca_reset(adapter);
    cpus_set_virtual_clock(state->time);
    bitmap_copy(spapr->irq_map, state->irq_map, spapr->irq_map_nr);
    memcpy(spapr->ics->irqs, state->irqs, irq_bytes());
    return !qemu_load_device_state(f);
}

void state_free(State *state)
{
    g_byte_array_unref(state->stream);
    g_free(state->irq_map);
    g_free(state->irqs);
    g_free(state);
}

void forget_irqs(void)
{
    bitmap_zero(spapr->irq_map, spapr->irq_map_nr);
    memset(spapr->ics->irqs, 0, irq_bytes());
}

void step_migrate(Input *in)
{
    g_autoptr(State) state = state_save();

    if (!state_load(state)) {
        fail("a state that was reached and saved does not load");
    }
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
