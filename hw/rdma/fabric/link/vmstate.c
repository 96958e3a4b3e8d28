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
#include "migration/qemu-file-types.h"
#include "hw/rdma/fabric/vmstate.h"
#include "internal.h"

static void remote_put_packet(void *item, void *file)
{
    const QueuedPacket *queued = item;

    qemu_put_be16(file, queued->size);
    qemu_put_buffer(file, queued->bytes, queued->size);
}

static void remote_put_flow(void *item, void *file)
{
    g_queue_foreach(&((Flow *)item)->packets, remote_put_packet, file);
}

/* Two lists of packets, each ending with a size of 0: outbound, inbound */
static int remote_put_queues(QEMUFile *file, void *opaque, size_t size,
                             const VMStateField *field, JSONWriter *vmdesc)
{
    IbRemote *r = opaque;

    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        g_queue_foreach(&r->lanes[i].queue, remote_put_packet, file);
    }
    qemu_put_be16(file, 0);
    g_queue_foreach(&r->flows, remote_put_flow, file);
    qemu_put_be16(file, 0);
    return 0;
}

static bool remote_get_list(QEMUFile *file, IbRemote *r,
                            bool (*add)(IbRemote *r, const IbPacket *pkt))
{
    uint8_t bytes[IB_WIRE_MAX];
    struct iovec payload;
    IbPacket pkt;
    size_t size;

    while ((size = qemu_get_be16(file))) {
        if (!r->up || size > sizeof(bytes) ||
            qemu_get_buffer(file, bytes, size) != size ||
            !ib_packet_from_wire(bytes, size, false, &pkt, &payload) ||
            !add(r, &pkt)) {
            return false;
        }
    }
    return true;
}

static int remote_get_queues(QEMUFile *file, void *opaque, size_t size,
                             const VMStateField *field)
{
    return remote_get_list(file, opaque, remote_enqueue) &&
           remote_get_list(file, opaque, remote_hold) ? 0 : -EINVAL;
}

static const VMStateInfo vmstate_info_queues = {
    .name = "ib-remote-queues",
    .get = remote_get_queues,
    .put = remote_put_queues,
};

static const VMStateDescription vmstate_link_params = {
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
        VMSTATE_UINT16_ARRAY(windows, IbLinkParams, IB_LANE_COUNT),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_lane = {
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

static int remote_check_state(QEMUFile *f, void *opaque, size_t size,
                              const VMStateField *field)
{
    const IbRemote *r = opaque;

    if (!remote_state_is_valid(r)) {
        error_report("the saved link has a value out of range, or belongs to "
                     "a port with another GUID, number or model");
        return -EINVAL;
    }
    return 0;
}

static int remote_pre_load(void *opaque)
{
    remote_queues_clear(opaque);
    return 0;
}

static int remote_post_load(void *opaque, int version_id)
{
    IbRemote *r = opaque;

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
    return 0;
}

/* A frame that waits for the socket counts as being on the wire. */
const VMStateDescription vmstate_ib_remote = {
    .name = "ib-remote",
    .version_id = 1,
    .minimum_version_id = 1,
    .pre_load = remote_pre_load,
    .post_load = remote_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(up, IbRemote),
        VMSTATE_STRUCT(own, IbRemote, 0, vmstate_link_params, IbLinkParams),
        VMSTATE_STRUCT(peer, IbRemote, 0, vmstate_link_params, IbLinkParams),
        VMSTATE_UINT8(peer_version, IbRemote),
        VMSTATE_UINT32(silent_ticks, IbRemote),
        VMSTATE_BOOL(hello_due, IbRemote),
        VMSTATE_STRUCT_ARRAY(lanes, IbRemote, IB_LANE_COUNT, 0, vmstate_lane,
                             IbLane),
        VMSTATE_UINT16_ARRAY(holds, IbRemote, IB_REMOTE_HOLDS),
        VMSTATE_UINT8(hold_count, IbRemote),
        VMSTATE_IB_LOAD_STEP("link state", remote_check_state),
        VMSTATE_UINT64(counters.frames_sent, IbRemote),
        VMSTATE_UINT64(counters.frames_received, IbRemote),
        VMSTATE_UINT64(counters.junk_frames, IbRemote),
        VMSTATE_UINT64(counters.stale_frames, IbRemote),
        VMSTATE_UINT64(counters.bad_packets, IbRemote),
        VMSTATE_UINT64(counters.lost_packets, IbRemote),
        {
            .name = "queues",
            .info = &vmstate_info_queues,
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};

/*
 * A load may turn the clock back, so arm the timers again.  Assume that the
 * netdev is connected; the next tick corrects that.
 */
static int cable_post_load(void *opaque, int version_id)
{
    Cable *c = opaque;

    c->connected = true;
    cable_arm_tick(c);
    if (timer_pending(&c->retry)) {
        timer_mod(&c->retry, cable_now() + c->retry_delay);
    }
    return 0;
}

static const VMStateDescription vmstate_body = {
    .name = "ib-netdev",
    .post_load = cable_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(remote, Cable, 0, vmstate_ib_remote, IbRemote),
        VMSTATE_END_OF_LIST()
    },
};

static char *cable_name(void *opaque)
{
    return g_strdup_printf("InfiniBand link on netdev '%s'",
                           ((Cable *)opaque)->remote.config.name);
}

const VMStateDescription vmstate_cable =
    IB_SEALED("ib-netdev", vmstate_body, cable_name);
