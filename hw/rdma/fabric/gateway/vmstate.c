/*
 * The saved state of a gateway's queue
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "vmstate.h"

const VMStateDescription vmstate_ib_gateway_frame = {
    .name = "ib-gateway-frame",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_BYTES(data, IbGatewayFrame, size, ETH_HLEN + IB_WIRE_MAX),
        VMSTATE_END_OF_LIST()
    },
};

void ib_gateway_queue_save(IbListStream *list, void *opaque)
{
    IbGatewayQueue *queue = opaque;
    IbGatewayFrame *frame;

    QTAILQ_FOREACH(frame, &queue->frames, link) {
        ib_list_put(list, frame);
    }
}

bool ib_gateway_frame_load(IbListStream *list, void *opaque)
{
    IbGatewayQueue *queue = opaque;
    IbGatewayFrame *frame = ib_gateway_enqueue(queue, 0);

    return frame && ib_list_get(list, frame) && frame->size >= ETH_HLEN &&
           frame->size <= list->field->start;
}

static void ib_gateway_queue_undo_load(void *queue)
{
    ib_gateway_clear_queue(queue);
}

int ib_gateway_queue_pre_load(void *queue)
{
    ib_gateway_clear_queue(queue);
    ib_undo_call(ib_gateway_queue_undo_load, queue, NULL);
    return 0;
}
