/*
 * InfiniPath qtests: send buffers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

#define assert_avail(c, buffer, bits) \
    g_assert_cmpuint(card_avail(c, buffer), ==, bits)

CARD_TEST(send, every_buffer, LOOPED)
{
    for (unsigned buffer = 0; buffer < SMALL_BUFFERS + 8; buffer++) {
        const Packet *p = DATA(buffer, buffer < SMALL_BUFFERS ? 2048 : 4096);

        assert_avail(c, buffer, 0);
        card_send_from(c, buffer, p);
        assert_avail(c, buffer, GENERATION);
        expect_packet(c, p);
    }
    assert_errors(c, 0);
}

/* The stores have 4 and 8 bytes, and the latter are aligned to only 4. */
CARD_TEST(send, last_dword_launches, LOOPED)
{
    uint8_t bytes[MAX_PACKET];
    size_t size = packet_build(DATA(1, 100), bytes);
    uint32_t at = buffer_offset(9);

    for (unsigned generation = 1; generation <= 2; generation++) {
        card_store(c, at, bytes, 8);
        assert_avail(c, 9, BUSY | generation % 2);
        card_store(c, at + 8, bytes + 8, 4);
        card_store(c, at + 12, bytes + 12, size - 16);
        assert_waiting(c, 0);
        card_store(c, at + size - 4, bytes + size - 4, 4);
        assert_avail(c, 9, generation % 2);
        expect_packet(c, DATA(1, 100));
    }
}

CARD_TEST(send, availability_updates, LOOPED)
{
    card_put(c, SEND_CTRL, SEND_ENABLE);
    card_send_from(c, 3, DATA(1, 0));
    assert_avail(c, 3, 0);
    card_put(c, SEND_CTRL, SENDING);
    assert_avail(c, 3, GENERATION);
}

CARD_TEST(send, abort_and_disarm, LOOPED)
{
    card_put(c, SEND_CTRL, UPDATE_AVAIL);
    for (unsigned i = 0; i < 4; i++) {
        card_send_from(c, i, DATA(i, 8));
        assert_avail(c, i, BUSY | GENERATION);
    }
    card_put(c, SEND_CTRL, UPDATE_AVAIL | ABORT);
    card_put(c, SEND_CTRL, UPDATE_AVAIL | DISARM(2));
    card_put(c, SEND_CTRL, UPDATE_AVAIL | DISARM(4));
    card_put(c, SEND_CTRL, UPDATE_AVAIL | DISARM(127));
    assert_register(c, SEND_CTRL, UPDATE_AVAIL | 127 << 16);
    assert_avail(c, 0, GENERATION);
    assert_avail(c, 2, GENERATION);
    assert_avail(c, 4, 0);

    card_put(c, SEND_CTRL, SENDING);
    expect_packet(c, DATA(1, 8));
    expect_packet(c, DATA(3, 8));
    assert_waiting(c, 0);
}

/* sendctrl_6120_mod() puts the buffers' numbers into the wrong field. */
CARD_TEST(send, disarm_all_of_qib, LOOPED)
{
    uint8_t bytes[MAX_PACKET];
    size_t size = packet_build(DATA(1, 8), bytes);

    card_store(c, buffer_offset(0), bytes, 8);
    for (unsigned i = 0; i < SMALL_BUFFERS + 8; i++) {
        card_put(c, SEND_CTRL, DISARM(0) | i);
    }
    card_put(c, SEND_CTRL, SENDING | ABORT);
    assert_avail(c, 0, GENERATION);

    /* Another CPU goes on with its packet, which is no mistake. */
    card_store(c, buffer_offset(0) + 8, bytes + 8, size - 8);
    assert_errors(c, E_ARM_LAUNCH);
    assert_waiting(c, 0);
}

/* qib_verify_pioperf() writes a PBC of 0, and then times its stores. */
CARD_TEST(send, timing_test_of_probe, LOOPED)
{
    uint8_t bytes[1024] = { };

    card_put(c, buffer_offset(0), 0);
    for (unsigned i = 0; i < 3; i++) {
        card_store(c, buffer_offset(0) + 256, bytes, sizeof(bytes));
    }
    card_put(c, SEND_CTRL, SENDING | DISARM(0));
    assert_avail(c, 0, GENERATION);
    assert_counter(c, N_SENT, 0);
    assert_errors(c, 0);
}

CARD_TEST(send, above_the_mtu, LOOPED)
{
    c->ibc = LOOPBACK | MAX_DWORDS(31);
    card_command(c, 0);
    card_send(c, DATA(1, 101));
    assert_errors(c, E_SEND_LONG);
    assert_avail(c, 0, GENERATION);
    card_send(c, DATA(2, 100));
    expect_packet(c, DATA(2, 100));
}

CARD_TEST(send, buffer_interrupt, LOOPED)
{
    card_put(c, SEND_CTRL, SENDING | WANT_BUFFER);
    assert_register(c, INT_STATUS, I_BUFFER);

    /* While a packet waits, the interrupt waits for it. */
    card_put(c, SEND_CTRL, UPDATE_AVAIL);
    card_send(c, DATA(1, 8));
    card_calm(c);
    card_put(c, SEND_CTRL, UPDATE_AVAIL | WANT_BUFFER);
    assert_register(c, INT_STATUS, 0);
    card_put(c, SEND_CTRL, SENDING | WANT_BUFFER);
    assert_register(c, INT_STATUS, I_BUFFER | I_RECEIVE(0));
}
