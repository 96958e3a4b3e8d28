/*
 * Nodes, their ports, and the cables between them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_PORT_H
#define HW_RDMA_IB_CORE_PORT_H

#include "hw/rdma/ib/core/counters.h"
#include "hw/rdma/ib/core/hooks.h"
#include "hw/rdma/ib/core/loop.h"
#include "qemu/timer.h"

#define IB_NODE_DESC_SIZE 64
#define IB_PORT_PKEYS   16
#define IB_PORT_GUIDS   8
#define IB_MAX_PORTS    63      /* so that a port mask fits 64 bits */
#define IB_VL_CAP       4       /* as in PortInfo: VL0 to VL7 */
#define IB_VL_WEIGHTS   8       /* entries of each arbitration table */

#define IB_GID_PREFIX_DEFAULT   0xfe80000000000000ULL
#define IB_VENDOR_QEMU          0x525400    /* the OUI of QEMU's MACs */

typedef enum IbNodeType {
    IB_NODE_ADAPTER = 1,
    IB_NODE_SWITCH  = 2,
} IbNodeType;

typedef enum IbPortState {
    IB_PORT_DOWN   = 1,
    IB_PORT_INIT   = 2,
    IB_PORT_ARMED  = 3,
    IB_PORT_ACTIVE = 4,
} IbPortState;

/* Port states are compared by order, and a manager steps through them by 1. */
QEMU_BUILD_BUG_ON(IB_PORT_INIT != IB_PORT_DOWN + 1 ||
                  IB_PORT_ARMED != IB_PORT_INIT + 1 ||
                  IB_PORT_ACTIVE != IB_PORT_ARMED + 1);

typedef enum IbPhysState {
    IB_PHYS_SLEEP    = 1,
    IB_PHYS_POLLING  = 2,
    IB_PHYS_DISABLED = 3,
    IB_PHYS_LINK_UP  = 5,
} IbPhysState;

/* ib_phys_can_link() and the checks of PortInfo compare these by order. */
QEMU_BUILD_BUG_ON(IB_PHYS_SLEEP >= IB_PHYS_POLLING ||
                  IB_PHYS_POLLING >= IB_PHYS_DISABLED ||
                  IB_PHYS_DISABLED >= IB_PHYS_LINK_UP);

enum { IB_WIDTH_1X = 1, IB_WIDTH_4X = 2, IB_WIDTH_8X = 4, IB_WIDTH_12X = 8 };
enum { IB_SPEED_SDR = 1, IB_SPEED_DDR = 2, IB_SPEED_QDR = 4 };

/* What a port_changed() call reports */
enum {
    IB_CHANGED_STATE        = 1 << 0,
    IB_CHANGED_LID          = 1 << 1,   /* the LID or the LMC */
    IB_CHANGED_PKEY         = 1 << 2,
    IB_CHANGED_GID          = 1 << 3,
    IB_CHANGED_SM           = 1 << 4,
    IB_CHANGED_REREGISTER   = 1 << 5,
    IB_CHANGED_LINK         = 1 << 6,   /* the state, to or from DOWN */
};

/*
 * The release that a node behaves like.  A recording or snapshot of format 1
 * goes on as in the release that wrote it; docs/specs/formats.rst lists how.
 */
#define IB_COMPAT_FORMAT1   1
#define IB_COMPAT_LATEST    2

typedef struct IbAgent IbAgent;
typedef struct IbManagerOps IbManagerOps;
typedef struct IbNode IbNode;
typedef struct IbLinkOps IbLinkOps;

/*
 * A link that replaces the plain cable.
 *
 * transmit() takes each packet that leaves the port.  The link passes it on
 * with ib_port_arrive(), either at most once from within transmit(), or later
 * from the run loop.
 *
 * ready() is optional, and says whether the link has room.  SMPs do not wait
 * for it.
 *
 * retrain() is only for a link whose far end is elsewhere, so that the port has
 * no peer.  It is called when the port has dropped its link or may have become
 * able to train.  The link answers with ib_port_gain_link() and
 * ib_port_lose_link().
 */
struct IbLinkOps {
    void (*transmit)(IbLinkOps *ops, IbPort *from, const IbPacket *pkt);
    bool (*ready)(IbLinkOps *ops, IbPort *from, uint16_t dlid);
    void (*retrain)(IbLinkOps *ops);
};

struct IbPort {
    IbNode *node;
    uint8_t number;
    IbPort *peer;
    IbLinkOps *link_ops;
    const IbManagerOps *manager_ops;    /* only the agents use these two */
    void *manager;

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

