/*
 * The eHCA calls that query and modify the attributes of a queue pair
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

#define BLOCK_SIZE 512

/* All that the block holds, in the model's terms */
typedef struct Attributes {
    IbQpAttr ib;
    uint32_t state;             /* these two in the block's encoding */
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
    uint32_t event_log;         /* the upper half of 64 bits */
} Attributes;

enum {
    BIT_SEND_PSN = 2,
    BIT_RECEIVE_PSN = 3,
    BIT_PORT = 4,
    BIT_ALTERNATE_PORT = 5,
    BIT_STATE = 9,
    BIT_DEST_QP = 14,
    BIT_MTU = 20,
    BIT_SGID_INDEX = 27,
    BIT_DGID = 30,
    BIT_ALTERNATE_SGID_INDEX = 41,
    BIT_ALTERNATE_DGID = 44,
    BIT_SEND_DEPTH = 45,
    BIT_RECEIVE_DEPTH = 46,
    BIT_EVENT_LOG = 50,
    QUERY_ONLY = -1,
};

#define EVENT_LOG_ARM_SRQ_LIMIT 0x10000000

#define ATTR(bit, offset, member) \
    { #member, bit, offset, offsetof(Attributes, member), \
      sizeof_field(Attributes, member) }

/* In the block, each is 4 bytes but for the GIDs. */
static const struct {
    const char *name;
    int bit;
    uint16_t offset;
    uint16_t member;
    uint8_t size;
} fields[] = {
    ATTR(0, 0x00, ib.qkey),
    ATTR(BIT_SEND_PSN, 0x08, ib.send_psn),
    ATTR(BIT_RECEIVE_PSN, 0x0c, ib.receive_psn),
    ATTR(BIT_PORT, 0x10, ib.path.port),
    ATTR(BIT_ALTERNATE_PORT, 0x14, ib.alternate.port),
    ATTR(6, 0x18, ib.path.pkey_index),
    ATTR(7, 0x1c, ib.alternate.pkey_index),
    ATTR(8, 0x20, rdma_control),
    ATTR(BIT_STATE, 0x24, state),
    ATTR(11, 0x2c, ib.max_dest_rd_atomic),
    ATTR(12, 0x30, migration),
    ATTR(13, 0x34, ib.max_rd_atomic),
    ATTR(BIT_DEST_QP, 0x38, ib.dest_qp),
    ATTR(15, 0x3c, ib.min_rnr_timer),
    ATTR(16, 0x40, ib.path.address.sl),
    ATTR(17, 0x44, grh_flag),
    ATTR(18, 0x48, ib.path.retry_count),
    ATTR(19, 0x4c, ib.path.timeout),
    ATTR(BIT_MTU, 0x50, ib.mtu),
    ATTR(21, 0x54, ib.path.static_rate),
    ATTR(22, 0x58, ib.path.address.dlid),
    ATTR(23, 0x5c, ib.path.rnr_retry),
    ATTR(24, 0x60, ib.path.address.path_bits),
    ATTR(25, 0x64, ib.path.address.grh.traffic_class),
    ATTR(26, 0x68, ib.path.address.grh.hop_limit),
    ATTR(BIT_SGID_INDEX, 0x6c, ib.path.sgid_index),
    ATTR(28, 0x70, ib.path.address.grh.flow_label),
    ATTR(BIT_DGID, 0x78, ib.path.address.grh.dgid),
    ATTR(31, 0x88, ib.alternate.address.sl),
    ATTR(32, 0x8c, alternate_grh_flag),
    ATTR(33, 0x90, ib.alternate.retry_count),
    ATTR(34, 0x94, ib.alternate.timeout),
    ATTR(35, 0x98, ib.alternate.static_rate),
    ATTR(36, 0x9c, ib.alternate.address.dlid),
    ATTR(37, 0xa0, ib.alternate.rnr_retry),
    ATTR(38, 0xa4, ib.alternate.address.path_bits),
    ATTR(39, 0xa8, ib.alternate.address.grh.traffic_class),
    ATTR(40, 0xac, ib.alternate.address.grh.hop_limit),
    ATTR(BIT_ALTERNATE_SGID_INDEX, 0xb0, ib.alternate.sgid_index),
    ATTR(42, 0xb4, ib.alternate.address.grh.flow_label),
    ATTR(BIT_ALTERNATE_DGID, 0xc0, ib.alternate.address.grh.dgid),
    ATTR(BIT_SEND_DEPTH, 0xd0, send_depth),
    ATTR(BIT_RECEIVE_DEPTH, 0xd4, receive_depth),
    ATTR(QUERY_ONLY, 0xdc, number),
    ATTR(QUERY_ONLY, 0xf0, send_sges),
    ATTR(QUERY_ONLY, 0xf4, receive_sges),
    ATTR(48, 0xf8, ib.enabled),
    ATTR(49, 0xfc, srq_limit),
    ATTR(BIT_EVENT_LOG, 0x100, event_log),
};

