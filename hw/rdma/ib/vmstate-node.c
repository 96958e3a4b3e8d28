/*
 * The saved state of a node: its ports, egress, agents and faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/debug/hooks.h"
#include "hw/rdma/ib/vmstate.h"
#include "agent/internal.h"
#include "core/core.h"

static void ib_node_undo_load(void *node)
{
    ib_egress_reset(node);
}

/* What a stream has no subsection for is left empty. */
static int ib_node_pre_load(void *opaque)
{
    IbNode *node = opaque;

    IB_UNDO_KEEP(node, compat, seed);
    ib_undo_call(ib_node_undo_load, node, NULL);
    node->compat = IB_COMPAT_FORMAT1;
    node->seed = 0;
    ib_egress_reset(node);
    if (node->agent) {
        ib_agent_prepare_load(node);
    }
    if (node->hooks.debug) {
        ib_debug_prepare_load(node);
    }
    return 0;
}

static int ib_node_post_load(void *opaque, int version_id)
{
    const IbNode *node = opaque;

    if (node->compat < IB_COMPAT_FORMAT1 || node->compat > IB_COMPAT_LATEST) {
        error_report("the saved state has compat=%u, which is unknown",
                     node->compat);
        return -EINVAL;
    }
    for (unsigned i = 0; i < node->port_slots; i++) {
        const IbPort *port = &node->ports[i];
        uint64_t guid = ib_port_is_end(port) ? ib_port_own_guid(port) : 0;

        if (!ib_port_settings_valid(port) || port->guids[0] != guid) {
            error_report("InfiniBand port %u: a saved setting is out of range",
                         port->number);
            return -EINVAL;
        }
    }
    return 0;
}

static bool ib_seed_needed(void *opaque)
{
    return ((IbNode *)opaque)->seed;
}

static const VMStateDescription vmstate_ib_node_seed = {
    .name = "ib-node/seed",
    .needed = ib_seed_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(seed, IbNode),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_compat_needed(void *opaque)
{
    return !ib_node_is_format1(opaque);
}

static const VMStateDescription vmstate_ib_node_compat = {
    .name = "ib-node/compat",
    .needed = ib_compat_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(compat, IbNode),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_node = {
    .name = "ib-node",
    .pre_load = ib_node_pre_load,
    .post_load = ib_node_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, IbNode, IB_DIFFERS("guid")),
        VMSTATE_UINT8_EQUAL(port_count, IbNode, IB_DIFFERS("ports")),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT16(ports, IbNode, port_slots,
                                             vmstate_ib_port, IbPort),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_node_agents,
        &vmstate_ib_node_seed,
        &vmstate_ib_node_egress,
        &vmstate_ib_node_faults,
        &vmstate_ib_node_compat,
        NULL
    },
};
