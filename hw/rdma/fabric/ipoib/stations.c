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

#define FOR_EACH_STATION(s, iface) \
    for (IbStation *s = (iface)->stations; \
         s < (iface)->stations + (iface)->station_count; s++)

static IbStation *station_touch(IbGateway *gw, IbStation *station)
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
    FOR_EACH_STATION(s, &gw->ifaces[side]) {
        if (!memcmp(s->mac, mac, ETH_ALEN)) {
            return station_touch(gw, s);
        }
    }
    return NULL;
}

IbStation *ib_host_by_qpn(IbGateway *gw, uint32_t qpn)
{
    FOR_EACH_STATION(s, &gw->ifaces[IB_SIDE_ETHERNET]) {
        if (s->qpn == qpn) {
            return station_touch(gw, s);
        }
    }
    return NULL;
}

IbStation *ib_neighbour_by_lid(IbGateway *gw, uint16_t slid, uint32_t qpn)
{
    FOR_EACH_STATION(s, &gw->ifaces[IB_SIDE_IPOIB]) {
        if (s->slid == slid && s->qpn == qpn) {
            return station_touch(gw, s);
        }
    }
    return NULL;
}

static IbStation *station_add(IbGateway *gw, IbGatewaySide side,
                              const uint8_t *mac, uint32_t qpn)
{
    IbGatewayIface *iface = &gw->ifaces[side];
    IbStation *station = iface->stations;

    if (iface->station_count < IB_GATEWAY_STATIONS) {
        station += iface->station_count++;
    } else {
        FOR_EACH_STATION(s, iface) {
            if (s->used < station->used) {
                station = s;
            }
        }
        /* Queued frames may be waiting for the evicted station's path. */
        ib_work_schedule(&gw->ifaces[IB_SIDE_IPOIB].work);
    }
    *station = (IbStation) { .qpn = qpn };
    memcpy(station->mac, mac, ETH_ALEN);
    trace_ib_gateway_station(gw->node.guid,
                             side == IB_SIDE_IPOIB ? "neighbour" : "host",
                             (uint64_t)lduw_be_p(mac) << 32 |
                             (uint32_t)ldl_be_p(mac + 2), qpn);
    return station_touch(gw, station);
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
    return station_add(gw, IB_SIDE_ETHERNET, mac, qpn);
}

/* Match by GUID alone: the QP number changes whenever the driver is loaded. */
static IbStation *station_find_or_add_neighbour(IbGateway *gw,
                                                const uint8_t *gid,
                                                uint32_t qpn)
{
    uint32_t suffix = ldl_be_p(gid + 8) ^ ldl_be_p(gid + 12);
    uint8_t mac[ETH_ALEN];

    FOR_EACH_STATION(s, &gw->ifaces[IB_SIDE_IPOIB]) {
        if (!memcmp(s->gid + 8, gid + 8, 8)) {
            return station_touch(gw, s);
        }
    }
    stw_be_p(mac, MAC_PREFIX);
    do {
        stl_be_p(mac + 2, suffix++);
    } while (ib_station_by_mac(gw, IB_SIDE_IPOIB, mac));
    return station_add(gw, IB_SIDE_IPOIB, mac, qpn);
}

IbStation *ib_neighbour_learn(IbGateway *gw, const uint8_t *gid, uint16_t slid,
                              uint32_t qpn)
{
    IbStation *neighbour = station_find_or_add_neighbour(gw, gid, qpn);

    if (neighbour->slid != slid) {
        /* The neighbour has a new LID, which another may have had before. */
        FOR_EACH_STATION(s, &gw->ifaces[IB_SIDE_IPOIB]) {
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
