/*
 * The built-in subnet manager
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SM_H
#define HW_RDMA_FABRIC_SM_H

#include "hw/rdma/fabric/sa.h"

#define IB_SM_PRIORITY_ADAPTER  0
#define IB_SM_PRIORITY_SWITCH   1
#define IB_SM_PRIORITY_MAX      15

#define IB_SM_RECENT    64
#define IB_SM_PROBES    64

typedef struct IbSweep IbSweep;

/* A ring of the IB_SM_RECENT latest values; 0 marks a free slot. */
typedef struct IbSmRecent {
    uint64_t values[IB_SM_RECENT];
    unsigned next;
} IbSmRecent;

/* A Get that is repeated until a silent node or manager answers */
typedef struct IbSmProbe {
    uint64_t guid;          /* the node and port that lead to the target */
    uint8_t port;
    uint32_t tid;           /* of the request that timed out */
    bool needed;
    uint8_t smp[IB_MAD_SIZE];
} IbSmProbe;

typedef struct IbSm {
    IbPort *port;
    uint8_t priority;
    IbWork work;
    QEMUTimer *response_timer;
    QEMUTimer *sweep_timer;
    QEMUTimer *probe_timer;
    IbSweep *sweep;         /* NULL between sweeps */
    IbSweep *map;           /* the master's last sweep; NULL after a load */
    bool stale;             /* a link changed since the last sweep began */
    bool urgent;            /* the sweep that is due has short timeouts */
    uint8_t refusals;       /* sweeps in a row in which a node refused */
    unsigned probe_count;
    IbSmProbe probes[IB_SM_PROBES];
    /* The GUIDs that have had a warning */
    IbSmRecent duplicates, short_tables;

    uint8_t state;          /* as in SMInfo */
    bool settled;           /* the last sweep left nothing to do */
    bool handover_due;      /* a better manager still needs HANDOVER */
    uint8_t failures;       /* incomplete sweeps in a row */
    uint64_t foreign_master;    /* the port of an OpenSM that is better */
    uint32_t tid;
    uint64_t guids[IB_SM_LIDS];     /* the port that has or had each LID */
    IbSa sa;
} IbSm;

/*
 * Offer to manage the subnet from @port, an end port of any node.  Of several
 * managers the highest @priority wins, and then the lowest GUID.
 */
void ib_sm_init(IbSm *sm, IbPort *port, uint8_t priority);
void ib_sm_destroy(IbSm *sm);

extern const VMStateDescription vmstate_ib_sm;

#endif
