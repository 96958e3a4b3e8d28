/*
 * The ib-gateway device
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "hw/rdma/fabric/device.h"
#include "device.h"

static IbNic *ipoib_device_nic(IbGateway *gw)
{
    return &container_of(gw, IbGatewayDevice, gw)->parent_obj;
}

static bool ipoib_device_send(IbGateway *gw, const uint8_t *frame, size_t size)
{
    return ib_nic_send(ipoib_device_nic(gw), frame, size);
}

static void ipoib_device_room(IbGateway *gw)
{
    ib_nic_room(ipoib_device_nic(gw));
}

static IbNode *ipoib_device_create(IbNic *nic, Error **errp)
{
    static const IbGatewayOps ops = { ipoib_device_send, ipoib_device_room };
    IbGatewayDevice *s = IB_GATEWAY(nic);

    if (s->mtu < IB_GATEWAY_MIN_MTU || s->mtu > IB_GATEWAY_MAX_MTU) {
        error_setg(errp, "'mtu' must be from %d to %d", IB_GATEWAY_MIN_MTU,
                   IB_GATEWAY_MAX_MTU);
        return NULL;
    }
    ib_gateway_init(&s->gw, nic->guid, s->mtu, &ops);
    return &s->gw.node;
}

static void ipoib_device_destroy(IbNic *nic)
{
    ib_gateway_destroy(&IB_GATEWAY(nic)->gw);
}

static bool ipoib_device_has_room(IbNic *nic)
{
    return ib_gateway_has_room(&IB_GATEWAY(nic)->gw);
}

static void ipoib_device_receive(IbNic *nic, const uint8_t *frame, size_t size)
{
    ib_gateway_from_ethernet(&IB_GATEWAY(nic)->gw, frame, size);
}

static void ipoib_device_resume(IbNic *nic)
{
    ib_gateway_resume(&IB_GATEWAY(nic)->gw);
}

static bool ipoib_device_get_joined(Object *obj, Error **errp)
{
    return IB_GATEWAY(obj)->gw.group.joined;
}

static void ib_gateway_instance_init(Object *obj)
{
    IbGateway *gw = &IB_GATEWAY(obj)->gw;

    object_property_add_bool(obj, "joined", ipoib_device_get_joined, NULL);
    object_property_set_description(obj, "joined",
        "read-only: whether the gateway has joined the broadcast group");
    for (IbGatewayDrop cause = 0; cause < IB_GATEWAY_DROP_COUNT; cause++) {
        ib_add_drop_counter(obj, ib_gateway_drop_name(cause),
                            &gw->drops[cause]);
    }
}

static const Property ib_gateway_properties[] = {
    DEFINE_PROP_UINT16("mtu", IbGatewayDevice, mtu, ETH_MTU),
};

static const IbPropertyHelp ib_gateway_help[] = {
    { "mtu", "MTU of the Ethernet side, 576 to 4092" },
    { }
};

static void ib_gateway_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    IbNicClass *nc = IB_NIC_CLASS(klass);

    dc->desc = "Gateway between IP over InfiniBand and Ethernet";
    dc->vmsd = &vmstate_ib_gateway_device;
    device_class_set_props(dc, ib_gateway_properties);
    ib_describe_properties(klass, ib_gateway_help);
    nc->create = ipoib_device_create;
    nc->destroy = ipoib_device_destroy;
    nc->has_room = ipoib_device_has_room;
    nc->receive = ipoib_device_receive;
    nc->resume = ipoib_device_resume;
}

static const TypeInfo ib_gateway_types[] = {
    {
        .name = TYPE_IB_GATEWAY,
        .parent = TYPE_IB_NIC,
        .instance_size = sizeof(IbGatewayDevice),
        .instance_init = ib_gateway_instance_init,
        .class_init = ib_gateway_class_init,
    },
};

DEFINE_TYPES(ib_gateway_types)
