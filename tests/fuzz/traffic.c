/*
 * eHCA fuzzers: what a driver does with its queues
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "rig.h"

#define MAX_SGES    4

HcaQp *any_qp(Input *in)
{
    unsigned index = below(in, RIG_QPS + HCA_MAX_PORTS);

    return index < RIG_QPS ? &rig.qps[index] :
                             &rig.hca.ports[index - RIG_QPS].qp1;
}

HcaCq *any_cq(Input *in)
{
    return &rig.cqs[below(in, ARRAY_SIZE(rig.cqs))];
}

HcaMr *any_mr(Input *in)
{
    return &rig.mrs[ONE_OF(in, MR_ODD, MR_ODD, MR_PLAIN, MR_PLAIN, MR_PLAIN,
                           MR_LOCAL, MR_READ_ONLY, MR_SPARE)];
}

uint32_t any_rkey(Input *in, const HcaMr *mr)
{
    switch (below(in, 8)) {
    case 5:
        return rig.window.rkey;
    case 6:
        return mr->region.lkey;
    case 7:
        return mr->region.rkey ^ 1u << below(in, 32);
    default:
        return mr->region.rkey;
    }
}

uint32_t any_length(Input *in)
{
    return rarely(in) ? take(in, below(in, 5)) :
           ONE_OF(in, 8, 8, 0, 1, 256, 257, 512, 700, 4096, 0x2200);
}

static uint8_t take_sges(Input *in, const HcaRing *ring, unsigned reserved,
                         HcaSge sges[MAX_SGES])
{
    unsigned room = (ring->entry_size - HCA_WQE_SIZE(reserved)) / 16;
    unsigned count = ONE_OF(in, 1, 1, 1, 1, 0, 2, 3, MAX_SGES);

    count = MIN(count, room);
    for (unsigned i = 0; i < count; i++) {
        const HcaMr *mr = any_mr(in);
        uint64_t offset = rarely(in) ? take(in, 2) : 0;

        sges[i] = hca_sge(mr, offset, any_length(in));
    }
    return count;
}

void step_send(Input *in)
{
    unsigned index = below(in, RIG_QPS);
    HcaQp *qp = &rig.qps[index];
    HcaSge sges[MAX_SGES];
    HcaSend wr = { .id = in->round, .sge = sges, .to = rig_peer(index) };
    const HcaMr *target;
    unsigned bits;

    if (!qp->sq.slots) {
        return;
    }
    wr.op = HCA_OP_SEND >> ONE_OF(in, 0, 0, 1, 2, 2, 3, 4, 5);
    bits = take(in, 1);
    wr.flags = bits & 0xf0;
    wr.num_sge = take_sges(in, &qp->sq,
                           qp->service == HCA_UD ? HCA_UD_EXTRA_SGES : 0, sges);
    if (qp->service == HCA_UD) {
        wr.to = rarely(in) ? rig_group() : wr.to;
    } else if (wr.op == HCA_OP_BIND) {
        wr.old_rkey = rig.window.rkey;
        wr.rkey = rig.window.rkey = wr.old_rkey ^ take(in, 1);
        wr.rights = take(in, 1);
    } else if (wr.op != HCA_OP_SEND) {
        target = any_mr(in);
        wr.remote_addr = around(in, target->region.start);
        if (bits & 1 && wr.num_sge) {
            wr.remote_addr += target->region.length - sges[0].length;
        }
        wr.rkey = any_rkey(in, target);
        wr.swap = wr.compare_add = 3;
    }
    hca_post_send(qp, &wr);
}

void step_receive(Input *in)
{
    HcaQp *qp = any_qp(in);
    HcaSge sges[MAX_SGES];

    if (qp->rq.slots) {
        hca_post_recv(qp, in->round, sges, take_sges(in, &qp->rq, 0, sges));
    }
}

void step_poll(Input *in)
{
    HcaCq *cq = any_cq(in);
    HcaCompletion wc;

    if (!cq->ring.slots) {
        return;
    }
    for (unsigned count = below(in, 64); count && hca_poll_cq(cq, &wc);) {
        count--;
    }
    hca_ack_cq_event(cq);
    hca_arm_cq(cq, below(in, 2) ? HCA_ARM_SOLICITED : HCA_ARM_NEXT);
}

/* The same path from the other port, or only from the same one again */
static void arm_alternate_path(Input *in, unsigned index)
{
    HcaQpBlock block = { };

    hca_qp_set(&block, HCA_QP_ALT_PORT, rig_port(index + below(in, 2)));
    hca_qp_set(&block, HCA_QP_ALT_PKEY_INDEX, 0);
    hca_qp_set(&block, HCA_QP_ALT_DLID, rig_peer(index).lid);
    hca_qp_set(&block, HCA_QP_MIGRATION_STATE,
               ONE_OF(in, HCA_REARM, HCA_REARM, HCA_MIGRATED, HCA_ARMED));
    hca_move_qp(&rig.hca, &rig.qps[index], HCA_QPS_RTS, &block);
}

