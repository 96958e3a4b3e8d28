/*
 * The subnet manager gives ports their LIDs and P_Keys, and makes them active
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

/* 4.096 us * 2^18 is about a second. */
#define SUBNET_TIMEOUT  18

typedef bool LidRule(const IbSweep *sweep, const SmPort *port, unsigned lid);

static bool sm_lid_was_assigned(const IbSweep *sweep, const SmPort *port,
                                unsigned lid)
{
    return sweep->sm->guids[lid] == port->guid;
}

static bool sm_lid_is_unused(const IbSweep *sweep, const SmPort *port,
                             unsigned lid)
{
    return !sweep->sm->guids[lid];
}

/* A port keeps its LID, even an earlier master's, so that traffic goes on. */
static bool sm_lid_is_current(const IbSweep *sweep, const SmPort *port,
                              unsigned lid)
{
    return (sm_lid_is_unused(sweep, port, lid) ||
            sm_lid_was_assigned(sweep, port, lid)) &&
           ib_get(port->info, IB_PI_LID) == lid;
}

/* A LID can be reused only if a complete sweep shows that its port has left. */
static bool sm_lid_is_vacant(const IbSweep *sweep, const SmPort *port,
                             unsigned lid)
{
    return !sweep->incomplete;
}

static void sm_forget_guid(IbSm *sm, uint64_t guid)
{
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        if (sm->guids[lid] == guid) {
            sm->guids[lid] = 0;
        }
    }
}

static void sm_assign_lid(IbSweep *sweep, SmPort *port, LidRule *rule)
{
    for (unsigned lid = 1; !port->lid && lid < IB_SM_LIDS; lid++) {
        if (!sweep->by_lid[lid] && rule(sweep, port, lid)) {
            sm_forget_guid(sweep->sm, port->guid);
            port->lid = lid;
            sweep->by_lid[lid] = port;
            sweep->sm->guids[lid] = port->guid;
            trace_ib_sm_assign_lid(sweep->sm->port->guids[0], port->guid, lid);
        }
    }
}

void sm_assign_lids(IbSweep *sweep)
{
    static LidRule *const rules[] = { sm_lid_is_current, sm_lid_was_assigned,
                                      sm_lid_is_unused, sm_lid_is_vacant };

    for (unsigned rule = 0; rule < ARRAY_SIZE(rules); rule++) {
        for (unsigned i = 0; i < sweep->ports->len; i++) {
            SmPort *port = sweep->ports->pdata[i];

            if (port->guid) {
                sm_assign_lid(sweep, port, rules[rule]);
            }
        }
    }
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        if (sweep->sm->guids[lid]) {
            sweep->top_lid = lid;
        }
    }
}

/* How many of the subnet's partitions, from the first on, @port is in */
static unsigned sm_count_pkeys(const IbSa *sa, const SmPort *port)
{
    return CLAMP(port->node->partition_cap, 1, sa->partitions.count);
}

static void sm_got_pkeys(IbSweep *sweep, const SmRequest *req,
                         const uint8_t *old)
{
    const IbSa *sa = &sweep->sm->sa;
    unsigned count = sm_count_pkeys(sa, req->port);
    uint8_t table[IB_SMP_DATA_SIZE] = { };

    if (count < sa->partitions.count &&
        sm_recent_add(&sweep->sm->short_tables, req->port->guid)) {
        warn_report("InfiniBand subnet manager: port 0x%016" PRIx64 " holds "
                    "only the first %u of the subnet's %u P_Keys",
                    req->port->guid, count, sa->partitions.count);
    }
    for (unsigned i = 0; i < count; i++) {
        stw_be_p(table + 2 * i, sa->partitions.pkeys[i]);
    }
    if (memcmp(old, table, sizeof(table))) {
        sm_request(sweep, req->port, IB_ATTR_PKEY_TABLE, 0, table, NULL);
    }
}

/* With the default partition alone, the ports keep the tables they have. */
void sm_set_pkeys(IbSweep *sweep)
{
    if (sweep->sm->sa.partitions.count == 1) {
        return;
    }
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        if (sweep->by_lid[lid]) {
            sm_request(sweep, sweep->by_lid[lid], IB_ATTR_PKEY_TABLE, 0, NULL,
                       sm_got_pkeys);
        }
    }
}

static void sm_port_written(IbSweep *sweep, const SmRequest *req,
                            const uint8_t *data)
{
    SmPort *port = req->port;

    memcpy(port->info, data, sizeof(port->info));
    ib_put(port->info, IB_PI_REREGISTER, 0);
    /* qib_set_linkstate() waits only 10 ms for the new state to show. */
    if (sm_port_state(port) < ib_get(req->data, IB_PI_STATE)) {
        sweep->incomplete = sweep->refused = true;
    }
    if (ib_get(req->data, IB_PI_REREGISTER)) {
        sweep->sm->sa.ports[port->lid].must_reregister = false;
    }
}

/* Write @info as the port's PortInfo, with @state; 0 keeps the state. */
static void sm_write_port(IbSweep *sweep, SmPort *port, uint8_t *info,
                          unsigned state)
{
    ib_put(info, IB_PI_STATE, state);
    ib_put(info, IB_PI_PHYS_STATE, 0);
    trace_ib_sm_set_port(sweep->sm->port->guids[0], port->node->guid,
                         port->number, state, ib_get(info, IB_PI_REREGISTER));
    sm_request(sweep, port, IB_ATTR_PORT_INFO, port->number, info,
               sm_port_written);
}

static uint64_t sm_link_limit(const SmPort *port, IbField cap)
{
    return MIN(ib_get(port->info, cap), ib_get(port->remote->info, cap));
}

