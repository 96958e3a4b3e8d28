/*
 * Benchmark guest: what its parts share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BENCH_H
#define BENCH_H

#include "adapter.h"

/* The source and the copy together exceed a processor's caches. */
#define MAX_MESSAGE (32 * 1024 * 1024)
#define DEPTH       128         /* requests under way, as perftest has it */

/* A WQE, up to the end of its first SGE */
typedef struct Wqe {
    uint64_t words[10];
} Wqe;

/* One end of the RC connection */
typedef struct End {
    Adapter *adapter;
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaMr out, in;
    Wqe receive;
    bool polls;                 /* poll the CQ; do not wait for interrupts */
    unsigned unreaped;          /* sends whose completion is yet to be taken */
} End;

static inline uint64_t timebase(void)
{
    uint64_t now;

    asm volatile("mftb %0" : "=r"(now));
    return now;
}

/*
 * end.c: the queues, worked with whole words as a user-space library would.
 * The accessors of the driver library would cost TCG more than the adapter.
 */
void open_end(Adapter *adapter, End *end);

/* Both ends allocate alike, so @twin has the peer's numbers and keys. */
void connect_to(End *end, unsigned port, uint16_t lid, const End *twin);

Wqe make_send(End *end, uint8_t op, bool signalled, const HcaMr *local,
              uint32_t length, const HcaMr *remote);
void post_send(End *end, const Wqe *wqe);
void post_receive(End *end);

/* Take the next completion and return its length, or -1 if there is none. */
int64_t poll_cq(HcaCq *cq);

/* Wait for the next completion and return its length. */
uint32_t await_cq(End *end, HcaCq *cq);

/* traffic.c */
typedef struct Run {
    End *client;
    End *server;                /* NULL if it is in another guest */
    const HcaMr *target;
    uint64_t ticks;             /* how long a measurement lasts */
} Run;

/* Echo every message that arrives. */
NORETURN void serve(End *end);

/* Each prints "result NAME SIZE COUNT NANOSECONDS". */
void time_ping_pong(const Run *run, const char *name, uint32_t size);
void time_writes(const Run *run, const char *name, uint32_t size);
void print_result(const char *name, uint64_t size, uint64_t count,
                  uint64_t ticks);

extern uint64_t ticks_per_us;

#endif
