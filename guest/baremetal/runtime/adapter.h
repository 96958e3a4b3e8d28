/*
 * Bare-metal runtime: an eHCA with its interrupts, and QPs with their buffers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ADAPTER_H
#define ADAPTER_H

#include "hca.h"
#include "machine.h"

/* How long to wait for a guest in another QEMU, or for a subnet manager */
#define PEER_TIMEOUT_MS 60000

typedef struct Adapter {
    Hca hca;
    Irq eq_irq, neq_irq;
    uint64_t announced;         /* by token: CQs with an unhandled event */
} Adapter;

/* adapter.c */

/* Open @node's adapter, call @run, close it, and fail if a resource leaks. */
void adapter_run(const AdapterNode *node, void (*run)(Adapter *));

/* Sleep until @port, which has its QP1, is active; fail after @ms. */
void adapter_await_port(Adapter *adapter, unsigned port, unsigned ms);

/* events.c */

/*
 * Sleep until an interrupt announces a completion on @cq, which must be armed,
 * and return it.  @what names the request in a failure's message.
 */
HcaCompletion await_completion(Adapter *adapter, HcaCq *cq, const char *what);

/* Take the next completion, sleeping until there is one; false at @deadline. */
bool next_completion(Adapter *adapter, HcaCq *cq, HcaCompletion *wc,
                     uint64_t deadline);

/* group.c */

/* Bring @port's QP1 to RTS, once, before the first join. */
void start_qp1(Adapter *adapter, unsigned port);

/* Join or create the group with @group's DGID and Q_Key; returns its LID. */
uint16_t join_group(Adapter *adapter, unsigned port, const HcaAddress *group);

/* endpoint.c */

typedef struct Endpoint {
    unsigned port;
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaMr out, in;              /* remotely readable, and writable */
} Endpoint;

/* Create endpoints in RESET on the first and last port; buffers have @size. */
void open_endpoints(Hca *hca, Endpoint ends[2], HcaService service,
                    unsigned size);
void close_endpoints(Hca *hca, Endpoint ends[2]);

/*
 * Write the pattern of message @number at @offset of @mr, or fail unless that
 * pattern is there.
 */
void pattern_fill(const HcaMr *mr, unsigned offset, unsigned number,
                  unsigned length);
void pattern_verify(const HcaMr *mr, unsigned offset, const char *what,
                    unsigned number, unsigned length);

#endif
