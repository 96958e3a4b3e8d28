/*
 * eHCA fuzzers: netdevs that lead nowhere but here
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sanitizer/asan_interface.h>
#include "net/net.h"
#include "medium.h"

/* Two ends may keep each other busy for as long as there is traffic. */
#define FRAMES_PER_FLUSH    256

typedef enum Mode {
    PASS,
    STALL,                  /* the socket is full */
    FAIL,
    PAUSE,                  /* the far end does not read */
    /* These befall one frame. */
    DROP,
    DUPLICATE,
    OVERTAKE,
    TRUNCATE,
    ALTER,
    MODES,
} Mode;

typedef struct Frame {
    QTAILQ_ENTRY(Frame) link;
    size_t size;
    uint8_t bytes[];        /* and no more, so that ASan sees an overread */
} Frame;

typedef struct Socket {
    NetClientState nc;
    QTAILQ_HEAD(, Frame) frames;    /* from the device */
    Mode mode;
    Edits edits;
    uint8_t length;
} Socket;

static Socket *netdevs[NETDEVS];

static void keep_frame(Socket *n, Mode mode, const uint8_t *bytes, size_t size)
{
    Frame *frame = g_malloc(sizeof(Frame) + size);

    frame->size = size;
    memcpy(frame->bytes, bytes, size);
    if (mode == ALTER) {
        apply_edits(&n->edits, frame->bytes, size);
    }
    if (mode == OVERTAKE) {
        QTAILQ_INSERT_HEAD(&n->frames, frame, link);
    } else {
        QTAILQ_INSERT_TAIL(&n->frames, frame, link);
    }
}

/* The oldest frame, which the caller frees, or NULL */
static Frame *take_frame(Socket *n)
{
    Frame *frame = QTAILQ_FIRST(&n->frames);

    if (frame) {
        QTAILQ_REMOVE(&n->frames, frame, link);
    }
    return frame;
}

static ssize_t receive(NetClientState *nc, const uint8_t *bytes, size_t size)
{
    Socket *n = container_of(nc, Socket, nc);
    Mode mode = n->mode;

    if (mode == STALL || mode == FAIL) {
        return mode == STALL ? 0 : -1;
    }
    n->mode = mode == PAUSE ? PAUSE : PASS;
    if (mode == DROP || n == netdevs[NETDEV_ETHERNET]) {
        g_assert(!__asan_region_is_poisoned((void *)bytes, size));
        return size;
    }
    keep_frame(n, mode, bytes, mode == TRUNCATE ? MIN(size, n->length) : size);
    if (mode == DUPLICATE) {
        keep_frame(n, mode, bytes, size);
    }
    return size;
}

void medium_init(void)
{
    static NetClientInfo infos[] = {
        { NET_CLIENT_DRIVER_STREAM, sizeof(Socket), .receive = receive },
        { NET_CLIENT_DRIVER_DGRAM, sizeof(Socket), .receive = receive },
    };

    for (unsigned i = 0; i < NETDEVS; i++) {
        g_autofree char *id = g_strdup_printf("n%u", i);

        netdevs[i] = container_of(qemu_new_net_client(&infos[i >= 2], NULL,
                                                      "fuzz", id), Socket, nc);
        QTAILQ_INIT(&netdevs[i]->frames);
    }
}

void medium_deliver(unsigned netdev, const uint8_t *frame, size_t size)
{
    /* Copy to a buffer of the exact size, so that ASan sees an overread. */
    g_autofree uint8_t *copy = g_memdup2(frame, size);

    qemu_send_packet(&netdevs[netdev]->nc, copy ?: frame, size);
}

void medium_flush(void)
{
    unsigned carried = 0, before;

    do {
        before = carried;
        for (unsigned i = 0; i < LINK_NETDEVS; i++) {
            Frame *frame = netdevs[i]->mode == PAUSE ? NULL :
                                                       take_frame(netdevs[i]);

            if (frame) {
                qemu_send_packet(&netdevs[i ^ 1]->nc, frame->bytes,
                                 frame->size);
                g_free(frame);
                carried++;
            }
        }
    } while (carried != before && carried < FRAMES_PER_FLUSH);
    /* One step can set off a manager's sweep, of hundreds of frames. */
    charge_steps(carried);
}

static void set_mode(Socket *n, Mode mode)
{
    n->mode = mode;
    qemu_flush_queued_packets(&n->nc);
}

void medium_rewind(void)
{
    for (unsigned i = 0; i < NETDEVS; i++) {
        Socket *n = netdevs[i];

        if (n->nc.peer) {
            n->nc.link_down = false;
            qemu_purge_queued_packets(&n->nc);
            qemu_flush_queued_packets(n->nc.peer);
            set_mode(n, PASS);
            /*
             * Any frame that arrives makes a cable retry the frame that it has
             * queued.
             */
            medium_deliver(i, (const uint8_t *)"", 0);
        }
    }
    for (unsigned i = 0; i < NETDEVS; i++) {
        while (!QTAILQ_EMPTY(&netdevs[i]->frames)) {
            g_free(take_frame(netdevs[i]));
        }
    }
}

void medium_disturb(Input *in, unsigned netdev)
{
    Socket *n = netdevs[netdev];
    Mode mode = below(in, MODES + 1);

    if (mode == MODES) {
        n->nc.link_down = !n->nc.link_down;
        return;
    }
    if (mode == TRUNCATE) {
        n->length = take(in, 1);
    } else if (mode == ALTER) {
        n->edits = take_edits(in, 256);
    }
    set_mode(n, mode);
}
