/*
 * The general services interface: requests for the node's own agents, and the
 * queue of their responses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/iov.h"
#include "hw/rdma/ib/agent/gsi.h"
#include "migration/vmstate.h"
#include "hw/rdma/ib/node-internal.h"
#include "hw/rdma/ib/trace.h"

#define QUEUE_SIZE      128
/* 4.096 us times 2 to this: about a second */
#define RESPONSE_TIME   18

typedef struct Queued {
    uint8_t port;
    IbGmp gmp;
} Queued;

struct IbGsi {
    IbNode *node;
    IbWork work;
    uint8_t count;
    Queued queue[QUEUE_SIZE];
};

static IbPacket packet_of(const IbGmp *gmp, const struct iovec *iov)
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
    IbPacket pkt = packet_of(gmp, NULL);

    ib_port_drop(port, &pkt, cause);
}

bool ib_gmp_try_send(IbPort *port, const IbGmp *gmp)
{
    IbGmp copy;
    struct iovec iov = { copy.mad, IB_MAD_SIZE };
    IbPacket pkt = packet_of(gmp, &iov);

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

static Queued take(IbGsi *gsi, unsigned index)
{
    Queued entry = gsi->queue[index];

    memmove(gsi->queue + index, gsi->queue + index + 1,
            (--gsi->count - index) * sizeof(entry));
    return entry;
}

void ib_gmp_send(IbPort *port, const IbGmp *gmp)
{
    IbGsi *gsi = port->node->gsi;

    if (gsi->count == QUEUE_SIZE) {
        Queued oldest = take(gsi, 0);

        ib_gmp_drop(ib_node_port(gsi->node, oldest.port), &oldest.gmp,
                    IB_DROP_QUEUE_FULL);
    }
    gsi->queue[gsi->count++] = (Queued) { port->number, *gmp };
    ib_work_schedule(&gsi->work);
}

/* A client that is paused does not hold up the others. */
static void send_next(IbWork *work)
{
    IbGsi *gsi = container_of(work, IbGsi, work);

    for (unsigned i = 0; i < gsi->count; i++) {
        IbPort *port = ib_node_port(gsi->node, gsi->queue[i].port);

        if (ib_port_link_ready(port, gsi->queue[i].gmp.remote_lid)) {
            Queued entry = take(gsi, i);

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

/*
 * An adapter's QP1 is the guest's, but for requests to a manager there.  The
 * guest redirects performance requests to the QP of the port's agent.
 */
static Agent *agent_for(const IbPort *port, uint32_t qp, const uint8_t *mad)
{
    const IbHostOps *host = port->node->ops->host;
    uint8_t class = ib_get(mad, IB_MAD_CLASS);
    bool request = !(ib_get(mad, IB_MAD_METHOD) & IB_METHOD_RESPONSE);

    if (host && qp == IB_QPN_GSI) {
        return class == IB_CLASS_PERFORMANCE && request ? ib_pma_receive :
                                                          host->receive_gmp;
    }
    if (class == IB_CLASS_PERFORMANCE &&
        qp == (port->number ? IB_QPN_PMA(port->number) : IB_QPN_GSI)) {
        return ib_pma_receive;
    }
    if (qp == IB_QPN_GSI && port->manager_ops && class == IB_CLASS_SA &&
        request) {
        return port->manager_ops->administer;
    }
    return NULL;
}

bool ib_gsi_receive(IbPort *port, const IbPacket *pkt)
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

    if (pkt->opcode != IB_OPCODE(IB_UD, IB_OP_SEND_ONLY) ||
        pkt->length != IB_MAD_SIZE || ib_lid_is_multicast(pkt->dlid)) {
        return false;
    }
    iov_to_buf(pkt->iov, pkt->iov_count, 0, gmp.mad, IB_MAD_SIZE);
    agent = agent_for(port, pkt->dest_qp, gmp.mad);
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

IbGsi *ib_gsi_new(IbNode *node)
{
    IbGsi *gsi = g_new0(IbGsi, 1);

    gsi->node = node;
    ib_work_init(&gsi->work, send_next);
    return gsi;
}

void ib_gsi_free(IbGsi *gsi)
{
    ib_work_cancel(&gsi->work);
    g_free(gsi);
}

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
        VMSTATE_UINT8(port, Queued),
        VMSTATE_STRUCT(gmp, Queued, 0, vmstate_ib_gmp, IbGmp),
        VMSTATE_END_OF_LIST()
    },
};

/* The node outlives a load that fails, so a bad queue is emptied. */
static bool count_is_valid(void *opaque, int version_id)
{
    IbGsi *gsi = opaque;
    bool valid = gsi->count <= QUEUE_SIZE;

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

const VMStateDescription vmstate_ib_gsi = {
    .name = "ib-gsi",
    .post_load = gsi_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT8(count, IbGsi),
        VMSTATE_VALIDATE("queue length", count_is_valid),
        VMSTATE_STRUCT_VARRAY_UINT8(queue, IbGsi, count, 0, vmstate_queued,
                                    Queued),
        VMSTATE_END_OF_LIST()
    },
};
