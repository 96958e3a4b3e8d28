/*
 * The base of the gateway devices: one port on a switch, and one netdev
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_GATEWAY_NIC_H
#define HW_RDMA_FABRIC_GATEWAY_NIC_H

#include "hw/rdma/fabric/attach.h"
#include "net/net.h"

#define TYPE_IB_NIC "ib-nic"
OBJECT_DECLARE_TYPE(IbNic, IbNicClass, IB_NIC)

struct IbNic {
    DeviceState parent_obj;

    uint64_t guid;
    NICConf conf;
    IbAttachment attachment;
    NICState *nic;
};

struct IbNicClass {
    DeviceClass parent_class;

    /* Check the properties and make the node, with the GUID in @nic. */
    IbNode *(*create)(IbNic *nic, Error **errp);
    /* Undo create() for a node that could not be cabled. */
    void (*destroy)(IbNic *nic);

    /* Call ib_nic_room() when this becomes true. */
    bool (*has_room)(IbNic *nic);
    void (*receive)(IbNic *nic, const uint8_t *frame, size_t size);
    void (*resume)(IbNic *nic);
};

/* Always consumes the frame.  After false, send no more until resume(). */
bool ib_nic_send(IbNic *nic, const uint8_t *frame, size_t size);
void ib_nic_room(IbNic *nic);

#endif
