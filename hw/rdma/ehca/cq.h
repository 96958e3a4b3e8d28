/*
 * Completion queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_CQ_H
#define HW_RDMA_EHCA_CQ_H

#include "state.h"

/* Set up what a new or loaded CQ has besides its saved fields. */
void ehca_cq_init(EhcaCq *cq);
void ehca_cq_release(EhcaState *s, EhcaResource *res);
void ehca_complete(IbQp *ib, const IbCompletion *done);
void ehca_cq_notify(EhcaState *s, EhcaCq *cq, bool solicited);
void ehca_cq_credit(EhcaState *s, EhcaCq *cq, uint32_t count);
void ehca_cq_clear_pending(EhcaState *s, EhcaCq *cq);
/* Inject @event; an error event also fails the CQ. */
void ehca_cq_inject(EhcaState *s, EhcaCq *cq, EhcaEvent event);

#endif
