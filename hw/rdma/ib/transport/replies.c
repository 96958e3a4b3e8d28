/*
 * The responder of RC: what it sends back, in the order of the requests
 *
 * The last reads and atomics are kept, so that a duplicate of a read is read
 * again and one of an atomic gets the same value without a second operation.
 * All other requests share one acknowledgement, which follows those.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/trace.h"
#include "transport.h"

IbNak ib_syndrome_nak(uint8_t syndrome)
{
    unsigned value = syndrome & IB_SYNDROME_VALUE;

    switch (syndrome - value) {
    case IB_SYNDROME_RNR:
        return IB_NAK_RNR;
    case IB_SYNDROME_NAK:
        return value < IB_NAK_RNR ? value : IB_NAK_COUNT;
    default:
        return IB_NAK_COUNT;
    }
}

/* A NAK that is waiting acknowledges as much as an ACK would. */
void ib_reply_ack(IbQp *qp)
{
    IbResponder *rs = &qp->responder;

    if (!rs->ack_due) {
        rs->syndrome = IB_SYNDROME_ACK;
        rs->ack_due = true;
    }
    ib_work_mark(&qp->work);
}

void ib_reply_nak(IbQp *qp, IbNak nak)
{
    IbResponder *rs = &qp->responder;

    rs->syndrome = nak == IB_NAK_RNR ?
                   IB_SYNDROME_RNR | qp->attr.min_rnr_timer :
                   IB_SYNDROME_NAK | nak;
    rs->ack_due = rs->nak_sent = true;
    ib_work_mark(&qp->work);
}

bool ib_reply_room(const IbQp *qp)
{
    unsigned owed = 0;

    for (int i = 0; i < IB_MAX_READS; i++) {
        owed += qp->responder.replies[i].owed;
    }
    return owed < qp->attr.max_reads_in;
}

/* For the request with the PSN that is expected.  The oldest makes way. */
void ib_reply_add(IbQp *qp, IbReply reply)
{
    IbReply *replies = qp->responder.replies;

    reply.psn = qp->attr.receive_psn;
    reply.msn = qp->responder.msn + 1;
    reply.packets = reply.end = ib_packets_for(qp, reply.source.length);
    reply.owed = true;
    memmove(replies, replies + 1, (IB_MAX_READS - 1) * sizeof(*replies));
    replies[IB_MAX_READS - 1] = reply;
    ib_work_mark(&qp->work);
}

/* False for a duplicate so old that the requester cannot be waiting for it */
bool ib_reply_again(IbQp *qp, const IbPacket *pkt)
{
    bool atomic = ib_opcode_flags(pkt->opcode) & IB_IS_ATOMIC;

    for (int i = IB_MAX_READS - 1; i >= 0; i--) {
        IbReply *reply = &qp->responder.replies[i];
        uint32_t index = (pkt->psn - reply->psn) & IB_24_BITS;

        if (index < reply->packets && reply->atomic == atomic) {
            uint32_t asked = atomic ? 1 : ib_packets_for(qp, pkt->dma_length);

            reply->first = reply->next = index;
            reply->end = MIN(reply->packets, index + asked);
            ib_work_mark(&qp->work);
            return true;
        }
    }
    return false;
}

static void send_ack(IbQp *qp, uint8_t syndrome, uint32_t psn)
{
    IbNak nak = ib_syndrome_nak(syndrome);
    IbPacket pkt = ib_blank_packet;

    pkt.syndrome = syndrome;
    pkt.msn = qp->responder.msn & IB_24_BITS;
    if (nak != IB_NAK_COUNT) {
        trace_ib_nak(qp->hca->node.guid, qp->number, ib_nak_name(nak), psn);
        ib_qp_port(qp)->counters.sent.naks[nak]++;
    }
    ib_connection_send(qp, IB_OP_ACK, psn, &pkt);
}

/* A QP that is connected to itself may have failed from its own NAK. */
static void fail_after_nak(IbQp *qp, IbStatus failure)
{
    if (qp->attr.state != IB_QP_ERR) {
        ib_responder_fail(qp, failure);
    }
}

static void send_reply(IbQp *qp, IbReply *reply)
{
    static const IbOperation reads[2][2] = {
        { IB_OP_READ_MIDDLE, IB_OP_READ_LAST },
        { IB_OP_READ_FIRST, IB_OP_READ_ONLY },
    };
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu), index = reply->next++;
    uint32_t psn = (reply->psn + index) & IB_24_BITS;
    uint64_t offset = (uint64_t)index * mtu;
    bool last = reply->next == reply->end;
    IbPacket pkt = ib_blank_packet;

    pkt.syndrome = IB_SYNDROME_ACK;
    pkt.msn = reply->msn & IB_24_BITS;
    pkt.original = reply->original;
    pkt.length = MIN(reply->source.length - offset, mtu);
    reply->owed &= !last;
    if (!ib_gather(qp, &reply->source, 1, IB_ACCESS_REMOTE_READ, offset,
                   &pkt)) {
        send_ack(qp, IB_SYNDROME_NAK | IB_NAK_ACCESS, psn);
        fail_after_nak(qp, IB_ACCESS_VIOLATION);
        return;
    }
    ib_connection_send(qp, reply->atomic ? IB_OP_ATOMIC_ACK :
                                           reads[index == reply->first][last],
                       psn, &pkt);
}

IbStep ib_responder_send(IbQp *qp)
{
    IbResponder *rs = &qp->responder;
    IbReply *reply = rs->replies, *end = rs->replies + IB_MAX_READS;
    uint32_t psn;

    while (reply < end && reply->next == reply->end) {
        reply++;
    }
    if (reply == end && !rs->ack_due) {
        return IB_STEP_IDLE;
    }
    if (!ib_connection_ready(qp)) {
        return IB_STEP_BLOCKED;
    }
    if (reply < end) {
        send_reply(qp, reply);
        return IB_STEP_DONE;
    }
    rs->ack_due = false;
    /* An ACK names the last packet taken, and a NAK the one after it. */
    psn = qp->attr.receive_psn - (rs->syndrome == IB_SYNDROME_ACK);
    send_ack(qp, rs->syndrome, psn & IB_24_BITS);
    if (rs->failure) {
        fail_after_nak(qp, rs->failure);
    }
    return IB_STEP_DONE;
}
