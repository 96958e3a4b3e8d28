/*
 * All of an adapter's resources at once
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_LIFECYCLE_H
#define HW_RDMA_EHCA_LIFECYCLE_H

#include "state.h"

/* After a load; false if max-memory has no room for them */
bool ehca_reserve_all(EhcaState *s);
void ehca_free_all(EhcaState *s);

#endif
