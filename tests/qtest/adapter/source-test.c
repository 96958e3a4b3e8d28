/*
 * eHCA qtests: the state of interrupt sources, with events=latched
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "faults.h"
#include "tracing.h"

#define LATCHED "-device ehca,events=latched"
#define TRANSIT (50 * SCALE_US)

static void assert_source(Fixture *f, const HcaEq *eq, const char *state)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ehca-eqs'}");
    const QListEntry *entry = qlist_first(qdict_get_qlist(reply, "return"));
    QDict *info;

    do {
        info = qobject_to(QDict, qlist_entry_obj(entry));
        entry = qlist_next(entry);
    } while (qdict_get_int(info, "irq") != eq->irq);
    g_assert_cmpstr(qdict_get_try_str(info, "source"), ==, state);
    assert_status(hca_h_query_int_state(f->fw, eq->irq),
                  g_strcmp0(state, "busy") ? H_SUCCESS : H_BUSY);
}

static void notify(Fixture *f)
{
    inject(f, "port-changed", "port", 1);
    step_clock(f, TRANSIT);
}

/* Take the NEQ's next entry, which must have come without an interrupt. */
static void expect_silent_entry(Fixture *f)
{
    HcaEvent event;

    g_assert_true(hca_poll_eq(&f->hca->neq, &event));
    assert_no_event(f, &f->hca->neq);
}

EHCA_TEST(source, pulse_has_no_state, OPENED)
{
    for (int i = 0; i < 2; i++) {
        inject(f, "port-changed", "port", 1);
        assert_source(f, &f->hca->neq, NULL);
        expect_event(f, &f->hca->neq);
    }
    settle(f);
}

/* The first interrupt comes while the second entry is on its way. */
EHCA_TEST_WITH(source, busy, PORTS_UP, LATCHED)
{
    HcaEq *eq = &f->hca->eq;
    Endpoint a, b;

    open_pair(f, &a, &b);
    hca_arm_cq(&a.send_cq, HCA_ARM_NEXT);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    assert_source(f, eq, "idle");
    transfer(&a, &b, 1, 8);
    step_clock(f, TRANSIT - 1);
    assert_source(f, eq, "busy");
    assert_no_event(f, eq);

    machine_migrate(f);
    step_clock(f, 1);
    g_assert_cmpuint(expect_event(f, eq).token, ==, b.recv_cq.token);
    assert_source(f, eq, "busy");

    /* An entry that is written but not read does not keep the source busy. */
    step_clock(f, TRANSIT);
    assert_source(f, eq, "idle");
    g_assert_cmpuint(expect_event(f, eq).token, ==, a.send_cq.token);
}

EHCA_TEST_WITH(source, busy_with_a_late_interrupt, OPENED, LATCHED)
{
    HcaEq *eq = &f->hca->eq;

    add_fault(f, "irq=late,delay=1ms");
    inject(f, "eq-error", NULL, 0);
    step_clock(f, TRANSIT + SCALE_MS - 1);
    assert_source(f, eq, "busy");
    g_assert_false(take_irq(f, eq->irq));
    step_clock(f, 1);
    assert_source(f, eq, "idle");
    expect_event(f, eq);
}

EHCA_TEST_WITH(source, a_burst_keeps_its_order, OPENED, LATCHED)
{
    HcaEvent event;

    for (int i = 0; i < 40; i++) {
        inject(f, i % 3 ? "eq-error" : "key-mismatch", NULL, 0);
    }
    step_clock(f, 16 * TRANSIT);
    assert_source(f, &f->hca->eq, "idle");
    for (int i = 0; i < 40; i++) {
        g_assert_true(hca_poll_eq(&f->hca->eq, &event));
        g_assert_cmphex(event.code, ==, i % 3 ? 0x0c : 0x0d);
    }
    g_assert_false(hca_poll_eq(&f->hca->eq, &event));
}

EHCA_TEST_WITH(source, no_entry_comes_after_a_free, PORTS_UP, LATCHED)
{
    Endpoint a;
    HcaQp qp;

    open_endpoint(f->hca, &a, 1, NULL);
    qp = a.qp;
    inject(f, "sq-drained", "qp", qp.qpn);
    assert_ok(hca_destroy_qp(f->hca, &a.qp));
    expect_qp_event(f, HCA_EV_SQ_DRAINED, &qp);

    inject(f, "completion", "cq", (uint16_t)a.send_cq.handle);
    assert_ok(hca_destroy_cq(f->hca, &a.send_cq));
    g_assert_true(expect_event(f, &f->hca->eq).completion);
    assert_source(f, &f->hca->eq, "idle");
    settle(f);
    assert_no_event(f, &f->hca->eq);
}

EHCA_TEST_WITH(source, neq_latches, OPENED, LATCHED)
{
    HcaEq *neq = &f->hca->neq;

    notify(f);
    expect_event(f, neq);
    machine_migrate(f);
    assert_source(f, neq, "latched");

    set_tracing(f, "ehca_source_state", true);
    notify(f);
    expect_silent_entry(f);
    assert_ok(hca_call(f->fw, H_RESET_EVENTS, neq->handle, 0));
    assert_source(f, neq, "held");
    assert_no_event(f, neq);

    /* The adapter cannot know that the driver has read that entry. */
    assert_ok(hca_call(f->fw, H_RESET_EVENTS, neq->handle, 1));
    g_assert_true(take_irq(f, neq->irq));
    assert_ok(hca_h_reset_events(f->fw, neq->handle));
    assert_no_event(f, neq);
    assert_source(f, neq, "idle");
    assert_trace(f, "* is busy", "* is held", "* is idle", "* is latched",
                 "* is idle");

    notify(f);
    expect_event(f, neq);
    settle(f);
}

/* A driver cannot re-arm for an interrupt that it never got. */
EHCA_TEST_WITH(source, a_lost_interrupt_latches_nothing, OPENED, LATCHED)
{
    add_fault(f, "irq=lost,count=1");
    notify(f);
    expect_silent_entry(f);
    notify(f);
    expect_event(f, &f->hca->neq);
}

/* The driver acts as ehca_tasklet_neq() does, but omits H_RESET_EVENTS. */
EHCA_TEST_WITH(source, forgotten_reset, PORTS_UP, LATCHED)
{
    g_autoptr(QDict) report = NULL;
    HcaEq *neq = &f->hca->neq;

    set_link(f, 1, false);
    g_assert_false(expect_event(f, neq).flag);
    set_cable(f, 1, true);
    step_clock(f, NANOSECONDS_PER_SECOND);
    assert_source(f, neq, "held");
    machine_migrate(f);
    settle(f);
    g_assert_false(take_irq(f, neq->irq));
    assert_logged(f, "ehca0: not-rearmed: NEQ 2 has held an interrupt back");
    report = qtest_qmp_eventwait_ref(f->qts, "EHCA_RULE_BROKEN");
    g_assert_cmpstr(qdict_get_str(qdict_get_qdict(report, "data"), "rule"), ==,
                    "not-rearmed");

    /* The rule is reported once, and H_RESET_EVENTS releases the interrupt. */
    settle(f);
    assert_ok(hca_h_reset_events(f->fw, neq->handle));
    g_assert_true(expect_event(f, neq).flag);
}

EHCA_TEST_WITH(source, reset_while_held, OPENED, LATCHED)
{
    notify(f);
    notify(f);
    inject(f, "eq-error", NULL, 0);
    machine_reset(f);
    settle(f);
    attach_adapter(f, f->hca, 0, PORTS_UP);
    assert_source(f, &f->hca->neq, "idle");
}