void step_move(Input *in)
{
    unsigned index = below(in, RIG_QPS);
    HcaQp *qp = &rig.qps[index];

    switch (below(in, 6)) {
    case 0:
        hca_move_qp(&rig.hca, qp, HCA_QPS_RESET, NULL);
        rig_connect(index);
        break;
    case 1:
        if (qp->sq.slots) {
            hca_recover_sq(&rig.hca, qp);
        }
        break;
    case 2:
        hca_arm_srq(&rig.hca, &rig.qps[QP_SRQ], below(in, 8));
        break;
    case 3:
        arm_alternate_path(in, index);
        break;
    default:
        hca_move_qp(&rig.hca, qp,
                    ONE_OF(in, HCA_QPS_SQD, HCA_QPS_RTS, HCA_QPS_ERR,
                           HCA_QPS_RESET, HCA_QPS_INIT), NULL);
    }
}

void step_join_partition(Input *in)
{
    HcaQp *qp = any_qp(in);
    HcaQpBlock block = { };

    hca_qp_set(&block, HCA_QP_PKEY_INDEX, below(in, 4));
    hca_move_qp(&rig.hca, qp, HCA_QPS_SQD, NULL);
    hca_move_qp(&rig.hca, qp, HCA_QPS_SQD, &block);
    hca_move_qp(&rig.hca, qp, HCA_QPS_RTS, NULL);
}

/* As the driver does before it flushes in software (check_for_left_cqes) */
void step_flush(Input *in)
{
    HcaQp *qp = any_qp(in);
    HcaNextWqes next;

    hca_move_qp(&rig.hca, qp, HCA_QPS_ERR, NULL);
    hca_h_disable_qp(&rig.hca.fw, HCA_DISABLE_FLUSH, qp->handle, &next);
}

void step_events(Input *in)
{
    Hca *hca = &rig.hca;
    HcaEvent event;

    if (below(in, 2)) {
        hca_handle_port_events(hca);
        return;
    }
    hca_h_query_int_state(&hca->fw, hca->eq.irq);
    for (unsigned left = below(in, 8); left && hca_poll_eq(&hca->eq, &event);) {
        left--;
    }
}

void step_wait(Input *in)
{
    machine_wait(INT64_C(1) << below(in, 36));
}

void post_everything(void)
{
    const HcaMr *target = &rig.mrs[MR_ODD];

    for (unsigned i = 0; i < QP_SRQ; i += 2) {
        HcaQp *qp = &rig.qps[i];
        uint8_t last = qp->service == HCA_UD ? HCA_OP_SEND :
                       qp->service == HCA_UC ? HCA_OP_RDMA_WRITE :
                                               HCA_OP_FETCH_ADD;

        for (uint8_t op = HCA_OP_SEND; qp->sq.slots && op >= last; op >>= 1) {
            HcaSge sge = hca_sge(&rig.mrs[MR_PLAIN], 0,
                                 op < HCA_OP_RDMA_WRITE ? 8 : 600);
            HcaSend wr = {
                .op = op, .flags = HCA_WR_SIGNALLED,
                .sge = &sge, .num_sge = 1, .to = rig_peer(i),
                .remote_addr = target->region.start,
                .rkey = target->region.rkey,
            };

            if (op != HCA_OP_RDMA_READ || qp->service == HCA_RC) {
                hca_post_send(qp, &wr);
            }
        }
    }
}
