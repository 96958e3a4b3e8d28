/*
 * The IPoIB gateway's port: its two queues, its join and its path queries
 *
 * The gateway queries by MADs, so it works with any SA, anywhere in the subnet.
 * A repeated query keeps its TID, so that a slow response still counts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

/*
 * Half of the queue is reserved for the fragments of the last frame accepted.
 */
#define ROOM_BELOW  (IB_GATEWAY_QUEUE / 2)

#define JOIN_MASK       (IB_MC_HAS_MGID | IB_MC_HAS_PORT_GID | \
                         IB_MC_HAS_PKEY | IB_MC_HAS_JOIN_STATE)
#define PATH_MASK       (IB_PR_HAS_DGID | IB_PR_HAS_SGID | IB_PR_HAS_PKEY)
#define STATUS_BUSY     1

/* A query's timeout doubles with each send.  A join is retried for ever. */
#define FIRST_WAIT_NS   (100 * SCALE_MS)
#define MAX_DOUBLINGS   6
#define PATH_SENDS      5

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
static void ipoib_broadcast_gid(const IbGateway *gw,
                                uint8_t gid[IB_GID_SIZE])
{
    stq_be_p(gid, 0xff12401b00000000ULL |
                  (uint64_t)(ib_gateway_pkey(gw) | IB_PKEY_FULL) << 16);
    stq_be_p(gid + 8, UINT32_MAX);
}

uint8_t *ib_gateway_output(IbGateway *gw, const IbFrameAddress *addr,
                           uint16_t type, size_t size)
{
    IbGatewayIface *iface = &gw->ifaces[addr->to];
    IbGatewayFrame *frame;

    assert(size <= IB_GATEWAY_MAX_MTU);
    frame = ib_gateway_enqueue(&iface->queue, ETH_HLEN + size);
    if (!frame) {
        ib_gateway_drop(gw, addr->to, IB_GATEWAY_QUEUE_FULL);
        return NULL;
    }
    memcpy(frame->data + FRAME_DESTINATION, addr->destination, ETH_ALEN);
    memcpy(frame->data + FRAME_SOURCE, addr->source, ETH_ALEN);
    stw_be_p(frame->data + FRAME_TYPE, type);
    ib_work_schedule(&iface->work);
    return frame->data + ETH_HLEN;
}

bool ib_gateway_has_room(const IbGateway *gw)
{
    return gw->ifaces[IB_SIDE_IPOIB].queue.count < ROOM_BELOW;
}

void ib_gateway_resume(IbGateway *gw)
{
    gw->ethernet_busy = false;
    ib_work_schedule(&gw->ifaces[IB_SIDE_ETHERNET].work);
}

/* Drop the frames that wait for a path to @neighbour. */
static void ipoib_drop_unresolved(IbGateway *gw, const IbStation *neighbour)
{
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_IPOIB];
    IbGatewayFrame *frame, *next = NULL;

    QTAILQ_FOREACH_SAFE(frame, &iface->queue.frames, link, next) {
        if (!memcmp(frame->data + FRAME_DESTINATION, neighbour->mac,
                    ETH_ALEN)) {
            ib_gateway_drop(gw, IB_SIDE_IPOIB, IB_GATEWAY_NO_PATH);
            ib_gateway_release(&iface->queue, frame);
        }
    }
    ib_work_schedule(&iface->work);
}

static void ipoib_open_query(IbGateway *gw, IbGatewayQuery *query)
{
    *query = (IbGatewayQuery) { .open = true, .tid = ++gw->tid };
    ib_work_schedule(&gw->sa_work);
}

static void ipoib_query_path(IbGateway *gw, IbStation *neighbour)
{
    if (!neighbour->path.open) {
        ipoib_open_query(gw, &neighbour->path);
    }
}

/* Forget every path and, if the port is active, join the group again. */
static void ipoib_reregister(IbGateway *gw)
{
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_IPOIB];

    for (unsigned i = 0; i < iface->station_count; i++) {
        iface->stations[i].dlid = 0;
        iface->stations[i].path.open = false;
    }
    gw->join.open = false;
    timer_del(gw->sa_timer);
    if (gw->port->state == IB_PORT_ACTIVE) {
        ipoib_open_query(gw, &gw->join);
    }
    ib_work_schedule(&iface->work);
}

