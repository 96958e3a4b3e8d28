/*
 * A switch's saved state
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/fabric/vmstate.h"
#include "internal.h"

static int switch_pre_load(void *opaque)
{
    IbSwitch *sw = opaque;

    IB_UNDO_KEEP(sw, linear_top, multicast);
    return 0;
}

static int switch_post_load(void *opaque, int version_id)
{
    const IbSwitch *sw = opaque;

    if (sw->linear_top >= IB_SWITCH_LIDS) {
        error_report("the saved LinearFDBTop is out of range");
        return -EINVAL;
    }
    return 0;
}

/* The tables may hold anything: forwarding skips ports that do not exist. */
const VMStateDescription vmstate_ib_switch = {
    .name = "ib-switch-node",
    .pre_load = switch_pre_load,
    .post_load = switch_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(node, IbSwitch, 0, vmstate_ib_node, IbNode),
        VMSTATE_UINT16(linear_top, IbSwitch),
        VMSTATE_UINT8(multicast_primary, IbSwitch),
        VMSTATE_UINT8(multicast_other, IbSwitch),
        VMSTATE_UINT8(life_time, IbSwitch),
        VMSTATE_BOOL(port_changed, IbSwitch),
        VMSTATE_BUFFER(linear, IbSwitch),
        VMSTATE_UINT64_ARRAY(multicast, IbSwitch, IB_SWITCH_MLIDS),
        VMSTATE_END_OF_LIST()
    },
};

static bool switch_is_managed(void *opaque, int version_id)
{
    return IB_SWITCH(opaque)->managed;
}

static const VMStateDescription vmstate_switch_body = {
    .name = TYPE_IB_SWITCH,
    .version_id = IB_VMSTATE_VERSION,
    .minimum_version_id = IB_VMSTATE_VERSION,
    .fields = (const VMStateField[]) {
        VMSTATE_IB_FLAG_EQUAL(managed, IbSwitchDevice, "managed"),
        VMSTATE_STRUCT(sw, IbSwitchDevice, 0, vmstate_ib_switch, IbSwitch),
        VMSTATE_STRUCT_TEST(sm, IbSwitchDevice, switch_is_managed, 0,
                            vmstate_ib_sm, IbSm),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_switch_device =
    IB_VMSTATE_SECTION(TYPE_IB_SWITCH, vmstate_switch_body, ib_device_name);
