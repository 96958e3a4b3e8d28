/*
 * What an adapter's ports are cabled to
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_ATTACH_H
#define HW_RDMA_FABRIC_ATTACH_H

#include "hw/qdev-core.h"
#include "hw/rdma/ib/port.h"

#define TYPE_IB_SWITCH "ib-switch"
OBJECT_DECLARE_SIMPLE_TYPE(IbSwitchDevice, IB_SWITCH)

/* Embedded in an adapter, which need not know what it holds */
typedef struct IbAttachment {
    IbNode *node;
    IbSwitchDevice *chosen;
} IbAttachment;

/* For the adapter's list of properties */
#define DEFINE_IB_ATTACHMENT_PROPERTIES(state, field) \
    DEFINE_PROP_LINK("switch", state, field.chosen, TYPE_IB_SWITCH, \
                     IbSwitchDevice *)

/*
 * Cable every port of @node, as the last step of realizing @owner.  Adapters
 * that name no switch share one built-in managed switch.  On failure nothing
 * is cabled.
 */
bool ib_attach(IbAttachment *attachment, DeviceState *owner, IbNode *node,
               Error **errp);

#endif
