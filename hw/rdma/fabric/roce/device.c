/*
 * The ib-roce device: its properties, its counters and its saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "hw/rdma/fabric/device.h"
#include "hw/rdma/fabric/trace.h"
#include "hw/rdma/ib/sealed.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/cutils.h"
#include "qemu/sockets.h"
#include "roce.h"

#define DEFAULT_ADDRESS "10.78.0.0"
#define DEFAULT_LIDS    127

static const char *const drop_names[ROCE_DROP_COUNT] = {
    [ROCE_MALFORMED] = "malformed",
    [ROCE_PROTOCOL] = "protocol",
    [ROCE_FRAGMENT] = "fragment",
    [ROCE_CHECKSUM] = "checksum",
    [ROCE_ICRC] = "icrc",
    [ROCE_OPCODE] = "opcode",
    [ROCE_TOO_LONG] = "too-long",
    [ROCE_ADDRESS] = "address",
    [ROCE_MANAGEMENT] = "management",
    [ROCE_PARTITION] = "partition",
    [ROCE_PORT_DOWN] = "port-down",
    [ROCE_UNRESOLVED] = "unresolved",
    [ROCE_QUEUE_FULL] = "queue-full",
};

void roce_drop(IbRoce *s, RoceDrop cause)
{
    s->drops[cause]++;
    trace_ib_gateway_drop(s->node.guid, "RoCE", drop_names[cause]);
}

static bool check_addresses(IbRoce *s, Error **errp)
{
    const char *text = s->address ?: DEFAULT_ADDRESS;
    struct in_addr address;

    if (!s->lids || s->lids >= IB_LID_MULTICAST) {
        error_setg(errp, "'lids' must be from 1 to %d", IB_LID_MULTICAST - 1);
        return false;
    }
    if (inet_pton(AF_INET, text, &address) != 1) {
        error_setg(errp, "'address' must be an IPv4 address, not '%s'", text);
        return false;
    }
    s->base = ntohl(address.s_addr);
    if (!roce_is_host(s->base) || !roce_is_host(s->base + s->lids)) {
        error_setg(errp, "'address' and the %u after it must be unicast "
                   "addresses", s->lids);
        return false;
    }
    return true;
}

static IbNode *roce_create(IbNic *nic, Error **errp)
{
    IbRoce *s = IB_ROCE(nic);

    if (s->mtu < ROCE_MIN_MTU || s->mtu > ROCE_MAX_MTU) {
        error_setg(errp, "'mtu' must be from %d to %d", ROCE_MIN_MTU,
                   ROCE_MAX_MTU);
        return NULL;
    }
    if (!is_unicast_ether_addr(roce_mac(s))) {
        error_setg(errp, "'mac' must be a unicast address");
        return NULL;
    }
    if (!check_addresses(s, errp)) {
        return NULL;
    }
    /* QEMU's own default is the same in every process. */
    if (buffer_is_zero(roce_mac(s), ETH_ALEN)) {
        stw_be_p(nic->conf.macaddr.a, 0x021c);
        stl_be_p(nic->conf.macaddr.a + 2, s->base);
    }
    roce_ethernet_init(s);
    roce_subnet_init(s);
    return &s->node;
}

static void roce_destroy(IbNic *nic)
{
    IbRoce *s = IB_ROCE(nic);

    ib_node_destroy(&s->node);
    ib_work_cancel(&s->subnet.work);
}

static void roce_realize(DeviceState *dev, Error **errp)
{
    ERRP_GUARD();

    DEVICE_CLASS(object_class_by_name(TYPE_IB_NIC))->realize(dev, errp);
    if (!*errp) {
        roce_subnet_cabled(IB_ROCE(dev));
    }
}

static bool roce_has_room(IbNic *nic)
{
    return IB_ROCE(nic)->subnet.queue.count < ROCE_ROOM_BELOW;
}

static void roce_receive(IbNic *nic, const uint8_t *frame, size_t size)
{
    roce_ethernet_receive(IB_ROCE(nic), frame, size);
}

static void roce_resume(IbNic *nic)
{
    IbRoce *s = IB_ROCE(nic);

    s->ethernet_busy = false;
    ib_work_schedule(&s->ethernet.work);
}

