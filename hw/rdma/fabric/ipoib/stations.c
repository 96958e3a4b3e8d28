/*
 * The gateway's tables, and the addresses that it makes up
 *
 * A made-up address follows from the real one, so that it outlasts the table
 * entry and the gateway itself.  Of two stations that would share one, the
 * later takes the next that is free.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

#define MAC_PREFIX      0x021b      /* locally administered */
#define HOST_QPN_BASE   0x800000
#define HOST_QPN_BITS   22

#define FOR_EACH_STATION(s, leg) \
    for (IbStation *s = (leg)->stations; \
         s < (leg)->stations + (leg)->station_count; s++)

static IbStation *use(IbGateway *gw, IbStation *station)
{
    station->used = ++gw->uses;
    return station;
}

bool ib_mac_is_neighbour(const uint8_t *mac)
{
    return lduw_be_p(mac) == MAC_PREFIX;
}

IbStation *ib_station_by_mac(IbGateway *gw, IbGatewaySide side,
                             const uint8_t *mac)
{
    FOR_EACH_STATION(s, &gw->legs[side]) {
        if (!memcmp(s->mac, mac, ETH_ALEN)) {
            return use(gw, s);
        }
    }
    return NULL;
}

IbStation *ib_host_by_qpn(IbGateway *gw, uint32_t qpn)
{
    FOR_EACH_STATION(s, &gw->legs[IB_SIDE_ETHERNET]) {
        if (s->qpn == qpn) {
            return use(gw, s);
        }
    }
    return NULL;
}

IbStation *ib_neighbour_by_lid(IbGateway *gw, uint16_t slid, uint32_t qpn)
{
    FOR_EACH_STATION(s, &gw->legs[IB_SIDE_IPOIB]) {
        if (s->slid == slid && s->qpn == qpn) {
            return use(gw, s);
        }
    }
    return NULL;
}

static IbStation *add_station(IbGateway *gw, IbGatewaySide side,
                              const uint8_t *mac, uint32_t qpn)
{
    IbGatewayLeg *leg = &gw->legs[side];
    IbStation *station = leg->stations;

    if (leg->station_count < IB_GATEWAY_STATIONS) {
        station += leg->station_count++;
    } else {
        FOR_EACH_STATION(s, leg) {
            if (s->used < station->used) {
                station = s;
            }
        }
        /* Frames may be waiting for the path of the one that goes. */
        ib_work_schedule(&gw->legs[IB_SIDE_IPOIB].work);
    }
    *station = (IbStation) { .qpn = qpn };
    memcpy(station->mac, mac, ETH_ALEN);
    trace_ib_gateway_station(gw->node.guid,
                             side == IB_SIDE_IPOIB ? "neighbour" : "host",
                             (uint64_t)lduw_be_p(mac) << 32 |
                             (uint32_t)ldl_be_p(mac + 2), qpn);
    return use(gw, station);
}

IbStation *ib_host_learn(IbGateway *gw, const uint8_t *mac)
{
    IbStation *host = ib_station_by_mac(gw, IB_SIDE_ETHERNET, mac);
    uint32_t qpn;

    if (host) {
        return host;
    }
    qpn = HOST_QPN_BASE + ((uint32_t)ldl_be_p(mac) >> 8 ^ ldl_be_p(mac + 2)) %
                          (1 << HOST_QPN_BITS);
    while (ib_host_by_qpn(gw, qpn)) {
        qpn++;
    }
    return add_station(gw, IB_SIDE_ETHERNET, mac, qpn);
}

/* By GUID alone: the QP number changes whenever the driver is loaded. */
static IbStation *neighbour_for(IbGateway *gw, const uint8_t *gid, uint32_t qpn)
{
    uint32_t suffix = ldl_be_p(gid + 8) ^ ldl_be_p(gid + 12);
    uint8_t mac[ETH_ALEN];

    FOR_EACH_STATION(s, &gw->legs[IB_SIDE_IPOIB]) {
        if (!memcmp(s->gid + 8, gid + 8, 8)) {
            return use(gw, s);
        }
    }
    stw_be_p(mac, MAC_PREFIX);
    do {
        stl_be_p(mac + 2, suffix++);
    } while (ib_station_by_mac(gw, IB_SIDE_IPOIB, mac));
    return add_station(gw, IB_SIDE_IPOIB, mac, qpn);
}

IbStation *ib_neighbour_learn(IbGateway *gw, const uint8_t *gid, uint16_t slid,
                              uint32_t qpn)
{
    IbStation *neighbour = neighbour_for(gw, gid, qpn);

    if (neighbour->slid != slid) {
        /* It has moved, perhaps to a LID that another one had. */
        FOR_EACH_STATION(s, &gw->legs[IB_SIDE_IPOIB]) {
            if (s->slid == slid) {
                s->slid = s->dlid = 0;
            }
        }
        neighbour->slid = slid;
        neighbour->dlid = 0;
    }
    memcpy(neighbour->gid, gid, IB_GID_SIZE);
    neighbour->qpn = qpn;
    return neighbour;
}
