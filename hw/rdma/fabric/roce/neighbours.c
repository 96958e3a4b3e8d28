/*
 * The RoCE gateway's neighbours, and the frames that wait for their addresses
 *
 * Only a queued frame starts a request, so an idle gateway has no timer.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "roce.h"
#include "hw/rdma/fabric/trace.h"

#define RETRY_NS        NANOSECONDS_PER_SECOND
#define REACHABLE_NS    (30 * NANOSECONDS_PER_SECOND)

/* Too few to fill the queue, so a dead neighbour cannot block the others. */
#define MAX_WAITING     (ROCE_ROOM_BELOW / 2)

RoceNeighbour *roce_neighbour_find(RoceIface *iface, uint32_t ip_or_lid)
{
    for (unsigned i = 0; ip_or_lid && i < ROCE_NEIGHBOURS; i++) {
        if (iface->neighbours[i].ip_or_lid == ip_or_lid) {
            return &iface->neighbours[i];
        }
    }
    return NULL;
}

RoceNeighbour *roce_neighbour_add(RoceIface *iface, uint32_t ip_or_lid)
{
    RoceNeighbour *n = roce_neighbour_find(iface, ip_or_lid);

    if (!n) {
        n = iface->neighbours;
        for (unsigned i = 1; i < ROCE_NEIGHBOURS; i++) {
            if (iface->neighbours[i].used < n->used) {
                n = &iface->neighbours[i];
            }
        }
        *n = (RoceNeighbour) { .ip_or_lid = ip_or_lid };
    }
    n->used = ++iface->uses;
    return n;
}

void roce_neighbour_learn(RoceIface *iface, RoceNeighbour *n,
                          const uint8_t *address, size_t size)
{
    memcpy(n->address, address, size);
    n->known = true;
    n->requests = 0;
    n->due = ib_loop_time() + REACHABLE_NS;
    ib_work_schedule(&iface->work);
}

/*
 * An expired address stays in use while the request is repeated.  After
 * ROCE_MAX_REQUESTS, frames for the neighbour are dropped for RETRY_NS, and
 * then resolution starts again.
 */
const RoceNeighbour *roce_resolve(IbRoce *s, RoceIface *iface,
                                  uint32_t ip_or_lid,
                                  const IbGatewayFrame *frame,
                                  IbGatewayResult *result)
{
    RoceNeighbour *n = roce_neighbour_add(iface, ip_or_lid);
    int64_t now = ib_loop_time();

    if (n->due <= now) {
        if (n->requests == ROCE_MAX_REQUESTS) {
            n->known = false;
            trace_ib_roce_unreachable(s->node.guid, ip_or_lid);
        } else if (!iface->solicit(s, ip_or_lid, frame)) {
            *result = IB_GATEWAY_BLOCKED;
            return NULL;
        }
        n->requests = n->requests > ROCE_MAX_REQUESTS ? 1 : n->requests + 1;
        n->due = now + RETRY_NS;
    }
    if (n->known) {
        return n;
    }
    if (n->requests > ROCE_MAX_REQUESTS) {
        roce_drop(s, ROCE_UNRESOLVED);
        *result = IB_GATEWAY_DONE;
    } else {
        ib_work_schedule_at(&iface->work, n->due);
        *result = IB_GATEWAY_RESOLVING;
    }
    return NULL;
}

/* Frames that wait stay in order, and those for other neighbours overtake. */
void roce_run_queue(IbRoce *s, RoceIface *iface)
{
    IbGatewayFrame *frame, *next = NULL;
    unsigned waiting = 0, done = 0;

    QTAILQ_FOREACH_SAFE(frame, &iface->queue.frames, link, next) {
        IbGatewayResult result = iface->send(s, frame);

        if (result == IB_GATEWAY_BLOCKED) {
            ib_work_block(&iface->work);
            return;
        }
        if (result == IB_GATEWAY_RESOLVING) {
            if (waiting++ < MAX_WAITING) {
                continue;
            }
            roce_drop(s, ROCE_UNRESOLVED);
        }
        ib_loop_charge(frame->size);
        ib_gateway_release(&iface->queue, frame);
        if (++done == IB_GATEWAY_BURST) {
            ib_work_schedule(&iface->work);
            return;
        }
    }
}
