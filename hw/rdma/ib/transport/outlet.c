/*
 * Between an adapter's QPs and its ports: the link's timing, and mischief
 *
 * A packet that is not to arrive at once is flattened and held until its time.
 * This is above the port, so it also applies to packets that are looped back.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/core/wire.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qemu/iov.h"
#include "qemu/xxhash.h"
#include "transport.h"

/* From a doorbell to its first packet, and from sending to arrival */
#define LATENCY_NS      1000
#define JITTER_NS       2000
/* How far ahead of the link a port takes packets */
#define LOOKAHEAD_NS    10000
/* Senders wait from here on; one step can add two more. */
#define MAX_HELD        1024

struct IbDelayedPacket {
    QTAILQ_ENTRY(IbDelayedPacket) link;
    int64_t due;
    uint8_t port;
    uint16_t size;
    uint8_t bytes[];
};

static uint32_t draw(IbHca *hca, uint32_t limit)
{
    return qemu_xxhash4(hca->seed, hca->outlet.draws++) % limit;
}

static int64_t latency(IbHca *hca)
{
    return LATENCY_NS + draw(hca, JITTER_NS + 1);
}

/* A lane of speed 1 carries 2 Gbit/s of data. */
static int64_t time_on_link(const IbPort *port, uint32_t bytes)
{
    unsigned lanes = port->width == IB_WIDTH_12X ? 12 :
                     port->width == IB_WIDTH_8X ? 8 :
                     port->width == IB_WIDTH_4X ? 4 : 1;

    return DIV_ROUND_UP(4 * bytes, lanes * MAX(port->speed, 1));
}

void ib_qp_doorbell(IbQp *qp)
{
    if (qp->hca->timed) {
        ib_work_schedule_at(&qp->work, latency(qp->hca) +
                            qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL));
    } else {
        ib_qp_schedule(qp);
    }
}

bool ib_outlet_ready(IbQp *qp, uint16_t dlid)
{
    IbEgress *outlet = &qp->hca->outlet;
    IbPort *port = ib_qp_port(qp);

    if (qp->hca->timed) {
        int64_t room = outlet->busy_until[port->number - 1] - LOOKAHEAD_NS;

        if (room > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
            timer_mod_anticipate_ns(&outlet->timer, room);
            return false;
        }
    }
    return outlet->count < MAX_HELD && ib_port_ready(port, dlid);
}

/* By time, and in the order of sending among equals */
static void insert(IbEgress *outlet, IbDelayedPacket *held)
{
    IbDelayedPacket *before = QTAILQ_LAST(&outlet->held);

    while (before && before->due > held->due) {
        before = QTAILQ_PREV(before, link);
    }
    if (before) {
        QTAILQ_INSERT_AFTER(&outlet->held, before, held, link);
    } else {
        QTAILQ_INSERT_HEAD(&outlet->held, held, link);
    }
    outlet->count++;
    timer_mod_anticipate_ns(&outlet->timer, held->due);
}

static void hold(IbHca *hca, IbPort *port, const IbPacket *pkt, int64_t delay)
{
    IbEgress *outlet = &hca->outlet;
    unsigned i = port->number - 1;
    uint8_t bytes[IB_WIRE_MAX];
    int64_t due;
    IbDelayedPacket *held;
    size_t size;

    size = ib_packet_flatten(pkt, bytes, false);
    due = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    if (hca->timed) {
        outlet->busy_until[i] = MAX(outlet->busy_until[i], due) +
                                time_on_link(port, size);
        /* Jitter reorders nothing. */
        due = outlet->busy_until[i] + latency(hca);
        due = outlet->last_arrival[i] = MAX(outlet->last_arrival[i], due);
    }
    held = g_malloc(sizeof(*held) + size);
    *held = (IbDelayedPacket){ .due = due + delay,
                               .port = port->number,
                               .size = size };
    memcpy(held->bytes, bytes, size);
    insert(outlet, held);
}

static void send_after(IbHca *hca, IbPort *port, const IbPacket *pkt,
                       int64_t delay)
{
    if (hca->timed || delay) {
        hold(hca, port, pkt, delay);
    } else {
        ib_port_send(port, pkt);
    }
}

/* One bit of the payload, as if the CRCs had been computed afterwards */
static void corrupt(IbHca *hca, IbPort *port, IbPacket pkt)
{
    g_autofree uint8_t *payload = g_malloc(pkt.length);
    struct iovec iov = { payload, pkt.length };
    uint32_t bit = draw(hca, 8 * pkt.length);

    iov_to_buf(pkt.iov, pkt.iov_count, 0, payload, pkt.length);
    payload[bit / 8] ^= 1 << bit % 8;
    pkt.iov = &iov;
    pkt.iov_count = 1;
    send_after(hca, port, &pkt, 0);
}

void ib_outlet_send(IbQp *qp, const IbPacket *pkt)
{
    IbHca *hca = qp->hca;
    IbPort *port = ib_qp_port(qp);
    int64_t delay = 0;
    IbPacketFault mischief = hca->ops->mischief ?
                             hca->ops->mischief(qp, pkt, &delay) :
                             IB_PACKET_FAULT_NONE;

    if (mischief == IB_PACKET_FAULT_CORRUPT && pkt->length) {
        corrupt(hca, port, *pkt);
    } else if (mischief == IB_PACKET_FAULT_CORRUPT ||
               mischief == IB_PACKET_FAULT_DROP) {
        ib_port_drop(port, pkt, IB_DROP_FAULT);
    } else {
        send_after(hca, port, pkt,
                   mischief == IB_PACKET_FAULT_DELAY ? delay : 0);
        if (mischief == IB_PACKET_FAULT_DUPLICATE) {
            send_after(hca, port, pkt, 0);
        }
    }
}

