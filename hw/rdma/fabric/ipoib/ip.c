/*
 * IPv4 between links of different MTUs
 *
 * Stations assume that those behind the gateway share their link's MTU.  The
 * gateway clamps the MSS in TCP SYNs.  For other packets it acts as a router:
 * it fragments them, or sends ICMP Fragmentation Needed if DF is set.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "net/checksum.h"
#include "internal.h"

#define IP_PROTO_ICMP   1

/* IP and TCP options have the same form. */
enum { OPTION_END = 0, OPTION_NOP = 1 };
#define IP_OPTION_COPIED    0x80
#define TCP_OPTION_MSS      2

enum { TCP_OFFSET = 12, TCP_FLAGS = 13, TCP_CHECKSUM = 16, TCP_OPTIONS = 20 };

enum {
    ICMP_TYPE = 0,
    ICMP_CODE = 1,
    ICMP_CHECKSUM = 2,
    ICMP_MTU = 6,
    ICMP_QUOTE = 8,
};
enum { ICMP_ECHO_REPLY = 0, ICMP_UNREACHABLE = 3, ICMP_ECHO = 8 };
#define ICMP_MUST_FRAGMENT  4
#define ICMP_QUOTED_DATA    8

/* The size of @option; 0 at the end of the list, or if it is truncated */
static size_t ipv4_option_size(const uint8_t *option, const uint8_t *end)
{
    if (option == end || *option == OPTION_END) {
        return 0;
    }
    if (*option == OPTION_NOP) {
        return 1;
    }
    return end - option >= 2 && option[1] >= 2 && option[1] <= end - option ?
           option[1] : 0;
}

static void ipv4_clamp_mss(uint8_t *tcp, size_t size, unsigned mss)
{
    size_t header = size < TCP_OPTIONS ? 0 : (tcp[TCP_OFFSET] >> 4) * 4;
    size_t step;

    if (header <= TCP_OPTIONS || header > size || !(tcp[TCP_FLAGS] & TH_SYN)) {
        return;
    }
    for (uint8_t *option = tcp + TCP_OPTIONS;
         (step = ipv4_option_size(option, tcp + header)); option += step) {
        if (*option == TCP_OPTION_MSS && step == 4 &&
            lduw_be_p(option + 2) > mss) {
            uint32_t before = net_checksum_add(header, tcp);

            stw_be_p(option + 2, mss);
            ib_checksum_adjust(tcp + TCP_CHECKSUM, before,
                               net_checksum_add(header, tcp));
        }
    }
}

/* RFC 1122, 3.2.2: no errors about errors, later fragments or broadcasts */
static bool ipv4_may_send_icmp_error(const IbFrameAddress *addr,
                                     const uint8_t *ip)
{
    uint8_t icmp_type = ip[ib_ipv4_header_size(ip)];

    return !is_broadcast_ether_addr(addr->destination) &&
           !(lduw_be_p(ip + IPV4_FRAGMENT) & IP_OFFMASK) &&
           (ip[IPV4_PROTOCOL] != IP_PROTO_ICMP || icmp_type == ICMP_ECHO ||
            icmp_type == ICMP_ECHO_REPLY);
}

/* The gateway has no IP address, so the error has the destination's. */
static void ipv4_send_frag_needed(IbGateway *gw, const IbFrameAddress *addr,
                                  const uint8_t *ip, unsigned mtu)
{
    const IbFrameAddress back = {
        ib_other_side(addr->to), addr->source, addr->destination
    };
    size_t quoted = ib_ipv4_header_size(ip) + ICMP_QUOTED_DATA;
    size_t size = IPV4_OPTIONS + ICMP_QUOTE + quoted;
    uint8_t *out = ib_gateway_output(gw, &back, ETH_P_IP, size);
    uint8_t *icmp;

    if (!out) {
        return;
    }
    memset(out, 0, size);
    out[0] = IP_HEADER_VERSION_4 << 4 | IPV4_OPTIONS / 4;
    out[IPV4_TTL] = IB_GATEWAY_TTL;
    out[IPV4_PROTOCOL] = IP_PROTO_ICMP;
    memcpy(out + IPV4_SOURCE, ip + IPV4_DESTINATION, 4);
    memcpy(out + IPV4_DESTINATION, ip + IPV4_SOURCE, 4);
    ib_ipv4_finish_header(out, size);

    icmp = out + IPV4_OPTIONS;
    icmp[ICMP_TYPE] = ICMP_UNREACHABLE;
    icmp[ICMP_CODE] = ICMP_MUST_FRAGMENT;
    stw_be_p(icmp + ICMP_MTU, mtu);
    memcpy(icmp + ICMP_QUOTE, ip, quoted);
    stw_be_p(icmp + ICMP_CHECKSUM, net_raw_checksum(icmp, ICMP_QUOTE + quoted));
}

