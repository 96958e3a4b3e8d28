/*
 * Saving and loading a node, its ports and its egress
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/core/wire.h"
#include "hw/rdma/ib/agent/internal.h"
#include "hw/rdma/ib/sealed.h"
#include "migration/qemu-file-types.h"
#include "core.h"

#define SAVED_OPCODES (IB_OPCODE(IB_UD, IB_OP_SEND_ONLY_IMM) + 1)

static const VMStateDescription vmstate_traffic = {
    .name = "ib-traffic",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_SUB_ARRAY(packets, IbTraffic, 0, SAVED_OPCODES),
        VMSTATE_UINT64_SUB_ARRAY(bytes, IbTraffic, 0, SAVED_OPCODES),
        VMSTATE_UINT64(multicast, IbTraffic),
        VMSTATE_UINT64_ARRAY(naks, IbTraffic, IB_NAK_COUNT),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_counters = {
    .name = "ib-counters",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(sent, IbCounters, 0, vmstate_traffic, IbTraffic),
        VMSTATE_STRUCT(received, IbCounters, 0, vmstate_traffic, IbTraffic),
        VMSTATE_UINT64(resends, IbCounters),
        VMSTATE_UINT64(timeouts, IbCounters),
        VMSTATE_UINT64(link_downs, IbCounters),
        VMSTATE_UINT64(smp_overflows, IbCounters),
        VMSTATE_UINT64(pkeys_outbound, IbCounters),
        VMSTATE_UINT64_ARRAY(drops, IbCounters, IB_DROP_COUNT),
        VMSTATE_END_OF_LIST()
    },
};

/* Cables come from the command line, so the state must fit those there are. */
static bool link_is_valid(const IbPort *port)
{
    if (port->state == IB_PORT_DOWN) {
        return port->number && port->phys_state >= IB_PHYS_SLEEP &&
               port->phys_state <= IB_PHYS_DISABLED;
    }
    return port->state >= IB_PORT_INIT && port->state <= IB_PORT_ACTIVE &&
           port->phys_state == IB_PHYS_LINK_UP && port->plugged &&
           (ib_port_is_cabled(port) || !port->number);
}

static int port_post_load(void *opaque, int version_id)
{
    const IbPort *port = opaque;
    uint64_t guid = ib_port_is_end(port) ? port->node->guid + port->number : 0;

    if (!link_is_valid(port)) {
        error_report("InfiniBand port %u: the saved link state does not fit "
                     "the cabling", port->number);
        return -EINVAL;
    }
    if (!ib_port_settings_valid(port) || port->guids[0] != guid) {
        error_report("InfiniBand port %u: a saved setting is out of range",
                     port->number);
        return -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_port = {
    .name = "ib-port",
    .post_load = port_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(plugged, IbPort),
        VMSTATE_UINT8(state, IbPort),
        VMSTATE_UINT8(phys_state, IbPort),
        VMSTATE_UINT8(width, IbPort),
        VMSTATE_UINT8(speed, IbPort),
        VMSTATE_UINT8(mtu, IbPort),
        VMSTATE_UINT16(lid, IbPort),
        VMSTATE_UINT8(lmc, IbPort),
        VMSTATE_UINT16(sm_lid, IbPort),
        VMSTATE_UINT8(sm_sl, IbPort),
        VMSTATE_UINT8(subnet_timeout, IbPort),
        VMSTATE_UINT32(capabilities, IbPort),
        VMSTATE_UINT16(pkey_violations, IbPort),
        VMSTATE_UINT16(qkey_violations, IbPort),
        VMSTATE_UINT64(gid_prefix, IbPort),
        VMSTATE_UINT64_ARRAY(guids, IbPort, IB_PORT_GUIDS),
        VMSTATE_UINT16_ARRAY(pkeys, IbPort, IB_PORT_PKEYS),
        VMSTATE_UINT8(width_enabled, IbPort),
        VMSTATE_UINT8(speed_enabled, IbPort),
        VMSTATE_UINT8(down_default, IbPort),
        VMSTATE_UINT8(operational_vls, IbPort),
        VMSTATE_UINT8(vl_high_limit, IbPort),
        VMSTATE_UINT8(vl_stall_count, IbPort),
        VMSTATE_UINT8(hoq_life, IbPort),
        VMSTATE_UINT8(enforce_inbound, IbPort),
        VMSTATE_UINT8(enforce_outbound, IbPort),
        VMSTATE_UINT8(phy_errors, IbPort),
        VMSTATE_UINT8(overrun_errors, IbPort),
        VMSTATE_UINT8(mkey_protect, IbPort),
        VMSTATE_UINT16(mkey_lease, IbPort),
        VMSTATE_UINT16(mkey_violations, IbPort),
        VMSTATE_UINT64(mkey, IbPort),
        VMSTATE_INT64(mkey_expiry, IbPort),
        VMSTATE_UINT64_ARRAY(sl_to_vl, IbPort, IB_MAX_PORTS + 1),
        VMSTATE_UINT8_2DARRAY(vl_weights, IbPort, 2, IB_VL_WEIGHTS * 2),
        { .name = "traps", .info = &vmstate_info_ib_traps,
          .flags = VMS_SINGLE },
        VMSTATE_STRUCT(counters, IbPort, 0, vmstate_ib_counters, IbCounters),
        VMSTATE_END_OF_LIST()
    },
};

static int node_post_load(void *opaque, int version_id)
{
    ib_trap_set_timer(opaque);
    return 0;
}

const VMStateDescription vmstate_ib_node = {
    .name = "ib-node",
    .post_load = node_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_EQUAL(guid, IbNode, IB_DIFFERS("guid")),
        VMSTATE_UINT8_EQUAL(port_count, IbNode, IB_DIFFERS("ports")),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT16(ports, IbNode, port_slots,
                                             vmstate_port, IbPort),
        VMSTATE_STRUCT_POINTER(agent, IbNode, vmstate_ib_agent, IbAgent),
        VMSTATE_END_OF_LIST()
    },
};

