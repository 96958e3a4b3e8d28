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
    HcaService service;
    uint8_t op;                 /* HCA_OP_, of an atomic only */
    bool imm, grh, srq;
    bool on_request;            /* it makes the driver log an error */

    /*
     * Either a step that is repeated back and forth, or a whole scene, which
     * returns why it was skipped, or NULL.
     */
    void (*step)(Pair *pair, const Test *test, Message message);
    const char *(*scene)(Pair *pair);
};

/* Ends with one that has no name. */
extern const Test tests[];

/* What a scene needs of its pair */
#define SCENE_DEPTH 8
#define SCENE_SIZE 100

#endif
