/*
 * Nodes, their ports, and the cables between them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_PORT_H
#define HW_RDMA_IB_PORT_H

#include "hw/rdma/ib/counters.h"
#include "hw/rdma/ib/packet.h"

#define IB_PORT_PKEYS   16
#define IB_PORT_GUIDS   8

typedef enum IbPortState {
    IB_PORT_DOWN = 1,
    IB_PORT_INIT,
    IB_PORT_ARMED,
    IB_PORT_ACTIVE,
} IbPortState;

/* What a port_changed() call reports */
enum {
    IB_CHANGED_STATE        = 1 << 0,
    IB_CHANGED_LID          = 1 << 1,   /* or the LMC */
    IB_CHANGED_PKEY         = 1 << 2,
    IB_CHANGED_GID          = 1 << 3,
    IB_CHANGED_SM           = 1 << 4,
    IB_CHANGED_REREGISTER   = 1 << 5,
};

typedef struct IbNode IbNode;
typedef struct IbPort IbPort;

struct IbPort {
    IbNode *node;
    uint8_t number;

    /* Whether the cable is in; set with ib_port_plug(). */
    bool plugged;
    uint8_t state;
    uint8_t phys_state;     /* this and the next three as in PortInfo */
    uint8_t width;
    uint8_t speed;
    uint8_t mtu;

    uint16_t lid;
    uint8_t lmc;
    uint16_t sm_lid;
    uint8_t sm_sl;
    uint8_t subnet_timeout;
    uint32_t capabilities;
    uint16_t pkey_violations;
    uint16_t qkey_violations;
    uint64_t gid_prefix;
    uint64_t guids[IB_PORT_GUIDS];
    uint16_t pkeys[IB_PORT_PKEYS];

    IbCounters counters;
};

typedef struct IbNodeOps {
    /*
     * A well-formed packet for one of the port's LIDs, or for a multicast
     * LID, that the port's own agents do not take.  It must not send.
     */
    void (*receive)(IbPort *port, const IbPacket *pkt);
    void (*port_changed)(IbPort *port, unsigned changes);
} IbNodeOps;

/* The QPs of the performance and baseboard agents: two for each port */
#define IB_QPN_PMA(port)    (2 * (port))
#define IB_QPN_BMA(port)    (2 * (port) + 1)

typedef struct IbAdapterInfo {
    uint64_t guid;          /* port n has this plus n */
    uint8_t port_count;
    IbMtu mtu;
    uint8_t width;
    uint8_t speed;
    uint32_t vendor_id;
    uint16_t device_id;
    uint32_t revision;
    const char *description;
} IbAdapterInfo;

struct IbNode {
    const IbNodeOps *ops;
    uint64_t guid;
    uint8_t port_count;
};

/* Make @node a channel adapter, with its agents.  The ports start plugged. */
void ib_adapter_init(IbNode *node, const IbAdapterInfo *info,
                     const IbNodeOps *ops);
void ib_node_destroy(IbNode *node);

/* NULL if the node has no such port */
IbPort *ib_node_port(IbNode *node, uint64_t number);

void ib_port_plug(IbPort *port, bool plugged);

/*
 * Whether a packet for @dlid would get through without waiting.  If not, the
 * sender parks with ib_work_block().  A packet that would be dropped does not
 * wait.
 */
bool ib_port_ready(IbPort *port, uint16_t dlid);

/*
 * Send from the run loop.  A packet for the port's own LID is looped back.
 * A multicast packet goes out and is looped back too.
 */
void ib_port_send(IbPort *port, const IbPacket *pkt);

/* Count and trace a packet that ends here, P_Key and Q_Key violations too. */
void ib_port_drop(IbPort *port, const IbPacket *pkt, IbDrop cause);

void ib_port_set_capabilities(IbPort *port, uint32_t capabilities);

/* The GID at @index, which is below IB_PORT_GUIDS */
void ib_port_gid(const IbPort *port, unsigned index, uint8_t gid[IB_GID_SIZE]);
bool ib_port_has_gid(const IbPort *port, const uint8_t gid[IB_GID_SIZE]);

/* The same partition, and at least one full member */
static inline bool ib_pkey_match(uint16_t a, uint16_t b)
{
    return (a & ~IB_PKEY_FULL) && !((a ^ b) & ~IB_PKEY_FULL) &&
           ((a | b) & IB_PKEY_FULL);
}

/* The index of an entry that matches, or -1 */
int ib_port_find_pkey(const IbPort *port, uint16_t pkey);

/* An IbNode with its ports and agents */
extern const VMStateDescription vmstate_ib_node;

#endif