static const uint8_t state_codes[IB_QP_STATE_COUNT] = {
    [IB_QP_RESET] = 1, [IB_QP_INIT] = 2, [IB_QP_RTR] = 3, [IB_QP_RTS] = 5,
    [IB_QP_SQD] = 6, [IB_QP_SQE] = 8, [IB_QP_ERR] = 0x80,
};

static Attributes current_attributes(const EhcaQp *qp)
{
    IbQpAttr ib = ib_qp_query(&qp->ib);

    return (Attributes) {
        .ib = ib,
        .state = state_codes[ib.state],
        .migration = ib.migration + 1,
        .grh_flag = ib.path.address.has_grh,
        .alternate_grh_flag = ib.alternate.address.has_grh,
        .rdma_control = qp->rdma_control,
        .send_depth = ehca_wq_depth(qp, &qp->sq),
        .receive_depth = ehca_wq_depth(qp, &qp->rq),
        .number = qp->res.number,
        .send_sges = ehca_wq_sges(&qp->sq),
        .receive_sges = ehca_wq_sges(&qp->rq),
        .srq_limit = qp->srq_limit,
    };
}

/*
 * H_QUERY_QP
 * In:  r5 QP handle; r6 address of the block
 * H_RH_PARM:   no such QP
 * H_PARAMETER: the block is not an aligned page of RAM
 */
int64_t h_query_qp(Hcall *call)
{
    const EhcaQp *qp = hcall_resource(call, 5, EHCA_QP, H_RH_PARM);
    uint8_t block[BLOCK_SIZE] = { };
    Attributes attr;

    if (!qp) {
        return call->status;
    }
    attr = current_attributes(qp);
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

static bool read_fields(Hcall *call, uint64_t mask, Attributes *attr)
{
    uint8_t block[BLOCK_SIZE];

    if (!hcall_memory(call, call->in[7], EHCA_PAGE_SIZE, H_PARAMETER)) {
        return false;
    }
    ehca_dma_read(call->in[7], block, sizeof(block));
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        uint8_t *member = (uint8_t *)attr + fields[i].member;
        uint64_t value = (uint32_t)ldl_be_p(block + fields[i].offset);

        if (fields[i].bit == QUERY_ONLY || !(mask & EHCA_BIT(fields[i].bit))) {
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
                     "mask bit %d stands for no attribute", clz64(mask));
    }
    return !mask;
}

