/*
 * The gateway's port and its two queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

/* Half of the queue is kept for the fragments of the last frame let in. */
#define ROOM_BELOW  (IB_GATEWAY_QUEUE / 2)

const char *ib_gateway_drop_name(IbGatewayDrop cause)
{
    static const char *const names[IB_GATEWAY_DROP_COUNT] = {
        [IB_GATEWAY_NOT_JOINED] = "not-joined",
        [IB_GATEWAY_MALFORMED] = "malformed",
        [IB_GATEWAY_PROTOCOL] = "protocol",
        [IB_GATEWAY_MULTICAST] = "multicast",
        [IB_GATEWAY_UNKNOWN_SOURCE] = "unknown-source",
        [IB_GATEWAY_UNKNOWN_DESTINATION] = "unknown-destination",
        [IB_GATEWAY_LOOP] = "loop",
        [IB_GATEWAY_TOO_LONG] = "too-long",
        [IB_GATEWAY_NO_PATH] = "no-path",
        [IB_GATEWAY_QUEUE_FULL] = "queue-full",
    };

    return names[cause];
}

void ib_gateway_drop(IbGateway *gw, IbGatewaySide to, IbGatewayDrop cause)
{
    gw->drops[cause]++;
    trace_ib_gateway_drop(gw->node.guid,
                          to == IB_SIDE_IPOIB ? "IPoIB" : "Ethernet",
                          ib_gateway_drop_name(cause));
}

unsigned ib_gateway_mtu(const IbGateway *gw, IbGatewaySide side)
{
    return side == IB_SIDE_ETHERNET ? gw->ethernet_mtu :
           ib_mtu_bytes(gw->group.mtu) - IPOIB_HEADER_SIZE;
}

/* RFC 4391, section 4, with link-local scope */
void ib_gateway_broadcast_gid(const IbGateway *gw, uint8_t gid[IB_GID_SIZE])
{
    stq_be_p(gid, 0xff12401b00000000ULL |
                  (uint64_t)(ib_gateway_pkey(gw) | IB_PKEY_FULL) << 16);
    stq_be_p(gid + 8, UINT32_MAX);
}

IbGatewayFrame *ib_gateway_enqueue(IbGatewayQueue *queue, size_t size)
{
    IbGatewayFrame *frame;

    assert(size <= sizeof(frame->data));
    if (queue->count == IB_GATEWAY_QUEUE) {
        return NULL;
    }
    frame = g_new(IbGatewayFrame, 1);
    frame->size = size;
    memset(frame->data, 0, ETH_ZLEN);
    QTAILQ_INSERT_TAIL(&queue->frames, frame, link);
    queue->count++;
    return frame;
}

void ib_gateway_release(IbGatewayQueue *queue, IbGatewayFrame *frame)
{
    QTAILQ_REMOVE(&queue->frames, frame, link);
    queue->count--;
    g_free(frame);
}

void ib_gateway_empty_queue(IbGatewayQueue *queue)
{
    while (queue->count) {
        ib_gateway_release(queue, QTAILQ_FIRST(&queue->frames));
    }
}

uint8_t *ib_gateway_output(IbGateway *gw, const IbEnvelope *envelope,
                           uint16_t type, size_t size)
{
    IbGatewayLeg *leg = &gw->legs[envelope->to];
    IbGatewayFrame *frame;

    assert(size <= IB_GATEWAY_MAX_MTU);
    frame = ib_gateway_enqueue(&leg->queue, ETH_HLEN + size);
    if (!frame) {
        ib_gateway_drop(gw, envelope->to, IB_GATEWAY_QUEUE_FULL);
        return NULL;
    }
    memcpy(frame->data + FRAME_DESTINATION, envelope->destination, ETH_ALEN);
    memcpy(frame->data + FRAME_SOURCE, envelope->source, ETH_ALEN);
    stw_be_p(frame->data + FRAME_TYPE, type);
    ib_work_schedule(&leg->work);
    return frame->data + ETH_HLEN;
}

bool ib_gateway_has_room(const IbGateway *gw)
{
    return gw->legs[IB_SIDE_IPOIB].queue.count < ROOM_BELOW;
}

void ib_gateway_resume(IbGateway *gw)
{
    gw->ethernet_busy = false;
    ib_work_schedule(&gw->legs[IB_SIDE_ETHERNET].work);
}

