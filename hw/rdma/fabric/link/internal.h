/*
 * What the files of a cable to another process share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_LINK_INTERNAL_H
#define HW_RDMA_FABRIC_LINK_INTERNAL_H

#include "qemu/timer.h"
#include "hw/qdev-core.h"
#include "protocol.h"

/* The caps on the queues, in packets */
#define SMP_QUEUE_MAX   64
#define DATA_QUEUE_MAX  2048
#define BACKLOG_MAX     2048

/* A flattened packet in a queue */
typedef struct QueuedPacket {
    uint16_t dlid;
    uint16_t size;
    uint8_t bytes[];
} QueuedPacket;

typedef struct Flow {
    uint16_t dlid;
    GQueue packets;
} Flow;

static inline unsigned lane_of_vl(uint8_t vl)
{
    return vl == IB_VL_MANAGEMENT ? IB_LANE_SMP : IB_LANE_DATA;
}

/* remote.c */
bool remote_params_valid(const IbLinkParams *params);

/* queue.c: remote_enqueue() and remote_hold() fail if the queue is full. */
void remote_queues_init(IbRemote *r);
void remote_queues_clear(IbRemote *r);
bool remote_enqueue(IbRemote *r, const IbPacket *pkt);
QueuedPacket *remote_dequeue(IbRemote *r, unsigned lane);
bool remote_has_room(IbRemote *r, uint16_t dlid);
bool remote_hold(IbRemote *r, const IbPacket *pkt);
void remote_forward(IbRemote *r, const IbPacket *pkt);

#define TICK_NS         (NANOSECONDS_PER_SECOND / IB_REMOTE_TICKS_PER_S)

#define TYPE_IB_NETDEV "ib-netdev"

typedef struct Cable {
    DeviceState parent_obj;

    IbRemote remote;
    DeviceState *owner;
    NetClientState *nc;
    bool is_stream;
    bool started;           /* the netdev is known to have a socket */
    bool connected;
    QEMUTimer tick;

    size_t waiting;         /* the size of the pending frame, or 0 */
    bool written;           /* that frame is written, but not yet polled */
    QEMUTimer retry;
    int64_t retry_delay;
} Cable;

DECLARE_INSTANCE_CHECKER(Cable, IB_NETDEV, TYPE_IB_NETDEV)

static inline int64_t cable_now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static inline void cable_arm_tick(Cable *c)
{
    /* Align the ticks of all cables, so that they wake QEMU only once. */
    timer_mod(&c->tick, QEMU_ALIGN_UP(cable_now() + 1, TICK_NS));
}

/* vmstate.c */
extern const VMStateDescription vmstate_cable;

#endif
