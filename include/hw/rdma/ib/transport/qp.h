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
    uint8_t max_rd_atomic;      /* per QP and direction; at least 1 */
    uint32_t max_in_flight;     /* per QP: sends fetched but not completed */
    uint32_t max_groups;
    uint32_t max_group_members;
    uint32_t max_attachments;
    bool big_endian_atomics;    /* else the word in memory is little-endian */
} IbHcaProfile;

/* Saved state holds these numbers, so they must not change. */
typedef enum IbQpState {
    IB_QP_RESET = 0,
    IB_QP_INIT = 1,
    IB_QP_RTR = 2,
    IB_QP_RTS = 3,
    IB_QP_SQD = 4,
    IB_QP_SQE = 5,
    IB_QP_ERR = 6,
    IB_QP_STATE_COUNT,
} IbQpState;

/* Saved state holds these numbers, so they must not change. */
typedef enum IbMigration {
    IB_MIGRATED = 0,
    IB_REARM = 1,
    IB_ARMED = 2,
} IbMigration;

typedef enum IbEvent {
    IB_EVENT_ESTABLISHED,
    IB_EVENT_DRAINED,
    IB_EVENT_MIGRATED,
    IB_EVENT_MIGRATION_REFUSED,
} IbEvent;

typedef enum IbQueue {
    IB_NO_QUEUE,
    IB_SEND_QUEUE,
    IB_RECEIVE_QUEUE,
} IbQueue;

typedef struct IbPath {
    IbAddress address;      /* its source GID follows from sgid_index */
    uint8_t port;
    uint8_t pkey_index;
    uint8_t sgid_index;
    uint8_t static_rate;    /* the inter-packet delay, in packet times */
    uint8_t timeout;
    uint8_t retry_count;
    uint8_t rnr_retry;
} IbPath;

typedef struct IbQpAttr {
    uint8_t state;
    uint8_t enabled;        /* if 0, the QP neither sends nor receives */
    uint8_t mtu;
    uint8_t min_rnr_timer;
    uint8_t max_dest_rd_atomic;
    uint8_t max_rd_atomic;
    uint8_t migration;
    uint32_t qkey;
    uint32_t dest_qp;
    uint32_t send_psn;      /* the initial PSN; see ib_qp_query() */
    uint32_t receive_psn;   /* the PSN that is expected next */
    IbPath path;
    IbPath alternate;
} IbQpAttr;

typedef struct IbRequester {
    QTAILQ_HEAD(, IbWorkRequest) requests; /* fetched, not completed */
    uint32_t count;
    uint32_t reads;         /* reads and atomics sent and not completed */
    IbWorkRequest *current; /* the request that has send_psn, if any */
    bool draining;

    uint64_t acked_psn;     /* the oldest PSN that is not acknowledged */
    uint64_t asked_psn;     /* one past the last PSN that asked for an ACK */
    uint64_t send_psn;      /* the PSN to send next */
    uint64_t new_psn;       /* the lowest PSN that has never been sent */

    uint8_t retries;        /* both count from the last progress */
    uint8_t rnr_retries;
    bool recovering;        /* a resend from acked_psn is under way */
    bool rnr_wait;
    int64_t deadline;       /* of the RNR wait or the ACK timer; 0 for none */
} IbRequester;

/* The answer to a read or an atomic */
typedef struct IbReply {
    IbSge source;
    uint64_t original;
    uint32_t psn;
    uint32_t msn;
    uint32_t packets;       /* 0 if this entry is unused */
    uint32_t first;         /* packets first to end - 1 are asked for */
    uint32_t next;
    uint32_t end;
    bool atomic;
    bool owed;              /* its last packet has never been sent */
    bool ack_before;        /* the PSN before it is to be acknowledged again */
} IbReply;

typedef struct IbResponder {
    IbWorkRequest *receive; /* fetched, not completed */
    bool established;
    bool migration_refused; /* reported since the QP was last modified */

    uint32_t message;       /* IB_IS_SEND or IB_IS_WRITE while one arrives */
    uint32_t offset;
    IbSge target;           /* the memory that an RDMA write goes to */
    uint32_t msn;

    bool ack_due;
    bool nak_sent;          /* a NAK was queued for the expected PSN */
    uint8_t syndrome;
    uint8_t failure;        /* the QP's status once its NAK has left */
} IbResponder;

