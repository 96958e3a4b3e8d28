/*
 * A ring of frames in memory that two processes share
 *
 * The reader creates the ring, and the writer maps it.  Each trusts only its
 * own IbRing: the other process can change any shared byte at any time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_LINK_RING_H
#define HW_RDMA_FABRIC_LINK_RING_H

#include "qemu/units.h"
#include "hw/rdma/fabric/remote.h"

#define RING_SIZE   (1 * MiB)
#define RING_ALIGN  64

/* The layout of docs/specs/link-protocol.rst, in the host's byte order */
typedef struct RingEntry {
    uint32_t size;
    uint32_t reserved;
    uint8_t frame[];
} RingEntry;

typedef struct RingMemory {
    uint32_t head;
    uint32_t tail QEMU_ALIGNED(128);
    uint32_t asleep QEMU_ALIGNED(128);
    uint8_t entries[RING_SIZE] QEMU_ALIGNED(4096);
    /* An entry is never split: one that starts near the end runs on here. */
    uint8_t overrun[IB_REMOTE_FRAME_MAX];
} RingMemory;

/* A writer's tail and a reader's head are the values that it saw last. */
typedef struct IbRing {
    RingMemory *memory;     /* NULL if there is no ring */
    uint32_t head;
    uint32_t tail;
    uint32_t next;          /* the reader's tail after ring_release() */
} IbRing;

/* Returns the descriptor to give to the writer, or -1. */
int ring_create(IbRing *ring, Error **errp);
/* Map the peer's ring, unless the peer could make an access to it fault. */
bool ring_map(IbRing *ring, int fd, Error **errp);
/* The mapping lasts until the current RCU read-side sections have ended. */
void ring_unmap(IbRing *ring);

/* The place for the next frame, or NULL if the ring is too full */
uint8_t *ring_reserve(IbRing *ring, size_t size);
void ring_commit(IbRing *ring, size_t size);
/* Whether the reader must be woken; true only once for each of its sleeps. */
bool ring_claim_wakeup(IbRing *ring);

/*
 * The oldest frame, or NULL if there is none.  It stays until ring_release().
 * If the head or an entry's size is out of range, everything up to the head
 * counts as one frame of 0 bytes.
 */
const uint8_t *ring_peek(IbRing *ring, size_t *size);
void ring_release(IbRing *ring);
/* Ask to be woken.  Returns false if a frame has come meanwhile. */
bool ring_sleep(IbRing *ring);
/* Withdraw that request, since the reader will look by itself. */
void ring_stay_awake(IbRing *ring);
bool ring_is_empty(IbRing *ring);

#endif
