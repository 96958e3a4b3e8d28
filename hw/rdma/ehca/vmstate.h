/*
 * Saving and loading an adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_VMSTATE_H
#define HW_RDMA_EHCA_VMSTATE_H

#include "migration/vmstate.h"
#include "state.h"

/* table-vmstate.c: for a field that is the whole EhcaState */
extern const VMStateInfo vmstate_info_ehca_tables;

/* load-check.c: NULL, or the name of something that cannot be right */
const char *ehca_check_load(EhcaState *s);

extern const VMStateDescription vmstate_ehca;

#endif
