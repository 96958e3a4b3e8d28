/*
 * The eHCA calls about the adapter and its ports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

/* The blocks hold these enums of the fabric unchanged, in PortInfo's coding. */
QEMU_BUILD_BUG_ON(IB_PORT_DOWN != 1 || IB_PORT_INIT != 2 ||
                  IB_PORT_ARMED != 3 || IB_PORT_ACTIVE != 4);
QEMU_BUILD_BUG_ON(IB_MTU_256 != 1 || IB_MTU_512 != 2 || IB_MTU_1024 != 3 ||
                  IB_MTU_2048 != 4 || IB_MTU_4096 != 5);

/* What the model does in every generation */
#define COMMON_CAPABILITIES                                             \
    (R_HCA_CAP_ATOMIC_MASK | R_HCA_CAP_PATH_MIGRATION_MASK |            \
     R_HCA_CAP_PKEY_COUNTER_MASK | R_HCA_CAP_PORT_CHANGE_MASK |         \
     R_HCA_CAP_PORT_ACTIVE_EVENT_MASK | R_HCA_CAP_QKEY_COUNTER_MASK |   \
     R_HCA_CAP_SHUT_DOWN_PORT_MASK | R_HCA_CAP_LOW_LATENCY_RC_MASK |    \
     R_HCA_CAP_LOW_LATENCY_UD_MASK)

static uint64_t hcall_hca_capabilities(const EhcaState *s)
{
    const EhcaGeneration *gen = ehca_generation(s);
    uint64_t caps = ehca_is_format1(s) ? 0 : COMMON_CAPABILITIES;

    caps = FIELD_DP64(caps, HCA_CAP, SRQ, gen->srq);
    caps = FIELD_DP64(caps, HCA_CAP, SMALL_QUEUES, gen->small_queues);
    return FIELD_DP64(caps, HCA_CAP, PARALLEL_HCALLS, gen->parallel_hcalls);
}

/*
 * H_QUERY_HCA
 * Driver: hipz_h_query_hca, from ehca_sense_attributes and ehca_query_device
 * In:  r5 address of the block
 * H_PARAMETER: the block is not an aligned page of RAM
 */
