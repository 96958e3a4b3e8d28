/*
 * The InfiniPath's BAR
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_REGISTERS_H
#define HW_RDMA_IPATH_REGISTERS_H

#include "state.h"

extern const MemoryRegionOps ipath_bar_ops;

/* Give the registers their first values; the rest of the chip is zero. */
void ipath_registers_reset(IpathState *s);
/* Whether the registers that describe the chip have their values */
bool ipath_registers_are_valid(const IpathState *s);
/* A read has no effect. */
uint64_t ipath_register_read(IpathState *s, unsigned offset);

#endif
