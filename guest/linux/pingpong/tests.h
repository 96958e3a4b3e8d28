/*
 * ehca-pingpong: the tests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef TESTS_H
#define TESTS_H

#include "pair.h"

/* One message, or one atomic operation */
typedef struct Message {
    unsigned number;            /* even ones start at the first end */
    uint32_t size;
} Message;

typedef struct Test Test;
struct Test {
    const char *name;
    const char *help;
    enum ibv_qp_type type;
    enum ibv_wr_opcode atomic;  /* 0 for any other operation */
    bool imm, grh, srq;
    /* run only if named: the driver logs an error */
    bool on_request;

    /*
     * A test is either a step, which is repeated in both directions, or a
     * scenario, which runs once and returns the reason to skip it, or NULL.
     */
    void (*step)(Pair *pair, const Test *test, Message message);
    const char *(*scenario)(Pair *pair);
};

/* The last entry has no name. */
extern const Test tests[];

/* The queue depth and the message size of a scenario */
#define SCENARIO_DEPTH 8
#define SCENARIO_SIZE 100

#endif
