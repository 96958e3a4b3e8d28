/*
 * The interrupt source of an EQ
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_SOURCE_H
#define HW_RDMA_EHCA_SOURCE_H

#include "state.h"

/* Requires that eq->adapter is set. */
void ehca_source_init(EhcaEq *eq);
void ehca_source_destroy(EhcaEq *eq);

/* An entry has been written: interrupt, unless a latch or a fault says no. */
void ehca_source_signal(EhcaEq *eq);
/* Likewise, but ignore faults; for an interrupt that a fault has delayed. */
void ehca_source_interrupt(EhcaEq *eq);

EhcaSourceState ehca_source_state(const EhcaEq *eq);
void ehca_source_trace(const EhcaEq *eq);

#endif
