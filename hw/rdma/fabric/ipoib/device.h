/*
 * The ib-gateway device's state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_IPOIB_DEVICE_H
#define HW_RDMA_FABRIC_IPOIB_DEVICE_H

#include "hw/rdma/fabric/gateway/nic.h"
#include "gateway.h"

#define TYPE_IB_GATEWAY "ib-gateway"
OBJECT_DECLARE_SIMPLE_TYPE(IbGatewayDevice, IB_GATEWAY)

struct IbGatewayDevice {
    IbNic parent_obj;

    uint16_t mtu;
    IbGateway gw;
};

extern const VMStateDescription vmstate_ib_gateway_device;

#endif
