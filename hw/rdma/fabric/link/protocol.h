/*
 * The frames of docs/specs/link-protocol.rst
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_LINK_PROTOCOL_H
#define HW_RDMA_FABRIC_LINK_PROTOCOL_H

#include "hw/rdma/fabric/remote.h"

#define FRAME_MAGIC     0x49424c4b      /* "IBLK" */

/* The data window of a link whose ends both have FEATURE_SHARED_MEMORY */
#define SHARED_WINDOW   192

enum { FRAME_HELLO = 1, FRAME_DATA = 2, FRAME_RING = 3, FRAME_WAKE = 4 };
enum { FLAG_ANSWER = 1 };
enum { FEATURE_CRCS = 1, FEATURE_SHARED_MEMORY = 2 };
enum { RECORD_PACKET = 1, RECORD_HOLDS = 2 };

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

typedef struct QEMU_PACKED FrameRecord {
    uint16_t type;
    uint16_t size;
    uint8_t body[];
} FrameRecord;

QEMU_BUILD_BUG_ON(sizeof(HelloFrame) != 36 || sizeof(DataFrame) != 32);

#endif