/* Query the path to @neighbour, or join if it is NULL; false if blocked. */
static bool ipoib_send_request(IbGateway *gw, const IbStation *neighbour)
{
    IbGmp gmp;
    uint8_t *record = gmp.mad + IB_SA_DATA;

    if (neighbour) {
        gmp = ib_gateway_sa_request(gw->port, IB_METHOD_GET,
                                    IB_ATTR_PATH_RECORD, neighbour->path.tid,
                                    PATH_MASK);
        memcpy(record + IB_PR_DGID, neighbour->gid, IB_GID_SIZE);
        ib_port_gid(gw->port, 0, record + IB_PR_SGID);
        ib_put(record, IB_PR_PKEY, gmp.pkey | IB_PKEY_FULL);
    } else {
        gmp = ib_gateway_sa_request(gw->port, IB_METHOD_SET,
                                    IB_ATTR_MEMBER_RECORD, gw->join.tid,
                                    JOIN_MASK);
        ipoib_broadcast_gid(gw, record + IB_MC_MGID);
        ib_port_gid(gw->port, 0, record + IB_MC_PORT_GID);
        ib_put(record, IB_MC_PKEY, gmp.pkey | IB_PKEY_FULL);
        ib_put(record, IB_MC_JOIN_STATE, IB_JOIN_FULL);
    }
    return ib_gmp_try_send(gw->port, &gmp);
}

static void ipoib_fail_path(IbGateway *gw, IbStation *neighbour)
{
    neighbour->path.open = false;
    ipoib_drop_unresolved(gw, neighbour);
}

static void ipoib_run_query(IbGateway *gw, IbGatewayQuery *query,
                            IbStation *neighbour)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    if (query->open && query->due <= now) {
        if (neighbour && query->sends >= PATH_SENDS) {
            ipoib_fail_path(gw, neighbour);
        } else if (!ipoib_send_request(gw, neighbour)) {
            ib_work_block(&gw->sa_work);
            return;
        } else {
            query->sends = MIN(query->sends, MAX_DOUBLINGS);
            query->due = now + ((int64_t)FIRST_WAIT_NS << query->sends++);
        }
    }
    if (query->open) {
        timer_mod_anticipate(gw->sa_timer, query->due);
    }
}

static void ipoib_sa_run(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway, sa_work);
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_IPOIB];

    timer_del(gw->sa_timer);
    ipoib_run_query(gw, &gw->join, NULL);
    for (unsigned i = 0; i < iface->station_count; i++) {
        ipoib_run_query(gw, &iface->stations[i].path, &iface->stations[i]);
    }
}

static void ipoib_sa_timeout(void *opaque)
{
    IbGateway *gw = opaque;

    ib_work_schedule(&gw->sa_work);
}

static void ipoib_sa_init(IbGateway *gw)
{
    ib_work_init(&gw->sa_work, ipoib_sa_run);
    gw->sa_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, ipoib_sa_timeout, gw);
}

bool ib_gateway_group_is_valid(const IbGatewayGroup *group)
{
    return ib_lid_is_multicast(group->mlid) && group->sl < 16 &&
           group->mtu >= IB_MTU_256 && group->mtu <= IB_MTU_4096 &&
           group->flow_label < 1 << 20;
}

/* A refused join is retried, since the group may be created later. */
static void ipoib_handle_join(IbGateway *gw, uint16_t status,
                              const uint8_t *record)
{
    const IbGatewayGroup group = {
        .joined = true,
        .mlid = ib_get(record, IB_MC_MLID),
        .qkey = ib_get(record, IB_MC_QKEY),
        .mtu = IB_SA_VALUE(ib_get(record, IB_MC_MTU)),
        .sl = ib_get(record, IB_MC_SL),
        .traffic_class = ib_get(record, IB_MC_TRAFFIC_CLASS),
        .hop_limit = ib_get(record, IB_MC_HOP_LIMIT),
        .flow_label = ib_get(record, IB_MC_FLOW_LABEL),
    };

    trace_ib_gateway_join(gw->node.guid, status, group.mlid);
    if (!status && ib_gateway_group_is_valid(&group)) {
        gw->group = group;
        gw->join.open = false;
    } else {
        gw->group.joined = false;
    }
}

