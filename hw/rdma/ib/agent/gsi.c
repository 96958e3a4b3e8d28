/*
 * The general services interface: requests for the node's own agents, and the
 * queue of their responses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "internal.h"
#include "hw/rdma/ib/trace.h"

/* RespTimeValue: 4.096 us times 2^18, about a second */
#define RESPONSE_TIME   18

static IbPacket ib_gsi_packet_of(const IbGmp *gmp, const struct iovec *iov)
{
    return (IbPacket) {
        .sl = gmp->sl & 15,
        .dlid = gmp->remote_lid,
        .slid = gmp->local_lid,
        .has_grh = gmp->has_grh,
        .grh = gmp->grh,
        .opcode = IB_OPCODE(IB_UD, IB_OP_SEND_ONLY),
        .migrated = true,
        .pkey = gmp->pkey,
        .dest_qp = gmp->remote_qp & IB_24_BITS,
        .qkey = IB_QKEY_GSI,
        .src_qp = gmp->local_qp & IB_24_BITS,
        .origin = IB_ORIGIN_AGENT,
        .length = IB_MAD_SIZE,
        .iov_count = iov ? 1 : 0,
        .iov = iov,
    };
}

void ib_gmp_drop(IbPort *port, const IbGmp *gmp, IbDrop cause)
{
    IbPacket pkt = ib_gsi_packet_of(gmp, NULL);

    ib_port_drop(port, &pkt, cause);
}

bool ib_gmp_try_send(IbPort *port, const IbGmp *gmp)
{
    IbGmp copy;
    struct iovec iov = { copy.mad, IB_MAD_SIZE };
    IbPacket pkt = ib_gsi_packet_of(gmp, &iov);

    if (!ib_port_link_ready(port, gmp->remote_lid)) {
        return false;
    }
    copy = *gmp;
    trace_ib_gmp(port->node->guid, port->number, ib_get(copy.mad, IB_MAD_CLASS),
                 ib_mad_method_name(ib_get(copy.mad, IB_MAD_METHOD)),
                 ib_get(copy.mad, IB_MAD_ATTRIBUTE), copy.remote_lid,
                 ib_get(copy.mad, IB_MAD_STATUS));
    ib_port_send(port, &pkt);
    return true;
}

static IbQueuedGmp ib_gsi_dequeue(IbGsi *gsi, unsigned index)
{
    IbQueuedGmp entry = gsi->queue[index];

    memmove(gsi->queue + index, gsi->queue + index + 1,
            (--gsi->count - index) * sizeof(entry));
    return entry;
}

void ib_gmp_send(IbPort *port, const IbGmp *gmp)
{
    IbGsi *gsi = &port->node->agent->gsi;

    if (gsi->count == IB_GSI_QUEUE) {
        IbQueuedGmp oldest = ib_gsi_dequeue(gsi, 0);

        ib_gmp_drop(ib_node_port(gsi->node, oldest.port), &oldest.gmp,
                    IB_DROP_QUEUE_FULL);
    }
    gsi->queue[gsi->count++] = (IbQueuedGmp) { port->number, *gmp };
    ib_work_schedule(&gsi->work);
}

/*
 * Send the first GMP whose link has room, so that a paused client does not
 * stall the others.
 */
static void ib_gsi_send_next(IbWork *work)
{
    IbGsi *gsi = container_of(work, IbGsi, work);

    for (unsigned i = 0; i < gsi->count; i++) {
        IbPort *port = ib_node_port(gsi->node, gsi->queue[i].port);

        if (ib_port_link_ready(port, gsi->queue[i].gmp.remote_lid)) {
            IbQueuedGmp entry = ib_gsi_dequeue(gsi, i);

            ib_gmp_try_send(port, &entry.gmp);
            ib_work_schedule(work);
            return;
        }
    }
    if (gsi->count) {
        ib_work_block(work);
    }
}

bool ib_gmp_make_response(IbGmp *gmp, uint16_t status)
{
    uint8_t method = ib_get(gmp->mad, IB_MAD_METHOD);

    if (method & IB_METHOD_RESPONSE || method == IB_METHOD_SEND ||
        method == IB_METHOD_TRAP || method == IB_METHOD_TRAP_REPRESS) {
        return false;
    }
    ib_put(gmp->mad, IB_MAD_METHOD, method == IB_METHOD_SET ?
           IB_METHOD_GET_RESPONSE : method | IB_METHOD_RESPONSE);
    ib_put(gmp->mad, IB_MAD_STATUS, status);
    return true;
}

