/*
 * The built-in subnet manager: when it sweeps, and how it asks
 *
 * It knows the subnet only from directed-route SMPs, one at a time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/agent.h"
#include "migration/vmstate.h"
#include "sweep.h"
#include "trace.h"

#define RESPONSE_TIMEOUT_NS (100 * SCALE_MS)
#define MAX_SENDS           4
/* After a failure the next sweep waits 1 s, then 2 s, and at most 64 s. */
#define MAX_FAILURES        7

static void (*const phases[])(IbSweep *sweep) = {
    sm_discover,
    sm_check_links,
    sm_assign_lids,
    sm_arm_ports,
    sm_route,
    /* In this order, a port that turns active can be used at once. */
    sm_activate_switches,
    sm_activate_adapters,
    sm_look_for_changes,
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
    g_queue_push_tail(&sweep->requests, req);
    return req;
}

static void set_timer(IbSm *sm, int64_t delay)
{
    timer_mod(sm->timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + delay);
}

static void stop(IbSm *sm)
{
    IbSweep *sweep = g_steal_pointer(&sm->sweep);

    timer_del(sm->timer);
    ib_work_cancel(&sm->work);
    if (sweep) {
        g_queue_clear_full(&sweep->requests, g_free);
        g_ptr_array_unref(sweep->ports);
        g_ptr_array_unref(sweep->nodes);
        g_free(sweep);
    }
}

static void want_sweep(IbSm *sm)
{
    sm->stale = true;
    sm->settled = false;
    if (!sm->sweep) {
        timer_del(sm->timer);
        ib_work_mark(&sm->work);
    }
}

static void begin_sweep(IbSm *sm)
{
    trace_ib_sm_sweep(sm->port->guids[0]);
    sm->stale = false;
    sm->sweep = g_new0(IbSweep, 1);
    sm->sweep->sm = sm;
    sm->sweep->nodes = g_ptr_array_new_with_free_func(g_free);
    sm->sweep->ports = g_ptr_array_new();
}

static void end_sweep(IbSm *sm)
{
    bool incomplete = sm->sweep->incomplete;

    trace_ib_sm_swept(sm->port->guids[0], sm->sweep->nodes->len, !incomplete);
    stop(sm);
    sm->failures = incomplete ? MIN(sm->failures + 1, MAX_FAILURES) : 0;
    if (sm->stale) {
        want_sweep(sm);
    } else if (incomplete) {
        set_timer(sm, NANOSECONDS_PER_SECOND << (sm->failures - 1));
    } else {
        sm->settled = true;
    }
}

/* False if the way is too long, or known to lead nowhere */
static bool send_request(IbSm *sm, const SmRequest *req)
{
    uint8_t smp[IB_MAD_SIZE];
    unsigned hops = 0;

    for (const SmPort *port = req->via; port; port = port->via) {
        if (port->silent || ++hops > IB_SMP_MAX_HOPS) {
            return false;
        }
    }
    /* A repeat keeps its number, so that a late response still counts. */
    sm->tid += !sm->sweep->sends;
    ib_smp_init_directed(smp, req->method, sm->tid, req->attribute,
                         req->modifier);
    ib_put(smp, IB_SMP_HOP_COUNT, hops);
    for (const SmPort *port = req->via; port; port = port->via) {
        smp[IB_SMP_INITIAL_PATH + hops--] = port->number;
    }
    memcpy(smp + IB_SMP_DATA, req->data, sizeof(req->data));
    ib_smp_send(sm->port, smp, IB_LID_PERMISSIVE);
    sm->sweep->sends++;
    set_timer(sm, RESPONSE_TIMEOUT_NS);
    return true;
}

/* Be done with the first request; @data is NULL if it failed. */
static void complete(IbSm *sm, const uint8_t *data)
{
    IbSweep *sweep = sm->sweep;
    g_autofree SmRequest *req = g_queue_pop_head(&sweep->requests);

    timer_del(sm->timer);
    sweep->sends = 0;
    if (!data) {
        trace_ib_sm_failed(sm->port->guids[0], ib_mad_method_name(req->method),
                           ib_smp_attribute_name(req->attribute),
                           req->modifier);
        sweep->incomplete = true;
    } else if (req->handler) {
        req->handler(sweep, req, data);
    }
    ib_work_mark(&sm->work);
}

