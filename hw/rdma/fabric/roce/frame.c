/*
 * RoCEv2 packets over IPv4: their headers and their ICRC
 *
 * From the BTH on, the format is InfiniBand's, which ib/core/wire.c handles.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <zlib.h>
#include "net/checksum.h"
#include "roce.h"

enum { UDP_SOURCE = 0, UDP_PORT = 2, UDP_LENGTH = 4, UDP_CHECKSUM = 6 };
#define UDP_SIZE        8
#define ROCE_PORT       4791
#define ROCE_FLOWS      0xc000  /* source ports, from here up */

/* The ICRC covers IP options, but RoCEv2 has none. */
#define IPV4_PLAIN      (IP_HEADER_VERSION_4 << 4 | IPV4_OPTIONS / 4)
#define HEADERS         (IPV4_OPTIONS + UDP_SIZE)

#define LRH_NEXT_BTH    2
#define BTH_CONGESTION  4

static const uint8_t mapped_prefix[] = { [10] = 0xff, 0xff };

uint32_t roce_gid_ip(const uint8_t gid[IB_GID_SIZE])
{
    return memcmp(gid, mapped_prefix, sizeof(mapped_prefix)) ? 0 :
           ldl_be_p(gid + sizeof(mapped_prefix));
}

static void roce_map_ip(uint8_t gid[IB_GID_SIZE], const uint8_t *ip)
{
    memcpy(gid, mapped_prefix, sizeof(mapped_prefix));
    memcpy(gid + sizeof(mapped_prefix), ip, IP_SIZE);
}

/* The ICRC is computed with ones for the LRH and for fields routers change. */
static uint32_t roce_icrc(const uint8_t *ip, size_t size)
{
    uint8_t head[IB_LRH_SIZE + HEADERS + IB_BTH_SIZE];
    uint8_t *masked = head + IB_LRH_SIZE;

    memset(head, 0xff, IB_LRH_SIZE);
    memcpy(masked, ip, HEADERS + IB_BTH_SIZE);
    masked[IPV4_SERVICE] = masked[IPV4_TTL] = 0xff;
    masked[HEADERS + BTH_CONGESTION] = 0xff;
    stw_be_p(masked + IPV4_CHECKSUM, 0xffff);
    stw_be_p(masked + IPV4_OPTIONS + UDP_CHECKSUM, 0xffff);
    return crc32(crc32(0, head, sizeof(head)), ip + HEADERS + IB_BTH_SIZE,
                 size - HEADERS - IB_BTH_SIZE - IB_ICRC_SIZE);
}

/* The size of the packet from the BTH through the ICRC */
static size_t roce_transport_size(const IbPacket *pkt)
{
    return ib_packet_size(pkt) - IB_LRH_SIZE - (pkt->has_grh ? IB_GRH_SIZE : 0);
}

size_t roce_ip_size(const IbPacket *pkt)
{
    return HEADERS + roce_transport_size(pkt);
}

void roce_encode(const IbPacket *pkt, uint32_t from, uint32_t to, uint8_t *ip)
{
    uint8_t bytes[IB_WIRE_MAX], *udp = ip + IPV4_OPTIONS;
    size_t end = ib_packet_flatten(pkt, bytes, false) - IB_VCRC_SIZE;
    size_t transport = roce_transport_size(pkt), size = HEADERS + transport;

    memset(ip, 0, HEADERS);
    ip[0] = IPV4_PLAIN;
    ip[IPV4_SERVICE] = pkt->grh.traffic_class;
    stw_be_p(ip + IPV4_FRAGMENT, IP_DF);
    ip[IPV4_TTL] = pkt->grh.hop_limit ?: IB_GATEWAY_TTL;
    ip[IPV4_PROTOCOL] = IP_PROTO_UDP;
    stl_be_p(ip + IPV4_SOURCE, from);
    stl_be_p(ip + IPV4_DESTINATION, to);
    ib_ipv4_finish_header(ip, size);

    /* Ethernet switches keep packets with the same source port in order. */
    stw_be_p(udp + UDP_SOURCE,
             ROCE_FLOWS | (pkt->grh.flow_label ?: pkt->dest_qp));
    stw_be_p(udp + UDP_PORT, ROCE_PORT);
    stw_be_p(udp + UDP_LENGTH, UDP_SIZE + transport);

    memcpy(ip + HEADERS, bytes + end - transport, transport);
    stl_le_p(ip + size - IB_ICRC_SIZE, roce_icrc(ip, size));
}

RoceDrop roce_check(const uint8_t *ip, size_t received, size_t mtu)
{
    size_t size = ib_ipv4_checked_size(ip, received);
    uint8_t *header = (uint8_t *)ip, *udp = header + IPV4_OPTIONS;

    if (!size) {
        return received >= IPV4_OPTIONS && ip[0] == IPV4_PLAIN &&
               net_raw_checksum(header, IPV4_OPTIONS) ? ROCE_CHECKSUM :
                                                        ROCE_MALFORMED;
    }
    if (lduw_be_p(ip + IPV4_FRAGMENT) & (IP_MF | IP_OFFMASK)) {
        return ROCE_FRAGMENT;
    }
    if (ip[0] != IPV4_PLAIN || ip[IPV4_PROTOCOL] != IP_PROTO_UDP ||
        size < HEADERS || lduw_be_p(udp + UDP_PORT) != ROCE_PORT) {
        return ROCE_PROTOCOL;
    }
    if (size > mtu) {
        return ROCE_TOO_LONG;
    }
    if (size < HEADERS + IB_BTH_SIZE + IB_ICRC_SIZE ||
        lduw_be_p(udp + UDP_LENGTH) != size - IPV4_OPTIONS) {
        return ROCE_MALFORMED;
    }
    if (lduw_be_p(udp + UDP_CHECKSUM) &&
        net_checksum_tcpudp(size - IPV4_OPTIONS, IP_PROTO_UDP,
                            header + IPV4_SOURCE, udp)) {
        return ROCE_CHECKSUM;
    }
    if ((uint32_t)ldl_le_p(ip + size - IB_ICRC_SIZE) != roce_icrc(ip, size)) {
        return ROCE_ICRC;
    }
    return ib_opcode_flags(ip[HEADERS]) ? ROCE_PASSED : ROCE_OPCODE;
}

RoceDrop roce_decode(const uint8_t *ip, size_t received, RocePacket *out)
{
    size_t size = ib_ipv4_checked_size(ip, received);
    size_t local = IB_LRH_SIZE + size - HEADERS;
    IbPacket *pkt = &out->pkt;

    if (size < HEADERS || size > ROCE_MAX_MTU) {
        return ROCE_MALFORMED;
    }
    memset(out->bytes, 0, IB_LRH_SIZE);
    out->bytes[1] = LRH_NEXT_BTH;
    stw_be_p(out->bytes + 4, local / 4);
    memcpy(out->bytes + IB_LRH_SIZE, ip + HEADERS, size - HEADERS);
    if (!ib_packet_parse(out->bytes, local + IB_VCRC_SIZE, pkt,
                         &out->payload)) {
        return ROCE_MALFORMED;
    }
    pkt->has_grh = true;
    pkt->grh.traffic_class = ip[IPV4_SERVICE];
    pkt->grh.hop_limit = ip[IPV4_TTL];
    roce_map_ip(pkt->grh.sgid, ip + IPV4_SOURCE);
    roce_map_ip(pkt->grh.dgid, ip + IPV4_DESTINATION);
    return ROCE_PASSED;
}
