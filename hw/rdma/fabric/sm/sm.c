/*
 * The built-in subnet manager: when it sweeps, and in which phases
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/sealed.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

/* After a failure the next sweep waits 1 s, then 2 s, and at most 64 s. */
#define MAX_FAILURES    7
#define POLL_NS         (2 * NANOSECONDS_PER_SECOND)

static SmPhase *const full_sweep[] = {
    sm_discover,
    sm_discover_new,
    sm_check_links,
    sm_elect,
    sm_assign_lids,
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

/* This works from the last map, so that it waits for no paused adapter. */
static SmPhase *const group_sweep[] = {
    sm_route_changed_groups,
    sm_answer_joins,
    NULL
};

static void free_sweep(IbSweep *sweep)
{
    sm_cancel_requests(sweep);
    g_ptr_array_unref(sweep->nodes);
    g_ptr_array_unref(sweep->ports);
    g_free(sweep);
}

static void stop(IbSm *sm)
{
    if (sm->sweep && sm->sweep != sm->map) {
        free_sweep(sm->sweep);
    }
    sm->sweep = NULL;
    g_clear_pointer(&sm->map, free_sweep);
    timer_del(sm->sweep_timer);
    ib_work_cancel(&sm->work);
}

void sm_want_sweep(IbSm *sm)
{
    sm->stale = true;
    sm->settled = false;
    timer_del(sm->sweep_timer);
    ib_work_schedule(&sm->work);
}

static void sweep_is_due(void *opaque)
{
    sm_want_sweep(opaque);
}

static void sweep_later(IbSm *sm, int64_t delay)
{
    timer_mod(sm->sweep_timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + delay);
}

static void begin_sweep(IbSm *sm)
{
    trace_ib_sm_sweep(sm->port->guids[0]);
    g_clear_pointer(&sm->map, free_sweep);
    sm->stale = false;
    sm->sweep = g_new0(IbSweep, 1);
    sm->sweep->sm = sm;
    sm->sweep->phase = full_sweep;
    sm->sweep->nodes = g_ptr_array_new_with_free_func(g_free);
    sm->sweep->ports = g_ptr_array_new();
}

static void end_sweep(IbSm *sm)
{
    IbSweep *sweep = g_steal_pointer(&sm->sweep);

    trace_ib_sm_swept(sm->port->guids[0], sweep->nodes->len,
                      !sweep->incomplete);
    sm->failures = sweep->incomplete ? MIN(sm->failures + 1, MAX_FAILURES) : 0;
    if (!sweep->incomplete && !sweep->had_to_repeat) {
        sm->patience = 0;
    }
    if (sm->stale) {
        sm_want_sweep(sm);
    } else if (sweep->incomplete) {
        sweep_later(sm, NANOSECONDS_PER_SECOND << (sm->failures - 1));
    } else if (sweep->must_poll) {
        sweep_later(sm, POLL_NS);
    } else {
        sm->settled = true;
    }
    if (sweep->routed) {
        sm->map = sweep;
    } else {
        free_sweep(sweep);
    }
}

static void end_group_sweep(IbSm *sm)
{
    sm->sweep = NULL;
    if (!sm->map->routed) {
        sm_want_sweep(sm);
    }
}

static bool has_group_work(const IbSm *sm)
{
    return sm->state == IB_SM_MASTER && (sm->sa.unrouted || sm->sa.held_count);
}

/* False if there is nothing to do */
static bool begin(IbSm *sm)
{
    if (sm->stale || (has_group_work(sm) && !sm->map && sm->settled)) {
        sm->settled = false;
        begin_sweep(sm);
    } else if (has_group_work(sm) && sm->map) {
        sm->sweep = sm->map;
        sm->sweep->phase = group_sweep;
    }
    return sm->sweep;
}

static void step(IbWork *work)
{
    IbSm *sm = container_of(work, IbSm, work);
    IbSweep *sweep;

    if (!sm->sweep && !begin(sm)) {
        return;
    }
    sweep = sm->sweep;
    if (sm_send_next(sweep)) {
        ib_work_schedule(work);
    } else if (g_queue_is_empty(&sweep->unanswered)) {
        if (sweep->phase && *sweep->phase) {
            (*sweep->phase++)(sweep);
        } else if (sweep == sm->map) {
            end_group_sweep(sm);
        } else {
            end_sweep(sm);
        }
        ib_work_schedule(work);
    }
}

static void receive_trap(IbSm *sm, const uint8_t *smp, uint16_t slid)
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
        sm_want_sweep(sm);
    }
}

