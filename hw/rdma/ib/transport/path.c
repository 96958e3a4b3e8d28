/*
 * A QP's path: the addresses and the pace of its packets, and path migration
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

static uint8_t ib_port_lmc_mask(const IbPort *port)
{
    return (1u << port->lmc) - 1;
}

void ib_address_packet(const IbPort *port, const IbAddress *address,
                       IbPacket *pkt)
{
    pkt->sl = address->sl;
    pkt->dlid = address->dlid;
    pkt->slid = port->lid | (address->path_bits & ib_port_lmc_mask(port));
    pkt->has_grh = address->has_grh;
    if (address->has_grh) {
        pkt->grh = address->grh;
    }
}

uint8_t ib_path_bits(const IbPort *port, const IbPacket *pkt)
{
    return pkt->dlid < IB_LID_MULTICAST ? pkt->dlid & ib_port_lmc_mask(port) :
                                          0;
}

uint32_t ib_packets_for(const IbQp *qp, uint64_t length)
{
    return MAX(DIV_ROUND_UP(length, ib_mtu_bytes(qp->attr.mtu)), 1);
}

/* Like ib_port_request_room(), but also wait for the inter-packet delay. */
bool ib_qp_request_room(IbQp *qp, uint16_t dlid)
{
    if (unlikely(qp->next_packet)) {
        if (qp->next_packet > ib_loop_time()) {
            ib_work_schedule_at(&qp->work, qp->next_packet);
            return false;
        }
        qp->next_packet = 0;
    }
    return ib_port_request_room(ib_qp_port(qp), dlid);
}

/*
 * On a timed node, the QP then leaves the link to others for @static_rate times
 * as long as the packet has taken.
 */
void ib_qp_send_packet(IbQp *qp, const IbPacket *pkt, uint8_t static_rate)
{
    IbPort *port = ib_qp_port(qp);

    ib_port_send(port, pkt);
    if (port->node->timed && static_rate && !ib_node_is_format1(port->node)) {
        qp->next_packet = MAX(port->busy_until, ib_loop_time()) +
                          static_rate * ib_egress_time_on_link(port, pkt);
    }
}

bool ib_connection_request_room(IbQp *qp)
{
    return ib_qp_request_room(qp, qp->attr.path.address.dlid);
}

/* Give @pkt the connection's addresses, and send it. */
void ib_connection_send(IbQp *qp, IbOperation operation, uint64_t psn,
                        IbPacket *pkt)
{
    const IbPath *path = &qp->attr.path;
    const IbPort *port = ib_qp_port(qp);

    ib_address_packet(port, &path->address, pkt);
    if (pkt->has_grh) {
        ib_port_gid(port, path->sgid_index, pkt->grh.sgid);
    }
    pkt->opcode = IB_OPCODE(qp->service, operation);
    pkt->migrated = qp->attr.migration == IB_MIGRATED;
    pkt->pkey = port->pkeys[path->pkey_index];
    pkt->dest_qp = qp->attr.dest_qp;
    pkt->psn = psn & IB_24_BITS;
    pkt->origin = qp->number;
    ib_qp_send_packet(qp, pkt, path->static_rate);
}

void ib_connection_migrate(IbQp *qp)
{
    qp->attr.path = qp->attr.alternate;
    qp->attr.alternate = (IbPath) { };
    qp->attr.migration = IB_MIGRATED;
    qp->requester.retries = 0;
    qp->hca->ops->event(qp, IB_EVENT_MIGRATED);
    /* The QP may be blocked, waiting for room on the old path. */
    ib_work_schedule(&qp->work);
}