/* Turn the block's encodings into attr->ib; returns what is wrong, if any. */
static const char *decode(const EhcaQp *qp, uint64_t mask, Attributes *attr)
{
    IbQpAttr *ib = &attr->ib;
    IbQpState from = qp->ib.attr.state;

    ib->state = 0;
    while (ib->state < IB_QP_STATE_COUNT &&
           state_codes[ib->state] != attr->state) {
        ib->state++;
    }
    /* The oldest driver counts from 0; its "migrated" is the only 0 here. */
    ib->migration = MIN(MAX(attr->migration, 1) - 1, UINT8_MAX);
    ib->path.address.has_grh = attr->grh_flag != 0;
    ib->alternate.address.has_grh = attr->alternate_grh_flag != 0;

    if ((mask & (EHCA_BIT(BIT_SGID_INDEX) | EHCA_BIT(BIT_DGID)) &&
         !attr->grh_flag) ||
        (mask & (EHCA_BIT(BIT_ALTERNATE_SGID_INDEX) |
                 EHCA_BIT(BIT_ALTERNATE_DGID)) && !attr->alternate_grh_flag)) {
        return "a GID without the GRH flag";
    }
    if (attr->send_depth > ehca_wq_depth(qp, &qp->sq) ||
        attr->receive_depth > ehca_wq_depth(qp, &qp->rq)) {
        return "queues cannot grow";
    }
    if (attr->srq_limit > (ehca_qp_is_srq(qp) ? attr->receive_depth : 0)) {
        return "a limit above the SRQ's size";
    }
    if ((from > IB_QP_INIT && mask & (EHCA_BIT(BIT_RECEIVE_PSN) |
                                      EHCA_BIT(BIT_DEST_QP) |
                                      EHCA_BIT(BIT_MTU))) ||
        (from > IB_QP_RTR && mask & EHCA_BIT(BIT_SEND_PSN))) {
        return "a PSN, MTU or destination QP that is in use already";
    }
    return ib_qp_attr_error(&qp->ib, ib);
}

/* Firmware binds no QP to a port that it has not activated. */
static bool check_port(Hcall *call, const EhcaQp *qp, const IbQpAttr *attr)
{
    const IbQpAttr *old = &qp->ib.attr;
    uint8_t port = attr->path.port;

    if (attr->state == IB_QP_RESET || attr->state == IB_QP_ERR ||
        (old->state != IB_QP_RESET && port == old->path.port)) {
        return true;
    }
    if (!hcall_port(call, port)) {
        return false;
    }
    if (qp->ib.is_gsi && port != old->path.port) {
        hcall_refuse(call, H_PORT_PARM, EHCA_RULE_ARGUMENT, "QP %u is the QP1 "
                     "of port %u", qp->res.number, old->path.port);
    } else if (!call->s->ports[port - 1].activated) {
        hcall_refuse(call, H_PORT_PARM, EHCA_RULE_ORDER, "port %u has not "
                     "become active since H_DEFINE_AQP1", port);
    } else {
        return true;
    }
    return false;
}

/*
 * H_MODIFY_QP
 * In:  r5 QP handle; r6 mask; r7 address of the block
 * H_RH_PARM:   no such QP
 * H_PARAMETER: the block is not an aligned page of RAM
 * H_MASK_PARM: a mask bit stands for no attribute
 * H_PORT_PARM: no port, no such port, or one that has not been activated
 * H_ATTR_PARM: a value is out of range, or cannot change any more
 * H_R_STATE:   the QP lacks pages, or cannot move to that state
 */
int64_t h_modify_qp(Hcall *call)
{
    EhcaQp *qp = hcall_resource(call, 5, EHCA_QP, H_RH_PARM);
    uint64_t mask = call->in[6];
    const char *error;
    Attributes attr;
    IbQpState to;

    if (!qp) {
        return call->status;
    }
    attr = current_attributes(qp);
    if (!read_fields(call, mask, &attr) ||
        (mask & EHCA_BIT(BIT_PORT) && !hcall_port(call, attr.ib.path.port)) ||
        (mask & EHCA_BIT(BIT_ALTERNATE_PORT) &&
         !hcall_port(call, attr.ib.alternate.port))) {
        return call->status;
    }
    if (!ehca_qp_complete(qp)) {
        return hcall_refuse(call, H_R_STATE, EHCA_RULE_ORDER,
                            "QP %u lacks pages", qp->res.number);
    }
    if (ehca_qp_is_srq(qp)) {
        attr.ib.path.port = attr.ib.alternate.port = 0;
    }
    error = decode(qp, mask, &attr);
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
    if (!ehca_qp_is_srq(qp) && !check_port(call, qp, &attr.ib)) {
        return call->status;
    }

    qp->rdma_control = attr.rdma_control;
    qp->srq_limit = attr.srq_limit;
    qp->srq_armed |= attr.event_log & EVENT_LOG_ARM_SRQ_LIMIT;
    ehca_qp_modify(qp, &attr.ib);
    return H_SUCCESS;
}
