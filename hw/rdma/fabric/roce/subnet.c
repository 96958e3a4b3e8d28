/*
 * The RoCE gateway's port: packets in and out, and paths from the SA
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "roce.h"
#include "hw/rdma/fabric/trace.h"

#define PATH_MASK (IB_PR_HAS_DLID | IB_PR_HAS_SLID | IB_PR_HAS_PKEY)

/* The TID is the LID, since any response about that LID is good. */
static bool roce_path_solicit(IbRoce *s, uint32_t lid,
                              const IbGatewayFrame *cause)
{
    IbGmp gmp = ib_gateway_sa_request(s->port, IB_METHOD_GET,
                                      IB_ATTR_PATH_RECORD, lid, PATH_MASK);
    uint8_t *record = gmp.mad + IB_SA_DATA;

    ib_put(record, IB_PR_DLID, lid);
    ib_put(record, IB_PR_SLID, s->port->lid);
    ib_put(record, IB_PR_PKEY, gmp.pkey | IB_PKEY_FULL);
    trace_ib_roce_path_request(s->node.guid, lid);
    return ib_gmp_try_send(s->port, &gmp);
}

/* Ignore a refusal and retry: the port may be about to come up. */
static void roce_path_receive(IbRoce *s, const IbPacket *pkt)
{
    uint8_t mad[IB_MAD_SIZE], *record = mad + IB_SA_DATA;
    RoceNeighbour *n;

    if (!ib_gateway_receive_sa_response(s->port, pkt, mad) ||
        ib_get(mad, IB_MAD_STATUS) ||
        ib_get(mad, IB_MAD_ATTRIBUTE) != IB_ATTR_PATH_RECORD) {
        return;
    }
    n = roce_neighbour_find(&s->subnet, ib_get(mad, IB_MAD_TID));
    if (n) {
        n->sl = ib_get(record, IB_PR_SL);
        trace_ib_roce_path_learn(s->node.guid, n->ip_or_lid, n->sl);
        roce_neighbour_learn(&s->subnet, n, record + IB_PR_DGID, IB_GID_SIZE);
    }
}

/*
 * Checks for both directions.  MADs are refused, since the addresses in them
 * mean nothing on the other side.
 */
static RoceDrop roce_check_transport(IbRoce *s, const IbPacket *pkt,
                                     uint32_t peer)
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

