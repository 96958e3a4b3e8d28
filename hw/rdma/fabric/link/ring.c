/*
 * A ring of frames in memory that two processes share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <linux/magic.h>
#include <sys/vfs.h>
#include "qapi/error.h"
#include "qemu/atomic.h"
#include "qemu/memfd.h"
#include "qemu/rcu.h"
#include "ring.h"

QEMU_BUILD_BUG_ON(sizeof(RingEntry) > RING_ALIGN ||
                  sizeof(RingMemory) != 4096 + RING_SIZE + IB_REMOTE_FRAME_MAX);

static uint32_t ring_entry_size(uint32_t frame_size)
{
    return ROUND_UP(sizeof(RingEntry) + frame_size, RING_ALIGN);
}

static RingEntry *ring_entry_at(const IbRing *ring, uint32_t position)
{
    return (RingEntry *)((uint8_t *)ring->memory +
                         offsetof(RingMemory, entries) + position % RING_SIZE);
}

/*
 * An access raises SIGBUS beyond the end of a file, and in a hugetlbfs file
 * for which the host has no page left.
 */
static bool ring_file_is_safe(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs filesystem;
    struct stat file;

    return seals >= 0 && (seals & F_SEAL_SHRINK) &&
           !fstatfs(fd, &filesystem) && filesystem.f_type == TMPFS_MAGIC &&
           !fstat(fd, &file) && file.st_size == sizeof(RingMemory);
}

bool ring_map(IbRing *ring, int fd, Error **errp)
{
    void *memory;

    if (!ring_file_is_safe(fd)) {
        error_setg(errp, "the ring is not a memfd of %zu bytes that is sealed "
                   "against shrinking", sizeof(RingMemory));
        return false;
    }
    memory = mmap(NULL, sizeof(RingMemory), PROT_READ | PROT_WRITE, MAP_SHARED,
                  fd, 0);
    if (memory == MAP_FAILED) {
        error_setg_errno(errp, errno, "cannot map the ring");
        return false;
    }
    *ring = (IbRing) { .memory = memory };
    return true;
}

int ring_create(IbRing *ring, Error **errp)
{
    int fd = qemu_memfd_create("ib-link", sizeof(RingMemory), false, 0,
                               F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL, errp);

    if (fd >= 0 && !ring_map(ring, fd, errp)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* A vCPU may be polling the ring without the BQL; see poll.c. */
typedef struct OldRing {
    struct rcu_head rcu;
    RingMemory *memory;
} OldRing;

static void ring_free_old(OldRing *old)
{
    munmap(old->memory, sizeof(RingMemory));
    g_free(old);
}

void ring_unmap(IbRing *ring)
{
    if (ring->memory) {
        OldRing *old = g_new(OldRing, 1);

        old->memory = ring->memory;
        call_rcu(old, ring_free_old, rcu);
    }
    *ring = (IbRing) { };
}

static bool ring_has_room(const IbRing *ring, size_t size)
{
    return ring->head - ring->tail <= RING_SIZE - ring_entry_size(size);
}

uint8_t *ring_reserve(IbRing *ring, size_t size)
{
    assert(size <= IB_REMOTE_FRAME_MAX);
    if (!ring_has_room(ring, size)) {
        ring->tail = qatomic_load_acquire(&ring->memory->tail);
        if (!ring_has_room(ring, size)) {
            return NULL;
        }
    }
    return ring_entry_at(ring, ring->head)->frame;
}

void ring_commit(IbRing *ring, size_t size)
{
    *ring_entry_at(ring, ring->head) = (RingEntry) { .size = size };
    ring->head += ring_entry_size(size);
    qatomic_store_release(&ring->memory->head, ring->head);
}

bool ring_claim_wakeup(IbRing *ring)
{
    /* Pairs with ring_sleep(): one of the two sees the other's store. */
    smp_mb();
    return qatomic_read(&ring->memory->asleep) &&
           qatomic_xchg(&ring->memory->asleep, 0);
}

bool ring_is_empty(IbRing *ring)
{
    if (ring->head == ring->tail) {
        ring->head = ROUND_DOWN(qatomic_load_acquire(&ring->memory->head),
                                RING_ALIGN);
    }
    return ring->head == ring->tail;
}

const uint8_t *ring_peek(IbRing *ring, size_t *size)
{
    const RingEntry *entry = ring_entry_at(ring, ring->tail);
    uint32_t used, claimed;

    if (ring_is_empty(ring)) {
        return NULL;
    }
    used = ring->head - ring->tail;
    claimed = qatomic_read(&entry->size);
    if (used > RING_SIZE || claimed > IB_REMOTE_FRAME_MAX ||
        ring_entry_size(claimed) > used) {
        *size = 0;
        ring->next = ring->head;
    } else {
        *size = claimed;
        ring->next = ring->tail + ring_entry_size(claimed);
    }
    return entry->frame;
}

void ring_release(IbRing *ring)
{
    ring->tail = ring->next;
    qatomic_store_release(&ring->memory->tail, ring->tail);
}

bool ring_sleep(IbRing *ring)
{
    qatomic_set_mb(&ring->memory->asleep, 1);
    return ring_is_empty(ring);
}

void ring_stay_awake(IbRing *ring)
{
    qatomic_set(&ring->memory->asleep, 0);
}
