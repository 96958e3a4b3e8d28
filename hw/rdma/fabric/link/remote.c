/*
 * A cable to another process: sessions, training, and the flow of frames
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/host-utils.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

#define SMP_WINDOW  8

static void remote_schedule_hello(IbRemote *r, bool wants_answer)
{
    r->hello_due = true;
    r->wants_answer |= wants_answer;
    ib_work_defer(&r->flush);
}

/* Take the link down, and start a session with the port's current settings. */
static void remote_new_session(IbRemote *r, const char *why)
{
    IbPort *port = r->port;

    if (r->up) {
        trace_ib_remote_down(r->config.name, why);
    }
    r->up = false;
    remote_queues_clear(r);
    ib_port_lose_link(port);
    r->peer = (IbLinkParams) { };
    r->silent_ticks = 0;
    r->own = (IbLinkParams) {
        .session = r->own.session + 1 ?: 1,
        .guid = port->node->guid,
        .port = port->number,
        .phys_state = port->plugged ? port->phys_state : IB_PHYS_DISABLED,
        .widths = port->width_enabled,
        .speeds = port->speed_enabled,
        .mtu = port->node->mtu_cap,
        .crcs = r->config.crcs,
        .shares_memory = r->config.shares_memory,
        .windows = {
            [IB_LANE_SMP] = SMP_WINDOW,
            [IB_LANE_DATA] = r->config.window,
        },
    };
}

static void remote_restart(IbRemote *r, const char *why)
{
    remote_new_session(r, why);
    remote_schedule_hello(r, true);
}

void ib_remote_restart(IbRemote *r)
{
    r->peer_version = 0;
    remote_restart(r, "connection changed");
}

/* Both ends train from the same two hellos, so they reach the same result. */
static void remote_train(IbRemote *r)
{
    IbLinkParams *own = &r->own, *peer = &r->peer;
    uint8_t widths = own->widths & peer->widths;
    uint8_t speeds = own->speeds & peer->speeds;

    if (!widths || !speeds || !ib_phys_can_link(own->phys_state,
                                                peer->phys_state)) {
        trace_ib_remote_no_link(r->config.name, widths, speeds, own->phys_state,
                                peer->phys_state);
        return;
    }
    if (own->shares_memory && peer->shares_memory) {
        own->windows[IB_LANE_DATA] = SHARED_WINDOW;
        peer->windows[IB_LANE_DATA] = SHARED_WINDOW;
    }
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        r->lanes[i] = (IbLane) {
            .limit = peer->windows[i],
            .granted = own->windows[i],
        };
    }
    r->up = true;
    trace_ib_remote_up(r->config.name, peer->guid, peer->port);
    r->port->mtu = MIN(own->mtu, peer->mtu);
    ib_port_gain_link(r->port, widths, speeds);
}

static size_t remote_write_hello(IbRemote *r)
{
    const IbLinkParams *own = &r->own;

    *(HelloFrame *)r->frame = (HelloFrame) {
        .guid = cpu_to_be64(own->guid),
        .port = own->port,
        .phys_state = own->phys_state,
        .widths = own->widths,
        .speeds = own->speeds,
        .mtu = own->mtu,
        .features = cpu_to_be16(
            (own->crcs ? FEATURE_CRCS : 0) |
            (own->shares_memory ? FEATURE_SHARED_MEMORY : 0)),
        .windows = {
            [IB_LANE_SMP] = cpu_to_be16(own->windows[IB_LANE_SMP]),
            [IB_LANE_DATA] = cpu_to_be16(own->windows[IB_LANE_DATA]),
        },
    };
    remote_write_header(r, r->frame, FRAME_HELLO);
    r->hello_due = false;
    return sizeof(HelloFrame);
}

bool remote_params_valid(const IbLinkParams *params)
{
    return params->session &&
           (params->phys_state == IB_PHYS_SLEEP ||
            params->phys_state == IB_PHYS_POLLING ||
            params->phys_state == IB_PHYS_DISABLED) &&
           params->mtu >= IB_MTU_256 && params->mtu <= IB_MTU_4096 &&
           params->windows[IB_LANE_SMP] && params->windows[IB_LANE_DATA];
}

