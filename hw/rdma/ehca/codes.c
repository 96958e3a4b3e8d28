/*
 * Translation between the eHCA's optypes and CQE statuses and the transport's
 * opcodes and statuses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "codes.h"

static const uint8_t optypes[IB_WR_OPCODE_COUNT] = {
    [IB_WR_SEND] = EHCA_OP_SEND,
    [IB_WR_WRITE] = EHCA_OP_WRITE,
    [IB_WR_READ] = EHCA_OP_READ,
    [IB_WR_COMPARE_SWAP] = EHCA_OP_COMPARE_SWAP,
    [IB_WR_FETCH_ADD] = EHCA_OP_FETCH_ADD,
    [IB_WR_BIND] = EHCA_OP_BIND,
    [IB_WR_RECEIVE] = EHCA_OP_RECEIVE,
    [IB_WR_RECEIVE_WRITE] = EHCA_OP_RECEIVE_WRITE,
};

static const uint16_t status_codes[IB_WC_STATUS_COUNT] = {
    [IB_WC_LOCAL_LENGTH] = EHCA_STATUS_LOCAL_LENGTH,
    [IB_WC_LOCAL_OPERATION] = EHCA_STATUS_LOCAL_OPERATION,
    [IB_WC_LOCAL_PROTECTION] = EHCA_STATUS_LOCAL_PROTECTION,
    [IB_WC_FLUSHED] = EHCA_STATUS_FLUSHED,
    [IB_WC_BIND_FAILED] = EHCA_STATUS_BIND_FAILED,
    [IB_WC_REMOTE_INVALID] = EHCA_STATUS_REMOTE_INVALID,
    [IB_WC_REMOTE_ACCESS] = EHCA_STATUS_REMOTE_ACCESS,
    [IB_WC_REMOTE_OPERATION] = EHCA_STATUS_REMOTE_OPERATION,
    [IB_WC_RETRY_EXCEEDED] = EHCA_STATUS_RETRY_EXCEEDED,
    [IB_WC_RNR_EXCEEDED] = EHCA_STATUS_RNR_EXCEEDED,
    [IB_WC_BAD_RESPONSE] = EHCA_STATUS_BAD_RESPONSE,
    [IB_WC_PURGED] = EHCA_STATUS_PURGED,
};

IbWrOpcode ehca_wr_opcode(uint8_t optype)
{
    IbWrOpcode opcode = 0;

    while (opcode < IB_WR_OPCODE_COUNT && optypes[opcode] != optype) {
        opcode++;
    }
    return opcode;
}

const char *ehca_optype_name(uint8_t optype)
{
    IbWrOpcode opcode = ehca_wr_opcode(optype);

    return opcode < IB_WR_OPCODE_COUNT ? ib_wr_opcode_name(opcode) : "unknown";
}

const char *ehca_status_name(uint32_t status)
{
    for (IbWcStatus i = 0; i < IB_WC_STATUS_COUNT; i++) {
        if (ib_wc_status_completes(i) && status_codes[i] ==
            (status & ~(EHCA_STATUS_ERROR | EHCA_STATUS_RECEIVE))) {
            return ib_wc_status_name(i);
        }
    }
    return "unknown";
}

uint8_t ehca_optype(IbWrOpcode opcode)
{
    return optypes[opcode];
}

uint32_t ehca_status(IbWcStatus status)
{
    return status_codes[status];
}