static void receive(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    if (ib_get(smp, IB_MAD_METHOD) != IB_METHOD_TRAP) {
        sm_receive_response(port->manager, smp);
    } else if (ib_get(smp, IB_MAD_CLASS) == IB_CLASS_SMP_LID) {
        receive_trap(port->manager, smp, slid);
    }
}

static void administer(IbPort *port, IbGmp *gmp)
{
    IbSm *sm = port->manager;
    unsigned held = sm->sa.held_count;

    if (sm->state != IB_SM_MASTER) {
        ib_gmp_drop(port, gmp, IB_DROP_NO_QP);
        return;
    }
    ib_sa_receive(&sm->sa, gmp);
    if (sm->sa.held_count > held &&
        (sm->map ? !sm->map->by_lid[gmp->remote_lid] : !sm->sweep)) {
        /* The last sweep did not get as far as the one who joins. */
        sm_want_sweep(sm);
    } else if (has_group_work(sm)) {
        ib_work_schedule(&sm->work);
    }
}

static void port_changed(IbPort *port, unsigned changes)
{
    IbSm *sm = port->manager;
    bool master = sm->state == IB_SM_MASTER;

    /* Only the master hears traps, and only switches send them for links. */
    if ((changes & IB_CHANGED_LINK && (port->number || !master)) ||
        (changes & IB_CHANGED_SM && master && port->sm_lid != port->lid)) {
        sm_want_sweep(sm);
    }
}

static const IbManagerOps manager_ops = {
    .receive = receive,
    .port_changed = port_changed,
    .administer = administer,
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
    sm->response_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sm_time_out, sm);
    sm->sweep_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sweep_is_due, sm);
    ib_work_init(&sm->work, step);
    ib_sa_init(&sm->sa, port);
    ib_port_set_manager(port, &manager_ops, sm);
    sm_want_sweep(sm);
}

void ib_sm_destroy(IbSm *sm)
{
    stop(sm);
    timer_free(sm->response_timer);
    timer_free(sm->sweep_timer);
    ib_sa_destroy(&sm->sa);
    ib_port_set_manager(sm->port, NULL, NULL);
}

static int sm_pre_load(void *opaque)
{
    IbSm *sm = opaque;

    stop(sm);
    sm->stale = false;
    /* The TIDs go back, and will be used again. */
    sm->abandoned = (IbSmRecall) { };
    return 0;
}

/* A sweep changes only what is wrong, so one that was cut short starts anew. */
static int sm_post_load(void *opaque, int version_id)
{
    IbSm *sm = opaque;

    if (sm->guids[0] || sm->failures > MAX_FAILURES ||
        sm->patience > SM_MAX_PATIENCE || sm->state < IB_SM_DISCOVERING ||
        sm->state > IB_SM_MASTER) {
        sm->guids[0] = sm->failures = sm->patience = 0;
        sm->state = IB_SM_DISCOVERING;
        return -EINVAL;
    }
    if (!sm->settled || has_group_work(sm)) {
        sm_want_sweep(sm);
    }
    return 0;
}

/* A leave whose routes are half written must be finished after the load. */
static int sm_pre_save(void *opaque)
{
    IbSm *sm = opaque;

    if (sm->sweep && sm->sweep == sm->map) {
        sm->sa.unrouted |= sm->sweep->blocks;
    }
    return 0;
}

const VMStateDescription vmstate_ib_sm = {
    .name = "ib-sm",
    .pre_save = sm_pre_save,
    .pre_load = sm_pre_load,
    .post_load = sm_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8_EQUAL(priority, IbSm, IB_DIFFERS("priority")),
        VMSTATE_UINT8(state, IbSm),
        VMSTATE_BOOL(settled, IbSm),
        VMSTATE_BOOL(owes_handover, IbSm),
        VMSTATE_UINT8(failures, IbSm),
        VMSTATE_UINT8(patience, IbSm),
        VMSTATE_UINT32(tid, IbSm),
        VMSTATE_UINT64_ARRAY(guids, IbSm, IB_SM_LIDS),
        VMSTATE_STRUCT(sa, IbSm, 0, vmstate_ib_sa, IbSa),
        VMSTATE_END_OF_LIST()
    },
};
