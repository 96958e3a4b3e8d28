/*
 * Keeping a busy guest from starving QEMU's main loop
 *
 * A CPU that rings without a pause takes the BQL again before a thread that
 * waits for it has woken up, and so can hold the monitor off for seconds.  Now
 * and then such a CPU is made to wait until the main loop has had a turn.  The
 * guest sees no more of this than of the host's scheduler.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/ehca/ehca.h"
#include "qemu/main-loop.h"
#include "qemu/units.h"
#include "system/cpu-timers.h"

/* Both must have passed since the last time. */
#define WORK        (4 * MiB)
#define INTERVAL_NS (4 * SCALE_MS)

#define PATIENCE_MS 10

static QemuCond turn_taken;
static QEMUBH *turn;

static void take_turn(void *unused)
{
    qemu_cond_broadcast(&turn_taken);
}

/* Not in the doorbell itself: other CPUs would be refused as re-entrant. */
static void wait_for_main_loop(CPUState *cs, run_on_cpu_data unused)
{
    if (!turn) {
        qemu_cond_init(&turn_taken);
        turn = qemu_bh_new_guarded(take_turn, NULL, NULL);
    }
    qemu_bh_schedule(turn);
    qemu_cond_timedwait_bql(&turn_taken, PATIENCE_MS);
}

void ehca_throttle_vcpu(void)
{
    static uint64_t spent, time;
    uint64_t now;

    /* With icount, the CPU stops for every timer anyway. */
    if (ib_loop_spent() - spent < WORK || !current_cpu || icount_enabled()) {
        return;
    }
    now = ib_loop_time();
    if (now - time >= INTERVAL_NS) {
        spent = ib_loop_spent();
        time = now;
        async_run_on_cpu(current_cpu, wait_for_main_loop, RUN_ON_CPU_NULL);
    }
}
