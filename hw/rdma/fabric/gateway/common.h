/*
 * What the IPoIB and RoCE gateways share: queues, IPv4, ARP and the SA
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_GATEWAY_COMMON_H
#define HW_RDMA_FABRIC_GATEWAY_COMMON_H

#include "hw/rdma/ib/agent/gsi.h"
#include "hw/rdma/ib/core/wire.h"
#include "migration/vmstate.h"
#include "net/eth.h"

#define IB_GATEWAY_QUEUE    256     /* frames, for each side */

/* Frames sent per run, so that a gateway keeps up with several senders */
#define IB_GATEWAY_BURST    16

#define IB_GATEWAY_TTL      64

extern const IbAgentConfig ib_gateway_agent;

/* Offsets in an Ethernet header, and in an IPv4 header */
enum { FRAME_DESTINATION = 0, FRAME_SOURCE = 6, FRAME_TYPE = 12 };
enum {
    IPV4_SERVICE = 1,
    IPV4_LENGTH = 2,
    IPV4_FRAGMENT = 6,
    IPV4_TTL = 8,
    IPV4_PROTOCOL = 9,
    IPV4_CHECKSUM = 10,
    IPV4_SOURCE = 12,
    IPV4_DESTINATION = 16,
    IPV4_OPTIONS = 20,
};

/* Offsets.  Sender and target are each a link address and an IP address. */
enum {
    ARP_HARDWARE = 0,
    ARP_PROTOCOL = 2,
    ARP_LINK_SIZE = 4,
    ARP_IP_SIZE = 5,
    ARP_OPERATION = 6,
    ARP_SENDER = 8,
};
enum { ARP_ETHERNET = 1, ARP_INFINIBAND = 32 };
enum { ARP_REQUEST = 1, ARP_REPLY = 2 };
#define IP_SIZE 4

/* A queued frame has an Ethernet header, whichever side it is for. */
typedef struct IbGatewayFrame {
    QTAILQ_ENTRY(IbGatewayFrame) link;
    uint16_t size;
    uint8_t data[ETH_HLEN + IB_WIRE_MAX];
} IbGatewayFrame;

typedef struct IbGatewayQueue {
    QTAILQ_HEAD(, IbGatewayFrame) frames;
    unsigned count;
} IbGatewayQueue;

/* The result of trying to send a queued frame */
typedef enum IbGatewayResult {
    IB_GATEWAY_DONE,        /* the frame was sent or dropped */
    IB_GATEWAY_RESOLVING,   /* the frame waits for its destination's address */
    IB_GATEWAY_BLOCKED,     /* the link has no room */
} IbGatewayResult;

/* Append a frame of @size bytes, zero-padded to ETH_ZLEN; NULL if full. */
IbGatewayFrame *ib_gateway_enqueue(IbGatewayQueue *queue, size_t size);
void ib_gateway_release(IbGatewayQueue *queue, IbGatewayFrame *frame);
void ib_gateway_clear_queue(IbGatewayQueue *queue);

/* Whether @arp is an IPv4 request or reply for this kind of link */
bool ib_arp_is_valid(const uint8_t *arp, size_t size, uint16_t hardware,
                     uint8_t address_size);

static inline size_t ib_ipv4_header_size(const uint8_t *ip)
{
    return (ip[0] & 15) * 4;
}

/* The IPv4 packet's size without link padding, or 0 if its header is invalid */
size_t ib_ipv4_checked_size(const uint8_t *ip, size_t received);

/* Fill in the length and the checksum. */
void ib_ipv4_finish_header(uint8_t *ip, size_t size);

/*
 * Adjust the Internet checksum at @field after a change to bytes whose
 * net_checksum_add() went from @before to @after.  A wrong checksum stays
 * wrong.
 */
void ib_checksum_adjust(uint8_t *field, uint32_t before, uint32_t after);

/* An SA request from @port, in its first partition, with an empty record */
IbGmp ib_gateway_sa_request(const IbPort *port, uint8_t method,
                            uint16_t attribute, uint32_t tid, uint64_t mask);

/*
 * If the QP1 datagram @pkt is a GetResp from the SA, copy it to @mad.
 * Otherwise drop it and return false.
 */
bool ib_gateway_receive_sa_response(IbPort *port, const IbPacket *pkt,
                                    uint8_t mad[IB_MAD_SIZE]);

#endif
