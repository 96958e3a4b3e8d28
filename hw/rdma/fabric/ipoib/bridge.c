/*
 * The gateway's link layer: who sent a frame, who is to get it, and ARP
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

/* An IPoIB address is a byte of flags, a QP number and a GID. */
#define IPOIB_ADDRESS_GID   4
#define IPOIB_ADDRESS_SIZE  (IPOIB_ADDRESS_GID + IB_GID_SIZE)

static const struct {
    uint16_t hardware;
    uint8_t address_size;
} links[IB_SIDE_COUNT] = {
    [IB_SIDE_IPOIB] = { ARP_INFINIBAND, IPOIB_ADDRESS_SIZE },
    [IB_SIDE_ETHERNET] = { ARP_ETHERNET, ETH_ALEN },
};

static const uint8_t broadcast_mac[ETH_ALEN] = {
    0xff, 0xff, 0xff, 0xff, 0xff, 0xff
};

static size_t bridge_arp_party_size(IbGatewaySide side)
{
    return links[side].address_size + IP_SIZE;
}

static size_t bridge_arp_size(IbGatewaySide side)
{
    return ARP_SENDER + 2 * bridge_arp_party_size(side);
}

static bool bridge_arp_is_valid(IbGatewaySide side, const uint8_t *arp,
                                size_t size)
{
    return ib_arp_is_valid(arp, size, links[side].hardware,
                           links[side].address_size);
}

/* An IPoIB address gets no flags, so peers in connected mode send datagrams. */
static void bridge_put_address(IbGateway *gw, IbGatewaySide side,
                               const IbStation *station, uint8_t *out)
{
    if (side == IB_SIDE_ETHERNET) {
        memcpy(out, station->mac, ETH_ALEN);
        return;
    }
    stl_be_p(out, station->qpn);
    if (ib_mac_is_neighbour(station->mac)) {
        memcpy(out + IPOIB_ADDRESS_GID, station->gid, IB_GID_SIZE);
    } else {
        ib_port_gid(gw->port, 0, out + IPOIB_ADDRESS_GID);
    }
}

static void bridge_forward_arp(IbGateway *gw, const IbFrameAddress *addr,
                               const IbStation *sender,
                               const IbStation *receiver, const uint8_t *arp)
{
    IbGatewaySide to = addr->to, from = ib_other_side(to);
    uint8_t *out = ib_gateway_output(gw, addr, ETH_P_ARP, bridge_arp_size(to));
    uint16_t operation = lduw_be_p(arp + ARP_OPERATION);

    if (!out) {
        return;
    }
    memset(out, 0, bridge_arp_size(to));
    stw_be_p(out + ARP_HARDWARE, links[to].hardware);
    stw_be_p(out + ARP_PROTOCOL, ETH_P_IP);
    out[ARP_LINK_SIZE] = links[to].address_size;
    out[ARP_IP_SIZE] = IP_SIZE;
    stw_be_p(out + ARP_OPERATION, operation);
    bridge_put_address(gw, to, sender, out + ARP_SENDER);
    if (receiver && operation == ARP_REPLY) {
        bridge_put_address(gw, to, receiver,
                           out + ARP_SENDER + bridge_arp_party_size(to));
    }
    for (unsigned party = 1; party <= 2; party++) {
        memcpy(out + ARP_SENDER + party * bridge_arp_party_size(to) - IP_SIZE,
               arp + ARP_SENDER + party * bridge_arp_party_size(from) - IP_SIZE,
               IP_SIZE);
    }
}

/* A frame from either side, with a private copy of its payload */
typedef struct InboundFrame {
    IbGatewaySide to;
    uint16_t type;
    uint8_t *payload;
    size_t size;
} InboundFrame;

static bool bridge_is_supported(const InboundFrame *in)
{
    return in->type == ETH_P_IP ||
           (in->type == ETH_P_ARP &&
            bridge_arp_is_valid(ib_other_side(in->to), in->payload, in->size));
}

static void bridge_drop_unsupported(IbGateway *gw, const InboundFrame *in)
{
    ib_gateway_drop(gw, in->to, in->type == ETH_P_ARP ? IB_GATEWAY_MALFORMED :
                                                        IB_GATEWAY_PROTOCOL);
}

/* @receiver is NULL for a broadcast, and for a station that is not known. */
static void bridge_forward(IbGateway *gw, const InboundFrame *in,
                           const IbStation *sender, const IbStation *receiver,
                           bool broadcast)
{
    IbFrameAddress addr = {
        in->to, receiver ? receiver->mac : broadcast_mac, sender->mac
    };

    if (in->type == ETH_P_ARP) {
        /*
         * ARP for an unknown station is broadcast, so that the gateway learns
         * again a station that it has evicted.
         */
        bridge_forward_arp(gw, &addr, sender, receiver, in->payload);
    } else if (receiver || broadcast) {
        ib_gateway_forward_ip(gw, &addr, in->payload, in->size);
    } else {
        ib_gateway_drop(gw, in->to, IB_GATEWAY_UNKNOWN_DESTINATION);
    }
}

