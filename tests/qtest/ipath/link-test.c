/*
 * InfiniPath qtests: the states of the link
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

/* No manager sends the card anything, or changes a state. */
#define LINK_TEST(name, stage, properties) \
    CARD_TEST_WITH(link, name, stage, "switch=sw" properties, \
                   "-device ib-switch,id=sw,managed=off")

/* Check the state, and that it has been announced. */
static void expect_state(Card *c, uint64_t state)
{
    assert_register(c, IBC_STATUS, state);
    assert_errors(c, E_LINK);
}

static void expect_training(Card *c, uint64_t state)
{
    step_clock(c->f, TRAINING_NS - 1);
    assert_errors(c, 0);
    step_clock(c->f, 1);
    expect_state(c, state);
}

LINK_TEST(states, PROBED, "")
{
    card_command(c, DO_ARM);
    assert_register(c, IBC_STATUS, QUIET);
    expect_training(c, INIT);
    g_assert_true(card_take_msi(c));
    card_command(c, DO_ACTIVATE);
    assert_register(c, IBC_STATUS, INIT);
    card_command(c, DO_ARM);
    expect_state(c, ARMED);
    card_command(c, DO_ACTIVATE);
    expect_state(c, ACTIVE);

    card_command(c, DO_DOWN);
    expect_state(c, QUIET);
    assert_counter(c, N_LINK_DOWNS, 1);
    expect_training(c, INIT);

    /* ib_ipath of Linux 2.6.24 asks for Down with the Poll command. */
    card_command(c, DO_POLL);
    expect_state(c, QUIET);
    expect_training(c, INIT);

    card_command(c, DO_DISABLE);
    expect_state(c, DISABLED);
    settle(f);
    assert_errors(c, 0);

    /* The switch polls, which wakes a sleeping port. */
    card_command(c, DO_SLEEP);
    expect_state(c, SLEEPING);
    expect_training(c, INIT);

    card_put(c, CONTROL, 0);
    expect_state(c, DISABLED);
    card_command(c, DO_POLL);
    settle(f);
    assert_register(c, IBC_STATUS, DISABLED);
}

LINK_TEST(cable, PROBED, ",link=off")
{
    expect_training(c, POLLING);
    card_set_cable(c, true);
    expect_state(c, INIT);

    /* The driver sees Down, however soon the cable is back. */
    card_set_cable(c, false);
    card_set_cable(c, true);
    expect_state(c, QUIET);
    expect_training(c, INIT);

    c->ibc |= DOWN_SLEEPS;
    card_command(c, 0);
    card_set_cable(c, false);
    settle(f);
    expect_state(c, SLEEPING);
}

/* ipath_init_chip() clears the errors after it has enabled the link. */
LINK_TEST(waits_for_interrupts, MAPPED, "")
{
    card_put(c, CONTROL, LINK_ENABLE);
    step_clock(f, NANOSECONDS_PER_SECOND);
    assert_errors(c, E_RESET | E_LINK);
    card_put(c, INT_MASK, UINT64_MAX);
    expect_training(c, INIT);

    /* A driver that polls gets its link too. */
    card_put(c, INT_MASK, 0);
    card_command(c, DO_DOWN);
    settle(f);
    expect_state(c, INIT);
}

LINK_TEST(loopback, LOOPED, ",link=off")
{
    card_send(c, DATA(1, 100));
    expect_packet(c, DATA(1, 100));
    c->ibc &= ~LOOPBACK;
    card_command(c, 0);
    expect_state(c, QUIET);
    expect_training(c, POLLING);
}

LINK_TEST(drops_by_state, PROBED, "")
{
    card_send(c, SMP(1));
    assert_errors(c, E_DROPPED_SMP);
    expect_training(c, INIT);
    card_send(c, SMP(2));
    assert_errors(c, 0);
    card_send(c, DATA(3, 100));
    assert_errors(c, E_DROPPED_DATA);
    assert_counter(c, N_SENT, 1);
    assert_counter(c, N_SEND_DROPS, 2);
    for (unsigned buffer = 0; buffer < 3; buffer++) {
        g_assert_cmpuint(card_avail(c, buffer), ==, GENERATION);
    }
}
