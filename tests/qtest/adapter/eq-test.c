/*
 * eHCA qtests: event queues and their interrupts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

#define EQES_PER_PAGE (HCA_PAGE_SIZE / HCA_EQE_SIZE)
#define MAX_ENTRIES 524288

EHCA_TEST(eq, alloc_registers, UNOPENED)
{
    /* ehca_probe() asks for 2 entries per CQ and 4 per QP: up to 393210. */
    static const uint32_t sizes[] = { 1, 512, 513, 393210, MAX_ENTRIES };
    static const uint64_t types[] = { HCA_ALLOC_EQ, HCA_ALLOC_NEQ };

    for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(types); i++) {
        uint32_t size = sizes[i / 2];

        assert_ok(hca_call(f->fw, H_ALLOC_RESOURCE, types[i % 2], size));
        g_assert_cmpuint(HCA_OUT(f->fw, 7), >=, size);
        g_assert_cmpuint(HCA_OUT(f->fw, 7), <=,
                         HCA_OUT(f->fw, 8) * EQES_PER_PAGE);
        g_assert_cmpuint(HCA_OUT(f->fw, 8), <=, size / EQES_PER_PAGE + 1);
        route_irq(f, HCA_OUT(f->fw, 9));
        assert_ok(hca_h_free(f->fw, HCA_OUT(f->fw, 4), false));
    }
    assert_no_resources(f);
}

EHCA_TEST(eq, alloc_refusals, UNOPENED)
{
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_EQ, 0),
                   H_PARAMETER);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_NEQ, 0),
                   H_PARAMETER);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_EQ,
                               MAX_ENTRIES + 1), H_PARAMETER);
    assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_EQ,
                               0x100000001), H_PARAMETER);
}

EHCA_TEST(eq, interrupt_sources_come_back, UNOPENED)
{
    HcaEq first, eq;
    uint32_t irq;

    assert_ok(hca_create_eq(f->hca, &first, false, 1));
    assert_ok(hca_create_eq(f->hca, &eq, false, 1));
    g_assert_cmpuint(eq.irq, !=, first.irq);

    irq = eq.irq;
    assert_ok(hca_destroy_eq(f->hca, &eq));
    assert_ok(hca_create_eq(f->hca, &eq, true, 1));
    g_assert_cmpuint(eq.irq, ==, irq);
}

/* Check that each event adds one entry, in its slot, with its lap's toggle. */
static void run_laps(Fixture *f, HcaEq *eq, const char *const events[3],
                     const uint8_t codes[3], const char *subject)
{
    g_assert_cmpuint(eq->ring.pages.count, ==, 2);
    for (unsigned i = 0; eq->ring.laps < 2 || eq->ring.next < 2; i++) {
        HcaEvent event;

        inject(f, events[i % 3], subject, 1);
        g_assert_true(hca_poll_eq(eq, &event));
        g_assert_cmphex(event.code, ==, codes[i % 3]);
        g_assert_false(hca_poll_eq(eq, &event));
    }
    assert_gaps_untouched(&eq->ring.pages);
}

EHCA_TEST(eq, ring_laps, UNOPENED)
{
    static const char *const events[] = { "port-event", "eq-error",
                                          "trace-stopped" };
    static const uint8_t codes[] = { 0x0a, 0x0c, 0x13 };
    HcaEq eq;

    assert_ok(hca_create_eq(f->hca, &eq, false, EQES_PER_PAGE + 1));
    run_laps(f, &eq, events, codes, NULL);
}

EHCA_TEST(eq, neq_ring_laps, OPENED)
{
    static const char *const events[] = { "port-down", "port-changed",
                                          "client-reregister" };
    static const uint8_t codes[] = { 0x30, 0x31, 0x34 };

    run_laps(f, &f->hca->neq, events, codes, "port");
}

/*
 * The guest never tells the adapter which entries it has read, so every entry
 * pulses the interrupt.
 */
EHCA_TEST(eq, interrupt_for_every_entry, OPENED)
{
    for (unsigned i = 0; i < 3; i++) {
        inject(f, "port-event", NULL, 0);
        g_assert_false(take_irq(f, f->hca->neq.irq));
        g_assert_true(take_irq(f, f->hca->eq.irq));
        g_assert_false(take_irq(f, f->hca->eq.irq));

        inject(f, "port-changed", "port", 1);
        g_assert_false(take_irq(f, f->hca->eq.irq));
        g_assert_true(take_irq(f, f->hca->neq.irq));
    }
}

/* Users' tests call take_irq() by its released name. */
EHCA_TEST(eq, irq_fired_takes_the_interrupt, OPENED)
{
    inject(f, "port-event", NULL, 0);
    g_assert_true(irq_fired(f, f->hca->eq.irq));
    g_assert_false(irq_fired(f, f->hca->eq.irq));
}

EHCA_TEST(eq, interrupt_waits_until_routed, UNOPENED)
{
    HcaEq eq;

    assert_ok(hca_create_eq(f->hca, &eq, false, 1));
    inject(f, "port-event", NULL, 0);
    g_assert_false(take_irq(f, eq.irq));
    route_irq(f, eq.irq);
    g_assert_cmphex(expect_event(f, &eq).code, ==, 0x0a);
}

EHCA_TEST(eq, cq_reports_to_its_own_eq, OPENED)
{
    HcaEq second;
    HcaCq cq;

    assert_ok(hca_create_eq(f->hca, &second, false, 1));
    route_irq(f, second.irq);
    assert_ok(hca_alloc_cq(f->hca, &cq, &second, 1));
    assert_ok(hca_register_ring(f->hca, cq.handle, HCA_PAGES_MAIN, &cq.ring,
                                true));

    inject(f, "completion", "cq", cq.handle & 0xffff);
    g_assert_cmpuint(expect_event(f, &second).token, ==, cq.token);
    assert_no_event(f, &f->hca->eq);

    inject(f, "eq-error", NULL, 0);
    g_assert_cmphex(expect_event(f, &f->hca->eq).code, ==, 0x0c);
    assert_no_event(f, &second);
}

EHCA_TEST(eq, query_int_state, OPENED)
{
    assert_ok(hca_h_query_int_state(f->fw, f->hca->eq.irq));
    assert_ok(hca_h_query_int_state(f->fw, f->hca->neq.irq));

    /* ehca_process_eq() asks before it reads the EQ, and spins on H_BUSY. */
    inject(f, "port-event", NULL, 0);
    assert_ok(hca_h_query_int_state(f->fw, f->hca->eq.irq));

    assert_refused(f, hca_h_query_int_state(f->fw, 0), H_PARAMETER);
    assert_refused(f, hca_h_query_int_state(f->fw, UINT32_MAX), H_PARAMETER);
}

EHCA_TEST(eq, reset_events, OPENED)
{
    /* An entry written just before H_RESET_EVENTS keeps its interrupt. */
    inject(f, "port-changed", "port", 1);
    assert_ok(hca_h_reset_events(f->fw, f->hca->neq.handle));
    g_assert_cmphex(expect_event(f, &f->hca->neq).code, ==, HCA_EV_PORT_CONFIG);

    assert_refused(f, hca_h_reset_events(f->fw, f->hca->eq.handle), H_RH_PARM);
    assert_refused(f, hca_h_reset_events(f->fw, 0), H_RH_PARM);
}
