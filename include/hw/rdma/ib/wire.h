/*
 * Packets as bytes on the wire, from the LRH to the VCRC
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_WIRE_H
#define HW_RDMA_IB_WIRE_H

#include "hw/rdma/ib/packet.h"

#define IB_VCRC_SIZE    2

/* LRH, GRH, BTH, the longest extension, payload, ICRC and VCRC */
#define IB_WIRE_MAX \
    (8 + IB_GRH_SIZE + 12 + 28 + IB_MAX_PAYLOAD + 4 + IB_VCRC_SIZE)

static inline size_t ib_wire_size(const IbPacket *pkt)
{
    return ib_packet_size(pkt) + IB_VCRC_SIZE;
}

/*
 * Write the packet's ib_wire_size() bytes, at most IB_WIRE_MAX, and return
 * their number.  Without @crcs both CRC fields are zero.
 */
size_t ib_packet_flatten(const IbPacket *pkt, uint8_t *out, bool crcs);

/*
 * Decode exactly one packet from untrusted bytes, without checking its CRCs.
 * @pkt borrows @payload, which points into @in.
 */
bool ib_packet_parse(const uint8_t *in, size_t size, IbPacket *pkt,
                     struct iovec *payload);

/* Whether both CRCs are right, in bytes that ib_packet_parse() accepts */
bool ib_wire_crcs_valid(const uint8_t *in, size_t size);

#endif