static void get_lid(Object *obj, Visitor *v, const char *name, void *opaque,
                    Error **errp)
{
    const IbPort *port = IB_ROCE(obj)->port;
    uint16_t lid = DEVICE(obj)->realized ? port->lid : 0;

    visit_type_uint16(v, name, &lid, errp);
}

static void roce_instance_init(Object *obj)
{
    object_property_add(obj, "lid", "uint16", get_lid, NULL, NULL, NULL);
    object_property_set_description(obj, "lid", "read-only: its own LID");
    for (RoceDrop cause = 0; cause < ROCE_DROP_COUNT; cause++) {
        ib_add_drop_counter(obj, drop_names[cause],
                            &IB_ROCE(obj)->drops[cause]);
    }
}

static bool neighbour_is_valid(void *opaque, int version_id)
{
    const RoceNeighbour *n = opaque;

    return n->sl < 16 && n->asks <= ROCE_ASKS + 1;
}

static const VMStateDescription vmstate_neighbour = {
    .name = "ib-roce-neighbour",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(key, RoceNeighbour),
        VMSTATE_UINT64(used, RoceNeighbour),
        VMSTATE_INT64(due, RoceNeighbour),
        VMSTATE_UINT8(asks, RoceNeighbour),
        VMSTATE_BOOL(known, RoceNeighbour),
        VMSTATE_BUFFER(address, RoceNeighbour),
        VMSTATE_UINT8(sl, RoceNeighbour),
        VMSTATE_VALIDATE("neighbour in range", neighbour_is_valid),
        VMSTATE_END_OF_LIST()
    },
};

/* The frames are checked as they leave. */
static int leg_post_load(void *opaque, int version_id)
{
    RoceLeg *leg = opaque;

    ib_work_cancel(&leg->work);
    ib_work_schedule(&leg->work);
    return 0;
}

static const VMStateDescription vmstate_leg = {
    .name = "ib-roce-leg",
    .post_load = leg_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(uses, RoceLeg),
        VMSTATE_STRUCT_ARRAY(neighbours, RoceLeg, ROCE_NEIGHBOURS, 0,
                             vmstate_neighbour, RoceNeighbour),
        VMSTATE_IB_GATEWAY_QUEUE(queue, RoceLeg, ETH_HLEN + ROCE_MAX_MTU),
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
        VMSTATE_STRUCT(subnet, IbRoce, 0, vmstate_leg, RoceLeg),
        VMSTATE_STRUCT(ethernet, IbRoce, 0, vmstate_leg, RoceLeg),
        VMSTATE_UINT64_ARRAY(drops, IbRoce, ROCE_DROP_COUNT),
        VMSTATE_INT64(hold_until, IbRoce),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_roce =
    IB_SEALED(TYPE_IB_ROCE, vmstate_body, ib_device_name);

static const Property roce_properties[] = {
    DEFINE_PROP_STRING("address", IbRoce, address),
    DEFINE_PROP_UINT16("lids", IbRoce, lids, DEFAULT_LIDS),
    DEFINE_PROP_UINT16("mtu", IbRoce, mtu, ROCE_MAX_MTU),
    DEFINE_PROP_MACADDR("mac", IbRoce, parent_obj.conf.macaddr),
};

static const IbPropertyHelp roce_help[] = {
    { "address", "LID n has this IP address plus n" },
    { "lids", "the highest LID that has an address" },
    { "mtu", "the longest IP packet" },
    { "mac", "for all of its addresses; by default it follows from 'address'" },
    { }
};

static void roce_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    IbNicClass *nc = IB_NIC_CLASS(klass);

    dc->desc = "Gateway between InfiniBand and RoCEv2";
    dc->realize = roce_realize;
    dc->vmsd = &vmstate_roce;
    device_class_set_props(dc, roce_properties);
    ib_describe_properties(klass, roce_help);
    nc->create = roce_create;
    nc->destroy = roce_destroy;
    nc->has_room = roce_has_room;
    nc->receive = roce_receive;
    nc->resume = roce_resume;
}

static const TypeInfo roce_types[] = {
    {
        .name = TYPE_IB_ROCE,
        .parent = TYPE_IB_NIC,
        .instance_size = sizeof(IbRoce),
        .instance_init = roce_instance_init,
        .class_init = roce_class_init,
    },
};

DEFINE_TYPES(roce_types)