static bool remote_read_hello(IbRemote *r, const HelloFrame *hello)
{
    const IbLinkParams params = {
        .session = be32_to_cpu(hello->header.session),
        .guid = be64_to_cpu(hello->guid),
        .port = hello->port,
        .phys_state = hello->phys_state,
        .widths = hello->widths,
        .speeds = hello->speeds,
        .mtu = hello->mtu,
        .crcs = be16_to_cpu(hello->features) & FEATURE_CRCS,
        .shares_memory = be16_to_cpu(hello->features) & FEATURE_SHARED_MEMORY,
        .windows = {
            [IB_LANE_SMP] = be16_to_cpu(hello->windows[IB_LANE_SMP]),
            [IB_LANE_DATA] = be16_to_cpu(hello->windows[IB_LANE_DATA]),
        },
    };
    uint32_t echo = be32_to_cpu(hello->header.echo);
    bool is_new_session = params.session != r->peer.session;

    if (!remote_params_valid(&params)) {
        return false;
    }
    if (r->up && (is_new_session || echo != r->own.session)) {
        /* After a snapshot, our next number may be one that the peer knows. */
        do {
            remote_new_session(r, "peer started a new session");
        } while (echo == r->own.session);
    }
    r->peer_version = IB_REMOTE_VERSION;
    r->silent_ticks = 0;
    if (is_new_session || echo != r->own.session ||
        (be16_to_cpu(hello->header.flags) & FLAG_ANSWER)) {
        remote_schedule_hello(r, false);
    }
    if (!r->up) {
        r->peer = params;
        if (echo == r->own.session) {
            remote_train(r);
        }
    }
    return true;
}

static void remote_read_other_version(IbRemote *r, uint8_t version)
{
    if (version != r->peer_version) {
        warn_report("InfiniBand link on netdev '%s': the peer speaks version "
                    "%u of the link protocol and this QEMU version %u, so the "
                    "link stays down", r->config.name, version,
                    IB_REMOTE_VERSION);
        r->peer_version = version;
        remote_restart(r, "peer has another version");
    }
}

static bool remote_receive_data(IbRemote *r, const Received *frame)
{
    const FrameHeader *header = &frame->header;

    if (!r->up || be32_to_cpu(header->session) != r->peer.session ||
        be32_to_cpu(header->echo) != r->own.session) {
        /* The peer may not know yet that its session is over. */
        r->counters.stale_frames++;
        remote_schedule_hello(r, !r->up);
        return true;
    }
    switch (remote_read_data(r, frame)) {
    case DATA_JUNK:
        return false;
    case DATA_BAD_CREDITS:
        remote_restart(r, "credits out of step");
        return false;
    case DATA_STALE:
        /* If the peer has gone back to a snapshot, our limits will tell it. */
        r->counters.stale_frames++;
        r->data_frame_due = true;
        break;
    case DATA_ACCEPTED:
        r->silent_ticks = 0;
        r->data_frame_due |= be16_to_cpu(header->flags) & FLAG_ANSWER;
        break;
    }
    ib_work_defer(&r->flush);
    return true;
}

static bool remote_read_frame(IbRemote *r, const Received *frame)
{
    const FrameHeader *header = &frame->header;
    size_t size = frame->size;

    if (size < offsetof(FrameHeader, flags) ||
        be32_to_cpu(header->magic) != FRAME_MAGIC) {
        return false;
    }
    if (header->version != IB_REMOTE_VERSION) {
        if (header->version && header->type == FRAME_HELLO) {
            remote_read_other_version(r, header->version);
        }
        return false;
    }
    switch (header->type) {
    case FRAME_HELLO:
        return size >= sizeof(HelloFrame) &&
               remote_read_hello(r, &frame->hello);
    case FRAME_DATA:
        return size >= sizeof(DataFrame) && remote_receive_data(r, frame);
    default:
        return false;
    }
}

