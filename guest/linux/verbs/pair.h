/*
 * Verbs tests: two QPs that talk to each other, and waiting for them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PAIR_H
#define PAIR_H

#include "device.h"

/* internal_create_qp() allows an SRQ no more SGEs than this. */
#define MAX_SRQ_SGES 3

/* How to set a pair up */
typedef struct Setup {
    const Device *dev;          /* that of ports[0] */
    Port ports[2];
    enum ibv_qp_type type;
    bool srq;                   /* the QPs of that device receive from an SRQ */
    bool grh;                   /* UD */
    unsigned depth, sges;
    bool events;                /* sleep on the completion channel */
    uint32_t max_size;
    int timeout_ms;
} Setup;

typedef struct End {
    const Port *port;
    struct ibv_mr *region;
    struct ibv_cq *cq;
    struct ibv_qp *qp;          /* NULL once a test has destroyed it */
    uint32_t qpn, peer_qpn;
    unsigned receive_sges;
    struct ibv_ah_attr path;    /* to the other end */
    struct ibv_ah *ah;          /* UD */
} End;

typedef struct Pair {
    Setup setup;
    End ends[2];
    struct ibv_srq *srq;
    unsigned long events;       /* completion events so far */
} Pair;

/* The largest packet that both ports take, in bytes */
uint32_t setup_mtu(const Setup *setup);

void pair_open(Pair *pair, const Setup *setup);

/* Destroy the pair; fails if a CQ has an unexpected completion. */
void pair_close(Pair *pair);

/* Call before causing a completion that pair_expect() is to wait for. */
void pair_arm(const Pair *pair, const End *end, bool solicited);

struct ibv_wc pair_next_completion(Pair *pair, End *end);

/* Wait for a completion of the end's QP, which must have these values. */
struct ibv_wc pair_expect(Pair *pair, End *end, uint64_t id,
                          enum ibv_wc_opcode opcode, enum ibv_wc_status status);

/* Take the end's QP from RESET to RTS. */
void pair_connect(const Pair *pair, const End *end);

/* A signalled request from @end to the other one */
struct ibv_send_wr pair_request(const End *end, uint64_t id,
                                enum ibv_wr_opcode opcode, struct ibv_sge *sge,
                                int count);

void expect_equal(const char *what, uint64_t value, uint64_t expected);

#endif
