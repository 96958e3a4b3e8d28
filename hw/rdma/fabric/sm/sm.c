/*
 * The built-in subnet manager: when it sweeps
 *
 * A sweep that an event starts waits only briefly for each node.  A node that
 * answers later gets a slow sweep, which has long timeouts until the next
 * event.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

#define POLL_NS         (2 * NANOSECONDS_PER_SECOND)

/* After a refusal the next sweep waits 0.1 s, then 0.2 s, and at most 6.4 s. */
#define REFUSAL_DELAY_NS    (100 * SCALE_MS)
#define MAX_REFUSALS        7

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
    sm_announce_ports,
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

/* A survey reuses the last map too. */
static SmPhase *const survey[] = {
    sm_begin_survey,
    sm_end_survey,
    NULL
};

static void sm_free_sweep(IbSweep *sweep)
{
    g_clear_pointer(&sweep->survey, sm_free_survey);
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
    sm_stop_probes(sm);
    ib_work_cancel(&sm->work);
}

void sm_schedule_slow_sweep(IbSm *sm)
{
    sm->stale = true;
    sm->settled = false;
    timer_del(sm->sweep_timer);
    ib_work_schedule(&sm->work);
}

/* Give the current sweep, and one that is due, the short timeouts. */
static void sm_hurry(IbSm *sm)
{
    sm->urgent = sm->stale;
    if (sm->sweep) {
        sm_shorten_timeouts(sm->sweep);
    }
}

void sm_schedule_sweep(IbSm *sm)
{
    sm_schedule_slow_sweep(sm);
    sm_hurry(sm);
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
    sm->sweep = g_new0(IbSweep, 1);
    sm->sweep->max_sends = sm->urgent ? SM_SENDS : SM_SLOW_SENDS;
    sm->stale = sm->urgent = false;
    sm_age_probes(sm);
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
    sm->refusals = sweep->refused ? MIN(sm->refusals + 1, MAX_REFUSALS) : 0;
    sm_expire_probes(sm);
    if (sm->stale) {
        sm_schedule_slow_sweep(sm);
    } else if (sweep->refused && sm->state == IB_SM_MASTER) {
        sm_sweep_later(sm, (int64_t)REFUSAL_DELAY_NS << (sm->refusals - 1));
    } else if (sweep->incomplete) {
        sm_sweep_later(sm, NANOSECONDS_PER_SECOND << (sm->failures - 1));
    } else if (sweep->must_poll) {
        sm_sweep_later(sm, POLL_NS);
    } else {
        sm->settled = true;
    }
    g_clear_pointer(&sm->map, sm_free_sweep);
    if (sweep->routed) {
        sm->map = sweep;
    } else {
        sm_free_sweep(sweep);
    }
}

static void sm_end_map_sweep(IbSm *sm)
{
    sm->sweep = NULL;
    if (!sm->map->routed) {
        sm_schedule_sweep(sm);
    }
}

static bool sm_has_group_work(const IbSm *sm)
{
    return sm->sa.unrouted || sm->sa.delayed_count;
}

bool sm_has_sa_work(const IbSm *sm)
{
    return sm->state == IB_SM_MASTER &&
           (sm_has_group_work(sm) || sm->sa.survey_count);
}

static void sm_begin_due_sweep(IbSm *sm)
{
    if (sm->stale || (sm_has_sa_work(sm) && !sm->map && sm->settled)) {
        sm->urgent |= !sm->stale;
        sm->settled = false;
        sm_begin_sweep(sm);
    } else if (sm_has_sa_work(sm) && sm->map) {
        bool groups = sm_has_group_work(sm);

        sm->sweep = sm->map;
        sm->sweep->phase = groups ? group_sweep : survey;
        sm->sweep->max_sends = groups ? SM_SENDS : SM_SURVEY_SENDS;
        sm->sweep->blocks = 0;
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
            sm_end_map_sweep(sm);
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
    ib_sa_forward_trap(&sm->sa, notice, slid);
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

/* The response to a request from @lid waits for the manager. */
static void sm_client_waits(IbSm *sm, uint16_t lid)
{
    if (sm->map && sm->map->by_lid[lid]) {
        sm_hurry(sm);
    } else if (!sm->map && !sm->sweep) {
        sm_schedule_sweep(sm);
    } else if (!sm->sweep || sm->sweep == sm->map) {
        /* The last sweep did not reach the port, which may be slow. */
        sm_schedule_slow_sweep(sm);
    }
}

static void sm_receive_sa_request(IbPort *port, IbGmp *gmp)
{
    IbSm *sm = port->manager;
    unsigned delayed = sm->sa.delayed_count, surveys = sm->sa.survey_count;

    if (sm->state != IB_SM_MASTER) {
        ib_gmp_drop(port, gmp, IB_DROP_NO_QP);
        return;
    }
    ib_sa_receive(&sm->sa, gmp);
    if (sm->sa.delayed_count > delayed) {
        sm_client_waits(sm, gmp->remote_lid);
    } else if (sm->sa.survey_count > surveys && sm->sweep != sm->map) {
        /* One survey does not cut another short. */
        sm_client_waits(sm, gmp->remote_lid);
    }
    if (sm_has_sa_work(sm)) {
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
    sm->probe_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sm_probe_timeout, sm);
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
    timer_free(sm->probe_timer);
    ib_sa_destroy(&sm->sa);
    ib_port_set_manager(sm->port, NULL, NULL);
}
