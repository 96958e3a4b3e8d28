/*
 * The saved state of the subnet manager
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "sweep.h"

/* A leave whose routes are half written must be finished after the load. */
static int sm_pre_save(void *opaque)
{
    IbSm *sm = opaque;

    if (sm->sweep && sm->sweep == sm->map) {
        sm->sa.unrouted |= sm->sweep->blocks;
    }
    return 0;
}

static void sm_undo_load(void *sm)
{
    sm_schedule_sweep(sm);
}

static int sm_pre_load(void *opaque)
{
    IbSm *sm = opaque;

    /* After a refusal, the half-written routes are still to be finished. */
    sm_pre_save(sm);
    IB_UNDO_KEEP(sm, state, guids);
    ib_undo_call(sm_undo_load, sm, NULL);
    sm_stop(sm);
    sm->stale = sm->urgent = false;
    sm->refusals = 0;
    sm->foreign_master = 0;
    return 0;
}

/* A sweep changes only what is wrong, so one that was cut short starts anew. */
static int sm_post_load(void *opaque, int version_id)
{
    IbSm *sm = opaque;

    if (sm->guids[0] || sm->failures > SM_MAX_FAILURES ||
        (sm->state != IB_SM_DISCOVERING && sm->state != IB_SM_STANDBY &&
         sm->state != IB_SM_MASTER)) {
        error_report("the saved subnet manager has a value out of range");
        return -EINVAL;
    }
    if (!sm->settled || sm_has_sa_work(sm)) {
        sm_schedule_sweep(sm);
    }
    return 0;
}

static bool sm_foreign_master_needed(void *opaque)
{
    return ((IbSm *)opaque)->foreign_master;
}

static const VMStateDescription vmstate_sm_foreign_master = {
    .name = "ib-sm/foreign-master",
    .needed = sm_foreign_master_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(foreign_master, IbSm),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_sm = {
    .name = "ib-sm",
    .pre_save = sm_pre_save,
    .pre_load = sm_pre_load,
    .post_load = sm_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8_EQUAL(priority, IbSm, IB_DIFFERS("priority")),
        VMSTATE_UINT8(state, IbSm),
        VMSTATE_BOOL(settled, IbSm),
        VMSTATE_BOOL(handover_due, IbSm),
        VMSTATE_UINT8(failures, IbSm),
        VMSTATE_UNUSED(1),
        VMSTATE_UINT32(tid, IbSm),
        VMSTATE_UINT64_ARRAY(guids, IbSm, IB_SM_LIDS),
        VMSTATE_STRUCT(sa, IbSm, 0, vmstate_ib_sa, IbSa),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_sm_foreign_master,
        NULL
    },
};
