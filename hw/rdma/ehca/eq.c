/*
 * Event queues, and the events that go into them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "dma.h"
#include "eq.h"
#include "ring.h"
#include "spapr.h"
#include "table.h"
#include "trace.h"

/* An event for which the table names no subject is the adapter's. */
QEMU_BUILD_BUG_ON(EHCA_SUBJECT_ADAPTER != 0);

static const struct {
    uint8_t code;
    EhcaSubject subject;
    uint8_t detail;
} events[EHCA_EVENT__MAX] = {
    [EHCA_EVENT_COMPLETION] = { 0, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_PATH_MIGRATED] = { EHCA_EQE_PATH_MIGRATED, EHCA_SUBJECT_QP },
    [EHCA_EVENT_COMM_ESTABLISHED] = {
        EHCA_EQE_COMM_ESTABLISHED, EHCA_SUBJECT_QP
    },
    [EHCA_EVENT_SQ_DRAINED] = { EHCA_EQE_SQ_DRAINED, EHCA_SUBJECT_QP },
    [EHCA_EVENT_QP_ERROR] = { EHCA_EQE_QP_ERROR, EHCA_SUBJECT_QP },
    [EHCA_EVENT_QP_ERROR2] = { EHCA_EQE_QP_ERROR2, EHCA_SUBJECT_QP },
    [EHCA_EVENT_CQ_ERROR] = { EHCA_EQE_CQ_ERROR, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_CQ_ERROR2] = { EHCA_EQE_CQ_ERROR2, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_MR_TABLE_ERROR] = { EHCA_EQE_MR_TABLE_ERROR },
    [EHCA_EVENT_PORT_EVENT] = { EHCA_EQE_PORT_EVENT },
    [EHCA_EVENT_MR_ACCESS_ERROR] = { EHCA_EQE_MR_ACCESS_ERROR },
    [EHCA_EVENT_EQ_ERROR] = { EHCA_EQE_EQ_ERROR },
    [EHCA_EVENT_KEY_MISMATCH] = { EHCA_EQE_KEY_MISMATCH },
    [EHCA_EVENT_SAMPLING_COMPLETE] = { EHCA_EQE_SAMPLING_COMPLETE },
    [EHCA_EVENT_UNAFFILIATED_ACCESS_ERROR] = { EHCA_EQE_UNAFFILIATED_ACCESS },
    [EHCA_EVENT_PATH_MIGRATION] = { EHCA_EQE_PATH_MIGRATION },
    [EHCA_EVENT_TRACE_STOPPED] = { EHCA_EQE_TRACE_STOPPED },
    [EHCA_EVENT_FIRST_ERROR_CAPTURE] = { EHCA_EQE_FIRST_ERROR_CAPTURE },
    [EHCA_EVENT_SRQ_LIMIT] = { EHCA_EQE_SRQ_LIMIT, EHCA_SUBJECT_QP },
    [EHCA_EVENT_PORT_ACTIVE] = {
        EHCA_NEQE_PORT_AVAILABILITY, EHCA_SUBJECT_PORT, EHCA_NEQE_DETAIL_SET
    },
    [EHCA_EVENT_PORT_DOWN] = { EHCA_NEQE_PORT_AVAILABILITY, EHCA_SUBJECT_PORT },
    [EHCA_EVENT_PORT_DISRUPTED] = {
        EHCA_NEQE_PORT_CONFIGURATION, EHCA_SUBJECT_PORT, EHCA_NEQE_DETAIL_SET
    },
    [EHCA_EVENT_PORT_CHANGED] = {
        EHCA_NEQE_PORT_CONFIGURATION, EHCA_SUBJECT_PORT
    },
    [EHCA_EVENT_ADAPTER_MALFUNCTION] = { EHCA_NEQE_MALFUNCTION },
    [EHCA_EVENT_ADAPTER_TRACE_STOPPED] = { EHCA_NEQE_TRACE_STOPPED },
    [EHCA_EVENT_CLIENT_REREGISTER] = {
        EHCA_NEQE_UTIL, EHCA_SUBJECT_PORT, EHCA_NEQE_DETAIL_SET
    },
};

EhcaSubject ehca_event_subject(EhcaEvent event)
{
    return events[event].subject;
}

