/*
 * eHCA driver library: rings, their entries and the doorbells
 *
 * Nothing here makes an hcall or allocates, so it also works on queues that a
 * kernel has set up and mapped into a process.  Like the real driver, it does
 * not check that a work queue has room.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HCA_QUEUE_H
#define HCA_QUEUE_H

#include "hca-hw.h"
#include "hca-io.h"

typedef struct HcaRing {
    HcaPages pages;             /* a small queue is one page of under 4K */
    uint32_t entry_size;
    uint32_t slots;             /* 0 for a queue that the QP lacks */
    uint32_t next;              /* the slot to read or write next */
    uint32_t laps;              /* how often @next has wrapped */
} HcaRing;

/* Start at slot 0 of ring->pages. */
void hca_ring_init(HcaRing *ring, uint32_t entry_size);
void hca_ring_rewind(HcaRing *ring);
uint64_t hca_ring_addr(const HcaRing *ring, uint32_t slot);

/* The index of the slot that starts at @addr, or -1. */
int hca_ring_find(const HcaRing *ring, uint64_t addr);

/* Event queues */

typedef struct HcaEq {
    HcaRing ring;
    uint64_t handle;
    uint32_t irq;               /* XICS source */
    uint32_t entries;
} HcaEq;

typedef struct HcaEvent {
    uint64_t raw;               /* the entry without its toggle bit */
    bool completion;
    uint8_t code;               /* HCA_EV_ */
    uint32_t number;            /* EQ: of the QP or CQ */
    uint32_t token;             /* EQ: of the QP or CQ */
    uint8_t port;               /* NEQ */
    bool flag;                  /* NEQ: active, or disruptive */
} HcaEvent;

/* Take the next entry of an EQ or NEQ; false if there is none. */
bool hca_poll_eq(HcaEq *eq, HcaEvent *event);

/* Completion queues */

typedef struct HcaCq {
    HcaRing ring;
    uint64_t regs;
    uint64_t handle;
    uint32_t token;
    uint32_t entries;
} HcaCq;

typedef struct HcaCompletion {
    uint64_t id;
    uint32_t status;            /* HCA_WC_OK and so on */
    uint8_t op;                 /* HCA_OP_ */
    uint8_t flags;              /* HCA_WC_RECV and so on */
    uint32_t length;            /* UD: with HCA_GRH_SIZE */
    uint32_t imm;
    uint32_t qpn;
    uint32_t qp_token;
    uint32_t src_qpn;
    uint16_t src_lid;
    uint16_t dlid;              /* the low byte has the path bits */
    uint16_t pkey_index;
    uint8_t sl;
} HcaCompletion;

/* Take the next completion and give its slot back; false if there is none. */
bool hca_poll_cq(HcaCq *cq, HcaCompletion *wc);

/* The two halves of hca_poll_cq(). */
bool hca_read_cq(HcaCq *cq, HcaCompletion *wc);
void hca_credit_cq(const HcaCq *cq, uint32_t count);

/* Poll and wait in turn; false if the wait accessor gives up. */
bool hca_wait_cq(HcaCq *cq, HcaCompletion *wc);

typedef enum HcaArm {
    HCA_ARM_NEXT = HCA_REG_CQ_ARM_NEXT,
    HCA_ARM_SOLICITED = HCA_REG_CQ_ARM_SOLICITED,
} HcaArm;

/* Ask for one completion event (ehca_req_notify_cq()). */
void hca_arm_cq(const HcaCq *cq, HcaArm arm);

/* Clear event-pending, to allow the next event (reset_eq_pending()). */
void hca_ack_cq_event(const HcaCq *cq);

/* Queue pairs and shared receive queues */

typedef struct HcaQp {
    HcaRing sq, rq;
    uint64_t regs;
    uint64_t handle;
    uint32_t token;
    uint32_t qpn;
    HcaService service;
} HcaQp;

typedef struct HcaSge {
    uint64_t addr;
    uint32_t lkey;
    uint32_t length;
} HcaSge;

typedef struct HcaGid {
    uint64_t prefix;
    uint64_t id;
} HcaGid;

void hca_store_gid(uint8_t *to, HcaGid gid);

/* Where a datagram or a connection goes. */
typedef struct HcaAddress {
    uint16_t lid;
    uint32_t qpn;
    uint32_t qkey;              /* UD */
    uint16_t pkey_index;        /* of a datagram from QP1 */
    uint8_t mtu;                /* HCA_MTU_ */
    uint8_t sl;
    uint8_t path_bits;

    bool grh;                   /* enables the fields up to hop_limit */
    HcaGid sgid, dgid;
    uint8_t traffic_class;
    uint32_t flow_label;
    uint8_t hop_limit;

    uint8_t ipd;                /* UD: the inter-packet delay */
} HcaAddress;

typedef struct HcaSend {
    uint64_t id;
    uint8_t op;                 /* HCA_OP_ */
    uint8_t flags;              /* HCA_WR_ */
    const HcaSge *sge;
    uint8_t num_sge;
    uint32_t imm;               /* with HCA_WR_IMM */
    HcaAddress to;              /* UD */
    uint64_t remote_addr;       /* RDMA and atomics */
    uint32_t rkey;
    uint64_t compare_add;       /* atomics */
    uint64_t swap;

    /* A bind maps the window with @old_rkey onto the one SGE, under @rkey. */
    uint32_t old_rkey;
    uint8_t rights;             /* HCA_BIND_ */
} HcaSend;

/* Write one WQE and ring the doorbell.  An SRQ takes receives like a QP. */
void hca_post_send(HcaQp *qp, const HcaSend *wr);
void hca_post_recv(HcaQp *qp, uint64_t id, const HcaSge *sge, uint8_t num_sge);

/* The halves of posting, to ring the doorbell once for several WQEs */
void hca_write_send(HcaQp *qp, const HcaSend *wr);
void hca_write_recv(HcaQp *qp, uint64_t id, const HcaSge *sge, uint8_t num_sge);
void hca_ring_send(const HcaQp *qp, uint16_t count);
void hca_ring_recv(const HcaQp *qp, uint16_t count);

/*
 * Mark the next free slot, where prepare_sqe_rts() stops purging.  The driver
 * does this for the kernel's QPs only.
 */
void hca_mark_end_of_sends(const HcaQp *qp);

/* Mark the send WQEs from @slot on to be purged, and return their number. */
uint32_t hca_purge_sends(const HcaQp *qp, uint32_t slot);

#endif
