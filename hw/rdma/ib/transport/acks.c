/*
 * The requester of RC: responses, retries and their timer
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/trace.h"
#include "transport.h"

#define INFINITE_RNR_RETRY 7

static const uint32_t rnr_wait_us[32] = {
    655360, 10, 20, 30, 40, 60, 80, 120,
    160, 240, 320, 480, 640, 960, 1280, 1920,
    2560, 3840, 5120, 7680, 10240, 15360, 20480, 30720,
    40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520,
};

/*
 * The alarm is only ever brought forward, and finds out what is due when it
 * fires.  Moving it for every message would wake the main loop each time.
 */
static void wait_for(IbQp *qp, int64_t ns)
{
    qp->requester.deadline = ib_loop_time() + ns;
    ib_work_wake_at(&qp->work, qp->requester.deadline);
}

void ib_ack_timer_restart(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    rq->deadline = 0;
    if (qp->attr.path.timeout && rq->asked_psn > rq->acked_psn) {
        wait_for(qp, 4096LL << qp->attr.path.timeout);
    }
}

static void go_back(IbRequester *rq)
{
    rq->send_psn = rq->asked_psn = rq->acked_psn;
    rq->current = QTAILQ_FIRST(&rq->requests);
    rq->deadline = 0;
}

static void retry(IbQp *qp, const char *why)
{
    IbRequester *rq = &qp->requester;

    trace_ib_retry(qp->hca->node.guid, qp->number, why,
                   rq->acked_psn & IB_24_BITS);
    if (rq->retries < qp->attr.path.retry_count) {
        rq->retries++;
    } else if (qp->attr.migration == IB_ARMED) {
        ib_connection_migrate(qp);
    } else {
        ib_send_fail(qp, IB_RETRY_EXCEEDED);
        return;
    }
    rq->recovering = true;
    go_back(rq);
}

/* One loss can be reported many times over, and costs one retry. */
static void retry_once(IbQp *qp, const char *why)
{
    if (!qp->requester.recovering && !qp->requester.rnr_wait) {
        retry(qp, why);
    }
}

void ib_ack_timer_check(IbQp *qp)
{
    IbRequester *rq = &qp->requester;

    if (!rq->deadline || qp->work.alarm) {
        return;
    }
    if (ib_loop_time() < rq->deadline) {
        ib_work_wake_at(&qp->work, rq->deadline);
    } else if (rq->rnr_wait) {
        rq->rnr_wait = false;
        rq->deadline = 0;
    } else {
        ib_qp_port(qp)->counters.timeouts++;
        retry(qp, "timeout");
    }
}

/* The oldest request is done up to @psn, which does not lie beyond it. */
static void progress(IbQp *qp, uint64_t psn)
{
    IbRequester *rq = &qp->requester;
    const IbRequest *req = QTAILQ_FIRST(&rq->requests);

    rq->acked_psn = psn;
    rq->send_psn = MAX(rq->send_psn, psn);
    rq->retries = rq->rnr_retries = 0;
    rq->recovering = rq->rnr_wait = false;
    if (psn == req->psn + req->packets) {
        rq->reads -= ib_request_is_read(req);
        ib_send_complete(qp, IB_SUCCESS);
    }
}

/*
 * The responder has taken all packets before @psn.  False if a read or an
 * atomic lies among them, since its own answer must then have been lost.
 */
static bool acknowledge(IbQp *qp, uint64_t psn)
{
    IbRequester *rq = &qp->requester;

    while (rq->acked_psn < psn) {
        const IbRequest *req = QTAILQ_FIRST(&rq->requests);

        if (ib_request_is_read(req)) {
            return false;
        }
        progress(qp, MIN(psn, req->psn + req->packets));
    }
    return true;
}

static void receiver_not_ready(IbQp *qp, unsigned timer)
{
    IbRequester *rq = &qp->requester;
    unsigned limit = qp->attr.path.rnr_retry;

    if (rq->rnr_wait) {
        return;
    }
    if (limit != INFINITE_RNR_RETRY && rq->rnr_retries++ >= limit) {
        ib_send_fail(qp, IB_RNR_EXCEEDED);
        return;
    }
    trace_ib_retry(qp->hca->node.guid, qp->number, "rnr",
                   rq->acked_psn & IB_24_BITS);
    go_back(rq);
    rq->retries = 0;
    rq->recovering = false;
    rq->rnr_wait = true;
    wait_for(qp, (int64_t)rnr_wait_us[timer] * SCALE_US);
}

