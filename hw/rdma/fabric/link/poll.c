/*
 * Receiving from shared memory in the thread of a vCPU that waits
 *
 * Waking the main loop, and then the vCPU, is most of a small message's
 * latency.  So after traffic, a vCPU that goes idle first polls the rings for
 * a while, like KVM's halt polling.  A vCPU that leaves guest code for another
 * reason, such as the yield hint of a spin loop, checks them once: a host with
 * no spare CPU can take milliseconds to schedule the main loop.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "qemu/main-loop.h"
#include "qemu/processor.h"
#include "qemu/rcu.h"
#include "system/cpu-timers.h"
#include "system/cpus.h"
#include "system/runstate.h"
#include "system/tcg.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

#define POLL_NS     (200 * SCALE_US)
/*
 * A poll that finds nothing takes CPU time from the peer, so each one doubles
 * the number of polls that are skipped, up to this.
 */
#define MAX_SKIPS   255

static GSList *cables;

static struct {
    GArray *rings;          /* copies, which are read without the BQL */
    bool busy;              /* a vCPU is polling */
    uint64_t frames;        /* poll_count_frames() at the last empty poll */
    unsigned skips;
    unsigned skips_left;
} poller;

static uint64_t poll_count_frames(void)
{
    uint64_t frames = 0;

    for (const GSList *item = cables; item; item = item->next) {
        const Cable *c = item->data;

        if (c->shm.reading) {
            frames += c->remote.counters.frames_sent +
                      c->remote.counters.frames_received;
        }
    }
    return frames;
}

/* Returns true if a frame comes before a kick of @cpu or the deadline. */
static bool poll_spin(CPUState *cpu, int64_t deadline)
{
    while (!qatomic_read(&cpu->exit_request) && get_clock() < deadline) {
        for (unsigned i = 0; i < poller.rings->len; i++) {
            if (!ring_is_empty(&g_array_index(poller.rings, IbRing, i))) {
                return true;
            }
        }
        cpu_relax();
    }
    return false;
}

static bool poll_once(CPUState *cpu, int64_t deadline)
{
    bool found;

    g_array_set_size(poller.rings, 0);
    for (const GSList *item = cables; item; item = item->next) {
        Cable *c = item->data;

        if (c->shm.reading) {
            ring_stay_awake(&c->shm.in);
            g_array_append_val(poller.rings, c->shm.in);
        }
    }
    WITH_RCU_READ_LOCK_GUARD() {
        bql_unlock();
        found = poll_spin(cpu, deadline);
    }
    bql_lock();
    /* This also asks the peers for wake-ups again. */
    for (const GSList *item = cables; item; item = item->next) {
        shm_drain(item->data);
    }
    return found;
}

static void poll_while_idle(CPUState *cpu)
{
    int64_t deadline = get_clock() + POLL_NS;
    bool found = false;

    poller.busy = true;
    while (cpu_thread_is_idle(cpu) && poll_once(cpu, deadline)) {
        found = true;
    }
    poller.busy = false;
    trace_ib_remote_poll(cpu->cpu_index, found);
    if (found) {
        poller.skips = 0;
    } else {
        poller.frames = poll_count_frames();
        poller.skips_left = poller.skips;
        poller.skips = MIN(2 * poller.skips + 1, MAX_SKIPS);
    }
}

static void poll_cpu_waits(CPUState *cpu)
{
    if (poller.busy || cpu->stop || cpu_is_stopped(cpu)) {
        return;
    }
    for (const GSList *item = cables; item; item = item->next) {
        Cable *c = item->data;

        if (c->shm.reading && !ring_is_empty(&c->shm.in)) {
            shm_drain(c);
        }
    }
    if (!cpu_thread_is_idle(cpu) || poll_count_frames() == poller.frames) {
        return;
    }
    if (poller.skips_left) {
        poller.skips_left--;
    } else {
        poll_while_idle(cpu);
    }
}

void poll_add_cable(Cable *c)
{
    if (tcg_enabled() && !icount_enabled()) {
        cables = g_slist_prepend(cables, c);
        poller.rings = poller.rings ?: g_array_new(false, false,
                                                   sizeof(IbRing));
        cpu_wait_hook = poll_cpu_waits;
    }
}
