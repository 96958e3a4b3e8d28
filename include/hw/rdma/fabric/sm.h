/*
 * The built-in subnet manager
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SM_H
#define HW_RDMA_FABRIC_SM_H

#include "hw/rdma/ib/loop.h"
#include "hw/rdma/ib/port.h"

/* It hands out the LIDs from 1 to one less than this. */
#define IB_SM_LIDS  1024

typedef struct IbSweep IbSweep;

typedef struct IbSm {
    IbPort *port;
    IbWork work;
    QEMUTimer *timer;       /* for a response, or for the next attempt */
    IbSweep *sweep;         /* NULL between sweeps */
    bool stale;             /* a link changed since the last sweep began */

    bool settled;           /* the last sweep left nothing to do */
    uint8_t failures;       /* sweeps in a row that did not reach everyone */
    uint32_t tid;
    uint64_t guids[IB_SM_LIDS];     /* the port that has or had each LID */
} IbSm;

/* Manage the subnet from @port, an end port of any node. */
void ib_sm_init(IbSm *sm, IbPort *port);
void ib_sm_destroy(IbSm *sm);

extern const VMStateDescription vmstate_ib_sm;

#endif
