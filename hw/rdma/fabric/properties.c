/*
 * The properties that several InfiniBand devices have
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "hw/rdma/fabric/sm.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "device.h"

static const IbPropertyHelp common_help[] = {
    { "switch", "ID of an ib-switch to use in place of the built-in one" },
    { "guid", "node GUID; 0 to derive one from the order of the devices" },
    { "netdev", "ID of a stream or dgram netdev to use as the cable" },
    { "netdev2", "ID of a stream or dgram netdev to use as the cable of port"
                 " 2" },
    { "link-crc", "have the peer on a netdev send CRCs, and check them" },
    { "link-shm", "use shared memory if the netdev is a unix stream socket" },
    { "link-timeout", "seconds of silence after which the peer on a netdev "
                      "counts as dead; 0 for never" },
    { "sm", "run a subnet manager on each port that has a netdev" },
    { "priority", "priority of the subnet manager, 0 to 15" },
    { "fault", "faults, separated by ';' and with their commas doubled" },
    { "seed", "seed of the jitter and of faults that have a probability" },
    { "capture", "pcap file in which to record all packets" },
    { }
};

void ib_describe_properties(ObjectClass *klass, const IbPropertyHelp *own)
{
    ObjectClass *parent = object_class_get_parent(klass);

    for (const IbPropertyHelp *help = common_help; help->name; help++) {
        if (object_class_property_find(klass, help->name) &&
            !object_class_property_find(parent, help->name)) {
            object_class_property_set_description(klass, help->name,
                                                  help->text);
        }
    }
    for (; own->name; own++) {
        object_class_property_set_description(klass, own->name, own->text);
    }
}

void ib_visit_enum(Object *obj, Visitor *v, const char *name, void *opaque,
                   Error **errp)
{
    const Property *prop = opaque;

    visit_type_enum(v, name, object_field_prop_ptr(obj, prop),
                    prop->info->enum_table, errp);
}

void ib_set_default_enum(ObjectProperty *op, const Property *prop)
{
    object_property_set_default_str(
        op, qapi_enum_lookup(prop->info->enum_table, prop->defval.i));
}

void ib_add_drop_counter(Object *obj, const char *cause, const uint64_t *count)
{
    g_autofree char *name = g_strconcat("dropped-", cause, NULL);

    object_property_add_uint64_ptr(obj, name, count, OBJ_PROP_FLAG_READ);
    object_property_set_description(obj, name,
                                    "read-only: drops with this cause");
}

bool ib_check_single_port_guid(uint64_t guid, Error **errp)
{
    if (guid == UINT64_MAX) {
        error_setg(errp, "'guid' is too high: the port has this GUID plus 1");
        return false;
    }
    return true;
}

bool ib_check_priority(uint8_t priority, Error **errp)
{
    if (priority > IB_SM_PRIORITY_MAX) {
        error_setg(errp, "'priority' must be from 0 to %d", IB_SM_PRIORITY_MAX);
        return false;
    }
    return true;
}
