/*
 * The control blocks of the eHCA's query calls, all big-endian
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_PPC_HCALL_BLOCKS_H
#define HW_PPC_HCALL_BLOCKS_H

#include "hw/rdma/ehca/layout.h"

typedef struct QEMU_PACKED HcaBlock {
    uint32_t reserved1;
    uint32_t cur_qp;
    uint32_t cur_cq;
    uint32_t cur_eq;
    uint32_t cur_mr;
    uint32_t cur_mw;
    uint32_t reserved2;
    uint32_t cur_groups;
    uint32_t cur_attachments;
    uint32_t reserved3[8];
    uint32_t max_qp;
    uint32_t max_cq;
    uint32_t max_eq;
    uint32_t max_mr;
    uint32_t reserved4;
    uint32_t max_mw;
    uint32_t max_pages;
    uint32_t reserved5[2];
    uint32_t max_groups;
    uint32_t max_attachments;
    uint32_t max_group_members;
    uint32_t reserved6[3];
    uint32_t max_pd;
    uint32_t max_ah;
    uint32_t max_cqe;
    uint32_t max_wr;
    uint32_t max_partitions;
    uint32_t reserved7;
    uint32_t max_dest_rd_atomic;
    uint32_t max_res_rd_atomic;
    uint32_t reserved8;
    uint32_t max_rd_atomic;
    uint32_t max_sge;
    uint32_t max_sge_read;
    uint32_t page_sizes;
    uint64_t max_mr_size;
    uint32_t ack_delay;
    uint32_t port_count;
    uint32_t vendor_id;
    uint32_t vendor_part_id;
    uint32_t hw_version;
    uint64_t node_guid;
    uint64_t capabilities;
    uint32_t reserved9;
    uint32_t max_srq;
    uint32_t max_eq_interrupts;
    uint32_t max_neq;
} HcaBlock;
QEMU_BUILD_BUG_ON(offsetof(HcaBlock, max_qp) != 0x44 ||
                  offsetof(HcaBlock, max_pd) != 0x80 ||
                  offsetof(HcaBlock, max_mr_size) != 0xb4 ||
                  sizeof(HcaBlock) != 240);

EHCA_FIELD(HCA_CAP, SRQ, 13, 13)
EHCA_FIELD(HCA_CAP, SMALL_QUEUES, 18, 18)
EHCA_FIELD(HCA_CAP, PARALLEL_HCALLS, 19, 19)

typedef struct QEMU_PACKED PortBlock {
    uint32_t state;
    uint32_t pkey_violations;
    uint32_t lmc;
    uint32_t lid;
    uint32_t subnet_timeout;
    uint32_t qkey_violations;
    uint32_t sm_sl;
    uint32_t sm_lid;
    uint32_t capabilities;
    uint32_t init_type_reply;
    uint32_t pkey_count;
    uint32_t gid_count;
    uint64_t gid_prefix;
    uint32_t port;
    uint16_t pkeys[16];
    uint8_t reserved1[40];
    uint64_t max_message;
    uint32_t mtu;
    uint32_t vl_cap;
    uint32_t phys_state;
    uint32_t logical_state;
    uint32_t speed;
    uint32_t width;
    uint8_t reserved2[1884];
    uint64_t guids[255];
} PortBlock;
QEMU_BUILD_BUG_ON(offsetof(PortBlock, max_message) != 0x84 ||
                  offsetof(PortBlock, guids) != 0x800 ||
                  sizeof(PortBlock) != 4088);

/* The driver reads length, handle, type and aer; the rest is the model's. */
typedef struct ErrorBlock {
    uint64_t length;
    uint64_t handle;
    uint64_t type;
    uint64_t number;
    uint64_t token;
    uint64_t reserved1;
    uint64_t aer;
    uint64_t reserved2;
} ErrorBlock;

EHCA_FIELD(ERROR, TYPE, 0, 7)
#define ERROR_TYPE_QP 1
#define ERROR_TYPE_CQ 4

#endif
