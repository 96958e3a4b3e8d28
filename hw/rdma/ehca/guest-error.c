/*
 * Reporting a guest's mistakes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "qemu/log.h"
#include "trace.h"

static const char *const rule_names[EHCA_RULES] = {
    [EHCA_RULE_HANDLE] = "bad-handle",
    [EHCA_RULE_ARGUMENT] = "bad-argument",
    [EHCA_RULE_ADDRESS] = "bad-address",
    [EHCA_RULE_ORDER] = "not-ready",
    [EHCA_RULE_LIMIT] = "limit",
    [EHCA_RULE_IN_USE] = "in-use",
    [EHCA_RULE_TRANSITION] = "illegal-transition",
    [EHCA_RULE_REGISTER] = "bad-register",
    [EHCA_RULE_OVERRUN] = "ring-overrun",
    [EHCA_RULE_CREDITS] = "unearned-credits",
    [EHCA_RULE_WQE] = "bad-wqe",
    [EHCA_RULE_KEY] = "bad-key",
};

void ehca_guest_error(EhcaState *s, EhcaRule rule, const char *format, ...)
{
    g_autofree char *name = s ? g_strdup_printf("ehca%u", s->index) :
                                g_strdup("ehca");
    g_autofree char *text = NULL;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    trace_ehca_guest_error(name, rule_names[rule], text);
    qemu_log_mask(LOG_GUEST_ERROR, "%s: %s: %s\n", name, rule_names[rule],
                  text);
}
