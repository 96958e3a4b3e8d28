/*
 * eHCA qtests: the test as a channel adapter at the far end of a link
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef KEPT_PEER_H
#define KEPT_PEER_H

#include "gsi.h"

#define PEER_QP 0x77
#define PEER_MKEY 0x1122334455667788
#define PEER_PAYLOAD 40

enum { LANE_SMP, LANE_DATA, LANES };

typedef struct Peer {
    Run *run;
    unsigned index;             /* of the netdev and of the link */
    uint64_t page;              /* of the guest, for peer_save() */
    uint32_t echo;
    uint32_t sent[LANES], received[LANES];
    uint32_t limit[LANES];      /* that we have granted */
    uint8_t port_info[64];

    bool stalled[LANES];        /* we grant no more credits */
    uint16_t hold;              /* a LID, or 0 */
    unsigned datagrams, traps;  /* that have come */
    uint8_t smp[MAD_SIZE];      /* the last LID-routed response */
    uint64_t tid;
} Peer;

/* Train the links.  From then on the driver library's waits serve them too. */
void peers_open(Run *r, Peer *peers, unsigned count);

/* Step the clock, and deal with all that comes. */
void peers_run(int64_t ns);

/* Keep the session's numbers in guest memory, which a kept stream carries. */
void peer_save(Peer *p);
void peer_load(Peer *p);

/* Tell the link of a change to @stalled or @hold. */
void peer_grant(Peer *p);

uint16_t peer_lid(const Peer *p);

/* A member of the link's entry in query-ib-links */
uint64_t peer_link_number(Peer *p, const char *name);

/* PEER_PAYLOAD bytes of the pattern, which is also what a peer expects */
void peer_send_datagram(Peer *p, HcaAddress to);

/* Send an SMP with the data in p->smp; peer_call() waits for the response. */
void peer_send_smp(Peer *p, uint16_t lid, uint8_t method, uint16_t attribute,
                   uint32_t modifier, uint64_t mkey);
uint8_t *peer_call(Peer *p, uint16_t lid, uint8_t method, uint16_t attribute,
                   uint32_t modifier);

/* Give each of the link's error counters another value. */
void peer_misbehave(Peer *p);

#endif
