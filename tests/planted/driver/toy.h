/*
 * The toy driver: its device, and what its files offer to each other
 *
 * The driver uses port 1 of one adapter.  Each use of PLANTED is a bug that
 * tests/planted/bugs.py lists.  Without them, the driver survives any few
 * faults with no report and no leak.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef TOY_H
#define TOY_H

#include "exports.h"
#include "hca.h"

#ifdef PLANT_BUGS
#define PLANTED true
#else
#define PLANTED false
#endif

#define TOY_PORT 1

/* The tokens of channels start after this. */
#define TOY_QP1_TOKEN 0

typedef struct ToyCounters {
    unsigned qp_events, port_events;
} ToyCounters;

typedef struct ToyRequest {
    bool done;
    uint32_t status;            /* HCA_WC_ */
} ToyRequest;

/* The IDs of work requests */
enum { TOY_SEND, TOY_RECEIVE, TOY_REQUESTS };

typedef struct ToyDevice {
    Hca hca;
    HcaFirmware irq_fw;         /* for hcalls from an interrupt handler */
    bool has_eq_irq, has_neq_irq;
    bool port_active;
    Mutex lock;                 /* for changes of the CQ, and port queries */
    HcaCq cq;
    Completion cq_event;
    HcaQp qp1;
    bool qp1_failed;
    HcaMr buffers;
    Idr channels;               /* by the tokens of their QPs */
    ToyCounters *counters;
    ToyRequest *requests[TOY_REQUESTS];
} ToyDevice;

/* A UD QP that sends to itself */
typedef struct ToyChannel {
    ToyDevice *device;
    HcaQp qp;
    int token;
    unsigned users;
    bool failed;
} ToyChannel;

/* probe.c */
extern KmemCache *toy_channel_cache, *toy_request_cache;

/* io.c.  The second is for interrupt handlers. */
extern HcaIo toy_io, toy_irq_io;

/* The negative errno for a status of the library, or 0 */
int toy_errno(int status);

/* events.c */
void toy_eq_interrupt(void *device);
void toy_neq_interrupt(void *device);

/* send.c and register.c: the workloads */
int toy_send(void *device);
int toy_register(void *device);

#endif
