/*
 * Built-in guest: reliable connections with every other node of a subnet
 *
 * Each node repeatedly multicasts a beacon, which has all that the others need
 * to connect to it.  Once both ends of a pair are connected, each writes to the
 * other, reads from it and sends to it, in that order.  So a send also says
 * that its sender has finished, and a node may leave when it has received a
 * send from every peer and its own have completed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

#define PORT 1
#define BEACON_BUFFERS 128
#define BEACON_BUFFER (HCA_GRH_SIZE + sizeof(Beacon))
#define MULTICAST_QPN 0xffffff
#define QKEY 0x11111111

/* Every node hears every beacon, so more nodes must send less often. */
#define BEACON_MS_PER_NODE 50

/* Time for our last ACKs to leave, or a peer would use up its retries */
#define LINGER_MS 300

/* More than one packet at any MTU */
#define LENGTH 5000

/* 2 s for each try, as the peer may be short of host CPU time */
#define ACK_TIMEOUT 19

/* A request's ID is its kind and an index: a node's number, or a buffer's. */
enum { WRITE, READ, SEND, STEPS, RECEIVE, BEACON_OUT, BEACON_IN };
#define ID(kind, index) ((uint64_t)(kind) << 32 | (index))

static const Operation steps[STEPS] = {
    [WRITE] = { HCA_OP_RDMA_WRITE, "write" },
    [READ] = { HCA_OP_RDMA_READ, "read" },
    [SEND] = { HCA_OP_SEND, "send" },
};

typedef struct Beacon {
    uint32_t node, nodes;
    uint32_t in_rkey, out_rkey;
    uint64_t connected;         /* a bit for each node */
    uint32_t qpn[MAX_NODES + 1];
} Beacon;

typedef struct Peer {
    HcaQp qp;
    uint32_t in_rkey, out_rkey;
    bool started, delivered, received;
} Peer;

typedef struct Node {
    Hca *hca;
    HcaCq cq;
    HcaQp ud;
    HcaAddress group;
    HcaMr in, out;              /* both start at address 0 */
    HcaMr beacons;              /* receive buffers, then our own beacon */
    Beacon own;
    bool beacon_in_flight;
    Peer peers[MAX_NODES + 1];
    uint64_t deadline;          /* for the next sign of progress */
} Node;

#define FOR_EACH_PEER(n, node) \
    for (unsigned n = 1; n <= (node)->own.nodes; n++) \
        if (n != (node)->own.node)

/* The offset, in "in" or "out", of the data for @step with @peer */
static unsigned node_slot(unsigned peer, unsigned step)
{
    return ((peer - 1) * STEPS + step) * LENGTH;
}

/* A message's number: in decimal, 12050 is the write from node 12 to node 5. */
static unsigned node_message_number(unsigned from, unsigned to, unsigned step)
{
    return from * 1000 + to * 10 + step;
}

static void node_verify_step(Node *node, unsigned peer, unsigned step)
{
    pattern_verify(&node->in, node_slot(peer, step), steps[step].name,
                   node_message_number(peer, node->own.node, step), LENGTH);
}

static void node_post_step(Node *node, unsigned n, unsigned step)
{
    Peer *peer = &node->peers[n];
    HcaSge sge = hca_sge(step == READ ? &node->in : &node->out,
                         node_slot(n, step), LENGTH);
    HcaSend wr = {
        .id = ID(step, n),
        .op = steps[step].op,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .remote_addr = node_slot(node->own.node, step),
        .rkey = step == READ ? peer->out_rkey : peer->in_rkey,
    };

    hca_post_send(&peer->qp, &wr);
}

static void node_post_beacon_buffer(Node *node, unsigned index)
{
    HcaSge sge = hca_sge(&node->beacons, index * BEACON_BUFFER, BEACON_BUFFER);

    hca_post_recv(&node->ud, ID(BEACON_IN, index), &sge, 1);
}

