/*
 * Moving the frames of a cable over a netdev, and watching its connection
 *
 * A netdev is given one frame at a time, so its queue has nothing to drop.
 *
 * QEMU's record and replay cover the frames that arrive, and nothing else of a
 * netdev.  Whatever else the cable learns from one passes through
 * cable_replay_value().
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qemu/guest-random.h"
#include "qemu/timer.h"
#include "hw/rdma/fabric/netdev.h"
#include "hw/rdma/fabric/remote.h"
#include "system/replay.h"
#include "internal.h"

/*
 * A full window of the largest packets fits Linux's default socket buffer of
 * 208 KiB, in which a datagram can take up twice its size.
 */
#define STREAM_WINDOW   48
#define DGRAM_WINDOW    16

#define FIRST_RETRY_NS  (100 * SCALE_US)

static GSList *cables;

/*
 * Log a value, or in a replay, replace it with the logged one.  The log's
 * entry for random bytes suits any input.  Call this only where a replay will
 * too: not from the monitor or from a netdev's completion.
 */
static int cable_replay_value(int value)
{
    uint8_t none;

    if (replay_mode == REPLAY_MODE_PLAY) {
        return replay_read_random(&none, 0);
    }
    if (replay_mode == REPLAY_MODE_RECORD) {
        replay_save_random(value, &none, 0);
    }
    return value;
}

static void cable_end_wait(Cable *c)
{
    c->waiting = 0;
    c->written = false;
    timer_del(&c->retry);
    ib_remote_sent(&c->remote);
}

static void cable_retry_after(Cable *c, int64_t delay)
{
    c->retry_delay = MIN(delay, TICK_NS);
    timer_mod(&c->retry, cable_now() + c->retry_delay);
}

/*
 * QEMU purges the queue when the machine stops, though part of the frame may
 * have been written.  The netdev remembers how much, so it gets the same frame
 * back.  A failed write needs nothing here: the connection is about to close.
 */
static void cable_stream_done(NetClientState *nc, ssize_t result)
{
    Cable *c = qemu_get_nic_opaque(nc);

    if (c->waiting && (result || qemu_send_packet_async(nc, c->remote.frame,
                                                        c->waiting,
                                                        cable_stream_done))) {
        c->written = true;
        if (replay_mode == REPLAY_MODE_NONE) {
            cable_end_wait(c);
        }
    }
}

/* A replay has no completion callback, so record and replay poll instead. */
static ssize_t cable_send_stream(Cable *c, size_t size)
{
    ssize_t result = cable_replay_value(qemu_send_packet_async(
        c->nc, c->remote.frame, size, cable_stream_done));

    if (!result && replay_mode != REPLAY_MODE_NONE) {
        cable_retry_after(c, FIRST_RETRY_NS);
    }
    return result;
}

static void cable_poll_stream(void *opaque)
{
    Cable *c = opaque;

    if (cable_replay_value(c->written)) {
        cable_end_wait(c);
    } else {
        cable_retry_after(c, 2 * c->retry_delay);
    }
}

/*
 * An unconnected socket looks writable even while its receiver is full, so
 * QEMU would spin on a queued datagram.  Take it back and try again later.
 */
static ssize_t cable_send_dgram(Cable *c, size_t size, int64_t retry_delay)
{
    ssize_t result =
        cable_replay_value(qemu_send_packet(c->nc, c->remote.frame, size));

    if (!result) {
        qemu_purge_queued_packets(c->nc);
        cable_retry_after(c, retry_delay);
    }
    return result;
}

static void cable_retry_dgram(void *opaque)
{
    Cable *c = opaque;
    ssize_t result = cable_send_dgram(c, c->waiting, 2 * c->retry_delay);

    if (result) {
        cable_end_wait(c);
    }
    if (result < 0) {
        ib_remote_restart(&c->remote);
    }
}

