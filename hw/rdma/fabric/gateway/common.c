/*
 * What the IPoIB and RoCE gateways share: queues, IPv4, ARP and SA requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "net/checksum.h"
#include "common.h"

IbGatewayFrame *ib_gateway_enqueue(IbGatewayQueue *queue, size_t size)
{
    IbGatewayFrame *frame;

    assert(size <= sizeof(frame->data));
    if (queue->count == IB_GATEWAY_QUEUE) {
        return NULL;
    }
    frame = g_new(IbGatewayFrame, 1);
    frame->size = size;
    memset(frame->data, 0, ETH_ZLEN);
    QTAILQ_INSERT_TAIL(&queue->frames, frame, link);
    queue->count++;
    return frame;
}

void ib_gateway_release(IbGatewayQueue *queue, IbGatewayFrame *frame)
{
    QTAILQ_REMOVE(&queue->frames, frame, link);
    queue->count--;
    g_free(frame);
}

void ib_gateway_clear_queue(IbGatewayQueue *queue)
{
    while (queue->count) {
        ib_gateway_release(queue, QTAILQ_FIRST(&queue->frames));
    }
}

bool ib_arp_is_valid(const uint8_t *arp, size_t size, uint16_t hardware,
                     uint8_t address_size)
{
    return size >= ARP_SENDER + 2 * (address_size + IP_SIZE) &&
           lduw_be_p(arp + ARP_HARDWARE) == hardware &&
           lduw_be_p(arp + ARP_PROTOCOL) == ETH_P_IP &&
           arp[ARP_LINK_SIZE] == address_size &&
           arp[ARP_IP_SIZE] == IP_SIZE &&
           (lduw_be_p(arp + ARP_OPERATION) == ARP_REQUEST ||
            lduw_be_p(arp + ARP_OPERATION) == ARP_REPLY);
}

size_t ib_ipv4_checked_size(const uint8_t *ip, size_t received)
{
    size_t size, offset;

    if (received < IPV4_OPTIONS || ip[0] >> 4 != IP_HEADER_VERSION_4) {
        return 0;
    }
    size = lduw_be_p(ip + IPV4_LENGTH);
    offset = (lduw_be_p(ip + IPV4_FRAGMENT) & IP_OFFMASK) * IP_FRAG_UNIT_SIZE;
    if (ib_ipv4_header_size(ip) < IPV4_OPTIONS ||
        ib_ipv4_header_size(ip) > size || size > received ||
        offset + size > ETH_MAX_IP_DGRAM_LEN ||
        net_raw_checksum((uint8_t *)ip, ib_ipv4_header_size(ip))) {
        return 0;
    }
    return size;
}

void ib_ipv4_finish_header(uint8_t *ip, size_t size)
{
    stw_be_p(ip + IPV4_LENGTH, size);
    stw_be_p(ip + IPV4_CHECKSUM, 0);
    stw_be_p(ip + IPV4_CHECKSUM, net_raw_checksum(ip, ib_ipv4_header_size(ip)));
}

/* RFC 1624 */
void ib_checksum_adjust(uint8_t *field, uint32_t before, uint32_t after)
{
    uint32_t sum = (uint16_t)~lduw_be_p(field);

    stw_be_p(field, net_checksum_finish_nozero(sum + after +
                                               net_checksum_finish(before)));
}

IbGmp ib_gateway_sa_request(const IbPort *port, uint8_t method,
                            uint16_t attribute, uint32_t tid, uint64_t mask)
{
    IbGmp gmp = {
        .sl = port->sm_sl,
        .local_lid = port->lid,
        .remote_lid = port->sm_lid,
        .pkey = port->pkeys[0],
        .local_qp = IB_QPN_GSI,
        .remote_qp = IB_QPN_GSI,
    };

    ib_mad_init(gmp.mad, IB_CLASS_SA, method, tid, attribute, 0);
    ib_put(gmp.mad, IB_MAD_CLASS_VERSION, IB_SA_VERSION);
    ib_put(gmp.mad, IB_SA_MASK, mask);
    return gmp;
}

bool ib_gateway_receive_sa_response(IbPort *port, const IbPacket *pkt,
                                    uint8_t mad[IB_MAD_SIZE])
{
    IbDrop cause = IB_DROP_NO_QP;

    if (ib_port_find_pkey(port, pkt->pkey) < 0) {
        cause = IB_DROP_PKEY;
    } else if (pkt->qkey != IB_QKEY_GSI) {
        cause = IB_DROP_QKEY;
    } else if (pkt->length != IB_MAD_SIZE) {
        cause = IB_DROP_MALFORMED;
    } else if (pkt->slid == port->sm_lid) {
        iov_to_buf(pkt->iov, pkt->iov_count, 0, mad, IB_MAD_SIZE);
        if (ib_get(mad, IB_MAD_CLASS) == IB_CLASS_SA &&
            ib_get(mad, IB_MAD_METHOD) == IB_METHOD_GET_RESPONSE) {
            return true;
        }
    }
    ib_port_drop(port, pkt, cause);
    return false;
}

/* A gateway takes all that comes to its QP1, so its PMA answers at QP 2. */
static uint32_t ib_gateway_pma_qp(uint8_t port)
{
    return 2;
}

const IbAgentConfig ib_gateway_agent = { .pma_qp = ib_gateway_pma_qp };
