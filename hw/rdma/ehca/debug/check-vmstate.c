/*
 * Saving and loading the checker's memory: stacks, and what has been freed
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"
#include "migration/qemu-file-types.h"

static bool stack_valid(void *opaque, int version_id)
{
    EhcaStack *stack = opaque;
    bool valid = stack->depth <= EHCA_STACK_DEPTH;

    stack->depth *= valid;
    return valid;
}

const VMStateDescription vmstate_ehca_stack = {
    .name = "ehca-stack",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(depth, EhcaStack),
        VMSTATE_VALIDATE("depth", stack_valid),
        {
            .name = "frames",
            .info = &vmstate_info_uint64,
            .offset = offsetof(EhcaStack, frames),
            .num_offset = offsetof(EhcaStack, depth),
            .size = sizeof(uint64_t),
            .flags = VMS_VARRAY_UINT32,
        },
        VMSTATE_END_OF_LIST()
    },
};

static bool grave_valid(void *opaque, int version_id)
{
    return ((EhcaFreedResource *)opaque)->res.kind < EHCA_KINDS;
}

static const VMStateDescription vmstate_grave = {
    .name = "ehca-grave",
    .fields =
        (const VMStateField[]){
            VMSTATE_UINT64(res.handle, EhcaFreedResource),
            VMSTATE_UINT32(res.number, EhcaFreedResource),
            VMSTATE_UINT32(res.kind, EhcaFreedResource),
            VMSTATE_VALIDATE("kind", grave_valid),
            VMSTATE_STRUCT(res.allocated, EhcaFreedResource, 0,
                           vmstate_ehca_stack, EhcaStack),
            VMSTATE_UINT32_ARRAY(keys, EhcaFreedResource, 2),
            VMSTATE_STRUCT(freed, EhcaFreedResource, 0, vmstate_ehca_stack,
                           EhcaStack),
            VMSTATE_END_OF_LIST() },
};

static int put_graves(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    EhcaChecker *checker = opaque;
    int ret = 0;

    qemu_put_be64(f, checker->buried);
    for (unsigned i = 0; !ret && i < MIN(checker->buried, EHCA_FREED_RESOURCES);
         i++) {
        ret = vmstate_save_state(f, &vmstate_grave, &checker->graves[i], NULL);
    }
    return ret;
}

static int get_graves(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    EhcaChecker *checker = opaque;
    uint64_t buried = qemu_get_be64(f);
    int ret = 0;

    for (unsigned i = 0; !ret && i < MIN(buried, EHCA_FREED_RESOURCES); i++) {
        ret = vmstate_load_state(f, &vmstate_grave, &checker->graves[i], 0);
    }
    checker->buried = ret ? 0 : buried;
    return ret;
}

const VMStateInfo vmstate_info_ehca_graves = {
    .name = "ehca-graves",
    .get = get_graves,
    .put = put_graves,
};
