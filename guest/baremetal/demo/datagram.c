/*
 * Built-in guest: datagrams back and forth between two UD queue pairs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

/* Enough to wrap the work and completion queues. */
#define DATAGRAMS 200
#define QKEY 0x11111111
#define MAX_PAYLOAD HCA_MTU_BYTES(HCA_MTU_4096)

static void ud_send(Hca *hca, Endpoint *from, const Endpoint *to,
                    unsigned number, unsigned length)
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

    pattern_fill(&from->out, 0, number, length);
    hca_post_send(&from->qp, &wr);
}

static void ud_transfer(Adapter *adapter, Endpoint *from, Endpoint *to,
                        unsigned number, unsigned length)
{
    HcaSge sge = hca_sge(&to->in, 0, HCA_GRH_SIZE + MAX_PAYLOAD);
    uint32_t from_lid = hca_port(&adapter->hca, from->port)->info.lid;
    HcaCompletion sent, received;

    hca_post_recv(&to->qp, number, &sge, 1);
    hca_arm_cq(&from->send_cq, HCA_ARM_NEXT);
    hca_arm_cq(&to->recv_cq, HCA_ARM_NEXT);
    ud_send(&adapter->hca, from, to, number, length);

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
    pattern_verify(&to->in, HCA_GRH_SIZE, "datagram", number, length);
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
    open_endpoints(hca, ends, HCA_UD, HCA_GRH_SIZE + MAX_PAYLOAD);
    for (unsigned i = 0; i < 2; i++) {
        check(hca_start_ud(hca, &ends[i].qp, ends[i].port, QKEY), "start a QP");
    }
    for (unsigned i = 0; i < DATAGRAMS; i++) {
        ud_transfer(adapter, &ends[i % 2], &ends[1 - i % 2], i,
                    1 + i * (mtu - 1) / (DATAGRAMS - 1));
    }
    print("  %u datagrams of 1 to %u bytes between %s: data correct, "
          "%u interrupts\n", DATAGRAMS, mtu,
          hca->info.ports > 1 ? "the ports" : "two QPs",
          adapter->eq_irq.count - irqs_before);
    close_endpoints(hca, ends);
}