static void step(IbWork *work)
{
    IbSm *sm = container_of(work, IbSm, work);
    const SmRequest *req;

    if (!sm->sweep) {
        begin_sweep(sm);
    }
    req = g_queue_peek_head(&sm->sweep->requests);
    if (req) {
        if (!send_request(sm, req)) {
            complete(sm, NULL);
        }
    } else if (sm->sweep->phase < ARRAY_SIZE(phases)) {
        phases[sm->sweep->phase++](sm->sweep);
        ib_work_mark(work);
    } else {
        end_sweep(sm);
    }
}

static void timeout(void *opaque)
{
    IbSm *sm = opaque;

    if (sm->sweep && sm->sweep->sends == MAX_SENDS) {
        SmRequest *req = g_queue_peek_head(&sm->sweep->requests);

        if (req->via) {
            req->via->silent = true;
        }
        complete(sm, NULL);
    } else {
        ib_work_mark(&sm->work);
    }
}

static void receive_trap(IbSm *sm, const uint8_t *smp, uint16_t slid)
{
    uint8_t repress[IB_MAD_SIZE];

    memcpy(repress, smp, sizeof(repress));
    ib_put(repress, IB_MAD_METHOD, IB_METHOD_TRAP_REPRESS);
    ib_smp_send(sm->port, repress, slid);
    if (ib_get(smp + IB_SMP_DATA, IB_NOTICE_TRAP) == IB_TRAP_NUMBER_LINK) {
        want_sweep(sm);
    }
}

static void receive(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    IbSm *sm = port->manager;

    if (ib_get(smp, IB_MAD_METHOD) == IB_METHOD_TRAP) {
        if (ib_get(smp, IB_MAD_CLASS) == IB_CLASS_SMP_LID) {
            receive_trap(sm, smp, slid);
        }
    } else if (sm->sweep && sm->sweep->sends &&
               ib_get(smp, IB_MAD_TID) == sm->tid) {
        complete(sm, ib_get(smp, IB_SMP_STATUS) ? NULL : smp + IB_SMP_DATA);
    }
}

/* An adapter sends no trap about its own link. */
static void port_changed(IbPort *port, unsigned changes)
{
    if (changes & IB_CHANGED_LINK) {
        want_sweep(port->manager);
    }
}

static IbMadStatus sm_info(const IbSmpRequest *req)
{
    const IbSm *sm = req->port->manager;

    ib_put(req->out, IB_SMI_GUID, req->port->guids[0]);
    ib_put(req->out, IB_SMI_ACTIVITY, sm->tid);
    ib_put(req->out, IB_SMI_STATE, IB_SM_MASTER);
    return IB_MAD_OK;
}

static const IbManagerOps manager_ops = {
    .receive = receive,
    .port_changed = port_changed,
    .attributes = (const IbAttribute[]) {
        { IB_ATTR_SM_INFO, false, sm_info },
        { }
    },
};

void ib_sm_init(IbSm *sm, IbPort *port)
{
    memset(sm, 0, sizeof(*sm));
    sm->port = port;
    sm->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, timeout, sm);
    ib_work_init(&sm->work, step);
    ib_port_set_manager(port, &manager_ops, sm);
    want_sweep(sm);
}

void ib_sm_destroy(IbSm *sm)
{
    stop(sm);
    timer_free(sm->timer);
    ib_port_set_manager(sm->port, NULL, NULL);
}

static int sm_pre_load(void *opaque)
{
    stop(opaque);
    return 0;
}

/* A sweep changes only what is wrong, so one that was cut short starts anew. */
static int sm_post_load(void *opaque, int version_id)
{
    IbSm *sm = opaque;

    if (sm->guids[0] || sm->failures > MAX_FAILURES) {
        return -EINVAL;
    }
    if (!sm->settled) {
        want_sweep(sm);
    }
    return 0;
}

const VMStateDescription vmstate_ib_sm = {
    .name = "ib-sm",
    .pre_load = sm_pre_load,
    .post_load = sm_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(settled, IbSm),
        VMSTATE_UINT8(failures, IbSm),
        VMSTATE_UINT32(tid, IbSm),
        VMSTATE_UINT64_ARRAY(guids, IbSm, IB_SM_LIDS),
        VMSTATE_END_OF_LIST()
    },
};
