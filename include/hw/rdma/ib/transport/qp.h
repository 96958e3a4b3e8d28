/*
 * The InfiniBand transport: queue pairs, for any adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_TRANSPORT_QP_H
#define HW_RDMA_IB_TRANSPORT_QP_H

#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/ib/core/port.h"
#include "hw/rdma/ib/transport/wr.h"

/* What differs from adapter to adapter */
typedef struct IbHcaProfile {
    uint8_t max_sge;
    uint8_t max_rd_atomic;      /* of one QP in each direction; at least 1 */
    uint32_t max_in_flight;     /* sends that a QP has taken, not completed */
    uint32_t max_groups;
    uint32_t max_group_members;
    uint32_t max_attachments;
    bool big_endian_atomics;    /* else the word in memory is little-endian */
} IbHcaProfile;

typedef enum IbQpState {
    IB_QP_RESET,
    IB_QP_INIT,
    IB_QP_RTR,
    IB_QP_RTS,
    IB_QP_SQD,
    IB_QP_SQE,
    IB_QP_ERR,
    IB_QP_STATE_COUNT,
} IbQpState;

typedef enum IbMigration {
    IB_MIGRATED,
    IB_REARM,
    IB_ARMED,
} IbMigration;

typedef enum IbEvent {
    IB_EVENT_ESTABLISHED,
    IB_EVENT_DRAINED,
    IB_EVENT_MIGRATED,
    IB_EVENT_MIGRATION_REFUSED,
} IbEvent;

typedef struct IbPath {
    IbAddress address;      /* its source GID follows from sgid_index */
    uint8_t port;
    uint8_t pkey_index;
    uint8_t sgid_index;
    uint8_t static_rate;
    uint8_t timeout;
    uint8_t retry_count;
    uint8_t rnr_retry;
} IbPath;

typedef struct IbQpAttr {
    uint8_t state;
    uint8_t enabled;        /* without it, nothing is sent or received */
    uint8_t mtu;
    uint8_t min_rnr_timer;
    uint8_t max_dest_rd_atomic;
    uint8_t max_rd_atomic;
    uint8_t migration;
    uint32_t qkey;
    uint32_t dest_qp;
    uint32_t send_psn;      /* the first one; see ib_qp_query() */
    uint32_t receive_psn;   /* the one expected next */
    IbPath path;
    IbPath alternate;
} IbQpAttr;

typedef struct IbRequester {
    QTAILQ_HEAD(, IbWorkRequest) requests; /* taken and not completed */
    uint32_t count;
    uint32_t reads;         /* of them, reads and atomics that have left */
    IbWorkRequest *current; /* the one that holds send_psn, if any */
    bool draining;

    uint64_t acked_psn;     /* the first that is not acknowledged */
    uint64_t asked_psn;     /* the first after the last that wants an ACK */
    uint64_t send_psn;      /* the next to send */
    uint64_t new_psn;       /* the first that has never been sent */

    uint8_t retries;        /* both since the last progress */
    uint8_t rnr_retries;
    bool recovering;        /* it has gone back for acked_psn */
    bool rnr_wait;
    int64_t deadline;       /* of that wait or of the ACK; 0 for none */
} IbRequester;

/* The answer to a read or an atomic */
typedef struct IbReply {
    IbSge source;
    uint64_t original;
    uint32_t psn;
    uint32_t msn;
    uint32_t packets;       /* 0 if this entry is unused */
    uint32_t first;         /* the packets asked for, and the next of them */
    uint32_t next;
    uint32_t end;
    bool atomic;
    bool owed;              /* it has not been sent to its end even once */
} IbReply;

typedef struct IbResponder {
    IbWorkRequest *receive; /* taken and not completed */
    bool established;
    bool migration_refused; /* reported since the QP was last modified */

    uint32_t message;       /* IB_IS_SEND or IB_IS_WRITE while one arrives */
    uint32_t offset;
    IbSge target;           /* of a write */
    uint32_t msn;

    bool ack_due;
    bool nak_sent;          /* for the PSN that is expected */
    uint8_t syndrome;
    uint8_t failure;        /* the QP fails with this once its NAK has left */
} IbResponder;

typedef struct IbHca IbHca;

typedef struct IbQp {
    /* Set by the adapter */
    IbHca *hca;
    IbReply *replies;       /* the responder's, oldest first */
    uint32_t number;
    uint8_t reply_count;
    uint8_t service;
    bool is_gsi;            /* it stands in for QP 1 of its port */
    bool shares_receives;

    IbQpAttr attr;
    uint8_t pending_error;  /* what ib_qp_fail_later() was told */
    IbRequester requester;
    IbResponder responder;
    IbWork work;
} IbQp;

/*
 * All that the transport knows of an adapter.  None of these may call back
 * into it, except for ib_qp_fail_later().
 */
