/*
 * Cables to other processes, with both ends in the test
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_EHCA_UNIT_MEDIUM_H
#define TESTS_EHCA_UNIT_MEDIUM_H

#include "hw/rdma/fabric/remote.h"
#include "fixture.h"

#define TEST_WINDOW 16

typedef struct End End;

struct End {
    IbRemote remote;
    End *other;
    GQueue inbox;           /* of GBytes */
    bool paused;            /* it reads nothing */
    unsigned to_lose;       /* of the frames that it sends */
};

/* Returns the end at @a.  Both ask for CRCs. */
End *new_medium(IbPort *a, IbPort *b);

/* Move frames and run the loop until neither has anything to do. */
void pump(void);

/* Let time pass for an end, and pump. */
void pass_seconds(End *end, unsigned seconds);

/* Sends numbered datagrams whenever there is room, as a QP does. */
typedef struct Source {
    IbWork work;
    IbPort *port;
    uint16_t dlid;
    unsigned sent, total;
} Source;

Source *new_source(IbPort *port, uint16_t dlid, unsigned total);

/* Check from now on that the data which @a gets is numbered 0, 1, 2... */
unsigned *count_in_order(TestAdapter *a, uint16_t slid, uint16_t dlid);

#endif
