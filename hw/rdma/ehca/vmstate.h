/*
 * Saving and loading an adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_VMSTATE_H
#define HW_RDMA_EHCA_VMSTATE_H

#include "hw/rdma/ib/vmstate.h"
#include "state.h"

/* table-vmstate.c: of an EhcaState */
extern const VMStateDescription vmstate_ehca_tables;

/* load-check.c */
bool ehca_check_load(EhcaState *s, Error **errp);

extern const VMStateDescription vmstate_ehca;

#endif
