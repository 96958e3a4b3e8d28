/*
 * The ib-switch device's state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SWITCH_INTERNAL_H
#define HW_RDMA_FABRIC_SWITCH_INTERNAL_H

#include "hw/rdma/fabric/device.h"
#include "hw/rdma/fabric/sm.h"
#include "hw/rdma/fabric/switch.h"

struct IbSwitchDevice {
    DeviceState parent_obj;

    uint64_t guid;
    uint8_t ports;
    bool managed;
    uint8_t priority;
    char *pkeys;
    IbDebugOptions debug;
    IbSwitch sw;
    IbSm sm;
};

extern const VMStateDescription vmstate_ib_switch_device;

#endif
