/*
 * InfiniPath qtests: faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"

CARD_TEST(fault, receive, LOOPED)
{
    static const struct {
        const char *spec;
        uint32_t flags;         /* 0 if the packet is lost */
        uint64_t error;
        unsigned counter;
    } cases[] = {
        { "receive=bad-icrc", RHF_ICRC, E_ICRC, N_ICRC },
        { "receive=bad-vcrc", RHF_VCRC, E_VCRC, N_VCRC },
        { "receive=no-buffer", RHF_TID, E_BAD_TID, N_BAD_TID },
        { "receive=header-full", 0, E_HEADER_FULL, N_OVERFLOW },
        { "receive=eager-full", 0, E_EAGER_FULL, N_EAGER_FULL },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        int64_t id = card_add_fault(c, cases[i].spec);

        card_send(c, SMP(1));
        expect_packet(c, SMP(1));
        card_send(c, DATA(2, 8));
        if (cases[i].flags) {
            expect_flags(c, cases[i].flags);
        }
        assert_waiting(c, 0);
        assert_errors(c, cases[i].error);
        assert_counter(c, cases[i].counter, 1);
        card_end_fault(c, id, 1);
    }
    card_send(c, DATA(3, 8));
    expect_packet(c, DATA(3, 8));
}

CARD_TEST_WITH(fault, narrowed, LOOPED,
               "fault=receive=bad-icrc,,opcode=send-only,,nth=2,,count=2;"
               "receive=bad-vcrc,,traffic=management", "")
{
    for (unsigned i = 1; i <= 4; i++) {
        card_send(c, &(Packet) { .opcode = 0x11, .extension = 4, .qp = 8 });
        expect_flags(c, 0);
        card_send(c, DATA(i, 8));
        expect_flags(c, i == 2 || i == 3 ? RHF_ICRC : 0);
    }
    card_send(c, SMP(1));
    expect_flags(c, RHF_VCRC);
}

CARD_TEST(fault, probability, LOOPED)
{
    int64_t id = card_add_fault(c, "receive=eager-full,probability=25%");
    unsigned lost = 0;

    for (unsigned i = 0; i < 200; i++) {
        card_send(c, DATA(i, 4));
        if (card_waiting(c, 0)) {
            expect_packet(c, DATA(i, 4));
        } else {
            lost++;
        }
    }
    g_assert_cmpuint(lost, >, 25);
    g_assert_cmpuint(lost, <, 75);
    card_end_fault(c, id, lost);
}

CARD_TEST(fault, irq, LOOPED)
{
    int64_t id = card_add_fault(c, "irq=lost,count=1");

    card_send(c, DATA(1, 8));
    settle(f);
    g_assert_false(card_take_msi(c));
    card_put(c, INT_CLEAR, 0);
    g_assert_true(card_take_msi(c));
    card_end_fault(c, id, 1);

    id = card_add_fault(c, "irq=late,delay=5ms");
    card_put(c, INT_CLEAR, 0);
    step_clock(f, 5 * SCALE_MS - 1);
    g_assert_false(card_take_msi(c));
    step_clock(f, 1);
    g_assert_true(card_take_msi(c));
    card_end_fault(c, id, 1);

    card_calm(c);
    id = card_add_fault(c, "irq=spurious");
    step_clock(f, 1);
    g_assert_true(card_take_msi(c));
    assert_register(c, INT_STATUS, 0);
    card_end_fault(c, id, 1);
}

CARD_TEST_WITH(fault, eeprom, MAPPED,
               "fault=eeprom=silent,,count=2;eeprom=bad-checksum,,nth=1", "")
{
    uint8_t bytes[EEPROM_SIZE] = { };

    g_assert_false(eeprom_write(c, 0, bytes, 4));
    g_assert_false(eeprom_read(c, 0, bytes, sizeof(bytes)));
    g_assert_true(eeprom_read(c, 0, bytes, sizeof(bytes)));
    g_assert_false(eeprom_is_sound(bytes));
    g_assert_true(eeprom_read(c, 0, bytes, sizeof(bytes)));
    g_assert_true(eeprom_is_sound(bytes));
}

CARD_TEST(fault, hardware_names, LOOPED)
{
    static const char *const names[64] = {
        [0] = "pcie-parity", [28] = "poisoned-tlp", [29] = "completion-timeout",
        [40] = "buffer-parity", [41] = "pbc-parity", [42] = "launch-parity",
        [44] = "receive-parity", [54] = "self-test", [55] = "pll-slip",
        [60] = "serdes-pll", [62] = "link-parity", [63] = "63",
    };

    card_put(c, HW_MASK, 0);
    for (unsigned bit = 0; bit < ARRAY_SIZE(names); bit++) {
        if (names[bit]) {
            g_autofree char *spec = g_strconcat("hardware=", names[bit], NULL);

            card_add_fault(c, spec);
            step_clock(f, 1);
            assert_register(c, HW_STATUS, BIT_ULL(bit));
            card_put(c, HW_CLEAR, UINT64_MAX);
        }
    }
}