int64_t h_query_hca(EhcaHcall *call)
{
    const EhcaState *s = call->s;
    const EhcaGeneration *gen = ehca_generation(s);
    const IbHca *hca = ehca_hca(s);
    uint32_t max_qp = ehca_resource_usage(s, EHCA_QP).limit;
    EhcaHcaBlock block = {
        .cur_qp = cpu_to_be32(ehca_resource_usage(s, EHCA_QP).used),
        .cur_cq = cpu_to_be32(ehca_resource_usage(s, EHCA_CQ).used),
        .cur_eq = cpu_to_be32(ehca_resource_usage(s, EHCA_EQ).used),
        .cur_mr = cpu_to_be32(ehca_resource_usage(s, EHCA_MR).used),
        .cur_mw = cpu_to_be32(ehca_resource_usage(s, EHCA_MW).used),
        .cur_groups = cpu_to_be32(ib_group_count(hca)),
        .cur_attachments = cpu_to_be32(hca->member_count),
        .max_qp = cpu_to_be32(max_qp),
        .max_cq = cpu_to_be32(ehca_resource_usage(s, EHCA_CQ).limit),
        .max_eq = cpu_to_be32(ehca_resource_usage(s, EHCA_EQ).limit),
        .max_mr = cpu_to_be32(ehca_resource_usage(s, EHCA_MR).limit),
        .max_mw = cpu_to_be32(ehca_resource_usage(s, EHCA_MW).limit),
        .max_pages = cpu_to_be32(ehca_page_usage(s).limit),
        .max_groups = cpu_to_be32(EHCA_MAX_GROUPS),
        .max_attachments = cpu_to_be32(EHCA_MAX_ATTACHMENTS),
        .max_group_members = cpu_to_be32(EHCA_MAX_GROUP_MEMBERS),
        /*
         * PDs and address handles use no adapter resource, so they have no
         * limit.
         */
        .max_pd = cpu_to_be32(INT32_MAX),
        .max_ah = cpu_to_be32(INT32_MAX),
        .max_cqe = cpu_to_be32(EHCA_MAX_CQE),
        .max_wr = cpu_to_be32(EHCA_MAX_WR),
        .max_partitions = cpu_to_be32(IB_PORT_PKEYS),
        .max_dest_rd_atomic = cpu_to_be32(EHCA_MAX_RD_ATOMIC),
        .max_res_rd_atomic = cpu_to_be32(EHCA_MAX_RD_ATOMIC * max_qp),
        .max_rd_atomic = cpu_to_be32(EHCA_MAX_RD_ATOMIC),
        .max_sge = cpu_to_be32(EHCA_MAX_SGE),
        .max_sge_read = cpu_to_be32(EHCA_MAX_SGE),
        .page_sizes = cpu_to_be32(UINT32_MAX << (31 - gen->max_page_code)),
        .max_mr_size = cpu_to_be64(hcall_max_mr_length(s, gen->max_page_code)),
        .ack_delay = cpu_to_be32(12),
        .port_count = cpu_to_be32(hca->node.port_count),
        .vendor_id = cpu_to_be32(gen->vendor_id << 8),
        .vendor_part_id = cpu_to_be32(gen->device_id << 16),
        .hw_version = cpu_to_be32(gen->hw_version),
        .node_guid = cpu_to_be64(hca->node.guid),
        .capabilities = cpu_to_be64(hcall_hca_capabilities(s)),
        .max_srq = cpu_to_be32(gen->srq ? max_qp : 0),
        .max_eq_interrupts = cpu_to_be32(ehca_resource_usage(s, EHCA_EQ).limit),
        .max_neq = cpu_to_be32(ehca_resource_usage(s, EHCA_EQ).limit),
    };

    return hcall_write_block(call, 5, &block, sizeof(block));
}

/*
 * H_QUERY_PORT
 * Driver: hipz_h_query_port, from ehca_query_port, ehca_query_pkey and
 *         ehca_query_gid
 * In:  r5 port; r6 address of the block
 * H_PORT_PARM: no such port
 * H_PARAMETER: the block is not an aligned page of RAM
 */
int64_t h_query_port(EhcaHcall *call)
{
    const IbPort *port;
    uint32_t state;
    EhcaPortBlock block;

    if (!hcall_require_port(call, call->in[5])) {
        return call->status;
    }
    port = ehca_port(call->s, call->in[5]);
    state = cpu_to_be32(ehca_port_state(call->s, port->number));
    block = (EhcaPortBlock) {
        .state = state,
        .pkey_violations = cpu_to_be32(port->pkey_violations),
        .lmc = cpu_to_be32(port->lmc),
        .lid = cpu_to_be32(port->lid),
        .subnet_timeout = cpu_to_be32(port->subnet_timeout),
        .qkey_violations = cpu_to_be32(port->qkey_violations),
        .sm_sl = cpu_to_be32(port->sm_sl),
        .sm_lid = cpu_to_be32(port->sm_lid),
        /*
         * ehca_modify_port passes this mask back to H_MODIFY_PORT, where two of
         * its bits would be commands.
         */
        .capabilities = cpu_to_be32(port->capabilities & ~EHCA_PORT_COMMANDS),
        .pkey_count = cpu_to_be32(IB_PORT_PKEYS),
        .gid_count = cpu_to_be32(IB_PORT_GUIDS),
        .gid_prefix = cpu_to_be64(port->gid_prefix),
        .port = cpu_to_be32(port->number),
        .max_message = cpu_to_be64(IB_MAX_MESSAGE),
        .mtu = cpu_to_be32(port->mtu),
        .vl_cap = cpu_to_be32(ehca_is_format1(call->s) ? 1 : IB_VL_CAP),
        .phys_state = cpu_to_be32(port->phys_state),
        .logical_state = state,
        .speed = cpu_to_be32(port->speed),
        .width = cpu_to_be32(port->width),
    };
    for (int i = 0; i < IB_PORT_PKEYS; i++) {
        block.pkeys[i] = cpu_to_be16(port->pkeys[i]);
    }
    for (int i = 0; i < IB_PORT_GUIDS; i++) {
        block.guids[i] = cpu_to_be64(port->guids[i]);
    }
    return hcall_write_block(call, 6, &block, sizeof(block));
}

