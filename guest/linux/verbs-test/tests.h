/*
 * verbs-test: the tests, and what they share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef TESTS_H
#define TESTS_H

#include "buffer.h"
#include "fail.h"
#include "pair.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))

/* A test gets a setup for RC.  It returns the reason to skip it, or NULL. */
typedef const char *TestFunction(Setup setup);

/* attributes.c */
TestFunction test_attributes, test_refusals, test_qp_events, test_resize_cq,
             test_srq, test_multicast;

/* flush.c */
TestFunction test_flush, test_failures, test_cq_overflow, test_uc_recovery,
             test_ud_recovery;

/* mappings.c */
TestFunction test_mmap, test_fork, test_bad_cq_response, test_bad_qp_response,
             test_bad_srq_response;

/* resources.c */
TestFunction test_regions, test_huge_pages, test_huge_iova, test_exhaustion;

/* checks.c */

#define NO_SRQS "the driver or the adapter has no SRQs"

/* Fail unless a call has failed with @expected, or with any errno for 0. */
void expect_error(const char *what, int error, int expected);
void expect_no_object(const char *what, const void *object, int expected);

/* Wait for the next event of a QP or an SRQ, which must have this type. */
void expect_event(const Pair *pair, const void *of, enum ibv_event_type type);

/* Send a message of @size bytes from @from to the other end, and check it. */
void pass_message(Pair *pair, End *from, uint32_t size);

/* Post an empty send with @flags. */
void send_empty(const End *from, uint64_t id, unsigned flags);

#endif
