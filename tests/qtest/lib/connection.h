/*
 * eHCA qtests: RC and UC connections between endpoints
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef CONNECTION_H
#define CONNECTION_H

#include "endpoint.h"

/* More than the adapter moves before it returns from a doorbell. */
#define LONG_MESSAGE (3 * MiB)

/* What an ACK timeout's code stands for */
#define TIMEOUT_NS(code) (INT64_C(4096) << (code))

/* @a, on port 1, is the requester in most tests; @b is on port 2. */
typedef struct Pair {
    Endpoint a, b;
    HcaConnection conn;         /* for both, but for the ports and addresses */
} Pair;

/* Leave the QPs in RESET, so that p->conn can be adjusted first. */
void create_pair(Fixture *f, Pair *p, HcaQpAttr attr);

/* From any state, by way of RESET.  The second takes one end to RTS. */
void connect_pair(Pair *p);
void connect_end(Endpoint *end, const Endpoint *peer, HcaConnection conn);

/* @conn, with the port and the address that lead from @end to @peer */
HcaConnection towards(const Endpoint *end, const Endpoint *peer,
                      HcaConnection conn);

/* Create, connect and start_counting(); the second with LONG_MESSAGE room. */
void open_connection(Fixture *f, Pair *p, HcaService service);
void open_long_connection(Fixture *f, Pair *p, HcaService service);

/* Small RC QPs, each its own peer, that wait 10 us after an RNR NAK */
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
 * write_op() does not ring, and takes @flags as they are.
 */
void post_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
             uint32_t length);
void write_op(Endpoint *from, const Endpoint *to, uint8_t op, uint64_t id,
              uint32_t length, uint8_t flags);

/* Write @wr into every slot of an unused send queue, and do not ring. */
void fill_send_queue(HcaQp *qp, const HcaSend *wr);

/* Post a bind of @mw to @range with request id 1, and give @mw a new key. */
void post_bind(Endpoint *end, HcaMw *mw, HcaSge range, uint8_t rights);

/* Post a receive for the first @length bytes of end->in. */
void post_buffer(Endpoint *end, uint64_t id, uint32_t length);

/* A send, write or read is start_op(), and finish_op() with all its checks. */
void start_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);
void finish_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);
void run_op(Endpoint *from, Endpoint *to, uint8_t op, uint32_t length);

#define FOR_SEND_WRITE_READ(op)                                     \
    for (uint8_t op = HCA_OP_SEND; op >= HCA_OP_RDMA_WRITE; op >>= 1)

/* Check that @mr has @length bytes of the pattern and no more; clear them. */
void assert_arrived(const HcaMr *mr, uint32_t length);

/* The big-endian word at the start of @mr */
uint64_t first_word(const HcaMr *mr);

/* Check that this is the one entry of the EQ. */
void expect_qp_event(Fixture *f, uint8_t code, const HcaQp *qp);

/* Check the state, and that there is no error data, or some of a fault. */
void assert_running(Endpoint *end);
void assert_stopped(Endpoint *end, HcaQpState state);

/* Request @id of p->a has failed with @status, and p->b knows nothing. */
void expect_local_failure(Fixture *f, Pair *p, uint64_t id, uint32_t status);

/* It was refused by p->b, which has failed with an event. */
void expect_refusal(Fixture *f, Pair *p, uint64_t id, uint32_t status);

/* It was refused because p->b's receive of the same id ended with @cause. */
void expect_bad_receive(Fixture *f, Pair *p, uint64_t id, uint32_t status,
                        uint32_t cause);

#endif
