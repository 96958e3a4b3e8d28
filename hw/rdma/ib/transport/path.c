/*
 * A QP's path: the addresses of its packets, and path migration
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

bool ib_connection_request_room(IbQp *qp)
{
    return ib_port_request_room(ib_qp_port(qp), qp->attr.path.address.dlid);
}

void ib_connection_address(IbQp *qp, IbOperation operation, uint64_t psn,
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
