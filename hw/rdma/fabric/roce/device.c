/*
 * The ib-roce device: its properties and its counters
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "hw/rdma/fabric/device.h"
#include "hw/rdma/fabric/trace.h"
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

static bool roce_parse_addresses(IbRoce *s, Error **errp)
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
    if (!roce_parse_addresses(s, errp)) {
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

static void roce_get_lid(Object *obj, Visitor *v, const char *name,
                         void *opaque, Error **errp)
{
    const IbPort *port = IB_ROCE(obj)->port;
    uint16_t lid = DEVICE(obj)->realized ? port->lid : 0;

    visit_type_uint16(v, name, &lid, errp);
}

static void roce_instance_init(Object *obj)
{
    object_property_add(obj, "lid", "uint16", roce_get_lid, NULL, NULL, NULL);
    object_property_set_description(obj, "lid",
                                    "read-only: LID of the gateway's port");
    for (RoceDrop cause = 0; cause < ROCE_DROP_COUNT; cause++) {
        ib_add_drop_counter(obj, drop_names[cause],
                            &IB_ROCE(obj)->drops[cause]);
    }
}

static const Property roce_properties[] = {
    DEFINE_PROP_STRING("address", IbRoce, address),
    DEFINE_PROP_UINT16("lids", IbRoce, lids, DEFAULT_LIDS),
    DEFINE_PROP_UINT16("mtu", IbRoce, mtu, ROCE_MAX_MTU),
    DEFINE_PROP_MACADDR("mac", IbRoce, parent_obj.conf.macaddr),
};

static const IbPropertyHelp roce_help[] = {
    { "address", "base IPv4 address: LID n has this address plus n" },
    { "lids", "highest LID that has an IP address" },
    { "mtu", "MTU of the Ethernet side, 320 to 4160" },
    { "mac", "MAC address of the gateway; by default derived from 'address'" },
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
