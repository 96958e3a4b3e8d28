/*
 * The states of a queue pair, and running it from the run loop
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/trace.h"
#include "transport.h"

#define PACKETS_PER_RUN 16

/* A zeroed QP is in RESET with no path armed, and a status is true on error. */
QEMU_BUILD_BUG_ON(IB_QP_RESET != 0 || IB_MIGRATED != 0 || IB_WC_SUCCESS != 0);

#define RECEIVES    (IB_MAY_POST_RECEIVE | IB_MAY_RECEIVE)
#define SENDS       (IB_MAY_FINISH_SEND | IB_MAY_START_SEND)

/* Besides moving to @next, a QP can keep its state or enter RESET or ERR. */
static const struct {
    const char *name;
    unsigned permits;
    IbQpState next;
} states[IB_QP_STATE_COUNT] = {
    [IB_QP_RESET] = { "reset", 0, IB_QP_INIT },
    [IB_QP_INIT] = { "init", IB_MAY_POST_RECEIVE, IB_QP_RTR },
    [IB_QP_RTR] = { "rtr", RECEIVES, IB_QP_RTS },
    [IB_QP_RTS] = { "rts", RECEIVES | SENDS, IB_QP_SQD },
    [IB_QP_SQD] = { "sqd", RECEIVES | IB_MAY_FINISH_SEND, IB_QP_RTS },
    [IB_QP_SQE] = { "sqe", RECEIVES, IB_QP_RTS },
    [IB_QP_ERR] = { "err", IB_MAY_POST_RECEIVE, IB_QP_RESET },
};

const char *ib_qp_state_name(IbQpState state)
{
    return states[state].name;
}

bool ib_qp_may(const IbQp *qp, unsigned action)
{
    unsigned permits = states[qp->attr.state].permits;

    /* Only a QP that stands for a shared receive queue has no port. */
    if (!qp->attr.enabled || !qp->attr.path.port || qp->pending_error) {
        permits &= IB_MAY_POST_RECEIVE;
    }
    return permits & action;
}

bool ib_qp_may_move(const IbQp *qp, IbQpState to)
{
    return to == qp->attr.state || to == IB_QP_RESET || to == IB_QP_ERR ||
           to == states[qp->attr.state].next;
}

static const char *ib_qp_path_error(const IbQp *qp, const IbPath *path)
{
    const IbAddress *address = &path->address;

    return path->port > qp->hca->node.port_count ?
               "a port that does not exist" :
           path->pkey_index >= IB_PORT_PKEYS ? "a P_Key index out of range" :
           path->sgid_index >= IB_PORT_GUIDS ? "a GID index out of range" :
           path->timeout > 31                ? "a timeout above 31" :
           path->retry_count > 7             ? "a retry count above 7" :
           path->rnr_retry > 7               ? "an RNR retry count above 7" :
           address->sl > 15                  ? "a service level above 15" :
           address->path_bits > 127          ? "more than 7 path bits" :
           address->grh.flow_label > 0xfffff ? "a flow label above 20 bits" :
                                               NULL;
}

const char *ib_qp_attr_error(const IbQp *qp, const IbQpAttr *attr)
{
    const char *error = ib_qp_path_error(qp, &attr->path) ?:
                        ib_qp_path_error(qp, &attr->alternate);
    IbPort *port = ib_node_port(&qp->hca->node, attr->path.port);

    if (error) {
        return error;
    }
    if (attr->state >= IB_QP_STATE_COUNT ||
        (attr->migration != IB_MIGRATED && attr->migration != IB_REARM &&
         attr->migration != IB_ARMED)) {
        return "an unknown QP state or migration state";
    }
    if (port && qp->service != IB_UD && !attr->mtu &&
        (states[attr->state].permits & IB_MAY_RECEIVE)) {
        return "a connection without a path MTU";
    }
    return attr->mtu > qp->hca->node.mtu_cap ?
               "a path MTU above the port's" :
           attr->min_rnr_timer > 31 ?
               "an RNR timer above 31" :
           MAX(attr->max_dest_rd_atomic, attr->max_rd_atomic) >
                   qp->reply_count ?
               "a limit on outstanding reads above the adapter's" :
           attr->dest_qp > IB_24_BITS ?
               "a QP number above 24 bits" :
           attr->migration != IB_MIGRATED && !attr->alternate.port ?
               "migration armed without an alternate path" :
           attr->migration != IB_MIGRATED && qp->service == IB_UD ?
               "migration armed without a connection" :
               NULL;
}

