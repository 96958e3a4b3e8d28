/*
 * Capturing a node's packets: a pcap file of ERF records
 *
 * ERF is the one way into Wireshark's InfiniBand dissector that needs no
 * option.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "hw/rdma/debug/capture.h"
#include "hw/rdma/ib/core/wire.h"

#define PCAP_MAGIC_NS       0xa1b23c4d
#define PCAP_LINK_ERF       197
#define ERF_INFINIBAND      21
#define ERF_VARYING_LENGTH  4
#define ERF_INTERFACE_MASK  3

/* pcap is in the host's byte order. */
typedef struct PcapHeader {
    uint32_t magic;
    uint16_t major, minor;
    uint32_t reserved[2];
    uint32_t snap_length;
    uint32_t link_type;
} PcapHeader;

typedef struct PcapRecord {
    uint32_t seconds, nanoseconds;
    uint32_t captured, length;
} PcapRecord;

typedef struct ErfHeader {
    uint64_t time;          /* seconds in 32.32 fixed point, little-endian */
    uint8_t type;
    uint8_t flags;
    uint16_t length;        /* this and the fields below are big-endian */
    uint16_t losses;
    uint16_t wire_length;
} ErfHeader;

typedef struct Entry {
    PcapRecord pcap;
    ErfHeader erf;
    uint8_t packet[IB_WIRE_MAX];
} Entry;

QEMU_BUILD_BUG_ON(sizeof(PcapHeader) != 24 || offsetof(Entry, packet) != 32);

void ib_capture_stop(IbCapture *capture)
{
    if (capture->node) {
        capture->node->hooks.tap = NULL;
        capture->node = NULL;
        ib_output_close(&capture->output);
    }
}

static void ib_capture_append(IbCapture *capture, const void *bytes,
                              size_t size)
{
    if (!ib_output_append(&capture->output, bytes, size)) {
        ib_capture_stop(capture);
    }
}

static void ib_capture_packet(IbTap *tap, const IbPort *port,
                              const IbPacket *pkt)
{
    IbCapture *capture = container_of(tap, IbCapture, tap);
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    uint64_t seconds = now / NANOSECONDS_PER_SECOND;
    uint64_t ns = now % NANOSECONDS_PER_SECOND;
    Entry entry;
    size_t size = ib_packet_flatten(pkt, entry.packet, true);
    size_t length = sizeof(ErfHeader) + size;

    entry.pcap = (PcapRecord) { seconds, ns, length, length };
    entry.erf = (ErfHeader) {
        .time = cpu_to_le64(seconds << 32 |
                            DIV_ROUND_UP(ns << 32, NANOSECONDS_PER_SECOND)),
        .type = ERF_INFINIBAND,
        .flags = ERF_VARYING_LENGTH | (port->number & ERF_INTERFACE_MASK),
        .length = cpu_to_be16(length),
        .wire_length = cpu_to_be16(size),
    };
    ib_capture_append(capture, &entry, sizeof(PcapRecord) + length);
}

bool ib_capture_start(IbCapture *capture, IbNode *node, const char *path,
                      Error **errp)
{
    const PcapHeader header = {
        .magic = PCAP_MAGIC_NS,
        .major = 2,
        .minor = 4,
        .snap_length = UINT16_MAX,
        .link_type = PCAP_LINK_ERF,
    };

    *capture = (IbCapture) { .tap.on_packet = ib_capture_packet };
    if (!ib_output_open(&capture->output, "capture", path, NULL, errp)) {
        return false;
    }
    capture->node = node;
    node->hooks.tap = &capture->tap;
    ib_capture_append(capture, &header, sizeof(header));
    return true;
}
