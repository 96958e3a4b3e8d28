/*
 * The usual shapes of a driver's code, to compare --coverage with gcov
 *
 * It is built for a bare-metal guest, and by test_coverage.py for the host.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "sample.h"

/* Volatile, so that the compiler cannot run the program itself */
static volatile int rounds = 10, slots = 3, log_entry;

static inline void note(int code)
{
    log_entry = code;
    log_entry = code + 1;
}

static inline void note_overflow(int code)
{
    log_entry = -code;
    log_entry = -1;
}

__attribute__((noinline)) void never_called(void)
{
    log_entry = 99;
}

static __attribute__((noinline)) int allocate(void)
{
    if (!slots) {
        note(1);
        return -1;
    }
    slots--;
    return 0;
}

static __attribute__((noinline)) int create(int size)
{
    int status;

    if (size < 0 ||
        size > 100) {
        note_overflow(size);
        return -2;
    }
    status = allocate();
    if (status) {
        goto failed;
    }
    note(size);
    return 0;

failed:
    log_entry = status;
    return status;
}

static __attribute__((noinline)) void dispatch(int event)
{
    switch (event % 4) {
    case 0:
        note(10);
        break;
    case 1:
    case 2:
        slots += event > 8;
        break;
    case -1:
        never_called();
        break;
    default:
        log_entry = 0;
        break;
    }
}

int sample(void)
{
    int failures = 0, round = 0;

    while (round < rounds) {
        if (create(round)) {
            failures++;
        }
        round++;
    }
    for (int event = 0; event < rounds; event++) {
        dispatch(event);
    }
    return failures;
}
