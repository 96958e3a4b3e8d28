/*
 * The register pages of QPs and CQs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_MMIO_H
#define HW_RDMA_EHCA_MMIO_H

#include "state.h"

void ehca_registers_init(EhcaState *s);

#endif
