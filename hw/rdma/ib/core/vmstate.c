/*
 * The saved state of a node's ports and its egress
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/core/wire.h"
#include "hw/rdma/ib/vmstate.h"
#include "migration/qemu-file-types.h"
#include "core.h"

/* A new counter goes into a subsection. */
QEMU_BUILD_BUG_ON(IB_NAK_COUNT != 5 || IB_DROP_COUNT != 15);

typedef struct IbSavedOpcode {
    uint8_t opcode;
    uint64_t packets;
    uint64_t bytes;
} IbSavedOpcode;

static const VMStateDescription vmstate_ib_opcode = {
    .name = "ib-opcode",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(opcode, IbSavedOpcode),
        VMSTATE_UINT64(packets, IbSavedOpcode),
        VMSTATE_UINT64(bytes, IbSavedOpcode),
        VMSTATE_END_OF_LIST()
    },
};

static void ib_opcodes_save(IbListStream *list, void *opaque)
{
    const IbTraffic *traffic = opaque;

    for (unsigned i = 0; i < IB_OPCODE_COUNT; i++) {
        if (traffic->packets[i]) {
            ib_list_put(list, &(IbSavedOpcode) { i, traffic->packets[i],
                                                 traffic->bytes[i] });
        }
    }
}

static bool ib_opcode_load(IbListStream *list, void *opaque)
{
    IbTraffic *traffic = opaque;
    IbSavedOpcode saved;

    if (list->count == IB_OPCODE_COUNT || !ib_list_get(list, &saved)) {
        return false;
    }
    traffic->packets[saved.opcode] = saved.packets;
    traffic->bytes[saved.opcode] = saved.bytes;
    return true;
}

static const VMStateDescription vmstate_ib_traffic = {
    .name = "ib-traffic",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_LIST("opcodes", vmstate_ib_opcode, ib_opcodes_save,
                        ib_opcode_load),
        VMSTATE_UINT64(multicast, IbTraffic),
        VMSTATE_IB_COUNTER("nak-sequence", IbTraffic, naks[IB_NAK_SEQUENCE]),
        VMSTATE_IB_COUNTER("nak-invalid-request", IbTraffic,
                           naks[IB_NAK_INVALID_REQUEST]),
        VMSTATE_IB_COUNTER("nak-access", IbTraffic, naks[IB_NAK_ACCESS]),
        VMSTATE_IB_COUNTER("nak-operation", IbTraffic, naks[IB_NAK_OPERATION]),
        VMSTATE_IB_COUNTER("nak-rnr", IbTraffic, naks[IB_NAK_RNR]),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_counters = {
    .name = "ib-counters",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(sent, IbCounters, 0, vmstate_ib_traffic, IbTraffic),
        VMSTATE_STRUCT(received, IbCounters, 0, vmstate_ib_traffic, IbTraffic),
        VMSTATE_UINT64(resends, IbCounters),
        VMSTATE_UINT64(timeouts, IbCounters),
        VMSTATE_UINT64(link_downs, IbCounters),
        VMSTATE_UINT64(smp_overflows, IbCounters),
        VMSTATE_UINT64(pkeys_outbound, IbCounters),
        VMSTATE_IB_COUNTER("drop-port-state", IbCounters,
                           drops[IB_DROP_PORT_STATE]),
        VMSTATE_IB_COUNTER("drop-no-route", IbCounters,
                           drops[IB_DROP_NO_ROUTE]),
        VMSTATE_IB_COUNTER("drop-address", IbCounters, drops[IB_DROP_ADDRESS]),
        VMSTATE_IB_COUNTER("drop-malformed", IbCounters,
                           drops[IB_DROP_MALFORMED]),
        VMSTATE_IB_COUNTER("drop-pkey", IbCounters, drops[IB_DROP_PKEY]),
        VMSTATE_IB_COUNTER("drop-qkey", IbCounters, drops[IB_DROP_QKEY]),
        VMSTATE_IB_COUNTER("drop-no-qp", IbCounters, drops[IB_DROP_NO_QP]),
        VMSTATE_IB_COUNTER("drop-qp-state", IbCounters,
                           drops[IB_DROP_QP_STATE]),
        VMSTATE_IB_COUNTER("drop-wrong-peer", IbCounters,
                           drops[IB_DROP_WRONG_PEER]),
        VMSTATE_IB_COUNTER("drop-no-receive", IbCounters,
                           drops[IB_DROP_NO_RECEIVE]),
        VMSTATE_IB_COUNTER("drop-too-long", IbCounters,
                           drops[IB_DROP_TOO_LONG]),
        VMSTATE_IB_COUNTER("drop-sequence", IbCounters,
                           drops[IB_DROP_SEQUENCE]),
        VMSTATE_IB_COUNTER("drop-access", IbCounters, drops[IB_DROP_ACCESS]),
        VMSTATE_IB_COUNTER("drop-queue-full", IbCounters,
                           drops[IB_DROP_QUEUE_FULL]),
        VMSTATE_IB_COUNTER("drop-fault", IbCounters, drops[IB_DROP_FAULT]),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_counters_needed(void *opaque)
{
    const IbPort *port = opaque;

    return !buffer_is_zero(&port->counters, sizeof(port->counters));
}

static const VMStateDescription vmstate_ib_port_counters = {
    .name = "ib-port/counters",
    .needed = ib_counters_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(counters, IbPort, 0, vmstate_ib_counters, IbCounters),
        VMSTATE_END_OF_LIST()
    },
};

/* Cables come from the command line, so the state must fit those there are. */
static bool ib_link_is_valid(const IbPort *port)
{
    if (port->state == IB_PORT_DOWN) {
        return port->number && port->phys_state >= IB_PHYS_SLEEP &&
               port->phys_state <= IB_PHYS_DISABLED;
    }
    return port->state >= IB_PORT_INIT && port->state <= IB_PORT_ACTIVE &&
           port->phys_state == IB_PHYS_LINK_UP && port->plugged &&
           (ib_port_is_cabled(port) || !port->number);
}

static int ib_port_pre_load(void *opaque)
{
    IbPort *port = opaque;

    IB_UNDO_KEEP(port, plugged, counters);
    port->counters = (IbCounters) { };
    return 0;
}

static int ib_port_post_load(void *opaque, int version_id)
{
    const IbPort *port = opaque;

    if (!ib_link_is_valid(port)) {
        error_report("InfiniBand port %u: the saved link state does not fit "
                     "the cabling", port->number);
        return -EINVAL;
    }
    return 0;
}

const VMStateDescription vmstate_ib_port = {
    .name = "ib-port",
    .pre_load = ib_port_pre_load,
    .post_load = ib_port_post_load,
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
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_port_counters,
        NULL
    },
};

