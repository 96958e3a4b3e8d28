/*
 * Built-in guest: its end of the exchange with other nodes; see common/peers.c
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"
#include "join.h"

#define PORT 1

/* Time for our last ACKs to leave, or a peer would use up its retries */
#define LINGER_MS 300

static struct {
    Adapter *adapter;
    HcaCq cq;
    HcaQp ud, rc[MAX_NODES + 1];
    HcaAddress group;
    HcaMr in, out, beacons;
} node;

void node_fill(unsigned offset, unsigned number)
{
    pattern_fill(&node.out, offset, number, STEP_LENGTH);
}

void node_verify(unsigned offset, const char *what, unsigned number)
{
    pattern_verify(&node.in, offset, what, number, STEP_LENGTH);
}

void node_post_step(unsigned n, unsigned step, uint64_t address, uint32_t rkey)
{
    static const uint8_t ops[STEPS] = {
        [WRITE] = HCA_OP_RDMA_WRITE,
        [READ] = HCA_OP_RDMA_READ,
        [SEND] = HCA_OP_SEND,
    };
    HcaSge sge = hca_sge(step == READ ? &node.in : &node.out,
                         peers_slot(n, step), STEP_LENGTH);
    HcaSend wr = {
        .id = ID(step, n),
        .op = ops[step],
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .remote_addr = address,
        .rkey = rkey,
    };

    hca_post_send(&node.rc[n], &wr);
}

void node_post_beacon_buffer(unsigned index)
{
    HcaSge sge = hca_sge(&node.beacons, index * BEACON_BUFFER, BEACON_BUFFER);

    hca_post_recv(&node.ud, ID(BEACON_IN, index), &sge, 1);
}

void node_load_beacon(unsigned index, Beacon *beacon)
{
    hca_mr_read(&node.beacons, index * BEACON_BUFFER + BEACON_GRH, beacon,
                sizeof(*beacon));
}

static void node_attach(Hca *hca)
{
    check(hca_h_attach(&hca->fw, node.ud.handle, node.group.lid,
                       node.group.dgid), "attach a QP to the group");
}

static void node_detach(Hca *hca)
{
    check(hca_h_detach(&hca->fw, node.ud.handle, node.group.lid,
                       node.group.dgid), "detach a QP from the group");
}

/* A port loses its joins with its link, and when the master changes. */
static void node_rejoin_after_port_event(void)
{
    Hca *hca = &node.adapter->hca;

    if (!irq_wait(&node.adapter->neq_irq, 0)) {
        return;
    }
    check(hca_handle_port_events(hca), "handle a port event");
    if (hca_port(hca, PORT)->active) {
        node_detach(hca);
        node.group.lid = join_group(node.adapter, PORT, &node.group);
        node_attach(hca);
    }
}

void node_send_beacon(const Beacon *beacon)
{
    const unsigned offset = BEACON_BUFFERS * BEACON_BUFFER;
    HcaSge sge = hca_sge(&node.beacons, offset, sizeof(*beacon));
    HcaSend wr = {
        .id = ID(BEACON_OUT, 0),
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
    };

    node_rejoin_after_port_event();
    wr.to = node.group;
    hca_mr_write(&node.beacons, offset, beacon, sizeof(*beacon));
    hca_post_send(&node.ud, &wr);
}

void node_connect(unsigned n, uint16_t lid, uint32_t qpn)
{
    HcaSge buffer = hca_sge(&node.in, peers_slot(n, SEND), STEP_LENGTH);
    HcaConnection conn = hca_connection(PORT, (HcaAddress) {
        .lid = lid, .qpn = qpn, .mtu = HCA_MTU_2048,
    });

    conn.timeout = ACK_TIMEOUT;
    check(hca_connect(&node.adapter->hca, &node.rc[n], &conn), "connect a QP");
    hca_post_recv(&node.rc[n], ID(RECEIVE, n), &buffer, 1);
}

bool node_next_completion(PeerCompletion *wc, uint64_t deadline)
{
    HcaCompletion cqe;

    if (!next_completion(node.adapter, &node.cq, &cqe, deadline)) {
        return false;
    }
    *wc = (PeerCompletion) { cqe.id, cqe.status, cqe.src_lid };
    return true;
}

/* Create the queues and regions, and enter their numbers and keys in @own. */
static void node_open(Hca *hca, Beacon *own)
{
    const unsigned size = peers_slot(own->nodes + 1, 0);
    const HcaMrAttr in = { size, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE };
    const HcaMrAttr out = { size, HCA_REMOTE_READ };
    const HcaMrAttr beacons = {
        (BEACON_BUFFERS + 1) * BEACON_BUFFER, HCA_LOCAL_WRITE,
    };
    const HcaQpAttr ud = { HCA_UD, &node.cq, .recv_wrs = BEACON_BUFFERS };
    const HcaQpAttr rc = { HCA_RC, &node.cq };

    check(hca_create_cq(hca, &node.cq, COMPLETIONS), "create a CQ");
    check(hca_create_mr(hca, &node.in, &in), "register memory");
    check(hca_create_mr(hca, &node.out, &out), "register memory");
    check(hca_create_mr(hca, &node.beacons, &beacons), "register memory");
    own->in_rkey = node.in.region.rkey;
    own->out_rkey = node.out.region.rkey;

    FOR_EACH_PEER(n, own) {
        check(hca_create_qp(hca, &node.rc[n], &rc), "create a QP");
        own->qpn[n] = node.rc[n].qpn;
    }

    check(hca_create_qp(hca, &node.ud, &ud), "create a QP");
    check(hca_start_ud(hca, &node.ud, PORT, BEACON_QKEY), "start a QP");
    for (unsigned i = 0; i < BEACON_BUFFERS; i++) {
        node_post_beacon_buffer(i);
    }
    node_attach(hca);
}

static void node_close(Hca *hca, const Beacon *own)
{
    node_detach(hca);
    check(hca_destroy_qp(hca, &node.ud), "free a QP");
    FOR_EACH_PEER(n, own) {
        check(hca_destroy_qp(hca, &node.rc[n]), "free a QP");
    }
    check(hca_destroy_cq(hca, &node.cq), "free a CQ");
    check(hca_destroy_mr(hca, &node.in), "free a memory region");
    check(hca_destroy_mr(hca, &node.out), "free a memory region");
    check(hca_destroy_mr(hca, &node.beacons), "free a memory region");
}

void exchange_with_peers(Adapter *adapter, unsigned number, unsigned nodes,
                         unsigned timeout_ms)
{
    Hca *hca = &adapter->hca;
    const HcaPortInfo *port = &hca_port(hca, PORT)->info;
    Beacon own = { number, nodes };

    node.adapter = adapter;
    node.group = (HcaAddress) {
        .qpn = MULTICAST_QPN,
        .qkey = BEACON_QKEY,
        .grh = true,
        .sgid = port->gid,
        .dgid = { BEACON_MGID_PREFIX, BEACON_MGID_ID },
    };
    start_qp1(adapter, PORT);
    node.group.lid = join_group(adapter, PORT, &node.group);
    node_open(hca, &own);
    peers_exchange(&own, port->lid, timeout_ms);
    for (uint64_t end = deadline_in(LINGER_MS); sleep_before(end);) {
        continue;
    }
    node_close(hca, &own);
    print("  RDMA write, RDMA read and RC send with each of %u peers: "
          "data correct\n", nodes - 1);
}
