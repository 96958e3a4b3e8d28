/*
 * The subnet manager fills in the switches' forwarding tables
 *
 * A unicast route takes the fewest hops, and among equals the lowest port.
 *
 * Every multicast group uses the tree along which the switches were discovered.
 * A port is in a group's entry if a receiver lies beyond it, so any node can
 * send.  The flood entry has the whole tree.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "sweep.h"
#include "hw/rdma/fabric/trace.h"

#define BLOCKS      (IB_SWITCH_MLIDS / IB_MULTICAST_BLOCK)
#define FLOOD_INDEX (IB_SWITCH_FLOOD_LID - IB_LID_MULTICAST)

QEMU_BUILD_BUG_ON(BLOCKS != 32);

/* Breadth first from @from; the table itself records who has been reached. */
static void sm_find_routes(SmNode *from)
{
    GQueue switches = G_QUEUE_INIT;

    memset(from->linear, IB_NO_PORT, sizeof(from->linear));
    from->linear[from->ports[0].lid] = 0;
    for (SmNode *node = from; node; node = g_queue_pop_head(&switches)) {
        for (unsigned i = 1; i <= node->port_count; i++) {
            SmPort *end = node->ports[i].remote;

            if (end && end->node->is_switch) {
                end = end->node->ports;
            }
            if (!end || !end->lid || from->linear[end->lid] != IB_NO_PORT) {
                continue;
            }
            from->linear[end->lid] =
                node == from ? i : from->linear[node->ports[0].lid];
            trace_ib_sm_route(from->guid, end->lid, from->linear[end->lid]);
            if (end->node->is_switch) {
                g_queue_push_tail(&switches, end->node);
            }
        }
    }
}

/* Set the block that @req has read, if it differs from @new. */
static void sm_write_block(IbSweep *sweep, const SmRequest *req,
                           const uint8_t *old, const uint8_t *new)
{
    if (memcmp(old, new, IB_SMP_DATA_SIZE)) {
        sm_request(sweep, req->port, req->attribute, req->modifier, new, NULL);
    }
}

static void sm_got_linear_block(IbSweep *sweep, const SmRequest *req,
                                const uint8_t *data)
{
    unsigned first = req->modifier * IB_LINEAR_BLOCK;
    uint8_t block[IB_LINEAR_BLOCK];

    memcpy(block, req->port->node->linear + first, sizeof(block));
    for (unsigned i = 0; i < IB_LINEAR_BLOCK; i++) {
        /* A node that did not answer may only be paused. */
        if (block[i] == IB_NO_PORT && sweep->incomplete) {
            block[i] = data[i];
        }
    }
    sm_write_block(sweep, req, data, block);
}

static void sm_route_switch(IbSweep *sweep, SmNode *node)
{
    uint8_t *info = node->switch_info;

    sm_find_routes(node);
    for (unsigned i = 0; i <= sweep->top_lid / IB_LINEAR_BLOCK; i++) {
        sm_request(sweep, node->ports, IB_ATTR_LINEAR_TABLE, i, NULL,
                   sm_got_linear_block);
    }
    if (ib_get(info, IB_SI_LINEAR_TOP) != sweep->top_lid) {
        ib_put(info, IB_SI_LINEAR_TOP, sweep->top_lid);
        ib_put(info, IB_SI_PORT_CHANGED, 0);
        sm_request(sweep, node->ports, IB_ATTR_SWITCH_INFO, 0, info, NULL);
    }
}

static void sm_for_each_switch(IbSweep *sweep, void (*fn)(IbSweep *, SmNode *))
{
    for (unsigned i = 0; i < sweep->nodes->len; i++) {
        SmNode *node = sweep->nodes->pdata[i];

        if (node->has_switch_info && node->ports[0].lid) {
            fn(sweep, node);
        }
    }
}

void sm_route(IbSweep *sweep)
{
    sm_for_each_switch(sweep, sm_route_switch);
}

static bool sm_port_floods(const SmPort *port)
{
    const SmPort *remote = port->remote;

    if (!remote) {
        return sm_port_peer_is_paused(port);
    }
    return !remote->node->is_switch ||
           remote->via == port || port->via == remote;
}

