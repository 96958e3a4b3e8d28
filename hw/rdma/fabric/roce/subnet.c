/*
 * The RoCE gateway's port: packets in and out, and paths from the SA
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "roce.h"

#define PATH_MASK (IB_PR_HAS_DLID | IB_PR_HAS_SLID | IB_PR_HAS_PKEY)

/* Any answer about a LID will do, so that is the transaction's number. */
static bool ask(IbRoce *s, uint32_t lid, const IbGatewayFrame *cause)
{
    IbGmp gmp = ib_gateway_sa_request(s->port, IB_METHOD_GET,
                                      IB_ATTR_PATH_RECORD, lid, PATH_MASK);
    uint8_t *record = gmp.mad + IB_SA_DATA;

    ib_put(record, IB_PR_DLID, lid);
    ib_put(record, IB_PR_SLID, s->port->lid);
    ib_put(record, IB_PR_PKEY, gmp.pkey | IB_PKEY_FULL);
    return ib_gmp_try_send(s->port, &gmp);
}

/* A refusal is like silence: the port may be about to come up. */
static void take_path(IbRoce *s, const IbPacket *pkt)
{
    uint8_t mad[IB_MAD_SIZE], *record = mad + IB_SA_DATA;
    RoceNeighbour *n;

    if (!ib_gateway_sa_reply(s->port, pkt, mad) || ib_get(mad, IB_MAD_STATUS) ||
        ib_get(mad, IB_MAD_ATTRIBUTE) != IB_ATTR_PATH_RECORD) {
        return;
    }
    n = roce_find(&s->subnet, ib_get(mad, IB_MAD_TID));
    if (n) {
        n->sl = ib_get(record, IB_PR_SL);
        roce_learn(&s->subnet, n, record + IB_PR_DGID, IB_GID_SIZE);
    }
}

/* What holds in both directions.  MADs name addresses of their own side. */
static RoceDrop check_transport(IbRoce *s, const IbPacket *pkt, uint32_t peer)
{
    if (pkt->dest_qp <= IB_QPN_GSI) {
        return ROCE_MANAGEMENT;
    }
    if (!roce_is_host(peer) || roce_lid(s, peer)) {
        return ROCE_ADDRESS;
    }
    return ib_port_find_pkey(s->port, pkt->pkey) < 0 ? ROCE_PARTITION :
                                                       ROCE_PASSED;
}

static RoceDrop to_ethernet(IbRoce *s, const IbPacket *pkt)
{
    uint32_t peer = pkt->has_grh ? roce_gid_ip(pkt->grh.dgid) : 0;
    RoceDrop cause = check_transport(s, pkt, peer);
    uint8_t *ip;

    if (cause != ROCE_PASSED) {
        return cause;
    }
    if (!pkt->slid || pkt->slid > s->lids || pkt->dlid >= IB_LID_MULTICAST) {
        return ROCE_ADDRESS;
    }
    if (roce_ip_size(pkt) > s->mtu) {
        return ROCE_TOO_LONG;
    }
    ip = roce_ethernet_output(s, NULL, ETH_P_IP, roce_ip_size(pkt));
    if (ip) {
        roce_encode(pkt, s->base + pkt->slid, peer, ip);
    }
    return ROCE_PASSED;
}

static void receive(IbPort *port, const IbPacket *pkt)
{
    IbRoce *s = container_of(port->node, IbRoce, node);
    RoceDrop cause;

    if (pkt->dest_qp == IB_QPN_GSI && IB_OPCODE_SERVICE(pkt->opcode) == IB_UD &&
        !(pkt->has_grh && roce_gid_ip(pkt->grh.dgid))) {
        take_path(s, pkt);
        return;
    }
    cause = to_ethernet(s, pkt);
    if (cause != ROCE_PASSED) {
        roce_drop(s, cause);
    }
}

