/*
 * Built-in guest: what the parts of the demonstration share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef DEMO_H
#define DEMO_H

#include "adapter.h"
#include "peers.h"

typedef struct Operation {
    uint8_t op;
    const char *name;
} Operation;

/*
 * Send datagrams between the first and last port until one arrives each way.
 * Fails after @timeout_ms.
 */
void await_path(Adapter *adapter, unsigned timeout_ms);

/* Run traffic between the first and last port, which must both be active. */
void exchange_datagrams(Adapter *adapter);
void use_connection(Adapter *adapter);

/*
 * Run traffic as node @number of @nodes, over port 1, which must be active.
 * Fails if the peers make no progress for @timeout_ms.
 */
void exchange_with_peers(Adapter *adapter, unsigned number, unsigned nodes,
                         unsigned timeout_ms);

#endif
