/*
 * What the saved state of the fabric's devices shares
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_VMSTATE_H
#define HW_RDMA_FABRIC_VMSTATE_H

#include "hw/qdev-core.h"
#include "hw/rdma/ib/vmstate.h"

/* The type and the ID of @device, for messages; the caller frees it. */
static inline char *ib_device_name(void *device)
{
    const char *type = object_get_typename(device), *id = DEVICE(device)->id;

    return id ? g_strdup_printf("%s '%s'", type, id) : g_strdup(type);
}

#endif
