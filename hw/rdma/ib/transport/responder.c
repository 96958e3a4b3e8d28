/*
 * The responder: checking a request, carrying it out, and replying
 *
 * RC replies in the order of the requests.  The replies to the last reads and
 * atomics are kept, so that a duplicate read is read again and a duplicate
 * atomic gets the same value without a second operation.  All other requests
 * share one acknowledgement, which is sent after those replies.  Only a
 * duplicate that precedes a read or an atomic is acknowledged before it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/trace.h"
#include "transport.h"

/* The result of executing a request packet */
typedef enum Outcome {
    ACCEPTED,
    NO_RECEIVE,
    INVALID,
    NO_ACCESS,
    TOO_LONG,       /* the message exceeds the receive buffer */
    BAD_RECEIVE,    /* the receive request is malformed */
    BAD_BUFFER,     /* a key of the receive request is bad */
} Outcome;

/*
 * What each failure leads to.  RC sends @nak.  UC drops the message, unless the
 * receive request is to blame (IB_DROP_COUNT), which fails the QP.
 */
static const struct {
    IbNak nak;
    IbWcStatus failure;
    IbDrop drop;
} outcomes[] = {
    [NO_RECEIVE] = { IB_NAK_RNR, IB_WC_SUCCESS, IB_DROP_NO_RECEIVE },
    [INVALID] = { IB_NAK_INVALID_REQUEST, IB_WC_INVALID_REQUEST,
                  IB_DROP_MALFORMED },
    [NO_ACCESS] = { IB_NAK_ACCESS, IB_WC_ACCESS_VIOLATION, IB_DROP_ACCESS },
    [TOO_LONG] = { IB_NAK_INVALID_REQUEST, IB_WC_LOCAL_LENGTH,
                   IB_DROP_TOO_LONG },
    [BAD_RECEIVE] = { IB_NAK_OPERATION, .drop = IB_DROP_COUNT },
    [BAD_BUFFER] = { IB_NAK_OPERATION, IB_WC_LOCAL_PROTECTION, IB_DROP_COUNT },
};

/*
 * The receive request to fill, or NULL.  One that a dropped message has left
 * unused serves the next message.
 */
IbWorkRequest *ib_receive_take(IbQp *qp)
{
    if (!qp->responder.receive) {
        IbWorkRequest *req = qp->hca->ops->take_receive(qp);

        qp->responder.receive = req;
        ib_loop_charge(req ? req->sge_count * IB_PIECE_COST : 0);
    }
    return qp->responder.receive;
}

void ib_receive_complete(IbQp *qp, IbCompletion done)
{
    g_autofree IbWorkRequest *req = g_steal_pointer(&qp->responder.receive);

    done.request = req;
    qp->hca->ops->complete(qp, &done);
}

bool ib_flush_receive(IbQp *qp)
{
    if (!(qp->shares_receives ? qp->responder.receive : ib_receive_take(qp))) {
        return false;
    }
    ib_receive_complete(qp, (IbCompletion) { .opcode = IB_WR_RECEIVE,
                                             .status = IB_WC_FLUSHED });
    return true;
}

void ib_responder_fail(IbQp *qp, IbWcStatus failure)
{
    bool own_fault = ib_wc_status_completes(failure) && qp->responder.receive;

    if (own_fault) {
        ib_receive_complete(qp, (IbCompletion) { .opcode = IB_WR_RECEIVE,
                                                 .status = failure });
    }
    ib_qp_enter_error(qp, failure, own_fault ? IB_RECEIVE_QUEUE :
                                               IB_NO_QUEUE);
}

/* IbNak has the codes of the AETH, and the RNR NAK after them. */
QEMU_BUILD_BUG_ON(IB_NAK_RNR != IB_NAK_OPERATION + 1);

IbNak ib_syndrome_nak(uint8_t syndrome)
{
    unsigned value = syndrome & IB_SYNDROME_VALUE;

    switch (syndrome - value) {
    case IB_SYNDROME_RNR:
        return IB_NAK_RNR;
    case IB_SYNDROME_NAK:
        return value <= IB_NAK_OPERATION ? value : IB_NAK_COUNT;
    default:
        return IB_NAK_COUNT;
    }
}

