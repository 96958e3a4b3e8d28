/*
 * The resources that a guest allocates on an eHCA
 *
 * They refer to each other by number, which is an index into the adapter's
 * table of their kind.  Outside the adapter they are read-only: ehca.h hands
 * out const pointers, and has a function for each change.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_RESOURCE_H
#define HW_RDMA_EHCA_RESOURCE_H

#include "hw/rdma/ehca/abi.h"
#include "hw/rdma/ib/transport/qp.h"
#include "hw/rdma/debug/stack.h"

typedef struct EhcaState EhcaState;

/*
 * A resource refers only to kinds that come later, and is freed before them.
 * Saved state holds these numbers, so they must not change.
 */
typedef enum EhcaKind {
    EHCA_QP = 0,
    EHCA_CQ = 1,
    EHCA_EQ = 2,
    EHCA_MW = 3,
    EHCA_MR = 4,
    EHCA_PAGE_LIST = 5,     /* the guest has no handle for these */
    EHCA_KINDS,
} EhcaKind;

QEMU_BUILD_BUG_ON(EHCA_QP > EHCA_CQ || EHCA_CQ > EHCA_EQ || EHCA_MW > EHCA_MR ||
                  EHCA_PAGE_LIST != EHCA_KINDS - 1);

typedef struct EhcaResource {
    uint64_t handle;
    uint32_t number;
    uint32_t users;         /* resources that refer to it */
    EhcaKind kind;
    bool freed;             /* the checker's copy of a freed resource */
    uint64_t reserved;      /* bytes of max-memory */
    IbStack allocated;
} EhcaResource;

/* The guest-physical addresses of the pages that are registered so far */
typedef struct EhcaPages {
    uint32_t needed;
    uint32_t count;
    uint64_t *address;
} EhcaPages;

/*
 * A ring of less than EHCA_PAGE_SIZE bytes is a small queue, in a shared page.
 */
typedef struct EhcaRing {
    EhcaPages pages;
    uint32_t entry_size;
    uint32_t slots;         /* 0 if there is no such ring */
    uint32_t head;
    bool toggle;
} EhcaRing;

#define EHCA_MAX_IN_TRANSIT 16

/* With events=latched: the entries that are on their way, the oldest first */
typedef struct EhcaTransit {
    uint64_t entries[EHCA_MAX_IN_TRANSIT];
    uint8_t count;
    QEMUTimer timer;
} EhcaTransit;

typedef struct EhcaEq {
    EhcaResource res;
    EhcaState *adapter;
    EhcaRing ring;
    bool notification;
    uint32_t irq;
    uint32_t late_fault;    /* id of the fault that delays its interrupt */

    /* The rest is for events=latched. */
    EhcaTransit transit;
    bool latched;           /* an NEQ has interrupted, and is not re-armed */
    bool held;              /* an entry has come since */
    QEMUTimer overdue;
} EhcaEq;

/*
 * What a queue of a QP in ERR waits for, to wake its consumer; see flush.c.
 * Saved state holds these numbers, so they must not change.
 */
typedef enum EhcaAwaited {
    EHCA_AWAITS_NOTHING = 0,
    EHCA_AWAITS_CREDIT = 1,     /* for its last CQE */
    EHCA_AWAITS_ARMING = 2,     /* of its CQ */
} EhcaAwaited;

/*
 * A work queue.  The head of a send queue is the oldest WQE that has not
 * completed; that of a receive queue is the next WQE to be taken.
 */
typedef struct EhcaWq {
    EhcaRing ring;
    uint32_t posted;        /* WQEs posted, from the head on */
    uint32_t cq;
    uint32_t *hashes;       /* the checker's hash of each posted WQE */
    uint64_t last_cqe;      /* it is polled once EhcaCq.credited is this much */

    uint8_t awaits;         /* an EhcaAwaited; the next two only if it waits */
    uint32_t qp;
    QTAILQ_ENTRY(EhcaWq) link;
} EhcaWq;

