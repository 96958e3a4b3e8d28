/*
 * A cable to another process: its saved state
 *
 * The session goes on after a load.  If the peer has moved on meanwhile, the
 * first frames show that, and the link trains again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/core/wire.h"
#include "hw/rdma/ib/vmstate.h"
#include "internal.h"

static const VMStateDescription vmstate_remote_packet = {
    .name = "ib-remote-packet",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_BYTES(bytes, QueuedPacket, size, IB_WIRE_MAX),
        VMSTATE_END_OF_LIST()
    },
};

static void remote_packet_save(void *queued, void *list)
{
    ib_list_put(list, queued);
}

static void remote_outbound_save(IbListStream *list, void *opaque)
{
    IbRemote *r = opaque;

    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        g_queue_foreach(&r->lanes[i].queue, remote_packet_save, list);
    }
}

static void remote_inbound_save(IbListStream *list, void *opaque)
{
    IbRemote *r = opaque;

    for (const GList *item = r->flows.head; item; item = item->next) {
        g_queue_foreach(&((Flow *)item->data)->packets, remote_packet_save,
                        list);
    }
}

static bool remote_packet_load(IbListStream *list, IbRemote *r,
                               bool (*add)(IbRemote *r, const IbPacket *pkt))
{
    g_autofree QueuedPacket *saved = g_malloc(sizeof(*saved) + IB_WIRE_MAX);
    struct iovec payload;
    IbPacket pkt;

    return r->up && ib_list_get(list, saved) &&
           ib_packet_from_wire(saved->bytes, saved->size, false, &pkt,
                               &payload) &&
           add(r, &pkt);
}

static bool remote_outbound_load(IbListStream *list, void *r)
{
    return remote_packet_load(list, r, remote_enqueue);
}

static bool remote_inbound_load(IbListStream *list, void *r)
{
    return remote_packet_load(list, r, remote_hold);
}

static bool remote_queues_needed(void *opaque)
{
    const IbRemote *r = opaque;

    return r->backlog || r->lanes[IB_LANE_SMP].queue.length ||
           r->lanes[IB_LANE_DATA].queue.length;
}

static const VMStateDescription vmstate_remote_queues = {
    .name = "ib-remote/queues",
    .needed = remote_queues_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_IB_LIST("outbound-packets", vmstate_remote_packet,
                        remote_outbound_save, remote_outbound_load),
        VMSTATE_IB_LIST("inbound-packets", vmstate_remote_packet,
                        remote_inbound_save, remote_inbound_load),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_remote_params = {
    .name = "ib-remote-params",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(session, IbLinkParams),
        VMSTATE_UINT64(guid, IbLinkParams),
        VMSTATE_UINT8(port, IbLinkParams),
        VMSTATE_UINT8(phys_state, IbLinkParams),
        VMSTATE_UINT8(widths, IbLinkParams),
        VMSTATE_UINT8(speeds, IbLinkParams),
        VMSTATE_UINT8(mtu, IbLinkParams),
        VMSTATE_BOOL(crcs, IbLinkParams),
        VMSTATE_UINT16(windows[IB_LANE_SMP], IbLinkParams),
        VMSTATE_UINT16(windows[IB_LANE_DATA], IbLinkParams),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_remote_lane = {
    .name = "ib-remote-lane",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(sent, IbLane),
        VMSTATE_UINT32(limit, IbLane),
        VMSTATE_UINT32(received, IbLane),
        VMSTATE_UINT32(granted, IbLane),
        VMSTATE_END_OF_LIST()
    },
};

static bool remote_state_is_valid(const IbRemote *r)
{
    const IbNode *node = r->port->node;

    if (!remote_params_valid(&r->own) || r->own.guid != node->guid ||
        r->own.port != r->port->number || r->own.mtu != node->mtu_cap ||
        (r->own.widths & ~node->widths) || (r->own.speeds & ~node->speeds) ||
        r->hold_count > IB_REMOTE_HOLDS) {
        return false;
    }
    for (unsigned i = 0; r->up && i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];

        if (lane->limit - lane->sent > r->peer.windows[i] ||
            lane->granted - lane->received > r->own.windows[i]) {
            return false;
        }
    }
    return !r->up || remote_params_valid(&r->peer);
}

static void remote_resume(IbRemote *r)
{
    if (!r->up) {
        /* The peer may have come up since the save; make it train again. */
        r->peer.session = 0;
        r->hello_due = true;
    }
    r->data_frame_due = r->wants_answer = true;
    ib_work_defer(&r->flush);
    if (r->backlog) {
        ib_work_schedule(&r->drain);
    }
}

