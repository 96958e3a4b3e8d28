/*
 * A switch: its forwarding tables, and the attributes that set them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "hw/rdma/fabric/switch.h"
#include "hw/rdma/ib/agent/agent.h"
#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/fabric/trace.h"

static IbSwitch *switch_of(IbPort *port)
{
    return container_of(port->node, IbSwitch, node);
}

static uint64_t switch_all_ports(const IbSwitch *sw)
{
    return MAKE_64BIT_MASK(0, sw->node.port_count + 1);
}

static uint64_t switch_port_bit(const IbSwitch *sw, uint8_t number)
{
    return number <= sw->node.port_count ? BIT_ULL(number) : 0;
}

static uint64_t switch_route(IbPort *ingress, uint16_t dlid)
{
    const IbSwitch *sw = switch_of(ingress);
    unsigned index = dlid - IB_LID_MULTICAST;
    uint64_t set;

    if (!ib_lid_is_multicast(dlid)) {
        return dlid && dlid <= sw->linear_top && dlid < IB_SWITCH_LIDS ?
               switch_port_bit(sw, sw->linear[dlid]) : 0;
    }
    set = index < IB_SWITCH_MLIDS ? sw->multicast[index] : 0;
    if (!set) {
        set = sw->multicast[IB_SWITCH_FLOOD_LID - IB_LID_MULTICAST];
    }
    if (!set) {
        set = switch_port_bit(sw, ingress->number == sw->multicast_primary ?
                                  sw->multicast_other : sw->multicast_primary);
    }
    return set & switch_all_ports(sw);
}

static void switch_receive(IbPort *port, const IbPacket *pkt)
{
    ib_port_drop(port, pkt, IB_DROP_NO_QP);
}

static void switch_port_changed(IbPort *port, unsigned changes)
{
    IbPort *own = ib_node_port(port->node, 0);

    if (changes & IB_CHANGED_LINK) {
        switch_of(port)->port_changed = true;
        ib_trap_link(port->node);
        if (own->manager_ops) {
            own->manager_ops->port_changed(own, IB_CHANGED_LINK);
        }
    }
}

static IbMadStatus switch_write_info(IbSwitch *sw, const uint8_t *in)
{
    if (ib_get(in, IB_SI_LINEAR_TOP) >= IB_SWITCH_LIDS) {
        return IB_MAD_BAD_VALUE;
    }
    sw->linear_top = ib_get(in, IB_SI_LINEAR_TOP);
    sw->multicast_primary = ib_get(in, IB_SI_MULTICAST_PRIMARY);
    sw->multicast_other = ib_get(in, IB_SI_MULTICAST_OTHER);
    sw->life_time = ib_get(in, IB_SI_LIFE_TIME);
    trace_ib_switch_set_info(sw->node.guid, sw->linear_top);
    if (ib_get(in, IB_SI_PORT_CHANGED)) {
        sw->port_changed = false;
        ib_trap_cancel(ib_node_port(&sw->node, 0), IB_TRAP_LINK);
    }
    ib_loop_unblock();
    return IB_MAD_OK;
}

static IbMadStatus switch_info(const IbSmpRequest *req)
{
    IbSwitch *sw = switch_of(req->port);
    IbMadStatus status = req->in ? switch_write_info(sw, req->in) : IB_MAD_OK;
    uint8_t *out = req->out;

    ib_put(out, IB_SI_LINEAR_CAP, IB_SWITCH_LIDS);
    ib_put(out, IB_SI_MULTICAST_CAP, IB_SWITCH_MLIDS);
    ib_put(out, IB_SI_LINEAR_TOP, sw->linear_top);
    ib_put(out, IB_SI_MULTICAST_PRIMARY, sw->multicast_primary);
    ib_put(out, IB_SI_MULTICAST_OTHER, sw->multicast_other);
    ib_put(out, IB_SI_LIFE_TIME, sw->life_time);
    ib_put(out, IB_SI_PORT_CHANGED, sw->port_changed);
    ib_put(out, IB_SI_PARTITION_CAP, IB_PORT_PKEYS);
    ib_put(out, IB_SI_INBOUND_CAP, 1);
    ib_put(out, IB_SI_OUTBOUND_CAP, 1);
    ib_put(out, IB_SI_ENHANCED_PORT0, 1);
    return status;
}

static IbMadStatus switch_linear_table(const IbSmpRequest *req)
{
    uint8_t *block;

    if (req->modifier >= IB_SWITCH_LIDS / IB_LINEAR_BLOCK) {
        return IB_MAD_BAD_VALUE;
    }
    block = &switch_of(req->port)->linear[req->modifier * IB_LINEAR_BLOCK];
    if (req->in) {
        memcpy(block, req->in, IB_LINEAR_BLOCK);
        trace_ib_switch_set_linear(req->port->node->guid,
                                   req->modifier * IB_LINEAR_BLOCK);
        ib_loop_unblock();
    }
    memcpy(req->out, block, IB_LINEAR_BLOCK);
    return IB_MAD_OK;
}

static IbMadStatus switch_multicast_table(const IbSmpRequest *req)
{
    const unsigned width = IB_MULTICAST_POSITION_PORTS;
    IbSwitch *sw = switch_of(req->port);
    unsigned first = extract32(req->modifier, 0, 9) * IB_MULTICAST_BLOCK;
    unsigned shift = (req->modifier >> IB_MULTICAST_POSITION_SHIFT) * width;

    if (first >= IB_SWITCH_MLIDS || shift > sw->node.port_count) {
        return IB_MAD_BAD_VALUE;
    }
    for (unsigned i = 0; i < IB_MULTICAST_BLOCK; i++) {
        uint64_t *set = &sw->multicast[first + i];

        if (req->in) {
            *set = deposit64(*set, shift, width, lduw_be_p(req->in + 2 * i)) &
                   switch_all_ports(sw);
        }
        stw_be_p(req->out + 2 * i, extract64(*set, shift, width));
    }
    if (req->in) {
        trace_ib_switch_set_multicast(sw->node.guid, IB_LID_MULTICAST + first,
                                      shift);
        ib_loop_unblock();
    }
    return IB_MAD_OK;
}

static const IbNodeOps switch_ops = {
    .receive = switch_receive,
    .port_changed = switch_port_changed,
    .route = switch_route,
};

static const IbAgentConfig switch_agent = {
    .attributes = (const IbAttribute[]) {
        { IB_ATTR_SWITCH_INFO, true, switch_info },
        { IB_ATTR_LINEAR_TABLE, true, switch_linear_table },
        { IB_ATTR_MULTICAST_TABLE, true, switch_multicast_table },
        { }
    },
};

void ib_switch_init(IbSwitch *sw, uint64_t guid, uint8_t port_count)
{
    const IbNodeInfo info = {
        .guid = guid,
        .port_count = port_count,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_12X,
        .speed = IB_SPEED_QDR,
        .vendor_id = IB_VENDOR_QEMU,
        .description = "QEMU InfiniBand switch",
    };

    memset(sw, 0, sizeof(*sw));
    memset(sw->linear, IB_NO_PORT, sizeof(sw->linear));
    sw->multicast_primary = sw->multicast_other = IB_NO_PORT;
    ib_switch_node_init(&sw->node, &info, &switch_ops);
    ib_agent_start(&sw->node, &switch_agent);
}
