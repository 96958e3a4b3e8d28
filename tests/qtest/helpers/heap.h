/*
 * eHCA qtests: how much host memory the emulator holds
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HEAP_H
#define HEAP_H

#include "fixture.h"

/*
 * Restart QEMU without huge pages or a moving mmap threshold, so that
 * heap_size() is repeatable.
 */
void steady_heap(Fixture *f, Stage stage);

/*
 * Resident anonymous bytes, without the guest's RAM.  -1 under ASan, which
 * holds freed memory back and finds leaks by itself.
 */
int64_t heap_size(Fixture *f);

/* How far the resident size rises, at its peak, during @action */
int64_t peak_growth(Fixture *f, void (*action)(Fixture *f, const char *path),
                    const char *path);

/* Add a region of @pages, a multiple of 512, that repeats one guest page. */
void add_large_region(Fixture *f, uint64_t pages);

/*
 * QEMU's own savevm, loadvm and irq_intercept_in leak.  Have LeakSanitizer
 * ignore just those leaks, in the machines that this test starts from now on.
 */
void excuse_qemu_leaks(void);

#endif
