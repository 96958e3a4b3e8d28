/*
 * A cable to another process: data frames and credits
 *
 * Every data frame carries running totals and the whole list of holds, so one
 * that gets through makes up for any that a datagram network has lost.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "hw/rdma/ib/core/wire.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

/* The signed difference of two packet numbers, modulo 2^32 */
static int32_t remote_seq_diff(uint32_t a, uint32_t b)
{
    return a - b;
}

/* Grant only as many credits as the backlog could absorb. */
static uint32_t remote_next_grant(const IbRemote *r, unsigned lane)
{
    unsigned room = lane == IB_LANE_DATA ? remote_backlog_room(r) : UINT_MAX;

    return r->lanes[lane].received + MIN(r->own.windows[lane], room);
}

static bool remote_can_send(const IbLane *lane)
{
    return lane->queue.length && remote_seq_diff(lane->limit, lane->sent) > 0;
}

bool remote_data_due(const IbRemote *r)
{
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];

        /* Credits go with packets, or alone once the peer has used half. */
        if (remote_can_send(lane) ||
            (remote_next_grant(r, i) != lane->granted &&
             lane->granted - lane->received <= r->own.windows[i] / 2u)) {
            return true;
        }
    }
    return r->data_frame_due;
}

/* Append a record to @frame; returns the address of its body. */
static uint8_t *remote_add_record(uint8_t *frame, size_t *used, uint16_t type,
                                  uint16_t size)
{
    FrameRecord *record = (FrameRecord *)(frame + *used);

    record->type = cpu_to_be16(type);
    record->size = cpu_to_be16(size);
    *used += sizeof(*record) + size;
    return record->body;
}

static void remote_add_holds(IbRemote *r, uint8_t *frame, size_t *used)
{
    unsigned count = MIN(r->flows.length, IB_REMOTE_HOLDS);
    uint8_t *body = remote_add_record(frame, used, RECORD_HOLDS, 2 * count);
    const GList *item = r->flows.head;

    for (unsigned i = 0; i < count; i++, item = item->next) {
        stw_be_p(body + 2 * i, ((const Flow *)item->data)->dlid);
    }
}

/* Write all of a data frame but its packets; returns its size so far. */
static size_t remote_begin_data(IbRemote *r, uint8_t *frame)
{
    DataFrame *data = (DataFrame *)frame;
    size_t used = sizeof(*data);

    remote_write_header(r, frame, FRAME_DATA);
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IbLane *lane = &r->lanes[i];

        lane->granted = remote_next_grant(r, i);
        data->lanes[i].first = cpu_to_be32(lane->sent);
        data->lanes[i].limit = cpu_to_be32(lane->granted);
    }
    if (r->flows.length) {
        remote_add_holds(r, frame, &used);
    }
    r->data_frame_due = false;
    return used;
}

static bool remote_next_packet_fits(IbLane *lane, size_t used)
{
    const QueuedPacket *queued = g_queue_peek_head(&lane->queue);

    return used + sizeof(FrameRecord) + queued->size <= IB_REMOTE_FRAME_MAX;
}

size_t remote_write_data(IbRemote *r)
{
    uint32_t sent = r->lanes[IB_LANE_DATA].sent;
    size_t used = remote_begin_data(r, r->frame);

    /* SMPs go first, so that data cannot delay management. */
    QEMU_BUILD_BUG_ON(IB_LANE_SMP > IB_LANE_DATA);
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IbLane *lane = &r->lanes[i];

        while (remote_can_send(lane) && remote_next_packet_fits(lane, used)) {
            g_autofree QueuedPacket *queued = remote_dequeue(r, i);

            memcpy(remote_add_record(r->frame, &used, RECORD_PACKET,
                                     queued->size),
                   queued->bytes, queued->size);
            lane->sent++;
        }
        if (lane->queue.length && !remote_can_send(lane)) {
            trace_ib_remote_no_credits(r->config.name, i, lane->queue.length);
        }
    }
    if (sent != r->lanes[IB_LANE_DATA].sent) {
        ib_loop_unblock();
    }
    return used;
}

/*
 * If nothing has to go before @pkt, give it a frame of its own in the medium,
 * so that its payload is copied only once.
 */
bool remote_send_in_place(IbRemote *r, const IbPacket *pkt)
{
    const size_t most_overhead = sizeof(DataFrame) + 2 * sizeof(FrameRecord) +
                                 2 * IB_REMOTE_HOLDS;
    IbLane *lane = &r->lanes[lane_of_vl(pkt->vl)];
    size_t size = ib_wire_size(pkt), used;
    uint8_t *frame;

    if (r->frame_pending || r->hello_due || lane->queue.length ||
        remote_seq_diff(lane->limit, lane->sent) <= 0 ||
        !remote_can_build_in_place(r)) {
        return false;
    }
    frame = r->config.reserve(r, most_overhead + size);
    if (!frame) {
        return false;
    }
    used = remote_begin_data(r, frame);
    ib_packet_flatten(pkt, remote_add_record(frame, &used, RECORD_PACKET, size),
                      false);
    lane->sent++;
    r->counters.frames_sent++;
    r->config.commit(r, used);
    return true;
}

