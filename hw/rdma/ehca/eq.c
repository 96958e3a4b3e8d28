/*
 * Event queues, and the events that go into them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "dma.h"
#include "eq.h"
#include "ring.h"
#include "source.h"
#include "spapr.h"
#include "table.h"
#include "trace.h"

/*
 * With events=latched, the delay before an entry is written to its EQ, counted
 * from the write of the one before it.  It is longer than the time from an
 * interrupt to the first H_QUERY_INT_STATE, but shorter than the 100 calls that
 * ehca_process_eq allows.
 */
#define TRANSIT_NS (50 * SCALE_US)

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

/* The number of the CQ, QP or port that @eqe, which holds @event, is about */
static uint32_t ehca_eqe_subject(EhcaEvent event, uint64_t eqe)
{
    return events[event].subject == EHCA_SUBJECT_CQ ||
           events[event].subject == EHCA_SUBJECT_QP ?
           FIELD_EX64(eqe, EQE, NUMBER) : FIELD_EX64(eqe, NEQE, PORT);
}

/* The model cannot see an overrun, since the guest gives no entries back. */
static void ehca_eq_write(EhcaEq *eq, uint64_t eqe)
{
    EhcaState *s = eq->adapter;
    EhcaEvent event = ehca_event_of(eqe);
    uint32_t subject = ehca_eqe_subject(event, eqe);

    eqe = FIELD_DP64(eqe, EQE, TOGGLE, eq->ring.toggle);
    trace_ehca_event(s->index, EhcaEvent_str(event), subject, eq->res.number,
                     eq->ring.head, eqe);
    ehca_hook_event(eq, EhcaEvent_str(event), subject, eqe);

    /*
     * The CQE or data that the event announces must be visible before the EQE.
     */
    smp_wmb();
    if (!ehca_dma_store(ehca_ring_address(&eq->ring, 0), eqe)) {
        ehca_guest_error(s, EHCA_RULE_ADDRESS,
                         "a page of EQ %u is no longer in RAM", eq->res.number);
    }
    ehca_ring_advance(&eq->ring, 1);
    ehca_source_signal(eq);
}

static void ehca_eq_start_transit(EhcaTransit *transit)
{
    timer_mod(&transit->timer,
              qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + TRANSIT_NS);
}

static void ehca_eq_entry_arrives(void *opaque)
{
    EhcaEq *eq = opaque;
    EhcaTransit *transit = &eq->transit;
    uint64_t eqe = transit->entries[0];

    transit->count--;
    memmove(transit->entries, transit->entries + 1,
            transit->count * sizeof(eqe));
    if (transit->count) {
        ehca_eq_start_transit(transit);
    } else {
        timer_del(&transit->timer);
    }
    ehca_eq_write(eq, eqe);
}

void ehca_eq_init(EhcaState *s, EhcaEq *eq)
{
    eq->adapter = s;
    timer_init_ns(&eq->transit.timer, QEMU_CLOCK_VIRTUAL, ehca_eq_entry_arrives,
                  eq);
    ehca_source_init(eq);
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
    ehca_eq_init(s, eq);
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

    timer_del(&eq->transit.timer);
    ehca_source_destroy(eq);
    ehca_pages_release(s, &eq->ring.pages);
}

void ehca_eq_drain(EhcaState *s, uint32_t number)
{
    EhcaEq *eq = ehca_find(s, EHCA_EQ, number);

    while (eq->transit.count) {
        ehca_eq_entry_arrives(eq);
    }
}

static void ehca_eq_post(EhcaEq *eq, EhcaEvent event, uint64_t eqe)
{
    EhcaTransit *transit = &eq->transit;

    eqe = FIELD_DP64(eqe, EQE, COMPLETION, event == EHCA_EVENT_COMPLETION);
    eqe = FIELD_DP64(eqe, EQE, IDENTIFIER, events[event].code);
    if (eq->adapter->events == EHCA_EVENT_MODE_PULSE) {
        ehca_eq_write(eq, eqe);
        return;
    }
    if (transit->count == EHCA_MAX_IN_TRANSIT) {
        ehca_eq_entry_arrives(eq);
    }
    transit->entries[transit->count++] = eqe;
    if (transit->count == 1) {
        ehca_eq_start_transit(transit);
        ehca_source_trace(eq);
    }
}

static void ehca_eq_post_affiliated(EhcaState *s, uint32_t eq, EhcaEvent event,
                                    const EhcaResource *res, uint32_t token)
{
    uint64_t eqe = FIELD_DP64(0, EQE, NUMBER, res->number);

    ehca_eq_post(ehca_find(s, EHCA_EQ, eq), event,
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
        ehca_eq_post(oldest, event,
                     FIELD_DP64(eqe, NEQE, DETAIL, events[event].detail));
    }
    return oldest;
}
