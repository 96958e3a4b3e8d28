/*
 * Reporting a broken rule: to the log, the history and the monitor
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/backtrace.h"
#include "hw/rdma/debug/qmp.h"
#include "hw/rdma/debug/timeline.h"
#include "qapi/qapi-events-infiniband.h"
#include "qemu/error-report.h"
#include "qemu/log.h"
#include "system/cpus.h"
#include "system/runstate.h"
#include "trace.h"

/*
 * The most reports of one rule between resets, so that a guest cannot flood the
 * host
 */
#define MAX_REPORTS 10

char *ib_stack_text(const IbStack *stack)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < stack->depth; i++) {
        g_string_append_printf(text, " 0x%" PRIx64, stack->frames[i]);
    }
    return g_string_free(text, false);
}

static void ib_report_add_stack(GString *text, const char *label,
                                const IbStack *stack)
{
    if (stack && stack->depth) {
        g_autofree char *frames = ib_stack_text(stack);

        g_string_append_printf(text, "\n  %s%s", label, frames);
    }
}

static IbRuleTally *ib_report_tally(IbDebug *debug, const IbRule *rule)
{
    GArray *tallies = debug->tallies;
    unsigned i = 0;

    while (i < tallies->len &&
           g_array_index(tallies, IbRuleTally, i).rule != rule) {
        i++;
    }
    if (i == tallies->len) {
        g_array_append_vals(tallies, &(IbRuleTally) { .rule = rule }, 1);
    }
    return &g_array_index(tallies, IbRuleTally, i);
}

void ib_reports_reset(IbDebug *debug)
{
    g_array_set_size(debug->tallies, 0);
}

static void ib_report_announce(IbDebug *debug, const IbReport *report)
{
    g_autofree char *name = ib_debug_name(debug);
    g_autoptr(uint64List) here = ib_qmp_stack(report->here);
    g_autoptr(uint64List) allocated = ib_qmp_stack(report->allocated);
    g_autoptr(uint64List) freed = ib_qmp_stack(report->freed);

    qapi_event_send_ib_rule_broken(name, report->rule->name, report->message,
                                   here, allocated, freed);
    /* Clients of the eHCA expect its own event right before a STOP. */
    if (debug->ops->announce) {
        debug->ops->announce(debug, report);
    }
}

static char *ib_report_text(const IbDebug *debug, const IbHistoryEntry *entry)
{
    return g_strdup_printf("rule %s broken", entry->name);
}

void ib_report(IbDebug *debug, IbReport report)
{
    static const IbHistoryKind kind = { "mistake", ib_report_text };
    IbCheckMode mode = report.rule->blameless ? IB_CHECK_OFF : debug->check;
    IbRuleTally *tally = ib_report_tally(debug, report.rule);
    bool logged = qemu_loglevel_mask(LOG_GUEST_ERROR);
    bool announced = mode == IB_CHECK_STOP ||
                     (mode == IB_CHECK_LOG && tally->announced < MAX_REPORTS);
    g_autoptr(GString) text = NULL;
    IbStack here;

    trace_ib_report(debug->label, report.rule->name, report.message);
    ib_history_add(debug, (IbHistoryEntry) {
        .kind = &kind, .name = report.rule->name, .subject = report.subject,
    });
    if (ib_timeline_is_on()) {
        ib_timeline_report(debug, &report);
    }
    tally->count++;
    g_free(tally->last_message);
    tally->last_message = g_strdup(report.message);
    if (!logged && !announced) {
        return;
    }

    text = g_string_new(NULL);
    g_string_printf(text, "%s: %s: %s", debug->label, report.rule->name,
                    report.message);
    if (mode != IB_CHECK_OFF) {
        if (debug->ops->guest_stack) {
            debug->ops->guest_stack(debug, &here);
            report.here = &here;
        }
        ib_report_add_stack(text, "at", report.here);
        ib_report_add_stack(text, "allocated at", report.allocated);
        ib_report_add_stack(text, "freed at", report.freed);
    }
    qemu_log_mask(LOG_GUEST_ERROR, "%s\n", text->str);
    if (!announced) {
        return;
    }

    if (++tally->announced == MAX_REPORTS && mode == IB_CHECK_LOG) {
        g_string_append(text, "\n  only -d guest_errors shows more of these");
    }
    if (!logged) {
        warn_report("%s", text->str);
    }
    ib_report_announce(debug, &report);
    if (mode == IB_CHECK_STOP) {
        /*
         * vm_stop() would deadlock in a timer.  The guest stops once the
         * current operation has finished.
         */
        qemu_system_vmstop_request_prepare();
        qemu_system_vmstop_request(RUN_STATE_PAUSED);
        cpu_stop_current();
    }
}
