/*
 * eHCA qtests: trace events
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef TRACING_H
#define TRACING_H

#include "fixture.h"

void set_tracing(Fixture *f, const char *pattern, bool on);

/* Stop tracing, and check that lines match these patterns in this order. */
#define assert_trace(f, ...) \
    assert_traced(f, (const char *const[]) { __VA_ARGS__, NULL })

void assert_traced(Fixture *f, const char *const *patterns);

#endif
