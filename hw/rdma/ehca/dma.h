/*
 * The adapter's access to guest memory, beyond what ehca.h has
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_DMA_H
#define HW_RDMA_EHCA_DMA_H

#include "hw/rdma/ehca/ehca.h"

/* Each of these fails unless all the bytes are in RAM. */
bool ehca_dma_store(uint64_t address, uint64_t value);  /* in one store */
void *ehca_dma_borrow(uint64_t address, size_t length);

/* A hint to the host's cache: a full packet will soon be moved here. */
void ehca_dma_prefetch(uint64_t address);

#endif
