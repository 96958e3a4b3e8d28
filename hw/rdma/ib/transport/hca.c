/*
 * A channel adapter as the fabric sees it: from its ports to its QPs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

/*
 * A packet has a GRH only if its connection has, and then the peer's GID, as
 * qib_ruc_check_hdr() demands.  rxe's check_addr() compares the address too.
 */
static bool ib_path_takes_grh(const IbAddress *peer, const IbPacket *pkt)
{
    return pkt->has_grh == peer->has_grh &&
           (!pkt->has_grh ||
            !memcmp(pkt->grh.sgid, peer->grh.dgid, IB_GID_SIZE));
}

/* IB_DROP_COUNT if the packet came along @path, else the cause to drop it */
static IbDrop ib_path_check(const IbPath *path, const IbPort *port,
                            const IbPacket *pkt)
{
    if (port->number != path->port || pkt->slid != path->address.dlid ||
        !(ib_path_takes_grh(&path->address, pkt) ||
          ib_node_is_format1(port->node))) {
        return IB_DROP_WRONG_PEER;
    }
    return ib_pkey_match(port->pkeys[path->pkey_index], pkt->pkey) ?
           IB_DROP_COUNT : IB_DROP_PKEY;
}

static void ib_connection_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    IbQpAttr *attr = &qp->attr;
    bool migrate = attr->migration == IB_ARMED && pkt->migrated;
    IbDrop cause = ib_path_check(migrate ? &attr->alternate : &attr->path, port,
                                 pkt);

    if (cause != IB_DROP_COUNT) {
        ib_port_drop(port, pkt, cause);
        /* Report this only once, or the peer could overrun the event queue. */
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

static void ib_hca_receive(IbPort *port, const IbPacket *pkt)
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

static void ib_hca_port_changed(IbPort *port, unsigned changes)
{
    IbHca *hca = container_of(port->node, IbHca, node);

    hca->ops->port_changed(hca, port, changes);
}

void ib_hca_init(IbHca *hca, const IbNodeInfo *info,
                 const IbHcaProfile *profile, const IbHcaOps *ops)
{
    static const IbNodeOps node_ops = {
        .receive = ib_hca_receive,
        .port_changed = ib_hca_port_changed,
    };

    hca->ops = ops;
    hca->profile = profile;
    hca->members = g_new(IbMember, profile->max_attachments);
    ib_adapter_init(&hca->node, info, &node_ops);
}

void ib_hca_reset(IbHca *hca)
{
    ib_egress_reset(&hca->node);
    hca->member_count = 0;
}

void ib_hca_destroy(IbHca *hca)
{
    ib_node_destroy(&hca->node);
    g_clear_pointer(&hca->members, g_free);
}
