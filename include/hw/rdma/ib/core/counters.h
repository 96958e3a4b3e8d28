/*
 * The counters of a port
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_COUNTERS_H
#define HW_RDMA_IB_CORE_COUNTERS_H

#include "hw/rdma/ib/core/packet.h"

typedef enum IbDrop {
    IB_DROP_PORT_STATE,     /* the port's state does not allow the packet */
    IB_DROP_NO_ROUTE,
    IB_DROP_ADDRESS,        /* the DLID or DGID is not the port's */
    IB_DROP_MALFORMED,
    IB_DROP_PKEY,
    IB_DROP_QKEY,
    IB_DROP_NO_QP,
    IB_DROP_QP_STATE,
    IB_DROP_WRONG_PEER,     /* service, port or source is not the QP's */
    IB_DROP_NO_RECEIVE,
    IB_DROP_TOO_LONG,       /* above the receive buffer, or a sender's MTU */
    IB_DROP_SEQUENCE,
    IB_DROP_ACCESS,
    IB_DROP_QUEUE_FULL,
    IB_DROP_FAULT,          /* an injected packet fault */
    IB_DROP_COUNT,
} IbDrop;

/* The first four values are the NAK codes of the AETH. */
typedef enum IbNak {
    IB_NAK_SEQUENCE        = 0,
    IB_NAK_INVALID_REQUEST = 1,
    IB_NAK_ACCESS          = 2,
    IB_NAK_OPERATION       = 3,
    IB_NAK_RNR,
    IB_NAK_COUNT,
} IbNak;

#define IB_OPCODE_COUNT (UINT8_MAX + 1)

typedef struct IbTraffic {
    uint64_t packets[IB_OPCODE_COUNT];
    uint64_t bytes[IB_OPCODE_COUNT];    /* as ib_packet_size() */
    uint64_t multicast;
    uint64_t naks[IB_NAK_COUNT];
} IbTraffic;

/* Counters only grow; the PMA clears its view of one by keeping an offset. */
typedef struct IbCounters {
    IbTraffic sent;
    IbTraffic received;
    uint64_t resends;
    uint64_t timeouts;
    uint64_t link_downs;
    uint64_t smp_overflows;     /* the SMPs among the queue-full drops */
    uint64_t pkeys_outbound;    /* the P_Key drops at a switch's output port */
    uint64_t drops[IB_DROP_COUNT];
} IbCounters;

/* @size is the ib_packet_size() of @pkt. */
static inline void ib_count_packet(IbTraffic *traffic, const IbPacket *pkt,
                                   uint32_t size)
{
    traffic->packets[pkt->opcode]++;
    traffic->bytes[pkt->opcode] += size;
    traffic->multicast += ib_lid_is_multicast(pkt->dlid);
}

const char *ib_drop_name(IbDrop cause);
const char *ib_nak_name(IbNak nak);

#endif
