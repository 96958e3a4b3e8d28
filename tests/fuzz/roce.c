/*
 * eHCA fuzzers: the RoCE gateway's input, from the Ethernet and the subnet
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/fabric/roce/roce.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"

#define HEADERS_MAX 80

static IbRoce *gateway;

static void find_gateway(void)
{
    gateway = IB_ROCE(machine_device("roce"));
}

static uint32_t any_peer(Input *in)
{
    return gateway->base + 200 + (int8_t)take(in, 1) + in->round;
}

static void deliver(Input *in, uint8_t *frame, uint16_t type, size_t size)
{
    memcpy(frame, roce_mac(gateway), ETH_ALEN);
    stw_be_p(frame + FRAME_TYPE, type);
    size += ETH_HLEN;
    if (rarely(in)) {
        edit(in, frame, MIN(size, HEADERS_MAX));
        if (type == ETH_P_IP && (frame[ETH_HLEN] & 15) == 5 && !rarely(in)) {
            ib_ipv4_finish_header(frame + ETH_HLEN,
                                  lduw_be_p(frame + ETH_HLEN + IPV4_LENGTH));
        }
    }
    size = rarely(in) ? 1 + below(in, size) : size;
    medium_deliver(NETDEV_ETHERNET, frame, size);
}

static void step_arp(Input *in)
{
    uint8_t frame[ETH_ZLEN] = { [ETH_HLEN] = 0, 1, 8, 0, ETH_ALEN, IP_SIZE };
    uint8_t *arp = frame + ETH_HLEN, *sender = arp + ARP_SENDER + ETH_ALEN;

    stw_be_p(arp + ARP_OPERATION, ARP_REQUEST + below(in, 2));
    stl_be_p(sender, any_peer(in));
    stl_be_p(sender + IP_SIZE + ETH_ALEN, gateway->base + below(in, 8));
    deliver(in, frame, ETH_P_ARP, ETH_ZLEN - ETH_HLEN);
}

static void step_inward(Input *in)
{
    uint8_t frame[ETH_HLEN + 2 * IB_WIRE_MAX] = { 0 };
    struct iovec iov;
    uint32_t peer = any_peer(in);
    Forgery f;

    forge_any(in, &f);
    iov = (struct iovec) { f.payload, f.pkt.length };
    f.pkt.iov = &iov;
    f.pkt.iov_count = 1;
    f.pkt.pkey ^= rarely(in) ? take(in, 2) : 0;
    roce_encode(&f.pkt, peer, gateway->base + around(in, f.pkt.dlid),
                frame + ETH_HLEN);
    deliver(in, frame, ETH_P_IP, roce_ip_size(&f.pkt));
}

static void step_outward(Input *in)
{
    HcaGid gid = { 0, 0xffffULL << 32 | any_peer(in) };
    Forgery f;

    forge_any(in, &f);
    f.to = gateway->port;
    f.pkt.dlid = f.to->lid;
    f.pkt.has_grh = !rarely(in);
    hca_store_gid(f.pkt.grh.dgid, gid);
    send_forgery(in, &f);
}

static void step_disturb(Input *in)
{
    medium_disturb(in, NETDEV_ETHERNET);
}

const Target roce_target = {
    .name = "roce",
    .devices = SWITCH ADAPTER ON_SWITCH
               "-device ib-roce,id=roce,switch=sw,netdev=n4",
    .steps = STEPS(step_arp, step_inward, step_inward, step_outward,
                   step_outward, step_disturb, step_tamper, step_packet,
                   step_cable, step_wait),
    .guards_memory = true,
    .init = find_gateway,
};
