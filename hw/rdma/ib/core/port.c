/*
 * The path of a packet from port to port
 *
 * A packet is handed on by direct calls, so that its payload is never copied.
 * Switches after the first wait in a list instead of calling each other, and
 * each passes a packet only once, whatever the forwarding tables say.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "hw/rdma/ib/trace.h"
#include "core.h"

typedef QSIMPLEQ_HEAD(VisitQueue, IbVisit) VisitQueue;

typedef struct Walk {
    uint64_t number;
    VisitQueue waiting;
} Walk;

static Walk transit = { .waiting = QSIMPLEQ_HEAD_INITIALIZER(transit.waiting) };
static Walk probe = { .waiting = QSIMPLEQ_HEAD_INITIALIZER(probe.waiting) };
static bool in_transit;

/* Numbers the packets, so that a tap recognizes one that it has seen. */
static uint64_t sequence;
static unsigned links_transmitting;

/* The links with a ready() and the nodes with a has_room() */
static unsigned throttles;

static void ib_port_input(IbPort *port, IbPort *ingress, const IbPacket *pkt,
                          uint32_t size);

static bool ib_walk_has_visited(const Walk *walk, const IbVisit *visit)
{
    return visit->walk == walk->number;
}

/* Queue a switch, unless this walk has reached it before. */
static void ib_walk_add(Walk *walk, IbVisit *visit, IbPort *ingress)
{
    if (!ib_walk_has_visited(walk, visit)) {
        visit->walk = walk->number;
        visit->ingress = ingress;
        QSIMPLEQ_INSERT_TAIL(&walk->waiting, visit, link);
    }
}

static IbPort *ib_walk_next(Walk *walk)
{
    IbVisit *visit = QSIMPLEQ_FIRST(&walk->waiting);

    if (!visit) {
        return NULL;
    }
    QSIMPLEQ_REMOVE_HEAD(&walk->waiting, link);
    return visit->ingress;
}

static bool ib_packet_is_smp(const IbPacket *pkt)
{
    return pkt->vl == IB_VL_MANAGEMENT;
}

static bool ib_port_has_lid(const IbPort *port, uint16_t lid)
{
    return port->lid && !((lid ^ port->lid) >> port->lmc);
}

static bool ib_port_may_send(const IbPort *port, const IbPacket *pkt)
{
    return port->state >=
           (ib_packet_is_smp(pkt) ? IB_PORT_INIT : IB_PORT_ACTIVE);
}

/* An opaque packet may hold any bytes, but decoded headers must be valid. */
static bool ib_packet_is_sendable(const IbPacket *pkt)
{
    return unlikely(pkt->opaque) || ib_packet_is_valid(pkt);
}

void ib_port_drop(IbPort *port, const IbPacket *pkt, IbDrop cause)
{
    port->counters.drops[cause]++;
    trace_ib_drop(port->node->guid, port->number, ib_drop_name(cause),
                  ib_service_name(IB_OPCODE_SERVICE(pkt->opcode)),
                  ib_operation_name(pkt->opcode), pkt->slid, pkt->dlid,
                  pkt->dest_qp, pkt->psn);
    ib_port_event(port, IB_PORT_EVENT_DROP, ib_drop_name(cause), pkt);
    if (port->node->agent_ops) {
        port->node->agent_ops->dropped(port, pkt, cause);
    }
}

static void ib_port_trace_packet(const IbPort *port, const char *direction,
                                 const IbPacket *pkt)
{
    trace_ib_packet(port->node->guid, port->number, direction,
                    ib_service_name(IB_OPCODE_SERVICE(pkt->opcode)),
                    ib_operation_name(pkt->opcode), pkt->slid, pkt->dlid,
                    pkt->dest_qp, pkt->psn, pkt->length);
}

static inline void ib_port_announce(const IbPort *port, bool sent,
                                    const IbPacket *pkt)
{
    if (trace_event_get_state_backends(TRACE_IB_PACKET)) {
        ib_port_trace_packet(port, sent ? "sends" : "receives", pkt);
    }
    if (unlikely(port->node->hooks.packet)) {
        port->node->hooks.packet(port, sent, pkt);
    }
}

static inline void ib_port_show_to_tap(const IbPort *port, const IbPacket *pkt)
{
    IbTap *tap = port->node->hooks.tap;

    if (unlikely(tap) && tap->sequence != sequence) {
        tap->sequence = sequence;
        tap->on_packet(tap, port, pkt);
    }
}

