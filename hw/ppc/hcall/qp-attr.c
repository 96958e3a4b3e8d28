/*
 * The eHCA calls that query and modify the attributes of a queue pair
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"
#include "qobject/json-writer.h"

/* The attributes of the QP control block, in host byte order */
typedef struct HcallQpAttr {
    IbQpAttr ib;
    /* state and migration keep the block's encoding. */
    uint32_t state;
    uint32_t migration;
    uint32_t grh_flag;
    uint32_t alternate_grh_flag;
    uint8_t rdma_control;
    uint32_t send_depth;
    uint32_t receive_depth;
    uint32_t number;
    uint32_t send_sges;
    uint32_t receive_sges;
    uint16_t srq_limit;
    uint32_t event_log;         /* the upper half of a 64-bit field */
} HcallQpAttr;

#define MASK(name) EHCA_BIT(EHCA_QP_BIT_##name)

#define ATTR(name, member)                                          \
    { #name, #member, EHCA_QP_BIT_##name, EHCA_QP_OFFSET_##name,    \
      offsetof(HcallQpAttr, member), sizeof_field(HcallQpAttr, member) }

static const struct {
    const char *abi_name;
    const char *name;
    int bit;
    uint16_t offset;
    uint16_t member;
    uint8_t size;
} fields[] = {
    ATTR(QKEY, ib.qkey),
    ATTR(SEND_PSN, ib.send_psn),
    ATTR(RECEIVE_PSN, ib.receive_psn),
    ATTR(PORT, ib.path.port),
    ATTR(ALT_PORT, ib.alternate.port),
    ATTR(PKEY_INDEX, ib.path.pkey_index),
    ATTR(ALT_PKEY_INDEX, ib.alternate.pkey_index),
    ATTR(RDMA_CONTROL, rdma_control),
    ATTR(STATE, state),
    ATTR(MAX_DEST_RD_ATOMIC, ib.max_dest_rd_atomic),
    ATTR(MIGRATION, migration),
    ATTR(MAX_RD_ATOMIC, ib.max_rd_atomic),
    ATTR(DEST_QP, ib.dest_qp),
    ATTR(MIN_RNR_TIMER, ib.min_rnr_timer),
    ATTR(SL, ib.path.address.sl),
    ATTR(GRH_FLAG, grh_flag),
    ATTR(RETRY_COUNT, ib.path.retry_count),
    ATTR(TIMEOUT, ib.path.timeout),
    ATTR(MTU, ib.mtu),
    ATTR(STATIC_RATE, ib.path.static_rate),
    ATTR(DLID, ib.path.address.dlid),
    ATTR(RNR_RETRY, ib.path.rnr_retry),
    ATTR(PATH_BITS, ib.path.address.path_bits),
    ATTR(TRAFFIC_CLASS, ib.path.address.grh.traffic_class),
    ATTR(HOP_LIMIT, ib.path.address.grh.hop_limit),
    ATTR(SGID_INDEX, ib.path.sgid_index),
    ATTR(FLOW_LABEL, ib.path.address.grh.flow_label),
    ATTR(DGID, ib.path.address.grh.dgid),
    ATTR(ALT_SL, ib.alternate.address.sl),
    ATTR(ALT_GRH_FLAG, alternate_grh_flag),
    ATTR(ALT_RETRY_COUNT, ib.alternate.retry_count),
    ATTR(ALT_TIMEOUT, ib.alternate.timeout),
    ATTR(ALT_STATIC_RATE, ib.alternate.static_rate),
    ATTR(ALT_DLID, ib.alternate.address.dlid),
    ATTR(ALT_RNR_RETRY, ib.alternate.rnr_retry),
    ATTR(ALT_PATH_BITS, ib.alternate.address.path_bits),
    ATTR(ALT_TRAFFIC_CLASS, ib.alternate.address.grh.traffic_class),
    ATTR(ALT_HOP_LIMIT, ib.alternate.address.grh.hop_limit),
    ATTR(ALT_SGID_INDEX, ib.alternate.sgid_index),
    ATTR(ALT_FLOW_LABEL, ib.alternate.address.grh.flow_label),
    ATTR(ALT_DGID, ib.alternate.address.grh.dgid),
    ATTR(SEND_DEPTH, send_depth),
    ATTR(RECEIVE_DEPTH, receive_depth),
    ATTR(NUMBER, number),
    ATTR(SEND_SGES, send_sges),
    ATTR(RECEIVE_SGES, receive_sges),
    ATTR(ENABLED, ib.enabled),
    ATTR(SRQ_LIMIT, srq_limit),
    ATTR(EVENT_LOG, event_log),
};

