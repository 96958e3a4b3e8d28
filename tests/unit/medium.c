/*
 * Cables to other processes, with both ends in the test
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "medium.h"

static GSList *ends;

static IbFrameResult send_frame(IbRemote *r, const uint8_t *frame, size_t size)
{
    End *end = container_of(r, End, remote);

    g_assert_cmpuint(size, <=, IB_REMOTE_FRAME_MAX);
    if (end->to_lose) {
        end->to_lose--;
    } else {
        g_queue_push_tail(&end->other->inbox, g_bytes_new(frame, size));
    }
    return IB_FRAME_SENT;
}

static void free_end(void *opaque)
{
    End *end = opaque;

    ends = g_slist_remove(ends, end);
    ib_remote_destroy(&end->remote);
    g_queue_clear_full(&end->inbox, (GDestroyNotify)g_bytes_unref);
    g_free(end);
}

static End *new_end(IbPort *port)
{
    /* The same number at both ends, and one that is about to wrap */
    const IbRemoteConfig config = {
        .name = "test", .send = send_frame, .session = UINT32_MAX,
        .window = TEST_WINDOW, .crcs = true,
    };
    End *end = g_new0(End, 1);

    ib_remote_init(&end->remote, port, &config);
    ends = g_slist_append(ends, end);
    fixture_defer(free_end, end);
    return end;
}

End *new_medium(IbPort *a, IbPort *b)
{
    End *end = new_end(a);

    end->other = new_end(b);
    end->other->other = end;
    return end;
}

void pump(void)
{
    for (unsigned round = 0, moved = 1; moved; round++) {
        g_assert_cmpuint(round, <, 100000);
        clock_step(20);
        moved = 0;
        for (const GSList *item = ends; item; item = item->next) {
            End *end = item->data;

            if (!end->paused && end->inbox.length) {
                g_autoptr(GBytes) frame = g_queue_pop_head(&end->inbox);

                ib_remote_receive(&end->remote, g_bytes_get_data(frame, NULL),
                                  g_bytes_get_size(frame));
                moved++;
            }
        }
    }
}

void pass_seconds(End *end, unsigned seconds)
{
    for (unsigned i = 0; i < seconds * IB_REMOTE_TICKS_PER_S; i++) {
        ib_remote_tick(&end->remote);
        pump();
    }
}

static void send_next(IbWork *work)
{
    Source *source = container_of(work, Source, work);
    IbPacket pkt = datagram(source->port, source->dlid, 100);

    if (!ib_port_request_room(source->port, source->dlid)) {
        ib_work_block(work);
        return;
    }
    pkt.psn = source->sent++;
    ib_port_send(source->port, &pkt);
    if (source->sent < source->total) {
        ib_work_schedule(work);
    }
}

static void free_source(void *opaque)
{
    Source *source = opaque;

    ib_work_cancel(&source->work);
    g_free(source);
}

Source *new_source(IbPort *port, uint16_t dlid, unsigned total)
{
    Source *source = g_new(Source, 1);

    *source = (Source) { .port = port, .dlid = dlid, .total = total };
    ib_work_init(&source->work, send_next);
    ib_work_schedule(&source->work);
    fixture_defer(free_source, source);
    return source;
}

typedef struct Sink {
    IbTap tap;
    IbNode *node;
    uint16_t slid, dlid;
    unsigned count;
} Sink;

static void check_order(IbTap *tap, const IbPort *port, const IbPacket *pkt)
{
    Sink *sink = container_of(tap, Sink, tap);

    if (pkt->vl != IB_VL_MANAGEMENT && pkt->slid == sink->slid &&
        pkt->dlid == sink->dlid) {
        g_assert_cmpuint(pkt->psn, ==, sink->count);
        sink->count++;
    }
}

static void free_sink(void *opaque)
{
    Sink *sink = opaque;

    sink->node->hooks.tap = NULL;
    g_free(sink);
}

unsigned *count_in_order(TestAdapter *a, uint16_t slid, uint16_t dlid)
{
    Sink *sink = g_new(Sink, 1);

    *sink = (Sink) { { check_order }, &a->node, slid, dlid };
    a->node.hooks.tap = &sink->tap;
    fixture_defer(free_sink, sink);
    return &sink->count;
}
