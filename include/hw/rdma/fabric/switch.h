/*
 * A switch: a node with forwarding tables
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SWITCH_H
#define HW_RDMA_FABRIC_SWITCH_H

#include "hw/rdma/ib/core/port.h"

#define IB_SWITCH_LIDS  4096
#define IB_SWITCH_MLIDS 1024

/*
 * A multicast LID with no ports of its own uses those of this one, the last.
 * That is this switch's addition to the specification: a manager that leaves
 * the entry empty sees a plain switch.
 */
#define IB_SWITCH_FLOOD_LID (IB_LID_MULTICAST + IB_SWITCH_MLIDS - 1)

typedef struct IbSwitch {
    IbNode node;

    /* As in SwitchInfo */
    uint16_t linear_top;
    uint8_t multicast_primary;
    uint8_t multicast_other;
    uint8_t life_time;
    bool port_changed;

    uint8_t linear[IB_SWITCH_LIDS];
    uint64_t multicast[IB_SWITCH_MLIDS];
} IbSwitch;

/* Destroy the switch with ib_node_destroy(). */
void ib_switch_init(IbSwitch *sw, uint64_t guid, uint8_t port_count);

extern const VMStateDescription vmstate_ib_switch;

#endif
