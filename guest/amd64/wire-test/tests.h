/*
 * wire-test: the tests, and what they share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef WIRE_TESTS_H
#define WIRE_TESTS_H

#include "../../linux/verbs-test/tests.h"

/* errors.c */
TestFunction test_access, test_lengths, test_rnr, test_retries, test_flushes,
             test_immediate, test_short_uc;

/* events.c */
TestFunction test_drain, test_migration;

/* streams.c */
TestFunction test_rc_stream, test_uc_stream;

/* steps.c */

/* Print what is wrong and go on; the program then fails at its end. */
void __attribute__((format(printf, 1, 2))) complain(const char *format, ...);
extern bool has_complained;

/* The first @length bytes of the end's region */
struct ibv_sge end_sge(const End *end, uint32_t length);

/* What pair_connect() sets */
struct ibv_qp_attr end_attributes(const Pair *pair, const End *end);

/* Take the end's QP through RESET to RTS. */
void end_restart(const End *end, struct ibv_qp_attr attr);

void end_modify(const End *end, struct ibv_qp_attr attr, int mask);
void end_expect_state(const End *end, enum ibv_qp_state state);
void end_expect_event(const Pair *pair, const End *end,
                      enum ibv_event_type type);

/* Unlike pair_expect(), ignore the opcode, which an error leaves undefined. */
void end_expect_status(Pair *pair, End *end, uint64_t id,
                       enum ibv_wc_status status);

/* Aim an RDMA or atomic request at an offset in a region. */
void request_aim(struct ibv_send_wr *wr, const struct ibv_mr *region,
                 size_t offset);

#endif