/* A NAK is about the oldest packet that is not acknowledged. */
static void take_nak(IbQp *qp, IbPort *port, uint8_t syndrome)
{
    static const IbStatus fatal[] = {
        [IB_NAK_INVALID_REQUEST] = IB_REMOTE_INVALID,
        [IB_NAK_ACCESS] = IB_REMOTE_ACCESS,
        [IB_NAK_OPERATION] = IB_REMOTE_OPERATION,
    };
    IbNak nak = ib_syndrome_nak(syndrome);

    if (nak == IB_NAK_COUNT) {
        ib_send_fail(qp, IB_BAD_RESPONSE);
        return;
    }
    port->counters.received.naks[nak]++;
    if (nak == IB_NAK_RNR) {
        receiver_not_ready(qp, syndrome & IB_SYNDROME_VALUE);
    } else if (nak == IB_NAK_SEQUENCE) {
        retry_once(qp, "sequence");
    } else {
        ib_send_fail(qp, fatal[nak]);
    }
}

/* The data for the oldest PSN: a part of a read, or an atomic's old value */
static IbStatus take_data(IbQp *qp, const IbPacket *pkt, unsigned flags)
{
    IbRequester *rq = &qp->requester;
    const IbRequest *req = QTAILQ_FIRST(&rq->requests);
    uint32_t mtu = ib_mtu_bytes(qp->attr.mtu);
    uint64_t offset = (rq->acked_psn - req->psn) * mtu;
    uint64_t left = ib_request_length(req) - offset;
    uint64_t original = cpu_to_be64(pkt->original);
    const struct iovec value = { &original, sizeof(original) };
    bool atomic = flags & IB_IS_ATOMIC;

    if (!ib_request_is_read(req) || atomic == (req->verb == IB_VERB_READ)) {
        return IB_BAD_RESPONSE;
    }
    /* FIRST can come in the middle, when a retry has started there. */
    if (!atomic && (pkt->length != MIN(left, mtu) ||
                    !(flags & IB_IS_LAST) == (left <= mtu))) {
        return IB_BAD_RESPONSE;
    }
    if (!ib_scatter(qp, req->sge, req->sge_count, IB_ACCESS_LOCAL_WRITE, offset,
                    atomic ? &value : pkt->iov, atomic ? 1 : pkt->iov_count)) {
        return IB_LOCAL_PROTECTION;
    }
    progress(qp, rq->acked_psn + 1);
    return IB_SUCCESS;
}

void ib_requester_receive(IbQp *qp, IbPort *port, const IbPacket *pkt)
{
    IbRequester *rq = &qp->requester;
    unsigned flags = ib_opcode_flags(pkt->opcode);
    bool has_data = flags & (IB_IS_READ | IB_IS_ATOMIC);
    bool is_ack = !has_data && pkt->syndrome <= IB_SYNDROME_ACK;
    uint64_t before = rq->acked_psn;
    uint64_t psn = before + ((pkt->psn - before) & IB_24_BITS);
    IbStatus status = IB_SUCCESS;
    bool in_order;

    if (!ib_qp_may(qp, IB_MAY_FINISH_SEND) || psn >= rq->new_psn) {
        ib_port_drop(port, pkt, IB_DROP_SEQUENCE);
        return;
    }
    in_order = acknowledge(qp, psn + is_ack);
    if (in_order && has_data) {
        status = take_data(qp, pkt, flags);
    }
    if (rq->acked_psn != before) {
        ib_ack_timer_restart(qp);
    }

    if (status) {
        ib_send_fail(qp, status);
    } else if (!in_order) {
        retry_once(qp, "lost response");
    } else if (!has_data && !is_ack) {
        take_nak(qp, port, pkt->syndrome);
    }
    ib_work_mark(&qp->work);
}
