/*
 * A gateway between a neighbour, an Ethernet and an SA that the test plays
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_EHCA_UNIT_GATEWAY_RIG_H
#define TESTS_EHCA_UNIT_GATEWAY_RIG_H

#include "hw/rdma/fabric/ipoib/gateway.h"
#include "fixture.h"

#define SA_LID          1
#define GATEWAY_LID     2
#define GROUP_LID       0xc007
#define GROUP_QKEY      0x1234
#define GROUP_SL        2
#define PATH_SL         3

#define GATEWAY_GID     "fe80000000000000 0002550000000201"
#define BROADCAST_GID   "ff12401bffff0000 00000000ffffffff"

/* The first neighbour and the first host, and what the gateway calls them */
#define GUEST_LID       10
#define GUEST_QPN       0x48
#define GUEST_GID       "fe80000000000000 0002550000000a01"
#define GUEST_MAC       "021b00025f01"
#define HOST_MAC        "52550a4d00fe"
#define HOST_QPN        0x9f55f4
#define HOST_ADDRESS    "009f55f4" GATEWAY_GID
#define GUEST_IP        "0a4d0064"
#define HOST_IP         "0a4d00fe"
#define ALL_MACS        "ffffffffffff"

typedef struct Bytes {
    size_t size;
    uint8_t at[10000];
} Bytes;

/* Pairs of hex digits, with spaces anywhere between them */
Bytes hex(const char *format, ...) G_GNUC_PRINTF(1, 2);
Bytes join(Bytes a, Bytes b);
Bytes slice(Bytes bytes, size_t from, size_t size);

#define assert_bytes(a, b) do { \
    Bytes left = (a), right = (b); \
    g_assert_cmpmem(left.at, left.size, right.at, right.size); \
} while (0)

/* What left the gateway; a frame has no packet header. */
typedef struct Output {
    IbPacket pkt;
    Bytes data;
} Output;

typedef struct Rig {
    IbGateway gw;
    IbLinkOps ops;
    TestAdapter *subnet;        /* the other end of the cable */
    GQueue frames, packets, mads;
    bool link_full, ethernet_full;
    unsigned room_calls;        /* calls of room() */
    uint64_t drops[IB_GATEWAY_DROP_COUNT];
} Rig;

Rig *rig_down(void);
/* A rig whose port is active, so that a join is on its way */
Rig *rig_active(void);
Rig *rig_joined(IbMtu mtu);
/* A rig whose gateway knows guest and host, after ARP between them */
Rig *rig_acquainted(IbMtu mtu);

void activate(Rig *r);

/* Have the gateway's port take one field of a PortInfo from the manager. */
void manage(Rig *r, IbField field, uint64_t value);

Output take(GQueue *queue);
void assert_quiet(Rig *r);
/* Check for exactly these drops since the last call, and for no output. */
void assert_dropped(Rig *r, IbGatewayDrop cause, unsigned count);

/* The response to @request, to be changed or given to from_sa() */
Bytes join_answer(Bytes request, IbMtu mtu);
Bytes path_answer(Bytes request, uint16_t dlid);
IbPacket sa_packet(void);
void from_sa(Rig *r, Bytes mad);

/* Headers for arrive(); guest n has the LID GUEST_LID + n. */
IbPacket unicast(unsigned guest, uint32_t qpn);
IbPacket broadcast(unsigned guest);
void arrive(Rig *r, IbPacket pkt, Bytes payload);
void from_ethernet(Rig *r, Bytes frame);

/* With an IPoIB header, and with an Ethernet header */
Bytes guest_asks(unsigned guest);
Bytes host_answers(void);

/* IPv4 between guest and host, with the checksums of TCP and UDP too */
Bytes ip_packet(bool from_guest, uint8_t protocol, uint16_t fragment,
                Bytes options, Bytes payload);
/* An IPv4 packet of @size bytes in all, in an experimental protocol */
Bytes sized_packet(bool from_guest, size_t size, uint16_t fragment);
uint16_t checksum(Bytes bytes);

void guest_sends(Rig *r, Bytes ip);
void host_sends(Rig *r, Bytes ip);
Bytes guest_gets(Rig *r);
Bytes host_gets(Rig *r);

#endif
