/*
 * The saved form of a gateway's queue
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "migration/qemu-file-types.h"
#include "vmstate.h"

static int gateway_put_queue(QEMUFile *f, void *opaque, size_t size,
                             const VMStateField *field, JSONWriter *vmdesc)
{
    const IbGatewayQueue *queue = opaque;
    const IbGatewayFrame *frame;

    qemu_put_be32(f, queue->count);
    QTAILQ_FOREACH(frame, &queue->frames, link) {
        qemu_put_be16(f, frame->size);
        qemu_put_buffer(f, frame->data, frame->size);
    }
    return 0;
}

/* QEMU's loader of lists has no cap, and leaks an element that it refuses. */
static int gateway_get_queue(QEMUFile *f, void *opaque, size_t size,
                             const VMStateField *field)
{
    IbGatewayQueue *queue = opaque;
    uint32_t count = qemu_get_be32(f);

    ib_gateway_clear_queue(queue);
    if (count > IB_GATEWAY_QUEUE) {
        error_report("a gateway's saved queue has more than %d frames",
                     IB_GATEWAY_QUEUE);
        return -EINVAL;
    }
    while (queue->count < count) {
        IbGatewayFrame *frame = ib_gateway_enqueue(queue, 0);

        frame->size = qemu_get_be16(f);
        if (frame->size < ETH_HLEN || frame->size > size ||
            qemu_get_buffer(f, frame->data, frame->size) != frame->size) {
            error_report("a gateway's saved frame is truncated, or not of %d "
                         "to %zu bytes", ETH_HLEN, size);
            ib_gateway_release(queue, frame);
            return -EINVAL;
        }
    }
    return 0;
}

const VMStateInfo vmstate_info_ib_gateway_queue = {
    "ib-frames", gateway_get_queue, gateway_put_queue
};
