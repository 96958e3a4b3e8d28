/*
 * eHCA fuzzers: what the tools read of a guest's kernel
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_KERNEL_H
#define FUZZ_KERNEL_H

#include "fuzz.h"

/* kernel.c */
void kernel_init(void);
/* From here to kernel_end(), the CPU is the one that uses the adapter. */
void kernel_begin(void);
void kernel_end(void);
void step_module(Input *in);
void step_frame(Input *in);
void step_cpu(Input *in);
void step_kernel_call(Input *in);
void step_kernel_query(Input *in);

/* kernel-x86.c */
void step_x86(Input *in);

#endif