static void node_send_beacon(Node *node)
{
    const unsigned offset = BEACON_BUFFERS * BEACON_BUFFER;
    HcaSge sge = hca_sge(&node->beacons, offset, sizeof(Beacon));
    HcaSend wr = {
        .id = ID(BEACON_OUT, 0),
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &sge,
        .num_sge = 1,
        .to = node->group,
    };

    if (node->beacon_in_flight) {
        return;
    }
    node->beacon_in_flight = true;
    hca_mr_write(&node->beacons, offset, &node->own, sizeof(Beacon));
    hca_post_send(&node->ud, &wr);
}

static void node_connect(Node *node, const Beacon *beacon, uint16_t lid)
{
    unsigned n = beacon->node;
    Peer *peer = &node->peers[n];
    HcaSge buffer = hca_sge(&node->in, node_slot(n, SEND), LENGTH);
    HcaConnection conn = hca_connection(PORT, (HcaAddress) {
        .lid = lid, .qpn = beacon->qpn[node->own.node], .mtu = HCA_MTU_2048,
    });

    conn.timeout = ACK_TIMEOUT;
    check(hca_connect(node->hca, &peer->qp, &conn), "connect a QP");
    hca_post_recv(&peer->qp, ID(RECEIVE, n), &buffer, 1);
    peer->in_rkey = beacon->in_rkey;
    peer->out_rkey = beacon->out_rkey;
    node->own.connected |= UINT64_C(1) << n;
    node->deadline = deadline_in(PEER_TIMEOUT_MS);
}

static void node_receive_beacon(Node *node, unsigned index, uint16_t lid)
{
    Beacon beacon;
    Peer *peer;

    hca_mr_read(&node->beacons, index * BEACON_BUFFER + HCA_GRH_SIZE, &beacon,
                sizeof(beacon));
    node_post_beacon_buffer(node, index);
    if (lid == hca_port(node->hca, PORT)->info.lid) {
        return;
    }
    if (beacon.nodes != node->own.nodes || beacon.node == node->own.node ||
        beacon.node < 1 || beacon.node > beacon.nodes) {
        fail("this is node %u of %u, but LID %u says it is node %u of %u",
             node->own.node, node->own.nodes, lid, beacon.node, beacon.nodes);
    }

    peer = &node->peers[beacon.node];
    if (!(node->own.connected >> beacon.node & 1)) {
        node_connect(node, &beacon, lid);
    }
    if (!peer->started && beacon.connected >> node->own.node & 1) {
        peer->started = true;
        node_post_step(node, beacon.node, WRITE);
    }
}

static void node_handle_completion(Node *node, const HcaCompletion *wc)
{
    unsigned kind = wc->id >> 32, n = (uint32_t)wc->id;

    /*
     * A peer that has finished may leave before its last ACK is out, so our
     * send may fail.  If the peer never got that send, the peer reports it.
     */
    if (wc->status != HCA_WC_OK && !(kind == SEND && node->peers[n].received)) {
        fail("a %s (node %u) ended with status 0x%08x",
             kind < STEPS ? steps[kind].name :
             kind == RECEIVE ? "receive" : "beacon",
             kind == BEACON_IN || kind == BEACON_OUT ? node->own.node : n,
             wc->status);
    }
    switch (kind) {
    case BEACON_IN:
        node_receive_beacon(node, n, wc->src_lid);
        break;
    case BEACON_OUT:
        node->beacon_in_flight = false;
        break;
    case WRITE:
        node_post_step(node, n, READ);
        break;
    case READ:
        node_verify_step(node, n, READ);
        node_post_step(node, n, SEND);
        break;
    case SEND:
        node->peers[n].delivered = true;
        break;
    case RECEIVE:
        node_verify_step(node, n, WRITE);
        node_verify_step(node, n, SEND);
        node->peers[n].received = true;
        break;
    }
}

/* The first node that we have not finished with, or 0. */
static unsigned node_first_unfinished(const Node *node)
{
    FOR_EACH_PEER(n, node) {
        if (!node->peers[n].delivered || !node->peers[n].received) {
            return n;
        }
    }
    return 0;
}

