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

/*
 * QEMU's own savevm, loadvm and irq_intercept_in leak.  In the machines that
 * this test starts from now on, have LeakSanitizer pass over just those leaks.
 */
void excuse_qemu_leaks(void);

#endif
