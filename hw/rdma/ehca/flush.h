/*
 * Waking a consumer for the driver's software flush
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_FLUSH_H
#define HW_RDMA_EHCA_FLUSH_H

#include "state.h"

/* IbHcaOps */
bool ehca_flushes_oldest(IbQp *ib, IbQueue queue, IbWcStatus cause);
void ehca_flush_run(IbQp *ib);

/* @qp has entered ERR or SQE; the arguments are IbHcaOps.failed()'s. */
void ehca_flush_failed(EhcaQp *qp, IbWcStatus cause, IbQueue failed_queue);
/* The guest has posted to @wq of @qp, which is in ERR or SQE. */
void ehca_flush_posted(EhcaQp *qp, EhcaWq *wq);
/* The guest has given entries back to @cq, or has armed it. */
void ehca_flush_credited(EhcaState *s, EhcaCq *cq);
void ehca_flush_armed(EhcaState *s, EhcaCq *cq);
/* @qp is reset, recovered from SQE or freed. */
void ehca_flush_cancel(EhcaQp *qp);

/* NULL, or what is wrong with this part of a loaded QP */
const char *ehca_flush_flaw(const EhcaQp *qp);
/* Put the queues of the loaded and checked QPs on their CQs' lists. */
void ehca_flush_loaded(EhcaState *s);

#endif
