/*
 * A cable to another process: the packets that wait at either side of it
 *
 * What arrives for a destination without room waits in a queue of its own, a
 * flow, and the peer is told to hold that destination.  So back pressure
 * reaches just the QPs that send there, and the cable stays free for the rest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/core/wire.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

/*
 * Senders wait once this many packets are queued.  Multicast gets far more,
 * because it reaches a paused peer whether or not anyone is talking to it.
 * Where frames are built in place, a queue would only cost two more copies.
 */
#define UNICAST_QUEUE   32
#define MULTICAST_QUEUE 1024

static QueuedPacket *remote_flatten(const IbPacket *pkt, bool crcs)
{
    QueuedPacket *queued = g_malloc(sizeof(*queued) + ib_wire_size(pkt));

    queued->dlid = pkt->dlid;
    queued->size = ib_packet_flatten(pkt, queued->bytes, crcs);
    return queued;
}

static bool remote_is_multicast_data(unsigned lane, uint16_t dlid)
{
    return lane == IB_LANE_DATA && ib_lid_is_multicast(dlid);
}

bool remote_enqueue(IbRemote *r, const IbPacket *pkt)
{
    unsigned lane = lane_of_vl(pkt->vl);
    GQueue *queue = &r->lanes[lane].queue;

    if (queue->length >= (lane == IB_LANE_SMP ? SMP_QUEUE_MAX :
                                                DATA_QUEUE_MAX)) {
        return false;
    }
    g_queue_push_tail(queue, remote_flatten(pkt, r->peer.crcs));
    r->multicast_queued += remote_is_multicast_data(lane, pkt->dlid);
    return true;
}

QueuedPacket *remote_dequeue(IbRemote *r, unsigned lane)
{
    QueuedPacket *queued = g_queue_pop_head(&r->lanes[lane].queue);

    r->multicast_queued -= remote_is_multicast_data(lane, queued->dlid);
    return queued;
}

bool remote_has_room(IbRemote *r, uint16_t dlid)
{
    for (unsigned i = 0; i < r->hold_count; i++) {
        if (r->holds[i] == dlid) {
            return false;
        }
    }
    if (ib_lid_is_multicast(dlid)) {
        return r->multicast_queued < MULTICAST_QUEUE;
    }
    return r->lanes[IB_LANE_DATA].queue.length - r->multicast_queued <
           (remote_can_build_in_place(r) ? 1 : UNICAST_QUEUE);
}

static Flow *remote_find_flow(IbRemote *r, uint16_t dlid)
{
    for (const GList *item = r->flows.head; item; item = item->next) {
        Flow *flow = item->data;

        if (flow->dlid == dlid) {
            return flow;
        }
    }
    return NULL;
}

bool remote_hold(IbRemote *r, const IbPacket *pkt)
{
    Flow *flow = remote_find_flow(r, pkt->dlid);

    if (!remote_backlog_room(r)) {
        return false;
    }
    if (!flow) {
        flow = g_new0(Flow, 1);
        flow->dlid = pkt->dlid;
        g_queue_push_tail(&r->flows, flow);
        trace_ib_remote_hold(r->config.name, flow->dlid);
        r->data_frame_due = true;
    }
    g_queue_push_tail(&flow->packets, remote_flatten(pkt, false));
    r->backlog++;
    ib_work_block(&r->drain);
    return true;
}

void remote_forward(IbRemote *r, const IbPacket *pkt)
{
    if (lane_of_vl(pkt->vl) == IB_LANE_SMP ||
        (!remote_find_flow(r, pkt->dlid) &&
         ib_port_can_take(r->port, pkt->dlid))) {
        ib_port_arrive(r->port, pkt);
    } else if (!remote_hold(r, pkt)) {
        /*
         * Credits rule this out, unless a snapshot was tampered with, or the
         * peer changed a packet's VL in a shared frame after it was counted.
         */
        ib_port_drop(r->port, pkt, IB_DROP_QUEUE_FULL);
    }
}

/* Pass on the first packet of a flow, which then goes to the back. */
static void remote_advance_flow(IbRemote *r, GList *item)
{
    Flow *flow = item->data;
    g_autofree QueuedPacket *queued = g_queue_pop_head(&flow->packets);
    struct iovec payload;
    IbPacket pkt;

    r->backlog--;
    g_queue_unlink(&r->flows, item);
    if (g_queue_is_empty(&flow->packets)) {
        trace_ib_remote_release(r->config.name, flow->dlid);
        g_list_free_full(item, g_free);
        r->data_frame_due = true;
    } else {
        g_queue_push_tail_link(&r->flows, item);
    }
    if (r->backlog) {
        ib_work_schedule(&r->drain);
    }
    ib_work_defer(&r->flush);
    ib_loop_charge(queued->size);
    if (ib_packet_from_wire(queued->bytes, queued->size, false, &pkt,
                            &payload)) {
        ib_port_arrive(r->port, &pkt);
    }
}

static void remote_drain(IbWork *work)
{
    IbRemote *r = container_of(work, IbRemote, drain);

    for (GList *item = r->flows.head; item; item = item->next) {
        const Flow *flow = item->data;

        if (ib_port_can_take(r->port, flow->dlid)) {
            remote_advance_flow(r, item);
            return;
        }
    }
    ib_work_block(work);
}

void remote_queues_init(IbRemote *r)
{
    ib_work_init(&r->drain, remote_drain);
}

static void remote_free_flow(void *opaque)
{
    Flow *flow = opaque;

    g_queue_clear_full(&flow->packets, g_free);
    g_free(flow);
}

void remote_queues_clear(IbRemote *r)
{
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        g_queue_clear_full(&r->lanes[i].queue, g_free);
    }
    g_queue_clear_full(&r->flows, remote_free_flow);
    r->multicast_queued = r->backlog = r->hold_count = 0;
    ib_work_cancel(&r->drain);
}
