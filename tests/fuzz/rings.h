/*
 * eHCA fuzzers: the shared memory of the cables on n0 and n1
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_RINGS_H
#define FUZZ_RINGS_H

#include "hw/rdma/fabric/remote.h"
#include "fuzz.h"

void rings_add_cable(unsigned netdev, IbRemote *r);
/* Bring the link up again in shared memory, and put it back on its socket. */
void rings_begin(Input *in);
void rings_end(void);
/* Hand a frame to a device through its ring; false if that has no room. */
bool rings_deliver(unsigned netdev, const uint8_t *frame, size_t size);

void step_reconnect(Input *in);
void step_spoil_ring(Input *in);
void step_signal(Input *in);

#endif