/* The stream has the times of two ports, whether or not both exist. */
static int ib_egress_put(QEMUFile *f, void *opaque, size_t size,
                         const VMStateField *field, JSONWriter *vmdesc)
{
    IbNode *node = opaque;
    const IbDelayedPacket *delayed;

    for (unsigned i = 0; i < 4; i++) {
        const IbPort *port = ib_node_port(node, 1 + i % 2);

        qemu_put_be64(f, !port ? 0 : i < 2 ? port->busy_until :
                                             port->last_arrival);
    }
    qemu_put_be32(f, node->egress.count);
    QTAILQ_FOREACH(delayed, &node->egress.delayed, link) {
        qemu_put_be64(f, delayed->due);
        qemu_put_byte(f, delayed->port);
        qemu_put_be16(f, delayed->size);
        qemu_put_buffer(f, delayed->bytes, delayed->size);
    }
    qemu_put_be64(f, timer_expire_time_ns(&node->egress.timer));
    return 0;
}

static int ib_egress_get(QEMUFile *f, void *opaque, size_t size,
                         const VMStateField *field)
{
    IbNode *node = opaque;
    uint32_t count;
    int64_t wake;

    for (unsigned i = 0; i < 4; i++) {
        IbPort *port = ib_node_port(node, 1 + i % 2);
        uint64_t time = qemu_get_be64(f);

        if (time >> 62) {
            return -EINVAL;
        }
        if (port) {
            *(i < 2 ? &port->busy_until : &port->last_arrival) = time;
        }
    }
    count = qemu_get_be32(f);
    while (node->egress.count < count) {
        IbDelayedPacket head = { }, *delayed;

        head.due = qemu_get_be64(f);
        head.port = qemu_get_byte(f);
        head.size = qemu_get_be16(f);
        if (count > IB_MAX_DELAYED + 1 || head.size > IB_WIRE_MAX ||
            head.due < 0 || head.port < 1 || head.port > node->port_count) {
            return -EINVAL;
        }
        delayed = g_malloc0(sizeof(*delayed) + head.size);
        *delayed = head;
        qemu_get_buffer(f, delayed->bytes, delayed->size);
        ib_egress_insert(node, delayed);
    }
    wake = qemu_get_be64(f);
    timer_del(&node->egress.timer);
    if (wake >= 0) {
        timer_mod_ns(&node->egress.timer, wake);
    }
    ib_work_schedule(&node->egress.work);
    return 0;
}

const VMStateDescription vmstate_ib_egress = {
    .name = "ib-outlet",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(seed, IbNode),
        VMSTATE_UINT64(egress.draws, IbNode),
        {
            .name = "delayed",
            .info = &(const VMStateInfo) { "ib-delayed", ib_egress_get,
                                           ib_egress_put },
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
