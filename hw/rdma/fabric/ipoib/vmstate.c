/*
 * The gateway's saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/fabric/gateway/vmstate.h"
#include "hw/rdma/fabric/vmstate.h"
#include "device.h"
#include "internal.h"

static const VMStateDescription vmstate_ipoib_query = {
    .name = "ib-gateway-query",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(open, IbGatewayQuery),
        VMSTATE_UINT8(sends, IbGatewayQuery),
        VMSTATE_UINT32(tid, IbGatewayQuery),
        VMSTATE_INT64(due, IbGatewayQuery),
        VMSTATE_END_OF_LIST()
    },
};

static int ipoib_station_post_load(void *opaque, int version_id)
{
    const IbStation *s = opaque;

    if (s->qpn <= IB_QPN_GSI || s->qpn >= IB_QPN_MULTICAST ||
        s->slid >= IB_LID_MULTICAST || s->dlid >= IB_LID_MULTICAST ||
        s->sl >= 16 || !is_unicast_ether_addr(s->mac)) {
        error_report("a saved station has an address out of range");
        return -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_ipoib_station = {
    .name = "ib-gateway-station",
    .post_load = ipoib_station_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(used, IbStation),
        VMSTATE_BUFFER(mac, IbStation),
        VMSTATE_UINT32(qpn, IbStation),
        VMSTATE_BUFFER(gid, IbStation),
        VMSTATE_UINT16(slid, IbStation),
        VMSTATE_UINT16(dlid, IbStation),
        VMSTATE_UINT8(sl, IbStation),
        VMSTATE_STRUCT(path, IbStation, 0, vmstate_ipoib_query, IbGatewayQuery),
        VMSTATE_BOOL(client.known, IbStation),
        VMSTATE_UINT8(client.htype, IbStation),
        VMSTATE_UINT8(client.hlen, IbStation),
        VMSTATE_BUFFER(client.chaddr, IbStation),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ipoib_queue =
    IB_GATEWAY_QUEUE_VMSTATE(ETH_HLEN + IB_GATEWAY_MAX_MTU);

static bool ipoib_stations_fit(void *opaque, int version_id)
{
    return ((IbGatewayIface *)opaque)->station_count <= IB_GATEWAY_STATIONS;
}

static int ipoib_iface_pre_load(void *opaque)
{
    IbGatewayIface *iface = opaque;

    IB_UNDO_KEEP(iface, station_count, stations);
    return 0;
}

static int ipoib_iface_post_load(void *opaque, int version_id)
{
    IbGatewayIface *iface = opaque;

    ib_work_schedule(&iface->work);
    return 0;
}

static const VMStateDescription vmstate_ipoib_iface = {
    .name = "ib-gateway-iface",
    .pre_load = ipoib_iface_pre_load,
    .post_load = ipoib_iface_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(station_count, IbGatewayIface),
        VMSTATE_VALIDATE("station count", ipoib_stations_fit),
        VMSTATE_STRUCT_VARRAY_UINT32(stations, IbGatewayIface, station_count, 0,
                                     vmstate_ipoib_station, IbStation),
        VMSTATE_STRUCT(queue, IbGatewayIface, 0, vmstate_ipoib_queue,
                       IbGatewayQueue),
        VMSTATE_END_OF_LIST()
    },
};

/* A new cause goes into a subsection. */
QEMU_BUILD_BUG_ON(IB_GATEWAY_DROP_COUNT != 10);

static void ipoib_undo_load(void *opaque)
{
    IbGateway *gw = opaque;

    ib_work_schedule(&gw->sa_work);
}

static int ipoib_pre_load(void *opaque)
{
    IbGateway *gw = opaque;

    IB_UNDO_KEEP(gw, uses, tid);
    ib_undo_call(ipoib_undo_load, gw, NULL);
    return 0;
}

static int ipoib_post_load(void *opaque, int version_id)
{
    IbGateway *gw = opaque;

    if (gw->group.joined && !ib_gateway_group_is_valid(&gw->group)) {
        error_report("the saved broadcast group is not valid");
        return -EINVAL;
    }
    ib_work_schedule(&gw->sa_work);
    return 0;
}

const VMStateDescription vmstate_ib_gateway = {
    .name = "ib-gateway-bridge",
    .pre_load = ipoib_pre_load,
    .post_load = ipoib_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16_EQUAL(ethernet_mtu, IbGateway, IB_DIFFERS("mtu")),
        VMSTATE_STRUCT(node, IbGateway, 0, vmstate_ib_node, IbNode),
        VMSTATE_IB_STRUCT("ipoib", IbGateway,
                          ifaces[IB_SIDE_IPOIB], vmstate_ipoib_iface),
        VMSTATE_IB_STRUCT("ethernet", IbGateway,
                          ifaces[IB_SIDE_ETHERNET], vmstate_ipoib_iface),
        VMSTATE_UINT64(uses, IbGateway),
        VMSTATE_UINT32(psn, IbGateway),
        VMSTATE_IB_COUNTER("drop-not-joined", IbGateway,
                           drops[IB_GATEWAY_NOT_JOINED]),
        VMSTATE_IB_COUNTER("drop-malformed", IbGateway,
                           drops[IB_GATEWAY_MALFORMED]),
        VMSTATE_IB_COUNTER("drop-protocol", IbGateway,
                           drops[IB_GATEWAY_PROTOCOL]),
        VMSTATE_IB_COUNTER("drop-multicast", IbGateway,
                           drops[IB_GATEWAY_MULTICAST]),
        VMSTATE_IB_COUNTER("drop-unknown-source", IbGateway,
                           drops[IB_GATEWAY_UNKNOWN_SOURCE]),
        VMSTATE_IB_COUNTER("drop-unknown-destination", IbGateway,
                           drops[IB_GATEWAY_UNKNOWN_DESTINATION]),
        VMSTATE_IB_COUNTER("drop-loop", IbGateway, drops[IB_GATEWAY_LOOP]),
        VMSTATE_IB_COUNTER("drop-too-long", IbGateway,
                           drops[IB_GATEWAY_TOO_LONG]),
        VMSTATE_IB_COUNTER("drop-no-path", IbGateway,
                           drops[IB_GATEWAY_NO_PATH]),
        VMSTATE_IB_COUNTER("drop-queue-full", IbGateway,
                           drops[IB_GATEWAY_QUEUE_FULL]),
        VMSTATE_STRUCT(join, IbGateway, 0, vmstate_ipoib_query, IbGatewayQuery),
        VMSTATE_UINT32(tid, IbGateway),
        VMSTATE_BOOL(group.joined, IbGateway),
        VMSTATE_UINT16(group.mlid, IbGateway),
        VMSTATE_UINT32(group.qkey, IbGateway),
        VMSTATE_UINT8(group.mtu, IbGateway),
        VMSTATE_UINT8(group.sl, IbGateway),
        VMSTATE_UINT8(group.traffic_class, IbGateway),
        VMSTATE_UINT8(group.hop_limit, IbGateway),
        VMSTATE_UINT32(group.flow_label, IbGateway),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ipoib_body = {
    .name = TYPE_IB_GATEWAY,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(gw, IbGatewayDevice, 0, vmstate_ib_gateway, IbGateway),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_gateway_device =
    IB_VMSTATE_SECTION(TYPE_IB_GATEWAY, vmstate_ipoib_body, ib_device_name);
