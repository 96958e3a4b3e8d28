/*
 * eHCA provider: posting, polling, and the software flush
 *
 * Nothing here makes a system call or takes a lock, so a guest with no kernel
 * can test it.  The caller serializes all calls for one Queues.  A function
 * that returns int gives 0 or an errno, unless it says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef QUEUES_H
#define QUEUES_H

#include <infiniband/verbs.h>

#include "hca-queue.h"

typedef struct Cq Cq;
typedef struct Qp Qp;
typedef struct Request Request;
typedef struct Saved Saved;
typedef struct WorkQueue WorkQueue;

/* All the queues of one context */
typedef struct Queues {
    /* Ask the adapter.  Returns IBV_QPS_UNKNOWN if that fails. */
    enum ibv_qp_state (*query_state)(Qp *qp);

    WorkQueue **table;          /* by the number in a WQE's id */
    uint32_t table_size, first_free;
    Cq *cqs;
} Queues;

/* The requests of a send queue, a receive queue or an SRQ that are not over */
struct WorkQueue {
    Qp *qp;                     /* NULL for an SRQ */
    Cq *cq;
    uint32_t number;
    uint32_t depth, max_sge;
    Request *requests;
    uint64_t posted, completed; /* counts; an SRQ has neither */
    uint32_t first_free;        /* SRQ: of @requests, or @depth if it is full */
    bool listed;                /* on cq->flushing */
    WorkQueue *next;
};

struct Cq {
    HcaCq hca;
    Queues *queues;
    bool armed;                 /* since the last wake-up for a flush */
    bool lost;                  /* a completion was invalid, or found no room */
    Saved *saved, *last_saved;  /* completions that have left the ring */
    WorkQueue *flushing;
    Cq *next;
};

struct Qp {
    HcaQp hca;
    Queues *queues;
    WorkQueue sq, rq;
    enum ibv_qp_state state;    /* as far as the provider knows */
    uint32_t qkey;
    uint32_t spare_slots;       /* SQE: of the send ring */
    bool signal_all;
    bool unmapped;              /* its ring and registers must not be touched */
};

typedef struct Srq {
    HcaQp hca;
    Queues *queues;
    WorkQueue rq;
} Srq;

/* An address handle.  The driver offers user space none. */
typedef struct Ah {
    struct ibv_ah ibv;
    HcaAddress address;
} Ah;

/*
 * Find the QPs that have failed unnoticed: those with an error CQE that waits
 * in any CQ and, with @ask_all, those that have written none.
 */
void queues_find_failures(Queues *queues, bool ask_all);
void queues_release(Queues *queues);

/* The caller of an init function has zeroed the structure and set its @hca. */
void cq_init(Cq *cq, Queues *queues);

/* Before the ring goes.  cq_init() undoes this, or cq_release() follows. */
void cq_unlist(Cq *cq);
void cq_release(Cq *cq);

/* Like ibv_poll_cq() */
int cq_poll(Cq *cq, int count, struct ibv_wc *wc);
void cq_arm(Cq *cq, bool solicited_only);

int qp_init(Qp *qp, Cq *send_cq, Cq *recv_cq, const struct ibv_qp_cap *cap);

/* Call once the adapter has destroyed the QP. */
void qp_release(Qp *qp);

int qp_post_send(Qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_recv(Qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* Call before the driver is asked for @state, and after it has agreed. */
void qp_will_move(Qp *qp, enum ibv_qp_state state);
void qp_has_moved(Qp *qp, enum ibv_qp_state state);

/* The adapter reports @state.  Start the flush, if that calls for one. */
void qp_is_in(Qp *qp, enum ibv_qp_state state);

/* Likewise, after asking the adapter */
void qp_check(Qp *qp);

int srq_init(Srq *srq, Queues *queues, const struct ibv_srq_attr *attr);
void srq_release(Srq *srq);
int srq_post_recv(Srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

#endif