static const uint8_t state_codes[IB_QP_STATE_COUNT] = {
    [IB_QP_RESET] = EHCA_QPS_RESET,
    [IB_QP_INIT] = EHCA_QPS_INIT,
    [IB_QP_RTR] = EHCA_QPS_RTR,
    [IB_QP_RTS] = EHCA_QPS_RTS,
    [IB_QP_SQD] = EHCA_QPS_SQD,
    [IB_QP_SQE] = EHCA_QPS_SQE,
    [IB_QP_ERR] = EHCA_QPS_ERR,
};

/* The block's migration state is the transport's plus 1. */
QEMU_BUILD_BUG_ON(IB_MIGRATED + 1 != EHCA_MIG_MIGRATED ||
                  IB_REARM + 1 != EHCA_MIG_REARM ||
                  IB_ARMED + 1 != EHCA_MIG_ARMED);

/* IB_QP_STATE_COUNT if there is no state with that code */
static IbQpState hcall_qp_state(uint32_t code)
{
    IbQpState state = 0;

    while (state < IB_QP_STATE_COUNT && state_codes[state] != code) {
        state++;
    }
    return state;
}

void hcall_describe_qp_block(JSONWriter *json, uint64_t address, uint64_t mask)
{
    uint8_t block[EHCA_QP_BLOCK_SIZE];

    if (!ehca_dma_read(address, block, sizeof(block))) {
        return;
    }
    json_writer_start_object(json, "attributes");
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        uint32_t value = ldl_be_p(block + fields[i].offset);
        g_autofree char *name = NULL;

        if (fields[i].bit == EHCA_QP_QUERY_ONLY ||
            !(mask & EHCA_BIT(fields[i].bit))) {
            continue;
        }
        name = g_strdelimit(g_ascii_strdown(fields[i].abi_name, -1), "_", '-');
        if (fields[i].size == IB_GID_SIZE) {
            hcall_describe_gid(json, name, block + fields[i].offset);
        } else if (fields[i].bit == EHCA_QP_BIT_STATE &&
                   hcall_qp_state(value) < IB_QP_STATE_COUNT) {
            json_writer_str(json, name,
                            ib_qp_state_name(hcall_qp_state(value)));
        } else {
            json_writer_uint64(json, name, value);
        }
    }
    json_writer_end_object(json);
}

static HcallQpAttr hcall_qp_attributes(const EhcaQp *qp)
{
    IbQpAttr ib = ib_qp_query(&qp->ib);

    return (HcallQpAttr) {
        .ib = ib,
        .state = state_codes[ib.state],
        .migration = ib.migration + 1,
        .grh_flag = ib.path.address.has_grh,
        .alternate_grh_flag = ib.alternate.address.has_grh,
        .rdma_control = qp->rdma_control,
        .send_depth = ehca_wq_depth(qp, &qp->sq),
        .receive_depth = ehca_wq_depth(qp, &qp->rq),
        .number = qp->res.number,
        .send_sges = ehca_wq_size_code(qp, &qp->sq),
        .receive_sges = ehca_wq_size_code(qp, &qp->rq),
        .srq_limit = qp->srq_limit,
    };
}

/*
 * H_QUERY_QP
 * Driver: hipz_h_query_qp, from ehca_query_qp, ehca_query_srq and
 *         internal_modify_qp
 * In:  r5 QP handle; r6 address of the block
 * H_RH_PARM:   no such QP
 * H_PARAMETER: the block is not an aligned page of RAM
 */
