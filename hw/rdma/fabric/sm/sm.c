/*
 * The built-in subnet manager: when it sweeps, and how it sends its requests
 *
 * The requests are directed-route SMPs.  Several are outstanding at once, so
 * that the delays of slow or paused nodes in other processes overlap.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

#define POLL_NS         (2 * NANOSECONDS_PER_SECOND)

#define RESPONSE_TIMEOUT_NS (100 * SCALE_MS)
#define MAX_SENDS           4
#define MASTER_WINDOW       16
/* Every adapter of a subnet may be looking for the master at once. */
#define OTHER_WINDOW        4

static SmPhase *const full_sweep[] = {
    sm_discover,
    sm_discover_new,
    sm_check_links,
    sm_elect,
    sm_assign_lids,
    sm_set_pkeys,
    sm_arm_ports,
    sm_route,
    sm_publish_ports,
    sm_route_all_groups,
    /* In this order, a port that turns active can be used at once. */
    sm_activate_switches,
    sm_activate_adapters,
    sm_answer_joins,
    sm_reregister,
    sm_look_for_changes,
    NULL
};

/* A group sweep reuses the last map, so that no paused adapter delays it. */
static SmPhase *const group_sweep[] = {
    sm_route_changed_groups,
    sm_answer_joins,
    NULL
};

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

void sm_recent_add(IbSmRecent *recent, uint64_t value)
{
    recent->values[recent->next++ % IB_SM_RECENT] = value;
}

uint64_t *sm_recent_find(IbSmRecent *recent, uint64_t value)
{
    for (unsigned i = 0; value && i < IB_SM_RECENT; i++) {
        if (recent->values[i] == value) {
            return &recent->values[i];
        }
    }
    return NULL;
}