static void ib_qp_set_state(IbQp *qp, IbQpState state)
{
    const IbNode *node = &qp->hca->node;

    if (qp->attr.state != state) {
        const char *from = states[qp->attr.state].name;

        trace_ib_qp_state(node->guid, qp->number, from, states[state].name);
        if (node->hooks.qp_state) {
            node->hooks.qp_state(node->hooks.debug, qp->number, from,
                                 states[state].name);
        }
        qp->attr.state = state;
    }
}

static bool ib_qp_flushes_oldest(IbQp *qp, IbQueue queue, IbWcStatus cause)
{
    const IbHcaOps *ops = qp->hca->ops;

    return ops->flushes_oldest && ops->flushes_oldest(qp, queue, cause);
}

/*
 * Move the QP to ERR, or to SQE after a send error on UC or UD.  The caller has
 * completed the request of @failed_queue that has failed.  With flush_all, the
 * run loop flushes the others.
 */
void ib_qp_enter_error(IbQp *qp, IbWcStatus cause, IbQueue failed_queue)
{
    trace_ib_qp_error(qp->hca->node.guid, qp->number, ib_wc_status_name(cause));
    qp->requester.draining = false;
    qp->requester.deadline = 0;
    if (failed_queue == IB_SEND_QUEUE && qp->service != IB_RC) {
        ib_qp_set_state(qp, IB_QP_SQE);
    } else {
        ib_qp_set_state(qp, IB_QP_ERR);
        if (failed_queue != IB_SEND_QUEUE &&
            ib_qp_flushes_oldest(qp, IB_SEND_QUEUE, cause)) {
            ib_flush_send(qp);
        }
        if (failed_queue != IB_RECEIVE_QUEUE &&
            ib_qp_flushes_oldest(qp, IB_RECEIVE_QUEUE, cause)) {
            ib_flush_receive(qp);
        }
        ib_work_schedule(&qp->work);
    }
    qp->hca->ops->failed(qp, cause, failed_queue);
}

void ib_qp_fail(IbQp *qp, IbWcStatus cause)
{
    if (qp->attr.state != IB_QP_ERR) {
        ib_qp_enter_error(qp, cause, IB_NO_QUEUE);
    }
}

void ib_qp_fail_later(IbQp *qp, IbWcStatus cause)
{
    if (!qp->pending_error) {
        qp->pending_error = cause;
        ib_work_schedule(&qp->work);
    }
}

static void ib_qp_init_traffic(IbQp *qp)
{
    qp->pending_error = IB_WC_SUCCESS;
    qp->next_packet = 0;
    qp->requester = (IbRequester) { };
    qp->responder = (IbResponder) { };
    memset(qp->replies, 0, qp->reply_count * sizeof(IbReply));
    QTAILQ_INIT(&qp->requester.requests);
}

static void ib_qp_discard_traffic(IbQp *qp)
{
    ib_work_cancel(&qp->work);
    ib_drop_sends(qp);
    g_free(qp->responder.receive);
    ib_qp_init_traffic(qp);
}

IbQpAttr ib_qp_query(const IbQp *qp)
{
    IbQpAttr attr = qp->attr;

    if (ib_qp_has_been_rts(attr.state)) {
        attr.send_psn = qp->requester.new_psn & IB_24_BITS;
    }
    return attr;
}

