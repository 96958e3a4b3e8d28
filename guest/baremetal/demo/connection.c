/*
 * Built-in guest: sends and RDMA over a reliable connection
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

#define ROUNDS 20
#define MAX_LENGTH 32768

static const Operation operations[] = {
    { HCA_OP_SEND, "send" },
    { HCA_OP_RDMA_WRITE, "write" },
    { HCA_OP_RDMA_READ, "read" },
};
#define OPERATIONS (sizeof(operations) / sizeof(operations[0]))

static void rc_connect(Hca *hca, Endpoint *end, const Endpoint *peer)
{
    HcaConnection conn =
        hca_connection(end->port,
                       hca_address(hca, peer->port, peer->qp.qpn, 0));

    check(hca_connect(hca, &end->qp, &conn), "connect a QP");
}

static void rc_await_message(Adapter *adapter, HcaCq *cq, const char *what,
                             unsigned number, unsigned length)
{
    HcaCompletion wc = await_completion(adapter, cq, what);

    if (wc.id != number || wc.length != length) {
        fail("%s %u of %u bytes completed as number %lu of %u bytes", what,
             number, length, wc.id, wc.length);
    }
}

static void rc_transfer(Adapter *adapter, Endpoint *own, Endpoint *peer,
                        const Operation *operation, unsigned number,
                        unsigned length)
{
    bool read = operation->op == HCA_OP_RDMA_READ;
    const HcaMr *local = read ? &own->in : &own->out;
    const HcaMr *remote = read ? &peer->out : &peer->in;
    HcaSge sge = hca_sge(local, 0, length);
    HcaSend wr = {
        .id = number,
        .op = operation->op,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .remote_addr = remote->region.start,
        .rkey = remote->region.rkey,
    };

    pattern_fill(read ? remote : local, 0, number, length);
    if (wr.op == HCA_OP_SEND) {
        HcaSge buffer = hca_sge(remote, 0, MAX_LENGTH);

        hca_post_recv(&peer->qp, number, &buffer, 1);
        hca_arm_cq(&peer->recv_cq, HCA_ARM_NEXT);
    }
    hca_arm_cq(&own->send_cq, HCA_ARM_NEXT);
    hca_post_send(&own->qp, &wr);

    rc_await_message(adapter, &own->send_cq, operation->name, number, length);
    if (wr.op == HCA_OP_SEND) {
        rc_await_message(adapter, &peer->recv_cq, "receive", number, length);
    }
    pattern_verify(read ? local : remote, 0, operation->name, number, length);
}

void use_connection(Adapter *adapter)
{
    Hca *hca = &adapter->hca;
    Endpoint ends[2];

    open_endpoints(hca, ends, HCA_RC, MAX_LENGTH);
    rc_connect(hca, &ends[0], &ends[1]);
    rc_connect(hca, &ends[1], &ends[0]);
    for (unsigned i = 0; i < ROUNDS * OPERATIONS; i++) {
        unsigned round = i / OPERATIONS;

        rc_transfer(adapter, &ends[round % 2], &ends[1 - round % 2],
                    &operations[i % OPERATIONS], i,
                    1 + round * (MAX_LENGTH - 1) / (ROUNDS - 1));
    }
    print("  %u each of RC send, RDMA write and RDMA read, 1 to %u bytes: "
          "data correct\n", ROUNDS, MAX_LENGTH);
    close_endpoints(hca, ends);
}