/* Queue an ACK, unless a NAK is queued, which acknowledges just as much. */
static void ib_reply_ack(IbQp *qp)
{
    IbResponder *rs = &qp->responder;

    if (!rs->ack_due) {
        rs->syndrome = IB_SYNDROME_ACK;
        rs->ack_due = true;
    }
    ib_work_schedule(&qp->work);
}

static void ib_reply_nak(IbQp *qp, IbNak nak)
{
    IbResponder *rs = &qp->responder;

    rs->syndrome = nak == IB_NAK_RNR ?
                   IB_SYNDROME_RNR | qp->attr.min_rnr_timer :
                   IB_SYNDROME_NAK | nak;
    rs->ack_due = rs->nak_sent = true;
    ib_work_schedule(&qp->work);
}

static bool ib_reply_has_room(const IbQp *qp)
{
    unsigned owed = 0;

    for (int i = 0; i < qp->reply_count; i++) {
        owed += qp->replies[i].owed;
    }
    return owed < qp->attr.max_dest_rd_atomic;
}

/* Queue the reply to the request at the expected PSN; evicts the oldest. */
static void ib_reply_add(IbQp *qp, IbReply reply)
{
    IbReply *replies = qp->replies;

    reply.psn = qp->attr.receive_psn;
    reply.msn = qp->responder.msn + 1;
    reply.packets = reply.end = ib_packets_for(qp, reply.source.length);
    reply.owed = true;
    memmove(replies, replies + 1, (qp->reply_count - 1) * sizeof(*replies));
    replies[qp->reply_count - 1] = reply;
    ib_work_schedule(&qp->work);
}

/*
 * The reply that a duplicate read or atomic asks for again.  NULL for a
 * duplicate so old that the requester cannot be waiting for it.
 */
static IbReply *ib_reply_find(const IbQp *qp, const IbPacket *pkt)
{
    bool atomic = ib_opcode_flags(pkt->opcode) & IB_IS_ATOMIC;

    for (int i = qp->reply_count - 1; i >= 0; i--) {
        IbReply *reply = &qp->replies[i];
        uint32_t index = (pkt->psn - reply->psn) & IB_24_BITS;

        if (index < reply->packets && reply->atomic == atomic) {
            return reply;
        }
    }
    return NULL;
}

/* Answer a duplicate read or atomic, from the PSN that it carries. */
static void ib_reply_repeat(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    IbReply *reply = ib_reply_find(qp, pkt);
    uint32_t asked;

    if (!reply) {
        ib_port_drop(port, pkt, IB_DROP_SEQUENCE);
        return;
    }
    asked = reply->atomic ? 1 : ib_packets_for(qp, pkt->dma_length);
    reply->first = reply->next = (pkt->psn - reply->psn) & IB_24_BITS;
    reply->end = MIN(reply->packets, reply->first + asked);
    ib_work_schedule(&qp->work);
}

/*
 * Acknowledge a duplicate send or write, but no read or atomic that came after
 * it.  The requester would take that to mean that the response has been lost.
 */
static void ib_reply_repeat_ack(IbQp *qp, const IbPacket *pkt)
{
    uint32_t accepted = (qp->attr.receive_psn - pkt->psn) & IB_24_BITS;
    int count = ib_node_is_format1(&qp->hca->node) ? 0 : qp->reply_count;

    for (int i = 0; i < count; i++) {
        IbReply *reply = &qp->replies[i];
        uint32_t later = (reply->psn - pkt->psn) & IB_24_BITS;

        if (reply->packets && later && later < accepted) {
            reply->ack_before = true;
            ib_work_schedule(&qp->work);
            return;
        }
    }
    ib_reply_ack(qp);
}

static IbWcStatus ib_responder_failure_of(const IbQp *qp, Outcome outcome)
{
    return outcome == BAD_RECEIVE ? qp->responder.receive->status :
                                    outcomes[outcome].failure;
}

