/*
 * Loading format 1 of the saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FORMAT1_H
#define HW_RDMA_FORMAT1_H

#include "migration/vmstate.h"

/* Read a section of format 1, and load it into @opaque through @body. */
int ib_format1_load(QEMUFile *f, const VMStateDescription *body, void *opaque);

#endif