static inline void ib_port_count_sent(IbPort *port, const IbPacket *pkt,
                                      uint32_t size)
{
    ib_port_show_to_tap(port, pkt);
    ib_count_packet(&port->counters.sent, pkt, size);
    ib_port_announce(port, true, pkt);
}

/* Why the link layer of @port refuses @pkt, or IB_DROP_COUNT if it does not */
static inline IbDrop ib_port_input_check(const IbPort *port,
                                         const IbPacket *pkt)
{
    if (unlikely(pkt->opaque) && ib_port_is_end(port) &&
        !port->node->ops->takes_opaque) {
        return IB_DROP_MALFORMED;
    }
    if (port->state < (ib_packet_is_smp(pkt) ? IB_PORT_INIT : IB_PORT_ARMED)) {
        return IB_DROP_PORT_STATE;
    }
    if (pkt->length > ib_mtu_bytes(port->node->mtu_cap)) {
        return IB_DROP_MALFORMED;
    }
    return IB_DROP_COUNT;
}

/* The packet has reached the end port @port, having come in by @ingress. */
static void ib_port_deliver(IbPort *port, IbPort *ingress, const IbPacket *pkt)
{
    const IbAgentOps *agent = port->node->agent_ops;
    bool for_all = ib_packet_is_smp(pkt) ? pkt->dlid == IB_LID_PERMISSIVE :
                                           ib_lid_is_multicast(pkt->dlid);

    if (!for_all && !ib_port_has_lid(port, pkt->dlid) &&
        !port->node->ops->is_pipe) {
        ib_port_drop(port, pkt, IB_DROP_ADDRESS);
    } else if (!agent || pkt->opaque || !agent->receive(port, ingress, pkt)) {
        port->node->ops->receive(port, pkt);
    }
}

static inline void ib_port_put_on_link(IbPort *port, const IbPacket *pkt,
                                       uint32_t size)
{
    ib_port_count_sent(port, pkt, size);
    if (port->link_ops) {
        links_transmitting++;
        port->link_ops->transmit(port->link_ops, port, pkt);
        links_transmitting--;
    } else {
        ib_port_input(port->peer, port->peer, pkt, size);
    }
}

/* A packet from a switch's port 0 was sent by its agents or its manager. */
static void ib_port_switch_egress(IbPort *port, unsigned input, uint8_t vl,
                                  const IbPacket *pkt)
{
    IbPacket copy = *pkt;

    copy.vl = vl;
    copy.origin = input ? 0 : IB_ORIGIN_AGENT;
    ib_egress_send(port, &copy);
}

static void ib_port_output(IbPort *port, unsigned input, const IbPacket *pkt,
                           uint32_t size)
{
    uint8_t vl = pkt->vl;

    if (!ib_port_may_send(port, pkt) || !ib_port_is_cabled(port)) {
        ib_port_drop(port, pkt, IB_DROP_PORT_STATE);
        return;
    }
    if (pkt->length > ib_mtu_bytes(port->mtu)) {
        ib_port_drop(port, pkt, IB_DROP_MALFORMED);
        return;
    }
    if (!ib_packet_is_smp(pkt)) {
        vl = port->sl_to_vl[input] >> (60 - 4 * (pkt->sl & 15)) & 15;
        /*
         * Drop if the VL is not operational.  That includes VL15, to which a
         * manager maps a service level that it bars.
         */
        if (vl >> (port->operational_vls - 1)) {
            ib_port_drop(port, pkt, IB_DROP_NO_ROUTE);
            return;
        }
    }
    if (unlikely(ib_egress_is_active(port->node)) && !ib_port_is_end(port)) {
        ib_port_switch_egress(port, input, vl, pkt);
    } else if (vl != pkt->vl) {
        IbPacket mapped = *pkt;

        mapped.vl = vl;
        ib_port_put_on_link(port, &mapped, size);
    } else {
        ib_port_put_on_link(port, pkt, size);
    }
}

static uint64_t ib_switch_exits(IbPort *ingress, uint16_t dlid)
{
    return ingress->node->ops->route(ingress, dlid) & ~BIT_ULL(ingress->number);
}