static void feed_ethernet(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway, legs[IB_SIDE_ETHERNET].work);
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_ETHERNET];

    for (unsigned sent = 0; leg->queue.count && !gw->ethernet_busy; sent++) {
        IbGatewayFrame *frame = QTAILQ_FIRST(&leg->queue.frames);
        size_t size = MAX(frame->size, ETH_ZLEN);

        if (sent == IB_GATEWAY_BURST) {
            ib_work_schedule(work);
            return;
        }
        gw->ethernet_busy = !gw->ops->send(gw, frame->data, size);
        ib_loop_charge(size);
        ib_gateway_release(&leg->queue, frame);
    }
}

/* To @neighbour, or with NULL to the group; false if the link has no room */
static bool send_datagram(IbGateway *gw, const IbStation *host,
                          const IbStation *neighbour, IbGatewayFrame *frame)
{
    const IbGatewayGroup *group = &gw->group;
    uint8_t header[IPOIB_HEADER_SIZE] = { 0 };
    const struct iovec iov[] = {
        { header, sizeof(header) },
        { frame->data + ETH_HLEN, frame->size - ETH_HLEN },
    };
    IbPacket pkt = {
        .sl = neighbour ? neighbour->sl : group->sl,
        .dlid = neighbour ? neighbour->dlid : group->mlid,
        .slid = gw->port->lid,
        .has_grh = !neighbour,
        .grh = { group->traffic_class, group->hop_limit, group->flow_label },
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .migrated = true,
        .pkey = ib_gateway_pkey(gw),
        .dest_qp = neighbour ? neighbour->qpn : IB_QPN_MULTICAST,
        .psn = gw->psn & IB_24_BITS,
        .qkey = group->qkey,
        .src_qp = host->qpn,
        .length = iov[0].iov_len + iov[1].iov_len,
        .iov_count = ARRAY_SIZE(iov),
        .iov = iov,
    };

    if (!ib_port_ready(gw->port, pkt.dlid)) {
        return false;
    }
    memcpy(header, frame->data + FRAME_TYPE, 2);
    ib_port_gid(gw->port, 0, pkt.grh.sgid);
    ib_gateway_broadcast_gid(gw, pkt.grh.dgid);
    gw->psn++;
    ib_port_send(gw->port, &pkt);
    ib_loop_charge(pkt.length);
    return true;
}

typedef enum Fate { GONE, WAITS, BLOCKED } Fate;

static Fate try_frame(IbGateway *gw, IbGatewayFrame *frame, bool may_wait)
{
    const uint8_t *destination = frame->data + FRAME_DESTINATION;
    IbStation *neighbour = ib_station_by_mac(gw, IB_SIDE_IPOIB, destination);
    const IbStation *host = ib_station_by_mac(gw, IB_SIDE_ETHERNET,
                                              frame->data + FRAME_SOURCE);
    IbGatewayDrop cause;

    if (!gw->group.joined) {
        cause = IB_GATEWAY_NOT_JOINED;
    } else if (!host) {
        cause = IB_GATEWAY_UNKNOWN_SOURCE;
    } else if (!neighbour && !is_broadcast_ether_addr(destination)) {
        cause = IB_GATEWAY_UNKNOWN_DESTINATION;
    } else if (!neighbour || neighbour->dlid) {
        return send_datagram(gw, host, neighbour, frame) ? GONE : BLOCKED;
    } else if (may_wait) {
        ib_gateway_ask_path(gw, neighbour);
        return WAITS;
    } else {
        cause = IB_GATEWAY_NO_PATH;
    }
    ib_gateway_drop(gw, IB_SIDE_IPOIB, cause);
    return GONE;
}

/* Frames that wait for a path stay in order, and the others overtake them. */
static void feed_ipoib(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway, legs[IB_SIDE_IPOIB].work);
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_IPOIB];
    IbGatewayFrame *frame, *next = NULL;
    unsigned waiting = 0, gone = 0;

    QTAILQ_FOREACH_SAFE(frame, &leg->queue.frames, link, next) {
        Fate fate = try_frame(gw, frame, waiting < IB_GATEWAY_WAITING);

        if (fate == BLOCKED) {
            ib_work_block(work);
            break;
        }
        if (fate == WAITS) {
            waiting++;
            continue;
        }
        ib_gateway_release(&leg->queue, frame);
        if (++gone == IB_GATEWAY_BURST) {
            ib_work_schedule(work);
            break;
        }
    }
    if (ib_gateway_has_room(gw)) {
        gw->ops->room(gw);
    }
}

