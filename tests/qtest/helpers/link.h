/*
 * eHCA qtests: reading query-ib-links
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef LINK_H
#define LINK_H

#include "fixture.h"

/* A test that needs other machines than the fixture's starts them itself. */
#define LINK_TEST(name, run, data)                                      \
    static void __attribute__((constructor)) add_##name(void)           \
    {                                                                   \
        add_plain_test("link/" #name, run, data);                       \
    }

/* Polls give up after this many rounds. */
#define PATIENCE 60000

/* These read the first link of a machine. */
uint64_t link_number(Fixture *f, const char *name);
bool link_is(Fixture *f, const char *state);

#endif
