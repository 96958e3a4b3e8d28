/*
 * eHCA qtests: trace events
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "tracing.h"

void set_tracing(Fixture *f, const char *pattern, bool on)
{
    qtest_qmp_assert_success(f->qts, "{'execute': 'trace-event-set-state',"
        " 'arguments': {'name': %s, 'enable': %i}}", pattern, on);
}

void assert_traced(Fixture *f, const char *const *patterns)
{
    g_autofree char *log = take_log(f);
    g_auto(GStrv) lines = g_strsplit(log, "\n", 0);

    set_tracing(f, "ehca_*", false);
    set_tracing(f, "ib_*", false);
    for (GStrv line = lines; *line && *patterns; line++) {
        patterns += g_pattern_match_simple(*patterns, *line);
    }
    if (*patterns) {
        g_error("no line matches '%s' in:\n%s", *patterns, log);
    }
}
