/*
 * The checker's saved state: stacks, and the freed resources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/vmstate.h"
#include "debug.h"

static bool ehca_stack_is_valid(void *opaque, int version_id)
{
    return ((IbStack *)opaque)->depth <= IB_STACK_DEPTH;
}

const VMStateDescription vmstate_ehca_stack = {
    .name = "ehca-stack",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(depth, IbStack),
        VMSTATE_VALIDATE("depth", ehca_stack_is_valid),
        {
            .name = "frames",
            .info = &vmstate_info_uint64,
            .offset = offsetof(IbStack, frames),
            .num_offset = offsetof(IbStack, depth),
            .size = sizeof(uint64_t),
            .flags = VMS_VARRAY_UINT32,
        },
        VMSTATE_END_OF_LIST()
    },
};

typedef struct EhcaSavedFree {
    uint8_t kind;
    EhcaFreedResource entry;
} EhcaSavedFree;

static const VMStateDescription vmstate_ehca_freed_resource = {
    .name = "ehca-freed-resource",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(entry.res.handle, EhcaSavedFree),
        VMSTATE_UINT32(entry.res.number, EhcaSavedFree),
        VMSTATE_UINT8(kind, EhcaSavedFree),
        VMSTATE_STRUCT(entry.res.allocated, EhcaSavedFree, 0,
                       vmstate_ehca_stack, IbStack),
        VMSTATE_UINT32_ARRAY(entry.keys, EhcaSavedFree, 2),
        VMSTATE_STRUCT(entry.freed, EhcaSavedFree, 0, vmstate_ehca_stack,
                       IbStack),
        VMSTATE_END_OF_LIST()
    },
};

static unsigned ehca_freed_entries(const EhcaDebug *debug)
{
    return MIN(debug->free_count, EHCA_FREED_RESOURCES);
}

static void ehca_freed_save(IbListStream *list, void *opaque)
{
    const EhcaDebug *debug = opaque;

    for (unsigned i = 0; i < ehca_freed_entries(debug); i++) {
        EhcaSavedFree saved = { debug->freed[i].res.kind, debug->freed[i] };

        ib_list_put(list, &saved);
    }
}

static bool ehca_freed_load(IbListStream *list, void *opaque)
{
    EhcaDebug *debug = opaque;
    EhcaSavedFree saved = { .entry.res.freed = true };

    if (list->count == ehca_freed_entries(debug) ||
        !ib_list_get(list, &saved) || saved.kind >= EHCA_KINDS) {
        return false;
    }
    saved.entry.res.kind = saved.kind;
    debug->freed[list->count] = saved.entry;
    return true;
}

static bool ehca_freed_needed(void *opaque)
{
    return ((EhcaDebug *)opaque)->free_count;
}

/* A list that is shorter than its count must not revive old entries. */
static int ehca_freed_pre_load(void *opaque)
{
    EhcaDebug *debug = opaque;

    memset(debug->freed, 0, sizeof(*debug->freed) * EHCA_FREED_RESOURCES);
    return 0;
}

static const VMStateDescription vmstate_ehca_freed = {
    .name = "ehca-checker/freed",
    .needed = ehca_freed_needed,
    .pre_load = ehca_freed_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(free_count, EhcaDebug),
        VMSTATE_IB_LIST("freed-resources", vmstate_ehca_freed_resource,
                        ehca_freed_save, ehca_freed_load),
        VMSTATE_END_OF_LIST()
    },
};

static int ehca_checker_pre_load(void *opaque)
{
    EhcaDebug *debug = opaque;

    debug->free_count = 0;
    IB_UNDO_KEEP(debug, free_count, free_count);
    return 0;
}

const VMStateDescription vmstate_ehca_checker = {
    .name = "ehca-checker",
    .pre_load = ehca_checker_pre_load,
    .fields = (const VMStateField[]) {
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ehca_freed,
        NULL
    },
};
