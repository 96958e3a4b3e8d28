/*
 * Reserving and freeing all of an adapter's resources
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_LIFECYCLE_H
#define HW_RDMA_EHCA_LIFECYCLE_H

#include "state.h"

/* Reserve host memory for loaded resources; false if max-memory is too low. */
bool ehca_reserve_all(EhcaState *s);
void ehca_free_all(EhcaState *s);

#endif
