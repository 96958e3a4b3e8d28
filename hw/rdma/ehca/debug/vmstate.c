/*
 * Saving and loading the checker's memory: stacks, and what has been freed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "migration/qemu-file-types.h"
#include "debug.h"

static bool stack_valid(void *opaque, int version_id)
{
    IbStack *stack = opaque;
    bool valid = stack->depth <= IB_STACK_DEPTH;

    stack->depth *= valid;
    return valid;
}

const VMStateDescription vmstate_ehca_stack = {
    .name = "ehca-stack",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(depth, IbStack),
        VMSTATE_VALIDATE("depth", stack_valid),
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

static bool ehca_freed_valid(void *opaque, int version_id)
{
    return ((EhcaFreedResource *)opaque)->res.kind < EHCA_KINDS;
}

static const VMStateDescription vmstate_freed = {
    .name = "ehca-freed",
    .fields =
        (const VMStateField[]){
            VMSTATE_UINT64(res.handle, EhcaFreedResource),
            VMSTATE_UINT32(res.number, EhcaFreedResource),
            VMSTATE_UINT32(res.kind, EhcaFreedResource),
            VMSTATE_VALIDATE("kind", ehca_freed_valid),
            VMSTATE_STRUCT(res.allocated, EhcaFreedResource, 0,
                           vmstate_ehca_stack, IbStack),
            VMSTATE_UINT32_ARRAY(keys, EhcaFreedResource, 2),
            VMSTATE_STRUCT(freed, EhcaFreedResource, 0, vmstate_ehca_stack,
                           IbStack),
            VMSTATE_END_OF_LIST() },
};

static int ehca_freed_put(QEMUFile *f, void *opaque, size_t size,
                          const VMStateField *field, JSONWriter *vmdesc)
{
    EhcaDebug *debug = ((EhcaState *)opaque)->debug;
    int ret = 0;

    qemu_put_be64(f, debug->free_count);
    for (unsigned i = 0;
         !ret && i < MIN(debug->free_count, EHCA_FREED_RESOURCES); i++) {
        ret = vmstate_save_state(f, &vmstate_freed, &debug->freed[i], NULL);
    }
    return ret;
}

static int ehca_freed_get(QEMUFile *f, void *opaque, size_t size,
                          const VMStateField *field)
{
    EhcaDebug *debug = ((EhcaState *)opaque)->debug;
    uint64_t count = qemu_get_be64(f);
    int ret = 0;

    for (unsigned i = 0; !ret && i < MIN(count, EHCA_FREED_RESOURCES); i++) {
        ret = vmstate_load_state(f, &vmstate_freed, &debug->freed[i], 0);
        debug->freed[i].res.freed = true;
    }
    debug->free_count = ret ? 0 : count;
    return ret;
}

const VMStateInfo vmstate_info_ehca_freed = {
    .name = "ehca-freed",
    .get = ehca_freed_get,
    .put = ehca_freed_put,
};

static int ehca_faults_put(QEMUFile *f, void *opaque, size_t size,
                           const VMStateField *field, JSONWriter *vmdesc)
{
    return vmstate_info_ib_faults.put(f, ehca_ib_debug(opaque), size, field,
                                      vmdesc);
}

static int ehca_faults_get(QEMUFile *f, void *opaque, size_t size,
                           const VMStateField *field)
{
    return vmstate_info_ib_faults.get(f, ehca_ib_debug(opaque), size, field);
}

const VMStateInfo vmstate_info_ehca_faults = {
    .name = "ehca-faults",
    .get = ehca_faults_get,
    .put = ehca_faults_put,
};
