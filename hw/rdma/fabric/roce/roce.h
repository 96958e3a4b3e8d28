/*
 * The ib-roce device: a port that carries the transport over RoCEv2
 *
 * To the subnet, it is a router to IPv4-mapped GIDs.  To the Ethernet, it is a
 * host with one address for each LID.  It knows nothing of QPs or connections.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_ROCE_ROCE_H
#define HW_RDMA_FABRIC_ROCE_ROCE_H

#include "hw/rdma/fabric/gateway/common.h"
#include "hw/rdma/fabric/gateway/nic.h"
#include "hw/rdma/ib/core/loop.h"

#define TYPE_IB_ROCE "ib-roce"
OBJECT_DECLARE_SIMPLE_TYPE(IbRoce, IB_ROCE)

#define ROCE_NEIGHBOURS     256     /* on each side */
#define ROCE_MAX_REQUESTS   3       /* before a neighbour is unreachable */

/*
 * At this queue length a side applies back pressure.  The rest of the queue is
 * for frames that cannot be held back.
 */
#define ROCE_ROOM_BELOW (IB_GATEWAY_QUEUE / 2)

/* IPv4, UDP, BTH, RETH, immediate data and ICRC */
#define ROCE_OVERHEAD   (20 + 8 + 12 + 16 + 4 + 4)
#define ROCE_MIN_MTU    (ROCE_OVERHEAD + 256)
#define ROCE_MAX_MTU    (ROCE_OVERHEAD + IB_MAX_PAYLOAD)

typedef enum RoceDrop {
    ROCE_MALFORMED,
    ROCE_PROTOCOL,
    ROCE_FRAGMENT,
    ROCE_CHECKSUM,
    ROCE_ICRC,
    ROCE_OPCODE,
    ROCE_TOO_LONG,
    ROCE_ADDRESS,
    ROCE_MANAGEMENT,
    ROCE_PARTITION,
    ROCE_PORT_DOWN,
    ROCE_UNRESOLVED,
    ROCE_QUEUE_FULL,
    ROCE_DROP_COUNT,
    ROCE_PASSED = ROCE_DROP_COUNT,
} RoceDrop;

/* An Ethernet host by its IP address, or a port by its LID */
typedef struct RoceNeighbour {
    uint32_t ip_or_lid;
    uint64_t used;          /* RoceIface.uses at the last use */
    int64_t due;            /* when to ask again */
    uint8_t requests;       /* sent since the last reply */
    bool known;
    uint8_t address[IB_GID_SIZE];   /* its MAC address or its GID */
    uint8_t sl;
} RoceNeighbour;

/* One side of the gateway: its send queue and its neighbours */
typedef struct RoceIface {
    /* Request a neighbour's address; false if the link has no room. */
    bool (*solicit)(IbRoce *s, uint32_t ip_or_lid, const IbGatewayFrame *cause);
    IbGatewayResult (*send)(IbRoce *s, IbGatewayFrame *frame);

    IbGatewayQueue queue;
    IbWork work;
    uint64_t uses;
    RoceNeighbour neighbours[ROCE_NEIGHBOURS];
} RoceIface;

struct IbRoce {
    IbNic parent_obj;

    char *address;
    uint32_t base;          /* LID n has this IP address plus n */
    uint16_t lids;
    uint16_t mtu;

    IbNode node;
    IbPort *port;
    RoceIface subnet, ethernet;
    uint64_t drops[ROCE_DROP_COUNT];

    /* Installed on the switch's end of the cable, to apply back pressure */
    IbLinkOps ingress;
    IbWork ingress_work;
    int64_t hold_until;
    bool ethernet_busy;
};

static inline const uint8_t *roce_mac(const IbRoce *s)
{
    return s->parent_obj.conf.macaddr.a;
}

/* The LID that an IP address stands for, or 0 */
static inline uint16_t roce_lid(const IbRoce *s, uint32_t ip)
{
    return ip - s->base <= s->lids ? ip - s->base : 0;
}

/* Not "this network", loopback, multicast or reserved */
static inline bool roce_is_host(uint32_t ip)
{
    return ip >> 24 && ip >> 24 != 127 && ip >> 24 < 224;
}

/* frame.c */

/*
 * A packet and the buffer that it points into; its GIDs hold the IP addresses.
 */
typedef struct RocePacket {
    IbPacket pkt;
    struct iovec payload;
    uint8_t bytes[IB_WIRE_MAX];
} RocePacket;

/* The IP address in an IPv4-mapped GID, or 0 */
uint32_t roce_gid_ip(const uint8_t gid[IB_GID_SIZE]);

size_t roce_ip_size(const IbPacket *pkt);
void roce_encode(const IbPacket *pkt, uint32_t from, uint32_t to, uint8_t *ip);

/*
 * Both take untrusted bytes.  roce_decode() does not verify the UDP checksum
 * or the ICRC, so call roce_check() first.
 */
RoceDrop roce_check(const uint8_t *ip, size_t received, size_t mtu);
RoceDrop roce_decode(const uint8_t *ip, size_t received, RocePacket *out);

/* neighbours.c */

/* Returns NULL for an unknown neighbour. */
RoceNeighbour *roce_neighbour_find(RoceIface *iface, uint32_t ip_or_lid);

/* In a full table, this replaces the one that has been idle longest. */
RoceNeighbour *roce_neighbour_add(RoceIface *iface, uint32_t ip_or_lid);
void roce_neighbour_learn(RoceIface *iface, RoceNeighbour *n,
                          const uint8_t *address, size_t size);

/* The neighbour that @frame is for, or NULL and the frame's @result */
const RoceNeighbour *roce_resolve(IbRoce *s, RoceIface *iface,
                                  uint32_t ip_or_lid,
                                  const IbGatewayFrame *frame,
                                  IbGatewayResult *result);

/* Send up to IB_GATEWAY_BURST frames of the queue. */
void roce_run_queue(IbRoce *s, RoceIface *iface);

/* ethernet.c */

void roce_ethernet_init(IbRoce *s);
void roce_ethernet_receive(IbRoce *s, const uint8_t *frame, size_t size);

/* Queue a frame, and return where its payload of @size goes, or NULL. */
uint8_t *roce_ethernet_output(IbRoce *s, const uint8_t *to, uint16_t type,
                              size_t size);

/* subnet.c */

void roce_subnet_init(IbRoce *s);
void roce_subnet_cabled(IbRoce *s);

/* device.c */

void roce_drop(IbRoce *s, RoceDrop cause);

/* vmstate.c */
extern const VMStateDescription vmstate_roce;

#endif
