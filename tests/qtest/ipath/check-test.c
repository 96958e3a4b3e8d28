/*
 * InfiniPath qtests: the checker
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "standard-headers/linux/pci_regs.h"
#include "qobject/qnum.h"
#include "card.h"
#include "running-cpu.h"

CARD_TEST(check, bad_register, PROBED)
{
    static const struct {
        uint32_t offset;
        unsigned size;
    } stores[] = {
        { SCRATCH, 4 }, { SCRATCH + 4, 8 }, { SCRATCH, 1 }, { 0x028, 8 },
        { HDR_ADDR + 8 * 5, 8 }, { 0x438, 8 }, { COUNTERS, 8 },
        { EGR_HEAD + 8, 8 }, { HDR_HEAD + 5 * PAGE, 8 }, { 0x100000, 2 },
        { 0x100880, 4 }, { 0x180000, 8 },
    }, loads[] = {
        { SCRATCH, 2 }, { SCRATCH + 4, 8 }, { 0x170, 8 }, { 0x100000, 8 },
    };
    uint64_t word = UINT64_MAX;

    for (size_t i = 0; i < ARRAY_SIZE(stores); i++) {
        card_store(c, stores[i].offset, &word, stores[i].size);
        assert_logged(f, "ipath0: bad-register: the chip takes no store");
        assert_errors(c, E_ADDRESS);
    }
    assert_register(c, SCRATCH, 0);
    for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
        qtest_memread(f->qts, c->bar + loads[i].offset, &word, loads[i].size);
        assert_logged(f, "bad-register: the chip takes no load");
        assert_errors(c, E_ADDRESS);
    }
    card_put(c, REVISION, 0);
    assert_logged(f, "bad-register: register 0x0 is read-only");
    assert_register(c, REVISION, 0x0202010402);
    card_put(c, HDR_TAIL, 32);
    assert_logged(f, "bad-register: context 0: a tail is read-only");
    assert_register(c, HDR_TAIL, 0);
}

CARD_TEST(check, bad_address, LOOPED)
{
    card_put(c, AVAIL_ADDR, BIT_ULL(40) | c->avail);
    assert_logged(f, "bad-address: register 0x1e0 gets");
    card_put(c, AVAIL_ADDR, c->avail + 8);
    assert_logged(f, "takes a multiple of 64");
    assert_register(c, AVAIL_ADDR, c->avail);

    /* No packet reaches registers, not even the card's own. */
    card_put(c, EAGER, 0xc0000000 >> 11 | 1 << 29);
    card_send(c, DATA(1, 100));
    assert_logged(f, "bad-address: an eager buffer is at bus address 0xc000");
    expect_flags(c, RHF_TID);

    card_put(c, TAIL_ADDR, 0);
    card_send(c, DATA(2, 100));
    assert_logged(f, "bad-address: a header queue's tail is at bus address");

    card_set_config(c, PCI_COMMAND, PCI_COMMAND_MEMORY);
    card_send(c, DATA(3, 100));
    assert_logged(f, "bus mastering is off");
}

/* RHEL 5's IOMMU code gives ib_ipath bus address 0 for SendPIOAvailAddr. */
CARD_TEST_WITH(check, bus_address_0, LOOPED, "check=stop", "")
{
    if (skip_unless_pseries()) {
        return;
    }
    c->avail = card_alloc(c, PAGE);
    card_map_dma(c, 0, c->avail);
    card_put(c, AVAIL_ADDR, 0);
    card_send_from(c, 5, DATA(1, 100));
    g_assert_cmpuint(card_avail(c, 5), ==, GENERATION);
}

CARD_TEST(check, not_ready, LOOPED)
{
    card_put(c, EAGER, 7u << 29);
    card_send(c, DATA(1, 8));
    assert_logged(f, "not-ready: context 0: eager entry 0 is 0xe0000000");
    expect_flags(c, RHF_TID);
    assert_errors(c, E_BAD_TID);

    card_put(c, HDR_ENTRY, 4);
    card_send(c, DATA(2, 8));
    assert_logged(f, "not-ready: context 0: 20 bytes of headers do not fit");
    assert_errors(c, E_HEADER_LENGTH);

    card_put(c, HDR_COUNT, 0);
    card_send(c, DATA(3, 8));
    assert_logged(f, "not-ready: context 0 is enabled, but its queue has 0");
    card_put(c, RCV_CTRL, 3);
    assert_logged(f, "not-ready: context 1 is enabled");
}

CARD_TEST(check, bad_head, LOOPED)
{
    card_send(c, DATA(1, 8));
    card_put(c, HDR_HEAD, 2 * ENTRY_DWORDS);
    assert_logged(f, "bad-head: context 0: the header head moves from 0 to 64, "
                     "past the tail at 32");
    card_put(c, HDR_HEAD, 1);
    assert_logged(f, "the header head is 1, where none of 32 entries");
    card_put(c, HDR_HEAD, SMALL_RING * ENTRY_DWORDS);
    assert_logged(f, "the header head is 1024");

    card_put(c, EGR_HEAD, 2);
    assert_logged(f, "bad-head: context 0: the eager head moves from 0 to 2");
    card_put(c, EGR_HEAD, EAGER_COUNT);
    assert_logged(f, "the eager head is 512");
    assert_register(c, EGR_HEAD, 2);
}

