/*
 * The ib-link device: a cable from a switch to a netdev or to another switch
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "hw/rdma/fabric/device.h"

#define TYPE_IB_LINK "ib-link"
OBJECT_DECLARE_SIMPLE_TYPE(IbLinkDevice, IB_LINK)

struct IbLinkDevice {
    DeviceState parent_obj;

    IbSwitchDevice *switch_dev;
    uint8_t port;
    IbSwitchDevice *peer;
    uint8_t peer_port;
    NICConf conf;
    IbNetdevOptions options;
};

/* Port @number of @s, or with 0 its lowest free port; never @other_end */
static IbPort *ib_link_choose_port(IbSwitchDevice *s, uint8_t number,
                                   const IbPort *other_end, Error **errp)
{
    IbNode *node = ib_switch_device_node(s);
    IbPort *port = number ? ib_node_port(node, number) :
                            ib_switch_free_port(s, 0);

    if (!number && port && port == other_end) {
        port = ib_switch_free_port(s, port->number);
    }
    if (!port && number) {
        error_setg(errp, "the InfiniBand switch has no port %u, only 1 to %u",
                   number, node->port_count);
    } else if (!port) {
        error_setg(errp, "all %u ports of the InfiniBand switch are in use",
                   node->port_count);
    } else if (port == other_end || ib_port_is_cabled(port)) {
        error_setg(errp, "port %u of the InfiniBand switch is in use", number);
        return NULL;
    }
    return port;
}

static bool ib_link_check_properties(const IbLinkDevice *link, Error **errp)
{
    if (!link->peer == !ib_netdev_named(&link->conf)) {
        error_setg(errp, "an ib-link needs either 'netdev' or 'peer'");
        return false;
    }
    if (link->peer && (link->options.crcs || link->options.timeout)) {
        error_setg(errp, "'link-crc' and 'link-timeout' need 'netdev'");
        return false;
    }
    if (link->peer && !link->options.shm) {
        error_setg(errp, "'link-shm' needs 'netdev'");
        return false;
    }
    if (!link->peer && link->peer_port) {
        error_setg(errp, "'peer-port' needs 'peer'");
        return false;
    }
    return link->peer || ib_netdev_check(&link->conf, errp);
}

static void ib_link_realize(DeviceState *dev, Error **errp)
{
    IbLinkDevice *link = IB_LINK(dev);
    IbSwitchDevice *s;
    IbPort *port, *far;

    if (!ib_link_check_properties(link, errp)) {
        return;
    }
    s = link->switch_dev ?: ib_builtin_switch(errp);
    port = s ? ib_link_choose_port(s, link->port, NULL, errp) : NULL;
    if (!port) {
        return;
    }
    if (!link->peer) {
        ib_netdev_connect(port, &link->conf, &link->options, dev);
        return;
    }
    far = ib_link_choose_port(link->peer, link->peer_port, port, errp);
    if (far) {
        ib_port_connect(port, far);
    }
}

static const Property ib_link_properties[] = {
    DEFINE_PROP_LINK("switch", IbLinkDevice, switch_dev, TYPE_IB_SWITCH,
                     IbSwitchDevice *),
    DEFINE_PROP_UINT8("port", IbLinkDevice, port, 0),
    DEFINE_PROP_LINK("peer", IbLinkDevice, peer, TYPE_IB_SWITCH,
                     IbSwitchDevice *),
    DEFINE_PROP_UINT8("peer-port", IbLinkDevice, peer_port, 0),
    DEFINE_PROP_NETDEV("netdev", IbLinkDevice, conf.peers),
    DEFINE_IB_NETDEV_OPTIONS(IbLinkDevice, options),
};

static const IbPropertyHelp ib_link_help[] = {
    { "port", "port number on the switch; 0 for the lowest free port" },
    { "peer", "ID of the ib-switch at the other end, in place of a netdev" },
    { "peer-port", "port number on the peer switch; 0 for the lowest free "
                   "port" },
    { }
};

/* The ports and the netdev's end of the cable hold all the state. */
static void ib_link_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "InfiniBand cable from a switch to a netdev or a switch";
    dc->realize = ib_link_realize;
    dc->hotpluggable = false;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, ib_link_properties);
    ib_describe_properties(klass, ib_link_help);
}

static const TypeInfo ib_link_types[] = {
    {
        .name = TYPE_IB_LINK,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbLinkDevice),
        .class_init = ib_link_class_init,
    },
};

DEFINE_TYPES(ib_link_types)
