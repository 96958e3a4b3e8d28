/*
 * Unreliable datagrams
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

IbStep ib_ud_send(IbQp *qp)
{
    IbWorkRequest *req = ib_send_take(qp);
    IbPort *port = ib_qp_port(qp);
    unsigned pkey_index;
    IbPacket pkt;

    if (!req) {
        return IB_STEP_IDLE;
    }
    pkey_index = qp->is_gsi ? req->pkey_index : qp->attr.path.pkey_index;
    if (req->status || pkey_index >= IB_PORT_PKEYS) {
        ib_send_fail(qp, req->status ?: IB_WC_LOCAL_OPERATION);
        return IB_STEP_DONE;
    }
    if (!ib_qp_request_room(qp, req->address.dlid)) {
        return IB_STEP_BLOCKED;
    }

    pkt = (IbPacket) {
        .opcode = IB_OPCODE(IB_UD, req->has_immediate ? IB_OP_SEND_ONLY_IMM :
                                                        IB_OP_SEND_ONLY),
        .solicited = req->solicited,
        .migrated = true,
        .pkey = port->pkeys[pkey_index],
        .dest_qp = req->dest_qp,
        .psn = qp->requester.send_psn & IB_24_BITS,
        .qkey = req->qkey,
        .src_qp = qp->is_gsi ? IB_QPN_GSI : qp->number,
        .immediate = req->immediate,
        .origin = qp->number,
        .length = ib_wr_length(req),
    };
    ib_address_packet(port, &req->address, &pkt);
    /* The architecture allows neither a packet nor an error (C10-93.1.1). */
    if (pkt.length > ib_mtu_bytes(port->mtu) &&
        !ib_node_is_format1(port->node)) {
        ib_port_drop(port, &pkt, IB_DROP_TOO_LONG);
        ib_send_complete(qp, IB_WC_SUCCESS);
        return IB_STEP_DONE;
    }
    if (!ib_gather(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_READ, 0,
                   &pkt)) {
        ib_send_fail(qp, IB_WC_LOCAL_PROTECTION);
        return IB_STEP_DONE;
    }
    qp->requester.new_psn = ++qp->requester.send_psn;
    ib_qp_send_packet(qp, &pkt, req->static_rate);

    /* A datagram to the QP itself can have failed the QP and flushed @req. */
    if (qp->attr.state != IB_QP_ERR) {
        ib_send_complete(qp, IB_WC_SUCCESS);
    }
    return IB_STEP_DONE;
}

/*
 * Copy a datagram to its buffer, whose first 40 bytes are kept for the GRH even
 * if there is none.  Returns false if a key is bad.
 */
static bool ib_ud_store(IbQp *qp, const IbWorkRequest *req, const IbPacket *pkt)
{
    uint8_t grh[IB_GRH_SIZE];
    struct iovec header = { grh, sizeof(grh) };

    if (pkt->has_grh) {
        ib_packet_write_grh(pkt, grh);
    }
    return ib_scatter(qp, req->sge, req->sge_count, IB_ACCESS_RECEIVE, 0,
                      &header, pkt->has_grh) &&
           ib_scatter(qp, req->sge, req->sge_count, IB_ACCESS_RECEIVE,
                      IB_GRH_SIZE, pkt->iov, pkt->iov_count);
}

/* QP1 is a member of every partition that its port is in. */
static int ib_ud_match_pkey(const IbQp *qp, const IbPort *port, uint16_t pkey)
{
    unsigned index = qp->attr.path.pkey_index;

    return qp->is_gsi ? ib_port_find_pkey(port, pkey) :
           ib_pkey_match(port->pkeys[index], pkey) ? index : -1;
}

void ib_ud_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    int pkey_index = ib_ud_match_pkey(qp, port, pkt->pkey);
    IbCompletion done = { .opcode = IB_WR_RECEIVE };
    IbWorkRequest *req;

    if (port->number != qp->attr.path.port) {
        ib_port_drop(port, pkt, IB_DROP_WRONG_PEER);
        return;
    }
    if (pkey_index < 0) {
        ib_port_drop(port, pkt, IB_DROP_PKEY);
        return;
    }
    if (pkt->qkey != (qp->is_gsi ? IB_QKEY_GSI : qp->attr.qkey)) {
        ib_port_drop(port, pkt, IB_DROP_QKEY);
        return;
    }
    req = ib_receive_take(qp);
    if (!req) {
        ib_port_drop(port, pkt, IB_DROP_NO_RECEIVE);
        return;
    }
    if (!req->status && IB_GRH_SIZE + pkt->length > ib_wr_length(req)) {
        /* Anyone can send a datagram, so this must not fail the QP. */
        ib_port_drop(port, pkt, IB_DROP_TOO_LONG);
        return;
    }
    if (req->status || !ib_ud_store(qp, req, pkt)) {
        ib_responder_fail(qp, req->status ?: IB_WC_LOCAL_PROTECTION);
        return;
    }
    done.length = IB_GRH_SIZE + pkt->length;
    done.packet = pkt;
    done.pkey_index = pkey_index;
    done.path_bits = ib_path_bits(port, pkt);
    ib_receive_complete(qp, done);
}