/* The port by which the tree leads from the switch @node to @end, or -1 */
static int sm_tree_port(const SmNode *node, const SmPort *end)
{
    const SmPort *up = node->ports[0].via;

    for (const SmPort *port = end; port; port = port->via) {
        if (port->node == node) {
            return port->number;
        }
    }
    return up && up->remote ? up->remote->number : -1;
}

static void sm_add_multicast_port(uint8_t *block, unsigned index, int bit)
{
    uint8_t *entry = block + index % IB_MULTICAST_BLOCK * 2;

    if (bit >= 0 && bit < IB_MULTICAST_POSITION_PORTS) {
        stw_be_p(entry, lduw_be_p(entry) | 1 << bit);
    }
}

static void sm_got_multicast_block(IbSweep *sweep, const SmRequest *req,
                                   const uint8_t *old)
{
    const IbSa *sa = &sweep->sm->sa;
    const SmNode *node = req->port->node;
    unsigned number = req->modifier % BLOCKS;
    int first = (req->modifier >> IB_MULTICAST_POSITION_SHIFT) *
                IB_MULTICAST_POSITION_PORTS;
    uint8_t block[IB_SMP_DATA_SIZE] = { };

    for (unsigned i = 0; i < sa->member_count; i++) {
        const IbSaMember *member = &sa->members[i];
        const SmPort *end = sweep->by_lid[member->lid];
        unsigned at = member->group % IB_MULTICAST_BLOCK * 2;

        if (member->group / IB_MULTICAST_BLOCK != number ||
            !(member->state & IB_JOIN_RECEIVES)) {
            continue;
        }
        if (end) {
            sm_add_multicast_port(block, member->group,
                                  sm_tree_port(node, end) - first);
        } else {
            /* The member did not answer and may be paused; keep its routes. */
            stw_be_p(block + at, lduw_be_p(block + at) | lduw_be_p(old + at));
        }
    }
    if (number == FLOOD_INDEX / IB_MULTICAST_BLOCK) {
        for (int i = 1; i <= node->port_count; i++) {
            if (sm_port_floods(&node->ports[i])) {
                sm_add_multicast_port(block, FLOOD_INDEX, i - first);
            }
        }
    }
    sm_write_block(sweep, req, old, block);
}

static void sm_route_switch_multicast(IbSweep *sweep, SmNode *node)
{
    for (uint32_t set = sweep->blocks; set; set &= set - 1) {
        for (unsigned position = 0;
             position <= node->port_count / IB_MULTICAST_POSITION_PORTS;
             position++) {
            sm_request(sweep, node->ports, IB_ATTR_MULTICAST_TABLE,
                       position << IB_MULTICAST_POSITION_SHIFT | ctz32(set),
                       NULL, sm_got_multicast_block);
        }
    }
}

void sm_route_changed_groups(IbSweep *sweep)
{
    IbSa *sa = &sweep->sm->sa;

    sweep->blocks = sa->unrouted;
    sweep->joins = sa->delayed_count;
    sweep->routed = true;
    sa->unrouted = 0;
    sm_for_each_switch(sweep, sm_route_switch_multicast);
}

/* Any block may hold the groups of an earlier master. */
void sm_route_all_groups(IbSweep *sweep)
{
    sweep->sm->sa.unrouted = UINT32_MAX;
    sm_route_changed_groups(sweep);
}

void sm_answer_joins(IbSweep *sweep)
{
    IbSa *sa = &sweep->sm->sa;

    if (!sweep->routed) {
        return;
    }
    for (unsigned i = 0; i < sweep->joins; i++) {
        if (sweep->by_lid[sa->delayed[i].remote_lid]) {
            ib_gmp_send(sa->port, &sa->delayed[i]);
        } else {
            ib_gmp_drop(sa->port, &sa->delayed[i], IB_DROP_NO_ROUTE);
        }
    }
    sa->delayed_count -= sweep->joins;
    memmove(sa->delayed, sa->delayed + sweep->joins,
            sa->delayed_count * sizeof(*sa->delayed));
}
