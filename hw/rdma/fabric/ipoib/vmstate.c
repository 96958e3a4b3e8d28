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

static const VMStateDescription vmstate_query = {
    .name = "ib-gateway-query",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(open, IbGatewayQuery),
        VMSTATE_UINT8(sends, IbGatewayQuery),
        VMSTATE_UINT32(tid, IbGatewayQuery),
        VMSTATE_INT64(due, IbGatewayQuery),
        VMSTATE_END_OF_LIST()
    },
};

static bool ipoib_station_is_valid(void *opaque, int version_id)
{
    const IbStation *s = opaque;

    return s->qpn > IB_QPN_GSI && s->qpn < IB_QPN_MULTICAST &&
           s->slid < IB_LID_MULTICAST && s->dlid < IB_LID_MULTICAST &&
           s->sl < 16 && is_unicast_ether_addr(s->mac);
}

static const VMStateDescription vmstate_station = {
    .name = "ib-gateway-station",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(used, IbStation),
        VMSTATE_BUFFER(mac, IbStation),
        VMSTATE_UINT32(qpn, IbStation),
        VMSTATE_BUFFER(gid, IbStation),
        VMSTATE_UINT16(slid, IbStation),
        VMSTATE_UINT16(dlid, IbStation),
        VMSTATE_UINT8(sl, IbStation),
        VMSTATE_STRUCT(path, IbStation, 0, vmstate_query, IbGatewayQuery),
        VMSTATE_BOOL(client.known, IbStation),
        VMSTATE_UINT8(client.htype, IbStation),
        VMSTATE_UINT8(client.hlen, IbStation),
        VMSTATE_BUFFER(client.chaddr, IbStation),
        VMSTATE_VALIDATE("addresses in range", ipoib_station_is_valid),
        VMSTATE_END_OF_LIST()
    },
};

static int ipoib_check_stations(QEMUFile *f, void *opaque, size_t size,
                                const VMStateField *field)
{
    IbGatewayIface *iface = opaque;

    if (iface->station_count > IB_GATEWAY_STATIONS) {
        error_report("the saved gateway has more than %d stations on one side",
                     IB_GATEWAY_STATIONS);
        iface->station_count = 0;
        return -EINVAL;
    }
    return 0;
}

static int ipoib_iface_post_load(void *opaque, int version_id)
{
    IbGatewayIface *iface = opaque;

    ib_work_schedule(&iface->work);
    return 0;
}

static const VMStateDescription vmstate_iface = {
    .name = "ib-gateway-iface",
    .post_load = ipoib_iface_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(station_count, IbGatewayIface),
        VMSTATE_IB_LOAD_STEP("station count", ipoib_check_stations),
        VMSTATE_STRUCT_VARRAY_UINT32(stations, IbGatewayIface, station_count, 0,
                                     vmstate_station, IbStation),
        VMSTATE_IB_GATEWAY_QUEUE(queue, IbGatewayIface,
                                 ETH_HLEN + IB_GATEWAY_MAX_MTU),
        VMSTATE_END_OF_LIST()
    },
};

static int ipoib_post_load(void *opaque, int version_id)
{
    IbGateway *gw = opaque;

    if (gw->group.joined && !ib_gateway_group_is_valid(&gw->group)) {
        error_report("the saved broadcast group is not valid");
        gw->group.joined = false;
        return -EINVAL;
    }
    ib_work_schedule(&gw->sa_work);
    return 0;
}

const VMStateDescription vmstate_ib_gateway = {
    .name = "ib-gateway-bridge",
    .post_load = ipoib_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT16_EQUAL(ethernet_mtu, IbGateway, IB_DIFFERS("mtu")),
        VMSTATE_STRUCT(node, IbGateway, 0, vmstate_ib_node, IbNode),
        VMSTATE_STRUCT_ARRAY(ifaces, IbGateway, IB_SIDE_COUNT, 0, vmstate_iface,
                             IbGatewayIface),
        VMSTATE_UINT64(uses, IbGateway),
        VMSTATE_UINT32(psn, IbGateway),
        VMSTATE_UINT64_ARRAY(drops, IbGateway, IB_GATEWAY_DROP_COUNT),
        VMSTATE_STRUCT(join, IbGateway, 0, vmstate_query, IbGatewayQuery),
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

static const VMStateDescription vmstate_body = {
    .name = TYPE_IB_GATEWAY,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(gw, IbGatewayDevice, 0, vmstate_ib_gateway, IbGateway),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_gateway_device =
    IB_SEALED(TYPE_IB_GATEWAY, vmstate_body, ib_device_name);
