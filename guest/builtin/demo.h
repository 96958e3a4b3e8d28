/*
 * Built-in guest: what the parts of the demonstration share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef DEMO_H
#define DEMO_H

#include "hca.h"
#include "machine.h"

#define MAX_NODES 63

/* How long to wait for what other processes do. */
#define PEER_TIMEOUT_MS 60000

typedef struct Operation {
    uint8_t op;
    const char *name;
} Operation;

typedef struct Adapter {
    Hca hca;
    Irq eq_irq, neq_irq;
    uint64_t announced;         /* by token: CQs with an event to act on */
} Adapter;

/*
 * Sleep until an interrupt announces a completion on @cq, which must be armed,
 * and return it.  @what names the request in a failure's message.
 */
HcaCompletion await_completion(Adapter *adapter, HcaCq *cq, const char *what);

/* Take any next completion, asleep until there is one; false at @deadline. */
bool next_completion(Adapter *adapter, HcaCq *cq, HcaCompletion *wc,
                     uint64_t deadline);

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

/* Write message @number at @offset of @mr; fail unless it is there. */
void fill(const HcaMr *mr, unsigned offset, unsigned number, unsigned length);
void verify(const HcaMr *mr, unsigned offset, const char *what, unsigned number,
            unsigned length);

/* Between the adapter's first and last port, which must be active. */
void exchange_datagrams(Adapter *adapter);
void use_connection(Adapter *adapter);

/* Join or create the group with @group's DGID and Q_Key; returns its LID. */
uint16_t join_group(Adapter *adapter, unsigned port, const HcaAddress *group);

/* As node @number of @nodes, over port 1, which must be active. */
void exchange_with_peers(Adapter *adapter, unsigned number, unsigned nodes);

/* The peer is 10.78.0.@host, behind the ib-roce at LID @gateway. */
typedef struct RocePeer {
    unsigned gateway, host, qpn;
} RocePeer;

/* Run roce-script.c over port 1, which must be active. */
void exchange_with_roce(Adapter *adapter, const RocePeer *peer);

#endif
