/*
 * The QMP commands that run a trial: occasions, late faults, and a limited run
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/qmp.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qapi/qapi-commands-misc.h"
#include "system/cpu-timers.h"
#include "system/cpus.h"
#include "system/runstate.h"
#include "watch.h"

static struct {
    QEMUTimer *timer;
    int64_t time, instructions;
} limit;

void qmp_x_ib_log_occasions(const char *node, Error **errp)
{
    IbDebug *debug = ib_qmp_node(node, errp);

    if (debug) {
        ib_occasions_start(debug);
    }
}

IbOccasionInfoList *qmp_x_query_ib_occasions(const char *node, Error **errp)
{
    const IbDebug *debug = ib_qmp_node(node, errp);
    const GPtrArray *log = debug ? ib_occasions_list(debug, errp) : NULL;
    IbOccasionInfoList *list = NULL, **tail = &list;

    for (unsigned i = 0; log && i < log->len; i++) {
        const IbOccasion *occasion = log->pdata[i];
        IbOccasionInfo *info = g_new(IbOccasionInfo, 1);

        *info = (IbOccasionInfo) {
            .kind = g_strdup(occasion->param->name),
            .context = ib_occasion_text(occasion),
            .site = ib_site_text(&occasion->site),
        };
        for (unsigned each = occasion->times->len; each--;) {
            QAPI_LIST_PREPEND(info->times,
                              g_array_index(occasion->times, int64_t, each));
        }
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

void qmp_x_ib_backdate_fault(const char *node, const char *spec, Error **errp)
{
    IbDebug *debug = ib_qmp_node(node, errp);

    if (debug) {
        ib_fault_backdate(debug, spec, errp);
    }
}

/* Idle time passes without instructions, so the timer may expire early. */
static void ib_limit_check(void *opaque)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    int64_t left = limit.instructions - icount_get_raw();

    if (now < limit.time && left > 0) {
        timer_mod(limit.timer, MIN(limit.time, now + icount_to_ns(left)));
    } else {
        qemu_system_vmstop_request_prepare();
        qemu_system_vmstop_request(RUN_STATE_PAUSED);
        cpu_stop_current();
    }
}

IbClockInfo *qmp_x_query_ib_clock(Error **errp)
{
    IbClockInfo clock = { .time = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL),
                          .instructions = icount_enabled() ? icount_get_raw() :
                                                             0 };

    return g_memdup2(&clock, sizeof(clock));
}

void qmp_x_ib_run(uint64_t time, uint64_t instructions, Error **errp)
{
    if (runstate_is_running() || !icount_enabled()) {
        error_setg(errp, "x-ib-run needs a paused machine under -icount");
        return;
    }
    if (!limit.timer) {
        limit.timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, ib_limit_check, NULL);
    }
    /* icount_to_ns() multiplies by up to 1024. */
    limit.time = MIN(time, INT64_MAX >> 12);
    limit.instructions = MIN(instructions, INT64_MAX >> 12);
    timer_mod(limit.timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + 1);
    qmp_cont(errp);
}
