/*
 * ehca-pingpong: saying what failed, and in which step
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fail.h"

static char places[LEVELS][80];

void now_at(Level level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(places[level], sizeof(places[level]), format, args);
    va_end(args);
    while (++level < LEVELS) {
        places[level][0] = 0;
    }
}

void fail(const char *format, ...)
{
    int cause = errno;
    va_list args;

    fputs("ehca-pingpong: ", stderr);
    for (Level level = 0; level < LEVELS && places[level][0]; level++) {
        fprintf(stderr, "%s: ", places[level]);
    }
    errno = cause;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    exit(EXIT_FAILED);
}
