/*
 * InfiniPath qtests: registers, probe, the link and the EEPROM
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

/* The longest headers, a full payload and the ICRC */
#define LONGEST_PACKET  ((88 + PAGE + 4) / 4)
#define EAGER_4096      (2u << 29)

enum { CLOCK = 1, DATA_LINE = 2 };

/* QEMU makes a load or a store of each 8 bytes, whatever the CPU's order. */
uint64_t card_get(Card *c, uint32_t offset)
{
    uint64_t value;

    qtest_memread(c->f->qts, c->bar + offset, &value, sizeof(value));
    return le64_to_cpu(value);
}

void card_store(Card *c, uint32_t offset, const void *bytes, size_t size)
{
    qtest_bufwrite(c->f->qts, c->bar + offset, bytes, size);
}

void card_put(Card *c, uint32_t offset, uint64_t value)
{
    value = cpu_to_le64(value);
    card_store(c, offset, &value, sizeof(value));
}

void card_open_context(Card *c, unsigned context)
{
    Ring *ring = &c->rings[context];
    uint64_t entries[EAGER_COUNT];

    ring->queue = card_alloc(c, 4 * ENTRY_DWORDS * c->entries);
    ring->tail = card_alloc(c, PAGE);
    ring->eager = card_alloc(c, EAGER_COUNT * PAGE);
    ring->head = 0;
    for (unsigned i = 0; i < EAGER_COUNT; i++) {
        entries[i] = cpu_to_le64((ring->eager + i * PAGE) >> 11 | EAGER_4096);
    }
    card_store(c, EAGER + context * sizeof(entries), entries, sizeof(entries));
    card_put(c, HDR_ADDR + 8 * context, ring->queue);
    card_put(c, TAIL_ADDR + 8 * context, ring->tail);
    card_put(c, RCV_CTRL,
             card_get(c, RCV_CTRL) | 0x10001 << context | UPDATE_TAILS);
    card_put(c, HDR_HEAD + context * PAGE, ARM_HEAD);
}

void card_command(Card *c, uint64_t command)
{
    card_put(c, IBC_CTRL, c->ibc | command);
}

void card_probe(Card *c, unsigned entries)
{
    c->entries = entries;
    c->avail = card_alloc(c, PAGE);
    c->ibc = MAX_DWORDS(LONGEST_PACKET);
    card_put(c, HW_MASK, UINT64_MAX);
    card_put(c, ERR_CLEAR, UINT64_MAX);
    card_put(c, ERR_MASK, UINT64_MAX);
    card_put(c, HDR_ENTRY, ENTRY_DWORDS);
    card_put(c, HDR_COUNT, entries);
    card_put(c, AVAIL_ADDR, c->avail);
    card_put(c, CONTROL, 0);
    card_command(c, DO_DISABLE);
    card_put(c, CONTROL, LINK_ENABLE);
    card_put(c, SEND_CTRL, SENDING);
    card_open_context(c, 0);
    card_put(c, INT_MASK, UINT64_MAX);
    card_calm(c);
}

void card_loop(Card *c)
{
    c->ibc |= LOOPBACK;
    card_command(c, 0);
    step_clock(c->f, TRAINING_NS);
    card_command(c, DO_ARM);
    card_command(c, DO_ACTIVATE);
    assert_register(c, IBC_STATUS, ACTIVE);
    card_calm(c);
}

uint64_t card_take_errors(Card *c)
{
    uint64_t errors = card_get(c, ERR_STATUS);

    card_put(c, ERR_CLEAR, errors);
    return errors;
}

bool card_take_msi(Card *c)
{
    bool came = qtest_readl(c->f->qts, c->msi);

    qtest_writel(c->f->qts, c->msi, 0);
    return came;
}

void card_calm(Card *c)
{
    card_take_errors(c);
    card_put(c, INT_CLEAR, UINT64_MAX);
    card_take_msi(c);
}

/* A line is pulled low by making it an output, whose level is 0. */
static void bus_release(Card *c, unsigned lines)
{
    card_put(c, EXT_CTRL, (uint64_t)(~lines & (CLOCK | DATA_LINE)) << 48);
}

/* One clock, with the data line released or not; returns that line's level. */
static bool bus_bit(Card *c, bool bit)
{
    unsigned levels;

    bus_release(c, bit * DATA_LINE);
    bus_release(c, bit * DATA_LINE | CLOCK);
    levels = card_get(c, EXT_STATUS) >> 48;
    g_assert_true(levels & CLOCK);
    bus_release(c, bit * DATA_LINE);
    return levels & DATA_LINE;
}

static uint8_t bus_byte(Card *c, uint8_t out)
{
    uint8_t in = 0;

    for (int bit = 7; bit >= 0; bit--) {
        in = in << 1 | bus_bit(c, out >> bit & 1);
    }
    return in;
}

static bool bus_start(Card *c, uint8_t first)
{
    bus_release(c, CLOCK | DATA_LINE);
    bus_release(c, CLOCK);
    bus_release(c, 0);
    bus_byte(c, first);
    return !bus_bit(c, true);
}

static void bus_stop(Card *c)
{
    bus_release(c, 0);
    bus_release(c, CLOCK);
    bus_release(c, CLOCK | DATA_LINE);
}

bool eeprom_read(Card *c, unsigned offset, uint8_t *bytes, size_t count)
{
    bool answers = bus_start(c, offset << 1 | 1);

    for (size_t i = 0; answers && i < count; i++) {
        bytes[i] = bus_byte(c, 0xff);
        bus_bit(c, i == count - 1);
    }
    bus_stop(c);
    return answers;
}

bool eeprom_write(Card *c, unsigned offset, const uint8_t *bytes, size_t count)
{
    bool answers = bus_start(c, offset << 1);

    for (size_t i = 0; answers && i < count; i++) {
        bus_byte(c, bytes[i]);
        answers = !bus_bit(c, true);
    }
    bus_stop(c);
    return answers;
}

bool eeprom_is_sound(const uint8_t bytes[EEPROM_SIZE])
{
    uint8_t sum = 0;

    for (unsigned i = 0; i < MIN(bytes[2], EEPROM_SIZE); i++) {
        sum += bytes[i];
    }
    return sum == 0xff;
}
