/*
 * Packets as bytes on the wire, and their two CRCs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <zlib.h>
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "qemu/iov.h"
#include "hw/rdma/ib/core/wire.h"

#define TRAILER_SIZE    (IB_ICRC_SIZE + IB_VCRC_SIZE)

/* Values of the LRH's next-header field; 0 and 1 are raw packets. */
#define NEXT_BTH        2
#define NEXT_GRH        3

#define VCRC_POLYNOMIAL 0xd008  /* 0x100b, reflected */

/* A big-endian field of the headers that follow the BTH */
typedef struct Extension {
    unsigned when;
    uint8_t wire_size;
    uint8_t size;
    uint8_t offset;
    uint64_t mask;
} Extension;

#define EXTENSION(when, wire_size, bits, member) \
    { when, wire_size, sizeof_field(IbPacket, member), \
      offsetof(IbPacket, member), MAKE_64BIT_MASK(0, bits) }

static const Extension extensions[] = {
    EXTENSION(IB_HAS_DETH, 4, 32, qkey),
    EXTENSION(IB_HAS_DETH, 4, 24, src_qp),
    EXTENSION(IB_HAS_RETH | IB_HAS_ATOMIC_ETH, 8, 64, va),
    EXTENSION(IB_HAS_RETH | IB_HAS_ATOMIC_ETH, 4, 32, rkey),
    EXTENSION(IB_HAS_RETH, 4, 32, dma_length),
    EXTENSION(IB_HAS_ATOMIC_ETH, 8, 64, swap_add),
    EXTENSION(IB_HAS_ATOMIC_ETH, 8, 64, compare),
    EXTENSION(IB_HAS_AETH, 1, 8, syndrome),
    EXTENSION(IB_HAS_AETH, 3, 24, msn),
    EXTENSION(IB_HAS_ATOMIC_ACK, 8, 64, original),
    EXTENSION(IB_HAS_IMM, 4, 32, immediate),
};

static bool ib_wire_has_grh(const uint8_t *wire)
{
    return (wire[1] & 3) == NEXT_GRH;
}

static size_t ib_wire_bth_offset(const uint8_t *wire)
{
    return IB_LRH_SIZE + (ib_wire_has_grh(wire) ? IB_GRH_SIZE : 0);
}

static bool ib_wire_has_bth(const uint8_t *wire, size_t size)
{
    return (wire[1] & 3) >= NEXT_BTH &&
           size >= ib_wire_bth_offset(wire) + IB_BTH_SIZE + TRAILER_SIZE;
}

size_t ib_wire_header_size(const uint8_t *in, size_t size)
{
    size_t bth = ib_wire_bth_offset(in);

    if ((in[1] & 3) < NEXT_BTH) {
        return IB_LRH_SIZE;
    }
    return bth + IB_BTH_SIZE +
           (ib_wire_has_bth(in, size) ? ib_opcode_extension_size(in[bth]) : 0);
}

/* The ICRC covers all but the fields that a switch or a router may change. */
static uint32_t ib_wire_icrc(const uint8_t *wire, size_t size)
{
    uint8_t head[IB_LRH_SIZE + IB_GRH_SIZE + IB_BTH_SIZE];
    size_t bth = ib_wire_bth_offset(wire);
    size_t head_size = bth + IB_BTH_SIZE;

    memcpy(head, wire, head_size);
    head[0] |= 0xf0;
    if (ib_wire_has_grh(wire)) {
        memset(head, 0xff, IB_LRH_SIZE);
        head[IB_LRH_SIZE] |= 0x0f;
        memset(head + IB_LRH_SIZE + 1, 0xff, 3);
        head[IB_LRH_SIZE + 7] = 0xff;
    }
    head[bth + 4] = 0xff;
    return crc32(crc32(0, head, head_size), wire + head_size,
                 size - head_size - TRAILER_SIZE);
}

static uint16_t ib_wire_vcrc(const uint8_t *wire, size_t size)
{
    static uint16_t table[256];
    uint16_t crc = 0xffff;

    if (!table[1]) {
        for (unsigned i = 0; i < ARRAY_SIZE(table); i++) {
            table[i] = i;
            for (unsigned bit = 0; bit < 8; bit++) {
                table[i] = table[i] >> 1 ^ (table[i] & 1 ? VCRC_POLYNOMIAL : 0);
            }
        }
    }
    for (size_t i = 0; i < size - IB_VCRC_SIZE; i++) {
        crc = crc >> 8 ^ table[(crc ^ wire[i]) & 0xff];
    }
    return ~crc;
}

static bool ib_wire_icrc_valid(const uint8_t *in, size_t size)
{
    return (uint32_t)ldl_le_p(in + size - TRAILER_SIZE) ==
           ib_wire_icrc(in, size);
}

static bool ib_wire_vcrc_valid(const uint8_t *in, size_t size)
{
    return lduw_le_p(in + size - IB_VCRC_SIZE) == ib_wire_vcrc(in, size);
}

bool ib_wire_crcs_valid(const uint8_t *in, size_t size)
{
    return ib_wire_icrc_valid(in, size) && ib_wire_vcrc_valid(in, size);
}