/*
 * H_MODIFY_PORT
 * Driver: hipz_h_modify_port, from ehca_modify_port
 * In:  r5 port; r6 capability mask and commands
 * H_PORT_PARM: no such port
 *
 * InitType (bits 44-47) overlaps four capability bits of r6; treat them as
 * capabilities.
 */
int64_t h_modify_port(EhcaHcall *call)
{
    EhcaState *s = call->s;
    uint64_t port = call->in[5], value = call->in[6];

    if (!hcall_require_port(call, port)) {
        return call->status;
    }
    ehca_port_set_capabilities(s, port, value);
    if (FIELD_EX64(value, PORT, CLEAR_QKEY_COUNTER)) {
        ehca_port_clear_qkey_violations(s, port);
    }
    if (FIELD_EX64(value, PORT, SHUT_DOWN)) {
        ehca_port_shut_down(s, port);
    }
    return H_SUCCESS;
}

/*
 * H_DEFINE_AQP0, H_DEFINE_AQP1
 * Driver: hipz_h_define_aqp1, from ehca_define_sqp; hipz_h_define_aqp0 has no
 *         caller
 * In:  r5 QP handle; r6 port
 * Out: AQP1 only: r4 QP number of the performance agent; r5 QP number of the
 *      baseboard agent
 * H_RH_PARM:     no such QP
 * H_PORT_PARM:   no such port
 * H_ST_PARM:     the QP is not UD, or is an SRQ
 * H_ALIAS_EXIST: the port has this special QP, or the QP is a special QP
 * H_R_STATE:     the QP's pages are not all registered, or it has left RESET
 */
static int64_t hcall_define_aqp(EhcaHcall *call, unsigned special)
{
    EhcaState *s = call->s;
    const EhcaQp *qp = hcall_require_handle(call, 5, EHCA_QP, H_RH_PARM);
    uint64_t port = call->in[6];

    if (!qp || !hcall_require_port(call, port) || !hcall_require_ud(call, qp)) {
        return call->status;
    }
    if (ehca_port_has_special(s, port, special)) {
        return hcall_refuse(call, H_ALIAS_EXIST, EHCA_RULE_IN_USE,
                            "port %" PRIu64 " already has an AQP%u", port,
                            special);
    }
    if (ehca_qp_special(s, qp) >= 0) {
        return hcall_refuse(call, H_ALIAS_EXIST, EHCA_RULE_IN_USE,
                            "QP %u is already a port's AQP0 or AQP1",
                            qp->res.number);
    }
    if (!ehca_qp_registered(qp) || qp->ib.attr.state != IB_QP_RESET) {
        return hcall_refuse(
            call, H_R_STATE, EHCA_RULE_ORDER,
            "QP %u is not in RESET, or its pages are not all registered",
            qp->res.number);
    }
    ehca_port_define(s, port, special, qp);
    return H_SUCCESS;
}

int64_t h_define_aqp0(EhcaHcall *call)
{
    return hcall_define_aqp(call, IB_QPN_SMI);
}

int64_t h_define_aqp1(EhcaHcall *call)
{
    int64_t status = hcall_define_aqp(call, IB_QPN_GSI);

    if (status == H_SUCCESS) {
        call->out[4] = EHCA_QPN_PMA(call->in[6]);
        call->out[5] = EHCA_QPN_BMA(call->in[6]);
    }
    return status;
}
