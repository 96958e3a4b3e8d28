/*
 * What an adapter's ports are cabled to
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_ATTACH_H
#define HW_RDMA_FABRIC_ATTACH_H

#include "hw/qdev-core.h"
#include "hw/rdma/debug/hooks.h"
#include "hw/rdma/fabric/netdev.h"

#define TYPE_IB_SWITCH "ib-switch"
OBJECT_DECLARE_SIMPLE_TYPE(IbSwitchDevice, IB_SWITCH)

#define IB_ATTACH_NETDEVS   2

/*
 * An adapter embeds this without looking inside.  If it is all zeros, every
 * port goes to the built-in switch.
 */
typedef struct IbAttachment {
    IbSwitchDevice *switch_dev;
    NICConf netdevs[IB_ATTACH_NETDEVS];
    IbNetdevOptions options;
    bool managed;
    uint8_t priority;
    IbDebugOptions debug;
} IbAttachment;

/* For the list of properties of an adapter with one port and no agents */
#define DEFINE_IB_CABLE_PROPERTIES(state, field) \
    DEFINE_PROP_LINK("switch", state, field.switch_dev, TYPE_IB_SWITCH, \
                     IbSwitchDevice *), \
    DEFINE_PROP_NETDEV("netdev", state, field.netdevs[0].peers), \
    DEFINE_IB_NETDEV_OPTIONS(state, field.options), \
    DEFINE_IB_DEBUG_PROPERTIES(state, field.debug)

/* For the list of properties of any other adapter */
#define DEFINE_IB_ATTACHMENT_PROPERTIES(state, field) \
    DEFINE_IB_CABLE_PROPERTIES(state, field), \
    DEFINE_PROP_NETDEV("netdev2", state, field.netdevs[1].peers), \
    DEFINE_PROP_BOOL("sm", state, field.managed, true), \
    DEFINE_PROP_UINT8("priority", state, field.priority, 0)

/* The PropertyInfo of a QAPI enum; QEMU keeps its own to hw/core. */
#define IB_ENUM_PROPERTY(Type) {                    \
    .type = #Type,                                  \
    .enum_table = &Type##_lookup,                   \
    .get = ib_visit_enum,                           \
    .set = ib_visit_enum,                           \
    .set_default_value = ib_set_default_enum,       \
}

void ib_visit_enum(Object *obj, Visitor *v, const char *name, void *opaque,
                   Error **errp);
void ib_set_default_enum(ObjectProperty *op, const Property *prop);

typedef struct IbPropertyHelp {
    const char *name;       /* NULL ends a list */
    const char *text;
} IbPropertyHelp;

/*
 * Set the help text of the properties in @own, and of "guid" and the
 * attachment's properties if @klass has them.  Call this after
 * device_class_set_props().
 */
void ib_describe_properties(ObjectClass *klass, const IbPropertyHelp *own);

/*
 * Give @node its debugging tools and cable every port, as the last step of
 * realizing @owner.  Ports without a netdev go to the chosen switch, or to one
 * built-in managed switch.  On failure nothing is cabled.
 */
bool ib_attach(IbAttachment *attachment, DeviceState *owner, IbNode *node,
               Error **errp);

#endif
