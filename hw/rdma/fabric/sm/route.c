/*
 * The subnet manager fills in the unicast tables
 *
 * A route takes the fewest hops, and among equals the lowest port.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "sweep.h"

/* Breadth first from @from; the table itself records who has been reached. */
static void find_routes(SmNode *from)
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
            if (end->node->is_switch) {
                g_queue_push_tail(&switches, end->node);
            }
        }
    }
}

void sm_update(IbSweep *sweep, const SmRequest *req, const uint8_t *old,
               const uint8_t *new)
{
    if (memcmp(old, new, IB_SMP_DATA_SIZE)) {
        sm_request(sweep, req->port, req->attribute, req->modifier, new, NULL);
    }
}

static void got_linear_block(IbSweep *sweep, const SmRequest *req,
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
    sm_update(sweep, req, data, block);
}

static void route_switch(IbSweep *sweep, SmNode *node)
{
    uint8_t *info = node->switch_info;

    find_routes(node);
    for (unsigned i = 0; i <= sweep->top_lid / IB_LINEAR_BLOCK; i++) {
        sm_request(sweep, node->ports, IB_ATTR_LINEAR_TABLE, i, NULL,
                   got_linear_block);
    }
    if (ib_get(info, IB_SI_LINEAR_TOP) != sweep->top_lid) {
        ib_put(info, IB_SI_LINEAR_TOP, sweep->top_lid);
        ib_put(info, IB_SI_PORT_CHANGED, 0);
        sm_request(sweep, node->ports, IB_ATTR_SWITCH_INFO, 0, info, NULL);
    }
}

void sm_for_each_switch(IbSweep *sweep, void (*fn)(IbSweep *, SmNode *))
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
    sm_for_each_switch(sweep, route_switch);
}
