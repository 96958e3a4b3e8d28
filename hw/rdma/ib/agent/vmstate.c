/*
 * The saved state of a node's agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "hw/rdma/ib/vmstate.h"
#include "internal.h"

/* A new counter or trap goes into a subsection. */
QEMU_BUILD_BUG_ON(PMA_COUNTERS != 15 || IB_TRAP_COUNT != 5);

const VMStateDescription vmstate_ib_gmp = {
    .name = "ib-gmp",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(sl, IbGmp),
        VMSTATE_UINT16(local_lid, IbGmp),
        VMSTATE_UINT16(remote_lid, IbGmp),
        VMSTATE_UINT16(pkey, IbGmp),
        VMSTATE_UINT32(local_qp, IbGmp),
        VMSTATE_UINT32(remote_qp, IbGmp),
        VMSTATE_BOOL(has_grh, IbGmp),
        VMSTATE_UINT8(grh.traffic_class, IbGmp),
        VMSTATE_UINT8(grh.hop_limit, IbGmp),
        VMSTATE_UINT32(grh.flow_label, IbGmp),
        VMSTATE_BUFFER(grh.sgid, IbGmp),
        VMSTATE_BUFFER(grh.dgid, IbGmp),
        VMSTATE_BUFFER(mad, IbGmp),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_queued_gmp = {
    .name = "ib-queued-gmp",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(port, IbQueuedGmp),
        VMSTATE_STRUCT(gmp, IbQueuedGmp, 0, vmstate_ib_gmp, IbGmp),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_gsi_count_is_valid(void *opaque, int version_id)
{
    return ((IbAgent *)opaque)->gsi.count <= IB_GSI_QUEUE;
}

static bool ib_gsi_needed(void *opaque)
{
    return ((IbAgent *)opaque)->gsi.count;
}

static int ib_gsi_post_load(void *opaque, int version_id)
{
    IbGsi *gsi = &((IbAgent *)opaque)->gsi;

    for (unsigned i = 0; i < gsi->count; i++) {
        const IbPort *port = ib_node_port(gsi->node, gsi->queue[i].port);

        if (!port || !ib_port_is_end(port)) {
            error_report("a saved GMP is queued at port %u, which is not an "
                         "end port of the node", gsi->queue[i].port);
            return -EINVAL;
        }
    }
    if (gsi->count) {
        ib_work_schedule(&gsi->work);
    }
    return 0;
}

static const VMStateDescription vmstate_ib_gsi = {
    .name = "ib-agent/gmps",
    .needed = ib_gsi_needed,
    .post_load = ib_gsi_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(gsi.count, IbAgent),
        VMSTATE_VALIDATE("queue length", ib_gsi_count_is_valid),
        VMSTATE_STRUCT_VARRAY_UINT8(gsi.queue, IbAgent, gsi.count, 0,
                                    vmstate_ib_queued_gmp, IbQueuedGmp),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_queued_smp = {
    .name = "ib-queued-smp",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(port, IbQueuedSmp),
        VMSTATE_BOOL(unrouted, IbQueuedSmp),
        VMSTATE_UINT8(sl, IbQueuedSmp),
        VMSTATE_UINT16(slid, IbQueuedSmp),
        VMSTATE_UINT16(dlid, IbQueuedSmp),
        VMSTATE_BUFFER(smp, IbQueuedSmp),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_smi_count_is_valid(void *opaque, int version_id)
{
    return ((IbAgent *)opaque)->smi.count <= IB_SMI_QUEUE;
}

static bool ib_smi_needed(void *opaque)
{
    return ((IbAgent *)opaque)->smi.count;
}

static int ib_smi_post_load(void *opaque, int version_id)
{
    IbSmi *smi = &((IbAgent *)opaque)->smi;

    for (unsigned i = 0; i < smi->count; i++) {
        const IbPort *port = ib_node_port(smi->node, smi->queue[i].port);

        if (!port) {
            error_report("a saved SMP is queued at port %u, which the node "
                         "does not have", smi->queue[i].port);
            return -EINVAL;
        }
    }
    if (smi->count) {
        ib_work_schedule(&smi->work);
    }
    return 0;
}

static const VMStateDescription vmstate_ib_smi = {
    .name = "ib-agent/smps",
    .needed = ib_smi_needed,
    .post_load = ib_smi_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(smi.count, IbAgent),
        VMSTATE_VALIDATE("queue length", ib_smi_count_is_valid),
        VMSTATE_STRUCT_VARRAY_UINT8(smi.queue, IbAgent, smi.count, 0,
                                    vmstate_ib_queued_smp, IbQueuedSmp),
        VMSTATE_END_OF_LIST()
    },
};

static int ib_sampler_post_load(void *opaque, int version_id)
{
    PmaSampler *s = opaque;

    if (s->status != PMA_DONE &&
        (s->status > PMA_RUNNING || !ib_node_port(s->node, s->port) ||
         s->begin < 0 || s->end < s->begin)) {
        error_report("the saved PortSamplesControl is out of range");
        return -EINVAL;
    }
    ib_pma_set_timer(s);
    return 0;
}

static const VMStateDescription vmstate_ib_sampler = {
    .name = "ib-sampler",
    .post_load = ib_sampler_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(status, PmaSampler),
        VMSTATE_UINT8(port, PmaSampler),
        VMSTATE_UINT32(start, PmaSampler),
        VMSTATE_UINT32(interval, PmaSampler),
        VMSTATE_UINT16(tag, PmaSampler),
        VMSTATE_UINT16_ARRAY(selects, PmaSampler, PMA_SAMPLE_COUNTERS),
        VMSTATE_INT64(begin, PmaSampler),
        VMSTATE_INT64(end, PmaSampler),
        VMSTATE_UINT64_ARRAY(values, PmaSampler, PMA_SAMPLE_COUNTERS),
        VMSTATE_END_OF_LIST()
    },
};

/* One row of IbPma.offsets */
typedef struct PmaOffsets {
    uint64_t of[PMA_COUNTERS];
} PmaOffsets;

static const VMStateDescription vmstate_ib_pma_offsets = {
    .name = "ib-pma-offsets",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_COUNTER("sent-words", PmaOffsets, of[PMA_SENT_WORDS]),
        VMSTATE_IB_COUNTER("received-words", PmaOffsets,
                           of[PMA_RECEIVED_WORDS]),
        VMSTATE_IB_COUNTER("sent-packets", PmaOffsets, of[PMA_SENT_PACKETS]),
        VMSTATE_IB_COUNTER("received-packets", PmaOffsets,
                           of[PMA_RECEIVED_PACKETS]),
        VMSTATE_IB_COUNTER("sent-unicast", PmaOffsets, of[PMA_SENT_UNICAST]),
        VMSTATE_IB_COUNTER("received-unicast", PmaOffsets,
                           of[PMA_RECEIVED_UNICAST]),
        VMSTATE_IB_COUNTER("sent-multicast", PmaOffsets,
                           of[PMA_SENT_MULTICAST]),
        VMSTATE_IB_COUNTER("received-multicast", PmaOffsets,
                           of[PMA_RECEIVED_MULTICAST]),
        VMSTATE_IB_COUNTER("link-downs", PmaOffsets, of[PMA_LINK_DOWNS]),
        VMSTATE_IB_COUNTER("receive-errors", PmaOffsets,
                           of[PMA_RECEIVE_ERRORS]),
        VMSTATE_IB_COUNTER("relay-errors", PmaOffsets, of[PMA_RELAY_ERRORS]),
        VMSTATE_IB_COUNTER("discards", PmaOffsets, of[PMA_DISCARDS]),
        VMSTATE_IB_COUNTER("smp-overflows", PmaOffsets, of[PMA_SMP_OVERFLOWS]),
        VMSTATE_IB_COUNTER("barred-outbound", PmaOffsets,
                           of[PMA_BARRED_OUTBOUND]),
        VMSTATE_IB_COUNTER("barred-inbound", PmaOffsets,
                           of[PMA_BARRED_INBOUND]),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_trap = {
    .name = "ib-trap",
    .fields = (const VMStateField[]) {
        VMSTATE_BOOL(open, IbTrap),
        VMSTATE_BOOL(again, IbTrap),
        VMSTATE_UINT8(sends, IbTrap),
        VMSTATE_UINT32(serial, IbTrap),
        VMSTATE_INT64(due, IbTrap),
        VMSTATE_BUFFER(notice, IbTrap),
        VMSTATE_END_OF_LIST()
    },
};

static bool ib_traps_needed(void *opaque)
{
    const IbAgentPort *port = opaque;

    return !buffer_is_zero(port->traps, sizeof(port->traps));
}

static const VMStateDescription vmstate_ib_traps = {
    .name = "ib-agent-port/traps",
    .needed = ib_traps_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_IB_STRUCT("link", IbAgentPort,
                          traps[IB_TRAP_LINK], vmstate_ib_trap),
        VMSTATE_IB_STRUCT("capabilities", IbAgentPort,
                          traps[IB_TRAP_CAPABILITIES], vmstate_ib_trap),
        VMSTATE_IB_STRUCT("mkey", IbAgentPort,
                          traps[IB_TRAP_MKEY], vmstate_ib_trap),
        VMSTATE_IB_STRUCT("pkey", IbAgentPort,
                          traps[IB_TRAP_PKEY], vmstate_ib_trap),
        VMSTATE_IB_STRUCT("qkey", IbAgentPort,
                          traps[IB_TRAP_QKEY], vmstate_ib_trap),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_ib_agent_port = {
    .name = "ib-agent-port",
    .fields = (const VMStateField[]) {
        VMSTATE_IB_STRUCT("basic-offsets", IbAgentPort, pma.offsets[0],
                          vmstate_ib_pma_offsets),
        VMSTATE_IB_STRUCT("extended-offsets", IbAgentPort, pma.offsets[1],
                          vmstate_ib_pma_offsets),
        VMSTATE_STRUCT(pma.sampler, IbAgentPort, 0, vmstate_ib_sampler,
                       PmaSampler),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_traps,
        NULL
    },
};

static const VMStateDescription vmstate_ib_agent = {
    .name = "ib-agent",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_VARRAY_POINTER_UINT16(ports, IbAgent, port_slots,
                                             vmstate_ib_agent_port,
                                             IbAgentPort),
        VMSTATE_END_OF_LIST()
    },
    .subsections = (const VMStateDescription * const []) {
        &vmstate_ib_gsi,
        &vmstate_ib_smi,
        NULL
    },
};

/* Empty the queues, and set the timers by the samplers and the traps. */
static void ib_agent_restart(void *opaque)
{
    IbNode *node = opaque;
    IbAgent *agent = node->agent;

    agent->smi.count = agent->gsi.count = 0;
    ib_work_cancel(&agent->smi.work);
    ib_work_cancel(&agent->gsi.work);
    for (unsigned i = 0; i < agent->port_slots; i++) {
        ib_pma_set_timer(&agent->ports[i].pma.sampler);
    }
    ib_trap_set_timer(node);
}

void ib_agent_prepare_load(IbNode *node)
{
    for (unsigned i = 0; i < node->port_slots; i++) {
        IbAgentPort *port = &node->agent->ports[i];

        IB_UNDO_KEEP(port, traps, pma.offsets);
        IB_UNDO_KEEP(&port->pma.sampler, status, values);
        memset(port->traps, 0, sizeof(port->traps));
        memset(port->pma.offsets, 0, sizeof(port->pma.offsets));
        port->pma.sampler.status = PMA_DONE;
    }
    ib_undo_call(ib_agent_restart, node, NULL);
    ib_agent_restart(node);
}

static bool ib_agents_needed(void *opaque)
{
    return ((IbNode *)opaque)->agent;
}

static bool ib_agents_exist(void *opaque, int version_id)
{
    return ib_agents_needed(opaque);
}

static int ib_agents_post_load(void *node, int version_id)
{
    ib_trap_set_timer(node);
    return 0;
}

const VMStateDescription vmstate_ib_node_agents = {
    .name = "ib-node/agents",
    .needed = ib_agents_needed,
    .post_load = ib_agents_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_VALIDATE("the node has agents", ib_agents_exist),
        VMSTATE_STRUCT_POINTER(agent, IbNode, vmstate_ib_agent, IbAgent),
        VMSTATE_END_OF_LIST()
    },
};
