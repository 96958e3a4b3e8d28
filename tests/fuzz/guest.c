/*
 * eHCA fuzzers: a guest that makes any hcall, rings any doorbell and writes
 * anything into its rings, and is saved and loaded at any point
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/units.h"
#include "exec/address-spaces.h"
#include "rig.h"

#define CALLS ((H_ERROR_DATA - H_RESET_EVENTS) / 4 + 1)

static uint64_t any_value(Input *in)
{
    const Hca *hca = &rig.hca;

    switch (below(in, 12)) {
    case 0:
    case 1:
        return take(in, 1);
    case 2:
        return take(in, 8);
    case 3:
        return around(in, BIT_ULL(below(in, 64)));
    case 4:
    case 5:
        return any_qp(in)->handle;
    case 6:
        return any_cq(in)->handle;
    case 7:
        return any_mr(in)->region.handle;
    case 8:
        /* The fourth choice is the resource that the last call made. */
        return ONE_OF(in, hca->eq.handle, hca->neq.handle, rig.window.handle,
                      HCA_OUT(&hca->fw, 4), hca->eq.irq, hca->pd);
    case 9:
        return ONE_OF(in, hca->fw.block, hca->fw.block + 8, rig.cqs[0].regs,
                      rig.cqs[0].ring.pages.first, RAM_BYTES,
                      RAM_BYTES - HCA_PAGE_SIZE, -(uint64_t)HCA_PAGE_SIZE);
    case 10:
        return ram_alloc(&machine_io, HCA_PAGE_SIZE, HCA_PAGE_SIZE);
    default:
        return any_qp(in)->qpn;
    }
}

void step_call(Input *in)
{
    uint64_t opcode = rarely(in) ? H_QUERY_INT_STATE :
                                   H_RESET_EVENTS + 4 * below(in, CALLS);
    uint64_t args[HCA_HCALL_REGS - 1] = { };
    unsigned count = below(in, ARRAY_SIZE(args) + 1);

    for (unsigned i = 0; i < count; i++) {
        args[i] = any_value(in);
    }
    hca_callv(&rig.hca.fw, opcode, args);
}

/* One of the library's next calls is right but for one argument. */
void step_spoil(Input *in)
{
    unsigned skip = below(in, 4), reg = 4 + below(in, HCA_HCALL_REGS);
    bool flip = below(in, 2);

    spoil_hcall(skip, reg, flip ? BIT_ULL(below(in, 64)) : any_value(in), flip);
}

void step_modify(Input *in)
{
    const HcaQp *qp = any_qp(in);
    HcaQpBlock block = { };

    hca_h_query_qp(&rig.hca.fw, qp->handle, &block);
    if (below(in, 2)) {
        hca_qp_set(&block, HCA_QP_STATE, rarely(in) ? HCA_QPS_ERR :
                                                      below(in, 9));
    }
    for (unsigned count = below(in, 4); count--;) {
        unsigned bit = below(in, 52);
        /* Each of the two GIDs has one bit for four words. */
        unsigned word = bit + (bit > 30 ? 3 : 0) + (bit > 44 ? 4 : 0) +
                        (bit > 46 ? 7 : 0);

        block.mask |= HCA_BIT(bit);
        stl_be_p(block.bytes + 4 * word, any_value(in));
    }
    hca_h_modify_qp(&rig.hca.fw, qp->handle, &block);
}

static void renew_qp(Input *in)
{
    unsigned index = rarely(in) ? below(in, RIG_QPS) : QP_SPARE;
    unsigned flags = take(in, 1);
    HcaQp *qp = &rig.qps[index];
    HcaQpAttr attr = {
        .service = flags & 3,
        .signal_all = flags & 4,
        .small = flags & 8,
        .srq = flags & 16 ? &rig.qps[QP_SRQ] : NULL,
        .is_srq = flags >> 5 == 7,
    };

    attr.send_cq = any_cq(in);
    attr.send_wrs = attr.recv_wrs = take(in, 1);
    attr.send_sges = attr.recv_sges = rarely(in) ? take(in, 1) : 2;
    if (!in->round) {
        hca_destroy_qp(&rig.hca, qp);
    }
    if (rarely(in)) {
        hca_alloc_qp(&rig.hca, qp, &attr);
    } else if (!hca_create_qp(&rig.hca, qp, &attr) && !rarely(in)) {
        rig_connect(index);
    }
}

