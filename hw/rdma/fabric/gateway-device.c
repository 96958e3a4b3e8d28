/*
 * The ib-gateway device, and the base that it shares with ib-roce
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "hw/rdma/ib/sealed.h"
#include "qapi/error.h"
#include "system/replay.h"
#include "device.h"
#include "gateway.h"
#include "gateway-device.h"

#define TYPE_IB_GATEWAY "ib-gateway"
OBJECT_DECLARE_SIMPLE_TYPE(IbGatewayDevice, IB_GATEWAY)

#define DEFAULT_GUID    0x525400fffe000000ULL

static bool net_can_receive(NetClientState *nc)
{
    IbNic *s = qemu_get_nic_opaque(nc);

    return IB_NIC_GET_CLASS(s)->has_room(s);
}

static ssize_t net_receive(NetClientState *nc, const uint8_t *frame,
                           size_t size)
{
    IbNic *s = qemu_get_nic_opaque(nc);

    /* QEMU flushes its queue without asking again. */
    if (!net_can_receive(nc)) {
        return 0;
    }
    IB_NIC_GET_CLASS(s)->receive(s, frame, size);
    return size ?: 1;
}

static void net_sent(NetClientState *nc, ssize_t size)
{
    IbNic *s = qemu_get_nic_opaque(nc);

    IB_NIC_GET_CLASS(s)->resume(s);
}

bool ib_nic_send(IbNic *s, const uint8_t *frame, size_t size)
{
    NetClientState *nc = qemu_get_queue(s->nic);

    /*
     * In a replay no netdev is ever busy, so a recorded guest must not see one
     * that is.  QEMU's own queue, which has a cap, holds the frames instead.
     */
    if (replay_mode != REPLAY_MODE_NONE) {
        qemu_send_packet(nc, frame, size);
        return true;
    }
    return qemu_send_packet_async(nc, frame, size, net_sent) != 0;
}

void ib_nic_room(IbNic *s)
{
    qemu_flush_queued_packets(qemu_get_queue(s->nic));
}

void ib_nic_add_drops(Object *obj, const char *cause, const uint64_t *count)
{
    g_autofree char *name = g_strconcat("dropped-", cause, NULL);

    object_property_add_uint64_ptr(obj, name, count, OBJ_PROP_FLAG_READ);
}

static void ib_nic_realize(DeviceState *dev, Error **errp)
{
    static NetClientInfo net_info = {
        .type = NET_CLIENT_DRIVER_NIC,
        .size = sizeof(NICState),
        .can_receive = net_can_receive,
        .receive = net_receive,
    };
    static unsigned count;
    IbNic *s = IB_NIC(dev);
    IbNode *node;

    if (s->conf.peers.queues != 1 || !s->conf.peers.ncs[0]) {
        error_setg(errp, "'netdev' must name an Ethernet netdev with one "
                   "queue");
        return;
    }
    if (s->guid == UINT64_MAX) {
        error_setg(errp, "'guid' is too high: the port has this GUID plus 1");
        return;
    }
    s->guid = s->guid ?: DEFAULT_GUID + (count << 8);
    node = IB_NIC_GET_CLASS(s)->create(s, errp);
    if (!node) {
        return;
    }
    if (!ib_attach(&s->attachment, dev, node, errp)) {
        IB_NIC_GET_CLASS(s)->destroy(s);
        return;
    }
    count++;

    /* QEMU announces the NIC with this address after a migration. */
    qemu_macaddr_default_if_unset(&s->conf.macaddr);
    s->nic = qemu_new_nic(&net_info, &s->conf, object_get_typename(OBJECT(s)),
                          dev->id, &dev->mem_reentrancy_guard, s);
    qemu_format_nic_info_str(qemu_get_queue(s->nic), s->conf.macaddr.a);
}

static const Property ib_nic_properties[] = {
    DEFINE_PROP_NETDEV("netdev", IbNic, conf.peers),
    DEFINE_PROP_LINK("switch", IbNic, attachment.chosen, TYPE_IB_SWITCH,
                     IbSwitchDevice *),
    DEFINE_PROP_UINT64("guid", IbNic, guid, 0),
};

/* Like a switch, it is no part of the machine and has no reset. */
static void ib_nic_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->realize = ib_nic_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_nic_properties);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

struct IbGatewayDevice {
    IbNic parent_obj;

    uint16_t mtu;
    IbGateway gw;
};

static IbNic *nic_of(IbGateway *gw)
{
    return &container_of(gw, IbGatewayDevice, gw)->parent_obj;
}

static bool gateway_send(IbGateway *gw, const uint8_t *frame, size_t size)
{
    return ib_nic_send(nic_of(gw), frame, size);
}

static void gateway_room(IbGateway *gw)
{
    ib_nic_room(nic_of(gw));
}

static IbNode *gateway_create(IbNic *nic, Error **errp)
{
    static const IbGatewayOps ops = { gateway_send, gateway_room };
    IbGatewayDevice *s = IB_GATEWAY(nic);

    if (s->mtu < IB_GATEWAY_MIN_MTU || s->mtu > IB_GATEWAY_MAX_MTU) {
        error_setg(errp, "'mtu' must be from %d to %d", IB_GATEWAY_MIN_MTU,
                   IB_GATEWAY_MAX_MTU);
        return NULL;
    }
    ib_gateway_init(&s->gw, nic->guid, s->mtu, &ops);
    return &s->gw.node;
}

static void gateway_destroy(IbNic *nic)
{
    ib_gateway_destroy(&IB_GATEWAY(nic)->gw);
}

static bool gateway_has_room(IbNic *nic)
{
    return ib_gateway_has_room(&IB_GATEWAY(nic)->gw);
}

static void gateway_receive(IbNic *nic, const uint8_t *frame, size_t size)
{
    ib_gateway_from_ethernet(&IB_GATEWAY(nic)->gw, frame, size);
}

static void gateway_resume(IbNic *nic)
{
    ib_gateway_resume(&IB_GATEWAY(nic)->gw);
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
        ib_nic_add_drops(obj, ib_gateway_drop_name(cause), &gw->drops[cause]);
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
    DEFINE_PROP_UINT16("mtu", IbGatewayDevice, mtu, ETH_MTU),
};

static void ib_gateway_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    IbNicClass *nc = IB_NIC_CLASS(klass);

    dc->desc = "Gateway between IP over InfiniBand and Ethernet";
    dc->vmsd = &vmstate_ib_gateway_device;
    device_class_set_props(dc, ib_gateway_properties);
    nc->create = gateway_create;
    nc->destroy = gateway_destroy;
    nc->has_room = gateway_has_room;
    nc->receive = gateway_receive;
    nc->resume = gateway_resume;
}

static const TypeInfo ib_gateway_types[] = {
    {
        .name = TYPE_IB_NIC,
        .parent = TYPE_DEVICE,
        .abstract = true,
        .instance_size = sizeof(IbNic),
        .class_size = sizeof(IbNicClass),
        .class_init = ib_nic_class_init,
    },
    {
        .name = TYPE_IB_GATEWAY,
        .parent = TYPE_IB_NIC,
        .instance_size = sizeof(IbGatewayDevice),
        .instance_init = ib_gateway_instance_init,
        .class_init = ib_gateway_class_init,
    },
};

DEFINE_TYPES(ib_gateway_types)
