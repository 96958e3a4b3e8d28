/*
 * InfiniPath qtests: interrupts, errors and freezes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

#define PBC_PARITY BIT_ULL(41)

CARD_TEST(irq, once_for_each_head, LOOPED)
{
    card_send(c, DATA(1, 8));
    g_assert_true(card_take_msi(c));
    assert_register(c, INT_STATUS, I_RECEIVE(0));
    card_put(c, INT_CLEAR, I_RECEIVE(0));
    card_send(c, DATA(2, 8));
    g_assert_false(card_take_msi(c));

    /* The new head finds the second packet waiting. */
    expect_packet(c, DATA(1, 8));
    g_assert_true(card_take_msi(c));
    card_put(c, INT_CLEAR, I_RECEIVE(0));
    expect_packet(c, DATA(2, 8));
    g_assert_false(card_take_msi(c));
}

CARD_TEST(irq, what_a_head_asks_for, LOOPED)
{
    card_put(c, HDR_HEAD, 0);
    card_send(c, DATA(1, 8));
    card_put(c, HDR_HEAD, 3 * ARM_HEAD);
    assert_register(c, HDR_HEAD, 3 * ARM_HEAD);
    card_send(c, DATA(2, 8));
    card_put(c, RCV_CTRL, 1 | UPDATE_TAILS);
    card_send(c, DATA(3, 8));
    assert_register(c, INT_STATUS, 0);
    card_put(c, RCV_CTRL, 0x10001 | UPDATE_TAILS);
    assert_register(c, INT_STATUS, I_RECEIVE(0));
}

CARD_TEST(irq, masks_and_clears, LOOPED)
{
    uint64_t before = card_get(c, COUNTERS + 8 * N_INTERRUPTS);

    card_put(c, INT_MASK, 0);
    card_put(c, ERR_MASK, 0);
    card_send(c, DATA(1, 8));
    card_command(c, DO_ARM);
    assert_register(c, INT_STATUS, I_RECEIVE(0));
    card_put(c, ERR_MASK, E_LINK);
    assert_register(c, INT_STATUS, I_RECEIVE(0) | I_ERROR);
    g_assert_false(card_take_msi(c));
    card_put(c, INT_MASK, UINT64_MAX);
    g_assert_true(card_take_msi(c));

    /* RHEL 5.0 clears the receive bits, and is told of the rest again. */
    card_put(c, INT_CLEAR, I_RECEIVE(0));
    g_assert_true(card_take_msi(c));
    card_put(c, ERR_CLEAR, 0);
    g_assert_true(card_take_msi(c));
    card_put(c, ERR_CLEAR, E_LINK);
    g_assert_false(card_take_msi(c));
    assert_register(c, INT_STATUS, 0);
    assert_counter(c, N_INTERRUPTS, before + 3);
}

CARD_TEST_WITH(irq, freeze, JOINED, "|", "")
{
    const Packet *out = DATA(1, 8, .dlid = card_lid(c + 1));

    card_add_fault(c, "hardware=pbc-parity");
    step_clock(f, 1);
    g_assert_true(card_take_msi(c));
    assert_register(c, CONTROL, LINK_ENABLE | FREEZE);
    assert_register(c, HW_STATUS, PBC_PARITY);
    assert_errors(c, E_HARDWARE);
    assert_errors(c, E_HARDWARE);

    card_send_from(c, 7, out);
    card_send(c + 1, DATA(2, 8, .dlid = card_lid(c)));
    g_assert_cmpuint(card_avail(c, 7), ==, 0);
    assert_waiting(c + 1, 0);
    assert_waiting(c, 0);
    assert_counter(c, N_RCV_DROPS, 1);

    card_put(c, HW_CLEAR, PBC_PARITY);
    card_put(c, CONTROL, LINK_ENABLE);
    assert_errors(c, E_HARDWARE);
    assert_errors(c, 0);
    g_assert_cmpuint(card_avail(c, 7), ==, GENERATION);
    expect_packet(c + 1, out);
}

CARD_TEST(irq, masked_hardware_error, LOOPED)
{
    card_put(c, HW_MASK, ~PBC_PARITY);
    card_add_fault(c, "hardware=41");
    step_clock(f, 1);
    assert_register(c, HW_STATUS, PBC_PARITY);
    assert_register(c, CONTROL, LINK_ENABLE);
    assert_errors(c, 0);
    card_put(c, HW_MASK, UINT64_MAX);
    assert_register(c, CONTROL, LINK_ENABLE | FREEZE);
    assert_errors(c, E_HARDWARE);
}
