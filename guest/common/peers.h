/*
 * Reliable connections with every other node of a subnet
 *
 * The built-in guest and ehca-peers both run peers.c, each on its own verbs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PEERS_H
#define PEERS_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_NODES 63

/* The group of the beacons; its MGID ends in "eHCA". */
#define BEACON_MGID_PREFIX UINT64_C(0xff12000000000000)
#define BEACON_MGID_ID UINT64_C(0x65484341)
#define BEACON_QKEY 0x11111111

/* The beacons' region has this many receive buffers, and then one to send. */
#define BEACON_BUFFERS 128
#define BEACON_GRH 40
#define BEACON_BUFFER (BEACON_GRH + sizeof(Beacon))

/* More than one packet at any MTU */
#define STEP_LENGTH 5000

/* 2 s for each try, as the peer may be short of host CPU time */
#define ACK_TIMEOUT 19

#define COMPLETIONS (BEACON_BUFFERS + 2 * MAX_NODES)

/* A request's ID is its kind and an index: a node's number, or a buffer's. */
enum { WRITE, READ, SEND, STEPS, RECEIVE, BEACON_OUT, BEACON_IN };
#define ID(kind, index) ((uint64_t)(kind) << 32 | (index))

/*
 * Peers write to a node's region "in", and read from its region "out".  Both
 * start at address 0.  On the wire, all fields are big-endian.
 */
typedef struct Beacon {
    uint32_t node, nodes;
    uint32_t in_rkey, out_rkey;
    uint64_t connected;         /* a bit for each node */
    uint32_t qpn[MAX_NODES + 1];
} Beacon;

typedef struct PeerCompletion {
    uint64_t id;
    uint32_t status;            /* 0 for success */
    uint16_t source_lid;
} PeerCompletion;

#define FOR_EACH_PEER(n, own) \
    for (unsigned n = 1; n <= (own)->nodes; n++) \
        if (n != (own)->node)

/* The offset, in "in" or "out", of the data for @step with @peer */
static inline unsigned peers_slot(unsigned peer, unsigned step)
{
    return ((peer - 1) * STEPS + step) * STEP_LENGTH;
}

/*
 * Run the exchange as the node that @own describes, whose port has @lid.  Its
 * QPs exist, and that for beacons is attached to their group.  Fails if no peer
 * has made progress for @timeout_ms.
 */
void peers_exchange(const Beacon *own, uint16_t lid, unsigned timeout_ms);

/* Each guest provides the functions below. */

__attribute__((format(printf, 1, 2), noreturn))
void fail(const char *format, ...);

uint64_t deadline_in(unsigned ms);
bool has_passed(uint64_t deadline);

/* Write the pattern of message @number to "out", or check it in "in". */
void node_fill(unsigned offset, unsigned number);
void node_verify(unsigned offset, const char *what, unsigned number);

void node_post_beacon_buffer(unsigned index);
void node_load_beacon(unsigned index, Beacon *beacon);
void node_send_beacon(const Beacon *beacon);

/* Connect the QP for node @n, and post the receive for its send. */
void node_connect(unsigned n, uint16_t lid, uint32_t qpn);
void node_post_step(unsigned n, unsigned step, uint64_t address, uint32_t rkey);

/* Take the next completion, sleeping until there is one; false at @deadline. */
bool node_next_completion(PeerCompletion *wc, uint64_t deadline);

#endif
