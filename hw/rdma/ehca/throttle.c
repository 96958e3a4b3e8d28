/*
 * Keeping a busy guest from starving QEMU's main loop
 *
 * A vCPU that rings doorbells without a pause retakes the BQL before a thread
 * that waits for it has woken up, and so can hold the monitor off for seconds.
 * Now and then such a vCPU is made to wait until the main loop has run once.
 * To the guest this looks like the host's scheduler.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/rdma/ehca/ehca.h"
#include "qemu/main-loop.h"
#include "qemu/units.h"
#include "system/cpu-timers.h"

/* Throttle only after this much work and this much time since the last wait. */
#define MIN_WORK    (4 * MiB)
#define INTERVAL_NS (4 * SCALE_MS)

#define TIMEOUT_MS 10

static QemuCond main_loop_ran;
static QEMUBH *wake_bh;

static void ehca_throttle_wake(void *unused)
{
    qemu_cond_broadcast(&main_loop_ran);
}

/*
 * This runs after the doorbell's MMIO handler has returned.  Inside it, QEMU
 * would refuse other vCPUs' accesses as re-entrant.
 */
static void ehca_throttle_wait(CPUState *cs, run_on_cpu_data unused)
{
    if (!wake_bh) {
        qemu_cond_init(&main_loop_ran);
        wake_bh = qemu_bh_new_guarded(ehca_throttle_wake, NULL, NULL);
    }
    qemu_bh_schedule(wake_bh);
    qemu_cond_timedwait_bql(&main_loop_ran, TIMEOUT_MS);
}

void ehca_throttle_vcpu(void)
{
    static uint64_t spent, time;
    uint64_t now;

    /* With icount, the CPU stops for every timer anyway. */
    if (ib_loop_spent() - spent < MIN_WORK || !current_cpu ||
        icount_enabled()) {
        return;
    }
    now = ib_loop_time();
    if (now - time >= INTERVAL_NS) {
        spent = ib_loop_spent();
        time = now;
        async_run_on_cpu(current_cpu, ehca_throttle_wait, RUN_ON_CPU_NULL);
    }
}
