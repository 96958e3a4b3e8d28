/*
 * Nodes, and the addresses of their ports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "core.h"

static void ib_port_init(IbPort *port, IbNode *node, uint8_t number,
                         const IbNodeInfo *info)
{
    port->node = node;
    port->number = number;
    port->plugged = true;
    port->state = number ? IB_PORT_DOWN : IB_PORT_INIT;
    port->phys_state = number ? IB_PHYS_POLLING : IB_PHYS_LINK_UP;
    port->down_default = IB_PHYS_POLLING;
    port->width = info->width;
    port->speed = info->speed;
    port->width_enabled = node->widths;
    port->speed_enabled = node->speeds;
    port->mtu = info->mtu;
    port->operational_vls = IB_VL_CAP;
    port->pkeys[0] = IB_PKEY_DEFAULT;

    if (ib_port_is_end(port)) {
        port->gid_prefix = IB_GID_PREFIX_DEFAULT;
        port->guids[0] = ib_port_own_guid(port);
    }
}

static void ib_node_init(IbNode *node, IbNodeType type, const IbNodeInfo *info,
                         const IbNodeOps *ops)
{
    unsigned first = type == IB_NODE_SWITCH ? 0 : 1;

    assert(info->port_count && info->port_count <= IB_MAX_PORTS);
    *node = (IbNode) {
        .ops = ops,
        .guid = info->guid,
        .port_count = info->port_count,
        .type = type,
        .mtu_cap = info->mtu,
        /* A port supports every width and speed up to its best. */
        .widths = 2 * info->width - 1,
        .speeds = 2 * info->speed - 1,
        .vendor_id = info->vendor_id,
        .device_id = info->device_id,
        .revision = info->revision,
        .compat = IB_COMPAT_LATEST,
        .timed = info->timed,
        .port_slots = info->port_count + 1 - first,
    };
    pstrcpy(node->description, sizeof(node->description), info->description);
    node->ports = g_new0(IbPort, node->port_slots);
    for (unsigned i = 0; i < node->port_slots; i++) {
        ib_port_init(&node->ports[i], node, first + i, info);
    }
    ib_egress_init(node);
    ib_count_throttles(!!ops->has_room);
}

void ib_adapter_init(IbNode *node, const IbNodeInfo *info,
                     const IbNodeOps *ops)
{
    ib_node_init(node, IB_NODE_ADAPTER, info, ops);
}

void ib_switch_node_init(IbNode *node, const IbNodeInfo *info,
                         const IbNodeOps *ops)
{
    ib_node_init(node, IB_NODE_SWITCH, info, ops);
}

void ib_node_destroy(IbNode *node)
{
    for (unsigned i = 0; i < node->port_slots; i++) {
        ib_port_disconnect(&node->ports[i]);
    }
    ib_egress_reset(node);
    if (node->agent_ops) {
        node->agent_ops->destroy(node);
    }
    ib_count_throttles(-!!node->ops->has_room);
    node->port_slots = 0;
    g_clear_pointer(&node->ports, g_free);
}

IbPort *ib_node_port(IbNode *node, uint64_t number)
{
    uint64_t slot = number - (node->type != IB_NODE_SWITCH);

    return slot < node->port_slots ? &node->ports[slot] : NULL;
}

void ib_port_gid(const IbPort *port, unsigned index, uint8_t gid[IB_GID_SIZE])
{
    stq_be_p(gid, port->gid_prefix);
    stq_be_p(gid + 8, port->guids[index]);
}

bool ib_port_has_gid(const IbPort *port, const uint8_t gid[IB_GID_SIZE])
{
    uint64_t prefix = ldq_be_p(gid), guid = ldq_be_p(gid + 8);

    /* The link-local prefix stays valid beside the subnet's own. */
    if (!guid ||
        (prefix != port->gid_prefix && prefix != IB_GID_PREFIX_DEFAULT)) {
        return false;
    }
    for (unsigned i = 0; i < IB_PORT_GUIDS; i++) {
        if (port->guids[i] == guid) {
            return true;
        }
    }
    return false;
}

int ib_port_find_pkey(const IbPort *port, uint16_t pkey)
{
    for (int i = 0; i < IB_PORT_PKEYS; i++) {
        if (ib_pkey_match(port->pkeys[i], pkey)) {
            return i;
        }
    }
    return -1;
}
