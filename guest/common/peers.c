/*
 * Reliable connections with every other node of a subnet
 *
 * Each node repeatedly multicasts a beacon, which has all that the others need
 * to connect to it.  Once both ends of a pair are connected, each writes to the
 * other, reads from it and sends to it, in that order.  So a send also says
 * that its sender has finished, and a node may leave when it has received a
 * send from every peer and its own have completed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "byte-order.h"
#include "peers.h"

/* Every node hears every beacon, so more nodes must send less often. */
#define BEACON_MS_PER_NODE 50

typedef struct Peer {
    uint32_t in_rkey, out_rkey;
    bool started, delivered, received;
} Peer;

typedef struct Exchange {
    Beacon own;
    uint16_t lid;
    bool beacon_in_flight;
    Peer peers[MAX_NODES + 1];
    unsigned timeout_ms;
    uint64_t deadline;          /* for the next sign of progress */
} Exchange;

static const char *const step_names[STEPS] = {
    [WRITE] = "write", [READ] = "read", [SEND] = "send",
};

/* A message's number: in decimal, 12050 is the write from node 12 to node 5. */
static unsigned peers_message_number(unsigned from, unsigned to, unsigned step)
{
    return from * 1000 + to * 10 + step;
}

static void peers_verify_step(Exchange *x, unsigned n, unsigned step)
{
    node_verify(peers_slot(n, step), step_names[step],
                peers_message_number(n, x->own.node, step));
}

static void peers_post_step(Exchange *x, unsigned n, unsigned step)
{
    node_post_step(n, step, peers_slot(x->own.node, step),
                   step == READ ? x->peers[n].out_rkey : x->peers[n].in_rkey);
}

static void peers_convert_beacon(Beacon *beacon)
{
    beacon->node = be32(beacon->node);
    beacon->nodes = be32(beacon->nodes);
    beacon->in_rkey = be32(beacon->in_rkey);
    beacon->out_rkey = be32(beacon->out_rkey);
    beacon->connected = be64(beacon->connected);
    for (unsigned n = 0; n <= MAX_NODES; n++) {
        beacon->qpn[n] = be32(beacon->qpn[n]);
    }
}

static void peers_send_beacon(Exchange *x)
{
    Beacon beacon = x->own;

    if (!x->beacon_in_flight) {
        x->beacon_in_flight = true;
        peers_convert_beacon(&beacon);
        node_send_beacon(&beacon);
    }
}

static void peers_receive_beacon(Exchange *x, unsigned index, uint16_t lid)
{
    Beacon beacon;
    Peer *peer;

    node_load_beacon(index, &beacon);
    node_post_beacon_buffer(index);
    peers_convert_beacon(&beacon);
    if (lid == x->lid) {
        return;
    }
    if (beacon.nodes != x->own.nodes || beacon.node == x->own.node ||
        beacon.node < 1 || beacon.node > beacon.nodes) {
        fail("this is node %u of %u, but LID %u says it is node %u of %u",
             x->own.node, x->own.nodes, lid, beacon.node, beacon.nodes);
    }

    peer = &x->peers[beacon.node];
    if (!(x->own.connected >> beacon.node & 1)) {
        node_connect(beacon.node, lid, beacon.qpn[x->own.node]);
        peer->in_rkey = beacon.in_rkey;
        peer->out_rkey = beacon.out_rkey;
        x->own.connected |= UINT64_C(1) << beacon.node;
        x->deadline = deadline_in(x->timeout_ms);
    }
    if (!peer->started && beacon.connected >> x->own.node & 1) {
        peer->started = true;
        peers_post_step(x, beacon.node, WRITE);
    }
}

static void peers_handle_completion(Exchange *x, const PeerCompletion *wc)
{
    unsigned kind = wc->id >> 32, n = (uint32_t)wc->id;

    /*
     * A peer that has finished may leave before its last ACK is out, so our
     * send may fail.  If the peer never got that send, the peer reports it.
     */
    if (wc->status && !(kind == SEND && x->peers[n].received)) {
        fail("a %s (node %u) ended with status 0x%08x",
             kind < STEPS ? step_names[kind] :
             kind == RECEIVE ? "receive" : "beacon",
             kind == BEACON_IN || kind == BEACON_OUT ? x->own.node : n,
             wc->status);
    }
    switch (kind) {
    case BEACON_IN:
        peers_receive_beacon(x, n, wc->source_lid);
        break;
    case BEACON_OUT:
        x->beacon_in_flight = false;
        break;
    case WRITE:
        peers_post_step(x, n, READ);
        break;
    case READ:
        peers_verify_step(x, n, READ);
        peers_post_step(x, n, SEND);
        break;
    case SEND:
        x->peers[n].delivered = true;
        break;
    case RECEIVE:
        peers_verify_step(x, n, WRITE);
        peers_verify_step(x, n, SEND);
        x->peers[n].received = true;
        break;
    }
}

/* The first node that we have not finished with, or 0. */
static unsigned peers_first_unfinished(const Exchange *x)
{
    FOR_EACH_PEER(n, &x->own) {
        if (!x->peers[n].delivered || !x->peers[n].received) {
            return n;
        }
    }
    return 0;
}

void peers_exchange(const Beacon *own, uint16_t lid, unsigned timeout_ms)
{
    Exchange x = { .own = *own, .lid = lid, .timeout_ms = timeout_ms };
    uint64_t next_beacon = 0;

    FOR_EACH_PEER(n, own) {
        for (unsigned step = 0; step < STEPS; step++) {
            node_fill(peers_slot(n, step),
                      peers_message_number(own->node, n, step));
        }
    }

    x.deadline = deadline_in(timeout_ms);
    for (unsigned n; (n = peers_first_unfinished(&x));) {
        PeerCompletion wc;

        if (has_passed(next_beacon)) {
            peers_send_beacon(&x);
            next_beacon = deadline_in(BEACON_MS_PER_NODE * own->nodes);
        }
        if (node_next_completion(&wc, next_beacon)) {
            peers_handle_completion(&x, &wc);
        } else if (has_passed(x.deadline)) {
            fail("node %u %s", n, x.own.connected >> n & 1 ?
                 "did not finish" : "was never heard");
        }
    }
}
