/*
 * The adapter's place in the machine, and its interrupt sources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_SPAPR_H
#define HW_RDMA_EHCA_SPAPR_H

#include "state.h"

/* The size of an adapter's window of register pages */
#define EHCA_WINDOW_SIZE (1ULL << 33)

/* Requires that @s has its index. */
bool ehca_platform_check(const EhcaState *s, Error **errp);
void ehca_platform_add(EhcaState *s);
void ehca_platform_reset(ResetType type);

bool ehca_irq_alloc(uint32_t *irq);
bool ehca_irq_is_allocated(uint32_t irq);
void ehca_irq_free(uint32_t irq);
void ehca_irq_pulse(uint32_t irq);

#endif
