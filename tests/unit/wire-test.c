/*
 * Packets as bytes: the layout, the CRCs, and a parser that trusts nothing
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/core/wire.h"
#include "fixture.h"

static IbPacket sample(uint8_t opcode, bool has_grh, uint32_t length)
{
    static uint8_t bytes[IB_MAX_PAYLOAD] = { 0xd1, 0xd2, 0xd3, 0xd4, 0xd5 };
    static const struct iovec iov[] = {
        { bytes, 2 }, { bytes + 2, sizeof(bytes) - 2 },
    };

    return (IbPacket) {
        .vl = 3, .sl = 5, .dlid = 0x0102, .slid = 0x0304,
        .has_grh = has_grh,
        .grh = { 0x12, 0x40, 0x34567, { 0xfe, [15] = 1 }, { 0xff, [15] = 2 } },
        .opcode = opcode, .solicited = true, .ack_request = true,
        .pkey = 0x8001, .dest_qp = 0x0a0b0c, .psn = 0x0d0e0f,
        .qkey = 0x11121314, .src_qp = 0x151617,
        .va = 0x2122232425262728, .rkey = 0x31323334, .dma_length = 0x35363738,
        .swap_add = 0x4142434445464748, .compare = 0x5152535455565758,
        .syndrome = 0x61, .msn = 0x626364, .original = 0x7172737475767778,
        .immediate = 0x81828384,
        .length = ib_opcode_flags(opcode) & IB_HAS_PAYLOAD ? length : 0,
        .iov_count = ARRAY_SIZE(iov), .iov = iov,
    };
}

UNIT_TEST("/wire/layout", test_layout)
{
    static const struct {
        uint8_t opcode;
        bool has_grh;
        const char *hex;
    } cases[] = {
        { 0x0b, false, "30520102000d0304" "0bb08001000a0b0c800d0e0f"
          "21222324252627283132333435363738" "81828384" "d1d2d3d4d5000000" },
        { 0x12, false, "3052010200090304" "12808001000a0b0c800d0e0f"
          "61626364" "7172737475767778" },
        { 0x13, false, "30520102000d0304" "13808001000a0b0c800d0e0f"
          "212223242526272831323334" "4142434445464748" "5152535455565758" },
        { 0x65, true, "3053010200150304" "6123456700241b40"
          "fe000000000000000000000000000001" "ff000000000000000000000000000002"
          "65b08001000a0b0c800d0e0f" "1112131400151617" "81828384"
          "d1d2d3d4d5000000" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        IbPacket pkt = sample(cases[i].opcode, cases[i].has_grh, 5);
        g_autoptr(GString) hex = g_string_new(NULL);
        g_autofree char *expected = g_strconcat(cases[i].hex, "000000000000",
                                                NULL);
        uint8_t bytes[IB_WIRE_MAX];
        size_t size;

        memset(bytes, 0xee, sizeof(bytes));
        size = ib_packet_flatten(&pkt, bytes, false);
        for (size_t j = 0; j < size; j++) {
            g_string_append_printf(hex, "%02x", bytes[j]);
        }
        g_assert_cmpstr(hex->str, ==, expected);
    }
}

UNIT_TEST("/wire/round-trip", test_round_trip)
{
    static const uint32_t lengths[] = { 0, 1, 2, 3, 4, 4095, 4096 };
    unsigned known = 0;

    for (unsigned opcode = 0; opcode < 256; opcode++) {
        known += !!ib_opcode_flags(opcode);
        for (unsigned i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
            IbPacket pkt = sample(opcode, i & 1, lengths[i / 2]), parsed;
            uint8_t first[IB_WIRE_MAX], second[IB_WIRE_MAX];
            size_t size = ib_packet_flatten(&pkt, first, true);
            struct iovec payload;

            g_assert_cmpint(ib_packet_parse(first, size, &parsed, &payload), ==,
                            !!ib_opcode_flags(opcode));
            if (ib_opcode_flags(opcode)) {
                g_assert_cmpuint(parsed.length, ==, pkt.length);
                g_assert_cmpuint(ib_packet_flatten(&parsed, second, true), ==,
                                 size);
                g_assert_cmpmem(first, size, second, size);
            }
        }
    }
    g_assert_cmpuint(known, ==, 35);
}

UNIT_TEST("/wire/crcs-see-every-bit", test_crcs)
{
    for (int has_grh = 0; has_grh < 2; has_grh++) {
        IbPacket pkt = sample(0x64, has_grh, 50);
        uint8_t bytes[IB_WIRE_MAX];
        size_t size = ib_packet_flatten(&pkt, bytes, true);

        g_assert_true(ib_wire_crcs_valid(bytes, size));
        for (size_t bit = 0; bit < 8 * size; bit++) {
            bytes[bit / 8] ^= 1 << bit % 8;
            g_assert_false(ib_wire_crcs_valid(bytes, size));
            bytes[bit / 8] ^= 1 << bit % 8;
        }
    }
}

UNIT_TEST("/wire/refused", test_refused)
{
    static const struct {
        uint8_t opcode, length, offset, flip;
    } cases[] = {
        { 0x04, 8, 0, 0x01 },   /* link version */
        { 0x04, 8, 1, 0x02 },   /* a raw packet */
        { 0x04, 8, 5, 0x01 },   /* packet length */
        { 0x04, 8, 8, 0x20 },   /* IP version */
        { 0x04, 8, 13, 0x04 },  /* the GRH's length */
        { 0x04, 8, 14, 0x01 },  /* next header */
        { 0x04, 8, 49, 0x01 },  /* transport version */
        { 0x04, 0, 49, 0x10 },  /* padding without a payload */
        { 0x04, 8, 48, 0x0e },  /* no room for a RETH */
        { 0x04, 8, 48, 0x15 },  /* an ACK with a payload */
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        IbPacket pkt = sample(cases[i].opcode, true, cases[i].length);
        uint8_t bytes[IB_WIRE_MAX];
        size_t size = ib_packet_flatten(&pkt, bytes, false);
        struct iovec payload;

        for (size_t cut = 0; cut < size; cut++) {
            g_autofree uint8_t *start = g_memdup2(bytes, cut);

            g_assert_false(ib_packet_parse(start, cut, &pkt, &payload));
        }
        bytes[cases[i].offset] ^= cases[i].flip;
        g_assert_false(ib_packet_parse(bytes, size, &pkt, &payload));
    }
}