void ib_class_port_info(uint8_t *out, uint8_t version, uint16_t capabilities)
{
    memset(out, 0, IB_CPI_SIZE);
    ib_put(out, IB_CPI_BASE_VERSION, IB_MAD_VERSION);
    ib_put(out, IB_CPI_CLASS_VERSION, version);
    ib_put(out, IB_CPI_CAPABILITIES, capabilities);
    ib_put(out, IB_CPI_RESPONSE_TIME, RESPONSE_TIME);
}

typedef void Agent(IbPort *port, IbGmp *gmp);

static uint32_t ib_gsi_pma_qp(const IbPort *port)
{
    const IbAgentConfig *config = &port->node->agent->config;

    return config->pma_qp ? config->pma_qp(port->number) : IB_QPN_GSI;
}

/* A Report is the one request that goes from the SA to its client. */
static bool ib_gsi_is_for_sa(const IbPort *port, const uint8_t *mad)
{
    uint8_t method = ib_get(mad, IB_MAD_METHOD);

    if ((method & ~IB_METHOD_RESPONSE) == IB_METHOD_REPORT &&
        !ib_node_is_format1(port->node)) {
        return method == IB_METHOD_REPORT_RESPONSE;
    }
    return !(method & IB_METHOD_RESPONSE);
}

/*
 * The agent that takes a MAD, or NULL to leave it to the node.  QP1 belongs to
 * the node, except for requests to a PMA or an SA that listens there.
 */
static Agent *ib_gsi_agent_for(const IbPort *port, uint32_t qp,
                               const uint8_t *mad)
{
    const IbHostOps *host = port->node->agent->config.host;
    uint8_t class = ib_get(mad, IB_MAD_CLASS);
    bool request = !(ib_get(mad, IB_MAD_METHOD) & IB_METHOD_RESPONSE);

    if (host && qp == IB_QPN_GSI) {
        return class == IB_CLASS_PERFORMANCE && request ? ib_pma_receive :
                                                          host->receive_gmp;
    }
    if (class == IB_CLASS_PERFORMANCE && qp == ib_gsi_pma_qp(port)) {
        return ib_pma_receive;
    }
    if (qp == IB_QPN_GSI && port->manager_ops && class == IB_CLASS_SA &&
        ib_gsi_is_for_sa(port, mad)) {
        return port->manager_ops->administer;
    }
    return NULL;
}

static bool ib_gsi_receive_mad(IbPort *port, const IbPacket *pkt)
{
    IbGmp gmp = {
        .sl = pkt->sl,
        .local_lid = pkt->dlid,
        .remote_lid = pkt->slid,
        .local_qp = pkt->dest_qp,
        .remote_qp = pkt->src_qp,
        .has_grh = pkt->has_grh,
        .grh = pkt->grh,
    };
    int pkey_index = ib_port_find_pkey(port, pkt->pkey);
    Agent *agent;

    iov_to_buf(pkt->iov, pkt->iov_count, 0, gmp.mad, IB_MAD_SIZE);
    agent = ib_gsi_agent_for(port, pkt->dest_qp, gmp.mad);
    if (!agent) {
        return false;
    }

    if (!pkt->slid || pkt->slid >= IB_LID_MULTICAST ||
        (pkt->has_grh && !ib_port_has_gid(port, pkt->grh.dgid))) {
        ib_port_drop(port, pkt, IB_DROP_ADDRESS);
    } else if (pkey_index < 0) {
        ib_port_drop(port, pkt, IB_DROP_PKEY);
    } else if (pkt->qkey != IB_QKEY_GSI) {
        ib_port_drop(port, pkt, IB_DROP_QKEY);
    } else {
        gmp.pkey = port->pkeys[pkey_index];
        memcpy(gmp.grh.sgid, pkt->grh.dgid, IB_GID_SIZE);
        memcpy(gmp.grh.dgid, pkt->grh.sgid, IB_GID_SIZE);
        agent(port, &gmp);
    }
    return true;
}

bool ib_gsi_receive(IbPort *port, const IbPacket *pkt)
{
    if (pkt->opcode != IB_OPCODE(IB_UD, IB_OP_SEND_ONLY) ||
        pkt->length != IB_MAD_SIZE || ib_lid_is_multicast(pkt->dlid) ||
        (pkt->dest_qp != IB_QPN_GSI && pkt->dest_qp != ib_gsi_pma_qp(port))) {
        return false;
    }
    return ib_gsi_receive_mad(port, pkt);
}

void ib_gsi_init(IbGsi *gsi, IbNode *node)
{
    gsi->node = node;
    ib_work_init(&gsi->work, ib_gsi_send_next);
}