static IbFrameResult cable_send_frame(IbRemote *r, const uint8_t *frame,
                                      size_t size)
{
    Cable *c = container_of(r, Cable, remote);
    ssize_t result;

    if (!cable_replay_value(cable_is_connected(c))) {
        return IB_FRAME_REFUSED;
    }
    if (c->shm.writing) {
        return shm_send(c, size) ? IB_FRAME_SENT : IB_FRAME_PENDING;
    }
    result = c->is_stream ? cable_send_stream(c, size) :
                            cable_send_dgram(c, size, FIRST_RETRY_NS);
    if (!result) {
        c->waiting = size;
        return IB_FRAME_PENDING;
    }
    return result > 0 ? IB_FRAME_SENT : IB_FRAME_REFUSED;
}

static void cable_check_connection(Cable *c)
{
    shm_follow_connection(c);
    c->started |= c->nc->peer->link_down;
    if (c->connected != cable_replay_value(cable_is_connected(c))) {
        c->connected = !c->connected;
        /* A netdev that closes does not flush its own queue. */
        if (!c->connected) {
            qemu_flush_queued_packets(c->nc->peer);
        }
        ib_remote_restart(&c->remote);
    }
}

static void cable_tick(void *opaque)
{
    Cable *c = opaque;

    cable_arm_tick(c);
    ib_loop_enter();
    cable_check_connection(c);
    /* After a reconnection within one tick, the queue is still stalled. */
    if (c->is_stream && c->waiting && !c->remote.up) {
        qemu_flush_queued_packets(c->nc->peer);
    }
    if (c->connected) {
        shm_tick(c);
        ib_remote_tick(&c->remote);
    }
    ib_loop_leave();
}

static ssize_t cable_receive(NetClientState *nc, const uint8_t *frame,
                             size_t size)
{
    Cable *c = qemu_get_nic_opaque(nc);

    ib_loop_enter();
    c->started = true;
    cable_check_connection(c);
    if (!c->is_stream && c->waiting) {
        cable_retry_dgram(c);
    }
    if (!shm_receive(c, frame, size)) {
        ib_remote_receive(&c->remote, frame, size);
    }
    shm_negotiate(c);
    ib_loop_leave();
    shm_drain(c);
    /* Never return 0, even for an empty frame: that would stall the netdev. */
    return MAX(size, 1);
}

static NetClientInfo client_info = {
    .type = NET_CLIENT_DRIVER_NIC,
    .size = sizeof(NICState),
    .receive = cable_receive,
};

static int cable_match_replay_filter(Object *obj, void *netdev_id)
{
    g_autofree char *filtered = object_dynamic_cast(obj, "filter-replay") ?
        object_property_get_str(obj, "netdev", &error_abort) : NULL;

    return !g_strcmp0(filtered, netdev_id);
}

static bool cable_has_replay_filter(const NetClientState *netdev)
{
    return object_child_foreach(object_get_objects_root(),
                                cable_match_replay_filter, netdev->name);
}

bool ib_netdev_check(const NICConf *conf, Error **errp)
{
    const NetClientState *netdev = ib_netdev_named(conf);

    if (netdev->info->type != NET_CLIENT_DRIVER_STREAM &&
        netdev->info->type != NET_CLIENT_DRIVER_DGRAM) {
        error_setg(errp, "netdev '%s' is of type %s, but an InfiniBand link "
                   "needs stream or dgram", netdev->name,
                   NetClientDriver_str(netdev->info->type));
        error_append_hint(errp, "An ib-gateway leads to Ethernet netdevs.\n");
        return false;
    }
    if (replay_mode != REPLAY_MODE_NONE && !cable_has_replay_filter(netdev)) {
        error_setg(errp, "record and replay need a filter-replay object on "
                   "netdev '%s'", netdev->name);
        return false;
    }
    return true;
}

