/*
 * The egress of a port: the link's timing, and packet faults
 *
 * A packet that is to arrive later is flattened and queued until its time.  On
 * an adapter the egress comes before the loopback, so it applies to packets for
 * the port's own LID too.  On a switch it comes after the SL-to-VL mapping.
 * Without timing and faults, port.c bypasses this file.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "qemu/xxhash.h"
#include "hw/rdma/ib/core/wire.h"
#include "hw/rdma/ib/trace.h"
#include "core.h"

/* The time from a doorbell to its first packet, and from sending to arrival */
#define LATENCY_NS      1000
#define JITTER_NS       2000

/* A port takes no more packets while its link is busy for longer than this. */
#define LOOKAHEAD_NS    10000

static uint32_t ib_egress_random(IbNode *node, uint32_t limit)
{
    return qemu_xxhash4(node->seed, node->egress.draws++) % limit;
}

int64_t ib_egress_latency(IbNode *node)
{
    return LATENCY_NS + ib_egress_random(node, JITTER_NS + 1);
}

/* One SDR lane (speed 1) carries 2 Gbit/s of data. */
int64_t ib_egress_time_on_link(const IbPort *port, const IbPacket *pkt)
{
    unsigned lanes = port->width == IB_WIDTH_12X ? 12 :
                     port->width == IB_WIDTH_8X ? 8 :
                     port->width == IB_WIDTH_4X ? 4 : 1;

    return DIV_ROUND_UP(4 * ib_wire_size(pkt), lanes * MAX(port->speed, 1));
}

/*
 * Returns true if the egress can take a packet of @port now.  Otherwise it
 * arranges to call ib_loop_unblock() once it can.
 */
bool ib_egress_request_room(IbPort *port)
{
    IbEgress *egress = &port->node->egress;

    if (port->node->timed) {
        int64_t room = port->busy_until - LOOKAHEAD_NS;

        if (room > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
            timer_mod_anticipate_ns(&egress->timer, room);
            return false;
        }
    }
    return egress->count < IB_MAX_DELAYED;
}

/* The queue is sorted by time, and among equals by the order of sending. */
void ib_egress_insert(IbNode *node, IbDelayedPacket *delayed)
{
    IbEgress *egress = &node->egress;
    IbDelayedPacket *before = QTAILQ_LAST(&egress->delayed);

    while (before && before->due > delayed->due) {
        before = QTAILQ_PREV(before, link);
    }
    if (before) {
        QTAILQ_INSERT_AFTER(&egress->delayed, before, delayed, link);
    } else {
        QTAILQ_INSERT_HEAD(&egress->delayed, delayed, link);
    }
    egress->count++;
    timer_mod_anticipate_ns(&egress->timer, delayed->due);
}

/* Agents' packets take no time, so that timing does not slow a subnet sweep. */
static bool ib_egress_is_timed(const IbPort *port, const IbPacket *pkt)
{
    return port->node->timed && pkt->origin != IB_ORIGIN_AGENT;
}

static void ib_egress_queue(IbPort *port, const IbPacket *pkt, int64_t delay)
{
    IbNode *node = port->node;
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL), due = now;
    size_t size = ib_wire_size(pkt);
    IbDelayedPacket *delayed;

    /* Agents and switches cannot wait for room, as QPs and gateways do. */
    if (node->egress.count > IB_MAX_DELAYED) {
        ib_port_drop(port, pkt, IB_DROP_QUEUE_FULL);
        return;
    }
    if (ib_egress_is_timed(port, pkt)) {
        port->busy_until = MAX(port->busy_until, now) +
                           ib_egress_time_on_link(port, pkt);
        /* Jitter must not reorder the packets of a port. */
        due = port->busy_until + ib_egress_latency(node);
        due = port->last_arrival = MAX(port->last_arrival, due);
    }

    delayed = g_malloc(sizeof(*delayed) + size);
    *delayed = (IbDelayedPacket) {
        .due = due + delay, .port = port->number, .size = size,
    };
    ib_packet_flatten(pkt, delayed->bytes, false);
    trace_ib_egress_delay(node->guid, port->number, size, delayed->due - now);
    ib_egress_insert(node, delayed);
    if (delayed->due == now) {
        ib_work_schedule(&node->egress.work);
    }
}

static void ib_egress_pass(IbPort *port, const IbPacket *pkt, int64_t delay)
{
    if (delay || ib_egress_is_timed(port, pkt)) {
        ib_egress_queue(port, pkt, delay);
    } else {
        ib_port_emit(port, pkt);
    }
}

/*
 * Send a packet that a fault has made.  A switch queues it, since the switches
 * further on handle one packet at a time, and only after this call.
 */
static void ib_egress_inject(IbPort *port, const IbPacket *pkt)
{
    if (ib_port_is_end(port)) {
        ib_egress_pass(port, pkt, 0);
    } else {
        ib_egress_queue(port, pkt, 0);
    }
}

/* Flip one bit of the payload, as if the CRCs had been computed afterwards. */
static void ib_egress_corrupt(IbPort *port, IbPacket pkt)
{
    g_autofree uint8_t *payload = g_malloc(pkt.length);
    struct iovec iov = { payload, pkt.length };
    uint32_t bit = ib_egress_random(port->node, 8 * pkt.length);

    iov_to_buf(pkt.iov, pkt.iov_count, 0, payload, pkt.length);
    payload[bit / 8] ^= 1 << bit % 8;
    pkt.iov = &iov;
    pkt.iov_count = 1;
    pkt.bytes = NULL;
    ib_egress_inject(port, &pkt);
}