    /* The rest of PortInfo, which only the agent and the link use */
    uint8_t width_enabled;
    uint8_t speed_enabled;
    uint8_t down_default;
    uint8_t operational_vls;
    uint8_t vl_high_limit;
    uint8_t vl_stall_count;
    uint8_t hoq_life;
    uint8_t enforce_inbound;
    uint8_t enforce_outbound;
    uint8_t phy_errors;
    uint8_t overrun_errors;
    uint8_t mkey_protect;
    uint16_t mkey_lease;
    uint16_t mkey_violations;
    uint64_t mkey;
    int64_t mkey_expiry;    /* the M_Key lease's end; 0 if not running */

    /* By input port, which is 0 on an adapter; SL0 in the top four bits */
    uint64_t sl_to_vl[IB_MAX_PORTS + 1];
    uint8_t vl_weights[2][IB_VL_WEIGHTS * 2];   /* low and high priority */

    /* On a timed node: when the port's last packet has left, and arrives */
    int64_t busy_until;
    int64_t last_arrival;

    IbCounters counters;
};

typedef struct IbNodeOps {
    /*
     * Receive a packet that is addressed to one of the port's LIDs or to a
     * multicast LID, and that the node's agents do not take.  Must not send.
     */
    void (*receive)(IbPort *port, const IbPacket *pkt);
    /* Without this, the port drops opaque packets as malformed. */
    bool takes_opaque;
    /*
     * The node's driver keeps the addresses.  So the port receives packets for
     * any LID, loops none back, and has the node's own GUID.
     */
    bool is_pipe;
    /*
     * Optional: whether the port can take a data packet now.  After it has
     * refused, the node calls ib_loop_unblock() once it can.
     */
    bool (*has_room)(IbPort *port);

    void (*port_changed)(IbPort *port, unsigned changes);

    /* Switches only: the mask of ports by which a packet for @dlid leaves */
    uint64_t (*route)(IbPort *ingress, uint16_t dlid);
} IbNodeOps;

/* How the link layer calls a node's management agents, if it has them */
typedef struct IbAgentOps {
    /* Returns false to leave the packet to the node.  @port is an end port. */
    bool (*receive)(IbPort *port, IbPort *ingress, const IbPacket *pkt);
    void (*dropped)(IbPort *port, const IbPacket *pkt, IbDrop cause);
    void (*port_changed)(IbPort *port, unsigned changes);
    void (*destroy)(IbNode *node);
} IbAgentOps;

typedef struct IbNodeInfo {
    uint64_t guid;          /* the node's; see ib_port_own_guid() */
    uint8_t port_count;
    IbMtu mtu;
    uint8_t width;
    uint8_t speed;
    uint32_t vendor_id;
    uint16_t device_id;
    uint32_t revision;
    const char *description;
    bool timed;             /* packets take the time that their link implies */
} IbNodeInfo;

/* A switch's place in a walk through the fabric, which visits it only once */
typedef struct IbVisit {
    uint64_t walk;
    IbPort *ingress;
    QSIMPLEQ_ENTRY(IbVisit) link;
} IbVisit;

typedef struct IbDelayedPacket {
    QTAILQ_ENTRY(IbDelayedPacket) link;
    int64_t due;
    uint8_t port;
    uint16_t size;
    uint8_t bytes[];        /* from the LRH to the VCRC */
} IbDelayedPacket;

/* The delayed packets of all of a node's ports, by time; see egress.c. */
typedef struct IbEgress {
    QTAILQ_HEAD(, IbDelayedPacket) delayed;
    uint32_t count;
    uint64_t draws;         /* random numbers taken from the seed so far */
    IbWork work;
    QEMUTimer timer;
} IbEgress;

struct IbNode {
    const IbNodeOps *ops;
    uint64_t guid;
    uint8_t port_count;     /* without a switch's port 0 */

    IbNodeType type;
    IbMtu mtu_cap;
    uint8_t widths;
    uint8_t speeds;
    uint32_t vendor_id;
    uint16_t device_id;
    uint32_t revision;
    char description[IB_NODE_DESC_SIZE];

    IbPort *ports;          /* from port 0 on a switch, else from port 1 */
    uint16_t port_slots;
    const IbAgentOps *agent_ops;    /* both NULL if the node has no agents */
    IbAgent *agent;

    uint8_t compat;         /* an IB_COMPAT_* */
    bool timed;
    uint64_t seed;          /* of the jitter, and of faults */
    IbEgress egress;
    IbNodeHooks hooks;

    IbVisit probe;
    IbVisit transit;
    IbPacket transit_packet;
};

