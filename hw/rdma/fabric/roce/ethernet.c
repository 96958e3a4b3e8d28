/*
 * The RoCE gateway's Ethernet side: frames in and out, and ARP
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "roce.h"
#include "hw/rdma/fabric/trace.h"

#define ARP_TARGET      (ARP_SENDER + ETH_ALEN + IP_SIZE)
#define ARP_SIZE        (ARP_TARGET + ETH_ALEN + IP_SIZE)

/*
 * Back pressure ends after this, so an unread netdev cannot stall the subnet.
 */
#define HOLD_NS         NANOSECONDS_PER_SECOND

static const uint8_t zero_mac[ETH_ALEN];
static const uint8_t broadcast_mac[ETH_ALEN] = { [0 ... ETH_ALEN - 1] = 0xff };

uint8_t *roce_ethernet_output(IbRoce *s, const uint8_t *to, uint16_t type,
                              size_t size)
{
    IbGatewayQueue *queue = &s->ethernet.queue;
    IbGatewayFrame *frame =
        ib_gateway_enqueue(queue, MAX(ETH_HLEN + size, ETH_ZLEN));

    if (!frame) {
        roce_drop(s, ROCE_QUEUE_FULL);
        return NULL;
    }
    if (queue->count == ROCE_ROOM_BELOW) {
        s->hold_until = ib_loop_time() + HOLD_NS;
        ib_work_schedule_at(&s->ingress_work, s->hold_until);
    }
    if (to) {
        memcpy(frame->data + FRAME_DESTINATION, to, ETH_ALEN);
    }
    memcpy(frame->data + FRAME_SOURCE, roce_mac(s), ETH_ALEN);
    stw_be_p(frame->data + FRAME_TYPE, type);
    ib_work_schedule(&s->ethernet.work);
    return frame->data + ETH_HLEN;
}

/* Send an ARP reply to @mac, or a request if @mac is NULL. */
static void roce_arp_send(IbRoce *s, uint32_t from, uint32_t to,
                          const uint8_t *mac)
{
    uint8_t *arp = roce_ethernet_output(s, mac ?: broadcast_mac, ETH_P_ARP,
                                        ARP_SIZE);

    if (!arp) {
        return;
    }
    stw_be_p(arp + ARP_HARDWARE, ARP_ETHERNET);
    stw_be_p(arp + ARP_PROTOCOL, ETH_P_IP);
    arp[ARP_LINK_SIZE] = ETH_ALEN;
    arp[ARP_IP_SIZE] = IP_SIZE;
    stw_be_p(arp + ARP_OPERATION, mac ? ARP_REPLY : ARP_REQUEST);
    memcpy(arp + ARP_SENDER, roce_mac(s), ETH_ALEN);
    stl_be_p(arp + ARP_SENDER + ETH_ALEN, from);
    memcpy(arp + ARP_TARGET, mac ?: zero_mac, ETH_ALEN);
    stl_be_p(arp + ARP_TARGET + ETH_ALEN, to);
}

static bool roce_arp_solicit(IbRoce *s, uint32_t ip,
                             const IbGatewayFrame *cause)
{
    trace_ib_roce_arp_request(s->node.guid, ip);
    roce_arp_send(s, ldl_be_p(cause->data + ETH_HLEN + IPV4_SOURCE), ip, NULL);
    return true;
}

/*
 * RFC 826: any ARP packet updates a known sender, and one whose target is the
 * gateway also adds an unknown sender.
 */
static RoceDrop roce_arp_receive(IbRoce *s, const uint8_t *arp, size_t size)
{
    const uint8_t *mac = arp + ARP_SENDER;
    uint32_t sender, target;
    RoceNeighbour *n;

    if (!ib_arp_is_valid(arp, size, ARP_ETHERNET, ETH_ALEN) ||
        !is_unicast_ether_addr(mac)) {
        return ROCE_MALFORMED;
    }
    sender = ldl_be_p(mac + ETH_ALEN);
    target = ldl_be_p(arp + ARP_TARGET + ETH_ALEN);
    if (roce_lid(s, sender)) {
        return ROCE_ADDRESS;
    }
    n = roce_lid(s, target) && sender ?
            roce_neighbour_add(&s->ethernet, sender) :
            roce_neighbour_find(&s->ethernet, sender);
    if (n) {
        roce_neighbour_learn(&s->ethernet, n, mac, ETH_ALEN);
        trace_ib_roce_arp_learn(s->node.guid, sender);
    }
    if (roce_lid(s, target) && lduw_be_p(arp + ARP_OPERATION) == ARP_REQUEST) {
        roce_arp_send(s, target, sender, mac);
    }
    return ROCE_PASSED;
}

