/*
 * What the files that make up a node call in each other
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_NODE_INTERNAL_H
#define HW_RDMA_IB_NODE_INTERNAL_H

#include "hw/rdma/ib/agent/agent.h"
#include "hw/rdma/ib/core/loop.h"

#define IB_SMI_QUEUE    128

typedef struct IbQueuedSmp {
    uint8_t port;
    bool unrouted;          /* the hop rules have yet to choose its port */
    uint8_t sl;
    uint16_t slid;
    uint16_t dlid;
    uint8_t smp[IB_MAD_SIZE];
} IbQueuedSmp;

struct IbSmi {
    IbNode *node;
    IbWork work;
    uint8_t count;
    IbQueuedSmp queue[IB_SMI_QUEUE];
};

static inline IbPort *ib_end_port(IbPort *port)
{
    return ib_port_is_end(port) ? port : port->node->ports;
}

static inline void ib_count_violation(uint16_t *counter)
{
    *counter += *counter < UINT16_MAX;
}

/* link.c */
void ib_port_notify(IbPort *port, unsigned changes);
void ib_port_set_state(IbPort *port, IbPortState state);
/* Take the link down, leave @port in @phys_state, and train if possible. */
void ib_port_retrain(IbPort *port, IbPhysState phys_state);

/* port.c: out of this very port, with no loopback and no routing */
void ib_port_transmit(IbPort *port, const IbPacket *pkt);

/* smi.c */
IbSmi *ib_smi_new(IbNode *node);
void ib_smi_free(IbSmi *smi);
void ib_smi_receive(IbPort *ingress, const IbPacket *pkt);
extern const VMStateDescription vmstate_ib_smi;

/* gsi.c */
IbGsi *ib_gsi_new(IbNode *node);
void ib_gsi_free(IbGsi *gsi);
/* False if the packet is not for an agent of the node's own */
bool ib_gsi_receive(IbPort *port, const IbPacket *pkt);
extern const VMStateDescription vmstate_ib_gsi;

/* pma.c */
void ib_pma_init(IbNode *node);
void ib_pma_destroy(IbNode *node);
void ib_pma_receive(IbPort *port, IbGmp *gmp);
extern const VMStateDescription vmstate_ib_pma;

/* sma.c: turn a request into its response; false if none is due. */
bool ib_sma_answer(IbPort *ingress, uint8_t *smp, uint16_t slid);

/* sma-port.c */
IbMadStatus ib_sma_port_info(const IbSmpRequest *req);
bool ib_port_settings_valid(const IbPort *port);

/* trap.c */
void ib_trap_capabilities(IbPort *port);
void ib_trap_mkey(IbPort *port, const uint8_t *smp, uint16_t slid);
void ib_trap_key(IbPort *port, IbTrapKind kind, const IbPacket *pkt);
void ib_trap_repress(IbPort *port, const uint8_t *smp);
void ib_trap_timeout(void *node);
void ib_trap_set_timer(IbNode *node);

#endif
