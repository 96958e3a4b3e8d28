/*
 * eHCA fuzzers: the shared memory of the cables on n0 and n1
 *
 * The two netdevs pass for the ends of a unix socket, so the cables exchange
 * real rings, in which an input then plays the peer that breaks the rules.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/fabric/link/internal.h"
#include "net/stream.h"
#include "fabric.h"
#include "machine.h"
#include "medium.h"
#include "rings.h"

#define ENDS 2

static Cable *cables[ENDS];
static uint64_t connection;
/* The descriptor that each end would receive, or 0 */
static int descriptors[ENDS];

static unsigned end_of(const NetClientState *nc)
{
    return nc->name[1] - '0';
}

static void keep_descriptor(unsigned end, int fd)
{
    if (descriptors[end]) {
        close(descriptors[end]);
    }
    descriptors[end] = fd;
}

WRAP(net_stream_unix_connection);
uint64_t __wrap_net_stream_unix_connection(NetClientState *nc)
{
    return end_of(nc) < ENDS ? connection : 0;
}

WRAP(net_stream_attach_fd);
void __wrap_net_stream_attach_fd(NetClientState *nc, const int *fd)
{
    if (fd) {
        keep_descriptor(!end_of(nc), dup(*fd));
    }
}

WRAP(net_stream_take_fd);
int __wrap_net_stream_take_fd(NetClientState *nc)
{
    int fd = descriptors[end_of(nc)];

    descriptors[end_of(nc)] = 0;
    return fd ?: -1;
}

void rings_add_cable(unsigned netdev, IbRemote *r)
{
    if (netdev < ENDS) {
        cables[netdev] = container_of(r, Cable, remote);
    }
}

static void change_connection(bool passes_descriptors)
{
    static uint64_t count;

    connection = passes_descriptors ? ++count : 0;
    keep_descriptor(0, 0);
    keep_descriptor(1, 0);
    for (unsigned end = 0; end < ENDS; end++) {
        /* Any frame makes a cable look at its connection. */
        medium_deliver(end, (const uint8_t *)"", 0);
    }
}

void step_reconnect(Input *in)
{
    change_connection(!rarely(in));
    if (below(in, 2)) {
        /* The session goes on, as after a migration. */
        return;
    }
    for (unsigned end = 0; end < ENDS; end++) {
        ib_remote_restart(&cables[end]->remote);
    }
}

/* Move an empty ring on, to where its positions or its entries wrap. */
static void move_ring(IbRing *reader, IbRing *writer, uint32_t position)
{
    reader->head = reader->tail = writer->head = writer->tail = position;
    reader->memory->head = reader->memory->tail = position;
}

void rings_begin(Input *in)
{
    uint32_t position = ONE_OF(in, 0, RING_SIZE - RING_ALIGN, -RING_ALIGN);
    Input nothing = { };

    step_reconnect(&nothing);
    machine_wait(10 * SCALE_MS);
    for (unsigned end = 0; end < ENDS; end++) {
        CableShm *shm = &cables[end]->shm;

        g_assert(shm->reading && ring_is_empty(&shm->in));
        g_assert(cables[end]->remote.port->state == IB_PORT_ACTIVE);
        move_ring(&shm->in, &cables[!end]->shm.out, position);
    }
}

void rings_end(void)
{
    change_connection(false);
}

bool rings_deliver(unsigned netdev, const uint8_t *frame, size_t size)
{
    IbRing *ring = netdev < ENDS ? &cables[!netdev]->shm.out : NULL;
    uint8_t *place = ring && ring->memory ? ring_reserve(ring, size) : NULL;

    if (place) {
        memcpy(place, frame, size);
        ring_commit(ring, size);
        shm_drain(cables[netdev]);
    }
    return place;
}

void step_spoil_ring(Input *in)
{
    const IbRing *ring = &cables[below(in, ENDS)]->shm.in;
    RingMemory *memory = ring->memory;
    uint32_t distance = ONE_OF(in, RING_ALIGN, 1, -RING_ALIGN, 4096,
                               IB_REMOTE_FRAME_MAX + RING_ALIGN, -RING_SIZE,
                               RING_SIZE + RING_ALIGN, RING_ALIGN - RING_SIZE);
    RingEntry *entry;

    if (!memory) {
        return;
    }
    entry = (RingEntry *)(memory->entries + ring->tail % RING_SIZE);
    switch (below(in, 5)) {
    case 0:
        memory->head += distance;
        charge_steps(distance <= RING_SIZE ? distance / 1024 : 0);
        break;
    case 1:
        memory->tail += distance;
        break;
    case 2:
        memory->asleep = take(in, 1);
        break;
    case 3:
        entry->size = around(in, ONE_OF(in, 0, 56, IB_REMOTE_FRAME_MAX));
        break;
    default:
        edit(in, entry->frame, RING_ALIGN - sizeof(*entry));
    }
}

/* A signal on the socket, or the bottom half, which no main loop runs here */
void step_signal(Input *in)
{
    unsigned end = below(in, ENDS);
    const FrameHeader header = { cpu_to_be32(FRAME_MAGIC), IB_REMOTE_VERSION,
                                 ONE_OF(in, FRAME_WAKE, FRAME_RING, 0) };

    if (header.type) {
        medium_deliver(end, (const uint8_t *)&header, sizeof(header));
    } else {
        shm_drain(cables[end]);
    }
}
