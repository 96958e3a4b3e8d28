/*
 * Packets as bytes on the wire, from the LRH to the VCRC
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_WIRE_H
#define HW_RDMA_IB_CORE_WIRE_H

#include "hw/rdma/ib/core/packet.h"

#define IB_VCRC_SIZE    2

/* 28 is the longest extension, the AtomicETH. */
#define IB_WIRE_MAX (IB_LRH_SIZE + IB_GRH_SIZE + IB_BTH_SIZE + 28 + \
                     IB_MAX_PAYLOAD + IB_ICRC_SIZE + IB_VCRC_SIZE)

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