static RoceDrop address_packet(IbRoce *s, IbPacket *pkt)
{
    IbPort *port = s->port;
    RoceDrop cause = check_transport(s, pkt, roce_gid_ip(pkt->grh.sgid));

    if (port->state != IB_PORT_ACTIVE) {
        return ROCE_PORT_DOWN;
    }
    if (cause != ROCE_PASSED) {
        return cause;
    }
    pkt->slid = port->lid;
    pkt->dlid = roce_lid(s, roce_gid_ip(pkt->grh.dgid));
    /* A peer is no fuller a member than the gateway. */
    pkt->pkey &= port->pkeys[ib_port_find_pkey(port, pkt->pkey)];
    return pkt->dlid && pkt->dlid >> port->lmc != port->lid >> port->lmc ?
           ROCE_PASSED : ROCE_ADDRESS;
}

static RoceFate send_frame(IbRoce *s, IbGatewayFrame *frame)
{
    RocePacket in;
    RoceDrop cause = roce_decode(frame->data + ETH_HLEN, frame->size - ETH_HLEN,
                                 &in);
    const RoceNeighbour *n;
    RoceFate fate;

    if (cause == ROCE_PASSED) {
        cause = address_packet(s, &in.pkt);
    }
    if (cause != ROCE_PASSED) {
        roce_drop(s, cause);
        return ROCE_GONE;
    }
    n = roce_resolve(s, &s->subnet, in.pkt.dlid, frame, &fate);
    if (!n) {
        return fate;
    }
    if (!ib_port_ready(s->port, in.pkt.dlid)) {
        return ROCE_BLOCKED;
    }
    in.pkt.sl = n->sl;
    memcpy(in.pkt.grh.dgid, n->address, IB_GID_SIZE);
    ib_port_send(s->port, &in.pkt);
    return ROCE_GONE;
}

static void feed(IbWork *work)
{
    IbRoce *s = container_of(work, IbRoce, subnet.work);

    roce_feed(s, &s->subnet);
    if (s->subnet.queue.count < ROCE_ROOM_BELOW) {
        ib_nic_room(IB_NIC(s));
    }
}

/* After any change, LIDs may have other owners. */
static void port_changed(IbPort *port, unsigned changes)
{
    IbRoce *s = container_of(port->node, IbRoce, node);

    memset(s->subnet.neighbours, 0, sizeof(s->subnet.neighbours));
    ib_work_schedule(&s->subnet.work);
}

static void inlet_carry(IbLinkOps *wire, IbPort *from, const IbPacket *pkt)
{
    ib_port_arrive(from->peer, pkt);
}

static bool inlet_ready(IbLinkOps *wire, IbPort *from, uint16_t dlid)
{
    IbRoce *s = container_of(wire, IbRoce, inlet);

    if (s->ethernet.queue.count < ROCE_ROOM_BELOW ||
        ib_loop_time() >= s->hold_until) {
        return true;
    }
    ib_work_schedule_at(&s->inlet_work, s->hold_until);
    return false;
}

static void end_hold(IbWork *work)
{
    ib_loop_unblock();
}

void roce_subnet_cabled(IbRoce *s)
{
    s->inlet = (IbLinkOps) { .transmit = inlet_carry, .ready = inlet_ready };
    ib_port_set_link_ops(s->port->peer, &s->inlet);
}

void roce_subnet_init(IbRoce *s)
{
    static const IbNodeOps ops = {
        .receive = receive,
        .port_changed = port_changed,
    };
    const IbNodeInfo info = {
        .guid = IB_NIC(s)->guid,
        .port_count = 1,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_12X,
        .speed = IB_SPEED_QDR,
        .description = "QEMU RoCE gateway",
    };

    s->subnet.ask = ask;
    s->subnet.send = send_frame;
    QTAILQ_INIT(&s->subnet.queue.frames);
    ib_work_init(&s->subnet.work, feed);
    ib_work_init(&s->inlet_work, end_hold);
    ib_adapter_init(&s->node, &info, &ops);
    s->port = ib_node_port(&s->node, 1);
}
