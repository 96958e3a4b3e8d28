/*
 * The frames of a cable to another process, and what its files share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_LINK_REMOTE_INTERNAL_H
#define HW_RDMA_FABRIC_LINK_REMOTE_INTERNAL_H

#include "hw/rdma/fabric/remote.h"

#define FRAME_MAGIC     0x49424c4b      /* "IBLK" */

enum { FRAME_HELLO = 1, FRAME_DATA };
enum { FLAG_ANSWER = 1 };
enum { FEATURE_CRCS = 1 };
enum { RECORD_PACKET = 1, RECORD_HOLDS };

/* All numbers are big-endian. */
typedef struct QEMU_PACKED FrameHeader {
    uint32_t magic;
    uint8_t version;
    uint8_t type;
    uint16_t flags;
    uint32_t session;
    uint32_t echo;
} FrameHeader;

typedef struct QEMU_PACKED HelloFrame {
    FrameHeader header;
    uint64_t guid;
    uint8_t port;
    uint8_t phys_state;
    uint8_t widths;
    uint8_t speeds;
    uint8_t mtu;
    uint8_t reserved;
    uint16_t features;
    uint16_t windows[IB_LANE_COUNT];
} HelloFrame;

/* Records follow. */
typedef struct QEMU_PACKED DataFrame {
    FrameHeader header;
    struct QEMU_PACKED {
        uint32_t first;
        uint32_t limit;
    } lanes[IB_LANE_COUNT];
} DataFrame;

typedef struct QEMU_PACKED Record {
    uint16_t type;
    uint16_t size;
    uint8_t body[];
} Record;

QEMU_BUILD_BUG_ON(sizeof(HelloFrame) != 36 || sizeof(DataFrame) != 32);

/* The caps on the queues, in packets */
#define SMP_QUEUE_MAX   64
#define DATA_QUEUE_MAX  2048
#define BACKLOG_MAX     2048

/* A flattened packet in a queue */
typedef struct Parcel {
    uint16_t dlid;
    uint16_t size;
    uint8_t bytes[];
} Parcel;

typedef struct Flow {
    uint16_t dlid;
    GQueue parcels;
} Flow;

static inline unsigned lane_of_vl(uint8_t vl)
{
    return vl == IB_VL_MANAGEMENT ? IB_LANE_SMP : IB_LANE_DATA;
}

/* remote.c */
bool remote_offer_valid(const IbOffer *offer);

/* remote-queue.c; the two that add a packet fail if the queue is full. */
void remote_queues_init(IbRemote *r);
void remote_queues_clear(IbRemote *r);
bool remote_enqueue(IbRemote *r, const IbPacket *pkt);
Parcel *remote_dequeue(IbRemote *r, unsigned lane);
bool remote_has_room(IbRemote *r, uint16_t dlid);
bool remote_hold(IbRemote *r, const IbPacket *pkt);
void remote_pass_on(IbRemote *r, const IbPacket *pkt);

/* remote-data.c */
typedef enum Verdict {
    DATA_TAKEN,
    DATA_JUNK,
    DATA_STALE,
    DATA_OUT_OF_STEP,       /* the counts cannot be those of this session */
} Verdict;

bool remote_data_due(const IbRemote *r);
/* All of r->frame but its header; returns the size. */
size_t remote_write_data(IbRemote *r);
Verdict remote_read_data(IbRemote *r, const uint8_t *frame, size_t size);

#endif