int64_t h_query_qp(EhcaHcall *call)
{
    const EhcaQp *qp = hcall_require_handle(call, 5, EHCA_QP, H_RH_PARM);
    uint8_t block[EHCA_QP_BLOCK_SIZE] = { };
    HcallQpAttr attr;

    if (!qp) {
        return call->status;
    }
    attr = hcall_qp_attributes(qp);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const uint8_t *member = (uint8_t *)&attr + fields[i].member;

        if (fields[i].size == IB_GID_SIZE) {
            memcpy(block + fields[i].offset, member, IB_GID_SIZE);
        } else {
            stl_be_p(block + fields[i].offset,
                     ldn_he_p(member, fields[i].size));
        }
    }
    return hcall_write_block(call, 6, block, sizeof(block));
}

static bool hcall_read_qp_block(EhcaHcall *call, uint64_t mask,
                                HcallQpAttr *attr)
{
    uint8_t block[EHCA_QP_BLOCK_SIZE];

    if (!hcall_require_ram(call, call->in[7], EHCA_PAGE_SIZE, H_PARAMETER)) {
        return false;
    }
    ehca_dma_read(call->in[7], block, sizeof(block));
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        uint8_t *member = (uint8_t *)attr + fields[i].member;
        uint64_t value = (uint32_t)ldl_be_p(block + fields[i].offset);

        if (fields[i].bit == EHCA_QP_QUERY_ONLY ||
            !(mask & EHCA_BIT(fields[i].bit))) {
            continue;
        }
        mask &= ~EHCA_BIT(fields[i].bit);
        if (fields[i].size == IB_GID_SIZE) {
            memcpy(member, block + fields[i].offset, IB_GID_SIZE);
        } else if (value >> (8 * fields[i].size)) {
            hcall_refuse(call, H_ATTR_PARM, EHCA_RULE_ARGUMENT, "0x%" PRIx64
                         " is too large for the field at 0x%x, %s", value,
                         fields[i].offset, fields[i].name);
            return false;
        } else {
            stn_he_p(member, fields[i].size, value);
        }
    }
    if (mask) {
        hcall_refuse(call, H_MASK_PARM, EHCA_RULE_ARGUMENT,
                     "mask bit %d does not name an attribute", clz64(mask));
    }
    return !mask;
}

/* Decode the block's fields into attr->ib; returns an error text, or NULL. */
static const char *hcall_decode_qp_attr(const EhcaQp *qp, uint64_t mask,
                                        HcallQpAttr *attr)
{
    IbQpAttr *ib = &attr->ib;
    IbQpState from = qp->ib.attr.state;

    ib->state = hcall_qp_state(attr->state);
    /*
     * In driver 0015, internal_modify_qp does not add 1 to the migration state,
     * so take 0 as "migrated" too.
     */
    ib->migration = MIN(MAX(attr->migration, 1) - 1, UINT8_MAX);
    ib->path.address.has_grh = attr->grh_flag != 0;
    ib->alternate.address.has_grh = attr->alternate_grh_flag != 0;

    if ((mask & (MASK(SGID_INDEX) | MASK(DGID)) && !attr->grh_flag) ||
        (mask & (MASK(ALT_SGID_INDEX) | MASK(ALT_DGID)) &&
         !attr->alternate_grh_flag)) {
        return "a GID is set, but the GRH flag is not";
    }
    if (attr->send_depth > ehca_wq_depth(qp, &qp->sq) ||
        attr->receive_depth > ehca_wq_depth(qp, &qp->rq)) {
        return "a work queue cannot grow";
    }
    if (attr->srq_limit > (ehca_qp_is_srq(qp) ? attr->receive_depth : 0)) {
        return "the SRQ limit is above the SRQ's size";
    }
    if ((from != IB_QP_RESET && from != IB_QP_INIT &&
         mask & (MASK(RECEIVE_PSN) | MASK(DEST_QP) | MASK(MTU))) ||
        (ib_qp_has_been_rts(from) && mask & MASK(SEND_PSN))) {
        return "a PSN, MTU or destination QP cannot change once it is in use";
    }
    return ib_qp_attr_error(&qp->ib, ib);
}

