/*
 * The ib-switch device
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "internal.h"

#define DEFAULT_PORTS   32
#define DEFAULT_GUID    0x525400ffff000000ULL
#define BUILTIN_NAME    "ib-switch"

IbSwitchDevice *ib_builtin_switch(Error **errp)
{
    Object *machine = qdev_get_machine();
    Object *obj = object_resolve_path_component(machine, BUILTIN_NAME);

    if (!obj) {
        obj = object_new(TYPE_IB_SWITCH);
        object_property_add_child(machine, BUILTIN_NAME, obj);
        if (!qdev_realize_and_unref(DEVICE(obj), NULL, errp)) {
            object_unparent(obj);
            return NULL;
        }
    }
    return IB_SWITCH(obj);
}

IbNode *ib_switch_device_node(IbSwitchDevice *s)
{
    return &s->sw.node;
}

IbPort *ib_switch_free_port(IbSwitchDevice *s, unsigned after)
{
    IbPort *port;

    do {
        port = ib_node_port(&s->sw.node, ++after);
    } while (port && ib_port_is_cabled(port));
    return port;
}

static void ib_switch_realize(DeviceState *dev, Error **errp)
{
    IbSwitchDevice *s = IB_SWITCH(dev);
    IbPartitions partitions;

    if (!s->ports || s->ports > IB_MAX_PORTS) {
        error_setg(errp, "'ports' must be from 1 to %d", IB_MAX_PORTS);
        return;
    }
    if (!ib_check_priority(s->priority, errp) ||
        !ib_partitions_parse(&partitions, s->pkeys ?: "", errp)) {
        return;
    }
    if (s->pkeys && !s->managed) {
        error_setg(errp, "'pkeys' needs the switch's own subnet manager");
        return;
    }
    if (!s->guid) {
        s->guid = DEFAULT_GUID;
        while (!ib_check_guid_range(s->guid, 1, NULL)) {
            s->guid++;
        }
    } else if (!ib_check_guid_range(s->guid, 1, errp)) {
        return;
    }

    ib_switch_init(&s->sw, s->guid, s->ports);
    if (!ib_debug_attach(&s->sw.node, dev, &s->debug, errp)) {
        ib_node_destroy(&s->sw.node);
        return;
    }
    if (s->managed) {
        ib_sm_init(&s->sm, ib_node_port(&s->sw.node, 0), s->priority);
        ib_sa_set_partitions(&s->sm.sa, &partitions);
    }
    ib_claim_guids(&s->sw.node);
}

static const Property ib_switch_properties[] = {
    DEFINE_PROP_UINT64("guid", IbSwitchDevice, guid, 0),
    DEFINE_PROP_UINT8("ports", IbSwitchDevice, ports, DEFAULT_PORTS),
    DEFINE_PROP_BOOL("managed", IbSwitchDevice, managed, true),
    DEFINE_PROP_UINT8("priority", IbSwitchDevice, priority,
                      IB_SM_PRIORITY_SWITCH),
    DEFINE_PROP_STRING("pkeys", IbSwitchDevice, pkeys),
    DEFINE_IB_DEBUG_PROPERTIES(IbSwitchDevice, debug),
};

static const IbPropertyHelp ib_switch_help[] = {
    { "ports", "number of ports, 1 to " stringify(IB_MAX_PORTS) },
    { "managed", "run a subnet manager on the switch" },
    { "pkeys", "P_Keys of further partitions for all ports, separated by ':'" },
    { }
};

/* A switch has no reset, since a real one is not part of the machine. */
static void ib_switch_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "InfiniBand switch with a subnet manager";
    dc->realize = ib_switch_realize;
    dc->vmsd = &vmstate_ib_switch_device;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_switch_properties);
    ib_describe_properties(klass, ib_switch_help);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

static const TypeInfo ib_switch_types[] = {
    {
        .name = TYPE_IB_SWITCH,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbSwitchDevice),
        .class_init = ib_switch_class_init,
    },
};

DEFINE_TYPES(ib_switch_types)