/* A guest loads its driver long after the faults were armed. */
CARD_TEST_WITH(fault, wait_for_the_driver, MAPPED,
               "fault=hardware=pll-slip,,after=1ms;phy=symbol-error;"
               "irq=spurious", "")
{
    step_clock(f, NANOSECONDS_PER_SECOND);
    assert_register(c, HW_STATUS, 0);
    g_assert_false(card_take_msi(c));
    card_probe(c, SMALL_RING);
    card_put(c, HW_MASK, 0);
    card_loop(c);
    card_end_fault(c, 1, 1);
    card_end_fault(c, 3, 1);
    assert_counter(c, N_SYMBOL, 0);
    step_clock(f, 10 * SCALE_MS);
    assert_counter(c, N_SYMBOL, 1);
}

CARD_TEST(fault, recovery, LOOPED)
{
    card_add_fault(c, "phy=recovery,delay=3ms");
    step_clock(f, 1);
    assert_register(c, IBC_STATUS, RECOVERING);
    assert_errors(c, E_LINK);
    step_clock(f, 3 * SCALE_MS);
    assert_register(c, IBC_STATUS, ACTIVE);
    assert_errors(c, E_LINK);
    assert_counter(c, N_RECOVERIES, 1);

    /* A link that goes down has nothing left to recover from. */
    card_add_fault(c, "phy=recovery,delay=1s");
    step_clock(f, 1);
    card_command(c, DO_DOWN);
    step_clock(f, TRAINING_NS);
    assert_register(c, IBC_STATUS, INIT);
}

CARD_TEST(fault, gpio, LOOPED)
{
    static const char *const specs[] = {
        "phy=flow-control", "phy=overrun", "phy=integrity",
    };

    card_put(c, GPIO_MASK, 0x38);
    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        card_add_fault(c, specs[i]);
        step_clock(f, 1);
        g_assert_true(card_take_msi(c));
        assert_register(c, INT_STATUS, I_GPIO);
        assert_register(c, GPIO_STATUS, 8 << i);
        card_put(c, GPIO_CLEAR, 8 << i);
        assert_register(c, INT_STATUS, 0);
    }
}

CARD_TEST_WITH(fault, triggers, JOINED,
               "fault=phy=symbol-error,,on=active;link=flap,,on=send,,nth=2|"
               "fault=phy=symbol-error,,on=receive,,count=9", "")
{
    const Packet *p = DATA(1, 8, .dlid = card_lid(c + 1));

    assert_counter(c, N_SYMBOL, 1);
    assert_counter(c + 1, N_SYMBOL, 0);
    card_send(c, p);
    assert_register(c, IBC_STATUS, ACTIVE);
    card_send(c, p);
    assert_register(c, IBC_STATUS, QUIET);
    expect_packet(c + 1, p);
    expect_packet(c + 1, p);
    assert_counter(c + 1, N_SYMBOL, 2);
    cards_join(c, 2);
}

CARD_TEST_WITH(fault, packets, JOINED, "|", "")
{
    const Packet *first = DATA(1, 8, .dlid = card_lid(c + 1));
    const Packet *second = DATA(2, 8, .dlid = card_lid(c + 1));

    card_add_fault(c, "packet=drop,nth=1");
    card_add_fault(c, "packet=delay,nth=2");
    card_add_fault(c, "packet=duplicate,nth=3");
    card_send(c, first);
    card_send(c, first);
    card_send(c, second);
    step_clock(f, SCALE_MS);
    expect_packet(c + 1, second);
    expect_packet(c + 1, second);
    expect_packet(c + 1, first);
    assert_waiting(c + 1, 0);
}

CARD_TEST(fault, refused, MAPPED)
{
    static const char *const cases[][2] = {
        { "hardware=rust", "one of: pcie-parity, poisoned-tlp" },
        { "receive=bad-icrc,every=1s", "does not take every" },
        { "packet=drop,qp=9", "there is no parameter 'qp'" },
        { "hcall=any", "there is no parameter 'hcall'" },
        { "phy=overrun,nth=2", "need on or every" },
        { "phy=overrun,delay=1s", "does not take delay" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_qmp_error(f, cases[i][1], "{'execute': 'ib-add-fault', "
                         "'arguments': {'node': 'c0', 'type': 'spec', "
                         "'spec': %s}}", cases[i][0]);
    }
}

CARD_PLAIN_TEST(fault, never_fired)
{
    g_autofree char *path = temp_file(), *errors = NULL;
    g_autofree char *options = g_strdup_printf("2>'%s'", path);

    machine_stop(machine_start(card_options("fault=irq=lost", options)));
    g_assert_true(g_file_get_contents(path, &errors, NULL, NULL));
    unlink(path);
    assert_contains(errors, "ipath0: fault 'irq=lost' never fired");
}