void ib_qp_modify(IbQp *qp, const IbQpAttr *attr)
{
    IbQpState from = qp->attr.state, to = attr->state;
    IbRequester *rq = &qp->requester;
    bool migrate = qp->attr.migration == IB_ARMED &&
                   attr->migration == IB_MIGRATED;

    if (to == IB_QP_RESET) {
        uint8_t port = qp->is_gsi ? qp->attr.path.port : 0;

        ib_qp_set_state(qp, to);
        ib_qp_discard_traffic(qp);
        qp->attr = (IbQpAttr) { .path.port = port };
        return;
    }

    qp->attr = *attr;
    qp->attr.state = from;
    qp->attr.send_psn &= IB_24_BITS;
    qp->attr.receive_psn &= IB_24_BITS;
    if (to == IB_QP_ERR) {
        ib_qp_fail(qp, IB_WC_FLUSHED);
        return;
    }
    if (from == IB_QP_RTR && to == IB_QP_RTS) {
        rq->acked_psn = rq->asked_psn = qp->attr.send_psn;
        rq->send_psn = rq->new_psn = qp->attr.send_psn;
    }
    if (from != to) {
        rq->draining = to == IB_QP_SQD;
    }
    qp->responder.migration_refused = false;
    if (migrate) {
        ib_connection_migrate(qp);
    }
    ib_qp_set_state(qp, to);
    ib_work_schedule(&qp->work);
}

void ib_qp_schedule(IbQp *qp)
{
    ib_work_schedule(&qp->work);
}

void ib_qp_doorbell(IbQp *qp)
{
    IbNode *node = &qp->hca->node;

    if (node->timed) {
        ib_work_schedule_at(&qp->work, ib_egress_latency(node) +
                                       qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL));
    } else {
        ib_work_schedule(&qp->work);
    }
}

static IbStep ib_qp_responder_step(IbQp *qp)
{
    return qp->service == IB_RC && ib_qp_may(qp, IB_MAY_RECEIVE) ?
           ib_responder_send(qp) : IB_STEP_IDLE;
}

static IbStep ib_qp_requester_step(IbQp *qp)
{
    if (qp->attr.state == IB_QP_ERR) {
        return qp->hca->flush_all &&
               (ib_flush_send(qp) || ib_flush_receive(qp)) ?
               IB_STEP_DONE : IB_STEP_IDLE;
    }
    if (!ib_qp_may(qp, IB_MAY_FINISH_SEND)) {
        return IB_STEP_IDLE;
    }
    return qp->service == IB_UD ? ib_ud_send(qp) : ib_requester_send(qp);
}

static IbStep ib_qp_burst(IbQp *qp, IbStep (*step)(IbQp *qp))
{
    IbStep result = IB_STEP_DONE;

    for (int i = 0; i < PACKETS_PER_RUN && result == IB_STEP_DONE; i++) {
        result = step(qp);
        ib_loop_charge(result == IB_STEP_DONE ? IB_STEP_COST : 0);
    }
    return result;
}

static void ib_qp_run(IbWork *work)
{
    IbQp *qp = container_of(work, IbQp, work);
    IbStep responses, requests;

    if (qp->pending_error) {
        ib_qp_fail(qp, qp->pending_error);
        qp->pending_error = IB_WC_SUCCESS;
    }
    if (ib_qp_may(qp, IB_MAY_FINISH_SEND)) {
        ib_ack_timer_check(qp);
    }
    if (qp->attr.state == IB_QP_ERR && qp->hca->ops->run_in_error) {
        qp->hca->ops->run_in_error(qp);
    }
    responses = ib_qp_burst(qp, ib_qp_responder_step);
    requests = ib_qp_burst(qp, ib_qp_requester_step);
    if (qp->requester.draining && !qp->requester.count) {
        qp->requester.draining = false;
        qp->hca->ops->event(qp, IB_EVENT_DRAINED);
    }
    if (responses == IB_STEP_DONE || requests == IB_STEP_DONE) {
        ib_work_schedule(work);
    } else if (responses == IB_STEP_BLOCKED || requests == IB_STEP_BLOCKED) {
        ib_work_block(work);
    }
}

IbQp *ib_qp_of_work(IbWork *work)
{
    return work->run == ib_qp_run ? container_of(work, IbQp, work) : NULL;
}

void ib_qp_init(IbQp *qp, IbHca *hca, uint32_t number, IbService service,
                IbReply *replies)
{
    qp->hca = hca;
    qp->replies = replies;
    qp->reply_count = hca->profile->max_rd_atomic;
    qp->number = number;
    qp->service = service;
    ib_qp_init_traffic(qp);
    ib_work_init(&qp->work, ib_qp_run);
}

void ib_qp_destroy(IbQp *qp)
{
    ib_qp_discard_traffic(qp);
    ib_group_detach_all(qp);
}
