/*
 * One sweep of the subnet manager: its map of the subnet, and its requests
 *
 * A sweep is a series of phases.  A phase queues requests, whose handlers may
 * queue more, and ends when none is left.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SWEEP_H
#define HW_RDMA_FABRIC_SWEEP_H

#include "hw/rdma/fabric/sm.h"

typedef struct SmNode SmNode;
typedef struct SmPort SmPort;

struct SmPort {
    SmNode *node;
    uint8_t number;
    SmPort *remote;
    SmPort *via;            /* the last exit on the way here; NULL at home */
    bool silent;            /* what lies behind it has stopped answering */
    bool has_info;
    uint8_t info[IB_SMP_DATA_SIZE];
    uint64_t guid;          /* 0 unless it is an end port that was found */
    uint16_t lid;
};

struct SmNode {
    uint64_t guid;
    bool is_switch;
    uint8_t port_count;
    bool has_switch_info;
    uint8_t switch_info[IB_SMP_DATA_SIZE];
    uint8_t linear[IB_SM_LIDS];
    SmPort ports[];         /* from port 0, whether there is one or not */
};

typedef struct SmRequest SmRequest;

/* Takes the attribute from a response that reported no error. */
typedef void SmHandler(IbSweep *sweep, const SmRequest *req,
                       const uint8_t *data);

struct SmRequest {
    SmPort *via;
    SmPort *port;           /* what it is about, for the handler */
    uint8_t method;
    uint16_t attribute;
    uint32_t modifier;
    uint8_t data[IB_SMP_DATA_SIZE];
    SmHandler *handler;
};

struct IbSweep {
    IbSm *sm;
    unsigned phase;
    GQueue requests;
    unsigned sends;         /* of the first request */
    bool incomplete;

    GPtrArray *nodes;       /* in the order of their discovery */
    GPtrArray *ports;       /* those whose PortInfo was read, likewise */
    SmPort *home;
    SmPort *by_lid[IB_SM_LIDS];
    uint16_t top_lid;
};

/* Get from the node of @port, or with @data Set; @handler may be NULL. */
SmRequest *sm_request(IbSweep *sweep, SmPort *port, uint16_t attribute,
                      uint32_t modifier, const uint8_t *data,
                      SmHandler *handler);

static inline unsigned sm_port_state(const SmPort *port)
{
    return port->has_info ? ib_get(port->info, IB_PI_STATE) : IB_PORT_DOWN;
}

/* The phases, in their order */
void sm_discover(IbSweep *sweep);
void sm_check_links(IbSweep *sweep);
void sm_assign_lids(IbSweep *sweep);
void sm_arm_ports(IbSweep *sweep);
void sm_route(IbSweep *sweep);
void sm_activate_switches(IbSweep *sweep);
void sm_activate_adapters(IbSweep *sweep);
void sm_look_for_changes(IbSweep *sweep);

#endif