static RoceDrop roce_subnet_to_ethernet(IbRoce *s, const IbPacket *pkt)
{
    uint32_t peer = pkt->has_grh ? roce_gid_ip(pkt->grh.dgid) : 0;
    RoceDrop cause = roce_check_transport(s, pkt, peer);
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

static void roce_subnet_receive(IbPort *port, const IbPacket *pkt)
{
    IbRoce *s = container_of(port->node, IbRoce, node);
    RoceDrop cause;

    if (pkt->dest_qp == IB_QPN_GSI && IB_OPCODE_SERVICE(pkt->opcode) == IB_UD &&
        !(pkt->has_grh && roce_gid_ip(pkt->grh.dgid))) {
        roce_path_receive(s, pkt);
        return;
    }
    cause = roce_subnet_to_ethernet(s, pkt);
    if (cause != ROCE_PASSED) {
        roce_drop(s, cause);
    }
}

static RoceDrop roce_subnet_address_packet(IbRoce *s, IbPacket *pkt)
{
    IbPort *port = s->port;
    RoceDrop cause = roce_check_transport(s, pkt, roce_gid_ip(pkt->grh.sgid));

    if (port->state != IB_PORT_ACTIVE) {
        return ROCE_PORT_DOWN;
    }
    if (cause != ROCE_PASSED) {
        return cause;
    }
    pkt->slid = port->lid;
    pkt->dlid = roce_lid(s, roce_gid_ip(pkt->grh.dgid));
    /* A peer is a full member of a partition only if the gateway is. */
    pkt->pkey &= port->pkeys[ib_port_find_pkey(port, pkt->pkey)];
    return pkt->dlid && pkt->dlid >> port->lmc != port->lid >> port->lmc ?
           ROCE_PASSED : ROCE_ADDRESS;
}

static IbGatewayResult roce_subnet_send_frame(IbRoce *s, IbGatewayFrame *frame)
{
    RocePacket in;
    RoceDrop cause = roce_decode(frame->data + ETH_HLEN, frame->size - ETH_HLEN,
                                 &in);
    const RoceNeighbour *n;
    IbGatewayResult result;

    if (cause == ROCE_PASSED) {
        cause = roce_subnet_address_packet(s, &in.pkt);
    }
    if (cause != ROCE_PASSED) {
        roce_drop(s, cause);
        return IB_GATEWAY_DONE;
    }
    n = roce_resolve(s, &s->subnet, in.pkt.dlid, frame, &result);
    if (!n) {
        return result;
    }
    if (!ib_port_request_room(s->port, in.pkt.dlid)) {
        return IB_GATEWAY_BLOCKED;
    }
    in.pkt.sl = n->sl;
    memcpy(in.pkt.grh.dgid, n->address, IB_GID_SIZE);
    ib_port_send(s->port, &in.pkt);
    return IB_GATEWAY_DONE;
}

static void roce_subnet_run(IbWork *work)
{
    IbRoce *s = container_of(work, IbRoce, subnet.work);

    roce_run_queue(s, &s->subnet);
    if (s->subnet.queue.count < ROCE_ROOM_BELOW) {
        ib_nic_room(IB_NIC(s));
    }
}

/* After any change, LIDs may have other owners. */
static void roce_subnet_port_changed(IbPort *port, unsigned changes)
{
    IbRoce *s = container_of(port->node, IbRoce, node);

    memset(s->subnet.neighbours, 0, sizeof(s->subnet.neighbours));
    ib_work_schedule(&s->subnet.work);
}

static void roce_ingress_transmit(IbLinkOps *link_ops, IbPort *from,
                                  const IbPacket *pkt)
{
    ib_port_arrive(from->peer, pkt);
}

static bool roce_ingress_ready(IbLinkOps *link_ops, IbPort *from, uint16_t dlid)
{
    IbRoce *s = container_of(link_ops, IbRoce, ingress);

    return s->ethernet.queue.count < ROCE_ROOM_BELOW ||
           ib_loop_time() >= s->hold_until;
}

/* The hold may have been renewed since this was scheduled. */
static void roce_ingress_unblock(IbWork *work)
{
    IbRoce *s = container_of(work, IbRoce, ingress_work);

    if (ib_loop_time() < s->hold_until) {
        ib_work_schedule_at(work, s->hold_until);
    } else {
        ib_loop_unblock();
    }
}

void roce_subnet_cabled(IbRoce *s)
{
    s->ingress = (IbLinkOps){ .transmit = roce_ingress_transmit,
                              .ready = roce_ingress_ready };
    ib_port_set_link_ops(s->port->peer, &s->ingress);
}

void roce_subnet_init(IbRoce *s)
{
    static const IbNodeOps ops = {
        .receive = roce_subnet_receive,
        .port_changed = roce_subnet_port_changed,
    };
    const IbNodeInfo info = {
        .guid = IB_NIC(s)->guid,
        .port_count = 1,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_12X,
        .speed = IB_SPEED_QDR,
        .description = "QEMU RoCE gateway",
    };

    s->subnet.solicit = roce_path_solicit;
    s->subnet.send = roce_subnet_send_frame;
    QTAILQ_INIT(&s->subnet.queue.frames);
    ib_work_init(&s->subnet.work, roce_subnet_run);
    ib_work_init(&s->ingress_work, roce_ingress_unblock);
    ib_adapter_init(&s->node, &info, &ops);
    ib_agent_start(&s->node, &ib_gateway_agent);
    s->port = ib_node_port(&s->node, 1);
}
