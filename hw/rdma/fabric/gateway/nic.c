/*
 * The base of the gateway devices: one port on a switch, and one netdev
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "qapi/error.h"
#include "system/replay.h"
#include "hw/rdma/fabric/device.h"
#include "nic.h"

#define DEFAULT_GUID    0x525400fffe000000ULL

static bool ib_nic_can_receive(NetClientState *nc)
{
    IbNic *s = qemu_get_nic_opaque(nc);

    return IB_NIC_GET_CLASS(s)->has_room(s);
}

static ssize_t ib_nic_receive(NetClientState *nc, const uint8_t *frame,
                              size_t size)
{
    IbNic *s = qemu_get_nic_opaque(nc);

    /* QEMU flushes its queue without asking again. */
    if (!ib_nic_can_receive(nc)) {
        return 0;
    }
    IB_NIC_GET_CLASS(s)->receive(s, frame, size);
    return size ?: 1;
}

static void ib_nic_sent(NetClientState *nc, ssize_t size)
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
    return qemu_send_packet_async(nc, frame, size, ib_nic_sent) != 0;
}

void ib_nic_room(IbNic *s)
{
    qemu_flush_queued_packets(qemu_get_queue(s->nic));
}

static void ib_nic_realize(DeviceState *dev, Error **errp)
{
    static NetClientInfo net_info = {
        .type = NET_CLIENT_DRIVER_NIC,
        .size = sizeof(NICState),
        .can_receive = ib_nic_can_receive,
        .receive = ib_nic_receive,
    };
    static unsigned count;
    IbNic *s = IB_NIC(dev);
    IbNode *node;

    if (s->conf.peers.queues != 1 || !s->conf.peers.ncs[0]) {
        error_setg(errp, "'netdev' must name an Ethernet netdev with one "
                   "queue");
        return;
    }
    if (!ib_check_single_port_guid(s->guid, errp)) {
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
    DEFINE_PROP_LINK("switch", IbNic, attachment.switch_dev, TYPE_IB_SWITCH,
                     IbSwitchDevice *),
    DEFINE_PROP_UINT64("guid", IbNic, guid, 0),
    DEFINE_IB_DEBUG_PROPERTIES(IbNic, attachment.debug),
};

static const IbPropertyHelp ib_nic_help[] = {
    { "netdev", "ID of the netdev that leads to the Ethernet" },
    { }
};

/* Like a switch, a gateway is outside the machine and has no reset. */
static void ib_nic_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->realize = ib_nic_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_nic_properties);
    ib_describe_properties(klass, ib_nic_help);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

static const TypeInfo ib_nic_types[] = {
    {
        .name = TYPE_IB_NIC,
        .parent = TYPE_DEVICE,
        .abstract = true,
        .instance_size = sizeof(IbNic),
        .class_size = sizeof(IbNicClass),
        .class_init = ib_nic_class_init,
    },
};

DEFINE_TYPES(ib_nic_types)