typedef struct IbHca IbHca;

typedef struct IbQp {
    /* Set by the adapter */
    IbHca *hca;
    IbReply *replies;       /* the responder's, oldest first */
    uint32_t number;
    uint8_t reply_count;
    uint8_t service;
    bool is_gsi;            /* the QP acts as QP1 of its port */
    bool shares_receives;

    IbQpAttr attr;
    uint8_t pending_error;  /* the cause given to ib_qp_fail_later() */
    int64_t next_packet;    /* the end of its inter-packet delay, or 0 */
    IbRequester requester;
    IbResponder responder;
    IbWork work;
} IbQp;

/*
 * What the transport needs from an adapter.  None of these functions may call
 * back into the transport, except for ib_qp_fail_later().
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
     * Check the key, and set @piece to the start of @sge in host memory.  The
     * piece is as long as is contiguous there, and reaches at least the next 4K
     * boundary or the end of @sge.
     */
    bool (*map)(IbQp *qp, const IbSge *sge, IbAccess access,
                struct iovec *piece);

    /* Check the key, and copy @data to @sge. */
    bool (*write)(IbQp *qp, const IbSge *sge, IbAccess access,
                  const void *data);

    /* Bind a window to the request's one SGE; false if that is refused */
    bool (*bind)(IbQp *qp, const IbWorkRequest *req);

    /* Complete a request, even an unsignalled one; in order for each queue. */
    void (*complete)(IbQp *qp, const IbCompletion *done);

    void (*event)(IbQp *qp, IbEvent event);

    /*
     * The QP has entered SQE or ERR.  If ib_qp_modify() moved it, @cause is
     * IB_WC_FLUSHED.  A completion on @failed_queue has reported the cause.
     */
    void (*failed)(IbQp *qp, IbWcStatus cause, IbQueue failed_queue);

    /*
     * Optional: whether the oldest request of @queue is to be flushed as the QP
     * enters ERR for @cause, even without IbHca.flush_all.
     */
    bool (*flushes_oldest)(IbQp *qp, IbQueue queue, IbWcStatus cause);

    /* Optional: the QP runs in ERR, where the adapter may schedule it too. */
    void (*run_in_error)(IbQp *qp);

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
    /* In ERR, complete every request as flushed. */
    bool flush_all;

    uint32_t member_count;
    IbMember *members;      /* the QPs' attachments to multicast groups */
};

void ib_hca_init(IbHca *hca, const IbNodeInfo *info,
                 const IbHcaProfile *profile, const IbHcaOps *ops);
/* Forget the groups and the delayed packets; the ports stay up. */
void ib_hca_reset(IbHca *hca);
void ib_hca_destroy(IbHca *hca);

/*
 * The caller has zeroed @qp, which starts in RESET.  @replies has room for the
 * profile's max_rd_atomic entries, and must last as long as @qp.
 */
void ib_qp_init(IbQp *qp, IbHca *hca, uint32_t number, IbService service,
                IbReply *replies);

/* Take @qp out of the run loop and its groups.  No request is completed. */
void ib_qp_destroy(IbQp *qp);
/* The QP that @work belongs to; NULL if it is some other item of the loop */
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

/* The caller has checked ib_qp_may_move() and ib_qp_attr_error(). */
void ib_qp_modify(IbQp *qp, const IbQpAttr *attr);

/*
 * The QP has new requests. ib_qp_schedule() runs it at once; ib_qp_doorbell()
 * first adds the latency of a timed node.
 */
void ib_qp_schedule(IbQp *qp);
void ib_qp_doorbell(IbQp *qp);

/* Enter ERR for a cause that no completion reports; now, or from the loop. */
void ib_qp_fail(IbQp *qp, IbWcStatus cause);
void ib_qp_fail_later(IbQp *qp, IbWcStatus cause);

/* False if a limit is reached.  Attaching twice is attaching once. */
bool ib_group_attach(IbQp *qp, const uint8_t *mgid, uint16_t mlid);
/* False if the QP was not attached */
bool ib_group_detach(IbQp *qp, const uint8_t *mgid, uint16_t mlid);
unsigned ib_group_count(const IbHca *hca);

/* Load the IbHca first, and each QP into one from ib_qp_init(). */
extern const VMStateDescription vmstate_ib_hca;
extern const VMStateDescription vmstate_ib_qp;

#endif