/*
 * Make @node a channel adapter, whose ports start plugged.  Without
 * ib_agent_start(), it receives its management packets like any others, and
 * sets its ports' addresses and states itself.
 */
void ib_adapter_init(IbNode *node, const IbNodeInfo *info,
                     const IbNodeOps *ops);
/*
 * Make @node a switch.  Its port 0 has the node's GUID; the others have none.
 */
void ib_switch_node_init(IbNode *node, const IbNodeInfo *info,
                         const IbNodeOps *ops);
void ib_node_destroy(IbNode *node);

static inline bool ib_node_is_format1(const IbNode *node)
{
    return node->compat == IB_COMPAT_FORMAT1;
}

/* NULL if the node has no such port */
IbPort *ib_node_port(IbNode *node, uint64_t number);

/* Whether the port has addresses: any of an adapter, port 0 of a switch */
static inline bool ib_port_is_end(const IbPort *port)
{
    return port->node->type != IB_NODE_SWITCH || !port->number;
}

/* The first GUID of an end port, which no manager can change */
static inline uint64_t ib_port_own_guid(const IbPort *port)
{
    return port->node->guid + (port->node->ops->is_pipe ? 0 : port->number);
}

static inline bool ib_port_is_cabled(const IbPort *port)
{
    return port->peer || port->link_ops;
}

/* Cable two free ports together.  The link is up while both are plugged. */
void ib_port_connect(IbPort *a, IbPort *b);
void ib_port_plug(IbPort *port, bool plugged);

/* @ops is NULL for the plain cable. */
void ib_port_set_link_ops(IbPort *port, IbLinkOps *ops);

/* Tell the node and its agents of the IB_CHANGED_* in @changes. */
void ib_port_notify(IbPort *port, unsigned changes);
void ib_port_set_state(IbPort *port, IbPortState state);

/* Take the link down, leave @port in @phys_state, and train if possible. */
void ib_port_retrain(IbPort *port, IbPhysState phys_state);

/* Whether two plugged ports in these physical states start to train */
bool ib_phys_can_link(IbPhysState a, IbPhysState b);

/* The link takes the best of the widths and speeds that both ends allow. */
void ib_port_gain_link(IbPort *port, uint8_t widths, uint8_t speeds);
void ib_port_lose_link(IbPort *port);

/* Whether a packet for @dlid that arrived now could go on without waiting */
bool ib_port_can_take(IbPort *port, uint16_t dlid);

/* Hand @port a packet that comes from its link; see IbLinkOps. */
void ib_port_arrive(IbPort *port, const IbPacket *pkt);

/*
 * Returns true if a packet for @dlid would get through without waiting.  If
 * not, the sender calls ib_work_block(), and this has arranged that it is run
 * again when there is room.  A packet that would be dropped does not wait.
 */
bool ib_port_request_room(IbPort *port, uint16_t dlid);

/* Whether the links on the way have room; agents wait for nothing else. */
bool ib_port_link_ready(IbPort *port, uint16_t dlid);

/*
 * Send from the run loop.  A packet for the port's own LID is looped back.
 * A multicast packet goes out and is looped back too.
 */
void ib_port_send(IbPort *port, const IbPacket *pkt);

/* Send out of one external port of a switch, with no loopback or routing. */
void ib_port_transmit(IbPort *port, const IbPacket *pkt);

/* Draw the next latency of a timed node, with its jitter, in nanoseconds. */
int64_t ib_egress_latency(IbNode *node);
/* The nanoseconds for which @pkt occupies the link of @port */
int64_t ib_egress_time_on_link(const IbPort *port, const IbPacket *pkt);
/* Drop the delayed packets, and start the random numbers again. */
void ib_egress_reset(IbNode *node);

/* Count and trace a dropped packet.  The agents note a bad P_Key or Q_Key. */
void ib_port_drop(IbPort *port, const IbPacket *pkt, IbDrop cause);

/* The GID at @index, which is below IB_PORT_GUIDS */
void ib_port_gid(const IbPort *port, unsigned index, uint8_t gid[IB_GID_SIZE]);
bool ib_port_has_gid(const IbPort *port, const uint8_t gid[IB_GID_SIZE]);

/* Whether two P_Keys name one partition, and at least one is a full member */
static inline bool ib_pkey_match(uint16_t a, uint16_t b)
{
    return (a & ~IB_PKEY_FULL) && !((a ^ b) & ~IB_PKEY_FULL) &&
           ((a | b) & IB_PKEY_FULL);
}

/* The index of the first P_Key of the port that matches @pkey, or -1 */
int ib_port_find_pkey(const IbPort *port, uint16_t pkey);

#endif
