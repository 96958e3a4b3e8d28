/*
 * eHCA qtests: how much host memory the emulator holds
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HEAP_H
#define HEAP_H

#include "fixture.h"

/* Start the machine anew, such that heap_size() does not wander. */
void steady_heap(Fixture *f, Stage stage);

/*
 * Resident anonymous bytes, without the guest's RAM.  -1 under ASan, which
 * holds freed memory back and finds leaks by itself.
 */
int64_t heap_size(Fixture *f);

#endif
