/*
 * What the gateway's files share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_IPOIB_INTERNAL_H
#define HW_RDMA_FABRIC_IPOIB_INTERNAL_H

#include "gateway.h"

/* A frame's side and addresses.  Stations of both sides have MAC addresses. */
typedef struct IbFrameAddress {
    IbGatewaySide to;
    const uint8_t *destination;
    const uint8_t *source;
} IbFrameAddress;

static inline IbGatewaySide ib_other_side(IbGatewaySide side)
{
    return side == IB_SIDE_IPOIB ? IB_SIDE_ETHERNET : IB_SIDE_IPOIB;
}

/* gateway.c */

void ib_gateway_drop(IbGateway *gw, IbGatewaySide to, IbGatewayDrop cause);

/* The longest payload that @side takes; for IPoIB, only while joined */
unsigned ib_gateway_mtu(const IbGateway *gw, IbGatewaySide side);

/* Queue a frame, and return where its payload of @size goes, or NULL. */
uint8_t *ib_gateway_output(IbGateway *gw, const IbFrameAddress *addr,
                           uint16_t type, size_t size);

bool ib_gateway_group_is_valid(const IbGatewayGroup *group);

/* Like Linux's ib0, the gateway is in the first partition of its port. */
static inline uint16_t ib_gateway_pkey(const IbGateway *gw)
{
    return gw->port->pkeys[0];
}

/* stations.c */

/* These return NULL for an unknown station, and mark a known one as used. */
IbStation *ib_station_by_mac(IbGateway *gw, IbGatewaySide side,
                             const uint8_t *mac);
IbStation *ib_host_by_qpn(IbGateway *gw, uint32_t qpn);
IbStation *ib_neighbour_by_lid(IbGateway *gw, uint16_t slid, uint32_t qpn);

/* In a full table, these replace the station that has been idle longest. */
IbStation *ib_host_learn(IbGateway *gw, const uint8_t *mac);
IbStation *ib_neighbour_learn(IbGateway *gw, const uint8_t *gid, uint16_t slid,
                              uint32_t qpn);

/* Whether @mac is of the kind that gateways give to neighbours */
bool ib_mac_is_neighbour(const uint8_t *mac);

/* bridge.c */

/* @pkt has passed the checks of a UD QP, and is unicast or broadcast. */
void ib_gateway_from_ipoib(IbGateway *gw, const IbPacket *pkt);

/* ip.c: this changes the packet in place. */

void ib_gateway_forward_ip(IbGateway *gw, IbFrameAddress *addr, uint8_t *ip,
                           size_t size);

/* dhcp.c */

/*
 * Translate an unfragmented UDP datagram if it is DHCP.  This may change a
 * broadcast @addr to unicast.
 */
void ib_gateway_translate_dhcp(IbGateway *gw, IbFrameAddress *addr,
                               uint8_t *udp, size_t size);

#endif