static Outcome ib_responder_take_receive(IbQp *qp)
{
    const IbWorkRequest *req = ib_receive_take(qp);

    return !req ? NO_RECEIVE : req->status ? BAD_RECEIVE : ACCEPTED;
}

static Outcome ib_responder_execute_send(IbQp *qp, const IbPacket *pkt)
{
    IbResponder *rs = &qp->responder;
    uint64_t end = (uint64_t)rs->offset + pkt->length;
    Outcome outcome = ib_responder_take_receive(qp);
    const IbWorkRequest *req = rs->receive;

    if (outcome != ACCEPTED) {
        return outcome;
    }
    if (end > MIN(ib_wr_length(req), IB_MAX_MESSAGE)) {
        return TOO_LONG;
    }
    return ib_scatter(qp, req->sge, req->sge_count, IB_ACCESS_RECEIVE,
                      rs->offset, pkt->iov, pkt->iov_count) ?
           ACCEPTED : BAD_BUFFER;
}

static Outcome ib_responder_execute_write(IbQp *qp, const IbPacket *pkt,
                                          unsigned flags)
{
    IbResponder *rs = &qp->responder;
    uint64_t end = (uint64_t)rs->offset + pkt->length;
    Outcome outcome;

    if (flags & IB_IS_FIRST) {
        rs->target = (IbSge) { pkt->va, pkt->rkey, pkt->dma_length };
    }
    if (rs->target.length > IB_MAX_MESSAGE ||
        (flags & IB_IS_LAST ? end != rs->target.length :
                              end >= rs->target.length)) {
        return INVALID;
    }
    /* Check the whole range, so that an overlong write stores nothing. */
    if (flags & IB_IS_FIRST &&
        !ib_sges_check(qp, &rs->target, 1, IB_ACCESS_REMOTE_WRITE)) {
        return NO_ACCESS;
    }
    outcome = flags & IB_HAS_IMM ? ib_responder_take_receive(qp) : ACCEPTED;
    if (outcome != ACCEPTED) {
        return outcome;
    }
    return ib_scatter(qp, &rs->target, 1, IB_ACCESS_REMOTE_WRITE, rs->offset,
                      pkt->iov, pkt->iov_count) ? ACCEPTED : NO_ACCESS;
}

static Outcome ib_responder_execute_data(IbQp *qp, IbPort *port,
                                         const IbPacket *pkt, unsigned flags)
{
    IbResponder *rs = &qp->responder;
    bool send = flags & IB_IS_SEND;
    Outcome outcome = send ? ib_responder_execute_send(qp, pkt) :
                             ib_responder_execute_write(qp, pkt, flags);

    if (outcome != ACCEPTED) {
        return outcome;
    }
    rs->offset += pkt->length;
    rs->message = flags & IB_IS_LAST ? 0 : flags & (IB_IS_SEND | IB_IS_WRITE);
    if (flags & IB_IS_LAST && (send || flags & IB_HAS_IMM)) {
        ib_receive_complete(qp, (IbCompletion) {
            .opcode = send ? IB_WR_RECEIVE : IB_WR_RECEIVE_WRITE,
            .length = rs->offset,
            .packet = pkt,
            .path_bits = ib_path_bits(port, pkt),
            .pkey_index = qp->attr.path.pkey_index,
        });
    }
    return ACCEPTED;
}

static Outcome ib_responder_execute_read(IbQp *qp, const IbPacket *pkt)
{
    IbSge source = { pkt->va, pkt->rkey, pkt->dma_length };

    if (!ib_reply_has_room(qp) || source.length > IB_MAX_MESSAGE) {
        return INVALID;
    }
    if (!ib_sges_check(qp, &source, 1, IB_ACCESS_REMOTE_READ)) {
        return NO_ACCESS;
    }
    ib_reply_add(qp, (IbReply) { .source = source });
    return ACCEPTED;
}