/* The packets that waited are lost, but the peer's holds still apply. */
static void remote_undo_load(void *opaque)
{
    IbRemote *r = opaque;
    uint8_t hold_count = r->hold_count;

    remote_queues_clear(r);
    r->hold_count = hold_count;
    remote_resume(r);
}

static int remote_pre_load(void *opaque)
{
    IbRemote *r = opaque;

    IB_UNDO_KEEP(r, up, hello_due);
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IB_UNDO_KEEP(&r->lanes[i], sent, granted);
    }
    IB_UNDO_KEEP(r, hold_count, holds);
    IB_UNDO_KEEP(r, counters, counters);
    ib_undo_call(remote_undo_load, r, NULL);
    remote_queues_clear(r);
    return 0;
}

static int remote_post_load(void *opaque, int version_id)
{
    IbRemote *r = opaque;

    if (!remote_state_is_valid(r)) {
        error_report("the saved link has a value out of range, or belongs to "
                     "a port with another GUID, number or model");
        return -EINVAL;
    }
    if (r->up) {
        /* The stream lacks this feature, but the window shows it. */
        r->own.shares_memory = r->peer.shares_memory =
            remote_has_shared_window(r);
    }
    remote_resume(r);
    return 0;
}

/* A frame that waits for the socket counts as being on the wire. */
const VMStateDescription vmstate_ib_remote = {
    .name = "ib-remote",
    .pre_load = remote_pre_load,
    .post_load = remote_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(up, IbRemote),
        VMSTATE_STRUCT(own, IbRemote, 0, vmstate_remote_params, IbLinkParams),
        VMSTATE_STRUCT(peer, IbRemote, 0, vmstate_remote_params, IbLinkParams),
        VMSTATE_UINT8(peer_version, IbRemote),
        VMSTATE_UINT32(silent_ticks, IbRemote),
        VMSTATE_BOOL(hello_due, IbRemote),
        VMSTATE_IB_STRUCT("lane-smp", IbRemote,
                          lanes[IB_LANE_SMP], vmstate_remote_lane),
        VMSTATE_IB_STRUCT("lane-data", IbRemote,
                          lanes[IB_LANE_DATA], vmstate_remote_lane),
        VMSTATE_UINT16_ARRAY(holds, IbRemote, IB_REMOTE_HOLDS),
        VMSTATE_UINT8(hold_count, IbRemote),
        VMSTATE_UINT64(counters.frames_sent, IbRemote),
        VMSTATE_UINT64(counters.frames_received, IbRemote),
        VMSTATE_UINT64(counters.junk_frames, IbRemote),
        VMSTATE_UINT64(counters.stale_frames, IbRemote),
        VMSTATE_UINT64(counters.bad_packets, IbRemote),
        VMSTATE_UINT64(counters.lost_packets, IbRemote),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_remote_queues,
        NULL
    },
};

/*
 * A load may turn the clock back, so arm the timers again.  Assume that the
 * netdev is connected; the next tick corrects that.
 */
static void cable_rearm(void *opaque)
{
    Cable *c = opaque;

    c->connected = true;
    cable_arm_tick(c);
    if (timer_pending(&c->retry)) {
        timer_mod(&c->retry, cable_now() + c->retry_delay);
    }
}

/* A stream that is refused has set the clock all the same. */
static int cable_pre_load(void *cable)
{
    ib_undo_call(cable_rearm, cable, NULL);
    return 0;
}

static int cable_post_load(void *cable, int version_id)
{
    cable_rearm(cable);
    return 0;
}

static const VMStateDescription vmstate_cable_body = {
    .name = TYPE_IB_NETDEV,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .pre_load = cable_pre_load,
    .post_load = cable_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(remote, Cable, 0, vmstate_ib_remote, IbRemote),
        VMSTATE_END_OF_LIST()
    },
};

static char *cable_label(void *opaque)
{
    return g_strdup_printf("InfiniBand link on netdev '%s'",
                           ((Cable *)opaque)->remote.config.name);
}

const VMStateDescription vmstate_cable =
    IB_VMSTATE_SECTION(TYPE_IB_NETDEV, vmstate_cable_body, cable_label);