/* Only a GRH or an ARP packet tells which port is behind a LID. */
static IbStation *bridge_learn_sender(IbGateway *gw, const IbPacket *pkt,
                                      const InboundFrame *in)
{
    const uint8_t *gid = pkt->has_grh ? pkt->grh.sgid : NULL;

    if (in->type == ETH_P_ARP) {
        gid = in->payload + ARP_SENDER + IPOIB_ADDRESS_GID;
    }
    return gid ? ib_neighbour_learn(gw, gid, pkt->slid, pkt->src_qp) :
                 ib_neighbour_by_lid(gw, pkt->slid, pkt->src_qp);
}

void ib_gateway_from_ipoib(IbGateway *gw, const IbPacket *pkt)
{
    uint8_t data[IB_MAX_PAYLOAD];
    size_t size = iov_to_buf(pkt->iov, pkt->iov_count, 0, data,
                             MIN(pkt->length, sizeof(data)));
    InboundFrame in = { IB_SIDE_ETHERNET, .payload = data + IPOIB_HEADER_SIZE };
    bool broadcast = ib_lid_is_multicast(pkt->dlid);
    const IbStation *sender;

    if (size < IPOIB_HEADER_SIZE ||
        !pkt->slid || pkt->slid >= IB_LID_MULTICAST ||
        pkt->src_qp <= IB_QPN_GSI || pkt->src_qp >= IB_QPN_MULTICAST) {
        ib_gateway_drop(gw, in.to, IB_GATEWAY_MALFORMED);
        return;
    }
    if (pkt->slid == gw->port->lid) {
        ib_gateway_drop(gw, in.to, IB_GATEWAY_LOOP);
        return;
    }
    in.type = lduw_be_p(data);
    in.size = size - IPOIB_HEADER_SIZE;
    if (!bridge_is_supported(&in)) {
        bridge_drop_unsupported(gw, &in);
        return;
    }
    sender = bridge_learn_sender(gw, pkt, &in);
    if (!sender) {
        ib_gateway_drop(gw, in.to, IB_GATEWAY_UNKNOWN_SOURCE);
        return;
    }
    bridge_forward(gw, &in, sender,
                   broadcast ? NULL : ib_host_by_qpn(gw, pkt->dest_qp),
                   broadcast);
}

static void bridge_from_host(IbGateway *gw, const uint8_t *header,
                             const InboundFrame *in)
{
    const uint8_t *destination = header + FRAME_DESTINATION;
    /* A router may answer ARP with an address that it does not send from. */
    const uint8_t *source = in->type == ETH_P_ARP ? in->payload + ARP_SENDER :
                                                    header + FRAME_SOURCE;
    bool broadcast = is_broadcast_ether_addr(destination);

    if (is_multicast_ether_addr(source)) {
        ib_gateway_drop(gw, in->to, IB_GATEWAY_MALFORMED);
    } else if (ib_mac_is_neighbour(source)) {
        ib_gateway_drop(gw, in->to, IB_GATEWAY_LOOP);
    } else if (!broadcast && is_multicast_ether_addr(destination)) {
        ib_gateway_drop(gw, in->to, IB_GATEWAY_MULTICAST);
    } else if (!broadcast && !ib_mac_is_neighbour(destination)) {
        ib_gateway_drop(gw, in->to, IB_GATEWAY_UNKNOWN_DESTINATION);
    } else {
        bridge_forward(gw, in, ib_host_learn(gw, source),
                       ib_station_by_mac(gw, IB_SIDE_IPOIB, destination),
                       broadcast);
    }
}

void ib_gateway_from_ethernet(IbGateway *gw, const uint8_t *frame, size_t size)
{
    g_autofree uint8_t *copy = NULL;
    InboundFrame in = { IB_SIDE_IPOIB };

    if (size < ETH_HLEN) {
        ib_gateway_drop(gw, in.to, IB_GATEWAY_MALFORMED);
        return;
    }
    if (!gw->group.joined) {
        ib_gateway_drop(gw, in.to, IB_GATEWAY_NOT_JOINED);
        return;
    }
    copy = g_memdup2(frame, size);
    in.type = lduw_be_p(copy + FRAME_TYPE);
    in.payload = copy + ETH_HLEN;
    in.size = size - ETH_HLEN;
    if (bridge_is_supported(&in)) {
        bridge_from_host(gw, copy, &in);
    } else {
        bridge_drop_unsupported(gw, &in);
    }
}
