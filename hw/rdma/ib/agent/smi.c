/*
 * The subnet management interface: QP0, its queue, and directed routes
 *
 * A route has up to three parts: by LID to a switch, directed from port to
 * port, and by LID again.  A permissive DrSLID or DrDLID leaves out the first
 * or the last.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "internal.h"
#include "hw/rdma/ib/trace.h"

/* Where the hop rules send an SMP, if not out of a numbered port */
enum { HOP_DISCARD = -1, HOP_HERE = -2, HOP_BY_LID = -3 };

static IbPacket ib_smi_packet_of(const IbQueuedSmp *entry,
                                 const struct iovec *iov)
{
    return (IbPacket) {
        .vl = IB_VL_MANAGEMENT,
        .sl = entry->sl,
        .dlid = entry->dlid,
        .slid = entry->slid,
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .pkey = IB_PKEY_DEFAULT,
        .origin = IB_ORIGIN_AGENT,
        .length = IB_MAD_SIZE,
        .iov_count = iov ? 1 : 0,
        .iov = iov,
    };
}

static void ib_smi_drop(IbPort *port, const IbQueuedSmp *entry, IbDrop cause)
{
    IbPacket pkt = ib_smi_packet_of(entry, NULL);

    ib_port_drop(port, &pkt, cause);
}

static void ib_smi_enqueue(IbPort *port, IbQueuedSmp *entry, uint16_t slid,
                           uint16_t dlid)
{
    IbSmi *smi = &port->node->agent->smi;

    entry->port = port->number;
    entry->slid = slid;
    entry->dlid = dlid;
    if (smi->count >= IB_SMI_QUEUE) {
        port->counters.smp_overflows++;
        ib_smi_drop(port, entry, IB_DROP_QUEUE_FULL);
        return;
    }
    smi->queue[smi->count++] = *entry;
    ib_work_schedule(&smi->work);
}

static bool ib_smp_is_directed(const uint8_t *smp)
{
    return ib_get(smp, IB_MAD_CLASS) == IB_CLASS_SMP_DIRECTED;
}

/* The directed part of the route ends here; only a switch can go on by LID. */
static int ib_smi_last_hop(const uint8_t *smp, IbField lid, bool is_switch)
{
    return ib_get(smp, lid) == IB_LID_PERMISSIVE ? HOP_HERE :
           is_switch ? HOP_BY_LID : HOP_DISCARD;
}

/*
 * Apply the hop rules, which update @smp.  Returns the exit port or a HOP_*
 * value.  @own says that the SMP starts at this node.
 */
static int ib_smi_take_hop(IbPort *ingress, uint8_t *smp, bool own)
{
    bool is_switch = ingress->node->type == IB_NODE_SWITCH;
    unsigned pointer = ib_get(smp, IB_SMP_HOP_POINTER);
    unsigned count = ib_get(smp, IB_SMP_HOP_COUNT);
    int egress;

    if (count > IB_SMP_MAX_HOPS || pointer > count + 1) {
        return HOP_DISCARD;
    }
    if (ib_get(smp, IB_SMP_RETURNING)) {
        if (!pointer) {
            return HOP_HERE;
        }
        ib_put(smp, IB_SMP_HOP_POINTER, --pointer);
        if (!pointer) {
            return ib_smi_last_hop(smp, IB_SMP_DR_SLID, is_switch);
        }
        egress = smp[IB_SMP_RETURN_PATH + pointer];
    } else {
        if (pointer > count) {
            return HOP_HERE;
        }
        if (pointer) {
            smp[IB_SMP_RETURN_PATH + pointer] = ingress->number;
        }
        ib_put(smp, IB_SMP_HOP_POINTER, ++pointer);
        if (pointer > count) {
            return ib_smi_last_hop(smp, IB_SMP_DR_DLID, is_switch);
        }
        egress = smp[IB_SMP_INITIAL_PATH + pointer];
    }

    if (is_switch) {
        return egress && egress <= ingress->node->port_count ?
               egress : HOP_DISCARD;
    }
    return own && egress == ingress->number ? egress : HOP_DISCARD;
}

static void ib_smi_respond(IbPort *ingress, IbQueuedSmp *entry)
{
    IbPort *port = ib_end_port(ingress);

    if (ib_smp_is_directed(entry->smp)) {
        ib_put(entry->smp, IB_SMP_RETURNING, 1);
        if (ib_get(entry->smp, IB_SMP_DR_DLID) == IB_LID_PERMISSIVE) {
            entry->unrouted = true;
            ib_smi_enqueue(port, entry, IB_LID_PERMISSIVE, IB_LID_PERMISSIVE);
            return;
        }
    }
    if (entry->slid == IB_LID_PERMISSIVE) {
        ib_smi_drop(port, entry, IB_DROP_NO_ROUTE);
    } else {
        ib_smi_enqueue(port, entry,
                       entry->dlid == IB_LID_PERMISSIVE ? port->lid :
                                                          entry->dlid,
                       entry->slid);
    }
}

