/*
 * Built-in guest: what the parts of the demonstration share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef DEMO_H
#define DEMO_H

#include "hca.h"
#include "machine.h"

typedef struct Adapter {
    Hca hca;
    Irq eq_irq, neq_irq;
    uint64_t announced;         /* by token: CQs with an event to act on */
} Adapter;

/* Fail unless @status is H_SUCCESS.  @what completes "cannot ...". */
void check(int status, const char *what);

/*
 * Sleep until an interrupt announces a completion on @cq, which must be armed,
 * and return it.  @what names the request in a failure's message.
 */
HcaCompletion await_completion(Adapter *adapter, HcaCq *cq, const char *what);

typedef struct Endpoint {
    unsigned port;
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaMr out, in;              /* a peer may read one and write the other */
} Endpoint;

/* On the first port and the last, in RESET, with buffers of @size bytes. */
void open_endpoints(Hca *hca, Endpoint ends[2], HcaService service,
                    unsigned size);
void close_endpoints(Hca *hca, Endpoint ends[2]);

/* Write message @number to the start of @mr; fail unless it is at @offset. */
void fill(const HcaMr *mr, unsigned number, unsigned length);
void verify(const HcaMr *mr, unsigned offset, const char *what, unsigned number,
            unsigned length);

/* Between the adapter's first and last port, which must be active. */
void exchange_datagrams(Adapter *adapter);
void use_connection(Adapter *adapter);

#endif
