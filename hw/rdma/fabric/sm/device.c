/*
 * The ib-port-manager device: a subnet manager on an adapter's port
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "hw/rdma/fabric/device.h"
#include "hw/rdma/fabric/sm.h"
#include "hw/rdma/ib/vmstate.h"

#define TYPE_IB_PORT_MANAGER "ib-port-manager"
OBJECT_DECLARE_SIMPLE_TYPE(IbPortManager, IB_PORT_MANAGER)

struct IbPortManager {
    DeviceState parent_obj;

    IbSm sm;
};

void ib_port_manager_add(DeviceState *owner, IbPort *port, uint8_t priority)
{
    DeviceState *dev = qdev_new(TYPE_IB_PORT_MANAGER);

    ib_sm_init(&IB_PORT_MANAGER(dev)->sm, port, priority);
    object_property_add_child(OBJECT(owner), "manager[*]", OBJECT(dev));
    qdev_realize_and_unref(dev, NULL, &error_abort);
}

static char *ib_port_manager_label(void *opaque)
{
    return g_strdup_printf("subnet manager on port 0x%016" PRIx64,
                           IB_PORT_MANAGER(opaque)->sm.port->guids[0]);
}

static const VMStateDescription vmstate_ib_port_manager_body = {
    .name = TYPE_IB_PORT_MANAGER,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(sm, IbPortManager, 0, vmstate_ib_sm, IbSm),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_port_manager =
    IB_VMSTATE_SECTION(TYPE_IB_PORT_MANAGER, vmstate_ib_port_manager_body,
                       ib_port_manager_label);

static void ib_port_manager_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Subnet manager on an InfiniBand adapter's port";
    dc->vmsd = &vmstate_ib_port_manager;
    dc->hotpluggable = false;
    /* The adapter's 'sm' property creates it. */
    dc->user_creatable = false;
}

static const TypeInfo ib_port_manager_types[] = {
    {
        .name = TYPE_IB_PORT_MANAGER,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbPortManager),
        .class_init = ib_port_manager_class_init,
    },
};

DEFINE_TYPES(ib_port_manager_types)
