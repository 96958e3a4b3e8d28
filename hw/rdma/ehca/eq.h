/*
 * Event queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_EQ_H
#define HW_RDMA_EHCA_EQ_H

#include "state.h"

typedef enum EhcaSubject {
    EHCA_SUBJECT_ADAPTER,
    EHCA_SUBJECT_PORT,
    EHCA_SUBJECT_CQ,
    EHCA_SUBJECT_QP,
} EhcaSubject;

/* Set up what a new or loaded EQ has besides its saved fields. */
void ehca_eq_init(EhcaState *s, EhcaEq *eq);
void ehca_eq_release(EhcaState *s, EhcaResource *res);
/* Let all entries that are on their way to EQ @number arrive now. */
void ehca_eq_drain(EhcaState *s, uint32_t number);

/* The event in @eqe, or EHCA_EVENT__MAX if it holds none */
EhcaEvent ehca_event_of(uint64_t eqe);
EhcaSubject ehca_event_subject(EhcaEvent event);

void ehca_cq_event(EhcaState *s, const EhcaCq *cq, EhcaEvent event);
void ehca_qp_event(EhcaState *s, const EhcaQp *qp, EhcaEvent event);
/*
 * Post an event of a port, or of the adapter if @port is 0; false if the guest
 * has no queue for it.
 */
bool ehca_adapter_event(EhcaState *s, uint8_t port, EhcaEvent event);

#endif