static void remote_receive(IbRemote *r, const uint8_t *bytes, size_t size,
                           bool shared)
{
    Received frame = { .bytes = bytes, .size = size, .shared = shared };

    QEMU_BUILD_BUG_ON(sizeof(HelloFrame) < sizeof(DataFrame));
    if (size) {
        memcpy(&frame.hello, bytes, MIN(size, sizeof(frame.hello)));
        barrier();
    }
    ib_loop_enter();
    r->counters.frames_received++;
    if (!remote_read_frame(r, &frame)) {
        r->counters.junk_frames++;
        trace_ib_remote_junk(r->config.name, size);
    }
    ib_loop_leave();
}

void ib_remote_receive(IbRemote *r, const uint8_t *frame, size_t size)
{
    remote_receive(r, frame, size, false);
}

void ib_remote_receive_shared(IbRemote *r, const uint8_t *frame, size_t size)
{
    remote_receive(r, frame, size, true);
}

static void remote_send_frame(IbRemote *r)
{
    size_t size = r->hello_due ? remote_write_hello(r) : remote_write_data(r);
    IbFrameResult result = r->config.send(r, r->frame, size);

    r->frame_pending = result == IB_FRAME_PENDING;
    if (result != IB_FRAME_REFUSED) {
        r->counters.frames_sent++;
    } else if (r->peer.session) {
        remote_new_session(r, "peer is gone");
    }
}

/* Deferred until the loop is idle, so that a frame batches many packets. */
static void remote_flush(IbWork *work)
{
    IbRemote *r = container_of(work, IbRemote, flush);

    /* The port and the cable are loaded separately, so check them here. */
    if (r->up != (r->port->phys_state == IB_PHYS_LINK_UP)) {
        remote_restart(r, "saved port and link disagree");
    }
    while (!r->frame_pending &&
           (r->hello_due || (r->up && remote_data_due(r)))) {
        remote_send_frame(r);
    }
}

void ib_remote_sent(IbRemote *r)
{
    r->frame_pending = false;
    ib_work_defer(&r->flush);
}

void ib_remote_tick(IbRemote *r)
{
    uint32_t seconds;

    if (++r->silent_ticks % IB_REMOTE_TICKS_PER_S) {
        return;
    }
    seconds = r->silent_ticks / IB_REMOTE_TICKS_PER_S;
    if (!r->up) {
        remote_schedule_hello(r, true);
    } else if (r->config.timeout && seconds > r->config.timeout) {
        remote_restart(r, "peer is silent");
    } else if (r->config.timeout || is_power_of_2(seconds)) {
        /* Probe with backoff, so as not to fill a paused peer's socket. */
        r->data_frame_due = r->wants_answer = true;
        ib_work_defer(&r->flush);
    }
}

static void remote_transmit(IbLinkOps *link_ops, IbPort *from,
                            const IbPacket *pkt)
{
    IbRemote *r = container_of(link_ops, IbRemote, link_ops);

    if (!r->up) {
        ib_port_drop(from, pkt, IB_DROP_PORT_STATE);
    } else if (!remote_send_in_place(r, pkt) && !remote_enqueue(r, pkt)) {
        ib_port_drop(from, pkt, IB_DROP_QUEUE_FULL);
    }
    ib_work_defer(&r->flush);
}

static bool remote_ready(IbLinkOps *link_ops, IbPort *from, uint16_t dlid)
{
    return remote_has_room(container_of(link_ops, IbRemote, link_ops), dlid);
}

static void remote_retrain(IbLinkOps *link_ops)
{
    remote_restart(container_of(link_ops, IbRemote, link_ops),
                   "port went down");
}

void ib_remote_init(IbRemote *r, IbPort *port, const IbRemoteConfig *config)
{
    assert(!ib_port_is_cabled(port) && config->window &&
           config->window <= BACKLOG_MAX);
    memset(r, 0, sizeof(*r));
    r->config = *config;
    r->port = port;
    r->link_ops = (IbLinkOps){ .transmit = remote_transmit,
                               .ready = remote_ready,
                               .retrain = remote_retrain };
    r->own.session = config->session - 1;
    ib_work_init(&r->flush, remote_flush);
    remote_queues_init(r);
    ib_port_set_link_ops(port, &r->link_ops);
    ib_remote_restart(r);
}

void ib_remote_destroy(IbRemote *r)
{
    remote_new_session(r, "cable removed");
    ib_work_cancel(&r->flush);
    ib_port_set_link_ops(r->port, NULL);
}
