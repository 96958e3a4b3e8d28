/*
 * eHCA fuzzers: packets and MADs into live QPs, agents and managers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "fabric.h"
#include "rig.h"

/* The PSN that the QP expects, which a real peer would have to overhear */
static uint32_t any_psn(Input *in, const HcaQp *qp, unsigned flags)
{
    const EhcaQp *live = ehca_find(adapter, EHCA_QP, qp->qpn);

    if (!live) {
        return 0;
    }
    return around(in, flags & IB_IS_RESPONSE ? live->ib.requester.acked_psn :
                                               live->ib.attr.receive_psn);
}

static void fill_extensions(Input *in, IbPacket *pkt, unsigned flags)
{
    if (flags & (IB_HAS_RETH | IB_HAS_ATOMIC_ETH)) {
        const HcaMr *mr = any_mr(in);
        uint64_t offset;

        pkt->dma_length = any_length(in);
        offset = below(in, 2) ? mr->region.length - pkt->dma_length : 0;
        pkt->va = around(in, mr->region.start + offset);
        pkt->rkey = any_rkey(in, mr);
        pkt->swap_add = 5;
    }
    if (flags & IB_HAS_AETH) {
        pkt->syndrome = rarely(in) ? take(in, 1) :
                        ONE_OF(in, 0x1f, 0x1f, 0x1f, 0x21, 0x60, 0x61, 0x62);
    }
    if (flags & IB_HAS_PAYLOAD) {
        uint32_t fitting = !(flags & IB_IS_LAST) ? 256 : pkt->dma_length;

        pkt->length = fitting && !rarely(in) ? fitting : any_length(in);
        pkt->length %= IB_MAX_PAYLOAD + 1;
    }
}

static void forge_transport(Input *in, Forgery *f)
{
    unsigned index = below(in, RIG_QPS), bits = take(in, 1), flags;
    const HcaQp *qp = &rig.qps[index];
    IbNode *node = &adapter->hca.node;
    IbPacket *pkt = &f->pkt;

    forge_datagram(f, ib_node_port(node, rig_port(index ^ 1)),
                   ib_node_port(node, rig_port(index + (bits >> 5 == 7))),
                   qp->qpn);
    if (rig.far_lid && rig_peer(index).lid == rig.far_lid) {
        pkt->slid = rig.far_lid;
    }
    pkt->qkey = RIG_QKEY;
    pkt->ack_request = bits & 1;
    pkt->solicited = bits & 2;
    pkt->migrated = !(bits & 4);
    pkt->has_grh = rig_peer(index).grh ^ ((bits & 24) == 24);
    if (qp->service != HCA_UD) {
        pkt->opcode = IB_OPCODE(qp->service, below(in, IB_OP_COUNT));
    } else if (rarely(in)) {
        pkt->dlid = rig_group().lid;
        pkt->dest_qp = IB_QPN_MULTICAST;
        pkt->has_grh = true;
        hca_store_gid(pkt->grh.dgid, rig_group().dgid);
    }
    flags = ib_opcode_flags(pkt->opcode);
    pkt->psn = any_psn(in, qp, flags);
    fill_extensions(in, pkt, flags);
    memset(f->payload, 0xfe, pkt->length);
}

void forge_any(Input *in, Forgery *f)
{
    static void (*const forgers[])(Input *in, Forgery *f) = {
        forge_transport, forge_transport, forge_transport, forge_transport,
        forge_smp, forge_smp, forge_sa, forge_sa, forge_pma,
    };

    forgers[below(in, ARRAY_SIZE(forgers))](in, f);
    if (f->pkt.length == IB_MAD_SIZE && rarely(in)) {
        f->pkt.has_grh ^= rarely(in);
        edit(in, f->payload, IB_SMP_DATA);
    }
}

void step_packet(Input *in)
{
    Forgery f;

    forge_any(in, &f);
    send_forgery(in, &f);
}

/* The second switch has a manager too, which stands by. */
const Target packet_target = {
    .name = "packet",
    .devices = PARTITIONED_SWITCH ADAPTER ON_SWITCH
               "-device ib-switch,id=far,ports=2,priority=0 "
               "-device ib-link,switch=sw,peer=far",
    .steps = TRAFFIC_AND(step_packet, step_packet, step_packet, step_packet,
                         step_packet, step_packet, step_packet, step_packet,
                         step_tamper, step_cable, step_wait, step_partition,
                         step_join_partition, step_events),
    .guards_memory = true,
};
