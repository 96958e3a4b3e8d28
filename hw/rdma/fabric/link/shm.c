/*
 * Moving the frames of a cable through shared memory
 *
 * Over a unix socket, each end offers the other a ring to write to.  Once an
 * end has begun to use its peer's ring, it sends only wake-ups on the socket.
 * The socket still tells whether the peer lives.  Like the frames in a socket,
 * those in a ring are on the wire, and no part of a snapshot.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "net/net.h"
#include "net/stream.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "system/replay.h"
#include "system/runstate.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

/* A writer wakes its peer after this much, so that both ends work at once. */
#define WAKE_BYTES      (32 * KiB)

/* The frames that are read before the run loop answers them */
#define BATCH_FRAMES    16
/* The batches that are read before returning to QEMU's main loop */
#define DRAIN_BATCHES   16

static Cable *shm_cable(CableShm *shm)
{
    return container_of(shm, Cable, shm);
}

/*
 * Write a bare header to the socket, now or not at all.  A socket that is too
 * full for a wake-up still holds earlier ones, so the peer wakes anyway.
 */
static bool shm_signal(Cable *c, uint8_t type)
{
    const FrameHeader header = {
        .magic = cpu_to_be32(FRAME_MAGIC),
        .version = IB_REMOTE_VERSION,
        .type = type,
    };
    ssize_t result = qemu_send_packet(c->nc, (const uint8_t *)&header,
                                      sizeof(header));

    if (!result) {
        qemu_purge_queued_packets(c->nc);
    }
    return result > 0;
}

static void shm_wake_peer(IbWork *work)
{
    CableShm *shm = container_of(work, CableShm, wake);

    shm->unannounced = 0;
    if (cable_is_connected(shm_cable(shm)) && ring_claim_wakeup(&shm->out)) {
        shm_signal(shm_cable(shm), FRAME_WAKE);
    }
}

uint8_t *shm_reserve(IbRemote *r, size_t size)
{
    Cable *c = container_of(r, Cable, remote);

    return c->shm.writing && cable_is_connected(c) ?
           ring_reserve(&c->shm.out, size) : NULL;
}

void shm_commit(IbRemote *r, size_t size)
{
    CableShm *shm = &container_of(r, Cable, remote)->shm;

    ring_commit(&shm->out, size);
    shm->unannounced += size;
    if (shm->unannounced >= WAKE_BYTES) {
        shm_wake_peer(&shm->wake);
    } else {
        ib_work_defer(&shm->wake);
    }
}

bool shm_send(Cable *c, size_t size)
{
    uint8_t *place = shm_reserve(&c->remote, size);

    c->shm.waiting = place ? 0 : size;
    if (place) {
        memcpy(place, c->remote.frame, size);
        shm_commit(&c->remote, size);
    }
    return place;
}

/* Returns false if the ring has become empty. */
static bool shm_read_batch(Cable *c)
{
    for (unsigned i = 0; i < BATCH_FRAMES; i++) {
        size_t size;
        const uint8_t *frame = ring_peek(&c->shm.in, &size);

        if (!frame) {
            return false;
        }
        /* A netdev that set_link has muted drops what arrives. */
        if (cable_is_connected(c)) {
            ib_remote_receive_shared(&c->remote, frame, size);
        }
        ring_release(&c->shm.in);
    }
    return true;
}

void shm_drain(void *opaque)
{
    Cable *c = opaque;
    CableShm *shm = &c->shm;

    if (!shm->reading || !runstate_is_running()) {
        return;
    }
    for (unsigned i = 0; i < DRAIN_BATCHES; i++) {
        bool more;

        ib_loop_enter();
        if (shm->waiting && shm_send(c, shm->waiting)) {
            ib_remote_sent(&c->remote);
        }
        more = shm_read_batch(c);
        ib_loop_leave();
        if (!more && ring_sleep(&shm->in)) {
            return;
        }
    }
    qemu_bh_schedule(shm->drain);
}

static void shm_run_state_changed(void *opaque, bool running, RunState state)
{
    Cable *c = opaque;

    if (running && c->shm.reading) {
        qemu_bh_schedule(c->shm.drain);
    }
}

static void shm_report(Cable *c, Error *err)
{
    warn_reportf_err(err, "InfiniBand link on netdev '%s' cannot use shared "
                     "memory, and stays on its socket: ",
                     c->remote.config.name);
}

