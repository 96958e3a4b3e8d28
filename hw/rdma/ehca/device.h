/*
 * The device as a whole
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_DEVICE_H
#define HW_RDMA_EHCA_DEVICE_H

#include "state.h"

/* This writes no guest memory and leaves the subnet alone. */
void ehca_reset(EhcaState *s);

#endif
