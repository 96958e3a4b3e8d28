/*
 * InfiniPath qtests: header queues, eager buffers and contexts
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

/* The size of the extension headers of each RC opcode, from the standard */
static const unsigned extensions[] = {
    0, 0, 0, 4, 0, 4, 16, 0, 0, 4, 16, 20, 16, 4, 0, 4, 4, 4, 12, 28, 28,
};

static void loop_packet(Card *c, uint8_t opcode, unsigned extension,
                        unsigned length)
{
    for (int grh = 0; grh < 2; grh++) {
        Packet p = { .opcode = opcode, .grh = grh, .qp = 8, .psn = c->sends,
                     .extension = extension, .length = length };

        card_send(c, &p);
        expect_packet(c, &p);
    }
}

CARD_TEST(receive, split_by_opcode, LOOPED)
{
    for (uint8_t op = 0; op < ARRAY_SIZE(extensions); op++) {
        loop_packet(c, op, extensions[op], op == 0x0c || op > 0x10 ? 0 : 256);
        if (op < 0x0c) {
            loop_packet(c, 0x20 | op, extensions[op], 256);
        }
    }
    loop_packet(c, 0x64, 8, 4096);
    loop_packet(c, 0x65, 12, 4095);
    loop_packet(c, 0x0b, 20, 4096);
    /* An opcode that the chip does not know is split after its BTH. */
    loop_packet(c, 0xc3, 0, 64);
    assert_errors(c, 0);
}

CARD_TEST(receive, only_the_payload_is_written, LOOPED)
{
    uint8_t bytes[8];

    qtest_memset(f->qts, c->rings[0].eager, 0xee, 2 * PAGE);
    card_send(c, DATA(0, 2));
    card_send(c, DATA(0, 0));
    qtest_memread(f->qts, c->rings[0].eager, bytes, 8);
    g_assert_cmpmem(bytes, 8, "\1\2\0\0\xee\xee\xee\xee", 8);
    g_assert_cmphex(qtest_readb(f->qts, c->rings[0].eager + PAGE), ==, 0xee);
    assert_register(c, EGR_TAIL, 2);
    assert_register(c, HDR_TAIL, 2 * ENTRY_DWORDS);
}

CARD_TEST(receive, headers_cut_short, LOOPED)
{
    card_send(c, &(Packet) { .opcode = 0x13, .extension = 8 });
    expect_flags(c, RHF_LENGTH);
}

CARD_TEST(receive, buffer_sizes, LOOPED)
{
    uint64_t address = c->rings[0].eager >> 11;

    /* Buffer 0 has 2048 bytes, and buffer 1 the 8192 of itself and the next. */
    card_put(c, EAGER, address | 1 << 29);
    card_put(c, EAGER + 16, 0);
    card_put(c, EAGER + 8, (address + 2) | 3 << 29);
    card_send(c, DATA(1, 2049));
    expect_flags(c, RHF_MTU);
    g_assert_cmphex(qtest_readb(f->qts, c->rings[0].eager + 2048), ==, 0);
    card_send(c, DATA(2, 4096));
    expect_packet(c, DATA(2, 4096));
}

CARD_TEST(receive, tail_updates, LOOPED)
{
    card_put(c, RCV_CTRL, 1);
    card_send(c, DATA(1, 8));
    assert_waiting(c, 0);
    assert_register(c, HDR_TAIL, ENTRY_DWORDS);

    /* A disabled context takes nothing, and starts from 0 again. */
    card_put(c, RCV_CTRL, 0);
    card_send(c, DATA(2, 8));
    assert_counter(c, N_RCV_DROPS, 1);
    card_put(c, RCV_CTRL, 1 | UPDATE_TAILS);
    card_send(c, DATA(3, 8));
    assert_waiting(c, 1);
    expect_packet(c, DATA(3, 8));
}