static void ipoib_handle_path(IbGateway *gw, IbStation *neighbour,
                              uint16_t status, const uint8_t *record)
{
    uint16_t dlid = ib_get(record, IB_PR_DLID);

    trace_ib_gateway_path(gw->node.guid, ldq_be_p(neighbour->gid + 8), status,
                          dlid);
    if (status || !dlid || dlid >= IB_LID_MULTICAST) {
        ipoib_fail_path(gw, neighbour);
        return;
    }
    neighbour->path.open = false;
    neighbour->dlid = dlid;
    neighbour->sl = ib_get(record, IB_PR_SL);
}

static bool ipoib_response_matches(const uint8_t *mad,
                                   const IbGatewayQuery *query,
                                   uint16_t attribute)
{
    return query->open && ib_get(mad, IB_MAD_TID) == query->tid &&
           ib_get(mad, IB_MAD_ATTRIBUTE) == attribute;
}

static bool ipoib_handle_response(IbGateway *gw, const uint8_t *mad)
{
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_IPOIB];
    uint16_t status = ib_get(mad, IB_MAD_STATUS);

    if (status & STATUS_BUSY) {
        return true;
    }
    if (ipoib_response_matches(mad, &gw->join, IB_ATTR_MEMBER_RECORD)) {
        ipoib_handle_join(gw, status, mad + IB_SA_DATA);
        return true;
    }
    for (unsigned i = 0; i < iface->station_count; i++) {
        if (ipoib_response_matches(mad, &iface->stations[i].path,
                                   IB_ATTR_PATH_RECORD)) {
            ipoib_handle_path(gw, &iface->stations[i], status,
                              mad + IB_SA_DATA);
            return true;
        }
    }
    return false;
}

static void ipoib_sa_receive(IbGateway *gw, const IbPacket *pkt)
{
    uint8_t mad[IB_MAD_SIZE];

    if (!ib_gateway_receive_sa_response(gw->port, pkt, mad)) {
        return;
    }
    if (!ipoib_handle_response(gw, mad)) {
        ib_port_drop(gw->port, pkt, IB_DROP_NO_QP);
        return;
    }
    ib_work_schedule(&gw->sa_work);
    ib_work_schedule(&gw->ifaces[IB_SIDE_IPOIB].work);
}

static void ipoib_run_ethernet_queue(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway,
                                 ifaces[IB_SIDE_ETHERNET].work);
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_ETHERNET];

    for (unsigned sent = 0; iface->queue.count && !gw->ethernet_busy; sent++) {
        IbGatewayFrame *frame = QTAILQ_FIRST(&iface->queue.frames);
        size_t size = MAX(frame->size, ETH_ZLEN);

        if (sent == IB_GATEWAY_BURST) {
            ib_work_schedule(work);
            return;
        }
        gw->ethernet_busy = !gw->ops->send(gw, frame->data, size);
        ib_loop_charge(size);
        ib_gateway_release(&iface->queue, frame);
    }
}

/* Send to @neighbour, or to the group if it is NULL; false if blocked. */
static bool ipoib_send_datagram(IbGateway *gw, const IbStation *host,
                                const IbStation *neighbour,
                                IbGatewayFrame *frame)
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

    if (!ib_port_request_room(gw->port, pkt.dlid)) {
        return false;
    }
    memcpy(header, frame->data + FRAME_TYPE, 2);
    ib_port_gid(gw->port, 0, pkt.grh.sgid);
    ipoib_broadcast_gid(gw, pkt.grh.dgid);
    gw->psn++;
    ib_port_send(gw->port, &pkt);
    ib_loop_charge(pkt.length);
    return true;
}

static IbGatewayResult ipoib_send_frame(IbGateway *gw, IbGatewayFrame *frame,
                                        bool may_wait)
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
        return ipoib_send_datagram(gw, host, neighbour, frame) ?
                   IB_GATEWAY_DONE :
                   IB_GATEWAY_BLOCKED;
    } else if (may_wait) {
        ipoib_query_path(gw, neighbour);
        return IB_GATEWAY_RESOLVING;
    } else {
        cause = IB_GATEWAY_NO_PATH;
    }
    ib_gateway_drop(gw, IB_SIDE_IPOIB, cause);
    return IB_GATEWAY_DONE;
}