EhcaEvent ehca_event_of(uint64_t eqe)
{
    if (FIELD_EX64(eqe, EQE, COMPLETION)) {
        return EHCA_EVENT_COMPLETION;
    }
    for (EhcaEvent i = 0; i < EHCA_EVENT__MAX; i++) {
        if (i != EHCA_EVENT_COMPLETION &&
            events[i].code == FIELD_EX64(eqe, EQE, IDENTIFIER) &&
            (events[i].subject != EHCA_SUBJECT_PORT ||
             events[i].detail == FIELD_EX64(eqe, NEQE, DETAIL))) {
            return i;
        }
    }
    return EHCA_EVENT__MAX;
}

const EhcaEq *ehca_eq_new(EhcaState *s, bool notification, uint32_t entries)
{
    uint32_t irq;
    EhcaEq *eq;

    if (!ehca_irq_alloc(&irq)) {
        return NULL;
    }
    eq = ehca_table_add(s, EHCA_EQ);
    eq->notification = notification;
    eq->irq = irq;
    ehca_ring_init(&eq->ring, EHCA_EQE_SIZE, entries * EHCA_EQE_SIZE, false);
    return eq;
}

const EhcaEq *ehca_eq_of_irq(const EhcaState *s, uint64_t irq)
{
    const EhcaEq *eq;

    EHCA_FOREACH(eq, s, EHCA_EQ) {
        if (eq->irq == irq) {
            break;
        }
    }
    return eq;
}

void ehca_eq_release(EhcaState *s, EhcaResource *res)
{
    EhcaEq *eq = container_of(res, EhcaEq, res);

    ehca_irq_free(eq->irq);
    ehca_pages_release(s, &eq->ring.pages);
}

/*
 * The guest never tells the adapter how far it has read an EQ (ehca_poll_eq).
 * So the model cannot see an overrun, and the interrupt cannot be a level: it
 * is one pulse for each entry.
 */
static void ehca_eq_post(EhcaState *s, EhcaEq *eq, EhcaEvent event,
                         uint32_t subject, uint64_t eqe)
{
    eqe = FIELD_DP64(eqe, EQE, TOGGLE, eq->ring.toggle);
    eqe = FIELD_DP64(eqe, EQE, COMPLETION, event == EHCA_EVENT_COMPLETION);
    eqe = FIELD_DP64(eqe, EQE, IDENTIFIER, events[event].code);
    trace_ehca_event(s->index, EhcaEvent_str(event), subject, eq->res.number,
                     eq->ring.head, eqe);
    ehca_hook_history(s, "event", EhcaEvent_str(event),
                     subject, eqe, NULL);

    /*
     * The CQE or data that the event announces must be visible before the EQE.
     */
    smp_wmb();
    if (!ehca_dma_store(ehca_ring_address(&eq->ring, 0), eqe)) {
        ehca_guest_error(s, EHCA_RULE_ADDRESS,
                         "a page of EQ %u is no longer in RAM", eq->res.number);
    }
    ehca_ring_advance(&eq->ring, 1);
    if (ehca_hook_irq(s, eq)) {
        ehca_irq_pulse(eq->irq);
    }
}

static void ehca_eq_post_affiliated(EhcaState *s, uint32_t eq, EhcaEvent event,
                                    const EhcaResource *res, uint32_t token)
{
    uint64_t eqe = FIELD_DP64(0, EQE, NUMBER, res->number);

    ehca_eq_post(s, ehca_find(s, EHCA_EQ, eq), event, res->number,
                 FIELD_DP64(eqe, EQE, TOKEN, token));
}

void ehca_cq_event(EhcaState *s, const EhcaCq *cq, EhcaEvent event)
{
    ehca_eq_post_affiliated(s, cq->eq, event, &cq->res, cq->token);
}

void ehca_qp_event(EhcaState *s, const EhcaQp *qp, EhcaEvent event)
{
    ehca_eq_post_affiliated(s, qp->eq, event, &qp->res, qp->token);
}

bool ehca_adapter_event(EhcaState *s, uint8_t port, EhcaEvent event)
{
    bool notification = events[event].code >= EHCA_NEQE_FIRST;
    uint64_t eqe = FIELD_DP64(0, NEQE, PORT, port);
    EhcaEq *eq, *oldest = NULL;

    /*
     * The oldest EQ has the lowest handle, since handles hold a serial number.
     */
    EHCA_FOREACH(eq, s, EHCA_EQ) {
        if (eq->notification == notification &&
            ehca_pages_registered(&eq->ring.pages) &&
            (!oldest || eq->res.handle < oldest->res.handle)) {
            oldest = eq;
        }
    }
    if (oldest) {
        ehca_eq_post(s, oldest, event, port,
                     FIELD_DP64(eqe, NEQE, DETAIL, events[event].detail));
    }
    return oldest;
}