static RoceDrop roce_ip_receive(IbRoce *s, const uint8_t *data, size_t size)
{
    RoceDrop cause = roce_check(data + ETH_HLEN, size - ETH_HLEN, s->mtu);
    IbGatewayFrame *frame;

    if (cause != ROCE_PASSED) {
        return cause;
    }
    /* What lies past the MTU is padding. */
    frame = ib_gateway_enqueue(&s->subnet.queue, MIN(size, ETH_HLEN + s->mtu));
    if (!frame) {
        return ROCE_QUEUE_FULL;
    }
    memcpy(frame->data, data, frame->size);
    ib_work_schedule(&s->subnet.work);
    return ROCE_PASSED;
}

static RoceDrop roce_ethernet_dispatch(IbRoce *s, const uint8_t *frame,
                                       size_t size)
{
    bool ours;

    if (size < ETH_HLEN) {
        return ROCE_MALFORMED;
    }
    ours = !memcmp(frame + FRAME_DESTINATION, roce_mac(s), ETH_ALEN);
    switch (lduw_be_p(frame + FRAME_TYPE)) {
    case ETH_P_ARP:
        return ours || is_broadcast_ether_addr(frame + FRAME_DESTINATION) ?
                   roce_arp_receive(s, frame + ETH_HLEN, size - ETH_HLEN) :
                   ROCE_ADDRESS;
    case ETH_P_IP:
        return ours ? roce_ip_receive(s, frame, size) : ROCE_ADDRESS;
    default:
        return ROCE_PROTOCOL;
    }
}

void roce_ethernet_receive(IbRoce *s, const uint8_t *frame, size_t size)
{
    RoceDrop cause = roce_ethernet_dispatch(s, frame, size);

    if (cause != ROCE_PASSED) {
        roce_drop(s, cause);
    }
}

static IbGatewayResult roce_ethernet_send_frame(IbRoce *s,
                                                IbGatewayFrame *frame)
{
    if (s->ethernet_busy) {
        return IB_GATEWAY_BLOCKED;
    }
    if (lduw_be_p(frame->data + FRAME_TYPE) == ETH_P_IP) {
        uint32_t to = ldl_be_p(frame->data + ETH_HLEN + IPV4_DESTINATION);
        const RoceNeighbour *n;
        IbGatewayResult result;

        /* Only a forged migration stream can queue such an address. */
        if (!roce_is_host(to)) {
            roce_drop(s, ROCE_ADDRESS);
            return IB_GATEWAY_DONE;
        }
        n = roce_resolve(s, &s->ethernet, to, frame, &result);
        if (!n) {
            return result;
        }
        memcpy(frame->data + FRAME_DESTINATION, n->address, ETH_ALEN);
    }
    s->ethernet_busy = !ib_nic_send(IB_NIC(s), frame->data, frame->size);
    return IB_GATEWAY_DONE;
}

static void roce_ethernet_run(IbWork *work)
{
    IbRoce *s = container_of(work, IbRoce, ethernet.work);
    bool had_room = s->ethernet.queue.count < ROCE_ROOM_BELOW;

    roce_run_queue(s, &s->ethernet);
    if (!had_room && s->ethernet.queue.count < ROCE_ROOM_BELOW) {
        ib_loop_unblock();
    }
}

void roce_ethernet_init(IbRoce *s)
{
    s->ethernet.solicit = roce_arp_solicit;
    s->ethernet.send = roce_ethernet_send_frame;
    QTAILQ_INIT(&s->ethernet.queue.frames);
    ib_work_init(&s->ethernet.work, roce_ethernet_run);
}
