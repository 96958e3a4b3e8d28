/*
 * eHCA qtests: a machine whose CPU runs a few instructions under TCG
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RUNNING_CPU_H
#define RUNNING_CPU_H

#include "fixture.h"

#define CPU_ENTRY 0x100

/*
 * The CPU runs @code from CPU_ENTRY at once, and the clock runs by itself.
 * The first adapter has its ports up.
 */
Fixture *machine_start_cpu(const char *devices, const uint32_t *code,
                           size_t count);

#endif
