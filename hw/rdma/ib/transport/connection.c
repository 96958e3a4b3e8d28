/*
 * What RC and UC share: the path to the peer, and its migration
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

uint32_t ib_packets_for(const IbQp *qp, uint64_t length)
{
    return MAX(DIV_ROUND_UP(length, ib_mtu_bytes(qp->attr.mtu)), 1);
}

bool ib_connection_ready(IbQp *qp)
{
    return ib_outlet_ready(qp, qp->attr.path.address.dlid);
}

void ib_connection_send(IbQp *qp, IbOperation operation, uint64_t psn,
                        IbPacket *pkt)
{
    const IbPath *path = &qp->attr.path;
    IbPort *port = ib_qp_port(qp);

    ib_address_packet(port, &path->address, pkt);
    if (pkt->has_grh) {
        ib_port_gid(port, path->sgid_index, pkt->grh.sgid);
    }
    pkt->opcode = IB_OPCODE(qp->service, operation);
    pkt->migrated = qp->attr.migration == IB_MIGRATED;
    pkt->pkey = port->pkeys[path->pkey_index];
    pkt->dest_qp = qp->attr.dest_qp;
    pkt->psn = psn & IB_24_BITS;
    ib_outlet_send(qp, pkt);
}

void ib_connection_migrate(IbQp *qp)
{
    qp->attr.path = qp->attr.alternate;
    qp->attr.alternate = (IbPath) { };
    qp->attr.migration = IB_MIGRATED;
    qp->requester.retries = 0;
    qp->hca->ops->event(qp, IB_EVENT_MIGRATED);
    /* It may be waiting for room on the old path. */
    ib_work_mark(&qp->work);
}

/* IB_DROP_COUNT if the packet came along @path, else the cause to drop it */
static IbDrop check_path(const IbPath *path, const IbPort *port,
                         const IbPacket *pkt)
{
    if (port->number != path->port || pkt->slid != path->address.dlid) {
        return IB_DROP_WRONG_PEER;
    }
    return ib_pkey_match(port->pkeys[path->pkey_index], pkt->pkey) ?
           IB_DROP_COUNT : IB_DROP_PKEY;
}

void ib_connection_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    IbQpAttr *attr = &qp->attr;
    bool migrate = attr->migration == IB_ARMED && pkt->migrated;
    IbDrop cause = check_path(migrate ? &attr->alternate : &attr->path, port,
                              pkt);

    if (cause != IB_DROP_COUNT) {
        ib_port_drop(port, pkt, cause);
        /* Once, or the peer could overrun the owner's queue of events. */
        if (migrate && !qp->responder.migration_refused) {
            qp->responder.migration_refused = true;
            qp->hca->ops->event(qp, IB_EVENT_MIGRATION_REFUSED);
        }
        return;
    }
    if (migrate) {
        ib_connection_migrate(qp);
    } else if (attr->migration == IB_REARM && !pkt->migrated) {
        /* Both ends have an alternate path now. */
        attr->migration = IB_ARMED;
    }

    if (ib_opcode_flags(pkt->opcode) & IB_IS_RESPONSE) {
        ib_requester_receive(qp, port, pkt);
        return;
    }
    if (attr->state == IB_QP_RTR && !qp->responder.established) {
        qp->responder.established = true;
        qp->hca->ops->event(qp, IB_EVENT_ESTABLISHED);
    }
    ib_responder_receive(qp, port, pkt);
}