static bool ib_smi_asks_manager(const IbPort *port, const uint8_t *smp)
{
    return port->capabilities & IB_CAP_SM &&
           ib_get(smp, IB_MAD_ATTRIBUTE) == IB_ATTR_SM_INFO;
}

static void ib_smi_consume(IbPort *ingress, IbQueuedSmp *entry)
{
    IbPort *port = ib_end_port(ingress);
    uint8_t *smp = entry->smp;
    uint8_t method = ib_get(smp, IB_MAD_METHOD);
    bool response = method & IB_METHOD_RESPONSE;
    bool request = !response && method != IB_METHOD_TRAP;
    const IbHostOps *host = port->node->agent->config.host;

    trace_ib_smp(port->node->guid, ingress->number, ib_mad_method_name(method),
                 ib_smp_attribute_name(ib_get(smp, IB_MAD_ATTRIBUTE)),
                 ib_get(smp, IB_MAD_MODIFIER), ib_get(smp, IB_SMP_STATUS));

    if (ib_smp_is_directed(smp) && response != ib_get(smp, IB_SMP_RETURNING)) {
        ib_smi_drop(port, entry, IB_DROP_MALFORMED);
    } else if (host && (!request || ib_smi_asks_manager(port, smp))) {
        host->receive_smp(port, smp, entry->slid);
    } else if (request) {
        /* A manager on the host sends traps too, and needs their represses. */
        if (host && method == IB_METHOD_TRAP_REPRESS) {
            host->receive_smp(port, smp, entry->slid);
        }
        if (ib_sma_answer(ingress, smp, entry->slid)) {
            ib_smi_respond(ingress, entry);
        }
    } else if (port->manager_ops) {
        port->manager_ops->receive(port, smp, entry->slid);
    } else {
        ib_smi_drop(port, entry, IB_DROP_NO_QP);
    }
}

/* Move a directed SMP one hop on, or consume it if this node is its target. */
static void ib_smi_route(IbPort *ingress, IbQueuedSmp *entry, bool own)
{
    IbPort *port = ib_end_port(ingress);
    int next = ib_smi_take_hop(ingress, entry->smp, own);

    if (next == HOP_HERE) {
        ib_smi_consume(ingress, entry);
    } else if (next == HOP_DISCARD) {
        ib_smi_drop(ingress, entry, IB_DROP_NO_ROUTE);
    } else if (next == HOP_BY_LID) {
        ib_smi_enqueue(port, entry, port->lid,
                       ib_get(entry->smp, ib_get(entry->smp, IB_SMP_RETURNING) ?
                                          IB_SMP_DR_SLID : IB_SMP_DR_DLID));
    } else {
        ib_smi_enqueue(ib_node_port(port->node, next), entry, IB_LID_PERMISSIVE,
                       IB_LID_PERMISSIVE);
    }
}

void ib_smi_receive(IbPort *ingress, const IbPacket *pkt)
{
    IbQueuedSmp entry = { .sl = pkt->sl, .slid = pkt->slid, .dlid = pkt->dlid };

    iov_to_buf(pkt->iov, pkt->iov_count, 0, entry.smp, IB_MAD_SIZE);
    if (ib_smp_is_directed(entry.smp)) {
        ib_smi_route(ingress, &entry, false);
    } else if (ib_get(entry.smp, IB_MAD_CLASS) == IB_CLASS_SMP_LID) {
        ib_smi_consume(ingress, &entry);
    } else {
        ib_port_drop(ingress, pkt, IB_DROP_MALFORMED);
    }
}

void ib_smp_send(IbPort *port, const uint8_t *smp, uint16_t dlid)
{
    IbQueuedSmp entry = {
        .unrouted = ib_smp_is_directed(smp) && dlid == IB_LID_PERMISSIVE,
        .sl = port->sm_sl,
    };

    memcpy(entry.smp, smp, IB_MAD_SIZE);
    ib_smi_enqueue(port, &entry, entry.unrouted ? IB_LID_PERMISSIVE : port->lid,
                   dlid);
}

static void ib_smi_send_next(IbWork *work)
{
    IbSmi *smi = container_of(work, IbSmi, work);
    IbQueuedSmp entry = smi->queue[0];
    IbPort *port = ib_node_port(smi->node, entry.port);
    struct iovec iov = { entry.smp, IB_MAD_SIZE };
    IbPacket pkt = ib_smi_packet_of(&entry, &iov);

    memmove(smi->queue, smi->queue + 1, --smi->count * sizeof(entry));
    if (smi->count) {
        ib_work_schedule(work);
    }

    if (entry.unrouted) {
        entry.unrouted = false;
        ib_smi_route(port, &entry, true);
    } else if (ib_port_is_end(port)) {
        ib_port_send(port, &pkt);
    } else {
        ib_port_transmit(port, &pkt);
    }
}

void ib_smi_init(IbSmi *smi, IbNode *node)
{
    smi->node = node;
    ib_work_init(&smi->work, ib_smi_send_next);
}
