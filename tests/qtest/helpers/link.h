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

/* A polling loop fails after this many rounds. */
#define MAX_POLL_ROUNDS 60000

/* Read a counter, or compare the state, of a machine's first link. */
uint64_t link_number(Fixture *f, const char *name);
bool link_is(Fixture *f, const char *state);
bool link_is_shared(Fixture *f);

#endif