/* The operation is atomic against adapters, but not against CPUs. */
static Outcome ib_responder_execute_atomic(IbQp *qp, const IbPacket *pkt)
{
    const IbHcaOps *ops = qp->hca->ops;
    IbSge word = { pkt->va, pkt->rkey, sizeof(uint64_t) };
    bool add = IB_OPCODE_OPERATION(pkt->opcode) == IB_OP_FETCH_ADD;
    bool big_endian = qp->hca->profile->big_endian_atomics;
    uint64_t original, value;
    struct iovec piece;

    if (!ib_reply_has_room(qp) || word.va % word.length) {
        return INVALID;
    }
    if (!ops->map(qp, &word, IB_ACCESS_REMOTE_ATOMIC, &piece)) {
        return NO_ACCESS;
    }
    original = big_endian ? ldq_be_p(piece.iov_base) : ldq_le_p(piece.iov_base);
    value = pkt->swap_add + (add ? original : 0);
    value = big_endian ? cpu_to_be64(value) : cpu_to_le64(value);
    if ((add || original == pkt->compare) &&
        !ops->write(qp, &word, IB_ACCESS_REMOTE_ATOMIC, &value)) {
        return NO_ACCESS;
    }
    ib_reply_add(qp, (IbReply) { .atomic = true, .original = original });
    return ACCEPTED;
}

/* Execute a request packet that has the expected PSN. */
static Outcome ib_responder_execute(IbQp *qp, IbPort *port, const IbPacket *pkt,
                                    unsigned flags)
{
    IbResponder *rs = &qp->responder;
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu), psns = 1;
    Outcome outcome;

    if (flags & IB_IS_FIRST ? rs->message : !(rs->message & flags)) {
        return INVALID;
    }
    if (flags & IB_IS_LAST ? pkt->length > mtu : pkt->length != mtu) {
        return INVALID;
    }
    if (flags & IB_IS_FIRST) {
        rs->offset = 0;
    } else if (!pkt->length) {
        return INVALID;
    }
    if (flags & IB_IS_READ) {
        outcome = ib_responder_execute_read(qp, pkt);
        psns = ib_packets_for(qp, pkt->dma_length);
    } else if (flags & IB_IS_ATOMIC) {
        outcome = ib_responder_execute_atomic(qp, pkt);
    } else {
        outcome = ib_responder_execute_data(qp, port, pkt, flags);
    }
    if (outcome == ACCEPTED) {
        qp->attr.receive_psn = (pkt->psn + psns) & IB_24_BITS;
        rs->msn += (flags & IB_IS_LAST) != 0;
    }
    return outcome;
}

static void ib_responder_receive_uc(IbQp *qp, IbPort *port, const IbPacket *pkt,
                                    unsigned flags)
{
    IbResponder *rs = &qp->responder;
    Outcome outcome;

    /* Any first packet starts afresh; a gap ends the message. */
    if (flags & IB_IS_FIRST) {
        rs->message = 0;
    } else if (!rs->message || pkt->psn != qp->attr.receive_psn) {
        rs->message = 0;
        ib_port_drop(port, pkt, IB_DROP_SEQUENCE);
        return;
    }
    outcome = ib_responder_execute(qp, port, pkt, flags);
    if (outcome == ACCEPTED) {
        return;
    }
    rs->message = 0;
    if (outcomes[outcome].drop == IB_DROP_COUNT) {
        ib_responder_fail(qp, ib_responder_failure_of(qp, outcome));
    } else {
        ib_port_drop(port, pkt, outcomes[outcome].drop);
    }
}

