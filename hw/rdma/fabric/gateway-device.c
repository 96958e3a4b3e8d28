/*
 * The ib-gateway device: a gateway between a switch and a netdev
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "hw/rdma/fabric/attach.h"
#include "hw/rdma/ib/sealed.h"
#include "net/net.h"
#include "qapi/error.h"
#include "device.h"
#include "gateway.h"

#define TYPE_IB_GATEWAY "ib-gateway"
OBJECT_DECLARE_SIMPLE_TYPE(IbGatewayDevice, IB_GATEWAY)

#define DEFAULT_GUID    0x525400fffe000000ULL

struct IbGatewayDevice {
    DeviceState parent_obj;

    uint64_t guid;
    uint16_t mtu;
    NICConf conf;
    IbAttachment attachment;

    NICState *nic;
    IbGateway gw;
};

static IbGateway *gateway_of(NetClientState *nc)
{
    return &IB_GATEWAY(qemu_get_nic_opaque(nc))->gw;
}

static NetClientState *client_of(IbGateway *gw)
{
    return qemu_get_queue(container_of(gw, IbGatewayDevice, gw)->nic);
}

static bool net_can_receive(NetClientState *nc)
{
    return ib_gateway_has_room(gateway_of(nc));
}

static ssize_t net_receive(NetClientState *nc, const uint8_t *frame,
                           size_t size)
{
    /* QEMU flushes its queue without asking again. */
    if (!net_can_receive(nc)) {
        return 0;
    }
    ib_gateway_from_ethernet(gateway_of(nc), frame, size);
    return size ?: 1;
}

static void net_sent(NetClientState *nc, ssize_t size)
{
    ib_gateway_resume(gateway_of(nc));
}

static bool gateway_send(IbGateway *gw, const uint8_t *frame, size_t size)
{
    return qemu_send_packet_async(client_of(gw), frame, size, net_sent) != 0;
}

static void gateway_room(IbGateway *gw)
{
    qemu_flush_queued_packets(client_of(gw));
}

static bool check_properties(const IbGatewayDevice *s, Error **errp)
{
    if (s->conf.peers.queues != 1 || !s->conf.peers.ncs[0]) {
        error_setg(errp, "'netdev' must name an Ethernet netdev with one "
                   "queue");
        return false;
    }
    if (s->mtu < IB_GATEWAY_MIN_MTU || s->mtu > IB_GATEWAY_MAX_MTU) {
        error_setg(errp, "'mtu' must be from %d to %d", IB_GATEWAY_MIN_MTU,
                   IB_GATEWAY_MAX_MTU);
        return false;
    }
    if (s->guid == UINT64_MAX) {
        error_setg(errp, "'guid' is too high: the port has this GUID plus 1");
        return false;
    }
    return true;
}

static void ib_gateway_realize(DeviceState *dev, Error **errp)
{
    static const IbGatewayOps ops = { gateway_send, gateway_room };
    static NetClientInfo net_info = {
        .type = NET_CLIENT_DRIVER_NIC,
        .size = sizeof(NICState),
        .can_receive = net_can_receive,
        .receive = net_receive,
    };
    static unsigned count;
    IbGatewayDevice *s = IB_GATEWAY(dev);

    if (!check_properties(s, errp)) {
        return;
    }
    s->guid = s->guid ?: DEFAULT_GUID + (count << 8);
    ib_gateway_init(&s->gw, s->guid, s->mtu, &ops);
    if (!ib_attach(&s->attachment, dev, &s->gw.node, errp)) {
        ib_gateway_destroy(&s->gw);
        return;
    }
    count++;

    /* Only QEMU uses this address, to announce the NIC after a migration. */
    qemu_macaddr_default_if_unset(&s->conf.macaddr);
    s->nic = qemu_new_nic(&net_info, &s->conf, TYPE_IB_GATEWAY, dev->id,
                          &dev->mem_reentrancy_guard, s);
    qemu_format_nic_info_str(qemu_get_queue(s->nic), s->conf.macaddr.a);
}

static bool get_joined(Object *obj, Error **errp)
{
    return IB_GATEWAY(obj)->gw.group.joined;
}

static void ib_gateway_instance_init(Object *obj)
{
    IbGateway *gw = &IB_GATEWAY(obj)->gw;

    object_property_add_bool(obj, "joined", get_joined, NULL);
    for (IbGatewayDrop cause = 0; cause < IB_GATEWAY_DROP_COUNT; cause++) {
        g_autofree char *name =
            g_strconcat("dropped-", ib_gateway_drop_name(cause), NULL);

        object_property_add_uint64_ptr(obj, name, &gw->drops[cause],
                                       OBJ_PROP_FLAG_READ);
    }
}

static const VMStateDescription vmstate_body = {
    .name = TYPE_IB_GATEWAY,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(gw, IbGatewayDevice, 0, vmstate_ib_gateway, IbGateway),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_gateway_device =
    IB_SEALED(TYPE_IB_GATEWAY, vmstate_body, ib_device_name);

static const Property ib_gateway_properties[] = {
    DEFINE_PROP_NETDEV("netdev", IbGatewayDevice, conf.peers),
    DEFINE_PROP_LINK("switch", IbGatewayDevice, attachment.chosen,
                     TYPE_IB_SWITCH, IbSwitchDevice *),
    DEFINE_PROP_UINT64("guid", IbGatewayDevice, guid, 0),
    DEFINE_PROP_UINT16("mtu", IbGatewayDevice, mtu, ETH_MTU),
};

/* Like a switch, it is no part of the machine and has no reset. */
static void ib_gateway_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Gateway between IP over InfiniBand and Ethernet";
    dc->realize = ib_gateway_realize;
    dc->vmsd = &vmstate_ib_gateway_device;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_gateway_properties);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

static const TypeInfo ib_gateway_types[] = {
    {
        .name = TYPE_IB_GATEWAY,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbGatewayDevice),
        .instance_init = ib_gateway_instance_init,
        .class_init = ib_gateway_class_init,
    },
};

DEFINE_TYPES(ib_gateway_types)