/* An opaque packet has no known payload, so any bit after the LRH may flip. */
static void ib_egress_corrupt_opaque(IbPort *port, const IbPacket *pkt)
{
    uint8_t bytes[IB_WIRE_MAX];
    size_t size = ib_packet_flatten(pkt, bytes, false);
    uint32_t bit = ib_egress_random(port->node, 8 * (pkt->size - IB_LRH_SIZE));
    struct iovec payload;
    IbPacket corrupt;

    bytes[IB_LRH_SIZE + bit / 8] ^= 1 << bit % 8;
    ib_wire_set_vcrc(bytes, size);
    if (ib_packet_from_wire(bytes, size, true, &corrupt, &payload)) {
        corrupt.origin = pkt->origin;
        ib_egress_inject(port, &corrupt);
    }
}

void ib_egress_send(IbPort *port, const IbPacket *pkt)
{
    const IbNodeHooks *hooks = &port->node->hooks;
    int64_t delay = 0;

    switch (hooks->packet_fault ? hooks->packet_fault(port, pkt, &delay) :
                                  IB_PACKET_FAULT_NONE) {
    case IB_PACKET_FAULT_NONE:
        ib_egress_pass(port, pkt, 0);
        break;
    case IB_PACKET_FAULT_DELAY:
        ib_egress_pass(port, pkt, delay);
        break;
    case IB_PACKET_FAULT_DUPLICATE:
        ib_egress_pass(port, pkt, 0);
        ib_egress_inject(port, pkt);
        break;
    case IB_PACKET_FAULT_CORRUPT:
        if (pkt->opaque && pkt->size > IB_LRH_SIZE) {
            ib_egress_corrupt_opaque(port, pkt);
        } else if (pkt->length) {
            ib_egress_corrupt(port, *pkt);
        } else {
            ib_port_drop(port, pkt, IB_DROP_FAULT);
        }
        break;
    case IB_PACKET_FAULT_DROP:
        ib_port_drop(port, pkt, IB_DROP_FAULT);
        break;
    }
}

static void ib_egress_free_first(IbEgress *egress)
{
    IbDelayedPacket *delayed = QTAILQ_FIRST(&egress->delayed);

    QTAILQ_REMOVE(&egress->delayed, delayed, link);
    egress->count--;
    g_free(delayed);
}

/*
 * A packet that was queued as decoded headers has no CRCs, and leaves decoded,
 * so that the port still refuses it if the headers make no sense.
 */
static bool ib_egress_unpack(const IbDelayedPacket *delayed, IbPacket *pkt,
                             struct iovec *payload)
{
    const uint8_t *bytes = delayed->bytes;

    if (!ib_wire_has_crcs(bytes, delayed->size) &&
        ib_packet_parse(bytes, delayed->size, pkt, payload)) {
        return true;
    }
    return ib_packet_from_wire(bytes, delayed->size, false, pkt, payload);
}

static void ib_egress_release(IbWork *work)
{
    IbNode *node = container_of(work, IbNode, egress.work);
    IbEgress *egress = &node->egress;
    IbDelayedPacket *delayed = QTAILQ_FIRST(&egress->delayed);
    struct iovec payload;
    IbPacket pkt;
    IbPort *port;

    if (!delayed) {
        return;
    }
    if (delayed->due > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
        timer_mod_anticipate_ns(&egress->timer, delayed->due);
        return;
    }
    port = ib_node_port(node, delayed->port);
    if (ib_egress_unpack(delayed, &pkt, &payload)) {
        if (pkt.vl != IB_VL_MANAGEMENT && !ib_port_link_ready(port, pkt.dlid)) {
            ib_work_block(work);
            return;
        }
        ib_loop_charge(delayed->size);
        /*
         * A packet that this call queues is due later, so @delayed stays first.
         */
        ib_port_emit_delayed(port, &pkt);
    }
    ib_egress_free_first(egress);
    ib_work_schedule(work);
    if (egress->count == IB_MAX_DELAYED - 1) {
        ib_loop_unblock();
    }
}

static void ib_egress_timer_expired(void *opaque)
{
    IbEgress *egress = opaque;

    ib_loop_enter();
    ib_work_schedule(&egress->work);
    ib_loop_unblock();
    ib_loop_leave();
}

void ib_egress_init(IbNode *node)
{
    IbEgress *egress = &node->egress;

    QTAILQ_INIT(&egress->delayed);
    ib_work_init(&egress->work, ib_egress_release);
    timer_init_ns(&egress->timer, QEMU_CLOCK_VIRTUAL, ib_egress_timer_expired,
                  egress);
}

void ib_egress_reset(IbNode *node)
{
    IbEgress *egress = &node->egress;

    while (egress->count) {
        ib_egress_free_first(egress);
    }
    timer_del(&egress->timer);
    ib_work_cancel(&egress->work);
    egress->draws = 0;
    for (unsigned i = 0; i < node->port_slots; i++) {
        node->ports[i].busy_until = node->ports[i].last_arrival = 0;
    }
}