void ib_netdev_connect(IbPort *port, NICConf *conf,
                       const IbNetdevOptions *options, DeviceState *owner)
{
    const NetClientState *netdev = ib_netdev_named(conf);
    bool is_stream = netdev->info->type == NET_CLIENT_DRIVER_STREAM;
    IbRemoteConfig config = {
        .name = netdev->name,
        .send = cable_send_frame,
        .reserve = shm_reserve,
        .commit = shm_commit,
        .window = is_stream ? STREAM_WINDOW : DGRAM_WINDOW,
        .crcs = options->crcs,
        .timeout = options->timeout,
    };
    Cable *c = IB_NETDEV(qdev_new(TYPE_IB_NETDEV));

    c->owner = owner;
    c->is_stream = is_stream;
    c->started = !is_stream || netdev->link_down;
    c->nc = qemu_get_queue(qemu_new_nic(&client_info, conf,
                                        object_get_typename(OBJECT(owner)),
                                        NULL, &owner->mem_reentrancy_guard, c));
    c->nc->do_not_pad = true;
    qemu_set_info_str(c->nc, "InfiniBand port %u", port->number);
    timer_init_ns(&c->tick, QEMU_CLOCK_VIRTUAL, cable_tick, c);
    timer_init_ns(&c->retry, QEMU_CLOCK_VIRTUAL,
                  is_stream ? cable_poll_stream : cable_retry_dgram, c);
    c->connected = cable_replay_value(cable_is_connected(c));
    cable_arm_tick(c);

    shm_init(c, options->shm);
    shm_follow_connection(c);
    config.shares_memory = c->remote.config.shares_memory;
    qemu_guest_getrandom_nofail(&config.session, sizeof(config.session));
    ib_remote_init(&c->remote, port, &config);
    object_property_add_child(OBJECT(owner), "cable[*]", OBJECT(c));
    qdev_realize_and_unref(DEVICE(c), NULL, &error_abort);
    cables = g_slist_append(cables, c);
}

static IbLinkState cable_state(const Cable *c)
{
    const IbRemote *r = &c->remote;

    if (!(replay_mode == REPLAY_MODE_PLAY ? c->connected :
                                            cable_is_connected(c))) {
        return IB_LINK_STATE_DISCONNECTED;
    }
    if (r->peer_version && r->peer_version != IB_REMOTE_VERSION) {
        return IB_LINK_STATE_WRONG_VERSION;
    }
    return r->up ? IB_LINK_STATE_UP : IB_LINK_STATE_DOWN;
}

static IbLinkInfo *cable_info(const Cable *c)
{
    const IbRemote *r = &c->remote;
    const IbLane *data = &r->lanes[IB_LANE_DATA];
    IbLinkInfo *info = g_new(IbLinkInfo, 1);

    *info = (IbLinkInfo) {
        .netdev = g_strdup(r->config.name),
        .device = object_get_canonical_path(OBJECT(c->owner)),
        .port = r->port->number,
        .state = cable_state(c),
        .has_peer_version = r->peer_version,
        .peer_version = r->peer_version,
        .has_peer_guid = r->peer.session,
        .peer_guid = r->peer.guid,
        .has_peer_port = r->peer.session,
        .peer_port = r->peer.port,
        .shared_memory = c->shm.writing && c->shm.reading,
        .credits = r->up ? data->limit - data->sent : 0,
        .queued = data->queue.length + r->lanes[IB_LANE_SMP].queue.length,
        .backlog = r->backlog,
        .frames_sent = r->counters.frames_sent,
        .frames_received = r->counters.frames_received,
        .junk_frames = r->counters.junk_frames,
        .stale_frames = r->counters.stale_frames,
        .bad_packets = r->counters.bad_packets,
        .lost_packets = r->counters.lost_packets,
        .link_downs = r->port->counters.link_downs,
    };
    return info;
}

IbLinkInfoList *qmp_query_ib_links(Error **errp)
{
    IbLinkInfoList *list = NULL, **tail = &list;

    for (const GSList *item = cables; item; item = item->next) {
        QAPI_LIST_APPEND(tail, cable_info(item->data));
    }
    return list;
}

static void cable_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "InfiniBand cable over a netdev";
    dc->vmsd = &vmstate_cable;
    dc->hotpluggable = false;
    /* The 'netdev' property of an adapter or an ib-link creates it. */
    dc->user_creatable = false;
}

static const TypeInfo cable_types[] = {
    {
        .name = TYPE_IB_NETDEV,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(Cable),
        .class_init = cable_class_init,
    },
};

DEFINE_TYPES(cable_types)
