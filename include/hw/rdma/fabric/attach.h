/*
 * What an adapter's ports are cabled to
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_ATTACH_H
#define HW_RDMA_FABRIC_ATTACH_H

#include "hw/qdev-core.h"
#include "hw/rdma/ib/port.h"

/* Embedded in an adapter, which need not know what it holds */
typedef struct IbAttachment {
    IbNode *node;
} IbAttachment;

/*
 * Cable every port of @node, as the last step of realizing @owner.  Adapters
 * share one built-in managed switch.  On failure nothing is cabled.
 */
bool ib_attach(IbAttachment *attachment, DeviceState *owner, IbNode *node,
               Error **errp);

#endif
