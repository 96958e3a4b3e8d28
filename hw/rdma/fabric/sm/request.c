/*
 * The subnet manager's requests: directed-route SMPs, several at a time
 *
 * Several, so that nodes in other processes are slow or silent side by side
 * and not one after the other.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

#define RESPONSE_TIMEOUT_NS (100 * SCALE_MS)
#define MAX_SENDS           4
#define MASTER_WINDOW       16
/* Every adapter of a subnet may be looking for the master at once. */
#define OTHER_WINDOW        4

SmRequest *sm_request(IbSweep *sweep, SmPort *port, uint16_t attribute,
                      uint32_t modifier, const uint8_t *data,
                      SmHandler *handler)
{
    SmRequest *req = g_new(SmRequest, 1);

    *req = (SmRequest) {
        .via = port ? port->via : NULL,
        .port = port,
        .method = data ? IB_METHOD_SET : IB_METHOD_GET,
        .attribute = attribute,
        .modifier = modifier,
        .handler = handler,
    };
    if (data) {
        memcpy(req->data, data, sizeof(req->data));
    }
    /* Word of a better manager makes the rest needless. */
    g_queue_push_nth(&sweep->unsent, req,
                     attribute == IB_ATTR_SM_INFO ? 0 : -1);
    return req;
}

void sm_cancel_requests(IbSweep *sweep)
{
    g_queue_clear_full(&sweep->unsent, g_free);
    g_queue_clear_full(&sweep->unanswered, g_free);
    timer_del(sweep->sm->response_timer);
}

void sm_remember(IbSmRecall *recall, uint64_t value)
{
    recall->values[recall->next++ % IB_SM_RECALL] = value;
}

uint64_t *sm_recall(IbSmRecall *recall, uint64_t value)
{
    for (unsigned i = 0; value && i < IB_SM_RECALL; i++) {
        if (recall->values[i] == value) {
            return &recall->values[i];
        }
    }
    return NULL;
}

static void set_timer(IbSweep *sweep)
{
    const SmRequest *oldest = g_queue_peek_head(&sweep->unanswered);

    if (oldest) {
        timer_mod(sweep->sm->response_timer, oldest->deadline);
    } else {
        timer_del(sweep->sm->response_timer);
    }
}

static void fail(IbSweep *sweep, const SmRequest *req)
{
    trace_ib_sm_failed(sweep->sm->port->guids[0],
                       ib_mad_method_name(req->method),
                       ib_smp_attribute_name(req->attribute), req->modifier);
    sweep->incomplete = true;
    if (req->attribute == IB_ATTR_MULTICAST_TABLE) {
        sweep->routed = false;
    }
}

/* It fails at once if the way is too long, or known to lead nowhere. */
static void send_request(IbSweep *sweep, SmRequest *req)
{
    IbSm *sm = sweep->sm;
    uint8_t smp[IB_MAD_SIZE];
    unsigned hops = 0;

    for (const SmPort *port = req->via; port; port = port->via) {
        if (port->silent || ++hops > IB_SMP_MAX_HOPS) {
            fail(sweep, req);
            g_free(req);
            return;
        }
    }
    /* A repeat keeps its number, so that a late response still counts. */
    if (!req->sends++) {
        req->tid = ++sm->tid;
    }
    ib_smp_init_directed(smp, req->method, req->tid, req->attribute,
                         req->modifier);
    ib_put(smp, IB_SMP_HOP_COUNT, hops);
    for (const SmPort *port = req->via; port; port = port->via) {
        smp[IB_SMP_INITIAL_PATH + hops--] = port->number;
    }
    memcpy(smp + IB_SMP_DATA, req->data, sizeof(req->data));
    ib_smp_send(sm->port, smp, IB_LID_PERMISSIVE);
    req->deadline = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                    (RESPONSE_TIMEOUT_NS << sm->patience);
    g_queue_push_tail(&sweep->unanswered, req);
}

bool sm_send_next(IbSweep *sweep)
{
    unsigned window = sweep->sm->state == IB_SM_MASTER ? MASTER_WINDOW :
                                                         OTHER_WINDOW;

    if (g_queue_is_empty(&sweep->unsent) ||
        sweep->unanswered.length >= window) {
        return false;
    }
    send_request(sweep, g_queue_pop_head(&sweep->unsent));
    set_timer(sweep);
    return true;
}

void sm_time_out(void *opaque)
{
    IbSm *sm = opaque;
    IbSweep *sweep = sm->sweep;
    SmRequest *req = g_queue_pop_head(&sweep->unanswered);

    if (req->sends < MAX_SENDS) {
        sweep->had_to_repeat = true;
        send_request(sweep, req);
    } else {
        if (req->via) {
            req->via->silent = true;
        }
        sm_remember(&sm->abandoned, req->tid);
        fail(sweep, req);
        g_free(req);
    }
    set_timer(sweep);
    ib_work_schedule(&sm->work);
}

static SmRequest *take_request(IbSweep *sweep, uint64_t tid)
{
    for (GList *item = sweep->unanswered.head; item; item = item->next) {
        SmRequest *req = item->data;

        if (req->tid == tid) {
            g_queue_delete_link(&sweep->unanswered, item);
            set_timer(sweep);
            return req;
        }
    }
    return NULL;
}

void sm_receive_response(IbSm *sm, const uint8_t *smp)
{
    uint64_t tid = ib_get(smp, IB_MAD_TID), *abandoned;
    g_autofree SmRequest *req = sm->sweep ? take_request(sm->sweep, tid) : NULL;

    if (req) {
        if (!ib_get(smp, IB_SMP_STATUS)) {
            if (req->handler) {
                req->handler(sm->sweep, req, smp + IB_SMP_DATA);
            }
        } else if (req->attribute != IB_ATTR_SM_INFO) {
            /* As to SMInfo: a guest can claim IsSM with no manager behind. */
            fail(sm->sweep, req);
        }
        ib_work_schedule(&sm->work);
        return;
    }
    abandoned = sm_recall(&sm->abandoned, tid);
    if (abandoned) {
        /* The node was paused and is back, or needs more time than it got. */
        *abandoned = 0;
        sm->patience += !sm->stale && sm->patience < SM_MAX_PATIENCE;
        sm_want_sweep(sm);
    }
}