void ib_gateway_give_up(IbGateway *gw, const IbStation *neighbour)
{
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_IPOIB];
    IbGatewayFrame *frame, *next = NULL;

    QTAILQ_FOREACH_SAFE(frame, &leg->queue.frames, link, next) {
        if (!memcmp(frame->data + FRAME_DESTINATION, neighbour->mac,
                    ETH_ALEN)) {
            ib_gateway_drop(gw, IB_SIDE_IPOIB, IB_GATEWAY_NO_PATH);
            ib_gateway_release(&leg->queue, frame);
        }
    }
    ib_work_schedule(&leg->work);
}

static bool is_broadcast(const IbGateway *gw, const IbPacket *pkt)
{
    uint8_t gid[IB_GID_SIZE];

    ib_gateway_broadcast_gid(gw, gid);
    return pkt->has_grh && pkt->dest_qp == IB_QPN_MULTICAST &&
           !memcmp(pkt->grh.dgid, gid, IB_GID_SIZE);
}

static void receive(IbPort *port, const IbPacket *pkt)
{
    IbGateway *gw = container_of(port->node, IbGateway, node);
    bool multicast = ib_lid_is_multicast(pkt->dlid);

    if (multicast && pkt->slid == port->lid) {
        /* Our own, looped back */
        return;
    }
    if (IB_OPCODE_SERVICE(pkt->opcode) != IB_UD) {
        ib_port_drop(port, pkt, IB_DROP_WRONG_PEER);
    } else if (!multicast && pkt->dest_qp == IB_QPN_GSI) {
        ib_gateway_sa_receive(gw, pkt);
    } else if (multicast && !is_broadcast(gw, pkt)) {
        ib_gateway_drop(gw, IB_SIDE_ETHERNET, IB_GATEWAY_MULTICAST);
    } else if (!gw->group.joined) {
        ib_gateway_drop(gw, IB_SIDE_ETHERNET, IB_GATEWAY_NOT_JOINED);
    } else if (!ib_pkey_match(ib_gateway_pkey(gw), pkt->pkey)) {
        ib_port_drop(port, pkt, IB_DROP_PKEY);
    } else if (pkt->qkey != gw->group.qkey) {
        ib_port_drop(port, pkt, IB_DROP_QKEY);
    } else {
        ib_gateway_from_ipoib(gw, pkt);
    }
}

static void port_changed(IbPort *port, unsigned changes)
{
    IbGateway *gw = container_of(port->node, IbGateway, node);

    /* After the other changes, the group serves until the SA says otherwise. */
    if (port->state != IB_PORT_ACTIVE || changes & IB_CHANGED_PKEY) {
        gw->group.joined = false;
    }
    ib_gateway_register(gw);
}

void ib_gateway_init(IbGateway *gw, uint64_t guid, uint16_t ethernet_mtu,
                     const IbGatewayOps *ops)
{
    static const IbNodeOps node_ops = {
        .receive = receive,
        .port_changed = port_changed,
    };
    const IbNodeInfo info = {
        .guid = guid,
        .port_count = 1,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_12X,
        .speed = IB_SPEED_QDR,
        .description = "QEMU IPoIB gateway",
    };

    assert(ethernet_mtu >= IB_GATEWAY_MIN_MTU &&
           ethernet_mtu <= IB_GATEWAY_MAX_MTU);
    memset(gw, 0, sizeof(*gw));
    gw->ops = ops;
    gw->ethernet_mtu = ethernet_mtu;
    QTAILQ_INIT(&gw->legs[IB_SIDE_IPOIB].queue.frames);
    QTAILQ_INIT(&gw->legs[IB_SIDE_ETHERNET].queue.frames);
    ib_work_init(&gw->legs[IB_SIDE_IPOIB].work, feed_ipoib);
    ib_work_init(&gw->legs[IB_SIDE_ETHERNET].work, feed_ethernet);
    ib_gateway_sa_init(gw);
    ib_adapter_init(&gw->node, &info, &node_ops);
    gw->port = ib_node_port(&gw->node, 1);
}

void ib_gateway_destroy(IbGateway *gw)
{
    ib_node_destroy(&gw->node);
    for (IbGatewaySide side = 0; side < IB_SIDE_COUNT; side++) {
        ib_gateway_empty_queue(&gw->legs[side].queue);
        ib_work_cancel(&gw->legs[side].work);
    }
    ib_work_cancel(&gw->sa_work);
    timer_free(gw->sa_timer);
}