static void node_open(Node *node)
{
    const unsigned size = node_slot(node->own.nodes + 1, 0);
    const HcaMrAttr in = { size, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE };
    const HcaMrAttr out = { size, HCA_REMOTE_READ };
    const HcaMrAttr beacons = {
        (BEACON_BUFFERS + 1) * BEACON_BUFFER, HCA_LOCAL_WRITE,
    };
    const HcaQpAttr ud = { HCA_UD, &node->cq, .recv_wrs = BEACON_BUFFERS };
    const HcaQpAttr rc = { HCA_RC, &node->cq };
    Hca *hca = node->hca;

    check(hca_create_cq(hca, &node->cq, BEACON_BUFFERS + 2 * MAX_NODES),
          "create a CQ");
    check(hca_create_mr(hca, &node->in, &in), "register memory");
    check(hca_create_mr(hca, &node->out, &out), "register memory");
    check(hca_create_mr(hca, &node->beacons, &beacons), "register memory");
    node->own.in_rkey = node->in.region.rkey;
    node->own.out_rkey = node->out.region.rkey;

    FOR_EACH_PEER(n, node) {
        check(hca_create_qp(hca, &node->peers[n].qp, &rc), "create a QP");
        node->own.qpn[n] = node->peers[n].qp.qpn;
        for (unsigned step = 0; step < STEPS; step++) {
            pattern_fill(&node->out, node_slot(n, step),
                         node_message_number(node->own.node, n, step), LENGTH);
        }
    }

    check(hca_create_qp(hca, &node->ud, &ud), "create a QP");
    check(hca_start_ud(hca, &node->ud, PORT, QKEY), "start a QP");
    for (unsigned i = 0; i < BEACON_BUFFERS; i++) {
        node_post_beacon_buffer(node, i);
    }
    check(hca_h_attach(&hca->fw, node->ud.handle, node->group.lid,
                       node->group.dgid), "attach a QP to the group");
}

static void node_close(Node *node)
{
    Hca *hca = node->hca;

    check(hca_h_detach(&hca->fw, node->ud.handle, node->group.lid,
                       node->group.dgid), "detach a QP from the group");
    check(hca_destroy_qp(hca, &node->ud), "free a QP");
    FOR_EACH_PEER(n, node) {
        check(hca_destroy_qp(hca, &node->peers[n].qp), "free a QP");
    }
    check(hca_destroy_cq(hca, &node->cq), "free a CQ");
    check(hca_destroy_mr(hca, &node->in), "free a memory region");
    check(hca_destroy_mr(hca, &node->out), "free a memory region");
    check(hca_destroy_mr(hca, &node->beacons), "free a memory region");
}

void exchange_with_peers(Adapter *adapter, unsigned number, unsigned nodes)
{
    static Node node;
    uint64_t next_beacon = 0;

    node.hca = &adapter->hca;
    node.own = (Beacon) { number, nodes };
    node.group = (HcaAddress) {
        .qpn = MULTICAST_QPN,
        .qkey = QKEY,
        .grh = true,
        .sgid = hca_port(node.hca, PORT)->info.gid,
        .dgid = { 0xff12000000000000, 0x65484341 },     /* "eHCA" */
    };
    node.group.lid = join_group(adapter, PORT, &node.group);
    node_open(&node);

    node.deadline = deadline_in(PEER_TIMEOUT_MS);
    for (unsigned n; (n = node_first_unfinished(&node));) {
        HcaCompletion wc;

        if (has_passed(next_beacon)) {
            node_send_beacon(&node);
            next_beacon = deadline_in(BEACON_MS_PER_NODE * nodes);
        }
        if (next_completion(adapter, &node.cq, &wc, next_beacon)) {
            node_handle_completion(&node, &wc);
        } else if (has_passed(node.deadline)) {
            fail("node %u %s", n, node.own.connected >> n & 1 ?
                 "did not finish" : "was never heard");
        }
    }
    node.deadline = deadline_in(LINGER_MS);
    while (sleep_before(node.deadline)) {
        continue;
    }
    node_close(&node);
    print("  RDMA write, RDMA read and RC send with each of %u peers: "
          "data correct\n", nodes - 1);
}
