/*
 * eHCA fuzzers: the frames of cables over netdevs
 *
 * Each port of the adapter reaches the switch over a pair of netdevs, so there
 * are live sessions, and a stalled link backs up into the other one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/fabric/link/internal.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"
#include "rings.h"

#define MAX_RECORDS 4

static const IbRemote *remotes[LINK_NETDEVS];

static void find_remotes(void)
{
    const IbPort *port;

    for (unsigned i = 0; (port = fabric_port(i)); i++) {
        IbRemote *r = container_of(port->link_ops, IbRemote, link_ops);

        remotes[r->config.name[1] - '0'] = r;
        rings_add_cable(r->config.name[1] - '0', r);
    }
}

static FrameHeader forge_header(Input *in, const IbRemote *r, uint8_t type)
{
    FrameHeader header = { cpu_to_be32(FRAME_MAGIC), IB_REMOTE_VERSION, type };

    header.flags = cpu_to_be16(below(in, 2));
    header.session = cpu_to_be32(r->peer.session + rarely(in));
    header.echo = cpu_to_be32(r->own.session + rarely(in));
    return header;
}

static void deliver(Input *in, unsigned netdev, uint8_t *frame, size_t size)
{
    if (rarely(in)) {
        edit(in, frame, MIN(size, 64));
        size -= below(in, MIN(size, 256));
    }
    if (!rings_deliver(netdev, frame, size)) {
        medium_deliver(netdev, frame, size);
    }
}

static void step_hello(Input *in)
{
    unsigned netdev = below(in, LINK_NETDEVS);
    const IbRemote *r = remotes[netdev];
    HelloFrame hello = {
        .header = forge_header(in, r, FRAME_HELLO),
        .guid = cpu_to_be64(r->peer.guid),
        .port = 1,
        .phys_state = IB_PHYS_POLLING,
        .widths = r->own.widths,
        .speeds = r->own.speeds,
        .mtu = r->own.mtu,
        .windows = { cpu_to_be16(1), cpu_to_be16(2) },
    };

    edit(in, (uint8_t *)&hello, sizeof(hello));
    deliver(in, netdev, (uint8_t *)&hello, sizeof(hello));
}

static size_t forge_packet(Input *in, uint8_t *body)
{
    struct iovec payload;
    IbPacket pkt;
    Forgery f;
    uint8_t wire[IB_WIRE_MAX];
    size_t size;

    forge_any(in, &f);
    size = flatten_forgery(in, &f, wire);
    if (!rarely(in) && ib_packet_parse(wire, size, &pkt, &payload)) {
        return ib_packet_flatten(&pkt, body, true);
    }
    memcpy(body, wire, size);
    return size;
}

static size_t forge_holds(Input *in, uint8_t *body)
{
    unsigned count = ONE_OF(in, 1, 2, 0, IB_REMOTE_HOLDS, IB_REMOTE_HOLDS + 1);
    unsigned first = ONE_OF(in, 1, 2, 3, IB_LID_MULTICAST);

    for (unsigned i = 0; i < count; i++) {
        stw_be_p(body + 2 * i, first + i);
    }
    return 2 * count;
}

static void step_data(Input *in)
{
    uint8_t bytes[sizeof(DataFrame) +
                  MAX_RECORDS * (sizeof(FrameRecord) + IB_WIRE_MAX)];
    DataFrame *frame = (DataFrame *)bytes;
    unsigned netdev = below(in, LINK_NETDEVS);
    const IbRemote *r = remotes[netdev];
    size_t size = sizeof(*frame);

    frame->header = forge_header(in, r, FRAME_DATA);
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];
        bool odd = rarely(in);

        frame->lanes[i].first =
            cpu_to_be32(odd ? around(in, lane->received) : lane->received);
        frame->lanes[i].limit =
            cpu_to_be32(odd ? around(in, lane->sent) : lane->limit);
    }
    for (unsigned count = below(in, MAX_RECORDS + 1); count--;) {
        FrameRecord *record = (FrameRecord *)(bytes + size);
        bool holds = rarely(in);
        size_t length = (holds ? forge_holds : forge_packet)(in, record->body);

        record->type = cpu_to_be16(holds ? RECORD_HOLDS : RECORD_PACKET);
        record->size = cpu_to_be16(length);
        size += sizeof(*record) + length;
    }
    deliver(in, netdev, bytes, size);
}

static void step_raw(Input *in)
{
    unsigned netdev = below(in, LINK_NETDEVS);
    size_t size = below(in, 64);

    size = MIN(size, in->left);
    medium_deliver(netdev, in->data, size);
    take(in, size);
}

static void step_disturb(Input *in)
{
    medium_disturb(in, below(in, LINK_NETDEVS));
}

const Target link_target = {
    .name = "link",
    .devices = SWITCH LINKED_ADAPTER,
    .steps = TRAFFIC_AND(step_hello, step_data, step_data, step_data, step_raw,
                         step_disturb, step_disturb, step_disturb, step_packet,
                         step_cable, step_query),
    .guards_memory = true,
    .init = find_remotes,
};

const Target shm_target = {
    .name = "shm",
    .devices = SWITCH LINKED_ADAPTER,
    .steps = TRAFFIC_AND(step_hello, step_data, step_data, step_data,
                         step_spoil_ring, step_spoil_ring, step_signal,
                         step_reconnect, step_disturb, step_packet, step_cable,
                         step_query),
    .guards_memory = true,
    .init = find_remotes,
    .begin = rings_begin,
    .end = rings_end,
};
