/*
 * The subnet manager's requests, and its probes of nodes that do not answer
 *
 * The requests are directed-route SMPs.  Several are outstanding at once, so
 * that the delays of slow or paused nodes overlap.
 *
 * A node that has let a request time out is probed apart from the sweeps, which
 * skip it until it answers.  An agent in a guest's driver answers only some
 * time after its link is up (qib_init() precedes qib_register_ib_device()).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

#define RESPONSE_TIMEOUT_MS 100
#define PROBE_PERIOD_MS     500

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
    /* SMInfo goes first: finding a better manager ends the sweep. */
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

/* Write the route through @via to @smp; false if it is too long or silent. */
static bool sm_write_route(uint8_t *smp, const SmPort *via)
{
    unsigned hops = 0;

    for (const SmPort *port = via; port; port = port->via) {
        if (port->silent || ++hops > IB_SMP_MAX_HOPS) {
            return false;
        }
    }
    ib_put(smp, IB_SMP_HOP_COUNT, hops);
    for (const SmPort *port = via; port; port = port->via) {
        smp[IB_SMP_INITIAL_PATH + hops--] = port->number;
    }
    return true;
}

static uint32_t sm_now_ms(void)
{
    return qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);
}

/* The top half of a probe's TID is its time, which the response brings back. */
static void sm_send_probe(IbSm *sm, IbSmProbe *probe)
{
    ib_put(probe->smp, IB_MAD_TID, (uint64_t)sm_now_ms() << 32 | probe->tid);
    ib_smp_send(sm->port, probe->smp, IB_LID_PERMISSIVE);
}

static void sm_arm_probe_timer(IbSm *sm)
{
    if (sm->probe_count) {
        timer_mod_anticipate(sm->probe_timer,
                             qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                             PROBE_PERIOD_MS * SCALE_MS);
    } else {
        timer_del(sm->probe_timer);
    }
}

void sm_probe_timeout(void *opaque)
{
    IbSm *sm = opaque;

    for (unsigned i = 0; i < sm->probe_count; i++) {
        sm_send_probe(sm, &sm->probes[i]);
    }
    sm_arm_probe_timer(sm);
}

/* SMInfo comes from a program, which can be silent on a node that answers. */
static uint16_t sm_probe_attribute(const SmRequest *req)
{
    return req->attribute == IB_ATTR_SM_INFO ? IB_ATTR_SM_INFO :
                                               IB_ATTR_NODE_INFO;
}

static IbSmProbe *sm_find_probe(IbSm *sm, const SmRequest *req)
{
    for (unsigned i = 0; req->via && i < sm->probe_count; i++) {
        IbSmProbe *probe = &sm->probes[i];

        if (probe->guid == req->via->node->guid &&
            probe->port == req->via->number &&
            ib_get(probe->smp, IB_MAD_ATTRIBUTE) == sm_probe_attribute(req)) {
            return probe;
        }
    }
    return NULL;
}

/* Leave the target of @req to @probe, for the rest of this sweep. */
static void sm_aim_probe(IbSmProbe *probe, const SmRequest *req)
{
    probe->guid = req->via->node->guid;
    probe->port = req->via->number;
    probe->needed = true;
    ib_smp_init_directed(probe->smp, IB_METHOD_GET, 0, sm_probe_attribute(req),
                         0);
    sm_write_route(probe->smp, req->via);
}

static void sm_remove_probe(IbSm *sm, IbSmProbe *probe)
{
    *probe = sm->probes[--sm->probe_count];
    sm_arm_probe_timer(sm);
}

void sm_age_probes(IbSm *sm)
{
    for (unsigned i = 0; i < sm->probe_count; i++) {
        sm->probes[i].needed = false;
    }
}

void sm_expire_probes(IbSm *sm)
{
    for (unsigned i = sm->probe_count; i--;) {
        if (!sm->probes[i].needed) {
            sm_remove_probe(sm, &sm->probes[i]);
        }
    }
}

void sm_stop_probes(IbSm *sm)
{
    sm->probe_count = 0;
    sm_arm_probe_timer(sm);
}

static void sm_receive_late(IbSm *sm, uint64_t tid)
{
    uint32_t sent = tid >> 32;

    for (unsigned i = 0; i < sm->probe_count; i++) {
        if (sm->probes[i].tid != (uint32_t)tid) {
            continue;
        }
        sm_remove_probe(sm, &sm->probes[i]);
        if (sent && sm_now_ms() - sent < SM_SENDS * RESPONSE_TIMEOUT_MS) {
            sm_schedule_sweep(sm);
        } else {
            sm_schedule_slow_sweep(sm);
        }
        return;
    }
}

static SmRequest *sm_next_to_time_out(IbSweep *sweep)
{
    SmRequest *next = NULL;

    for (GList *item = sweep->unanswered.head; item; item = item->next) {
        SmRequest *req = item->data;

        if (!next || req->deadline < next->deadline) {
            next = req;
        }
    }
    return next;
}

