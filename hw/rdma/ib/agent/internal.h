/*
 * The agents' state, and their internal functions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_INTERNAL_H
#define HW_RDMA_IB_AGENT_INTERNAL_H

#include "hw/rdma/ib/agent/agent.h"
#include "hw/rdma/ib/agent/gsi.h"
#include "migration/vmstate.h"

#define IB_SMI_QUEUE    128

typedef struct IbQueuedSmp {
    uint8_t port;
    bool unrouted;          /* the hop rules have yet to choose its port */
    uint8_t sl;
    uint16_t slid;
    uint16_t dlid;
    uint8_t smp[IB_MAD_SIZE];
} IbQueuedSmp;

typedef struct IbSmi {
    IbNode *node;
    IbWork work;
    uint8_t count;
    IbQueuedSmp queue[IB_SMI_QUEUE];
} IbSmi;

#define IB_GSI_QUEUE    128

typedef struct IbQueuedGmp {
    uint8_t port;
    IbGmp gmp;
} IbQueuedGmp;

typedef struct IbGsi {
    IbNode *node;
    IbWork work;
    uint8_t count;
    IbQueuedGmp queue[IB_GSI_QUEUE];
} IbGsi;

#define PMA_SAMPLE_COUNTERS 15

typedef enum PmaCounter {
    PMA_SENT_WORDS,
    PMA_RECEIVED_WORDS,
    PMA_SENT_PACKETS,
    PMA_RECEIVED_PACKETS,
    PMA_SENT_UNICAST,
    PMA_RECEIVED_UNICAST,
    PMA_SENT_MULTICAST,
    PMA_RECEIVED_MULTICAST,
    PMA_LINK_DOWNS,
    PMA_RECEIVE_ERRORS,
    PMA_RELAY_ERRORS,
    PMA_DISCARDS,
    PMA_SMP_OVERFLOWS,
    PMA_BARRED_OUTBOUND,
    PMA_BARRED_INBOUND,
    PMA_COUNTERS,
} PmaCounter;

/* SampleStatus of PortSamplesControl */
enum { PMA_DONE = 0, PMA_WAITING = 1, PMA_RUNNING = 2 };

typedef struct PmaSampler {
    IbNode *node;
    QEMUTimer timer;

    /* As in PortSamplesControl */
    uint8_t status;
    uint8_t port;
    uint32_t start;
    uint32_t interval;
    uint16_t tag;
    uint16_t selects[PMA_SAMPLE_COUNTERS];

    int64_t begin, end;
    /* The counters at @begin; once the sample is done, their growth since */
    uint64_t values[PMA_SAMPLE_COUNTERS];
} PmaSampler;

/* One for each port */
typedef struct IbPma {
    /*
     * Each counter's value when it was last cleared: [0] in PortCounters, [1]
     * in PortCountersExtended
     */
    uint64_t offsets[2][PMA_COUNTERS];
    PmaSampler sampler;     /* used on end ports */
} IbPma;

typedef struct IbAgentPort {
    IbTrap traps[IB_TRAP_COUNT];
    IbPma pma;
} IbAgentPort;

struct IbAgent {
    IbAgentConfig config;
    IbSmi smi;
    IbGsi gsi;
    QEMUTimer *trap_timer;
    uint16_t port_slots;
    IbAgentPort *ports;     /* as IbNode.ports */
};

static inline IbAgentPort *ib_agent_port(const IbPort *port)
{
    return &port->node->agent->ports[port - port->node->ports];
}

static inline IbPort *ib_end_port(IbPort *port)
{
    return ib_port_is_end(port) ? port : port->node->ports;
}

static inline void ib_count_violation(uint16_t *counter)
{
    *counter += *counter < UINT16_MAX;
}

/* smi.c */
void ib_smi_init(IbSmi *smi, IbNode *node);
void ib_smi_receive(IbPort *ingress, const IbPacket *pkt);

/* gsi.c */
void ib_gsi_init(IbGsi *gsi, IbNode *node);
/* Pass a GMP to one of the node's agents; false if it is for none of them. */
bool ib_gsi_receive(IbPort *port, const IbPacket *pkt);

/* pma.c */
void ib_pma_init(IbNode *node);
void ib_pma_destroy(IbNode *node);
void ib_pma_set_timer(PmaSampler *sampler);
void ib_pma_receive(IbPort *port, IbGmp *gmp);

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

/* vmstate.c: clear the agents, which a node's subsection may then load. */
void ib_agent_prepare_load(IbNode *node);
extern const VMStateDescription vmstate_ib_node_agents;

#endif