CARD_TEST(check, ring_overlap, PROBED)
{
    const Ring *ring = &c->rings[0];
    uint64_t entry = card_get(c, EAGER + 8 * 3);
    g_autofree char *log = NULL;

    card_put(c, EAGER + 8 * 3, entry + 1);
    assert_logged(f, "ring-overlap: eager buffer 4 of context 0 (4096 bytes");
    card_put(c, EAGER + 8 * 3, entry);

    card_put(c, AVAIL_ADDR, ring->queue + 64);
    assert_logged(f, "ring-overlap: the send buffers' availability");
    card_put(c, AVAIL_ADDR, c->avail);

    /* A disabled context may point anywhere. */
    card_put(c, TAIL_ADDR + 8, ring->tail + 4);
    log = take_log(f);
    g_assert_cmpstr(log, ==, "");
    card_put(c, RCV_CTRL, 3);
    assert_logged(f, "the tail of context 1 (8 bytes");
}

CARD_TEST(check, buffer_busy, LOOPED)
{
    card_put(c, buffer_offset(1), 10);
    card_send_from(c, 1, DATA(1, 8));
    assert_logged(f, "buffer-busy: buffer 1 gets a second PBC");
    g_assert_cmpuint(card_avail(c, 1), ==, GENERATION);
    expect_packet(c, DATA(1, 8));

    card_put(c, SEND_CTRL, UPDATE_AVAIL);
    card_send_from(c, 1, DATA(2, 8));
    card_put(c, buffer_offset(1) + 24, 0);
    assert_logged(f, "buffer-busy: store at byte 24 of buffer 1");
    assert_errors(c, E_ARM_LAUNCH);
    card_put(c, SEND_CTRL, SENDING);
    expect_packet(c, DATA(2, 8));
}

CARD_TEST(check, bad_packet, LOOPED)
{
    /* Each changes one byte of the PBC or the LRH. */
    static const struct {
        unsigned offset, value, size;
        uint64_t error;
        const char *words;
    } cases[] = {
        { 0, 5, 24, E_SEND_SHORT, "5 dwords are too few" },
        { 1, 3, 8, E_SEND_LONG, "has 2176 bytes, but its PBC says 776" },
        { 13, 9, 36, E_SEND_LENGTH, "the PBC says 8 dwords, and the LRH 9" },
        { 8, 0x10, 36, E_SEND_VL, "is for VL1" },
        { 8, 0x01, 36, E_SEND_LENGTH, "with link version 1" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint8_t bytes[MAX_PACKET];
        g_autofree char *log = NULL;

        packet_build(DATA(1, 8), bytes);
        bytes[cases[i].offset] = cases[i].value;
        card_store(c, buffer_offset(i), bytes, cases[i].size);
        log = take_log(f);
        assert_contains(log, "bad-packet: ");
        assert_contains(log, cases[i].words);
        assert_errors(c, cases[i].error);
        g_assert_cmpuint(card_avail(c, i), ==, GENERATION);
    }
    assert_waiting(c, 0);
}

/* The second packet leaves, with a dword of the first. */
static void send_with_a_gap(Card *c)
{
    uint8_t bytes[MAX_PACKET];
    size_t size = packet_build(DATA(1, 100), bytes);

    card_store(c, buffer_offset(0), bytes, size);
    card_store(c, buffer_offset(0), bytes, 40);
    card_store(c, buffer_offset(0) + 44, bytes + 44, size - 44);
    expect_packet(c, DATA(1, 100));
    expect_packet(c, DATA(1, 100));
}

CARD_TEST(check, unwritten_dword, LOOPED)
{
    g_autoptr(QList) reports = NULL;
    const QDict *report;

    send_with_a_gap(c);
    assert_logged(f, "unwritten-dword: buffer 0: the last of 30 dwords "
                     "launches the packet, but nothing was stored at byte 40");
    reports = card_query(c, "query-ib-reports");
    report = qobject_to(QDict, qlist_peek(reports));
    g_assert_cmpstr(qdict_get_str(report, "rule"), ==, "unwritten-dword");
    g_assert_cmpint(qdict_get_int(report, "count"), ==, 1);
}

CARD_TEST_WITH(check, off, LOOPED, "check=off", "")
{
    send_with_a_gap(c);
    card_put(c, TAIL_ADDR, c->avail);
    assert_register(c, TAIL_ADDR, c->avail);
}

/* A PowerPC loads one byte of the BAR again and again, by an hcall. */
CARD_PLAIN_TEST(check, stop_with_a_stack)
{
    static const uint32_t code[] = {
        0x3860003c,     /* li r3, H_LOGICAL_CI_LOAD */
        0x38800001,     /* li r4, 1 */
        0x3ca02000,     /* lis r5, 0x2000 */
        0x78a583e4,     /* sldi r5, r5, 16 */
        0x64a5c000,     /* oris r5, r5, 0xc000 */
        0x44000022,     /* sc 1 */
        0x4bffffe8,     /* b .-24 */
    };
    g_autoptr(QDict) event = NULL;
    const QDict *data;
    Fixture *f;
    Card c;

    if (skip_unless_pseries()) {
        return;
    }
    f = machine_start_cpu(card_options("check=stop", "-device ehca"), code,
                          ARRAY_SIZE(code));
    card_map(&c, f, 0);
    event = qtest_qmp_eventwait_ref(f->qts, "IB_RULE_BROKEN");
    qtest_qmp_eventwait(f->qts, "STOP");
    data = qdict_get_qdict(event, "data");
    g_assert_cmpstr(qdict_get_str(data, "node"), ==, "c0");
    g_assert_cmphex(qnum_get_uint(qobject_to(QNum, qlist_peek(
        qdict_get_qlist(data, "stack")))), ==, CPU_ENTRY + 20);
    assert_logged(f, "bad-register: the chip takes no load of 1 bytes at 0x0\n"
                     "  at 0x114");
    machine_stop(f);
}