typedef struct IbHcaOps {
    /* The QP that takes packets for @number on @port */
    IbQp *(*find_qp)(IbHca *hca, IbPort *port, uint32_t number);

    /* The next request, which now belongs to the caller, or NULL */
    IbWorkRequest *(*take_send)(IbQp *qp);
    IbWorkRequest *(*take_receive)(IbQp *qp);

    /* Whether a key permits this access; never called for 0 bytes */
    bool (*check)(IbQp *qp, const IbSge *sge, IbAccess access);

    /*
     * Check, and lend the bytes at the start of @sge: as many as lie together
     * in host memory, which at least reach the next 4K boundary.
     */
    bool (*map)(IbQp *qp, const IbSge *sge, IbAccess access,
                struct iovec *piece);

    /* Check, and store */
    bool (*write)(IbQp *qp, const IbSge *sge, IbAccess access,
                  const void *data);

    /* Bind a window to the request's one SGE; false if that is refused */
    bool (*bind)(IbQp *qp, const IbWorkRequest *req);

    /* Called in order for each queue, for unsignalled requests too */
    void (*complete)(IbQp *qp, const IbCompletion *done);

    void (*event)(IbQp *qp, IbEvent event);

    /*
     * The QP has entered SQE or ERR; a move by its owner has IB_WC_FLUSHED as
     * its cause.  @completed: a completion has already told of the cause.
     */
    void (*failed)(IbQp *qp, IbWcStatus cause, bool completed);

    /* Optional: on entering ERR, leave even the first receive to the owner. */
    bool (*keeps_receives)(IbQp *qp, IbWcStatus cause);

    void (*port_changed)(IbHca *hca, IbPort *port, unsigned changes);
} IbHcaOps;

typedef struct IbMember {
    uint8_t mgid[IB_GID_SIZE];
    uint16_t mlid;
    uint32_t qp;
} IbMember;

struct IbHca {
    IbNode node;
    const IbHcaOps *ops;
    const IbHcaProfile *profile;
    /* In ERR, flush every request and not only the first of each queue. */
    bool flush_all;

    uint32_t member_count;
    IbMember *members;      /* of multicast groups */
};

void ib_hca_init(IbHca *hca, const IbNodeInfo *info,
                 const IbHcaProfile *profile, const IbHcaOps *ops);
/* Forget the groups and the delayed packets; the ports stay up. */
void ib_hca_reset(IbHca *hca);
void ib_hca_destroy(IbHca *hca);

/* @qp is zeroed, and starts in RESET.  @replies last as long as it does. */
void ib_qp_init(IbQp *qp, IbHca *hca, uint32_t number, IbService service,
                IbReply *replies);

/* Unlink it from the loop, its alarm and its groups.  Nothing completes. */
void ib_qp_destroy(IbQp *qp);
/* NULL if this item of the loop is no QP's */
IbQp *ib_qp_of_work(IbWork *work);

/* What a state permits */
enum {
    IB_MAY_POST_RECEIVE = 1 << 0,
    IB_MAY_RECEIVE      = 1 << 1,
    IB_MAY_FINISH_SEND  = 1 << 2,
    IB_MAY_START_SEND   = 1 << 3,
};

/* False in the states that come before RTS; ERR counts as a later one. */
static inline bool ib_qp_has_been_rts(IbQpState state)
{
    return state != IB_QP_RESET && state != IB_QP_INIT && state != IB_QP_RTR;
}

bool ib_qp_may(const IbQp *qp, unsigned action);
bool ib_qp_may_move(const IbQp *qp, IbQpState to);
const char *ib_qp_state_name(IbQpState state);

/* NULL if @attr can be used; otherwise what is wrong with it */
const char *ib_qp_attr_error(const IbQp *qp, const IbQpAttr *attr);

/* The attributes, with the PSN that the next new packet will have */
IbQpAttr ib_qp_query(const IbQp *qp);

/* The caller has checked the move and the attributes. */
void ib_qp_modify(IbQp *qp, const IbQpAttr *attr);

/* There are new requests: look now, or after the time that a doorbell takes. */
void ib_qp_schedule(IbQp *qp);
void ib_qp_doorbell(IbQp *qp);

/* Enter ERR for a cause that no completion reports; now, or from the loop. */
void ib_qp_fail(IbQp *qp, IbWcStatus cause);
void ib_qp_fail_later(IbQp *qp, IbWcStatus cause);

/* False if a limit is reached.  Attaching twice is attaching once. */
bool ib_group_attach(IbQp *qp, const uint8_t *mgid, uint16_t mlid);
/* False if it was not attached */
bool ib_group_detach(IbQp *qp, const uint8_t *mgid, uint16_t mlid);
unsigned ib_group_count(const IbHca *hca);

/* Load the IbHca first, and each QP into one from ib_qp_init(). */
extern const VMStateDescription vmstate_ib_hca;
extern const VMStateDescription vmstate_ib_qp;

#endif
