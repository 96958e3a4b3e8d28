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
#include "migration/register.h"
#include "system/cpu-timers.h"
#include "fabric.h"
#include "machine.h"

/* The machine gives out its lowest interrupt sources first. */
#define MSIS            64
/* What step_migrate() costs */
#define LOAD_STEPS      150
#define BYTES_PER_STEP  8192

struct State {
    Stream stream;
    int64_t time;
    DECLARE_BITMAP(irq_map, MSIS);
    ICSIRQState irqs[MSIS];
};

static SpaprMachineState *spapr;
/* ASan would map and unmap a new stream's buffer for each save. */
static GQueue spare_states;
static bool must_load;

/* The machine's would take most of every input, and ib-umad has no fields. */
static int drop_sections(Object *obj, void *opaque)
{
    static const char *const names[] = {
        "cpu", "cpu_common", "icp/server", "ics", "spapr", "spapr_iommu",
        "spapr_nvram", "spapr_pci", "spapr/rtc", "PCIBUS", "spapr_drc",
        "spapr_drc/physical", "ib-umad",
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

State *state_save(void)
{
    State *state = g_queue_pop_head(&spare_states) ?: g_new0(State, 1);

    stream_save(&state->stream);
    state->time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    g_assert(find_next_bit(spapr->irq_map, spapr->irq_map_nr, MSIS) ==
             spapr->irq_map_nr);
    bitmap_copy(state->irq_map, spapr->irq_map, MSIS);
    memcpy(state->irqs, msis(), sizeof(state->irqs));
    return state;
}

Stream *state_stream(State *state)
{
    return &state->stream;
}

bool state_load(State *state)
{
    ehca_reset(adapter);
    cpus_set_virtual_clock(state->time);
    bitmap_copy(spapr->irq_map, state->irq_map, MSIS);
    memcpy(msis(), state->irqs, sizeof(state->irqs));
    return stream_load(&state->stream);
}

/* A refusal ends the process, so nothing needs a copy to undo the load with. */
WRAP(ib_undo_keep);
void __wrap_ib_undo_keep(void *data, size_t size)
{
    if (!must_load) {
        REAL(ib_undo_keep)(data, size);
    }
}

void state_restore(State *state, const char *what)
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

void state_check_bulk(void)
{
    g_autoptr(State) slow = NULL;
    g_autoptr(State) fast = NULL;

    fields_in_bulk = false;
    slow = state_save();
    fields_in_bulk = true;
    fast = state_save();
    stream_check_same(&slow->stream, &fast->stream, "saving in bulk", NULL);
}

/*
 * A load is meant to change two things.  A link to another process greets its
 * peer again (remote_resume).  A manager sweeps if it needs its map, which is
 * not saved, and so is no longer settled (sm_post_load).
 */
void step_migrate(Input *in)
{
    g_autoptr(State) before = state_save();
    g_autoptr(State) after = NULL;
    unsigned settled = managers_settled(), still_settled;

    state_restore(before, "a state that was reached and saved");
    still_settled = managers_settled();
    managers_set_settled(settled | still_settled);
    after = state_save();
    managers_set_settled(still_settled);
    stream_check_same(&before->stream, &after->stream, "a load", "ib-netdev");
    charge_steps(before->stream.bytes->usage / BYTES_PER_STEP + LOAD_STEPS);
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
