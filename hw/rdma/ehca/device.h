/*
 * The device as a whole
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_DEVICE_H
#define HW_RDMA_EHCA_DEVICE_H

#include "state.h"

/*
 * Free all resources.  This writes no guest memory and does not disturb the
 * subnet.
 */
void ehca_reset(EhcaState *s);

#endif
