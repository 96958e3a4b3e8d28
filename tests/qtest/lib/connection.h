/*
 * eHCA qtests: RC and UC connections between endpoints
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef CONNECTION_H
#define CONNECTION_H

#include "endpoint.h"

/* More bytes than the adapter sends before it returns from a doorbell */
#define LONG_MESSAGE (3 * MiB)

/* The duration of an ACK timeout, from its InfiniBand encoding */
#define TIMEOUT_NS(code) (INT64_C(4096) << (code))

/* @a, on port 1, is the requester in most tests; @b is on port 2. */
typedef struct Pair {
    Endpoint a, b;
    HcaConnection conn;         /* for both QPs, except ports and addresses */
} Pair;

/* Create both QPs in RESET, so that p->conn can be adjusted first. */
void create_pair(Fixture *f, Pair *p, HcaQpAttr attr);

/* Take both QPs, or one, from any state through RESET to RTS. */
void connect_pair(Pair *p);
void connect_end(Endpoint *end, const Endpoint *peer, HcaConnection conn);

/* @conn, with the port and the address that lead from @end to @peer */
HcaConnection towards(const Endpoint *end, const Endpoint *peer,
                      HcaConnection conn);

/*
 * Create and connect a pair, and start_counting().  The long one has buffers of
 * LONG_MESSAGE bytes.
 */
void open_connection(Fixture *f, Pair *p, HcaService service);
void open_long_connection(Fixture *f, Pair *p, HcaService service);

/* Create @count small RC QPs, each its own peer, with an RNR wait of 10 us. */
HcaQp *add_connected_qps(Fixture *f, int count);

void move_to(Endpoint *end, HcaQpState state);
void set_field(Endpoint *end, HcaQpField field, uint32_t value);
uint32_t get_field(Endpoint *end, HcaQpField field);

/* A signalled request of one SGE, for @offset in @remote if that is given. */
HcaSend request(uint8_t op, uint64_t id, const HcaSge *sge,
                const HcaMr *remote, uint64_t offset);

/*
 * Move @length bytes from the start of one end's "out" to the start of the
 * other's "in".  An atomic adds 1 to, or swaps, the first word of to->in.
 * write_op() rings no doorbell, and takes @flags as they are.
 */
void post_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
             uint32_t length);
void write_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
              uint32_t length, uint8_t flags);

/* Write @wr into every slot of an unused send queue; ring no doorbell. */
void fill_send_queue(HcaQp *qp, const HcaSend *wr);

/* Post a bind of @mw to @range with request id 1, and give @mw a new key. */
void post_bind(Endpoint *end, HcaMw *mw, HcaSge range, uint8_t rights);

/* Post a receive for the first @length bytes of end->in. */
void post_buffer(Endpoint *end, uint64_t id, uint32_t length);

/*
 * start_op() posts a send, write or read.  finish_op() checks its completions
 * and its data.  run_op() does both.
 */
void start_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);
void finish_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);
void run_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);

#define FOR_SEND_WRITE_READ(op)                                     \
    for (uint8_t op = HCA_OP_SEND; op >= HCA_OP_RDMA_WRITE; op >>= 1)

/* Check that @mr has @length bytes of the pattern and no more; clear them. */
void assert_arrived(const HcaMr *mr, uint32_t length);

/* The big-endian word at the start of @mr */
uint64_t first_word(const HcaMr *mr);

/* Check that the EQ's only entry is event @code for @qp. */
void expect_qp_event(Fixture *f, uint8_t code, const HcaQp *qp);

/*
 * Check that the QP is in RTS with no error data, or that it is in @state with
 * the error data of a fault.
 */
void assert_running(Endpoint *end);
void assert_stopped(Endpoint *end, HcaQpState state);

/* Check that request @id of p->a has failed with @status, and p->b has not. */
void expect_local_failure(Fixture *f, Pair *p, uint64_t id, uint32_t status);

/* Check that p->b has refused request @id, and failed with an event. */
void expect_refusal(Fixture *f, Pair *p, uint64_t id, uint32_t status);

/* Check that request @id failed as p->b's receive @id ended with @cause. */
void expect_bad_receive(Fixture *f, Pair *p, uint64_t id, uint32_t status,
                        uint32_t cause);

#endif
