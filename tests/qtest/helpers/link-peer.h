/*
 * eHCA qtests: the test as the peer of a link, on a socket pair
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef LINK_PEER_H
#define LINK_PEER_H

#include "link.h"

#define SESSION     0x1234
#define HELLO       1
#define DATA        2
#define HELLO_SIZE  36
#define DATA_SIZE   32
#define SMP_SIZE    290
#define SMP_WINDOW  2

typedef struct Peer {
    Fixture *f;
    int fd;
    int fd_to_send;         /* with each frame, or -1 */
    int fd_received;        /* or -1 */
    uint32_t echo;
    uint32_t smps_sent;
    uint8_t frame[65536];
} Peer;

/* Start a machine whose command line ends in its adapter and then @more. */
Peer *peer_start(const char *more);
void peer_stop(Peer *p);

void peer_wait_for_frames(Peer *p, uint64_t count);
/* Send p->frame.  With @wait, return only when QEMU has processed it. */
void peer_put(Peer *p, size_t size, bool wait);
/* Receive a frame into p->frame; returns its size, or 0 if none is waiting. */
size_t peer_get(Peer *p);
void peer_begin(Peer *p, uint8_t type);
/* Build the hello of port 7 of node 99: 1X or 4X, SDR, MTU 1024. */
void peer_begin_hello(Peer *p);
/* Build a data frame with @count NodeInfo requests; returns its size. */
size_t peer_begin_data(Peer *p, unsigned count, uint32_t limit);

#endif