bool ib_wire_has_crcs(const uint8_t *in, size_t size)
{
    static const uint8_t zeros[TRAILER_SIZE];

    return size >= TRAILER_SIZE &&
           memcmp(in + size - TRAILER_SIZE, zeros, TRAILER_SIZE);
}

void ib_wire_set_vcrc(uint8_t *wire, size_t size)
{
    stw_le_p(wire + size - IB_VCRC_SIZE, ib_wire_vcrc(wire, size));
}

void ib_wire_set_crcs(uint8_t *wire, size_t size)
{
    stl_le_p(wire + size - TRAILER_SIZE,
             ib_wire_has_bth(wire, size) ? ib_wire_icrc(wire, size) : 0);
    ib_wire_set_vcrc(wire, size);
}

bool ib_wire_icrc_is_wrong(const uint8_t *in, size_t size)
{
    return ib_wire_has_bth(in, size) && ldl_le_p(in + size - TRAILER_SIZE) &&
           !ib_wire_icrc_valid(in, size);
}

static uint8_t *ib_wire_write_extensions(const IbPacket *pkt, uint8_t *out)
{
    unsigned flags = ib_opcode_flags(pkt->opcode);

    for (unsigned i = 0; i < ARRAY_SIZE(extensions); i++) {
        const Extension *field = &extensions[i];

        if (flags & field->when) {
            uint64_t value = field->mask &
                ldn_he_p((const uint8_t *)pkt + field->offset, field->size);

            for (unsigned left = field->wire_size; left--;) {
                *out++ = value >> 8 * left;
            }
        }
    }
    return out;
}

size_t ib_packet_flatten(const IbPacket *pkt, uint8_t *out, bool crcs)
{
    size_t size = ib_wire_size(pkt);
    unsigned pad = -pkt->length & 3;
    uint8_t *at = out + IB_LRH_SIZE;

    assert(size <= IB_WIRE_MAX);
    if (pkt->bytes) {
        /* A switch may have changed the VL, which the ICRC leaves out. */
        memcpy(out, pkt->bytes, pkt->size);
        out[0] = deposit32(out[0], 4, 4, pkt->vl);
        ib_wire_set_vcrc(out, size);
        return size;
    }
    out[0] = pkt->vl << 4;
    out[1] = pkt->sl << 4 | (pkt->has_grh ? NEXT_GRH : NEXT_BTH);
    stw_be_p(out + 2, pkt->dlid);
    stw_be_p(out + 4, size / 4);
    stw_be_p(out + 6, pkt->slid);
    if (pkt->has_grh) {
        ib_packet_write_grh(pkt, at);
        at += IB_GRH_SIZE;
    }

    at[0] = pkt->opcode;
    at[1] = pkt->solicited << 7 | pkt->migrated << 6 | pad << 4;
    stw_be_p(at + 2, pkt->pkey);
    stl_be_p(at + 4, pkt->dest_qp & IB_24_BITS);
    stl_be_p(at + 8, (uint32_t)pkt->ack_request << 31 |
                     (pkt->psn & IB_24_BITS));
    at = ib_wire_write_extensions(pkt, at + IB_BTH_SIZE);

    at += iov_to_buf(pkt->iov, pkt->iov_count, 0, at, pkt->length);
    memset(at, 0, out + size - at);
    if (crcs) {
        ib_wire_set_crcs(out, size);
    }
    return size;
}

static bool ib_wire_read_grh(const uint8_t *in, size_t transport_size,
                             IbGrh *grh)
{
    uint32_t word = ldl_be_p(in);

    grh->traffic_class = extract32(word, 20, 8);
    grh->flow_label = extract32(word, 0, 20);
    grh->hop_limit = in[7];
    memcpy(grh->sgid, in + 8, IB_GID_SIZE);
    memcpy(grh->dgid, in + 24, IB_GID_SIZE);
    return word >> 28 == IB_GRH_VERSION && in[6] == IB_GRH_NEXT_BTH &&
           lduw_be_p(in + 4) == transport_size;
}

static const uint8_t *ib_wire_read_extensions(const uint8_t *in, unsigned flags,
                                              IbPacket *pkt)
{
    for (unsigned i = 0; i < ARRAY_SIZE(extensions); i++) {
        const Extension *field = &extensions[i];
        uint64_t value = 0;

        if (flags & field->when) {
            for (unsigned left = field->wire_size; left--;) {
                value = value << 8 | *in++;
            }
            stn_he_p((uint8_t *)pkt + field->offset, field->size,
                     value & field->mask);
        }
    }
    return in;
}

/*
 * Clear @pkt and decode the LRH.  Returns false unless the link version is 0
 * and the length field agrees with @size.
 */
static bool ib_wire_read_lrh(const uint8_t *in, size_t size, IbPacket *pkt)
{
    *pkt = ib_blank_packet;
    pkt->vl = in[0] >> 4;
    pkt->sl = in[1] >> 4;
    pkt->dlid = lduw_be_p(in + 2);
    pkt->slid = lduw_be_p(in + 6);
    return !(in[0] & 15) &&
           extract32(lduw_be_p(in + 4), 0, 11) * 4 + IB_VCRC_SIZE == size;
}

