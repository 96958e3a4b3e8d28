/*
 * eHCA fuzzers: a hostile node on the fabric
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_FABRIC_H
#define FUZZ_FABRIC_H

#include "hw/rdma/ib/agent/smp.h"
#include "hw/rdma/ib/core/port.h"
#include "hw/rdma/ib/core/wire.h"
#include "fuzz.h"

/* A packet with its payload, and where it is meant to go */
typedef struct Forgery {
    IbPacket pkt;
    IbPort *to;
    uint8_t payload[IB_MAX_PAYLOAD];
} Forgery;

/* fabric.c */
void fabric_init(void);
void fabric_rewind(void);
/*
 * If the switch has no manager, activate its links that are up.  The node at
 * its port n gets LID n.
 */
void fabric_manage(void);
/* A bit for each switch whose manager has no sweep to make */
unsigned managers_settled(void);
void managers_set_settled(unsigned bits);
/* The ports that have a cable, and then NULL */
IbPort *fabric_port(unsigned index);
/* A port that has a LID; the first is the master manager's. */
IbPort *any_end(Input *in);
/* A recent MAD, or zeros */
const uint8_t *any_mad(Input *in);
/* A UD packet with no payload yet */
void forge_datagram(Forgery *f, const IbPort *from, IbPort *to, uint32_t qp);
/* Write @f to @wire, perhaps with damaged headers; returns the size. */
size_t flatten_forgery(Input *in, Forgery *f, uint8_t wire[IB_WIRE_MAX]);
void send_forgery(Input *in, Forgery *f);
/* Drop or alter some later packets on the plain cables. */
void step_tamper(Input *in);
/* Choose the P_Key of later forgeries, in their headers and their records. */
void step_partition(Input *in);
uint16_t forged_pkey(void);

/* packet.c */
void forge_any(Input *in, Forgery *f);
void step_packet(Input *in);

/* mad.c */
void forge_smp(Input *in, Forgery *f);
void forge_sa(Input *in, Forgery *f);
void forge_pma(Input *in, Forgery *f);

/* gateway.c */
void step_ethernet(Input *in);
void step_ipoib(Input *in);

#endif
