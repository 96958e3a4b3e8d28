/*
 * A cable to another process: data frames and their credits
 *
 * Every frame carries running totals and the whole list of holds, so one that
 * gets through makes up for any that a datagram network has lost.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "hw/rdma/ib/core/wire.h"
#include "remote-internal.h"

/* How far @a is past @b, in numbers that wrap */
static int32_t ahead(uint32_t a, uint32_t b)
{
    return a - b;
}

/* No more is granted than could be kept if none of it could be passed on. */
static uint32_t next_grant(const IbRemote *r, unsigned lane)
{
    unsigned room = lane == IB_LANE_DATA ? BACKLOG_MAX - r->backlog : UINT_MAX;

    return r->lanes[lane].received + MIN(r->own.windows[lane], room);
}

static bool can_send(const IbLane *lane)
{
    return lane->queue.length && ahead(lane->limit, lane->sent) > 0;
}

bool remote_data_due(const IbRemote *r)
{
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];

        /* Credits ride with packets, until the peer has used up half. */
        if (can_send(lane) ||
            (next_grant(r, i) != lane->granted &&
             lane->granted - lane->received <= r->own.windows[i] / 2u)) {
            return true;
        }
    }
    return r->owes_frame;
}

/* Returns where the body goes. */
static uint8_t *add_record(IbRemote *r, size_t *used, uint16_t type,
                           uint16_t size)
{
    Record *record = (Record *)(r->frame + *used);

    record->type = cpu_to_be16(type);
    record->size = cpu_to_be16(size);
    *used += sizeof(*record) + size;
    return record->body;
}

static void add_holds(IbRemote *r, size_t *used)
{
    unsigned count = MIN(r->flows.length, IB_REMOTE_HOLDS);
    uint8_t *body = add_record(r, used, RECORD_HOLDS, 2 * count);
    const GList *item = r->flows.head;

    for (unsigned i = 0; i < count; i++, item = item->next) {
        stw_be_p(body + 2 * i, ((const Flow *)item->data)->dlid);
    }
}

static bool next_fits(IbLane *lane, size_t used)
{
    const Parcel *parcel = g_queue_peek_head(&lane->queue);

    return used + sizeof(Record) + parcel->size <= IB_REMOTE_FRAME_MAX;
}

size_t remote_write_data(IbRemote *r)
{
    DataFrame *frame = (DataFrame *)r->frame;
    uint32_t sent = r->lanes[IB_LANE_DATA].sent;
    size_t used = sizeof(*frame);

    if (r->flows.length) {
        add_holds(r, &used);
    }
    /* SMPs come first. */
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IbLane *lane = &r->lanes[i];

        lane->granted = next_grant(r, i);
        frame->lanes[i].first = cpu_to_be32(lane->sent);
        frame->lanes[i].limit = cpu_to_be32(lane->granted);
        while (can_send(lane) && next_fits(lane, used)) {
            g_autofree Parcel *parcel = remote_dequeue(r, i);

            memcpy(add_record(r, &used, RECORD_PACKET, parcel->size),
                   parcel->bytes, parcel->size);
            lane->sent++;
        }
    }
    if (sent != r->lanes[IB_LANE_DATA].sent) {
        ib_loop_unblock();
    }
    r->owes_frame = false;
    return used;
}

/* The record at *@offset, which moves on; NULL if no whole one is left */
static const Record *next_record(const uint8_t *frame, size_t size,
                                 size_t *offset)
{
    const Record *record = (const Record *)(frame + *offset);
    size_t left = size - *offset;

    if (left < sizeof(*record) ||
        left - sizeof(*record) < be16_to_cpu(record->size)) {
        return NULL;
    }
    *offset += sizeof(*record) + be16_to_cpu(record->size);
    return record;
}

typedef struct Contents {
    uint32_t packets[IB_LANE_COUNT];
    const uint8_t *holds;
    unsigned hold_count;
} Contents;

static bool survey(const uint8_t *frame, size_t size, Contents *contents)
{
    size_t offset = sizeof(DataFrame);
    const Record *record;

    while ((record = next_record(frame, size, &offset))) {
        unsigned length = be16_to_cpu(record->size);

        switch (be16_to_cpu(record->type)) {
        case RECORD_PACKET:
            if (!length) {
                return false;
            }
            contents->packets[lane_of_vl(record->body[0] >> 4)]++;
            break;
        case RECORD_HOLDS:
            if (contents->holds || length % 2 || length > 2 * IB_REMOTE_HOLDS) {
                return false;
            }
            contents->holds = record->body;
            contents->hold_count = length / 2;
            break;
        default:
            /* A later QEMU's addition */
            break;
        }
    }
    return offset == size;
}

static Verdict check_counts(const IbRemote *r, const DataFrame *frame,
                            const Contents *contents)
{
    Verdict verdict = DATA_TAKEN;

    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        const IbLane *lane = &r->lanes[i];
        int64_t gap = ahead(be32_to_cpu(frame->lanes[i].first), lane->received);

        if (gap + contents->packets[i] > lane->granted - lane->received ||
            ahead(be32_to_cpu(frame->lanes[i].limit), lane->sent) >
            r->peer.windows[i]) {
            return DATA_OUT_OF_STEP;
        }
        if (gap < 0) {
            verdict = DATA_STALE;
        }
    }
    return verdict;
}

static void take_counts(IbRemote *r, const DataFrame *frame,
                        const Contents *contents)
{
    for (unsigned i = 0; i < IB_LANE_COUNT; i++) {
        IbLane *lane = &r->lanes[i];
        uint32_t first = be32_to_cpu(frame->lanes[i].first);
        uint32_t limit = be32_to_cpu(frame->lanes[i].limit);

        r->counters.lost_packets += first - lane->received;
        lane->received = first + contents->packets[i];
        if (ahead(limit, lane->sent) > ahead(lane->limit, lane->sent)) {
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

static void take_packet(IbRemote *r, const uint8_t *bytes, size_t size)
{
    struct iovec payload;
    IbPacket pkt;

    if (ib_packet_parse(bytes, size, &pkt, &payload) &&
        (!r->own.crcs || ib_wire_crcs_valid(bytes, size))) {
        remote_pass_on(r, &pkt);
    } else {
        r->counters.bad_packets++;
        r->port->counters.drops[IB_DROP_MALFORMED]++;
    }
}

Verdict remote_read_data(IbRemote *r, const uint8_t *frame, size_t size)
{
    size_t offset = sizeof(DataFrame);
    Contents contents = { };
    const Record *record;
    Verdict verdict;

    if (!survey(frame, size, &contents)) {
        return DATA_JUNK;
    }
    verdict = check_counts(r, (const DataFrame *)frame, &contents);
    if (verdict != DATA_TAKEN) {
        return verdict;
    }
    take_counts(r, (const DataFrame *)frame, &contents);

    /* An SMP may take this very link down. */
    while (r->up && (record = next_record(frame, size, &offset))) {
        if (be16_to_cpu(record->type) == RECORD_PACKET) {
            take_packet(r, record->body, be16_to_cpu(record->size));
        }
    }
    return DATA_TAKEN;
}
