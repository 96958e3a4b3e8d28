/*
 * The hooks through which debugging tools see and disturb a node
 *
 * Each hook is NULL while no tool needs it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_HOOKS_H
#define HW_RDMA_IB_CORE_HOOKS_H

#include "hw/rdma/ib/core/packet.h"

typedef struct IbDebug IbDebug;
typedef struct IbPort IbPort;
typedef struct IbTap IbTap;

/* A tap sees each packet that touches its node once, at the first port. */
struct IbTap {
    void (*on_packet)(IbTap *tap, const IbPort *port, const IbPacket *pkt);
    uint64_t sequence;
};

/* What can be done to a packet at a port's egress */
typedef enum IbPacketFault {
    IB_PACKET_FAULT_NONE,
    IB_PACKET_FAULT_DROP,
    IB_PACKET_FAULT_DELAY,
    IB_PACKET_FAULT_DUPLICATE,
    IB_PACKET_FAULT_CORRUPT,
} IbPacketFault;

typedef enum IbPortEvent {
    IB_PORT_EVENT_STATE,    /* the detail is the new state */
    IB_PORT_EVENT_DROP,     /* the detail is the cause */
    IB_PORT_EVENT_LOOP,     /* a packet has come back to a switch */
} IbPortEvent;

typedef struct IbNodeHooks {
    IbDebug *debug;         /* the tools' state, which the node does not read */
    IbTap *tap;
    /*
     * Called for every packet that leaves @port.  Sets @delay, in nanoseconds,
     * for IB_PACKET_FAULT_DELAY.
     */
    IbPacketFault (*packet_fault)(IbPort *port, const IbPacket *pkt,
                                  int64_t *delay);
    /* @detail is a constant string; @pkt is NULL for a change of state. */
    void (*event)(IbPort *port, IbPortEvent event, const char *detail,
                  const IbPacket *pkt);
    /* Called for every packet that @port counts as sent or as received */
    void (*packet)(const IbPort *port, bool sent, const IbPacket *pkt);
    /* A QP changes from the state named @from to that named @to. */
    void (*qp_state)(IbDebug *debug, uint32_t qp, const char *from,
                     const char *to);
} IbNodeHooks;

#endif
