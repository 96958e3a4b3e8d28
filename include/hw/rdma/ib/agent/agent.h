/*
 * The management agents of a node, and what a manager sees of them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_AGENT_H
#define HW_RDMA_IB_AGENT_AGENT_H

#include "hw/rdma/ib/core/port.h"
#include "hw/rdma/ib/agent/smp.h"

typedef struct IbAttribute IbAttribute;
typedef struct IbGmp IbGmp;
typedef struct IbHostOps IbHostOps;

typedef enum IbTrapKind {
    IB_TRAP_LINK,
    IB_TRAP_CAPABILITIES,
    IB_TRAP_MKEY,
    IB_TRAP_PKEY,
    IB_TRAP_QKEY,
    IB_TRAP_COUNT,
} IbTrapKind;

typedef struct IbTrap {
    bool open;              /* not yet repressed */
    bool again;             /* the event recurred while the trap was open */
    uint8_t sends;
    uint32_t serial;
    int64_t due;            /* the earliest time for the next send */
    uint8_t notice[IB_SMP_DATA_SIZE];
} IbTrap;

/* A Get or Set that has passed the M_Key check */
typedef struct IbSmpRequest {
    IbPort *port;           /* the end port: on a switch, port 0 */
    IbPort *ingress;
    uint32_t modifier;
    const uint8_t *data;    /* of the SMP, or NULL if there is none */
    const uint8_t *in;      /* the same for a Set, and NULL for a Get */
    uint8_t *out;           /* zeroed; receives the value after any Set */
} IbSmpRequest;

/* Tables of these end with an empty entry. */
struct IbAttribute {
    uint16_t id;
    bool settable;
    IbMadStatus (*access)(const IbSmpRequest *req);
};

/* A subnet manager behind an end port's QP0 */
struct IbManagerOps {
    /* Receives a response or a trap. */
    void (*receive)(IbPort *port, const uint8_t *smp, uint16_t slid);
    /* On a switch, IB_CHANGED_LINK is about any of its ports. */
    void (*port_changed)(IbPort *port, unsigned changes);
    const IbAttribute *attributes;
    /* Optional: takes the requests of class SA that come to the port's QP1 */
    void (*administer)(IbPort *port, IbGmp *gmp);
};

/*
 * Handlers for the MADs that the port's agents do not take; they may queue MADs
 * of their own.
 */
struct IbHostOps {
    /* A response, a trap, or while the port has IsSM, a request for SMInfo */
    void (*receive_smp)(IbPort *port, const uint8_t *smp, uint16_t slid);
    void (*receive_gmp)(IbPort *port, IbGmp *gmp);
};

/* Every member is optional. */
typedef struct IbAgentConfig {
    /* What the SMA serves beyond the attributes of every node */
    const IbAttribute *attributes;
    /* For an adapter whose QP0 and QP1 belong to programs on the host */
    const IbHostOps *host;
    /* The QP at which the PMA of a port answers, in place of QP1 */
    uint32_t (*pma_qp)(uint8_t port);
} IbAgentConfig;

/* Give a node an SMA and a PMA until it is destroyed; @config may be NULL. */
void ib_agent_start(IbNode *node, const IbAgentConfig *config);

void ib_port_set_capabilities(IbPort *port, uint32_t capabilities);

/* Read an attribute as the port's own software does, with no M_Key check. */
bool ib_sma_read(IbPort *port, uint16_t id, uint8_t out[IB_SMP_DATA_SIZE]);

/* @ops is NULL when the manager leaves. */
void ib_port_set_manager(IbPort *port, const IbManagerOps *ops, void *manager);

/*
 * Queue an SMP at an end port.  @dlid is permissive if the route starts with
 * its directed part.  Like any other, the SMP is lost if the queue is full.
 */
void ib_smp_send(IbPort *port, const uint8_t *smp, uint16_t dlid);

/* Tell the manager that a link of this switch came or went. */
void ib_trap_link(IbNode *node);

/* Stop repeating a trap, whose cause the manager has found by itself. */
void ib_trap_cancel(IbPort *port, IbTrapKind kind);

#endif
