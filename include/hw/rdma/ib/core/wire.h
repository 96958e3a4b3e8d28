/*
 * Packets as bytes on the wire, from the LRH to the VCRC
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_WIRE_H
#define HW_RDMA_IB_CORE_WIRE_H

#include "hw/rdma/ib/core/packet.h"

#define IB_VCRC_SIZE    2

/* The largest packet; 28 is the longest extension header, the AtomicETH. */
#define IB_WIRE_MAX (IB_LRH_SIZE + IB_GRH_SIZE + IB_BTH_SIZE + 28 + \
                     IB_MAX_PAYLOAD + IB_ICRC_SIZE + IB_VCRC_SIZE)

static inline size_t ib_wire_size(const IbPacket *pkt)
{
    return ib_packet_size(pkt) + IB_VCRC_SIZE;
}

/*
 * Write the packet's ib_wire_size() bytes, at most IB_WIRE_MAX, and return
 * their number.  Without @crcs both CRC fields are zero, unless pkt->bytes is
 * set: those bytes keep their ICRC, right or wrong, and get a right VCRC.
 */
size_t ib_packet_flatten(const IbPacket *pkt, uint8_t *out, bool crcs);

/*
 * Decode exactly one packet from untrusted bytes, without checking its CRCs.
 * @pkt borrows @payload, which points into @in.
 */
bool ib_packet_parse(const uint8_t *in, size_t size, IbPacket *pkt,
                     struct iovec *payload);

/*
 * Make a packet of any untrusted bytes; false if the length in their LRH is not
 * @size.  With @need_vcrc the VCRC must be right too.  A right VCRC shows that
 * the sender has computed its CRCs, so a wrong ICRC then makes the packet
 * opaque.  @pkt borrows @in and @payload.
 */
bool ib_packet_from_wire(const uint8_t *in, size_t size, bool need_vcrc,
                         IbPacket *pkt, struct iovec *payload);

/*
 * Like ib_packet_from_wire(), for bytes that another process can change
 * meanwhile.  All that is decoded or checked is first copied to @copy, and @pkt
 * borrows that too.  Only a long payload stays in @in, as it may in a guest.
 */
bool ib_packet_from_shared(const uint8_t *in, size_t size, bool need_vcrc,
                           uint8_t copy[IB_WIRE_MAX], IbPacket *pkt,
                           struct iovec *payload);

/* Whether either CRC field is nonzero */
bool ib_wire_has_crcs(const uint8_t *in, size_t size);

/* Set the VCRC at the end of @size bytes. */
void ib_wire_set_vcrc(uint8_t *wire, size_t size);

/*
 * The next three take any bytes, of at least IB_MIN_PACKET and the VCRC.
 *
 * The size that the headers claim, which may exceed @size
 */
size_t ib_wire_header_size(const uint8_t *in, size_t size);
/* Set both CRCs.  Bytes with no whole BTH get an ICRC of zero. */
void ib_wire_set_crcs(uint8_t *wire, size_t size);
/* An ICRC of zero was not computed, and so is not wrong. */
bool ib_wire_icrc_is_wrong(const uint8_t *in, size_t size);

/* Whether both CRCs are right, in bytes that ib_packet_parse() accepts */
bool ib_wire_crcs_valid(const uint8_t *in, size_t size);

#endif