static void sm_arm_response_timer(IbSweep *sweep)
{
    const SmRequest *next = sm_next_to_time_out(sweep);

    if (next) {
        timer_mod(sweep->sm->response_timer, next->deadline);
    } else {
        timer_del(sweep->sm->response_timer);
    }
}

static void sm_fail_request(IbSweep *sweep, const SmRequest *req)
{
    trace_ib_sm_failed(sweep->sm->port->guids[0],
                       ib_mad_method_name(req->method),
                       ib_smp_attribute_name(req->attribute), req->modifier);
    sweep->incomplete = true;
    if (req->attribute == IB_ATTR_MULTICAST_TABLE) {
        sweep->routed = false;
    }
}

/* Fail @req, whose target is silent, and free it. */
static void sm_abandon_request(IbSweep *sweep, SmRequest *req)
{
    if (req->via && req->attribute != IB_ATTR_SM_INFO) {
        req->via->silent = true;
    }
    sm_fail_request(sweep, req);
    g_free(req);
}

static void sm_send_request(IbSweep *sweep, SmRequest *req)
{
    IbSm *sm = sweep->sm;
    IbSmProbe *probe = req->sends ? NULL : sm_find_probe(sm, req);
    uint8_t smp[IB_MAD_SIZE];
    unsigned doublings;

    ib_smp_init_directed(smp, req->method, 0, req->attribute, req->modifier);
    if (!sm_write_route(smp, req->via)) {
        sm_fail_request(sweep, req);
        g_free(req);
        return;
    }
    if (probe) {
        sm_aim_probe(probe, req);
        sm_send_probe(sm, probe);
        sm_abandon_request(sweep, req);
        return;
    }
    /* A retry keeps its TID, so that a late response still counts. */
    if (!req->sends++) {
        req->tid = ++sm->tid;
    }
    ib_put(smp, IB_MAD_TID, req->tid);
    memcpy(smp + IB_SMP_DATA, req->data, sizeof(req->data));
    ib_smp_send(sm->port, smp, IB_LID_PERMISSIVE);
    doublings = MAX(req->sends, SM_SENDS) - SM_SENDS;
    req->deadline = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                    ((int64_t)RESPONSE_TIMEOUT_MS * SCALE_MS << doublings);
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
    sm_send_request(sweep, g_queue_pop_head(&sweep->unsent));
    sm_arm_response_timer(sweep);
    return true;
}

static void sm_start_probe(IbSm *sm, const SmRequest *req)
{
    IbSmProbe *probe;

    if (!req->via || sm_find_probe(sm, req) ||
        sm->probe_count == IB_SM_PROBES) {
        return;
    }
    probe = &sm->probes[sm->probe_count++];
    probe->tid = req->tid;
    sm_aim_probe(probe, req);
    if (ib_get(probe->smp, IB_SMP_HOP_COUNT)) {
        sm_arm_probe_timer(sm);
    } else {
        /* A node on the way is silent, and has the probe. */
        sm_remove_probe(sm, probe);
    }
}

void sm_response_timeout(void *opaque)
{
    IbSm *sm = opaque;
    IbSweep *sweep = sm->sweep;
    SmRequest *req = sm_next_to_time_out(sweep);

    g_queue_remove(&sweep->unanswered, req);
    if (req->sends < sweep->max_sends) {
        sm_send_request(sweep, req);
    } else {
        sm_start_probe(sm, req);
        sm_abandon_request(sweep, req);
    }
    sm_arm_response_timer(sweep);
    ib_work_schedule(&sm->work);
}

void sm_shorten_timeouts(IbSweep *sweep)
{
    sweep->max_sends = SM_SENDS;
    for (GList *item = sweep->unanswered.head; item; item = item->next) {
        SmRequest *req = item->data;

        if (req->sends > SM_SENDS) {
            req->deadline = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
        }
    }
    sm_arm_response_timer(sweep);
}

static SmRequest *sm_take_request(IbSweep *sweep, uint64_t tid)
{
    for (GList *item = sweep->unanswered.head; item; item = item->next) {
        SmRequest *req = item->data;

        if (req->tid == tid) {
            g_queue_delete_link(&sweep->unanswered, item);
            sm_arm_response_timer(sweep);
            return req;
        }
    }
    return NULL;
}

void sm_receive_response(IbSm *sm, const uint8_t *smp)
{
    uint64_t tid = ib_get(smp, IB_MAD_TID);
    g_autofree SmRequest *req = sm->sweep ? sm_take_request(sm->sweep, tid) :
                                            NULL;

    if (!req) {
        sm_receive_late(sm, tid);
        return;
    }
    if (!ib_get(smp, IB_SMP_STATUS)) {
        if (req->handler) {
            req->handler(sm->sweep, req, smp + IB_SMP_DATA);
        }
    } else if (req->zero_if_refused) {
        req->handler(sm->sweep, req, (const uint8_t[IB_SMP_DATA_SIZE]) { });
    } else if (req->attribute != IB_ATTR_SM_INFO) {
        /* SMInfo may fail: a guest can set IsSM and run no manager. */
        sm_fail_request(sm->sweep, req);
        sm->sweep->refused = true;
    }
    ib_work_schedule(&sm->work);
}
