/*
 * ehca-pingpong: two QPs that talk to each other, and waiting for them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PAIR_H
#define PAIR_H

#include "uverbs.h"

/* internal_create_qp() allows an SRQ no more SGEs than this. */
#define MAX_SRQ_SGES 3

/* How to set a pair up */
typedef struct Setup {
    const Device *dev;
    Port ports[2];
    HcaService service;
    bool srq;                   /* both QPs receive from one SRQ */
    bool grh;                   /* UD */
    unsigned depth, sges;
    bool events;                /* sleep on the completion channel */
    uint32_t max_size;
    int timeout_ms;
} Setup;

typedef struct End {
    const Port *port;
    Region region;
    Cq cq;
    Qp qp;
    bool qp_gone;
    HcaQp *receives;            /* the QP itself, or the SRQ */
    unsigned receive_sges;
    HcaAddress peer;
} End;

typedef struct Pair {
    Setup setup;
    End ends[2];
    Qp srq;
    unsigned long events;       /* completion events so far */
} Pair;

/* The largest packet that both ports take, as HCA_MTU_ */
uint8_t setup_mtu(const Setup *setup);

void pair_open(Pair *pair, const Setup *setup);

/* Destroy the pair; fails if a CQ has an unexpected completion. */
void pair_close(Pair *pair);

/* Call before causing a completion that pair_expect() is to wait for. */
void pair_arm(const Pair *pair, const End *end, HcaArm arm);

/* Wait for a completion of the end's QP, which must have these values. */
HcaCompletion pair_expect(Pair *pair, End *end, uint64_t id, uint8_t op,
                          uint32_t status);

void expect_equal(const char *what, uint64_t value, uint64_t expected);

#endif
