/*
 * The RoCE gateway's saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/fabric/gateway/vmstate.h"
#include "hw/rdma/fabric/vmstate.h"
#include "roce.h"

static bool roce_neighbour_is_valid(void *opaque, int version_id)
{
    const RoceNeighbour *n = opaque;

    return n->sl < 16 && n->requests <= ROCE_MAX_REQUESTS + 1;
}

static const VMStateDescription vmstate_neighbour = {
    .name = "ib-roce-neighbour",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(ip_or_lid, RoceNeighbour),
        VMSTATE_UINT64(used, RoceNeighbour),
        VMSTATE_INT64(due, RoceNeighbour),
        VMSTATE_UINT8(requests, RoceNeighbour),
        VMSTATE_BOOL(known, RoceNeighbour),
        VMSTATE_BUFFER(address, RoceNeighbour),
        VMSTATE_UINT8(sl, RoceNeighbour),
        VMSTATE_VALIDATE("neighbour in range", roce_neighbour_is_valid),
        VMSTATE_END_OF_LIST()
    },
};

/* Loaded frames need no check here: each is checked when it is sent. */
static int roce_iface_post_load(void *opaque, int version_id)
{
    RoceIface *iface = opaque;

    ib_work_cancel(&iface->work);
    ib_work_schedule(&iface->work);
    return 0;
}

static const VMStateDescription vmstate_iface = {
    .name = "ib-roce-iface",
    .post_load = roce_iface_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(uses, RoceIface),
        VMSTATE_STRUCT_ARRAY(neighbours, RoceIface, ROCE_NEIGHBOURS, 0,
                             vmstate_neighbour, RoceNeighbour),
        VMSTATE_IB_GATEWAY_QUEUE(queue, RoceIface, ETH_HLEN + ROCE_MAX_MTU),
        VMSTATE_END_OF_LIST()
    },
};

#define VMSTATE_MAC_BYTE(index) \
    VMSTATE_UINT8_EQUAL(parent_obj.conf.macaddr.a[index], IbRoce, \
                        IB_DIFFERS("mac"))

static const VMStateDescription vmstate_body = {
    .name = TYPE_IB_ROCE,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32_EQUAL(base, IbRoce, IB_DIFFERS("address")),
        VMSTATE_UINT16_EQUAL(lids, IbRoce, IB_DIFFERS("lids")),
        VMSTATE_UINT16_EQUAL(mtu, IbRoce, IB_DIFFERS("mtu")),
        VMSTATE_MAC_BYTE(0), VMSTATE_MAC_BYTE(1), VMSTATE_MAC_BYTE(2),
        VMSTATE_MAC_BYTE(3), VMSTATE_MAC_BYTE(4), VMSTATE_MAC_BYTE(5),
        VMSTATE_STRUCT(node, IbRoce, 0, vmstate_ib_node, IbNode),
        VMSTATE_STRUCT(subnet, IbRoce, 0, vmstate_iface, RoceIface),
        VMSTATE_STRUCT(ethernet, IbRoce, 0, vmstate_iface, RoceIface),
        VMSTATE_UINT64_ARRAY(drops, IbRoce, ROCE_DROP_COUNT),
        VMSTATE_INT64(hold_until, IbRoce),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_roce =
    IB_SEALED(TYPE_IB_ROCE, vmstate_body, ib_device_name);
