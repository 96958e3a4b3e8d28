/*
 * What the files of a cable to another process share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_LINK_INTERNAL_H
#define HW_RDMA_FABRIC_LINK_INTERNAL_H

#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "hw/qdev-core.h"
#include "net/net.h"
#include "protocol.h"
#include "ring.h"

/* The caps on the queues, in packets */
#define SMP_QUEUE_MAX   64
#define DATA_QUEUE_MAX  2048
#define BACKLOG_MAX     2048
/* For SHARED_WINDOW: serves as many paused destinations as BACKLOG_MAX does */
#define SHARED_BACKLOG_MAX  5120

/* A flattened packet in a queue */
typedef struct QueuedPacket {
    uint16_t dlid;
    uint16_t size;
    uint8_t bytes[];
} QueuedPacket;

typedef struct Flow {
    uint16_t dlid;
    GQueue packets;
} Flow;

static inline unsigned lane_of_vl(uint8_t vl)
{
    return vl == IB_VL_MANAGEMENT ? IB_LANE_SMP : IB_LANE_DATA;
}

/* The CRCs are computed from the frame, which the peer must not change. */
static inline bool remote_can_build_in_place(IbRemote *r)
{
    return r->config.reserve && !r->peer.crcs && r->config.reserve(r, 0);
}

static inline bool remote_has_shared_window(const IbRemote *r)
{
    return r->own.windows[IB_LANE_DATA] == SHARED_WINDOW;
}

static inline unsigned remote_backlog_room(const IbRemote *r)
{
    return (remote_has_shared_window(r) ? SHARED_BACKLOG_MAX : BACKLOG_MAX) -
           r->backlog;
}

static inline void remote_write_header(IbRemote *r, uint8_t *frame,
                                       uint8_t type)
{
    *(FrameHeader *)frame = (FrameHeader) {
        .magic = cpu_to_be32(FRAME_MAGIC),
        .version = IB_REMOTE_VERSION,
        .type = type,
        .flags = cpu_to_be16(r->wants_answer ? FLAG_ANSWER : 0),
        .session = cpu_to_be32(r->own.session),
        .echo = cpu_to_be32(r->peer.session),
    };
    r->wants_answer = false;
}

/*
 * A frame from the peer.  If it is shared, the peer can change it at any time,
 * so no decision rests on bytes that are read twice.
 */
typedef struct Received {
    union {
        FrameHeader header;
        HelloFrame hello;
        DataFrame data;
    };
    const uint8_t *bytes;
    size_t size;
    bool shared;
} Received;

typedef enum DataResult {
    DATA_ACCEPTED,
    DATA_JUNK,
    DATA_STALE,
    DATA_BAD_CREDITS,       /* the counts cannot be those of this session */
} DataResult;

/* data.c */
bool remote_data_due(const IbRemote *r);
size_t remote_write_data(IbRemote *r);
bool remote_send_in_place(IbRemote *r, const IbPacket *pkt);
DataResult remote_read_data(IbRemote *r, const Received *frame);

/* remote.c */
bool remote_params_valid(const IbLinkParams *params);

/* queue.c: remote_enqueue() and remote_hold() fail if the queue is full. */
void remote_queues_init(IbRemote *r);
void remote_queues_clear(IbRemote *r);
bool remote_enqueue(IbRemote *r, const IbPacket *pkt);
QueuedPacket *remote_dequeue(IbRemote *r, unsigned lane);
bool remote_has_room(IbRemote *r, uint16_t dlid);
bool remote_hold(IbRemote *r, const IbPacket *pkt);
void remote_forward(IbRemote *r, const IbPacket *pkt);

#define TICK_NS         (NANOSECONDS_PER_SECOND / IB_REMOTE_TICKS_PER_S)

#define TYPE_IB_NETDEV "ib-netdev"

typedef struct CableShm {
    bool enabled;
    uint64_t connection;    /* net_stream_unix_connection() of the rings */
    IbRing in;
    IbRing out;
    bool offered;
    bool offer_failed;      /* since the last tick */
    bool got_offer;
    bool reading;           /* the peer has begun to use our ring */
    bool writing;           /* we have begun to use the peer's */
    size_t waiting;         /* the size of a frame that found no room, or 0 */
    size_t unannounced;     /* bytes written since the last shm_wake_peer() */
    IbWork wake;
    QEMUBH *drain;
} CableShm;

typedef struct Cable {
    DeviceState parent_obj;

    IbRemote remote;
    DeviceState *owner;
    NetClientState *nc;
    bool is_stream;
    bool started;           /* the netdev is known to have a socket */
    bool connected;
    QEMUTimer tick;

    size_t waiting;         /* the size of the pending frame, or 0 */
    bool written;           /* that frame is written, but not yet polled */
    QEMUTimer retry;
    int64_t retry_delay;

    CableShm shm;
} Cable;

DECLARE_INSTANCE_CHECKER(Cable, IB_NETDEV, TYPE_IB_NETDEV)

static inline int64_t cable_now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static inline void cable_arm_tick(Cable *c)
{
    /* Align the ticks of all cables, so that they wake QEMU only once. */
    timer_mod(&c->tick, QEMU_ALIGN_UP(cable_now() + 1, TICK_NS));
}

/*
 * A stream netdev has no callback for this.  A server that is not listening
 * yet, or has failed to, reports its link as up, and a frame would crash it.
 */
static inline bool cable_is_connected(const Cable *c)
{
    return c->started && !c->nc->link_down && !c->nc->peer->link_down;
}

/* shm.c */
void shm_init(Cable *c, bool enabled);
/* Drop the rings of an earlier connection.  The session may go on. */
void shm_follow_connection(Cable *c);
/* Offer a ring once both hellos allow it, and use the peer's once mapped. */
void shm_negotiate(Cable *c);
/* Returns false if a frame from the socket is not about the rings. */
bool shm_receive(Cable *c, const uint8_t *frame, size_t size);
/* Copy the remote's frame to the ring; false if the frame has to wait. */
bool shm_send(Cable *c, size_t size);
uint8_t *shm_reserve(IbRemote *r, size_t size);
void shm_commit(IbRemote *r, size_t size);
/* Receive the frames in the ring.  Call this outside the run loop. */
void shm_drain(void *cable);
void shm_tick(Cable *c);

/* poll.c: let the vCPUs' threads receive from the ring of @c. */
void poll_add_cable(Cable *c);

/* vmstate.c */
extern const VMStateDescription vmstate_cable;

#endif
