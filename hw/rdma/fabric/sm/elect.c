/*
 * Subnet managers agree on a master
 *
 * A manager ends its sweep at the first better one that it finds, and watches
 * that one: through its own link if they are neighbours, else by polling.  So
 * when the master goes, the best of the rest finds out.  One that finds no
 * better becomes the master, once any other master has handed over.
 *
 * A foreign manager, such as OpenSM, is a program that can end while its link
 * stays up, so it is always polled.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

/* A master that is silent for this many sweeps is taken to be gone. */
#define TAKEOVER_SWEEPS         2
#define FOREIGN_TAKEOVER_SWEEPS 4

/* The built-in managers know each other by a word in the padding of SMInfo. */
#define SMI_GREETING    IB_FIELD(480, 32)
#define GREETING_ASKED  0x57484f3f      /* "WHO?" */
#define GREETING_ANSWER 0x51454d55      /* "QEMU" */

/* A master that steps down forgets its LIDs and joins, which will go stale. */
static void sm_set_state(IbSm *sm, uint8_t state)
{
    static const char *const names[] = {
        [IB_SM_DISCOVERING] = "discovering",
        [IB_SM_STANDBY] = "standby",
        [IB_SM_MASTER] = "master",
    };

    if (sm->state == state) {
        return;
    }
    if (sm->state == IB_SM_MASTER) {
        memset(sm->guids, 0, sizeof(sm->guids));
        ib_sa_reset(&sm->sa);
    }
    sm->state = state;
    trace_ib_sm_state(sm->port->guids[0], names[state]);
}

static void sm_fill_info(const IbSm *sm, uint8_t *info)
{
    ib_put(info, IB_SMI_GUID, sm->port->guids[0]);
    ib_put(info, IB_SMI_ACTIVITY, sm->tid);
    ib_put(info, IB_SMI_PRIORITY, sm->priority);
    ib_put(info, IB_SMI_STATE, sm->state);
}

IbMadStatus sm_serve_info(const IbSmpRequest *req)
{
    IbSm *sm = req->port->manager;

    sm_fill_info(sm, req->out);
    if (req->data && ib_get(req->data, SMI_GREETING) == GREETING_ASKED) {
        ib_put(req->out, SMI_GREETING, GREETING_ANSWER);
    }
    if (!req->in || req->modifier == IB_SM_ACKNOWLEDGE) {
        return IB_MAD_OK;
    }
    if (req->modifier != IB_SM_HANDOVER && req->modifier != IB_SM_DISCOVER) {
        return IB_MAD_BAD_VALUE;
    }
    /* A handover is passed on until it reaches the best manager. */
    sm->handover_due |= req->modifier == IB_SM_HANDOVER;
    sm_schedule_sweep(sm);
    return IB_MAD_OK;
}

static void sm_send_control(IbSweep *sweep, SmPort *port, uint32_t what,
                            SmHandler *handler)
{
    uint8_t info[IB_SMP_DATA_SIZE] = { };

    sm_fill_info(sweep->sm, info);
    /* Only a master can hand over, and OpenSM checks that. */
    if (what == IB_SM_HANDOVER) {
        ib_put(info, IB_SMI_STATE, IB_SM_MASTER);
    }
    sm_request(sweep, port, IB_ATTR_SM_INFO, what, info, handler);
}

static void sm_handed_over(IbSweep *sweep, const SmRequest *req,
                           const uint8_t *data)
{
    sweep->sm->handover_due = false;
}

static void sm_stand_by(IbSweep *sweep, SmPort *better, bool foreign)
{
    IbSm *sm = sweep->sm;

    sm_cancel_requests(sweep);
    sweep->phase = NULL;
    sm_stop_probes(sm);
    sweep->incomplete = false;
    sweep->must_poll = foreign || (better->via && better->via->via);
    sm->foreign_master = foreign ? better->guid : 0;
    sm->handover_due |= sm->state == IB_SM_MASTER;
    sm_set_state(sm, IB_SM_STANDBY);
    if (sm->handover_due) {
        sm_send_control(sweep, better, IB_SM_HANDOVER, sm_handed_over);
    }
}

/*
 * OpenSM accepts a handover while it is discovering, and still stands by if it
 * has already seen this manager as the master (osm_sm_state_mgr_process).  Then
 * nobody manages the subnet, and this manager's port still names itself.
 */
static bool sm_handover_was_lost(const IbSm *sm, unsigned peer_state)
{
    return sm->foreign_master && peer_state == IB_SM_STANDBY &&
           sm->port->lid && sm->port->sm_lid == sm->port->lid &&
           !ib_node_is_format1(sm->port->node);
}

static void sm_got_peer_info(IbSweep *sweep, const SmRequest *req,
                             const uint8_t *data)
{
    IbSm *sm = sweep->sm;
    unsigned priority = ib_get(data, IB_SMI_PRIORITY);
    unsigned state = ib_get(data, IB_SMI_STATE);

    if (state == IB_SM_INACTIVE) {
        return;
    }
    /*
     * OpenSM, whose SM_Key is 1 by default, ignores a manager with another key
     * (smi_rcv_process_get_response), and so never gives way to this one.
     */
    if (ib_get(data, IB_SMI_KEY) ||
        (priority != sm->priority ? priority > sm->priority :
                                    req->port->guid < sm->port->guids[0])) {
        sm->handover_due |= sm_handover_was_lost(sm, state);
        sm_stand_by(sweep, req->port,
                    ib_get(data, SMI_GREETING) != GREETING_ANSWER);
    } else if (state == IB_SM_MASTER) {
        sweep->other_master = req->port;
    }
}

void sm_query_manager(IbSweep *sweep, SmPort *port)
{
    if (port->guid && port != sweep->local &&
        ib_get(port->info, IB_PI_CAPABILITIES) & IB_CAP_SM) {
        SmRequest *req = sm_request(sweep, port, IB_ATTR_SM_INFO, 0, NULL,
                                    sm_got_peer_info);

        ib_put(req->data, SMI_GREETING, GREETING_ASKED);
    }
}

/* How many incomplete sweeps a standby makes before it takes over */
static unsigned sm_takeover_sweeps(const IbSweep *sweep)
{
    uint64_t master = sweep->sm->foreign_master;

    for (unsigned i = 0; master && i < sweep->ports->len; i++) {
        const SmPort *port = sweep->ports->pdata[i];

        if (port->guid == master &&
            !(ib_get(port->info, IB_PI_CAPABILITIES) & IB_CAP_SM)) {
            return 0;
        }
    }
    return master ? FOREIGN_TAKEOVER_SWEEPS : TAKEOVER_SWEEPS;
}

void sm_elect(IbSweep *sweep)
{
    IbSm *sm = sweep->sm;
    const SmPort *local = sweep->local;

    if (!local || !local->has_info || (local->number && !local->remote)) {
        /* An adapter without a link has no subnet to manage. */
        if (!sweep->incomplete) {
            sm_set_state(sm, IB_SM_DISCOVERING);
        }
        sweep->phase = NULL;
    } else if (sweep->other_master) {
        sm_send_control(sweep, sweep->other_master, IB_SM_DISCOVER, NULL);
        sweep->incomplete = true;
        sweep->phase = NULL;
    } else if (sm->state == IB_SM_STANDBY && sweep->incomplete &&
               sm->failures < sm_takeover_sweeps(sweep)) {
        sweep->phase = NULL;
    } else {
        sm->handover_due = false;
        sm->foreign_master = 0;
        sm_set_state(sm, IB_SM_MASTER);
    }
}