/* Whether @pkey may enter at @port: a limited member may not pose as full. */
static bool ib_port_may_claim_pkey(const IbPort *port, uint16_t pkey)
{
    for (unsigned i = 0; i < IB_PORT_PKEYS; i++) {
        if (port->pkeys[i] == pkey || port->pkeys[i] == (pkey | IB_PKEY_FULL)) {
            return pkey & ~IB_PKEY_FULL;
        }
    }
    return false;
}

static void ib_switch_cross(IbPort *ingress, const IbPacket *pkt, uint32_t size)
{
    IbPort *ports = ingress->node->ports;
    uint64_t set = ib_packet_is_smp(pkt) && pkt->dlid == IB_LID_PERMISSIVE ?
                   BIT_ULL(0) : ib_switch_exits(ingress, pkt->dlid);

    if (unlikely(ingress->enforce_inbound) && !ib_packet_is_smp(pkt) &&
        !ib_port_may_claim_pkey(ingress, pkt->pkey)) {
        ib_port_drop(ingress, pkt, IB_DROP_PKEY);
        return;
    }
    if (!set && !ib_lid_is_multicast(pkt->dlid)) {
        ib_port_drop(ingress, pkt, IB_DROP_NO_ROUTE);
    }
    for (; set; set &= set - 1) {
        IbPort *egress = &ports[ctz64(set)];

        if (unlikely(egress->enforce_outbound) && !ib_packet_is_smp(pkt) &&
            ib_port_find_pkey(egress, pkt->pkey) < 0) {
            egress->counters.pkeys_outbound++;
            ib_port_drop(egress, pkt, IB_DROP_PKEY);
        } else if (egress->number) {
            ib_port_output(egress, ingress->number, pkt, size);
        } else {
            ib_port_input(egress, ingress, pkt, size);
        }
    }
}

static void ib_switch_forward(IbPort *ingress, const IbPacket *pkt,
                              uint32_t size)
{
    IbNode *node = ingress->node;

    if (in_transit) {
        if (!ib_walk_has_visited(&transit, &node->transit)) {
            ib_walk_add(&transit, &node->transit, ingress);
            node->transit_packet = *pkt;
        } else {
            ib_port_drop(ingress, pkt, IB_DROP_NO_ROUTE);
            ib_port_event(ingress, IB_PORT_EVENT_LOOP, "loop", pkt);
        }
        return;
    }

    in_transit = true;
    node->transit.walk = ++transit.number;
    ib_switch_cross(ingress, pkt, size);
    while ((ingress = ib_walk_next(&transit))) {
        ib_switch_cross(ingress, &ingress->node->transit_packet, size);
    }
    in_transit = false;
}

/*
 * @port receives a packet.  @ingress is the port by which the packet entered
 * the node, which differs from @port only for a switch's port 0.
 */
static void ib_port_input(IbPort *port, IbPort *ingress, const IbPacket *pkt,
                          uint32_t size)
{
    IbDrop cause;

    ib_port_show_to_tap(port, pkt);
    cause = ib_port_input_check(port, pkt);
    if (cause != IB_DROP_COUNT) {
        ib_port_drop(port, pkt, cause);
        return;
    }
    if (port->state == IB_PORT_ARMED && !ib_packet_is_smp(pkt)) {
        /* A data packet shows that the other end is active already. */
        ib_port_set_state(port, IB_PORT_ACTIVE);
    }
    ib_count_packet(&port->counters.received, pkt, size);
    ib_port_announce(port, false, pkt);
    if (ib_port_is_end(port)) {
        ib_port_deliver(port, ingress, pkt);
    } else {
        ib_switch_forward(port, pkt, size);
    }
}

void ib_port_arrive(IbPort *port, const IbPacket *pkt)
{
    sequence += !links_transmitting;
    if (ib_packet_is_sendable(pkt)) {
        ib_port_input(port, port, pkt, ib_packet_size(pkt));
    } else {
        ib_port_drop(port, pkt, IB_DROP_MALFORMED);
    }
}

void ib_port_transmit(IbPort *port, const IbPacket *pkt)
{
    sequence++;
    ib_port_output(port, 0, pkt, ib_packet_size(pkt));
}