static void shm_offer(Cable *c)
{
    Error *err = NULL;
    int fd = ring_create(&c->shm.in, &err);

    if (fd < 0) {
        c->shm.offered = true;
        shm_report(c, err);
        return;
    }
    net_stream_attach_fd(c->nc->peer, &fd);
    c->shm.offered = shm_signal(c, FRAME_RING);
    net_stream_attach_fd(c->nc->peer, NULL);
    close(fd);
    trace_ib_remote_shm_offer(c->remote.config.name, c->shm.offered);
    if (!c->shm.offered) {
        /* Or else each frame of a peer that does not read would cost a ring. */
        c->shm.offer_failed = true;
        ring_unmap(&c->shm.in);
    }
}

/* A relay, such as ssh, passes the frame on without its descriptor. */
static void shm_take_offer(Cable *c)
{
    int fd = net_stream_take_fd(c->nc->peer);
    Error *err = NULL;

    c->shm.got_offer = true;
    if (fd < 0) {
        return;
    }
    if (!ring_map(&c->shm.out, fd, &err)) {
        shm_report(c, err);
    }
    close(fd);
}

void shm_negotiate(Cable *c)
{
    CableShm *shm = &c->shm;

    /* These signals must not cut into a frame that waits for the socket. */
    if (!c->remote.config.shares_memory || c->waiting ||
        !cable_is_connected(c)) {
        return;
    }
    if (!shm->offered && !shm->offer_failed && c->remote.own.shares_memory &&
        c->remote.peer.shares_memory) {
        shm_offer(c);
    }
    if (shm->out.memory && !shm->writing && shm_signal(c, FRAME_WAKE)) {
        shm->writing = true;
        trace_ib_remote_shm(c->remote.config.name);
    }
}

bool shm_receive(Cable *c, const uint8_t *frame, size_t size)
{
    const FrameHeader *header = (const FrameHeader *)frame;
    CableShm *shm = &c->shm;

    if (!c->remote.config.shares_memory || size < sizeof(*header) ||
        be32_to_cpu(header->magic) != FRAME_MAGIC ||
        header->version != IB_REMOTE_VERSION) {
        return false;
    }
    if (header->type == FRAME_WAKE && shm->in.memory) {
        shm->reading = true;
        return true;
    }
    if (header->type == FRAME_RING && !shm->got_offer) {
        shm_take_offer(c);
        return true;
    }
    return false;
}

/* Make up for a wake-up that a muted netdev or a stopped machine has lost. */
void shm_tick(Cable *c)
{
    CableShm *shm = &c->shm;

    shm->offer_failed = false;
    shm_negotiate(c);
    if (shm->waiting && shm_send(c, shm->waiting)) {
        ib_remote_sent(&c->remote);
    }
    if (shm->in.memory && !ring_sleep(&shm->in) && shm->reading) {
        qemu_bh_schedule(shm->drain);
    }
}

/* Filters and a replay's log see only what crosses the netdev. */
static bool shm_is_allowed(const Cable *c)
{
    return c->shm.enabled && replay_mode == REPLAY_MODE_NONE &&
           QTAILQ_EMPTY(&c->nc->peer->filters);
}

void shm_follow_connection(Cable *c)
{
    CableShm *shm = &c->shm;
    uint64_t connection = net_stream_unix_connection(c->nc->peer);

    if (connection == shm->connection) {
        return;
    }
    ib_work_cancel(&shm->wake);
    ring_unmap(&shm->in);
    ring_unmap(&shm->out);
    if (shm->waiting) {
        ib_remote_sent(&c->remote);
    }
    shm->waiting = shm->unannounced = 0;
    shm->offered = shm->offer_failed = shm->got_offer = false;
    shm->reading = shm->writing = false;
    shm->connection = connection;
    c->remote.config.shares_memory = connection && shm_is_allowed(c);
}

void shm_init(Cable *c, bool enabled)
{
    c->shm.enabled = enabled;
    c->shm.drain = qemu_bh_new_guarded(shm_drain, c,
                                       &c->owner->mem_reentrancy_guard);
    ib_work_init(&c->shm.wake, shm_wake_peer);
    qemu_add_vm_change_state_handler(shm_run_state_changed, c);
    poll_add_cable(c);
}