static void ib_wire_read_bth(const uint8_t *bth, IbPacket *pkt)
{
    pkt->opcode = bth[0];
    pkt->solicited = bth[1] & 0x80;
    pkt->migrated = bth[1] & 0x40;
    pkt->pkey = lduw_be_p(bth + 2);
    pkt->dest_qp = ldl_be_p(bth + 4) & IB_24_BITS;
    pkt->ack_request = bth[8] & 0x80;
    pkt->psn = ldl_be_p(bth + 8) & IB_24_BITS;
}

bool ib_packet_parse(const uint8_t *in, size_t size, IbPacket *pkt,
                     struct iovec *payload)
{
    const uint8_t *bth;
    unsigned flags, pad;
    size_t bare_size;

    if (size < IB_LRH_SIZE + IB_BTH_SIZE + TRAILER_SIZE ||
        !ib_wire_read_lrh(in, size, pkt) || (in[1] & 3) < NEXT_BTH) {
        return false;
    }
    pkt->has_grh = ib_wire_has_grh(in);
    bth = in + IB_LRH_SIZE;
    if (pkt->has_grh) {
        if (size < IB_LRH_SIZE + IB_GRH_SIZE + IB_BTH_SIZE + TRAILER_SIZE ||
            !ib_wire_read_grh(bth,
                              size - IB_LRH_SIZE - IB_GRH_SIZE - IB_VCRC_SIZE,
                              &pkt->grh)) {
            return false;
        }
        bth += IB_GRH_SIZE;
    }

    ib_wire_read_bth(bth, pkt);
    flags = ib_opcode_flags(pkt->opcode);
    pad = extract32(bth[1], 4, 2);
    bare_size = ib_wire_size(pkt);
    if (!flags || (bth[1] & 15) || size < bare_size + pad ||
        size - bare_size > (flags & IB_HAS_PAYLOAD ? IB_MAX_PAYLOAD : 0)) {
        return false;
    }

    pkt->length = size - bare_size - pad;
    payload->iov_base = (void *)ib_wire_read_extensions(bth + IB_BTH_SIZE,
                                                        flags, pkt);
    payload->iov_len = pkt->length;
    pkt->iov = payload;
    pkt->iov_count = 1;
    return true;
}

static bool ib_wire_read_opaque(const uint8_t *in, size_t size, IbPacket *pkt)
{
    size_t bth = ib_wire_bth_offset(in);
    const size_t most_overhead = IB_WIRE_MAX - IB_MAX_PAYLOAD;

    if (!ib_wire_read_lrh(in, size, pkt)) {
        return false;
    }
    pkt->opaque = true;
    pkt->length = size > most_overhead ? size - most_overhead : 0;
    if ((in[1] & 3) >= NEXT_BTH && size >= bth + IB_BTH_SIZE + IB_VCRC_SIZE) {
        ib_wire_read_bth(in + bth, pkt);
    } else {
        pkt->opcode = IB_OPCODE_NONE;
    }
    return true;
}

bool ib_packet_from_wire(const uint8_t *in, size_t size, bool need_vcrc,
                         IbPacket *pkt, struct iovec *payload)
{
    bool has_crcs, known;

    if (size < IB_LRH_SIZE + IB_VCRC_SIZE || size > IB_WIRE_MAX) {
        return false;
    }
    has_crcs = (need_vcrc || ib_wire_has_crcs(in, size)) &&
               ib_wire_vcrc_valid(in, size);
    if (need_vcrc && !has_crcs) {
        return false;
    }
    known = ib_packet_parse(in, size, pkt, payload) &&
            ib_packet_is_valid(pkt) &&
            (!has_crcs || ib_wire_icrc_valid(in, size));
    if (!known && !ib_wire_read_opaque(in, size, pkt)) {
        return false;
    }
    if (has_crcs || !known) {
        pkt->bytes = in;
        pkt->size = size - IB_VCRC_SIZE;
    }
    return true;
}

bool ib_packet_from_shared(const uint8_t *in, size_t size, bool need_vcrc,
                           uint8_t copy[IB_WIRE_MAX], IbPacket *pkt,
                           struct iovec *payload)
{
    const size_t most_overhead = IB_WIRE_MAX - IB_MAX_PAYLOAD;

    if (size > IB_WIRE_MAX) {
        return false;
    }
    if (!need_vcrc && size > most_overhead + IB_SMP_SIZE &&
        !ib_wire_has_crcs(in, size)) {
        memcpy(copy, in, most_overhead);
        barrier();
        if (ib_packet_parse(copy, size, pkt, payload) &&
            ib_packet_is_valid(pkt)) {
            payload->iov_base =
                (void *)(in + ((const uint8_t *)payload->iov_base - copy));
            return true;
        }
    }
    memcpy(copy, in, size);
    barrier();
    return ib_packet_from_wire(copy, size, need_vcrc, pkt, payload);
}
