/*
 * The toy driver: its interrupt handlers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "toy.h"

static void toy_handle_qp_event(ToyDevice *dev, const HcaEvent *event)
{
    ToyChannel *channel = idr_find(&dev->channels, event->token);
    bool fatal = event->code == HCA_EV_QP_ERROR ||
                 event->code == HCA_EV_QP_ERROR2;

    if (fatal && event->token == TOY_QP1_TOKEN) {
        dev->qp1_failed = true;
    }
    if (!channel) {
        return;
    }
    channel->device->counters->qp_events++;
    if (fatal) {
        channel->failed = true;
        complete(&dev->cq_event);
    }
}

void toy_eq_interrupt(void *device)
{
    ToyDevice *dev = device;
    HcaEvent event;

    while (hca_poll_eq(&dev->hca.eq, &event)) {
        if (event.completion) {
            complete(&dev->cq_event);
        } else if (event.code >= HCA_EV_PATH_MIGRATED &&
                   event.code <= HCA_EV_QP_ERROR2) {
            toy_handle_qp_event(dev, &event);
        } else {
            print("ehca0: event 0x%02x\n", event.code);
        }
    }
}

void toy_neq_interrupt(void *device)
{
    ToyDevice *dev = device;
    HcaEvent event;

    while (hca_poll_eq(&dev->hca.neq, &event)) {
        if (event.code == HCA_EV_PORT_STATE && event.port == TOY_PORT) {
            dev->counters->port_events++;
            dev->port_active = event.flag;
        } else {
            print("ehca0: notification 0x%02x\n", event.code);
        }
    }
    hca_h_reset_events(&dev->irq_fw, dev->hca.neq.handle);
}
