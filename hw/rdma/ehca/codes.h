/*
 * Translation between the eHCA's optypes and CQE statuses and the transport's
 * opcodes and statuses
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_CODES_H
#define HW_RDMA_EHCA_CODES_H

#include "hw/rdma/ehca/ehca.h"

uint8_t ehca_optype(IbWrOpcode opcode);
/* The CQE status code, without EHCA_STATUS_ERROR and EHCA_STATUS_RECEIVE */
uint32_t ehca_status(IbWcStatus status);

/* IB_WR_OPCODE_COUNT if there is no such optype */
IbWrOpcode ehca_wr_opcode(uint8_t optype);
const char *ehca_optype_name(uint8_t optype);
const char *ehca_status_name(uint32_t status);

#endif
