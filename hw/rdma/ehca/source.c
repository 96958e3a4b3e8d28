/*
 * The interrupt source of an EQ
 *
 * The guest never tells the adapter how far it has read an EQ (ehca_poll_eq),
 * so the interrupt cannot be a level.  With events=pulse it is one pulse for
 * each entry, and the source has no state.
 *
 * All of events=latched is inferred, from the two hcalls that would otherwise
 * have no purpose: ehca_process_eq polls H_QUERY_INT_STATE before it reads an
 * EQ, and ehca_tasklet_neq ends with H_RESET_EVENTS.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "source.h"
#include "spapr.h"
#include "table.h"
#include "trace.h"

/* How long an NEQ may hold an interrupt back before its driver is reported */
#define OVERDUE_SECONDS 5

static bool ehca_source_latches(const EhcaEq *eq)
{
    return eq->adapter->events == EHCA_EVENT_MODE_LATCHED;
}

bool ehca_eq_is_busy(const EhcaEq *eq)
{
    return ehca_source_latches(eq) && (eq->transit.count || eq->late_fault);
}

EhcaSourceState ehca_source_state(const EhcaEq *eq)
{
    return ehca_eq_is_busy(eq) ? EHCA_SOURCE_STATE_BUSY :
           eq->held ? EHCA_SOURCE_STATE_HELD :
           eq->latched ? EHCA_SOURCE_STATE_LATCHED : EHCA_SOURCE_STATE_IDLE;
}

void ehca_source_trace(const EhcaEq *eq)
{
    if (ehca_source_latches(eq)) {
        trace_ehca_source_state(eq->adapter->index, eq->res.number, eq->irq,
                                EhcaSourceState_str(ehca_source_state(eq)));
    }
}

static void ehca_source_overdue(void *opaque)
{
    EhcaEq *eq = opaque;

    ehca_guest_error_about(eq->adapter, EHCA_RULE_NOT_REARMED, &eq->res,
                           "NEQ %u has held an interrupt back for %d s, since "
                           "no H_RESET_EVENTS with a mask other than 0 has "
                           "followed its last one",
                           eq->res.number, OVERDUE_SECONDS);
}

void ehca_source_init(EhcaEq *eq)
{
    timer_init_ns(&eq->overdue, QEMU_CLOCK_VIRTUAL, ehca_source_overdue, eq);
}

void ehca_source_destroy(EhcaEq *eq)
{
    timer_del(&eq->overdue);
    ehca_irq_free(eq->irq);
}

void ehca_source_interrupt(EhcaEq *eq)
{
    if (!eq->latched) {
        eq->latched = eq->notification && ehca_source_latches(eq);
        ehca_irq_pulse(eq->irq);
    } else if (!eq->held) {
        eq->held = true;
        timer_mod(&eq->overdue, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                                OVERDUE_SECONDS * NANOSECONDS_PER_SECOND);
    }
    ehca_source_trace(eq);
}

void ehca_source_signal(EhcaEq *eq)
{
    if (eq->latched || ehca_hook_irq(eq->adapter, eq)) {
        ehca_source_interrupt(eq);
    } else {
        ehca_source_trace(eq);
    }
}

void ehca_eq_rearm(EhcaState *s, const EhcaEq *neq)
{
    EhcaEq *eq = ehca_writable(s, &neq->res);
    bool held = eq->held;

    if (!eq->latched) {
        return;
    }
    eq->latched = eq->held = false;
    timer_del(&eq->overdue);
    ehca_source_trace(eq);
    if (held) {
        ehca_source_signal(eq);
    }
}
