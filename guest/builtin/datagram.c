/*
 * Built-in guest: datagrams back and forth between two UD queue pairs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

/* Enough to wrap the work and completion queues. */
#define DATAGRAMS 200
#define CQ_ENTRIES 32
#define QKEY 0x11111111
#define MAX_PAYLOAD HCA_MTU_BYTES(HCA_MTU_4096)

typedef struct Endpoint {
    unsigned port;
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaMr out, in;
} Endpoint;

static void open_endpoint(Hca *hca, Endpoint *end, unsigned port)
{
    HcaQpAttr qp = { HCA_UD, &end->send_cq, &end->recv_cq };
    HcaMrAttr out = { MAX_PAYLOAD };
    HcaMrAttr in = { HCA_GRH_SIZE + MAX_PAYLOAD, HCA_LOCAL_WRITE };

    end->port = port;
    check(hca_create_cq(hca, &end->send_cq, CQ_ENTRIES), "create a CQ");
    check(hca_create_cq(hca, &end->recv_cq, CQ_ENTRIES), "create a CQ");
    check(hca_create_qp(hca, &end->qp, &qp), "create a QP");
    check(hca_start_ud(hca, &end->qp, port, QKEY), "start a QP");
    check(hca_create_mr(hca, &end->out, &out), "register memory");
    check(hca_create_mr(hca, &end->in, &in), "register memory");
}

static void close_endpoint(Hca *hca, Endpoint *end)
{
    check(hca_destroy_qp(hca, &end->qp), "free a QP");
    check(hca_destroy_cq(hca, &end->send_cq), "free a CQ");
    check(hca_destroy_cq(hca, &end->recv_cq), "free a CQ");
    check(hca_destroy_mr(hca, &end->out), "free a memory region");
    check(hca_destroy_mr(hca, &end->in), "free a memory region");
}

/* Differs between neighbouring bytes, pages and datagrams. */
static uint8_t pattern(unsigned number, unsigned offset)
{
    return number + offset * 7 + offset / 251;
}

static void send(Hca *hca, Endpoint *from, const Endpoint *to, unsigned number,
                 unsigned length)
{
    HcaSge sge = hca_sge(&from->out, 0, length);
    HcaSend wr = {
        .id = number,
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .to = hca_address(hca, to->port, to->qp.qpn, QKEY),
    };
    uint8_t data[MAX_PAYLOAD] = { 0 };

    for (unsigned i = 0; i < length; i++) {
        data[i] = pattern(number, i);
    }
    hca_mr_write(&from->out, 0, data, length);
    hca_post_send(&from->qp, &wr);
}

static void verify(const Endpoint *to, unsigned number, unsigned length)
{
    uint8_t data[MAX_PAYLOAD];

    hca_mr_read(&to->in, HCA_GRH_SIZE, data, length);
    for (unsigned i = 0; i < length; i++) {
        if (data[i] != pattern(number, i)) {
            fail("byte %u of datagram %u is 0x%02x, but 0x%02x was sent",
                 i, number, data[i], pattern(number, i));
        }
    }
}

static void transfer(Adapter *adapter, Endpoint *from, Endpoint *to,
                     unsigned number, unsigned length)
{
    HcaSge sge = hca_sge(&to->in, 0, HCA_GRH_SIZE + MAX_PAYLOAD);
    uint32_t from_lid = hca_port(&adapter->hca, from->port)->info.lid;
    HcaCompletion sent, received;

    hca_post_recv(&to->qp, number, &sge, 1);
    hca_arm_cq(&from->send_cq, HCA_ARM_NEXT);
    hca_arm_cq(&to->recv_cq, HCA_ARM_NEXT);
    send(&adapter->hca, from, to, number, length);

    sent = await_completion(adapter, &from->send_cq, "send");
    received = await_completion(adapter, &to->recv_cq, "receive");
    if (sent.id != number || received.id != number) {
        fail("datagram %u completed send %lu and receive %lu", number, sent.id,
             received.id);
    }
    if (received.length != HCA_GRH_SIZE + length ||
        received.src_lid != from_lid || received.src_qpn != from->qp.qpn) {
        fail("datagram %u was reported as %u bytes from LID %u, QP %u, "
             "and not %u bytes from LID %u, QP %u", number,
             received.length, received.src_lid, received.src_qpn,
             HCA_GRH_SIZE + length, from_lid, from->qp.qpn);
    }
    verify(to, number, length);
}

void exchange_datagrams(Adapter *adapter)
{
    Hca *hca = &adapter->hca;
    unsigned mtu = HCA_MTU_BYTES(hca_port(hca, 1)->info.mtu);
    unsigned irqs_before = adapter->eq_irq.count;
    Endpoint ends[2];

    if (mtu > MAX_PAYLOAD) {
        fail("port 1 reports an MTU of %u", mtu);
    }
    open_endpoint(hca, &ends[0], 1);
    open_endpoint(hca, &ends[1], hca->info.ports);
    for (unsigned i = 0; i < DATAGRAMS; i++) {
        transfer(adapter, &ends[i % 2], &ends[1 - i % 2], i,
                 1 + i * (mtu - 1) / (DATAGRAMS - 1));
    }
    print("  %u datagrams of 1 to %u bytes between %s: data correct, "
          "%u interrupts\n", DATAGRAMS, mtu,
          hca->info.ports > 1 ? "the ports" : "two QPs",
          adapter->eq_irq.count - irqs_before);
    close_endpoint(hca, &ends[0]);
    close_endpoint(hca, &ends[1]);
}