static void ib_port_send_now(IbPort *port, const IbPacket *pkt)
{
    uint32_t size = ib_packet_size(pkt);
    bool own = ib_port_has_lid(port, pkt->dlid);

    if (!ib_port_may_send(port, pkt)) {
        ib_port_drop(port, pkt, IB_DROP_PORT_STATE);
        return;
    }
    if (!ib_packet_is_sendable(pkt) || pkt->length > ib_mtu_bytes(port->mtu)) {
        ib_port_drop(port, pkt, IB_DROP_MALFORMED);
        return;
    }

    sequence++;
    if (own) {
        ib_port_count_sent(port, pkt, size);
    } else if (port->number) {
        ib_port_output(port, 0, pkt, size);
    } else {
        ib_port_count_sent(port, pkt, size);
        ib_switch_forward(port, pkt, size);
    }
    if (own || (ib_lid_is_multicast(pkt->dlid) && !port->node->ops->is_pipe)) {
        ib_port_input(port, port, pkt, size);
    }
}

/* A switch applies its egress port by port, as it forwards. */
void ib_port_send(IbPort *port, const IbPacket *pkt)
{
    if (unlikely(ib_egress_is_active(port->node)) &&
        port->node->type != IB_NODE_SWITCH) {
        ib_egress_send(port, pkt);
    } else {
        ib_port_send_now(port, pkt);
    }
}

void ib_port_emit(IbPort *port, const IbPacket *pkt)
{
    if (ib_port_is_end(port)) {
        ib_port_send_now(port, pkt);
    } else if (ib_port_may_send(port, pkt) && ib_port_is_cabled(port)) {
        ib_port_put_on_link(port, pkt, ib_packet_size(pkt));
    } else {
        ib_port_drop(port, pkt, IB_DROP_PORT_STATE);
    }
}

void ib_port_emit_delayed(IbPort *port, const IbPacket *pkt)
{
    sequence++;
    ib_port_emit(port, pkt);
}

static bool ib_node_has_room(IbPort *port)
{
    return !port->node->ops->has_room || port->node->ops->has_room(port);
}

/* Whether the link that leaves @port has room for a packet to @dlid */
static bool ib_port_link_has_room(IbPort *port, uint16_t dlid)
{
    IbLinkOps *ops = port->link_ops;

    if (port->state != IB_PORT_ACTIVE) {
        return true;
    }
    return (!ops || !ops->ready || ops->ready(ops, port, dlid)) &&
           (!port->peer || ib_node_has_room(port->peer));
}

/* If an active link leads from @port to a switch, add that to the probe. */
static void ib_probe_add_peer(IbPort *port)
{
    if (port->state == IB_PORT_ACTIVE && port->peer &&
        !ib_port_is_end(port->peer)) {
        ib_walk_add(&probe, &port->peer->node->probe, port->peer);
    }
}

/*
 * Run the probe to its end, through every switch that a packet for @dlid would
 * reach.  Returns true if all the links on the way have room.
 */
static bool ib_probe_walk_switches(uint16_t dlid)
{
    IbPort *ingress;
    bool ready = true;

    while ((ingress = ib_walk_next(&probe))) {
        for (uint64_t set = ib_switch_exits(ingress, dlid); set;
             set &= set - 1) {
            IbPort *egress = &ingress->node->ports[ctz64(set)];

            ib_probe_add_peer(egress);
            ready &= ib_port_link_has_room(egress, dlid);
        }
    }
    return ready;
}

bool ib_port_link_ready(IbPort *port, uint16_t dlid)
{
    bool ready = true;

    if (!throttles || port->state != IB_PORT_ACTIVE ||
        ib_port_has_lid(port, dlid)) {
        return true;
    }
    probe.number++;
    if (port->number) {
        ib_probe_add_peer(port);
        ready = ib_port_link_has_room(port, dlid);
    } else {
        ib_walk_add(&probe, &port->node->probe, port);
    }
    return ib_probe_walk_switches(dlid) && ready;
}

bool ib_port_request_room(IbPort *port, uint16_t dlid)
{
    return ib_egress_request_room(port) && ib_port_link_ready(port, dlid);
}

bool ib_port_can_take(IbPort *port, uint16_t dlid)
{
    if (ib_port_is_end(port)) {
        return ib_node_has_room(port);
    }
    probe.number++;
    ib_walk_add(&probe, &port->node->probe, port);
    return ib_probe_walk_switches(dlid);
}

void ib_count_throttles(int change)
{
    throttles += change;
}

void ib_port_set_link_ops(IbPort *port, IbLinkOps *ops)
{
    throttles -= port->link_ops && port->link_ops->ready;
    throttles += ops && ops->ready;
    port->link_ops = ops;
    ib_loop_unblock();
}
