/*
 * What the saved state of the fabric's devices shares
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_VMSTATE_H
#define HW_RDMA_FABRIC_VMSTATE_H

#include "hw/qdev-core.h"
#include "hw/rdma/ib/sealed.h"

/* The type and the ID of @device, for messages; the caller frees it. */
static inline char *ib_device_name(void *device)
{
    const char *type = object_get_typename(device), *id = DEVICE(device)->id;

    return id ? g_strdup_printf("%s '%s'", type, id) : g_strdup(type);
}

static inline int ib_put_nothing(QEMUFile *f, void *opaque, size_t size,
                                 const VMStateField *field, JSONWriter *vmdesc)
{
    return 0;
}

/*
 * A field of no bytes, whose @get runs once the fields before it are loaded.
 * Use it in place of VMSTATE_VALIDATE where a refusal must also be reported or
 * cleaned up: QEMU calls no post_load after a failure, and a machine can be
 * continued after one.
 */
#define VMSTATE_IB_LOAD_STEP(name_, get) {                              \
    .name = name_,                                                      \
    .info = &(const VMStateInfo) { name_, get, ib_put_nothing },        \
    .flags = VMS_SINGLE,                                                \
}

#endif
