/*
 * A node's management agents, as the link layer sees them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "internal.h"

#define END_PORT_CAPABILITIES \
    (IB_CAP_TRAP | IB_CAP_SL_MAPPING | IB_CAP_SYSTEM_GUID | IB_CAP_MASK_NOTICE)

void ib_port_set_capabilities(IbPort *port, uint32_t capabilities)
{
    /* A guest that clears IsSM does not hide the port's own manager. */
    capabilities |= port->manager_ops ? IB_CAP_SM : 0;
    if (port->capabilities != capabilities) {
        port->capabilities = capabilities;
        ib_trap_capabilities(port);
    }
}

void ib_port_set_manager(IbPort *port, const IbManagerOps *ops, void *manager)
{
    port->manager_ops = ops;
    port->manager = manager;
    ib_port_set_capabilities(port, (port->capabilities & ~IB_CAP_SM) |
                                   (ops ? IB_CAP_SM : 0));
}

static bool ib_agent_receive(IbPort *port, IbPort *ingress, const IbPacket *pkt)
{
    if (pkt->vl == IB_VL_MANAGEMENT) {
        ib_smi_receive(ingress, pkt);
        return true;
    }
    return ib_gsi_receive(port, pkt);
}

static void ib_agent_dropped(IbPort *port, const IbPacket *pkt, IbDrop cause)
{
    if (cause == IB_DROP_PKEY && ib_port_is_end(port)) {
        ib_count_violation(&port->pkey_violations);
        ib_trap_key(port, IB_TRAP_PKEY, pkt);
    } else if (cause == IB_DROP_QKEY) {
        ib_count_violation(&port->qkey_violations);
        ib_trap_key(port, IB_TRAP_QKEY, pkt);
    }
}

static void ib_agent_port_changed(IbPort *port, unsigned changes)
{
    if (port->manager_ops) {
        port->manager_ops->port_changed(port, changes);
    }
}

static void ib_agent_destroy(IbNode *node)
{
    IbAgent *agent = node->agent;

    ib_pma_destroy(node);
    ib_work_cancel(&agent->smi.work);
    ib_work_cancel(&agent->gsi.work);
    timer_free(agent->trap_timer);
    g_free(agent->ports);
    g_clear_pointer(&node->agent, g_free);
    node->agent_ops = NULL;
}

void ib_agent_start(IbNode *node, const IbAgentConfig *config)
{
    static const IbAgentOps ops = {
        .receive = ib_agent_receive,
        .dropped = ib_agent_dropped,
        .port_changed = ib_agent_port_changed,
        .destroy = ib_agent_destroy,
    };
    IbAgent *agent = g_new0(IbAgent, 1);

    QEMU_BUILD_BUG_ON(IB_NODE_DESC_SIZE != IB_SMP_DATA_SIZE);
    if (config) {
        agent->config = *config;
    }
    agent->port_slots = node->port_slots;
    agent->ports = g_new0(IbAgentPort, node->port_slots);
    agent->trap_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, ib_trap_timeout, node);
    node->agent = agent;
    node->agent_ops = &ops;
    ib_smi_init(&agent->smi, node);
    ib_gsi_init(&agent->gsi, node);
    ib_pma_init(node);

    for (unsigned i = 0; i < node->port_slots; i++) {
        IbPort *port = &node->ports[i];

        if (ib_port_is_end(port)) {
            port->capabilities = END_PORT_CAPABILITIES |
                                 (port->number ? IB_CAP_REREGISTER : 0);
        }
    }
}
