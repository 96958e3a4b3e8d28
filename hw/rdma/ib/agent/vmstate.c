/*
 * Saving and loading a node's agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "migration/vmstate.h"
#include "internal.h"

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

static const VMStateDescription vmstate_queued = {
    .name = "ib-queued-gmp",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(port, IbQueuedGmp),
        VMSTATE_STRUCT(gmp, IbQueuedGmp, 0, vmstate_ib_gmp, IbGmp),
        VMSTATE_END_OF_LIST()
    },
};

/* The node outlives a load that fails, so a bad queue is emptied. */
static bool gsi_count_is_valid(void *opaque, int version_id)
{
    IbGsi *gsi = opaque;
    bool valid = gsi->count <= IB_GSI_QUEUE;

    gsi->count *= valid;
    return valid;
}

static int gsi_post_load(void *opaque, int version_id)
{
    IbGsi *gsi = opaque;

    for (unsigned i = 0; i < gsi->count; i++) {
        const IbPort *port = ib_node_port(gsi->node, gsi->queue[i].port);

        if (!port || !ib_port_is_end(port)) {
            gsi->count = 0;
            return -EINVAL;
        }
    }
    if (gsi->count) {
        ib_work_schedule(&gsi->work);
    }
    return 0;
}

static const VMStateDescription vmstate_ib_gsi = {
    .name = "ib-gsi",
    .post_load = gsi_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(count, IbGsi),
        VMSTATE_VALIDATE("queue length", gsi_count_is_valid),
        VMSTATE_STRUCT_VARRAY_UINT8(queue, IbGsi, count, 0, vmstate_queued,
                                    IbQueuedGmp),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_queued_smp = {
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

static int smi_pre_load(void *opaque)
{
    IbSmi *smi = opaque;

    ib_work_cancel(&smi->work);
    return 0;
}

static bool smi_count_is_valid(void *opaque, int version_id)
{
    IbSmi *smi = opaque;

    if (smi->count > IB_SMI_QUEUE) {
        /* The node outlives a load that fails. */
        smi->count = 0;
        return false;
    }
    return true;
}

static int smi_post_load(void *opaque, int version_id)
{
    IbSmi *smi = opaque;

    for (unsigned i = 0; i < smi->count; i++) {
        if (!ib_node_port(smi->node, smi->queue[i].port)) {
            smi->count = 0;
            return -EINVAL;
        }
    }
    if (smi->count) {
        ib_work_schedule(&smi->work);
    }
    return 0;
}

static const VMStateDescription vmstate_ib_smi = {
    .name = "ib-smi",
    .pre_load = smi_pre_load,
    .post_load = smi_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(count, IbSmi),
        VMSTATE_VALIDATE("queue length", smi_count_is_valid),
        VMSTATE_STRUCT_VARRAY_UINT8(queue, IbSmi, count, 0, vmstate_queued_smp,
                                    IbQueuedSmp),
        VMSTATE_END_OF_LIST()
    },
};

static int sampler_post_load(void *opaque, int version_id)
{
    PmaSampler *s = opaque;
    bool valid = s->status == PMA_DONE ||
                 (s->status <= PMA_RUNNING && ib_node_port(s->node, s->port) &&
                  s->begin >= 0 && s->end >= s->begin);

    if (!valid) {
        s->status = PMA_DONE;
    }
    ib_pma_set_timer(s);
    return valid ? 0 : -EINVAL;
}

static int sampler_pre_load(void *opaque)
{
    PmaSampler *s = opaque;

    timer_del(&s->timer);
    return 0;
}

static const VMStateDescription vmstate_ib_sampler = {
    .name = "ib-sampler",
    .pre_load = sampler_pre_load,
    .post_load = sampler_post_load,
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

static const VMStateDescription vmstate_ib_pma = {
    .name = "ib-pma",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64_ARRAY(offsets[0], IbPma, PMA_COUNTERS),
        VMSTATE_UINT64_ARRAY(offsets[1], IbPma, PMA_COUNTERS),
        VMSTATE_STRUCT(sampler, IbPma, 0, vmstate_ib_sampler, PmaSampler),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_trap = {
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

static const VMStateDescription vmstate_agent_port = {
    .name = "ib-agent-port",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(pma, IbAgentPort, 0, vmstate_ib_pma, IbPma),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription vmstate_ib_agent = {
    .name = "ib-agent",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT(gsi, IbAgent, 0, vmstate_ib_gsi, IbGsi),
        VMSTATE_STRUCT_VARRAY_POINTER_UINT16(ports, IbAgent, port_slots,
                                             vmstate_agent_port, IbAgentPort),
        VMSTATE_STRUCT(smi, IbAgent, 0, vmstate_ib_smi, IbSmi),
        VMSTATE_END_OF_LIST()
    },
};

static const VMStateDescription vmstate_traps = {
    .name = "ib-traps",
    .fields = (const VMStateField[]) {
        VMSTATE_STRUCT_ARRAY(traps, IbAgentPort, IB_TRAP_COUNT, 0, vmstate_trap,
                             IbTrap),
        VMSTATE_END_OF_LIST()
    },
};

static int ib_traps_get(QEMUFile *f, void *opaque, size_t size,
                        const VMStateField *field)
{
    return vmstate_load_state(f, &vmstate_traps, ib_agent_port(opaque), 0);
}

static int ib_traps_put(QEMUFile *f, void *opaque, size_t size,
                        const VMStateField *field, JSONWriter *vmdesc)
{
    return vmstate_save_state(f, &vmstate_traps, ib_agent_port(opaque), NULL);
}

const VMStateInfo vmstate_info_ib_traps = {
    "ib-traps", ib_traps_get, ib_traps_put
};
