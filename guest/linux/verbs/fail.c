/*
 * Verbs tests: saying what failed, and in which step
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fail.h"

static char contexts[LEVELS][80];

void set_context(Level level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(contexts[level], sizeof(contexts[level]), format, args);
    va_end(args);
    while (++level < LEVELS) {
        contexts[level][0] = 0;
    }
}

void fail(const char *format, ...)
{
    int cause = errno;
    va_list args;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    for (Level level = 0; level < LEVELS && contexts[level][0]; level++) {
        fprintf(stderr, "%s: ", contexts[level]);
    }
    errno = cause;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    exit(EXIT_FAILED);
}