/* Frames that wait for a path stay in order, and the others overtake them. */
static void ipoib_run_port_queue(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway, ifaces[IB_SIDE_IPOIB].work);
    IbGatewayIface *iface = &gw->ifaces[IB_SIDE_IPOIB];
    IbGatewayFrame *frame, *next = NULL;
    unsigned waiting = 0, done = 0;

    QTAILQ_FOREACH_SAFE(frame, &iface->queue.frames, link, next) {
        IbGatewayResult result = ipoib_send_frame(gw, frame,
                                                  waiting < IB_GATEWAY_WAITING);

        if (result == IB_GATEWAY_BLOCKED) {
            ib_work_block(work);
            break;
        }
        if (result == IB_GATEWAY_RESOLVING) {
            waiting++;
            continue;
        }
        ib_gateway_release(&iface->queue, frame);
        if (++done == IB_GATEWAY_BURST) {
            ib_work_schedule(work);
            break;
        }
    }
    if (ib_gateway_has_room(gw)) {
        gw->ops->room(gw);
    }
}

static bool ipoib_is_broadcast(const IbGateway *gw, const IbPacket *pkt)
{
    uint8_t gid[IB_GID_SIZE];

    ipoib_broadcast_gid(gw, gid);
    return pkt->has_grh && pkt->dest_qp == IB_QPN_MULTICAST &&
           !memcmp(pkt->grh.dgid, gid, IB_GID_SIZE);
}

static void ipoib_receive(IbPort *port, const IbPacket *pkt)
{
    IbGateway *gw = container_of(port->node, IbGateway, node);
    bool multicast = ib_lid_is_multicast(pkt->dlid);

    if (multicast && pkt->slid == port->lid) {
        /* The gateway's own broadcast has been looped back. */
        return;
    }
    if (IB_OPCODE_SERVICE(pkt->opcode) != IB_UD) {
        ib_port_drop(port, pkt, IB_DROP_WRONG_PEER);
    } else if (!multicast && pkt->dest_qp == IB_QPN_GSI) {
        ipoib_sa_receive(gw, pkt);
    } else if (multicast && !ipoib_is_broadcast(gw, pkt)) {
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

static void ipoib_port_changed(IbPort *port, unsigned changes)
{
    IbGateway *gw = container_of(port->node, IbGateway, node);

    /* Other changes keep the group usable until the SA answers the rejoin. */
    if (port->state != IB_PORT_ACTIVE || changes & IB_CHANGED_PKEY) {
        gw->group.joined = false;
    }
    ipoib_reregister(gw);
}

void ib_gateway_init(IbGateway *gw, uint64_t guid, uint16_t ethernet_mtu,
                     const IbGatewayOps *ops)
{
    static const IbNodeOps node_ops = {
        .receive = ipoib_receive,
        .port_changed = ipoib_port_changed,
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
    QTAILQ_INIT(&gw->ifaces[IB_SIDE_IPOIB].queue.frames);
    QTAILQ_INIT(&gw->ifaces[IB_SIDE_ETHERNET].queue.frames);
    ib_work_init(&gw->ifaces[IB_SIDE_IPOIB].work, ipoib_run_port_queue);
    ib_work_init(&gw->ifaces[IB_SIDE_ETHERNET].work, ipoib_run_ethernet_queue);
    ipoib_sa_init(gw);
    ib_adapter_init(&gw->node, &info, &node_ops);
    ib_agent_start(&gw->node, &ib_gateway_agent);
    gw->port = ib_node_port(&gw->node, 1);
}

void ib_gateway_destroy(IbGateway *gw)
{
    ib_node_destroy(&gw->node);
    for (IbGatewaySide side = 0; side < IB_SIDE_COUNT; side++) {
        ib_gateway_clear_queue(&gw->ifaces[side].queue);
        ib_work_cancel(&gw->ifaces[side].work);
    }
    ib_work_cancel(&gw->sa_work);
    timer_free(gw->sa_timer);
}