static void sm_arm_response_timer(IbSweep *sweep)
{
    const SmRequest *oldest = g_queue_peek_head(&sweep->unanswered);

    if (oldest) {
        timer_mod(sweep->sm->response_timer, oldest->deadline);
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

/* A request fails at once if its path is too long or crosses a silent port. */
static void sm_send_request(IbSweep *sweep, SmRequest *req)
{
    IbSm *sm = sweep->sm;
    uint8_t smp[IB_MAD_SIZE];
    unsigned hops = 0;

    for (const SmPort *port = req->via; port; port = port->via) {
        if (port->silent || ++hops > IB_SMP_MAX_HOPS) {
            sm_fail_request(sweep, req);
            g_free(req);
            return;
        }
    }
    /* A retry keeps its TID, so that a late response still counts. */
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
                    (RESPONSE_TIMEOUT_NS << sm->timeout_shift);
    g_queue_push_tail(&sweep->unanswered, req);
}

/* Returns false if no request is left, or too many are unanswered. */
static bool sm_send_next(IbSweep *sweep)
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

static void sm_response_timeout(void *opaque)
{
    IbSm *sm = opaque;
    IbSweep *sweep = sm->sweep;
    SmRequest *req = g_queue_pop_head(&sweep->unanswered);

    if (req->sends < MAX_SENDS) {
        sweep->had_to_repeat = true;
        sm_send_request(sweep, req);
    } else {
        if (req->via) {
            req->via->silent = true;
        }
        sm_recent_add(&sm->abandoned, req->tid);
        sm_fail_request(sweep, req);
        g_free(req);
    }
    sm_arm_response_timer(sweep);
    ib_work_schedule(&sm->work);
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

static void sm_receive_response(IbSm *sm, const uint8_t *smp)
{
    uint64_t tid = ib_get(smp, IB_MAD_TID), *abandoned;
    g_autofree SmRequest *req = sm->sweep ? sm_take_request(sm->sweep, tid) :
                                            NULL;

    if (req) {
        if (!ib_get(smp, IB_SMP_STATUS)) {
            if (req->handler) {
                req->handler(sm->sweep, req, smp + IB_SMP_DATA);
            }
        } else if (req->attribute != IB_ATTR_SM_INFO) {
            /* SMInfo may fail: a guest can set IsSM and run no manager. */
            sm_fail_request(sm->sweep, req);
        }
        ib_work_schedule(&sm->work);
        return;
    }
    abandoned = sm_recent_find(&sm->abandoned, tid);
    if (abandoned) {
        /* The node was paused and is back, or needs more time than it got. */
        *abandoned = 0;
        sm->timeout_shift += !sm->stale &&
                             sm->timeout_shift < SM_MAX_TIMEOUT_SHIFT;
        sm_schedule_sweep(sm);
    }
}

static void sm_free_sweep(IbSweep *sweep)
{
    sm_cancel_requests(sweep);
    g_ptr_array_unref(sweep->nodes);
    g_ptr_array_unref(sweep->ports);
    g_free(sweep);
}

void sm_stop(IbSm *sm)
{
    if (sm->sweep && sm->sweep != sm->map) {
        sm_free_sweep(sm->sweep);
    }
    sm->sweep = NULL;
    g_clear_pointer(&sm->map, sm_free_sweep);
    timer_del(sm->sweep_timer);
    ib_work_cancel(&sm->work);
}

void sm_schedule_sweep(IbSm *sm)
{
    sm->stale = true;
    sm->settled = false;
    timer_del(sm->sweep_timer);
    ib_work_schedule(&sm->work);
}

static void sm_sweep_timeout(void *opaque)
{
    sm_schedule_sweep(opaque);
}

static void sm_sweep_later(IbSm *sm, int64_t delay)
{
    timer_mod(sm->sweep_timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + delay);
}

static void sm_begin_sweep(IbSm *sm)
{
    trace_ib_sm_sweep(sm->port->guids[0]);
    g_clear_pointer(&sm->map, sm_free_sweep);
    sm->stale = false;
    sm->sweep = g_new0(IbSweep, 1);
    sm->sweep->sm = sm;
    sm->sweep->phase = full_sweep;
    sm->sweep->nodes = g_ptr_array_new_with_free_func(g_free);
    sm->sweep->ports = g_ptr_array_new();
}

static void sm_end_sweep(IbSm *sm)
{
    IbSweep *sweep = g_steal_pointer(&sm->sweep);

    trace_ib_sm_swept(sm->port->guids[0], sweep->nodes->len,
                      !sweep->incomplete);
    sm->failures = sweep->incomplete ? MIN(sm->failures + 1, SM_MAX_FAILURES) :
                                       0;
    if (!sweep->incomplete && !sweep->had_to_repeat) {
        sm->timeout_shift = 0;
    }
    if (sm->stale) {
        sm_schedule_sweep(sm);
    } else if (sweep->incomplete) {
        sm_sweep_later(sm, NANOSECONDS_PER_SECOND << (sm->failures - 1));
    } else if (sweep->must_poll) {
        sm_sweep_later(sm, POLL_NS);
    } else {
        sm->settled = true;
    }
    if (sweep->routed) {
        sm->map = sweep;
    } else {
        sm_free_sweep(sweep);
    }
}

static void sm_end_group_sweep(IbSm *sm)
{
    sm->sweep = NULL;
    if (!sm->map->routed) {
        sm_schedule_sweep(sm);
    }
}

bool sm_has_group_work(const IbSm *sm)
{
    return sm->state == IB_SM_MASTER &&
           (sm->sa.unrouted || sm->sa.delayed_count);
}

static void sm_begin_due_sweep(IbSm *sm)
{
    if (sm->stale || (sm_has_group_work(sm) && !sm->map && sm->settled)) {
        sm->settled = false;
        sm_begin_sweep(sm);
    } else if (sm_has_group_work(sm) && sm->map) {
        sm->sweep = sm->map;
        sm->sweep->phase = group_sweep;
    }
}

static void sm_step(IbWork *work)
{
    IbSm *sm = container_of(work, IbSm, work);
    IbSweep *sweep;

    if (!sm->sweep) {
        sm_begin_due_sweep(sm);
    }
    sweep = sm->sweep;
    if (!sweep) {
        return;
    }
    if (sm_send_next(sweep)) {
        ib_work_schedule(work);
    } else if (g_queue_is_empty(&sweep->unanswered)) {
        if (sweep->phase && *sweep->phase) {
            (*sweep->phase++)(sweep);
        } else if (sweep == sm->map) {
            sm_end_group_sweep(sm);
        } else {
            sm_end_sweep(sm);
        }
        ib_work_schedule(work);
    }
}

static void sm_receive_trap(IbSm *sm, const uint8_t *smp, uint16_t slid)
{
    const uint8_t *notice = smp + IB_SMP_DATA;
    unsigned number = ib_get(notice, IB_NOTICE_TRAP);
    uint8_t repress[IB_MAD_SIZE];

    memcpy(repress, smp, sizeof(repress));
    ib_put(repress, IB_MAD_METHOD, IB_METHOD_TRAP_REPRESS);
    ib_smp_send(sm->port, repress, slid);
    if (number == IB_TRAP_NUMBER_LINK ||
        (number == IB_TRAP_NUMBER_CAPABILITIES && slid != sm->port->lid &&
         ib_get(notice, IB_CAP_TRAP_MASK) & IB_CAP_SM)) {
        sm_schedule_sweep(sm);
    }
}

static void sm_receive(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    if (ib_get(smp, IB_MAD_METHOD) != IB_METHOD_TRAP) {
        sm_receive_response(port->manager, smp);
    } else if (ib_get(smp, IB_MAD_CLASS) == IB_CLASS_SMP_LID) {
        sm_receive_trap(port->manager, smp, slid);
    }
}

static void sm_receive_sa_request(IbPort *port, IbGmp *gmp)
{
    IbSm *sm = port->manager;
    unsigned delayed = sm->sa.delayed_count;

    if (sm->state != IB_SM_MASTER) {
        ib_gmp_drop(port, gmp, IB_DROP_NO_QP);
        return;
    }
    ib_sa_receive(&sm->sa, gmp);
    if (sm->sa.delayed_count > delayed &&
        (sm->map ? !sm->map->by_lid[gmp->remote_lid] : !sm->sweep)) {
        /* The last sweep did not reach the port that joins. */
        sm_schedule_sweep(sm);
    } else if (sm_has_group_work(sm)) {
        ib_work_schedule(&sm->work);
    }
}

static void sm_port_changed(IbPort *port, unsigned changes)
{
    IbSm *sm = port->manager;
    bool master = sm->state == IB_SM_MASTER;

    /* Only the master hears traps, and only switches send them for links. */
    if ((changes & IB_CHANGED_LINK && (port->number || !master)) ||
        (changes & IB_CHANGED_SM && master && port->sm_lid != port->lid)) {
        sm_schedule_sweep(sm);
    }
}

static const IbManagerOps manager_ops = {
    .receive = sm_receive,
    .port_changed = sm_port_changed,
    .administer = sm_receive_sa_request,
    .attributes = (const IbAttribute[]) {
        { IB_ATTR_SM_INFO, true, sm_serve_info },
        { }
    },
};

void ib_sm_init(IbSm *sm, IbPort *port, uint8_t priority)
{
    assert(priority <= IB_SM_PRIORITY_MAX);
    memset(sm, 0, sizeof(*sm));
    sm->port = port;
    sm->priority = priority;
    sm->state = IB_SM_DISCOVERING;
    sm->response_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sm_response_timeout,
                                      sm);
    sm->sweep_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sm_sweep_timeout, sm);
    ib_work_init(&sm->work, sm_step);
    ib_sa_init(&sm->sa, port);
    ib_port_set_manager(port, &manager_ops, sm);
    sm_schedule_sweep(sm);
}

void ib_sm_destroy(IbSm *sm)
{
    sm_stop(sm);
    timer_free(sm->response_timer);
    timer_free(sm->sweep_timer);
    ib_sa_destroy(&sm->sa);
    ib_port_set_manager(sm->port, NULL, NULL);
}
