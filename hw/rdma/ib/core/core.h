/*
 * The link layer's internal functions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_CORE_H
#define HW_RDMA_IB_CORE_CORE_H

#include "hw/rdma/ib/core/port.h"

/*
 * Senders wait once a node has this many delayed packets.  The duplicate of a
 * packet can add one more.
 */
#define IB_MAX_DELAYED 1024

static inline void ib_port_event(IbPort *port, IbPortEvent event,
                                 const char *detail, const IbPacket *pkt)
{
    if (port->node->hooks.event) {
        port->node->hooks.event(port, event, detail, pkt);
    }
}

/* egress.c */
static inline bool ib_egress_is_active(const IbNode *node)
{
    return node->timed || node->hooks.packet_fault;
}

void ib_egress_init(IbNode *node);
bool ib_egress_request_room(IbPort *port);
void ib_egress_send(IbPort *port, const IbPacket *pkt);
void ib_egress_insert(IbNode *node, IbDelayedPacket *delayed);

/* port.c: send a packet that has passed the egress, at once or after a delay */
void ib_port_emit(IbPort *port, const IbPacket *pkt);
void ib_port_emit_delayed(IbPort *port, const IbPacket *pkt);

/* port.c: @change more links or nodes can make a sender wait. */
void ib_count_throttles(int change);

/*
 * link.c: uncable a port of a node that is being destroyed, and tell only the
 * peer.
 */
void ib_port_disconnect(IbPort *port);

/* vmstate.c: of an IbPort, and a subsection of an IbNode */
extern const VMStateDescription vmstate_ib_port;
extern const VMStateDescription vmstate_ib_node_egress;

#endif