CARD_TEST(receive, contexts, LOOPED)
{
    Packet p = *DATA(1, 8);

    for (unsigned context = 1; context < 4; context++) {
        card_open_context(c, context);
    }
    for (uint64_t mask = 0; mask < 4; mask = 2 * mask + 1) {
        card_put(c, BTH_QP, mask << 30);
        for (p.qp = 8; p.qp < 16; p.qp++) {
            card_put(c, INT_CLEAR, UINT64_MAX);
            card_send(c, &p);
            assert_register(c, INT_STATUS, I_RECEIVE(p.qp >> 1 & mask));
            expect_packet_in(c, p.qp >> 1 & mask, &p);
        }
    }
    p.qp = 0xffffff;
    card_send(c, &p);
    expect_packet_in(c, 0, &p);

    card_put(c, BTH_QP, 8);
    card_send(c, DATA(1, 8));
    assert_waiting(c, 0);
    assert_logged(f, "PSM");
}

static bool pkey_passes(Card *c, Packet p, uint16_t pkey)
{
    p.pkey = pkey;
    card_send(c, &p);
    if (!card_waiting(c, 0)) {
        return false;
    }
    expect_packet(c, &p);
    return true;
}

CARD_TEST(receive, pkeys, LOOPED)
{
    const Packet data = *DATA(1, 8);

    g_assert_true(pkey_passes(c, data, 0x7fff));
    g_assert_false(pkey_passes(c, data, 0x8001));
    g_assert_false(pkey_passes(c, data, 0x8000));
    g_assert_true(pkey_passes(c, *SMP(1), 0x8001));
    card_put(c, PKEYS, 0x8004000000000001);
    g_assert_true(pkey_passes(c, data, 0x8001));
    g_assert_true(pkey_passes(c, data, 0x0004));
    g_assert_false(pkey_passes(c, data, 0x8002));
    assert_counter(c, N_PKEY, 3);
    card_put(c, RCV_CTRL, card_get(c, RCV_CTRL) | ANY_PKEY);
    g_assert_true(pkey_passes(c, data, 0x8002));
}

/* A driver that is slow loses nothing, and an SMP does not wait behind data. */
CARD_TEST(receive, senders_wait, LOOPED)
{
    for (unsigned i = 0; i < 100; i++) {
        card_send(c, DATA(i, 64));
    }
    assert_waiting(c, RING_FILL);
    g_assert_cmpuint(card_avail(c, RING_FILL), ==, BUSY | GENERATION);
    card_send(c, SMP(100));
    for (unsigned i = 0; i < 100; i++) {
        if (i == RING_FILL) {
            expect_packet(c, SMP(100));
        }
        step_clock(f, NANOSECONDS_PER_SECOND);
        expect_packet(c, DATA(i, 64));
    }
    assert_errors(c, 0);
}

CARD_TEST(receive, header_overrun, LOOPED)
{
    for (unsigned i = 0; i < 50; i++) {
        card_send(c, DATA(i, 64));
    }
    step_clock(f, 2 * NANOSECONDS_PER_SECOND - 1);
    assert_errors(c, 0);
    step_clock(f, 1);
    assert_errors(c, E_HEADER_FULL);
    assert_counter(c, N_OVERFLOW, 50 - (SMALL_RING - 1));
    for (unsigned i = 0; i < SMALL_RING - 1; i++) {
        expect_packet(c, DATA(i, 64));
    }

    /* Senders wait again for a driver that has come back. */
    for (unsigned i = 0; i < 50; i++) {
        card_send(c, DATA(i, 64));
    }
    assert_waiting(c, RING_FILL);
    assert_errors(c, 0);
}

CARD_TEST(receive, eager_overrun, MAPPED)
{
    card_probe(c, 2 * EAGER_COUNT);
    card_loop(c);
    for (unsigned i = 0; i < EAGER_COUNT + 2; i++) {
        card_send(c, DATA(i, 4));
    }
    assert_waiting(c, EAGER_COUNT - 1 - 16);
    settle(f);
    assert_errors(c, E_EAGER_FULL);
    assert_counter(c, N_EAGER_FULL, 3);
    for (unsigned i = 0; i < 4; i++) {
        expect_packet(c, DATA(i, 4));
    }
    assert_waiting(c, EAGER_COUNT - 5);

    /* The tail wraps, once the driver has made room. */
    card_put(c, EGR_HEAD, 100);
    card_send(c, DATA(0, 4));
    card_send(c, DATA(0, 4));
    assert_register(c, EGR_TAIL, 1);
}
