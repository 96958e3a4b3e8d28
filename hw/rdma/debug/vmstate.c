/*
 * The saved state of a node's faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "hw/rdma/debug/debug.h"
#include "hw/rdma/ib/vmstate.h"

/* A fault travels as its text, so that a load checks it as it does a user's. */
typedef struct IbSavedFault {
    uint16_t length;
    char spec[IB_FAULT_MAX_SPEC + 1];
    uint32_t id;
    uint64_t matches;
    uint64_t hits;
    int64_t trigger;        /* when each timer expires, or -1 */
    int64_t end;
    uint8_t flapped_port;
} IbSavedFault;

/* The faults that a node had before a load */
typedef struct IbFormerFaults {
    IbDebug *debug;
    uint32_t count;
    IbSavedFault faults[];
} IbFormerFaults;

static const VMStateDescription vmstate_ib_fault = {
    .name = "ib-fault",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_BYTES(spec, IbSavedFault, length, IB_FAULT_MAX_SPEC),
        VMSTATE_UINT32(id, IbSavedFault),
        VMSTATE_UINT64(matches, IbSavedFault),
        VMSTATE_UINT64(hits, IbSavedFault),
        VMSTATE_INT64(trigger, IbSavedFault),
        VMSTATE_INT64(end, IbSavedFault),
        VMSTATE_UINT8(flapped_port, IbSavedFault),
        VMSTATE_END_OF_LIST()
    },
};

static IbSavedFault ib_fault_to_saved(IbFault *fault)
{
    IbSavedFault saved = {
        .id = fault->id,
        .matches = fault->matches,
        .hits = fault->hits,
        .trigger = timer_expire_time_ns(&fault->trigger),
        .end = timer_expire_time_ns(&fault->end),
        .flapped_port = fault->flapped_port,
    };

    saved.length = g_strlcpy(saved.spec, fault->spec, sizeof(saved.spec));
    return saved;
}

static bool ib_fault_from_saved(IbDebug *debug, const IbSavedFault *saved)
{
    Error *error = NULL;
    IbFault *fault = ib_fault_create(debug, saved->spec, &error);

    if (!fault) {
        error_report_err(error);
        return false;
    }
    if (saved->flapped_port > debug->node->port_count ||
        (saved->trigger >= 0 && !fault->kind->act)) {
        return false;
    }
    fault->id = saved->id;
    fault->matches = saved->matches;
    fault->hits = saved->hits;
    fault->flapped_port = saved->flapped_port;
    if (saved->trigger >= 0) {
        timer_mod_ns(&fault->trigger, saved->trigger);
    }
    if (saved->end >= 0) {
        timer_mod_ns(&fault->end, saved->end);
    }
    return true;
}

static void ib_faults_save(IbListStream *list, void *opaque)
{
    const IbDebug *debug = opaque;

    for (uint32_t i = 0; i < debug->faults.count; i++) {
        IbSavedFault saved = ib_fault_to_saved(debug->faults.list[i]);

        ib_list_put(list, &saved);
    }
}

static bool ib_fault_load(IbListStream *list, void *debug)
{
    IbSavedFault saved = { };

    return ib_list_get(list, &saved) && ib_fault_from_saved(debug, &saved);
}

static const VMStateDescription vmstate_ib_faults = {
    .name = "ib-faults",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(faults.last_id, IbDebug),
        VMSTATE_IB_LIST("faults", vmstate_ib_fault, ib_faults_save,
                        ib_fault_load),
        VMSTATE_END_OF_LIST()
    },
};

static void ib_faults_undo_load(void *opaque)
{
    const IbFormerFaults *former = opaque;

    ib_faults_discard(former->debug);
    for (uint32_t i = 0; i < former->count; i++) {
        ib_fault_from_saved(former->debug, &former->faults[i]);
    }
}

void ib_debug_prepare_load(IbNode *node)
{
    IbFaults *faults = &node->hooks.debug->faults;
    IbFormerFaults *former = g_malloc(sizeof(*former) +
                                      faults->count * sizeof(IbSavedFault));

    *former = (IbFormerFaults) { node->hooks.debug, faults->count };
    for (uint32_t i = 0; i < faults->count; i++) {
        former->faults[i] = ib_fault_to_saved(faults->list[i]);
    }
    IB_UNDO_KEEP(faults, last_id, last_id);
    ib_undo_call(ib_faults_undo_load, former, g_free);
    ib_faults_discard(node->hooks.debug);
    faults->last_id = 0;
}

static bool ib_faults_needed(void *opaque)
{
    const IbDebug *debug = ((IbNode *)opaque)->hooks.debug;

    return debug && (debug->faults.count || debug->faults.last_id);
}

static bool ib_faults_possible(void *opaque, int version_id)
{
    return ((IbNode *)opaque)->hooks.debug;
}

const VMStateDescription vmstate_ib_node_faults = {
    .name = "ib-node/faults",
    .needed = ib_faults_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_VALIDATE("the node takes faults", ib_faults_possible),
        VMSTATE_STRUCT_POINTER(hooks.debug, IbNode, vmstate_ib_faults, IbDebug),
        VMSTATE_END_OF_LIST()
    },
};