static void ipv4_blank_uncopied_options(uint8_t *ip)
{
    size_t step;

    for (uint8_t *option = ip + IPV4_OPTIONS;
         (step = ipv4_option_size(option, ip + ib_ipv4_header_size(ip)));
         option += step) {
        if (!(*option & IP_OPTION_COPIED)) {
            memset(option, OPTION_NOP, step);
        }
    }
}

static void ipv4_fragment(IbGateway *gw, const IbFrameAddress *addr,
                          uint8_t *ip, size_t size, unsigned mtu)
{
    size_t header = ib_ipv4_header_size(ip);
    size_t most = IP_FRAG_ALIGN_SIZE(mtu - header);
    uint16_t position = lduw_be_p(ip + IPV4_FRAGMENT);

    for (size_t at = header; at < size; at += most) {
        size_t part = MIN(most, size - at);
        uint8_t *out = ib_gateway_output(gw, addr, ETH_P_IP, header + part);

        if (!out) {
            return;
        }
        memcpy(out, ip, header);
        memcpy(out + header, ip + at, part);
        stw_be_p(out + IPV4_FRAGMENT,
                 position | (at + part < size ? IP_MF : 0));
        ib_ipv4_finish_header(out, header + part);
        position += most / IP_FRAG_UNIT_SIZE;
        ipv4_blank_uncopied_options(ip);
    }
}

static void ipv4_translate(IbGateway *gw, IbFrameAddress *addr, uint8_t *ip,
                           size_t size)
{
    size_t header = ib_ipv4_header_size(ip);
    unsigned mtu = MIN(ib_gateway_mtu(gw, IB_SIDE_IPOIB),
                       ib_gateway_mtu(gw, IB_SIDE_ETHERNET));

    if (lduw_be_p(ip + IPV4_FRAGMENT) & (IP_MF | IP_OFFMASK)) {
        return;
    }
    if (ip[IPV4_PROTOCOL] == IP_PROTO_TCP) {
        ipv4_clamp_mss(ip + header, size - header,
                       mtu - IPV4_OPTIONS - TCP_OPTIONS);
    } else if (ip[IPV4_PROTOCOL] == IP_PROTO_UDP) {
        ib_gateway_translate_dhcp(gw, addr, ip + header, size - header);
    }
}

void ib_gateway_forward_ip(IbGateway *gw, IbFrameAddress *addr, uint8_t *ip,
                           size_t size)
{
    unsigned mtu = ib_gateway_mtu(gw, addr->to);

    size = ib_ipv4_checked_size(ip, size);
    if (!size) {
        ib_gateway_drop(gw, addr->to, IB_GATEWAY_MALFORMED);
        return;
    }
    ipv4_translate(gw, addr, ip, size);

    if (size <= mtu) {
        uint8_t *out = ib_gateway_output(gw, addr, ETH_P_IP, size);

        if (out) {
            memcpy(out, ip, size);
        }
    } else if (lduw_be_p(ip + IPV4_FRAGMENT) & IP_DF) {
        ib_gateway_drop(gw, addr->to, IB_GATEWAY_TOO_LONG);
        if (ipv4_may_send_icmp_error(addr, ip)) {
            ipv4_send_frag_needed(gw, addr, ip, mtu);
        }
    } else {
        ipv4_fragment(gw, addr, ip, size, mtu);
    }
}