static void renew_mr(Input *in)
{
    HcaMr *mr = rarely(in) ? any_mr(in) : &rig.mrs[MR_SPARE];
    HcaMrAttr attr = { .page_size = rarely(in) ? HCA_64K : HCA_4K };
    HcaMr parent;

    attr.length = any_length(in);
    attr.access = below(in, 32) * HCA_MW_BIND;
    attr.start = rarely(in) ? any_value(in) : 0;
    switch (below(in, 5)) {
    case 0:
        hca_create_mr(&rig.hca, mr, &attr);
        break;
    case 1:
        hca_alloc_mr(&rig.hca, mr, &attr);
        break;
    case 2:
        parent = *any_mr(in);
        hca_share_mr(&rig.hca, mr, &parent, parent.region.start + attr.start,
                     attr.access);
        break;
    case 3:
        hca_remap_mr(&rig.hca, mr, &attr);
        break;
    default:
        hca_unmap_mr(&rig.hca, mr);
    }
}

static void change_group(Input *in)
{
    HcaAddress group = rig_group();
    uint64_t qp = any_qp(in)->handle;

    group.dgid.id -= below(in, 4) + in->round;
    (below(in, 2) ? hca_h_detach : hca_h_attach)(&rig.hca.fw, qp, group.lid,
                                                 group.dgid);
}

static void change_port(Input *in)
{
    unsigned port = rig_port(below(in, 2));

    switch (below(in, 4)) {
    case 0:
        hca_port_undefine(&rig.hca, port);
        break;
    case 1:
        hca_port_define(&rig.hca, port);
        break;
    case 2:
        hca_h_define_aqp0(&rig.hca.fw, any_qp(in)->handle, port);
        break;
    default:
        hca_h_modify_port(&rig.hca.fw, port, any_value(in));
    }
}

void step_resource(Input *in)
{
    Hca *hca = &rig.hca;
    HcaNextWqes next;
    HcaEq eq;

    switch (below(in, 14)) {
    case 0:
    case 1:
        renew_qp(in);
        break;
    case 2:
    case 3:
        renew_mr(in);
        break;
    case 4:
        hca_create_cq(hca, &rig.cqs[ARRAY_SIZE(rig.cqs) - 1], any_length(in));
        break;
    case 5:
        hca_create_eq(hca, &eq, rarely(in), 8);
        break;
    case 6:
        hca_h_alloc_mw(&hca->fw, hca->pd, &rig.window);
        break;
    case 7:
        hca_destroy_qp(hca, any_qp(in));
        break;
    case 8:
        hca_destroy_cq(hca, any_cq(in));
        break;
    case 9:
        hca_destroy_mr(hca, any_mr(in));
        break;
    case 10:
        change_group(in);
        break;
    case 11:
        change_port(in);
        break;
    case 12:
        hca_h_disable_qp(&hca->fw, HCA_DISABLE_FLUSH, any_qp(in)->handle,
                         &next);
        break;
    default:
        hca_handle_port_events(hca);
        hca_h_query_hca(&hca->fw, &(HcaInfo) { });
    }
}

/* Rewrite an earlier WQE, or copy it to the next slot and ring for that. */
void step_scribble(Input *in)
{
    HcaQp *qp = any_qp(in);
    HcaRing *ring = below(in, 2) ? &qp->rq : &qp->sq;
    uint8_t wqe[HCA_WQE_SIZE(4)];
    uint32_t slot;

    if (!ring->slots) {
        return;
    }
    slot = (ring->next ?: ring->slots) - 1;
    ram_read(&machine_io, hca_ring_addr(ring, slot), wqe, sizeof(wqe));
    edit(in, wqe, sizeof(wqe));
    if (rarely(in)) {
        ram_write(&machine_io, hca_ring_addr(ring, slot), wqe, sizeof(wqe));
        return;
    }
    ram_write(&machine_io, hca_ring_addr(ring, ring->next), wqe, sizeof(wqe));
    ring->next = (ring->next + 1) % ring->slots;
    (ring == &qp->sq ? hca_ring_send : hca_ring_recv)(qp, 1);
}

void step_register(Input *in)
{
    uint64_t addr = below(in, 2) ? any_cq(in)->regs : any_qp(in)->regs;
    unsigned size = sizeof(uint64_t);
    uint8_t bytes[sizeof(uint64_t)];

    addr += size * below(in, 16);
    if (rarely(in)) {
        addr += take(in, 3);
        size >>= below(in, 4);
    }
    stq_be_p(bytes, any_value(in));
    if (addr - adapter->registers.addr <
        memory_region_size(&adapter->registers)) {
        address_space_rw(&address_space_memory, addr, MEMTXATTRS_UNSPECIFIED,
                         bytes, size, !rarely(in));
    }
}

const Target guest_target = {
    .name = "guest",
    .devices = PARTITIONED_SWITCH ADAPTER ON_SWITCH,
    .steps = TRAFFIC_AND(step_send, step_call, step_call, step_spoil,
                         step_modify, step_modify, step_resource, step_resource,
                         step_resource, step_scribble, step_scribble,
                         step_register, step_query, step_inject, step_cable,
                         step_join_partition, step_flush, step_events,
                         step_fault, step_migrate, step_migrate),
};
