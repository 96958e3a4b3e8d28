/*
 * The InfiniPath's only access to guest memory
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_DMA_H
#define HW_RDMA_IPATH_DMA_H

#include "state.h"

/* A failure is reported as the driver's mistake, with the name @what. */
bool ipath_dma_write(IpathState *s, const char *what, uint64_t address,
                     const void *data, size_t length);

#endif