/*
 * A QP can be bound only to a port that the guest has seen active.  The driver
 * expects that: ehca_define_sqp waits for the port, or ehca_recover_sqp
 * modifies QP1 once the port is active.
 */
static bool hcall_require_qp_port(EhcaHcall *call, const EhcaQp *qp,
                                  const IbQpAttr *attr)
{
    const IbQpAttr *old = &qp->ib.attr;
    uint8_t port = attr->path.port;

    if (attr->state == IB_QP_RESET || attr->state == IB_QP_ERR ||
        (old->state != IB_QP_RESET && port == old->path.port)) {
        return true;
    }
    if (!hcall_require_port(call, port)) {
        return false;
    }
    if (qp->ib.is_gsi && port != old->path.port) {
        hcall_refuse(call, H_PORT_PARM, EHCA_RULE_ARGUMENT, "QP %u is the QP1 "
                     "of port %u", qp->res.number, old->path.port);
    } else if (!ehca_port_was_activated(call->s, port)) {
        hcall_refuse(call, H_PORT_PARM, EHCA_RULE_ORDER, "port %u has not "
                     "become active since H_DEFINE_AQP1", port);
    } else {
        return true;
    }
    return false;
}

/*
 * H_MODIFY_QP
 * Driver: hipz_h_modify_qp, from internal_modify_qp, ehca_create_srq and
 *         ehca_modify_srq
 * In:  r5 QP handle; r6 mask; r7 address of the block
 * H_RH_PARM:   no such QP
 * H_PARAMETER: the block is not an aligned page of RAM
 * H_MASK_PARM: a mask bit does not name an attribute
 * H_PORT_PARM: no port, no such port, or one that has not been activated
 * H_ATTR_PARM: a value is out of range, or cannot change any more
 * H_R_STATE:   the QP's pages are not all registered, or the QP cannot move to
 *              that state
 */
int64_t h_modify_qp(EhcaHcall *call)
{
    const EhcaQp *qp = hcall_require_handle(call, 5, EHCA_QP, H_RH_PARM);
    uint64_t mask = call->in[6];
    const char *error;
    HcallQpAttr attr;
    IbQpState to;
    EhcaQpAttr result;

    if (!qp) {
        return call->status;
    }
    attr = hcall_qp_attributes(qp);
    if (!hcall_read_qp_block(call, mask, &attr) ||
        (mask & MASK(PORT) && !hcall_require_port(call, attr.ib.path.port)) ||
        (mask & MASK(ALT_PORT) &&
         !hcall_require_port(call, attr.ib.alternate.port))) {
        return call->status;
    }
    if (!ehca_qp_registered(qp)) {
        return hcall_refuse(call, H_R_STATE, EHCA_RULE_ORDER,
                            "the pages of QP %u are not all registered",
                            qp->res.number);
    }
    if (ehca_qp_is_srq(qp)) {
        attr.ib.path.port = attr.ib.alternate.port = 0;
    }
    error = hcall_decode_qp_attr(qp, mask, &attr);
    to = attr.ib.state;
    if (to < IB_QP_STATE_COUNT &&
        (!ib_qp_may_move(&qp->ib, to) ||
         (ehca_qp_is_srq(qp) && to == IB_QP_RTS))) {
        return hcall_refuse(call, H_R_STATE, EHCA_RULE_TRANSITION, "QP %u "
                            "cannot move from %s to %s", qp->res.number,
                            ib_qp_state_name(qp->ib.attr.state),
                            ib_qp_state_name(to));
    }
    if (error) {
        return hcall_refuse(call, H_ATTR_PARM, EHCA_RULE_ARGUMENT, "QP %u: %s",
                            qp->res.number, error);
    }
    if (!ehca_qp_is_srq(qp) && !hcall_require_qp_port(call, qp, &attr.ib)) {
        return call->status;
    }

    result = (EhcaQpAttr) {
        .ib = attr.ib,
        .rdma_control = attr.rdma_control,
        .srq_limit = attr.srq_limit,
        .arm_srq_limit = attr.event_log & EHCA_QP_ARM_SRQ_LIMIT,
    };
    ehca_qp_modify(call->s, qp, &result);
    return H_SUCCESS;
}