/* The bound keeps the sums of egress.c from overflowing. */
static int ib_port_times_post_load(void *opaque, int version_id)
{
    const IbPort *port = opaque;

    if ((uint64_t)(port->busy_until | port->last_arrival) >> 62) {
        error_report("InfiniBand port %u: a saved time is out of range",
                     port->number);
        return -EINVAL;
    }
    return 0;
}

static const VMStateDescription vmstate_ib_port_times = {
    .name = "ib-port-times",
    .post_load = ib_port_times_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_INT64(busy_until, IbPort),
        VMSTATE_INT64(last_arrival, IbPort),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_delayed_packet = {
    .name = "ib-delayed-packet",
    .fields = (const VMStateField[]) {
        VMSTATE_INT64(due, IbDelayedPacket),
        VMSTATE_UINT8(port, IbDelayedPacket),
        VMSTATE_IB_BYTES(bytes, IbDelayedPacket, size, IB_WIRE_MAX),
        VMSTATE_END_OF_LIST()
    },
};

static void ib_delayed_save(IbListStream *list, void *opaque)
{
    IbNode *node = opaque;
    IbDelayedPacket *delayed;

    QTAILQ_FOREACH(delayed, &node->egress.delayed, link) {
        ib_list_put(list, delayed);
    }
}

static bool ib_delayed_load(IbListStream *list, void *opaque)
{
    IbNode *node = opaque;
    g_autofree IbDelayedPacket *saved = g_malloc0(sizeof(*saved) + IB_WIRE_MAX);

    if (node->egress.count > IB_MAX_DELAYED || !ib_list_get(list, saved) ||
        saved->due < 0 || !ib_node_port(node, saved->port)) {
        return false;
    }
    ib_egress_insert(node, g_memdup2(saved, sizeof(*saved) + saved->size));
    return true;
}

/* VMSTATE_TIMER is the same, but only a whole emulator can link it. */
static int ib_timer_get(QEMUFile *f, void *timer, size_t size,
                        const VMStateField *field)
{
    int64_t due = qemu_get_be64(f);

    timer_del(timer);
    if (due >= 0) {
        timer_mod_ns(timer, due);
    }
    return 0;
}

static int ib_timer_put(QEMUFile *f, void *timer, size_t size,
                        const VMStateField *field, JSONWriter *vmdesc)
{
    qemu_put_be64(f, timer_expire_time_ns(timer));
    return 0;
}

static const VMStateInfo vmstate_info_ib_timer = {
    .name = "timer",
    .get = ib_timer_get,
    .put = ib_timer_put,
};

/* A timed port draws a random number for each packet. */
static bool ib_egress_needed(void *opaque)
{
    const IbNode *node = opaque;

    return node->egress.draws || node->egress.count;
}

static int ib_egress_post_load(void *opaque, int version_id)
{
    IbNode *node = opaque;

    ib_work_schedule(&node->egress.work);
    return 0;
}

const VMStateDescription vmstate_ib_node_egress = {
    .name = "ib-node/egress",
    .needed = ib_egress_needed,
    .post_load = ib_egress_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(egress.draws, IbNode),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT16(ports, IbNode, port_slots,
                                             vmstate_ib_port_times, IbPort),
        VMSTATE_IB_LIST("delayed-packets", vmstate_ib_delayed_packet,
                        ib_delayed_save, ib_delayed_load),
        VMSTATE_SINGLE(egress.timer, IbNode, 0, vmstate_info_ib_timer,
                       QEMUTimer),
        VMSTATE_END_OF_LIST()
    },
};
