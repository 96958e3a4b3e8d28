/*
 * One end of a cable to another process, as docs/specs/link-protocol.rst has it
 *
 * This is the protocol alone.  Its owner moves the frames and keeps the time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_REMOTE_H
#define HW_RDMA_FABRIC_REMOTE_H

#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/ib/core/port.h"
#include "hw/rdma/ib/core/wire.h"

#define IB_REMOTE_VERSION       1
/* Linux writes this much to a unix stream socket whole or not at all. */
#define IB_REMOTE_FRAME_MAX     32768
#define IB_REMOTE_TICKS_PER_S   10
#define IB_REMOTE_HOLDS         64

/* The values index arrays in frames. */
enum { IB_LANE_SMP = 0, IB_LANE_DATA = 1, IB_LANE_COUNT };

typedef enum IbFrameResult {
    IB_FRAME_SENT,
    IB_FRAME_PENDING,       /* keep the frame until ib_remote_sent() */
    IB_FRAME_REFUSED,       /* there is nobody at the other end */
} IbFrameResult;

typedef struct IbRemote IbRemote;

typedef struct IbRemoteConfig {
    const char *name;       /* for messages */
    IbFrameResult (*send)(IbRemote *r, const uint8_t *frame, size_t size);
    /*
     * Optional: a place in the medium in which to build the next frame, or NULL
     * if there is none now; and sending the frame that has been built there.
     */
    uint8_t *(*reserve)(IbRemote *r, size_t size);
    void (*commit)(IbRemote *r, size_t size);
    bool shares_memory;     /* announce that feature, from the next session */
    uint32_t session;       /* the first session number, ideally random */
    uint16_t window;        /* data packets that the medium can hold for us */
    bool crcs;              /* have the peer send CRCs, and check them */
    uint32_t timeout;       /* seconds of silence that end the link, or 0 */
} IbRemoteConfig;

/* The parameters in an end's hello.  They do not change within a session. */
typedef struct IbLinkParams {
    uint32_t session;       /* 0 if unknown */
    uint64_t guid;
    uint8_t port;
    uint8_t phys_state;
    uint8_t widths;
    uint8_t speeds;
    uint8_t mtu;
    bool crcs;
    bool shares_memory;     /* not saved: it belongs to the connection */
    uint16_t windows[IB_LANE_COUNT];
} IbLinkParams;

/* Packets are numbered from 0 in each session, and the numbers wrap. */
typedef struct IbLane {
    uint32_t sent;
    uint32_t limit;         /* the first number that we may not send */
    uint32_t received;
    uint32_t granted;       /* the limit that the peer was last told */
    GQueue queue;           /* packets that wait to be sent */
} IbLane;

typedef struct IbRemoteCounters {
    uint64_t frames_sent;
    uint64_t frames_received;
    uint64_t junk_frames;
    uint64_t stale_frames;
    uint64_t bad_packets;
    uint64_t lost_packets;
} IbRemoteCounters;

struct IbRemote {
    IbRemoteConfig config;
    IbPort *port;
    IbLinkOps link_ops;
    IbWork flush;
    IbWork drain;

    bool up;
    IbLinkParams own;
    IbLinkParams peer;
    uint8_t peer_version;   /* 0 if unknown */
    uint32_t silent_ticks;  /* ticks since the peer was last heard */
    bool hello_due;
    bool data_frame_due;
    bool wants_answer;

    IbLane lanes[IB_LANE_COUNT];
    unsigned multicast_queued;

    /* The destinations for which the peer has no room */
    uint8_t hold_count;
    uint16_t holds[IB_REMOTE_HOLDS];

    /*
     * Received packets whose destination has no room, in a queue for each LID
     */
    GQueue flows;
    unsigned backlog;

    IbRemoteCounters counters;

    bool frame_pending;
    uint8_t frame[IB_REMOTE_FRAME_MAX];
    uint8_t copy[IB_WIRE_MAX];      /* of a packet in a shared frame */
};

/* Requires that @port has neither a peer nor link operations. */
void ib_remote_init(IbRemote *r, IbPort *port, const IbRemoteConfig *config);
void ib_remote_destroy(IbRemote *r);

/* Handle a frame from the peer, which is untrusted.  Runs the loop. */
void ib_remote_receive(IbRemote *r, const uint8_t *frame, size_t size);

/* The same, for a frame that the peer can change while it is being read */
void ib_remote_receive_shared(IbRemote *r, const uint8_t *frame, size_t size);

/* Report that the pending frame was sent or discarded. */
void ib_remote_sent(IbRemote *r);

/* The medium has lost its peer, or has a new one: start a new session. */
void ib_remote_restart(IbRemote *r);

/* Call this IB_REMOTE_TICKS_PER_S times a second. */
void ib_remote_tick(IbRemote *r);

extern const VMStateDescription vmstate_ib_remote;

#endif
