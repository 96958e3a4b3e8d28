/*
 * A bridge between IPoIB in datagram mode and Ethernet
 *
 * Each IPoIB neighbour has an Ethernet address on one side, and each Ethernet
 * host a QP number of the gateway's port on the other.  This part needs no
 * machine; device.c puts it on a netdev.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_IPOIB_GATEWAY_H
#define HW_RDMA_FABRIC_IPOIB_GATEWAY_H

#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/ib/core/port.h"
#include "hw/rdma/fabric/gateway/common.h"

#define IB_GATEWAY_STATIONS 256     /* on each side */
#define IB_GATEWAY_WAITING  32      /* queued frames that may wait for a path */

#define IPOIB_HEADER_SIZE   4
#define IB_GATEWAY_MIN_MTU  576
#define IB_GATEWAY_MAX_MTU  (IB_MAX_PAYLOAD - IPOIB_HEADER_SIZE)

#define DHCP_CHADDR_SIZE    16

typedef enum IbGatewaySide {
    IB_SIDE_IPOIB,
    IB_SIDE_ETHERNET,
    IB_SIDE_COUNT,
} IbGatewaySide;

typedef enum IbGatewayDrop {
    IB_GATEWAY_NOT_JOINED,
    IB_GATEWAY_MALFORMED,
    IB_GATEWAY_PROTOCOL,
    IB_GATEWAY_MULTICAST,
    IB_GATEWAY_UNKNOWN_SOURCE,
    IB_GATEWAY_UNKNOWN_DESTINATION,
    IB_GATEWAY_LOOP,
    IB_GATEWAY_TOO_LONG,
    IB_GATEWAY_NO_PATH,
    IB_GATEWAY_QUEUE_FULL,
    IB_GATEWAY_DROP_COUNT,
} IbGatewayDrop;

/* An outstanding SA query */
typedef struct IbGatewayQuery {
    bool open;
    uint8_t sends;
    uint32_t tid;
    int64_t due;            /* when to send the query again */
} IbGatewayQuery;

/* How a DHCP client named itself, and so what it looks for in a reply */
typedef struct IbGatewayClient {
    bool known;
    uint8_t htype;
    uint8_t hlen;
    uint8_t chaddr[DHCP_CHADDR_SIZE];
} IbGatewayClient;

/* An IPoIB neighbour or an Ethernet host, with its address on both sides */
typedef struct IbStation {
    uint64_t used;          /* IbGateway.uses at the last use */
    uint8_t mac[ETH_ALEN];
    uint32_t qpn;

    /* The rest is for neighbours only. */
    uint8_t gid[IB_GID_SIZE];
    uint16_t slid;          /* the source LID of its packets; 0 if unknown */
    uint16_t dlid;          /* from the path record; 0 until resolved */
    uint8_t sl;
    IbGatewayQuery path;
    IbGatewayClient client;
} IbStation;

typedef struct IbGatewayIface {
    uint32_t station_count;
    IbStation stations[IB_GATEWAY_STATIONS];

    /* Frames to send on this side */
    IbGatewayQueue queue;
    IbWork work;
} IbGatewayIface;

/* The broadcast group, as the SA describes it */
typedef struct IbGatewayGroup {
    bool joined;
    uint16_t mlid;
    uint32_t qkey;
    uint8_t mtu;
    uint8_t sl;
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint32_t flow_label;
} IbGatewayGroup;

typedef struct IbGateway IbGateway;

typedef struct IbGatewayOps {
    /*
     * Always consumes the frame.  After false, the gateway sends no more until
     * ib_gateway_resume().
     */
    bool (*send)(IbGateway *gw, const uint8_t *frame, size_t size);
    /* ib_gateway_has_room() has become true. */
    void (*room)(IbGateway *gw);
} IbGatewayOps;

struct IbGateway {
    IbNode node;
    IbPort *port;
    const IbGatewayOps *ops;
    uint16_t ethernet_mtu;
    bool ethernet_busy;

    IbGatewayIface ifaces[IB_SIDE_COUNT];
    uint64_t uses;
    uint32_t psn;
    uint64_t drops[IB_GATEWAY_DROP_COUNT];

    IbGatewayGroup group;
    IbGatewayQuery join;
    uint32_t tid;
    IbWork sa_work;
    QEMUTimer *sa_timer;
};

void ib_gateway_init(IbGateway *gw, uint64_t guid, uint16_t ethernet_mtu,
                     const IbGatewayOps *ops);
void ib_gateway_destroy(IbGateway *gw);

/* Handle a frame from the Ethernet.  This calls none of the IbGatewayOps. */
void ib_gateway_from_ethernet(IbGateway *gw, const uint8_t *frame, size_t size);
/* Whether the gateway can take an Ethernet frame without risk of losing it */
bool ib_gateway_has_room(const IbGateway *gw);
void ib_gateway_resume(IbGateway *gw);

const char *ib_gateway_drop_name(IbGatewayDrop cause);

extern const VMStateDescription vmstate_ib_gateway;

#endif
