/*
 * InfiniPath qtests: PCI, properties, registers, the EEPROM and resets
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "standard-headers/linux/pci_regs.h"
#include "card.h"

CARD_TEST(device, pci, MAPPED)
{
    uint8_t express = card_capability(c, PCI_CAP_ID_EXP);

    g_assert_cmphex(card_config(c, PCI_VENDOR_ID), ==, 0x00101fc1);
    g_assert_cmphex(card_config(c, PCI_CLASS_REVISION), ==, 0x0c060002);
    g_assert_cmphex(card_config(c, express + PCI_EXP_LNKCTL) >> 16, ==, 0x81);
    card_set_config(c, PCI_BASE_ADDRESS_0, UINT32_MAX);
    g_assert_cmphex(card_config(c, PCI_BASE_ADDRESS_0), ==,
                    0xffe00000 | PCI_BASE_ADDRESS_MEM_TYPE_64);
}

CARD_TEST(device, registers, MAPPED)
{
    static const uint64_t values[][2] = {
        { REVISION, 0x0202010402 }, { 0x010, PAGE }, { 0x018, 5 },
        { 0x038, HDR_TAIL }, { 0x040, COUNTERS }, { ERR_STATUS, E_RESET },
        { EXT_STATUS, 0x0003000000004000 }, { 0x128, TIDS }, { 0x130, 512 },
        { 0x138, EAGER }, { 0x140, EAGER_COUNT }, { 0x1c8, 0x0017000000100000 },
        { 0x1d0, 0x0000108000000880 }, { 0x1d8, 0x0000000800000070 },
        { IBC_STATUS, DISABLED }, { CONTROL, 0 }, { INT_STATUS, 0 },
    };
    uint32_t half;

    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        assert_register(c, values[i][0], values[i][1]);
    }
    card_put(c, SCRATCH, 0x0123456789abcdef);
    assert_register(c, SCRATCH, 0x0123456789abcdef);
    qtest_memread(f->qts, c->bar + SCRATCH + 4, &half, sizeof(half));
    g_assert_cmphex(le32_to_cpu(half), ==, 0x01234567);

    card_put(c, MDIO, 1 << 30);
    assert_register(c, MDIO, BIT_ULL(31));
    card_store(c, EAGER + 8, "\x78\x56\x34\x12", 4);
    assert_register(c, EAGER + 8, 0x12345678);
    card_store(c, TIDS + 8, "\x78\x56\x34\x12", 4);
    assert_register(c, TIDS + 8, 0);
    assert_errors(c, E_RESET);
}

CARD_TEST(device, counters, LOOPED)
{
    card_send(c, DATA(1, 100));
    assert_counter(c, N_SENT, 1);
    assert_counter(c, N_SENT_DWORDS, 31);
    assert_counter(c, N_RECEIVED, 1);
    assert_counter(c, N_RECEIVED_DWORDS, 31);

    /* As qib_6120_quiet_serdes() does, with the counters stopped too */
    card_put(c, DIAG, BIT_ULL(60) | BIT_ULL(61));
    card_put(c, COUNTERS + 8 * N_SYMBOL, 7);
    card_send(c, DATA(2, 100));
    assert_counter(c, N_SYMBOL, 7);
    assert_counter(c, N_SENT, 1);
}

CARD_TEST_WITH(device, eeprom, MAPPED, "guid=0x0011223344556677|", "")
{
    uint8_t bytes[EEPROM_SIZE];

    g_assert_true(eeprom_read(c, 0, bytes, sizeof(bytes)));
    g_assert_cmpuint(bytes[0], ==, 2);
    g_assert_true(eeprom_is_sound(bytes));
    g_assert_cmphex(ldq_be_p(bytes + 3), ==, 0x0011223344556677);
    g_assert_cmpuint(bytes[11], ==, 1);
    g_assert_cmpstr((char *)bytes + 46, ==, "Tested successfully");

    g_assert_true(eeprom_read(c + 1, 3, bytes, 8));
    g_assert_cmphex(ldq_be_p(bytes), ==, 0x0011750000000200);

    /* A write outlasts a reset, and the offset wraps. */
    g_assert_true(eeprom_write(c, 126, (const uint8_t *)"ab", 2));
    machine_reset(f);
    card_map(c, f, 0);
    g_assert_true(eeprom_read(c, 126, bytes, 3));
    g_assert_cmpmem(bytes, 3, "ab\2", 3);
}

static void make_busy(Card *c)
{
    card_send(c, DATA(1, 100));
    card_put(c, SEND_CTRL, UPDATE_AVAIL);
    card_send(c, DATA(2, 100));
    card_put(c, SCRATCH, 1);
}