typedef struct EhcaCq {
    EhcaResource res;
    EhcaRing ring;
    uint32_t eq;
    uint32_t token;
    uint32_t used;
    uint64_t credited;      /* entries that the guest has given back, in all */
    bool armed_solicited;
    bool armed_next;
    bool event_pending;
    bool event_held;        /* until event_pending is cleared */
    bool error;
    uint8_t cause;          /* of the error: an EHCA_AER_* */
    QTAILQ_HEAD(, EhcaWq) awaiting_credit;  /* sorted by last_cqe */
    QTAILQ_HEAD(, EhcaWq) awaiting_arming;
} EhcaCq;

typedef struct EhcaQp {
    EhcaResource res;
    IbQp ib;
    IbReply replies[EHCA_MAX_RD_ATOMIC];
    EhcaWq sq;              /* no slots in an SRQ */
    EhcaWq rq;              /* no slots in a QP attached to an SRQ */
    uint32_t eq;
    uint32_t srq;
    uint32_t token;
    uint32_t pd;
    bool signal_all;
    bool low_latency;
    bool srq_armed;
    uint16_t srq_limit;
    uint8_t rdma_control;
    uint8_t error;          /* an IbWcStatus, for the error data */
    /*
     * The next failure is injected or reported already, so it is not bad-wqe.
     */
    bool error_reported;
    /* In ERR: how often its consumers have been woken, and when next, or 0 */
    uint8_t wakes;
    int64_t wake_at;
} EhcaQp;

/* The pages of a region, and of the regions that share them */
typedef struct EhcaPageList {
    EhcaResource res;
    EhcaPages pages;
    uint8_t page_code;
} EhcaPageList;

typedef struct EhcaMr {
    EhcaResource res;
    uint32_t page_list;     /* the number of its EhcaPageList */
    uint64_t start;
    uint64_t length;        /* 0 for an FMR that is not mapped */
    uint32_t access;
    uint32_t pd;
    uint32_t lkey;
    uint32_t rkey;
    uint32_t capacity;      /* pages that a re-registration may bring */
} EhcaMr;

typedef struct EhcaMw {
    EhcaResource res;
    uint32_t pd;
    uint32_t rkey;
    uint32_t mr;            /* 0 while it is not bound */
    uint64_t start;
    uint32_t length;
    uint32_t access;
} EhcaMw;

static inline bool ehca_pages_registered(const EhcaPages *pages)
{
    return pages->count == pages->needed;
}

static inline bool ehca_qp_is_srq(const EhcaQp *qp)
{
    return !qp->sq.ring.slots;
}

static inline bool ehca_qp_registered(const EhcaQp *qp)
{
    return ehca_pages_registered(&qp->sq.ring.pages) &&
           ehca_pages_registered(&qp->rq.ring.pages);
}

/* @past_head is at most the number of slots. */
static inline uint32_t ehca_ring_slot(const EhcaRing *ring, uint32_t past_head)
{
    uint32_t slot = ring->head + past_head;

    return slot < ring->slots ? slot : slot - ring->slots;
}

/* Requires that all pages of @ring are registered. */
static inline uint64_t ehca_ring_address(const EhcaRing *ring,
                                         uint32_t past_head)
{
    uint32_t offset = ehca_ring_slot(ring, past_head) * ring->entry_size;

    return ring->pages.address[offset / EHCA_PAGE_SIZE] +
           offset % EHCA_PAGE_SIZE;
}

static inline uint32_t ehca_ring_bytes(const EhcaRing *ring)
{
    return ring->slots * ring->entry_size;
}

/*
 * The slots that the guest is told of.  An SRQ's ring has twice as many, unless
 * it is a small queue.
 */
static inline uint32_t ehca_wq_depth(const EhcaQp *qp, const EhcaWq *wq)
{
    bool small = ehca_ring_bytes(&wq->ring) < EHCA_PAGE_SIZE;

    return wq->ring.slots / (ehca_qp_is_srq(qp) && !small ? 2 : 1);
}

static inline uint32_t ehca_wq_sges(const EhcaWq *wq)
{
    return wq->ring.slots ?
           (wq->ring.entry_size - EHCA_WQE_SGES) / sizeof(EhcaSge) : 0;
}

/* The SGE count that the guest is told of, from which it knows a slot's size */
static inline uint32_t ehca_wq_size_code(const EhcaQp *qp, const EhcaWq *wq)
{
    return qp->low_latency ? ctz32(wq->ring.entry_size / EHCA_WQE_MIN_SIZE) :
                             ehca_wq_sges(wq);
}

#endif
