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
/*
 * Whether the model can carry @qp's traffic.  If not, log as unimplemented that
 * @dropped is dropped.  Programs write the slots of a low-latency QP by
 * themselves, so the driver does not show their format.
 */
bool ehca_qp_require_slots(const EhcaQp *qp, const char *dropped);

extern const IbHcaOps ehca_hca_ops;

#endif