static void assert_works_afresh(Fixture *f, Card *c)
{
    g_autoptr(QList) busy = card_query(c, "query-ipath-buffers");

    g_assert_true(qlist_empty(busy));
    card_map(c, f, 0);
    assert_register(c, SCRATCH, 0);
    assert_register(c, IBC_STATUS, DISABLED);
    assert_register(c, ERR_STATUS, E_RESET);
    assert_counter(c, N_SENT, 0);
    card_probe(c, SMALL_RING);
    card_loop(c);
    assert_waiting(c, 0);
    card_send(c, DATA(3, 100));
    expect_packet(c, DATA(3, 100));
}

CARD_TEST(device, chip_reset, LOOPED)
{
    make_busy(c);
    card_put(c, CONTROL, CHIP_RESET | LINK_ENABLE);
    g_assert_cmphex(card_config(c, PCI_COMMAND) & 0xffff, ==, 0);
    g_assert_cmphex(card_config(c, PCI_BASE_ADDRESS_0) & ~15, ==, 0);
    assert_works_afresh(f, c);
}

CARD_TEST(device, system_reset, LOOPED)
{
    int64_t fault = card_add_fault(c, "receive=bad-icrc,nth=3");

    make_busy(c);
    machine_reset(f);
    assert_works_afresh(f, c);

    /* The fault has outlasted the reset, with its matches. */
    card_send(c, DATA(4, 100));
    expect_flags(c, RHF_ICRC);
    card_end_fault(c, fault, 1);
}

CARD_TEST_WITH(device, reset_drops_delayed, JOINED, "|", "")
{
    int64_t fault = card_add_fault(c, "packet=delay,delay=10s");

    card_send(c, DATA(1, 100, .dlid = card_lid(c + 1)));
    card_put(c, CONTROL, CHIP_RESET);
    card_end_fault(c, fault, 1);
    card_map(c, f, 0);
    card_probe(c, SMALL_RING);
    cards_join(c, 2);
    settle(f);
    assert_counter(c + 1, N_RCV_DROPS, 0);
    assert_waiting(c + 1, 0);
}

/* After ib_qib's unload, the next probe takes the generations as they are. */
CARD_TEST(device, reload, LOOPED)
{
    card_send_from(c, 5, DATA(1, 100));
    card_put(c, INT_MASK, 0);
    card_put(c, RCV_CTRL, 0);
    card_put(c, SEND_CTRL, 0);
    card_command(c, DO_DISABLE);
    card_put(c, CONTROL, FREEZE);

    card_probe(c, SMALL_RING);
    g_assert_cmpuint(card_avail(c, 5), ==, GENERATION);
    card_loop(c);
    card_send_from(c, 5, DATA(2, 100));
    expect_packet(c, DATA(2, 100));
}

/* What a QEMU with @device says on its way to the monitor; and its status */
static char *try_device(const char *device, int *status)
{
    g_autofree char *command = g_strdup_printf(
        "echo quit | \"$QTEST_QEMU_BINARY\" -M %s -m 256 -accel qtest -S "
        "-nodefaults -display none -monitor stdio -device %s",
        is_pseries() ? "pseries,x-vof=on" : "q35", device);
    const char *argv[] = { "/bin/sh", "-c", command, NULL };
    char *errors;

    g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL,
                               G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
                               &errors, status, NULL));
    return errors;
}

CARD_PLAIN_TEST(device, root_bus)
{
    const char *bridged = strstr(card_options("", ""), "-device ") + 8;
    int status;
    g_autofree char *warned = try_device("ipath", &status);
    g_autofree char *silent = NULL;

    g_assert_cmpint(status, ==, 0);
    assert_contains(warned, "warning: ipath0 is on a root bus");
    silent = try_device(bridged, &status);
    g_assert_cmpint(status, ==, 0);
    g_assert_null(strstr(silent, "ipath"));
}

CARD_PLAIN_TEST(device, bad_properties)
{
    static const char *const cases[][2] = {
        { "ipath,guid=0xffffffffffffffff", "guid must not be all ones" },
        { "ipath,guid=0xffffffffff", "three zero bytes" },
        { "ipath,sm=on", "sm=on needs agents" },
        { "ipath,check=maybe", "'check' does not accept value 'maybe'" },
        { "ipath,fault=hardware=64", "HwErrStatus has bits 0 to 63" },
        { "ipath -device ipath,guid=0x0011750000000100", "GUID" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        int status;
        g_autofree char *errors = try_device(cases[i][0], &status);

        g_assert_cmpint(WEXITSTATUS(status), ==, 1);
        assert_contains(errors, cases[i][1]);
    }
}
