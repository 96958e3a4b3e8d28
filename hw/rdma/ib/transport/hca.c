/*
 * A channel adapter as the fabric sees it: from its ports to its QPs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

static uint8_t lmc_mask(const IbPort *port)
{
    return (1u << port->lmc) - 1;
}

void ib_address_packet(const IbPort *port, const IbAddress *address,
                       IbPacket *pkt)
{
    pkt->sl = address->sl;
    pkt->dlid = address->dlid;
    pkt->slid = port->lid | (address->path_bits & lmc_mask(port));
    pkt->has_grh = address->has_grh;
    if (address->has_grh) {
        pkt->grh = address->grh;
    }
}

uint8_t ib_path_bits(const IbPort *port, const IbPacket *pkt)
{
    return pkt->dlid < IB_LID_MULTICAST ? pkt->dlid & lmc_mask(port) : 0;
}

void ib_deliver(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    if (!qp) {
        ib_port_drop(port, pkt, IB_DROP_NO_QP);
    } else if (IB_OPCODE_SERVICE(pkt->opcode) != qp->service) {
        ib_port_drop(port, pkt, IB_DROP_WRONG_PEER);
    } else if (!ib_qp_may(qp, IB_MAY_RECEIVE)) {
        ib_port_drop(port, pkt, IB_DROP_QP_STATE);
    } else if (qp->service == IB_UD) {
        ib_ud_receive(qp, port, pkt);
    } else {
        ib_connection_receive(qp, port, pkt);
    }
}

static void receive(IbPort *port, const IbPacket *pkt)
{
    IbHca *hca = container_of(port->node, IbHca, node);

    if (ib_lid_is_multicast(pkt->dlid)) {
        ib_group_receive(hca, port, pkt);
    } else if (pkt->has_grh && !ib_port_has_gid(port, pkt->grh.dgid)) {
        ib_port_drop(port, pkt, IB_DROP_ADDRESS);
    } else {
        ib_deliver(hca->ops->find_qp(hca, port, pkt->dest_qp), port, pkt);
    }
}

static void port_changed(IbPort *port, unsigned changes)
{
    IbHca *hca = container_of(port->node, IbHca, node);

    hca->ops->port_changed(hca, port, changes);
}

void ib_hca_init(IbHca *hca, const IbAdapterInfo *info, const IbHcaOps *ops)
{
    static const IbNodeOps node_ops = {
        .receive = receive,
        .port_changed = port_changed,
    };

    assert(info->port_count <= IB_HCA_MAX_PORTS);
    hca->ops = ops;
    ib_outlet_init(&hca->outlet);
    hca->members = g_new(IbMember, IB_MAX_ATTACHMENTS);
    ib_adapter_init(&hca->node, info, &node_ops);
}

void ib_hca_destroy(IbHca *hca)
{
    ib_hca_reset(hca);
    ib_node_destroy(&hca->node);
    g_clear_pointer(&hca->members, g_free);
}
