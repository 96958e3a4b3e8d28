/*
 * What a device does to give its node the debugging tools
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_HOOKS_H
#define HW_RDMA_DEBUG_HOOKS_H

#include "hw/rdma/ib/core/port.h"

typedef struct IbDebugOps IbDebugOps;

typedef struct IbDebugOptions {
    const IbDebugOps *ops;  /* NULL unless the device has tools of its own */
    char *capture;
    char *faults;
    uint64_t seed;
} IbDebugOptions;

#define DEFINE_IB_DEBUG_PROPERTIES(state, field) \
    DEFINE_PROP_STRING("capture", state, field.capture), \
    DEFINE_PROP_STRING("fault", state, field.faults), \
    DEFINE_PROP_UINT64("seed", state, field.seed, 0)

/*
 * Arm the faults, start the capture, and list the node for QMP.  This cannot be
 * undone, so nothing after it may fail.  @options must last as long as @owner.
 */
bool ib_debug_attach(IbNode *node, DeviceState *owner,
                     const IbDebugOptions *options, Error **errp);

/* Discard a node's faults, which its subsection may then load. */
void ib_debug_prepare_load(IbNode *node);
extern const VMStateDescription vmstate_ib_node_faults;

#endif
