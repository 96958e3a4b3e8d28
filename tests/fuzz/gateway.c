/*
 * eHCA fuzzers: the gateway's input, from the Ethernet and from IPoIB
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/fabric/ipoib/gateway.h"
#include "net/checksum.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"

#define IP_HEADER   20
#define MAX_FRAME   9000

static IbGateway *find_gateway(void)
{
    const IbPort *port;

    for (unsigned i = 0; (port = fabric_port(i)); i++) {
        if (port->node->port_count == 1) {
            return container_of(port->node, IbGateway, node);
        }
    }
    g_assert_not_reached();
}

static const IbStation *any_station(Input *in, IbGatewaySide side)
{
    static const IbStation nobody = { .mac = { 2 }, .qpn = 0x999 };
    const IbGatewayIface *iface = &find_gateway()->ifaces[side];
    unsigned index = below(in, iface->station_count + 1);

    return index < iface->station_count ? &iface->stations[index] : &nobody;
}

static size_t forge_arp(Input *in, uint8_t *arp, uint16_t hardware,
                        const uint8_t *sender, size_t sender_size)
{
    size_t size = 8 + 2 * (sender_size + 4);

    stw_be_p(arp, hardware);
    stw_be_p(arp + 2, ETH_P_IP);
    arp[4] = sender_size;
    arp[5] = 4;
    stw_be_p(arp + 6, 1 + below(in, 2));
    memcpy(arp + 8, sender, sender_size);
    edit(in, arp, size);
    return size;
}

static size_t forge_syn(Input *in, uint8_t *tcp)
{
    static const uint8_t options[] = { 1, 3, 3, 7, 2, 4, 0x23, 0x28 };

    tcp[12] = (20 + sizeof(options)) / 4 << 4;
    tcp[13] = TH_SYN;
    memcpy(tcp + 20, options, sizeof(options));
    return 20 + sizeof(options);
}

static size_t forge_dhcp(Input *in, uint8_t *udp)
{
    const uint8_t *mac = any_station(in, IB_SIDE_IPOIB)->mac;
    uint8_t *message = udp + 8, *options = message + 240;
    unsigned is_reply = below(in, 2);
    size_t size = options + 16 - udp;

    stw_be_p(udp + 2, 67 + is_reply);
    stw_be_p(udp + 4, size);
    stw_be_p(udp + 6, below(in, 2));
    message[0] = 1 + is_reply;
    message[1] = 1;
    message[2] = ETH_ALEN;
    memcpy(message + 28, mac, ETH_ALEN);
    stl_be_p(message + 236, 0x63825363);
    memcpy(options, (uint8_t[]) { 0, 53, 1, 1, 61, 1 + ETH_ALEN, 1 }, 7);
    memcpy(options + 7, mac, ETH_ALEN);
    edit(in, options - 4, 20);
    return size;
}

/* @ip is zeroed, and has room for @most bytes. */
static size_t forge_ip(Input *in, uint8_t *ip, size_t most)
{
    size_t header = IP_HEADER + (rarely(in) ? 4 * below(in, 11) : 0);
    size_t size = header;

    ip[0] = 0x40 | header / 4;
    ip[9] = ONE_OF(in, IP_PROTO_TCP, IP_PROTO_UDP, IP_PROTO_UDP, 1);
    memset(ip + IP_HEADER, 1, header - IP_HEADER);
    size += (ip[9] == IP_PROTO_UDP ? forge_dhcp : forge_syn)(in, ip + header);
    if (below(in, 2)) {
        size = ONE_OF(in, 1500, 1501, 2044, 2045, most, size - 1, header,
                      header + 9);
    }
    stw_be_p(ip + 2, size);
    stw_be_p(ip + 6, ONE_OF(in, 0, 0, IP_DF, IP_MF, IP_DF | 1, IP_OFFMASK));
    edit(in, ip, MIN(size, header + 48));
    if (!rarely(in)) {
        stw_be_p(ip + 10, 0);
        stw_be_p(ip + 10, net_raw_checksum(ip, (ip[0] & 15) * 4));
    }
    return size;
}

static size_t cut_short(Input *in, size_t size)
{
    return rarely(in) ? below(in, size + 1) : size;
}

void step_ethernet(Input *in)
{
    uint8_t frame[MAX_FRAME] = { [ETH_ALEN] = 0x52, 0x54 };
    uint8_t *source = frame + ETH_ALEN, *payload = frame + ETH_HLEN;
    bool is_arp = !below(in, 4);
    size_t size;

    if (below(in, 4)) {
        memcpy(frame, any_station(in, IB_SIDE_IPOIB)->mac, ETH_ALEN);
    } else {
        memset(frame, 0xff, ETH_ALEN);
    }
    stw_be_p(source + 4, take(in, 1) + in->round);
    stw_be_p(source + ETH_ALEN, is_arp ? ETH_P_ARP : ETH_P_IP);
    size = is_arp ? forge_arp(in, payload, 1, source, ETH_ALEN) :
                    forge_ip(in, payload, MAX_FRAME - ETH_HLEN);
    if (rarely(in)) {
        edit(in, frame, ETH_HLEN);
    }
    medium_deliver(NETDEV_ETHERNET, frame, cut_short(in, ETH_HLEN + size));
}

void step_ipoib(Input *in)
{
    const IbGateway *gw = find_gateway();
    const IbPort *from = any_end(in);
    bool is_arp = !below(in, 4);
    uint8_t address[4 + IB_GID_SIZE], *payload;
    Forgery f;
    size_t size;

    forge_datagram(&f, from, gw->port, any_station(in, IB_SIDE_ETHERNET)->qpn);
    f.pkt.qkey = gw->group.qkey;
    f.pkt.src_qp = rig.qps[QP_UD].qpn + take(in, 1) + in->round;
    f.pkt.has_grh = below(in, 2);
    f.pkt.grh.sgid[IB_GID_SIZE - 2] ^= rarely(in);
    if (!below(in, 4)) {
        f.pkt.dlid = gw->group.mlid;
        f.pkt.dest_qp = IB_QPN_MULTICAST;
        f.pkt.has_grh = true;
        hca_store_gid(f.pkt.grh.dgid, rig_group().dgid);
    }
    stl_be_p(address, f.pkt.src_qp);
    memcpy(address + 4, f.pkt.grh.sgid, IB_GID_SIZE);
    stw_be_p(f.payload, is_arp ? ETH_P_ARP : ETH_P_IP);
    payload = f.payload + IPOIB_HEADER_SIZE;
    size = is_arp ? forge_arp(in, payload, 32, address, sizeof(address)) :
                    forge_ip(in, payload, IB_GATEWAY_MAX_MTU);
    f.pkt.length = cut_short(in, IPOIB_HEADER_SIZE + size);
    send_forgery(in, &f);
}

static void step_disturb(Input *in)
{
    medium_disturb(in, NETDEV_ETHERNET);
}

const Target gateway_target = {
    .name = "gateway",
    .devices = SWITCH ADAPTER ON_SWITCH GATEWAY,
    .steps = STEPS(step_ethernet, step_ethernet, step_ethernet, step_ipoib,
                   step_ipoib, step_ipoib, step_disturb, step_tamper,
                   step_packet, step_cable, step_wait),
    .guards_memory = true,
};
