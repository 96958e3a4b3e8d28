/*
 * The saved state of a gateway's queue
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_GATEWAY_VMSTATE_H
#define HW_RDMA_FABRIC_GATEWAY_VMSTATE_H

#include "hw/rdma/ib/vmstate.h"
#include "common.h"

extern const VMStateDescription vmstate_ib_gateway_frame;

void ib_gateway_queue_save(IbListStream *list, void *queue);
bool ib_gateway_frame_load(IbListStream *list, void *queue);
int ib_gateway_queue_pre_load(void *queue);

/* Describes an IbGatewayQueue whose frames have ETH_HLEN to @max bytes */
#define IB_GATEWAY_QUEUE_VMSTATE(max) {                                 \
    .name = "ib-gateway-queue",                                         \
    .pre_load = ib_gateway_queue_pre_load,                              \
    .fields = (const VMStateField[]) {                                  \
        VMSTATE_IB_LIST_WITH("frames", vmstate_ib_gateway_frame,        \
                             ib_gateway_queue_save,                     \
                             ib_gateway_frame_load, max),               \
        VMSTATE_END_OF_LIST()                                           \
    },                                                                  \
}

#endif