static bool sm_port_is_usable(const SmPort *port)
{
    return port->guid ? port->lid : port->remote != NULL;
}

/*
 * The administrator keeps a port's joins only while the port has kept its
 * link, its LID and its master.
 */
static void sm_review_joins(IbSweep *sweep, const SmPort *port)
{
    IbSa *sa = &sweep->sm->sa;
    IbSaPort *entry = &sa->ports[port->lid];
    uint16_t master = ib_get(port->info, IB_PI_SM_LID);

    if (entry->guid != port->guid || master != sweep->local->lid ||
        sm_port_state(port) == IB_PORT_INIT) {
        ib_sa_remove_port(sa, port->lid);
        entry->guid = port->guid;
        entry->unannounced = true;
        entry->missing_pkeys = sa->partitions.count - sm_count_pkeys(sa, port);
        entry->must_reregister = master &&
            ib_get(port->info, IB_PI_CAPABILITIES) & IB_CAP_REREGISTER;
    }
    entry->link = (IbSaLink) { };
    ib_sa_limit_link(&entry->link, port->info);
    if (port->remote) {
        ib_sa_limit_link(&entry->link, port->remote->info);
    }
}

static void sm_arm_port(IbSweep *sweep, SmPort *port)
{
    bool arm = sm_port_state(port) == IB_PORT_INIT;
    uint8_t info[IB_SMP_DATA_SIZE];

    memcpy(info, port->info, sizeof(info));
    if (port->guid) {
        sm_review_joins(sweep, port);
        /* An active port is told in sm_reregister(), once it has routes. */
        ib_put(info, IB_PI_REREGISTER,
               arm && sweep->sm->sa.ports[port->lid].must_reregister);
        ib_put(info, IB_PI_GID_PREFIX, IB_GID_PREFIX_DEFAULT);
        ib_put(info, IB_PI_LID, port->lid);
        ib_put(info, IB_PI_LMC, 0);
        ib_put(info, IB_PI_SM_LID, sweep->local->lid);
        ib_put(info, IB_PI_SM_SL, 0);
        ib_put(info, IB_PI_SUBNET_TIMEOUT, SUBNET_TIMEOUT);
    }
    if (port->remote) {
        ib_put(info, IB_PI_NEIGHBOR_MTU, sm_link_limit(port, IB_PI_MTU_CAP));
        ib_put(info, IB_PI_OPERATIONAL_VLS, sm_link_limit(port, IB_PI_VL_CAP));
    }
    if (arm || memcmp(info, port->info, sizeof(info))) {
        sm_write_port(sweep, port, info, arm ? IB_PORT_ARMED : 0);
    }
}

void sm_arm_ports(IbSweep *sweep)
{
    for (unsigned i = 0; i < sweep->ports->len; i++) {
        SmPort *port = sweep->ports->pdata[i];

        if (sm_port_is_usable(port)) {
            sm_arm_port(sweep, port);
        } else if (port->guid) {
            warn_report_once("InfiniBand subnet manager: all %d LIDs are in "
                             "use; further ports stay inactive",
                             IB_SM_LIDS - 1);
        }
    }
}

/* Tell the administrator who has left, and what the trunks can carry. */
void sm_publish_ports(IbSweep *sweep)
{
    IbSm *sm = sweep->sm;
    bool some_hidden = false;

    sm->sa.trunk = (IbSaLink) { };
    for (unsigned i = 0; i < sweep->ports->len; i++) {
        const SmPort *port = sweep->ports->pdata[i];

        some_hidden |= sm_port_peer_is_paused(port);
        if (port->node->is_switch && port->remote &&
            port->remote->node->is_switch) {
            ib_sa_limit_link(&sm->sa.trunk, port->info);
        }
    }
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        uint64_t guid = sm->sa.ports[lid].guid;

        if (guid && !sweep->by_lid[lid] &&
            (!some_hidden || guid != sm->guids[lid])) {
            ib_sa_remove_port(&sm->sa, lid);
        }
    }
}

void sm_announce_ports(IbSweep *sweep)
{
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        if (sweep->by_lid[lid] &&
            sm_port_state(sweep->by_lid[lid]) == IB_PORT_ACTIVE) {
            ib_sa_announce_port(&sweep->sm->sa, lid);
        }
    }
}

void sm_reregister(IbSweep *sweep)
{
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        SmPort *port = sweep->by_lid[lid];
        uint8_t info[IB_SMP_DATA_SIZE];

        if (port && sweep->sm->sa.ports[lid].must_reregister) {
            memcpy(info, port->info, sizeof(info));
            ib_put(info, IB_PI_REREGISTER, 1);
            sm_write_port(sweep, port, info, 0);
        }
    }
}

/*
 * An armed port turns active by itself when data arrives.  It then refuses the
 * Set, which costs one more sweep and nothing else.
 */
static void sm_activate_ports(IbSweep *sweep, bool switches)
{
    for (unsigned i = 0; i < sweep->ports->len; i++) {
        SmPort *port = sweep->ports->pdata[i];
        uint8_t info[IB_SMP_DATA_SIZE];

        if (port->node->is_switch == switches && sm_port_is_usable(port) &&
            sm_port_state(port) == IB_PORT_ARMED) {
            memcpy(info, port->info, sizeof(info));
            sm_write_port(sweep, port, info, IB_PORT_ACTIVE);
        }
    }
}

void sm_activate_switches(IbSweep *sweep)
{
    sm_activate_ports(sweep, true);
}

void sm_activate_adapters(IbSweep *sweep)
{
    sm_activate_ports(sweep, false);
}
