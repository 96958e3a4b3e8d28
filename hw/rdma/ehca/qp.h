/*
 * Queue pairs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_QP_H
#define HW_RDMA_EHCA_QP_H

#include "state.h"

void ehca_qp_count_references(EhcaState *s, const EhcaQp *qp);
void ehca_qp_release(EhcaState *s, EhcaResource *res);
/* Inject @event; an error event also fails the QP. */
void ehca_qp_inject(EhcaState *s, EhcaQp *qp, EhcaEvent event);

extern const IbHcaOps ehca_hca_ops;

#endif
