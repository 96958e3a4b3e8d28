/*
 * The RoCE gateway's saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/fabric/gateway/vmstate.h"
#include "hw/rdma/fabric/vmstate.h"
#include "qemu/error-report.h"
#include "roce.h"

static int roce_neighbour_post_load(void *opaque, int version_id)
{
    const RoceNeighbour *n = opaque;

    if (n->sl >= 16 || n->requests > ROCE_MAX_REQUESTS + 1) {
        error_report("a saved neighbour has a value out of range");
        return -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_roce_neighbour = {
    .name = "ib-roce-neighbour",
    .post_load = roce_neighbour_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(ip_or_lid, RoceNeighbour),
        VMSTATE_UINT64(used, RoceNeighbour),
        VMSTATE_INT64(due, RoceNeighbour),
        VMSTATE_UINT8(requests, RoceNeighbour),
        VMSTATE_BOOL(known, RoceNeighbour),
        VMSTATE_BUFFER(address, RoceNeighbour),
        VMSTATE_UINT8(sl, RoceNeighbour),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_roce_queue =
    IB_GATEWAY_QUEUE_VMSTATE(ETH_HLEN + ROCE_MAX_MTU);

static int roce_iface_pre_load(void *opaque)
{
    RoceIface *iface = opaque;

    IB_UNDO_KEEP(iface, uses, neighbours);
    return 0;
}

/* Loaded frames need no check here: each is checked when it is sent. */
static int roce_iface_post_load(void *opaque, int version_id)
{
    RoceIface *iface = opaque;

    ib_work_cancel(&iface->work);
    ib_work_schedule(&iface->work);
    return 0;
}

static const VMStateDescription vmstate_roce_iface = {
    .name = "ib-roce-iface",
    .pre_load = roce_iface_pre_load,
    .post_load = roce_iface_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(uses, RoceIface),
        VMSTATE_STRUCT_ARRAY(neighbours, RoceIface, ROCE_NEIGHBOURS, 0,
                             vmstate_roce_neighbour, RoceNeighbour),
        VMSTATE_STRUCT(queue, RoceIface, 0, vmstate_roce_queue, IbGatewayQueue),
        VMSTATE_END_OF_LIST()
    },
};

/* A new cause goes into a subsection. */
QEMU_BUILD_BUG_ON(ROCE_DROP_COUNT != 13);

static int roce_pre_load(void *opaque)
{
    IbRoce *s = opaque;

    IB_UNDO_KEEP(s, drops, drops);
    IB_UNDO_KEEP(s, hold_until, hold_until);
    return 0;
}

static int roce_post_load(void *opaque, int version_id)
{
    IbRoce *s = opaque;

    if (s->hold_until > 0) {
        ib_work_schedule_at(&s->ingress_work, s->hold_until);
    }
    return 0;
}

#define VMSTATE_MAC_BYTE(index) \
    VMSTATE_UINT8_EQUAL(parent_obj.conf.macaddr.a[index], IbRoce, \
                        IB_DIFFERS("mac"))

static const VMStateDescription vmstate_roce_body = {
    .name = TYPE_IB_ROCE,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .pre_load = roce_pre_load,
    .post_load = roce_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32_EQUAL(base, IbRoce, IB_DIFFERS("address")),
        VMSTATE_UINT16_EQUAL(lids, IbRoce, IB_DIFFERS("lids")),
        VMSTATE_UINT16_EQUAL(mtu, IbRoce, IB_DIFFERS("mtu")),
        VMSTATE_MAC_BYTE(0), VMSTATE_MAC_BYTE(1), VMSTATE_MAC_BYTE(2),
        VMSTATE_MAC_BYTE(3), VMSTATE_MAC_BYTE(4), VMSTATE_MAC_BYTE(5),
        VMSTATE_STRUCT(node, IbRoce, 0, vmstate_ib_node, IbNode),
        VMSTATE_STRUCT(subnet, IbRoce, 0, vmstate_roce_iface, RoceIface),
        VMSTATE_STRUCT(ethernet, IbRoce, 0, vmstate_roce_iface, RoceIface),
        VMSTATE_IB_COUNTER("drop-malformed", IbRoce, drops[ROCE_MALFORMED]),
        VMSTATE_IB_COUNTER("drop-protocol", IbRoce, drops[ROCE_PROTOCOL]),
        VMSTATE_IB_COUNTER("drop-fragment", IbRoce, drops[ROCE_FRAGMENT]),
        VMSTATE_IB_COUNTER("drop-checksum", IbRoce, drops[ROCE_CHECKSUM]),
        VMSTATE_IB_COUNTER("drop-icrc", IbRoce, drops[ROCE_ICRC]),
        VMSTATE_IB_COUNTER("drop-opcode", IbRoce, drops[ROCE_OPCODE]),
        VMSTATE_IB_COUNTER("drop-too-long", IbRoce, drops[ROCE_TOO_LONG]),
        VMSTATE_IB_COUNTER("drop-address", IbRoce, drops[ROCE_ADDRESS]),
        VMSTATE_IB_COUNTER("drop-management", IbRoce, drops[ROCE_MANAGEMENT]),
        VMSTATE_IB_COUNTER("drop-partition", IbRoce, drops[ROCE_PARTITION]),
        VMSTATE_IB_COUNTER("drop-port-down", IbRoce, drops[ROCE_PORT_DOWN]),
        VMSTATE_IB_COUNTER("drop-unresolved", IbRoce, drops[ROCE_UNRESOLVED]),
        VMSTATE_IB_COUNTER("drop-queue-full", IbRoce, drops[ROCE_QUEUE_FULL]),
        VMSTATE_INT64(hold_until, IbRoce),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_roce =
    IB_VMSTATE_SECTION(TYPE_IB_ROCE, vmstate_roce_body, ib_device_name);
