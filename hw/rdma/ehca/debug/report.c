/*
 * Reporting a guest's mistakes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"
#include "qapi/qapi-events-ehca-debug.h"
#include "qemu/error-report.h"
#include "qemu/log.h"
#include "system/cpus.h"
#include "system/runstate.h"
#include "hw/rdma/ehca/trace.h"

/* Of each rule between resets, so that a guest cannot flood the host */
#define MAX_REPORTS 10

static const struct {
    const char *name;
    bool blameless;         /* a correct driver can run into it too */
} rules[EHCA_RULES] = {
    [EHCA_RULE_HANDLE] = { "bad-handle" },
    [EHCA_RULE_ARGUMENT] = { "bad-argument" },
    [EHCA_RULE_ADDRESS] = { "bad-address" },
    [EHCA_RULE_ORDER] = { "not-ready" },
    [EHCA_RULE_LIMIT] = { "limit", true },
    [EHCA_RULE_IN_USE] = { "in-use" },
    [EHCA_RULE_TRANSITION] = { "illegal-transition" },
    [EHCA_RULE_REGISTER] = { "bad-register" },
    [EHCA_RULE_OVERRUN] = { "ring-overrun" },
    [EHCA_RULE_CREDITS] = { "unearned-credits" },
    [EHCA_RULE_WQE] = { "bad-wqe" },
    [EHCA_RULE_KEY] = { "bad-key" },
    [EHCA_RULE_REMOTE_KEY] = { "bad-remote-key", true },
    [EHCA_RULE_STALE_KEY] = { "stale-key" },
    [EHCA_RULE_USE_AFTER_FREE] = { "use-after-free" },
    [EHCA_RULE_WQE_CHANGED] = { "wqe-changed" },
    [EHCA_RULE_PAGE_OVERLAP] = { "page-overlap" },
    [EHCA_RULE_LEAK] = { "leak" },
};

char *ehca_stack_text(const EhcaStack *stack)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < stack->depth; i++) {
        g_string_append_printf(text, " 0x%" PRIx64, stack->frames[i]);
    }
    return g_string_free(text, false);
}

/* Add a line to @text, and return the same for QMP. */
static uint64List *add_stack(GString *text, const char *label,
                             const EhcaStack *stack)
{
    uint64List *list = NULL;

    if (stack && stack->depth) {
        g_autofree char *frames = ehca_stack_text(stack);

        g_string_append_printf(text, "\n  %s%s", label, frames);
        for (int i = stack->depth - 1; i >= 0; i--) {
            QAPI_LIST_PREPEND(list, stack->frames[i]);
        }
    }
    return list;
}

static void G_GNUC_PRINTF(5, 0)
report(EhcaState *s, EhcaRule rule, const EhcaResource *res,
       const EhcaStack *freed_at, const char *format, va_list args)
{
    EhcaCheckMode mode = rules[rule].blameless ? EHCA_CHECK_MODE_OFF :
                                                 s->checker.mode;
    const char *name = rules[rule].name;
    bool logged = qemu_loglevel_mask(LOG_GUEST_ERROR);
    bool checked = mode == EHCA_CHECK_MODE_STOP ||
                   (mode == EHCA_CHECK_MODE_LOG &&
                    s->checker.reports[rule] < MAX_REPORTS);
    g_autofree char *message = g_strdup_vprintf(format, args);
    g_autofree char *adapter = NULL;
    g_autoptr(GString) text = NULL;
    g_autoptr(uint64List) here = NULL, allocated = NULL, freed = NULL;
    EhcaStack stack;

    trace_ehca_guest_error(s->index, name, message);
    ehca_history_add(s, EHCA_OPERATION_KIND_MISTAKE, name,
                     res ? res->number : 0, 0, NULL);
    if (!logged && !checked) {
        return;
    }

    text = g_string_new(NULL);
    g_string_printf(text, "ehca%u: %s: %s", s->index, name, message);
    if (mode != EHCA_CHECK_MODE_OFF) {
        ehca_guest_stack(s, &stack);
        here = add_stack(text, "at", &stack);
        allocated = add_stack(text, "allocated at",
                              res ? &res->allocated : NULL);
        freed = add_stack(text, "freed at", freed_at);
    }
    qemu_log_mask(LOG_GUEST_ERROR, "%s\n", text->str);
    if (!checked) {
        return;
    }

    if (++s->checker.reports[rule] == MAX_REPORTS &&
        mode == EHCA_CHECK_MODE_LOG) {
        g_string_append(text, "\n  only -d guest_errors shows more of these");
    }
    if (!logged) {
        warn_report("%s", text->str);
    }
    adapter = ehca_adapter_name(s);
    qapi_event_send_ehca_rule_broken(adapter, name, message, here, allocated,
                                     freed);
    if (mode == EHCA_CHECK_MODE_STOP) {
        /* vm_stop() would deadlock in a timer.  The operation is finished. */
        qemu_system_vmstop_request_prepare();
        qemu_system_vmstop_request(RUN_STATE_PAUSED);
        cpu_stop_current();
    }
}

void ehca_guest_error(EhcaState *s, EhcaRule rule, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    report(s, rule, NULL, NULL, format, args);
    va_end(args);
}

void ehca_guest_error_about(EhcaState *s, EhcaRule rule,
                            const EhcaResource *res, const EhcaStack *freed,
                            const char *format, ...)
{
    va_list args;

    va_start(args, format);
    report(s, rule, res, freed, format, args);
    va_end(args);
}