static void ib_responder_receive_rc(IbQp *qp, IbPort *port, const IbPacket *pkt,
                                    unsigned flags)
{
    IbResponder *rs = &qp->responder;
    uint32_t ahead = (pkt->psn - qp->attr.receive_psn) & IB_24_BITS;
    Outcome outcome;

    if (rs->failure) {
        ib_port_drop(port, pkt, IB_DROP_QP_STATE);
    } else if (ahead >= IB_PSN_HALF) {
        if (flags & (IB_IS_READ | IB_IS_ATOMIC)) {
            ib_reply_repeat(qp, port, pkt);
        } else {
            ib_reply_repeat_ack(qp, pkt);
        }
    } else if (ahead) {
        ib_port_drop(port, pkt, IB_DROP_SEQUENCE);
        if (!rs->nak_sent) {
            ib_reply_nak(qp, IB_NAK_SEQUENCE);
        }
    } else {
        outcome = ib_responder_execute(qp, port, pkt, flags);
        if (outcome != ACCEPTED) {
            rs->failure = ib_responder_failure_of(qp, outcome);
            ib_reply_nak(qp, outcomes[outcome].nak);
            return;
        }
        /* A NAK that has not left yet is out of date, and becomes an ACK. */
        rs->nak_sent = false;
        rs->syndrome = IB_SYNDROME_ACK;
        if (flags & (IB_IS_READ | IB_IS_ATOMIC)) {
            rs->ack_due = false;
        } else if (pkt->ack_request) {
            ib_reply_ack(qp);
        }
    }
}

void ib_responder_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    unsigned flags = ib_opcode_flags(pkt->opcode);

    if (qp->service == IB_UC) {
        ib_responder_receive_uc(qp, port, pkt, flags);
    } else {
        ib_responder_receive_rc(qp, port, pkt, flags);
    }
}

static void ib_responder_send_ack(IbQp *qp, uint8_t syndrome, uint32_t psn,
                                  uint32_t msn)
{
    IbNak nak = ib_syndrome_nak(syndrome);
    IbPacket pkt = ib_blank_packet;

    pkt.syndrome = syndrome;
    pkt.msn = msn & IB_24_BITS;
    if (nak != IB_NAK_COUNT) {
        trace_ib_nak(qp->hca->node.guid, qp->number, ib_nak_name(nak), psn);
        ib_qp_port(qp)->counters.sent.naks[nak]++;
    }
    ib_connection_send(qp, IB_OP_ACK, psn, &pkt);
}

/* A QP that is connected to itself may have failed from its own NAK. */
static void ib_responder_fail_after_nak(IbQp *qp, IbWcStatus failure)
{
    if (qp->attr.state != IB_QP_ERR) {
        ib_responder_fail(qp, failure);
    }
}

static void ib_responder_send_reply(IbQp *qp, IbReply *reply)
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
        ib_responder_send_ack(qp, IB_SYNDROME_NAK | IB_NAK_ACCESS, psn,
                              qp->responder.msn);
        ib_responder_fail_after_nak(qp, IB_WC_ACCESS_VIOLATION);
        return;
    }
    ib_connection_send(qp, reply->atomic ? IB_OP_ATOMIC_ACK :
                           reads[index == reply->first][last], psn, &pkt);
}

IbStep ib_responder_send(IbQp *qp)
{
    IbResponder *rs = &qp->responder;
    IbReply *reply = qp->replies, *end = qp->replies + qp->reply_count;
    uint32_t psn;

    while (reply < end && reply->next == reply->end && !reply->ack_before) {
        reply++;
    }
    if (reply == end && !rs->ack_due) {
        return IB_STEP_IDLE;
    }
    if (!ib_connection_request_room(qp)) {
        return IB_STEP_BLOCKED;
    }
    if (reply < end && reply->ack_before) {
        reply->ack_before = false;
        ib_responder_send_ack(qp, IB_SYNDROME_ACK,
                              (reply->psn - 1) & IB_24_BITS, reply->msn - 1);
        return IB_STEP_DONE;
    }
    if (reply < end) {
        ib_responder_send_reply(qp, reply);
        return IB_STEP_DONE;
    }
    rs->ack_due = false;
    /* An ACK has the PSN of the last packet accepted, a NAK the next PSN. */
    psn = qp->attr.receive_psn - (rs->syndrome == IB_SYNDROME_ACK);
    ib_responder_send_ack(qp, rs->syndrome, psn & IB_24_BITS, rs->msn);
    if (rs->failure) {
        ib_responder_fail_after_nak(qp, rs->failure);
    }
    return IB_STEP_DONE;
}