static IbDelayedPacket *take_first(IbEgress *outlet)
{
    IbDelayedPacket *held = QTAILQ_FIRST(&outlet->held);

    QTAILQ_REMOVE(&outlet->held, held, link);
    outlet->count--;
    return held;
}

static void release(IbWork *work)
{
    IbHca *hca = container_of(work, IbHca, outlet.work);
    IbEgress *outlet = &hca->outlet;
    IbDelayedPacket *held = QTAILQ_FIRST(&outlet->held);
    struct iovec payload;
    IbPacket pkt;
    IbPort *port;

    if (!held) {
        return;
    }
    if (held->due > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
        timer_mod_anticipate_ns(&outlet->timer, held->due);
        return;
    }
    port = ib_node_port(&hca->node, held->port);
    if (ib_packet_parse(held->bytes, held->size, &pkt, &payload)) {
        if (!ib_port_ready(port, pkt.dlid)) {
            ib_work_block(work);
            return;
        }
        ib_loop_charge(held->size);
        ib_port_send(port, &pkt);
    }
    g_free(take_first(outlet));
    ib_work_schedule(work);
    if (outlet->count == MAX_HELD - 1) {
        ib_loop_unblock();
    }
}

static void timer_fired(void *opaque)
{
    IbEgress *outlet = opaque;

    ib_loop_enter();
    ib_work_schedule(&outlet->work);
    ib_loop_unblock();
    ib_loop_leave();
}

void ib_outlet_init(IbEgress *outlet)
{
    *outlet = (IbEgress) { };
    QTAILQ_INIT(&outlet->held);
    ib_work_init(&outlet->work, release);
    timer_init_ns(&outlet->timer, QEMU_CLOCK_VIRTUAL, timer_fired, outlet);
}

void ib_hca_reset(IbHca *hca)
{
    IbEgress *outlet = &hca->outlet;

    while (outlet->count) {
        g_free(take_first(outlet));
    }
    timer_del(&outlet->timer);
    ib_work_cancel(&outlet->work);
    ib_outlet_init(outlet);
    hca->member_count = 0;
}

static int put_held(QEMUFile *f, void *opaque, size_t size,
                    const VMStateField *field, JSONWriter *vmdesc)
{
    IbEgress *outlet = opaque;
    IbDelayedPacket *held;

    qemu_put_be32(f, outlet->count);
    QTAILQ_FOREACH(held, &outlet->held, link) {
        qemu_put_be64(f, held->due);
        qemu_put_byte(f, held->port);
        qemu_put_be16(f, held->size);
        qemu_put_buffer(f, held->bytes, held->size);
    }
    qemu_put_be64(f, timer_expire_time_ns(&outlet->timer));
    return 0;
}

static int get_held(QEMUFile *f, void *opaque, size_t size,
                    const VMStateField *field)
{
    IbHca *hca = container_of(opaque, IbHca, outlet);
    uint32_t count = qemu_get_be32(f);
    int64_t wake;

    while (hca->outlet.count < count) {
        IbDelayedPacket head = { };
        IbDelayedPacket *held;

        head.due = qemu_get_be64(f);
        head.port = qemu_get_byte(f);
        head.size = qemu_get_be16(f);
        if (count > MAX_HELD + 1 || head.size > IB_WIRE_MAX || head.due < 0 ||
            head.port < 1 || head.port > hca->node.port_count) {
            return -EINVAL;
        }
        held = g_malloc0(sizeof(*held) + head.size);
        *held = head;
        qemu_get_buffer(f, held->bytes, held->size);
        insert(&hca->outlet, held);
    }
    wake = qemu_get_be64(f);
    timer_del(&hca->outlet.timer);
    if (wake >= 0) {
        timer_mod_ns(&hca->outlet.timer, wake);
    }
    return 0;
}

static bool times_valid(void *opaque, int version_id)
{
    const IbEgress *outlet = opaque;

    for (int i = 0; i < IB_HCA_MAX_PORTS; i++) {
        if ((uint64_t)(outlet->busy_until[i] | outlet->last_arrival[i]) >> 62) {
            return false;
        }
    }
    return true;
}

static int outlet_post_load(void *opaque, int version_id)
{
    ib_work_schedule(&((IbEgress *)opaque)->work);
    return 0;
}

const VMStateDescription vmstate_ib_outlet = {
    .name = "ib-outlet",
    .post_load = outlet_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(draws, IbEgress),
        VMSTATE_INT64_ARRAY(busy_until, IbEgress, IB_HCA_MAX_PORTS),
        VMSTATE_INT64_ARRAY(last_arrival, IbEgress, IB_HCA_MAX_PORTS),
        VMSTATE_VALIDATE("times", times_valid),
        {
            .name = "held",
            .info = &(const VMStateInfo) { "ib-held", get_held, put_held },
            .size = sizeof(IbEgress),
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
