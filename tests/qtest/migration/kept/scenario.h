/*
 * eHCA qtests: the scenarios of the kept streams
 *
 * A scenario builds up state, and goes on from it after a load.  All that it
 * observes then makes a transcript, which must equal the one from the emulator
 * that wrote the stream.
 *
 * The files in tests/streams hold a scenario's addresses and answers, so what
 * it asks of the devices must stay as it is.  New state needs a new scenario.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef KEPT_SCENARIO_H
#define KEPT_SCENARIO_H

#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "qobject/qlist.h"
#include "faults.h"

#define MAX_NETDEVS 2

typedef struct Run {
    Fixture *f;
    int fds[MAX_NETDEVS];       /* the test's ends of the netdevs n0 and n1 */
    int qemu_fds[MAX_NETDEVS];
    QList *transcript;          /* NULL before the load */
    QList *notes;               /* since the last checkpoint */
} Run;

typedef struct Scenario {
    const char *name;
    const char *devices;
    unsigned netdevs;           /* of type dgram, on socket pairs */
    size_t state_size;          /* the state starts zeroed */

    /*
     * prepare() starts with the adapter OPENED.  Before a kept stream is
     * loaded, it runs only to tell the driver library where things are.
     */
    void (*prepare)(Run *r, void *state);
    void (*resume)(Run *r, void *state);
} Scenario;

extern const Scenario workload_scenario, adapter_scenario, switch_scenario,
                      link_scenario, ipoib_scenario, roce_scenario;

/* These add to the transcript, and do nothing before the load. */
void note(Run *r, const char *format, ...) G_GNUC_PRINTF(2, 3);
void note_bytes(Run *r, const char *what, const void *bytes, size_t size);

/* Take all completions, and return their number. */
unsigned note_completions(Run *r, HcaCq *cq);

/* Take all entries of the EQ and the NEQ, and their interrupts. */
void note_events(Run *r);

/* End a part of the transcript with all that the QMP queries show. */
void checkpoint(Run *r, const char *name);

/*
 * Describe the first difference, or return NULL.  An object of @actual may
 * have more members, since later releases add to the queries.
 */
char *transcript_difference(QList *expected, QList *actual);

#endif
