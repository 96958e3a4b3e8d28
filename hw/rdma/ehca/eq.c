/*
 * Event queues, and the events that go into them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"
#include "trace.h"

#define FIRST_NOTIFICATION 0x30

static const struct {
    uint8_t code;
    EhcaSubject subject;
    uint8_t detail;
} events[EHCA_EVENT__MAX] = {
    [EHCA_EVENT_COMPLETION] = { 0, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_PATH_MIGRATED] = { 0x02, EHCA_SUBJECT_QP },
    [EHCA_EVENT_COMM_ESTABLISHED] = { 0x03, EHCA_SUBJECT_QP },
    [EHCA_EVENT_SQ_DRAINED] = { 0x04, EHCA_SUBJECT_QP },
    [EHCA_EVENT_QP_ERROR] = { 0x05, EHCA_SUBJECT_QP },
    [EHCA_EVENT_QP_ERROR2] = { 0x06, EHCA_SUBJECT_QP },
    [EHCA_EVENT_CQ_ERROR] = { 0x07, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_CQ_ERROR2] = { 0x08, EHCA_SUBJECT_CQ },
    [EHCA_EVENT_MR_TABLE_ERROR] = { 0x09 },
    [EHCA_EVENT_PORT_EVENT] = { 0x0a },
    [EHCA_EVENT_MR_ACCESS_ERROR] = { 0x0b },
    [EHCA_EVENT_EQ_ERROR] = { 0x0c },
    [EHCA_EVENT_KEY_MISMATCH] = { 0x0d },
    [EHCA_EVENT_SAMPLING_COMPLETE] = { 0x10 },
    [EHCA_EVENT_UNAFFILIATED_ACCESS_ERROR] = { 0x11 },
    [EHCA_EVENT_PATH_MIGRATION] = { 0x12 },
    [EHCA_EVENT_TRACE_STOPPED] = { 0x13 },
    [EHCA_EVENT_FIRST_ERROR_CAPTURE] = { 0x14 },
    [EHCA_EVENT_SRQ_LIMIT] = { 0x15, EHCA_SUBJECT_QP },
    [EHCA_EVENT_PORT_ACTIVE] = { 0x30, EHCA_SUBJECT_PORT, 0x80 },
    [EHCA_EVENT_PORT_DOWN] = { 0x30, EHCA_SUBJECT_PORT },
    [EHCA_EVENT_PORT_DISRUPTED] = { 0x31, EHCA_SUBJECT_PORT, 0x80 },
    [EHCA_EVENT_PORT_CHANGED] = { 0x31, EHCA_SUBJECT_PORT },
    [EHCA_EVENT_ADAPTER_MALFUNCTION] = { 0x32 },
    [EHCA_EVENT_ADAPTER_TRACE_STOPPED] = { 0x33 },
    [EHCA_EVENT_CLIENT_REREGISTER] = { 0x34, EHCA_SUBJECT_PORT, 0x80 },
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
    for (EhcaEvent i = EHCA_EVENT_COMPLETION + 1; i < EHCA_EVENT__MAX; i++) {
        if (events[i].code == FIELD_EX64(eqe, EQE, IDENTIFIER) &&
            (events[i].subject != EHCA_SUBJECT_PORT ||
             events[i].detail == FIELD_EX64(eqe, NEQE, DETAIL))) {
            return i;
        }
    }
    return EHCA_EVENT__MAX;
}

EhcaEq *ehca_eq_new(EhcaState *s, bool notification, uint32_t entries)
{
    uint32_t irq;
    EhcaEq *eq;

    if (!ehca_irq_alloc(&irq)) {
        return NULL;
    }
    eq = ehca_resource_new(s, EHCA_EQ);
    eq->notification = notification;
    eq->irq = irq;
    ehca_ring_init(&eq->ring, EHCA_EQE_SIZE, entries * EHCA_EQE_SIZE, false);
    return eq;
}

void ehca_eq_release(EhcaState *s, EhcaResource *res)
{
    EhcaEq *eq = container_of(res, EhcaEq, res);

    ehca_irq_free(eq->irq);
    ehca_ring_release(s, &eq->ring);
}

/*
 * The guest never says how far it has read.  So an overrun cannot be seen,
 * and the interrupt cannot be a level: it is one pulse for each entry.
 */
static void post(EhcaState *s, EhcaEq *eq, EhcaEvent event, uint32_t subject,
                 uint64_t eqe)
{
    eqe = FIELD_DP64(eqe, EQE, TOGGLE, eq->ring.toggle);
    eqe = FIELD_DP64(eqe, EQE, COMPLETION, event == EHCA_EVENT_COMPLETION);
    eqe = FIELD_DP64(eqe, EQE, IDENTIFIER, events[event].code);
    trace_ehca_event(s->index, EhcaEvent_str(event), subject, eq->res.number,
                     eq->ring.head, eqe);
    ehca_history_add(s, EHCA_OPERATION_KIND_EVENT, EhcaEvent_str(event),
                     subject, eqe, NULL);

    /* What the event tells of must be visible before it is. */
    smp_wmb();
    if (!ehca_dma_store(ehca_ring_address(&eq->ring, 0), eqe)) {
        ehca_guest_error(s, EHCA_RULE_ADDRESS, "a page of EQ %u is gone",
                         eq->res.number);
    }
    ehca_ring_advance(&eq->ring, 1);
    if (!s->faults.count || !ehca_fault_holds_irq(s, eq)) {
        ehca_irq_pulse(eq->irq);
    }
}

static void post_affiliated(EhcaState *s, uint32_t eq, EhcaEvent event,
                            const EhcaResource *res, uint32_t token)
{
    uint64_t eqe = FIELD_DP64(0, EQE, NUMBER, res->number);

    post(s, ehca_find(s, EHCA_EQ, eq), event, res->number,
         FIELD_DP64(eqe, EQE, TOKEN, token));
}

void ehca_cq_event(EhcaState *s, const EhcaCq *cq, EhcaEvent event)
{
    post_affiliated(s, cq->eq, event, &cq->res, cq->token);
}

void ehca_qp_event(EhcaState *s, const EhcaQp *qp, EhcaEvent event)
{
    post_affiliated(s, qp->eq, event, &qp->res, qp->token);
}

bool ehca_adapter_event(EhcaState *s, uint8_t port, EhcaEvent event)
{
    bool notification = events[event].code >= FIRST_NOTIFICATION;
    uint64_t eqe = FIELD_DP64(0, NEQE, PORT, port);
    EhcaEq *eq, *oldest = NULL;

    /* Handles of one kind grow with their serial numbers. */
    EHCA_FOREACH(eq, s, EHCA_EQ) {
        if (eq->notification == notification &&
            ehca_pages_complete(&eq->ring.pages) &&
            (!oldest || eq->res.handle < oldest->res.handle)) {
            oldest = eq;
        }
    }
    if (oldest) {
        post(s, oldest, event, port,
             FIELD_DP64(eqe, NEQE, DETAIL, events[event].detail));
    }
    return oldest;
}
