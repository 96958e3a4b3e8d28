/*
 * eHCA qtests: a mixed workload in steps, between which much is under way
 *
 * Streams in tests/streams were saved after WORKLOAD_BUSY steps, and hold the
 * results of the rest, so the steps must stay as they are.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "connection.h"

#define WORKLOAD_STEPS 15
#define WORKLOAD_BUSY 6

/* A Workload starts zeroed, on an OPENED adapter, and must not move. */
typedef struct Workload {
    unsigned done;              /* steps */
    unsigned completions;
    Endpoint sender, listener;
    Pair large, unreliable, unready, deaf, shared;
    HcaQp srq;
    HcaMr half;
    int64_t loss, lateness;     /* faults */
} Workload;

/* The last step checks the data, and that everything has completed. */
void workload_step(Fixture *f, Workload *w);

/* Take the completions, and describe them and all that the monitor shows. */
char *workload_observe(Fixture *f, Workload *w);

#endif