UNIT_TEST("/wire/header-size", test_header_size)
{
    uint8_t wire[IB_WIRE_MAX];

    for (unsigned opcode = 0; opcode <= UINT8_MAX; opcode++) {
        for (int grh = 0; grh < 2; grh++) {
            IbPacket pkt = sample(opcode, grh, 8);
            size_t size = ib_packet_flatten(&pkt, wire, false);

            g_assert_cmpuint(ib_wire_header_size(wire, size), ==,
                             size - pkt.length - IB_ICRC_SIZE - IB_VCRC_SIZE);
        }
    }

    /* A GRH is claimed but cut short; and a raw packet has only its LRH. */
    g_assert_cmpuint(ib_wire_header_size(wire, IB_MIN_PACKET + IB_VCRC_SIZE),
                     ==, 60);
    wire[1] = 0;
    g_assert_cmpuint(ib_wire_header_size(wire, 100), ==, IB_LRH_SIZE);
}

UNIT_TEST("/wire/crcs-of-any-bytes", test_crcs_of_any_bytes)
{
    IbPacket pkt = sample(0x04, true, 8);
    uint8_t wire[IB_WIRE_MAX];
    size_t size = ib_packet_flatten(&pkt, wire, false);

    g_assert_false(ib_wire_icrc_is_wrong(wire, size));
    ib_wire_set_crcs(wire, size);
    g_assert_true(ib_wire_crcs_valid(wire, size));
    g_assert_false(ib_wire_icrc_is_wrong(wire, size));
    wire[size - 8] ^= 1;
    g_assert_true(ib_wire_icrc_is_wrong(wire, size));

    /* These bytes end within the GRH, so they get no ICRC. */
    size = IB_MIN_PACKET + IB_VCRC_SIZE;
    g_assert_false(ib_wire_icrc_is_wrong(wire, size));
    ib_wire_set_crcs(wire, size);
    g_assert_cmpmem(wire + size - 6, 4, "\0\0\0\0", 4);
}

/* Once decoded, nothing but a long payload depends on the shared bytes. */
UNIT_TEST("/wire/shared-bytes", test_shared_bytes)
{
    static const struct {
        uint32_t length;
        bool crcs, need_vcrc, unknown, borrows;
    } cases[] = {
        { IB_MAX_PAYLOAD, .borrows = true },
        { 1021, .borrows = true },
        { IB_SMP_SIZE },
        { IB_MAX_PAYLOAD, .crcs = true },
        { IB_MAX_PAYLOAD, .crcs = true, .need_vcrc = true },
        { IB_MAX_PAYLOAD, .unknown = true },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint8_t wire[IB_WIRE_MAX], shared[IB_WIRE_MAX], again[IB_WIRE_MAX];
        uint8_t copy[IB_WIRE_MAX];
        IbPacket pkt = sample(0x0b, true, cases[i].length);
        size_t size = ib_packet_flatten(&pkt, wire, cases[i].crcs);
        size_t header = ib_wire_header_size(wire, size);
        struct iovec payload;

        if (cases[i].unknown) {
            wire[IB_LRH_SIZE + IB_GRH_SIZE] |= 0xe0;
        }
        memcpy(shared, wire, size);
        g_assert_true(ib_packet_from_shared(shared, size, cases[i].need_vcrc,
                                            copy, &pkt, &payload));
        g_assert_cmpint(pkt.opaque, ==, cases[i].unknown);
        if (cases[i].borrows) {
            g_assert_true(payload.iov_base == shared + header);
            memset(shared, 0xff, header);
        } else {
            memset(shared, 0xff, size);
        }
        g_assert_cmpuint(ib_packet_flatten(&pkt, again, false), ==, size);
        g_assert_cmpmem(again, size - IB_VCRC_SIZE, wire, size - IB_VCRC_SIZE);

        memcpy(shared, wire, size);
        g_assert_cmpint(ib_packet_from_shared(shared, size, true, copy, &pkt,
                                              &payload), ==, cases[i].crcs);
        g_assert_false(ib_packet_from_shared(shared, size - 4, false, copy,
                                             &pkt, &payload));
        g_assert_false(ib_packet_from_shared(shared, IB_WIRE_MAX + 1, false,
                                             copy, &pkt, &payload));
    }
}
