/*
 * Either side's neighbours, and the frames that wait for their addresses
 *
 * Only a frame makes the gateway ask, so an idle one sets no alarm.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "roce.h"

#define ASK_EVERY_NS    NANOSECONDS_PER_SECOND
#define FRESH_NS        (30 * NANOSECONDS_PER_SECOND)

/* Too few to take the room, so a neighbour that is gone stops no other. */
#define MAX_WAITING     (ROCE_ROOM_BELOW / 2)

RoceNeighbour *roce_find(RoceLeg *leg, uint32_t key)
{
    for (unsigned i = 0; key && i < ROCE_NEIGHBOURS; i++) {
        if (leg->neighbours[i].key == key) {
            return &leg->neighbours[i];
        }
    }
    return NULL;
}

RoceNeighbour *roce_add(RoceLeg *leg, uint32_t key)
{
    RoceNeighbour *n = roce_find(leg, key);

    if (!n) {
        n = leg->neighbours;
        for (unsigned i = 1; i < ROCE_NEIGHBOURS; i++) {
            if (leg->neighbours[i].used < n->used) {
                n = &leg->neighbours[i];
            }
        }
        *n = (RoceNeighbour) { .key = key };
    }
    n->used = ++leg->uses;
    return n;
}

void roce_learn(RoceLeg *leg, RoceNeighbour *n, const uint8_t *address,
                size_t size)
{
    memcpy(n->address, address, size);
    n->known = true;
    n->asks = 0;
    n->due = ib_loop_time() + FRESH_NS;
    ib_work_schedule(&leg->work);
}

/*
 * An old answer serves while the question is repeated.  A neighbour that has
 * been given up loses its frames for one more period, and then starts afresh.
 */
const RoceNeighbour *roce_resolve(IbRoce *s, RoceLeg *leg, uint32_t key,
                                  const IbGatewayFrame *frame, RoceFate *fate)
{
    RoceNeighbour *n = roce_add(leg, key);
    int64_t now = ib_loop_time();

    if (n->due <= now) {
        if (n->asks == ROCE_ASKS) {
            n->known = false;
        } else if (!leg->ask(s, key, frame)) {
            *fate = ROCE_BLOCKED;
            return NULL;
        }
        n->asks = n->asks > ROCE_ASKS ? 1 : n->asks + 1;
        n->due = now + ASK_EVERY_NS;
    }
    if (n->known) {
        return n;
    }
    if (n->asks > ROCE_ASKS) {
        roce_drop(s, ROCE_UNRESOLVED);
        *fate = ROCE_GONE;
    } else {
        ib_work_schedule_at(&leg->work, n->due);
        *fate = ROCE_WAITS;
    }
    return NULL;
}

/* Frames that wait stay in order, and those for other neighbours overtake. */
void roce_feed(IbRoce *s, RoceLeg *leg)
{
    IbGatewayFrame *frame, *next = NULL;
    unsigned waiting = 0, gone = 0;

    QTAILQ_FOREACH_SAFE(frame, &leg->queue.frames, link, next) {
        RoceFate fate = leg->send(s, frame);

        if (fate == ROCE_BLOCKED) {
            ib_work_block(&leg->work);
            return;
        }
        if (fate == ROCE_WAITS) {
            if (waiting++ < MAX_WAITING) {
                continue;
            }
            roce_drop(s, ROCE_UNRESOLVED);
        }
        ib_loop_charge(frame->size);
        ib_gateway_release(&leg->queue, frame);
        if (++gone == IB_GATEWAY_BURST) {
            ib_work_schedule(&leg->work);
            return;
        }
    }
}
