/*
 * Traps: what an agent tells its manager unasked
 *
 * An end port has one open trap of each kind, which it repeats until the
 * manager represses it, but only a few times, so that a subnet that has lost
 * its manager comes to rest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "internal.h"

#define MAX_SENDS   8

enum { URGENT = 1, SECURITY = 2, INFO = 4 };

static const struct {
    uint16_t number;
    uint8_t type;
} kinds[IB_TRAP_COUNT] = {
    [IB_TRAP_LINK] = { IB_TRAP_NUMBER_LINK, URGENT },
    [IB_TRAP_CAPABILITIES] = { IB_TRAP_NUMBER_CAPABILITIES, INFO },
    [IB_TRAP_MKEY] = { 256, SECURITY },
    [IB_TRAP_PKEY] = { 257, SECURITY },
    [IB_TRAP_QKEY] = { 258, SECURITY },
};

static int64_t ib_trap_now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static uint64_t ib_trap_tid(const IbPort *port, IbTrapKind kind)
{
    return (uint64_t)kinds[kind].number << 32 |
           ib_agent_port(port)->traps[kind].serial;
}

void ib_trap_set_timer(IbNode *node)
{
    timer_del(node->agent->trap_timer);
    for (unsigned i = 0; i < node->port_slots; i++) {
        for (IbTrapKind kind = 0; kind < IB_TRAP_COUNT; kind++) {
            const IbTrap *trap = &node->agent->ports[i].traps[kind];

            if (trap->open) {
                timer_mod_anticipate(node->agent->trap_timer, trap->due);
            }
        }
    }
}

static void ib_trap_send(IbPort *port, IbTrapKind kind)
{
    IbTrap *trap = &ib_agent_port(port)->traps[kind];
    uint8_t smp[IB_MAD_SIZE];

    if (trap->again) {
        trap->again = false;
        trap->serial++;
        trap->sends = 0;
    }
    ib_mad_init(smp, IB_CLASS_SMP_LID, IB_METHOD_TRAP, ib_trap_tid(port, kind),
                IB_ATTR_NOTICE, 0);
    ib_put(smp, IB_SMP_MKEY, port->mkey);
    ib_put(trap->notice, IB_NOTICE_GENERIC, 1);
    ib_put(trap->notice, IB_NOTICE_TYPE, kinds[kind].type);
    ib_put(trap->notice, IB_NOTICE_PRODUCER, port->node->type);
    ib_put(trap->notice, IB_NOTICE_TRAP, kinds[kind].number);
    ib_put(trap->notice, IB_NOTICE_ISSUER, port->lid);
    memcpy(smp + IB_SMP_DATA, trap->notice, sizeof(trap->notice));
    ib_smp_send(port, smp, port->sm_lid);

    trap->open = ++trap->sends < MAX_SENDS;
    trap->due = ib_trap_now() + (4096LL << port->subnet_timeout);
}

void ib_trap_timeout(void *opaque)
{
    IbNode *node = opaque;

    for (unsigned i = 0; i < node->port_slots; i++) {
        for (IbTrapKind kind = 0; kind < IB_TRAP_COUNT; kind++) {
            const IbTrap *trap = &node->agent->ports[i].traps[kind];

            if (trap->open && trap->due <= ib_trap_now()) {
                ib_trap_send(&node->ports[i], kind);
            }
        }
    }
    ib_trap_set_timer(node);
}

static void ib_trap_raise(IbPort *port, IbTrapKind kind, const uint8_t *notice)
{
    IbTrap *trap = &ib_agent_port(port)->traps[kind];

    if (!port->sm_lid || port->state == IB_PORT_DOWN) {
        return;
    }
    /* Limit the rate: any peer can cause security traps as fast as it sends. */
    if (kinds[kind].type == SECURITY && ib_trap_now() < trap->due) {
        return;
    }
    memcpy(trap->notice, notice, sizeof(trap->notice));
    trap->again = true;
    if (!trap->open) {
        ib_trap_send(port, kind);
        ib_trap_set_timer(port->node);
    }
}

void ib_trap_cancel(IbPort *port, IbTrapKind kind)
{
    IbTrap *trap = &ib_agent_port(port)->traps[kind];

    trap->open = trap->again = false;
    ib_trap_set_timer(port->node);
}

void ib_trap_repress(IbPort *port, const uint8_t *smp)
{
    for (IbTrapKind kind = 0; kind < IB_TRAP_COUNT; kind++) {
        IbTrap *trap = &ib_agent_port(port)->traps[kind];

        if (trap->open && ib_trap_tid(port, kind) == ib_get(smp, IB_MAD_TID)) {
            trap->open = false;
            if (trap->again) {
                ib_trap_send(port, kind);
            }
        }
    }
    ib_trap_set_timer(port->node);
}

void ib_trap_link(IbNode *node)
{
    IbPort *port = ib_node_port(node, 0);
    uint8_t notice[IB_SMP_DATA_SIZE] = { };

    ib_put(notice, IB_LINK_TRAP_LID, port->lid);
    ib_trap_raise(port, IB_TRAP_LINK, notice);
}

void ib_trap_capabilities(IbPort *port)
{
    uint8_t notice[IB_SMP_DATA_SIZE] = { };

    ib_put(notice, IB_CAP_TRAP_LID, port->lid);
    ib_put(notice, IB_CAP_TRAP_MASK, port->capabilities);
    ib_trap_raise(port, IB_TRAP_CAPABILITIES, notice);
}

void ib_trap_mkey(IbPort *port, const uint8_t *smp, uint16_t slid)
{
    uint8_t notice[IB_SMP_DATA_SIZE] = { };

    ib_put(notice, IB_MKEY_TRAP_LID, slid);
    ib_put(notice, IB_MKEY_TRAP_METHOD, ib_get(smp, IB_MAD_METHOD));
    ib_put(notice, IB_MKEY_TRAP_ATTRIBUTE, ib_get(smp, IB_MAD_ATTRIBUTE));
    ib_put(notice, IB_MKEY_TRAP_MODIFIER, ib_get(smp, IB_MAD_MODIFIER));
    ib_put(notice, IB_MKEY_TRAP_MKEY, ib_get(smp, IB_SMP_MKEY));
    ib_trap_raise(port, IB_TRAP_MKEY, notice);
}

void ib_trap_key(IbPort *port, IbTrapKind kind, const IbPacket *pkt)
{
    uint8_t notice[IB_SMP_DATA_SIZE] = { };

    ib_put(notice, IB_KEY_TRAP_SLID, pkt->slid);
    ib_put(notice, IB_KEY_TRAP_DLID, pkt->dlid);
    ib_put(notice, IB_KEY_TRAP_KEY,
           kind == IB_TRAP_PKEY ? pkt->pkey : pkt->qkey);
    ib_put(notice, IB_KEY_TRAP_SL, pkt->sl);
    ib_put(notice, IB_KEY_TRAP_SRC_QP, pkt->src_qp);
    ib_put(notice, IB_KEY_TRAP_DEST_QP, pkt->dest_qp);
    if (pkt->has_grh) {
        memcpy(notice + IB_KEY_TRAP_SGID, pkt->grh.sgid, IB_GID_SIZE);
        memcpy(notice + IB_KEY_TRAP_DGID, pkt->grh.dgid, IB_GID_SIZE);
    }
    ib_trap_raise(port, kind, notice);
}
