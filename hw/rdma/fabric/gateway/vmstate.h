/*
 * How a gateway's queue is saved
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_GATEWAY_VMSTATE_H
#define HW_RDMA_FABRIC_GATEWAY_VMSTATE_H

#include "migration/vmstate.h"
#include "common.h"

extern const VMStateInfo vmstate_info_ib_gateway_queue;

/* A saved frame has from ETH_HLEN to @most bytes. */
#define VMSTATE_IB_GATEWAY_QUEUE(field, state, most) {                  \
    .name = #field,                                                     \
    .info = &vmstate_info_ib_gateway_queue,                             \
    .size = (most),                                                     \
    .flags = VMS_SINGLE,                                                \
    .offset = vmstate_offset_value(state, field, IbGatewayQueue),       \
}

#endif
