/*
 * eHCA fuzzers: netdevs that lead nowhere but here
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_MEDIUM_H
#define FUZZ_MEDIUM_H

#include "fuzz.h"

/*
 * Their IDs are n0, n1 and so on.  Frames are carried between n0 and n1, which
 * pass for stream netdevs, and between n2 and n3, which pass for dgram netdevs.
 */
enum { LINK_NETDEVS = 4, NETDEV_ETHERNET = LINK_NETDEVS, NETDEVS };

#define LINKED_ADAPTER \
    ADAPTER ",netdev=n0,netdev2=n2,link-timeout=30,sm=off " \
    "-device ib-link,switch=sw,netdev=n1 " \
    "-device ib-link,switch=sw,netdev=n3,link-crc=on "
#define GATEWAY "-device ib-gateway,switch=sw,netdev=n4 "

void medium_init(void);
/* Drop every frame, and end every disturbance. */
void medium_rewind(void);
/* Deliver the frames that are under way. */
void medium_flush(void);
/* Hand a frame to the device on a netdev. */
void medium_deliver(unsigned netdev, const uint8_t *frame, size_t size);
/* Have a netdev stall, fail or close, or do something to a frame. */
void medium_disturb(Input *in, unsigned netdev);

#endif
