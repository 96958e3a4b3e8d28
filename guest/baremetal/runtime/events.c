/*
 * Bare-metal runtime: waiting for completions, asleep until their interrupts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"

/* Tokens count up, and far fewer than 64 are in use at a time. */
#define TOKEN_BIT(token) (UINT64_C(1) << (token) % 64)

/* Sleep until the EQ interrupts, and note which CQs have an event. */
static bool events_await(Adapter *adapter, uint64_t deadline)
{
    HcaEvent event;

    if (!irq_wait(&adapter->eq_irq, deadline)) {
        return false;
    }
    while (hca_poll_eq(&adapter->hca.eq, &event)) {
        if (!event.completion) {
            fail("the adapter reported event 0x%02x", event.code);
        }
        adapter->announced |= TOKEN_BIT(event.token);
    }
    return true;
}

HcaCompletion await_completion(Adapter *adapter, HcaCq *cq, const char *what)
{
    uint64_t deadline = new_deadline();
    HcaCompletion wc;

    while (!(adapter->announced & TOKEN_BIT(cq->token))) {
        if (!events_await(adapter, deadline)) {
            fail("a %s %s within %u s", what,
                 hca_poll_cq(cq, &wc) ? "completed, but no interrupt came" :
                 "did not complete", TIMEOUT_SECONDS);
        }
    }
    adapter->announced &= ~TOKEN_BIT(cq->token);
    hca_ack_cq_event(cq);

    if (!hca_poll_cq(cq, &wc)) {
        fail("the event for a %s came before its completion", what);
    }
    if (wc.status != HCA_WC_OK) {
        fail("a %s ended with status 0x%08x", what, wc.status);
    }
    return wc;
}

bool next_completion(Adapter *adapter, HcaCq *cq, HcaCompletion *wc,
                     uint64_t deadline)
{
    while (!hca_poll_cq(cq, wc)) {
        adapter->announced &= ~TOKEN_BIT(cq->token);
        hca_ack_cq_event(cq);
        hca_arm_cq(cq, HCA_ARM_NEXT);
        if (hca_poll_cq(cq, wc)) {
            break;
        }
        if (!events_await(adapter, deadline)) {
            return false;
        }
    }
    return true;
}