typedef struct Record {
    uint16_t type;
    uint16_t size;
    const uint8_t *body;
} Record;

/* Get the record at *@offset and skip it; false if no whole one is left. */
static bool remote_next_record(const Received *frame, size_t *offset,
                               Record *record)
{
    size_t left = frame->size - *offset;
    FrameRecord head;

    if (left < sizeof(head)) {
        return false;
    }
    memcpy(&head, frame->bytes + *offset, sizeof(head));
    barrier();
    *record = (Record) { be16_to_cpu(head.type), be16_to_cpu(head.size),
                         frame->bytes + *offset + sizeof(head) };
    if (left - sizeof(head) < record->size) {
        return false;
    }
    *offset += sizeof(head) + record->size;
    return true;
}

typedef struct FrameSummary {
    uint32_t packets[IB_LANE_COUNT];
    const uint8_t *holds;
    unsigned hold_count;
} FrameSummary;

static bool remote_scan_records(const Received *frame, FrameSummary *contents)
{
    size_t offset = sizeof(DataFrame);
    Record record;

    while (remote_next_record(frame, &offset, &record)) {
        switch (record.type) {
        case RECORD_PACKET:
            if (!record.size) {
                return false;
            }
            contents->packets[lane_of_vl(record.body[0] >> 4)]++;
            break;
        case RECORD_HOLDS:
            if (contents->holds || record.size % 2 ||
                record.size > 2 * IB_REMOTE_HOLDS) {
                return false;
            }
            contents->holds = record.body;
            contents->hold_count = record.size / 2;
            break;
        default:
            /* Ignore the record types of later versions. */
            break;
        }
    }
    return offset == frame->size;
}

static DataResult remote_check_credits(const IbRemote *r,
                                       const DataFrame *frame,
                                       const FrameSummary *contents)
{
    DataResult result = DATA_ACCEPTED;

    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];
        int64_t gap = remote_seq_diff(be32_to_cpu(frame->lanes[i].first),
                                      lane->received);

        if (gap + contents->packets[i] > lane->granted - lane->received ||
            remote_seq_diff(be32_to_cpu(frame->lanes[i].limit), lane->sent) >
            r->peer.windows[i]) {
            return DATA_BAD_CREDITS;
        }
        if (gap < 0) {
            result = DATA_STALE;
        }
    }
    return result;
}

static void remote_update_credits(IbRemote *r, const DataFrame *frame,
                                  const FrameSummary *contents)
{
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IbLane *lane = &r->lanes[i];
        uint32_t first = be32_to_cpu(frame->lanes[i].first);
        uint32_t limit = be32_to_cpu(frame->lanes[i].limit);

        if (first != lane->received) {
            trace_ib_remote_lost(r->config.name, i, first - lane->received);
        }
        r->counters.lost_packets += first - lane->received;
        lane->received = first + contents->packets[i];
        if (remote_seq_diff(limit, lane->sent) >
            remote_seq_diff(lane->limit, lane->sent)) {
            lane->limit = limit;
        }
    }
    if (r->hold_count) {
        ib_loop_unblock();
    }
    r->hold_count = contents->hold_count;
    for (unsigned i = 0; i < contents->hold_count; i++) {
        r->holds[i] = lduw_be_p(contents->holds + 2 * i);
    }
}

static void remote_receive_packet(IbRemote *r, const Record *record,
                                  bool shared)
{
    struct iovec payload;
    IbPacket pkt;

    if (shared ? ib_packet_from_shared(record->body, record->size, r->own.crcs,
                                       r->copy, &pkt, &payload) :
                 ib_packet_from_wire(record->body, record->size, r->own.crcs,
                                     &pkt, &payload)) {
        r->counters.bad_packets += pkt.opaque;
        remote_forward(r, &pkt);
    } else {
        r->counters.bad_packets++;
        r->port->counters.drops[IB_DROP_MALFORMED]++;
    }
}

DataResult remote_read_data(IbRemote *r, const Received *frame)
{
    size_t offset = sizeof(DataFrame);
    FrameSummary contents = { };
    DataResult result;
    Record record;
    uint32_t left;

    if (!remote_scan_records(frame, &contents)) {
        return DATA_JUNK;
    }
    result = remote_check_credits(r, &frame->data, &contents);
    if (result != DATA_ACCEPTED) {
        return result;
    }
    remote_update_credits(r, &frame->data, &contents);

    /* An SMP may take this very link down. */
    left = contents.packets[IB_LANE_SMP] + contents.packets[IB_LANE_DATA];
    while (r->up && left && remote_next_record(frame, &offset, &record)) {
        if (record.type == RECORD_PACKET) {
            remote_receive_packet(r, &record, frame->shared);
            left--;
        }
    }
    return DATA_ACCEPTED;
}
