/*
 * eHCA qtests: the guest as a client of the SA and of performance agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef KEPT_GSI_H
#define KEPT_GSI_H

#include "scenario.h"

#define MAD_SIZE 256

/* Offsets in any MAD; the last is for SMPs and performance MADs. */
enum {
    MAD_CLASS = 1, MAD_METHOD = 3, MAD_STATUS = 4, MAD_TID = 8,
    MAD_ATTRIBUTE = 16, MAD_MODIFIER = 20, MAD_DATA = 64,
};

enum {
    MAD_GET = 1, MAD_SET = 2, MAD_TRAP = 5, MAD_GET_TABLE = 0x12,
    MAD_DELETE = 0x15, MAD_RESPONSE = 0x80,
};

enum { JOIN_FULL = 1, JOIN_NON_MEMBER = 2, JOIN_SEND_ONLY = 4 };

/* The QP1 of one port */
typedef struct Gsi {
    Run *run;
    HcaPort *port;
    HcaMr buffer;
    uint64_t tid;
    uint8_t mad[MAD_SIZE];      /* the next request, or the last response */
} Gsi;

void mad_init(uint8_t *mad, uint8_t class, uint8_t method, uint16_t attribute,
              uint64_t tid);

/* This brings the port up.  Each response below goes into the transcript. */
void gsi_open(Run *r, Gsi *gsi, unsigned port);

/* IPoIB's broadcast group is number 0. */
HcaGid group_gid(unsigned number);

/* Join a group, creating it with settings of its own, and return its MLID. */
uint16_t sa_join(Gsi *gsi, unsigned group, uint8_t state);
void sa_leave(Gsi *gsi, unsigned group, uint8_t state);

/* Returns how many groups the port is in; at most 3 fit. */
unsigned sa_get_memberships(Gsi *gsi);
void sa_get_path(Gsi *gsi, uint16_t dlid);

/* Get the first segment of the table of groups; then acknowledge it. */
void sa_begin_table(Gsi *gsi);
void sa_continue_table(Gsi *gsi, uint64_t tid);

/* @qpn is 1 for a switch. */
typedef struct Pma {
    uint16_t lid;
    uint32_t qpn;
    uint8_t port;
} Pma;

/* Clear some of the basic counters, and others of the extended ones. */
void pma_clear(Gsi *gsi, Pma pma);
void pma_start_sample(Gsi *gsi, Pma pma, uint32_t start, uint32_t ticks);

/* Both sets of counters, and the sampler's control and result */
void pma_read(Gsi *gsi, Pma pma);

/* A datagram from @end to a group */
void post_multicast(Endpoint *end, unsigned group, uint16_t mlid, uint32_t qkey,
                    HcaSge sge);

#endif
