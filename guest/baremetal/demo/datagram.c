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

/* With its own Q_Key, a late probe cannot pass for a later datagram. */
#define PROBE_QKEY 0x22222222
#define PROBE_LENGTH 4
#define PROBE_PERIOD_MS 50

static void ud_start(Hca *hca, Endpoint ends[2], unsigned length, uint32_t qkey)
{
    open_endpoints(hca, ends, HCA_UD, HCA_GRH_SIZE + length);
    for (unsigned i = 0; i < 2; i++) {
        check(hca_start_ud(hca, &ends[i].qp, ends[i].port, qkey), "start a QP");
    }
}

static void ud_send(Hca *hca, Endpoint *from, const Endpoint *to, uint32_t qkey,
                    unsigned number, unsigned length)
{
    HcaSge sge = hca_sge(&from->out, 0, length);
    HcaSend wr = {
        .id = number,
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .to = hca_address(hca, to->port, to->qp.qpn, qkey),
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
    ud_send(&adapter->hca, from, to, QKEY, number, length);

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

static void ud_probe(Adapter *adapter, Endpoint *from, Endpoint *to,
                     unsigned timeout_ms)
{
    HcaSge sge = hca_sge(&to->in, 0, HCA_GRH_SIZE + PROBE_LENGTH);
    uint64_t deadline = deadline_in(timeout_ms);
    HcaCompletion wc;

    hca_post_recv(&to->qp, 0, &sge, 1);
    do {
        if (has_passed(deadline)) {
            fail("no datagram from port %u has reached port %u within %u s",
                 from->port, to->port, timeout_ms / 1000);
        }
        hca_arm_cq(&from->send_cq, HCA_ARM_NEXT);
        ud_send(&adapter->hca, from, to, PROBE_QKEY, 0, PROBE_LENGTH);
        await_completion(adapter, &from->send_cq, "send");
    } while (!next_completion(adapter, &to->recv_cq, &wc,
                              deadline_in(PROBE_PERIOD_MS)));
}

void await_path(Adapter *adapter, unsigned timeout_ms)
{
    Endpoint ends[2];

    ud_start(&adapter->hca, ends, PROBE_LENGTH, PROBE_QKEY);
    ud_probe(adapter, &ends[0], &ends[1], timeout_ms);
    ud_probe(adapter, &ends[1], &ends[0], timeout_ms);
    close_endpoints(&adapter->hca, ends);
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
    ud_start(hca, ends, MAX_PAYLOAD, QKEY);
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
