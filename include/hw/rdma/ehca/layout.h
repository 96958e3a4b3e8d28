/*
 * What the guest sees of an eHCA: queue entries, registers and limits
 *
 * All of it is big-endian.  docs/specs/ehca.rst explains it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_LAYOUT_H
#define HW_RDMA_EHCA_LAYOUT_H

#include "hw/registerfields.h"
#include "qemu/bitops.h"

/* Bits are numbered as IBM does: 0 is the most significant of 64. */
#define EHCA_BIT(bit) (1ULL << (63 - (bit)))
#define EHCA_FIELD(reg, field, first, last) \
    FIELD(reg, field, 63 - (last), (last) - (first) + 1)

/* Of queues and control blocks, whatever the guest's own page size */
#define EHCA_PAGE_SHIFT     12
#define EHCA_PAGE_SIZE      (1u << EHCA_PAGE_SHIFT)

#define EHCA_MAX_PORTS      2
#define EHCA_MAX_EQ_ENTRIES (1u << 19)

/* The driver asks for a little more than its consumer, who sees the limit. */
#define EHCA_MAX_CQE        (1u << 18)
#define EHCA_CQE_RESERVE    20
#define EHCA_MAX_WR         16384
#define EHCA_WR_RESERVE     2

/* Event queue entries */
#define EHCA_EQE_SIZE 8
EHCA_FIELD(EQE, TOGGLE, 0, 0)
EHCA_FIELD(EQE, COMPLETION, 1, 1)
EHCA_FIELD(EQE, IDENTIFIER, 2, 7)
EHCA_FIELD(EQE, NUMBER, 8, 31)
EHCA_FIELD(EQE, TOKEN, 32, 63)
EHCA_FIELD(NEQE, PORT, 8, 15)
EHCA_FIELD(NEQE, DETAIL, 16, 23)

/* The optype of WQEs and CQEs */
enum {
    EHCA_OP_RECEIVE         = 0x01,
    EHCA_OP_RECEIVE_WRITE   = 0x02,
    EHCA_OP_BIND            = 0x04,
    EHCA_OP_FETCH_ADD       = 0x08,
    EHCA_OP_COMPARE_SWAP    = 0x10,
    EHCA_OP_WRITE           = 0x20,
    EHCA_OP_READ            = 0x40,
    EHCA_OP_SEND            = 0x80,
};

typedef struct EhcaCqe {
    uint64_t id;
    uint8_t optype;
    uint8_t flags;
    uint16_t reserved1;
    uint32_t length;
    uint32_t immediate;
    uint32_t qp;
    uint8_t reserved2;
    uint8_t sl;
    uint16_t reserved3;
    uint32_t token;
    uint32_t reserved4;
    uint32_t remote_qp;
    uint16_t path_bits;
    uint16_t remote_lid;
    uint16_t reserved5;
    uint16_t pkey_index;
    uint8_t reserved6[11];
    uint8_t toggle;
    uint32_t status;
} EhcaCqe;
QEMU_BUILD_BUG_ON(offsetof(EhcaCqe, toggle) != 0x3b || sizeof(EhcaCqe) != 64);

#define EHCA_CQE_RECEIVE        0x80
#define EHCA_CQE_IMMEDIATE      0x40
#define EHCA_CQE_GRH            0x20
#define EHCA_CQE_SOLICITED      0x10
#define EHCA_CQE_TOGGLE         0x80
#define EHCA_STATUS_ERROR       0x80000000
#define EHCA_STATUS_RECEIVE     0x20

typedef struct EhcaSge {
    uint64_t va;
    uint32_t key;
    uint32_t length;
} EhcaSge;

typedef struct EhcaAddressVector {
    uint8_t sl;
    uint8_t has_grh;
    uint16_t dlid;
    uint8_t reserved1[3];
    uint8_t path_bits;
    uint8_t reserved2[16];      /* with a rate and an MTU, which are unused */
    uint64_t grh;
    uint8_t sgid[16];
    uint8_t dgid[16];
} EhcaAddressVector;
QEMU_BUILD_BUG_ON(sizeof(EhcaAddressVector) != 64);

/* The boundary between the first two is one bit off that on the wire. */
EHCA_FIELD(AV_GRH, TRAFFIC_CLASS, 4, 12)
EHCA_FIELD(AV_GRH, FLOW_LABEL, 13, 31)
EHCA_FIELD(AV_GRH, HOP_LIMIT, 56, 63)

typedef struct EhcaWqe {
    uint64_t id;
    uint8_t optype;
    uint8_t flags;
    uint16_t pkey_index;
    uint8_t wqef;
    uint8_t sge_count;
    uint16_t reserved1;
    uint32_t dest_qp;           /* shifted left by 8 */
    uint32_t reserved2;
    uint32_t qkey;
    uint32_t immediate;
    union {
        struct {
            uint64_t va;
            uint32_t rkey;
            uint32_t reserved;
            uint64_t operand1;
            uint64_t operand2;
        } remote;
        struct {
            uint64_t reserved1;
            uint32_t rkey;
            uint32_t old_rkey;
            uint8_t reserved2[16];
            uint64_t va;
            uint32_t reserved3;
            uint32_t length;
            uint8_t reserved4[7];
            uint8_t rights;
            uint32_t lkey;
        } bind;
        EhcaAddressVector av;
    };
} EhcaWqe;
QEMU_BUILD_BUG_ON(offsetof(EhcaWqe, av) != 0x20 ||
                  offsetof(EhcaWqe, bind.lkey) != 0x58 ||
                  sizeof(EhcaWqe) != 0x60);

#define EHCA_WQE_SIGNALLED      0x80
#define EHCA_WQE_FENCE          0x40
#define EHCA_WQE_IMMEDIATE      0x20
#define EHCA_WQE_SOLICITED      0x10
#define EHCA_WQEF_PURGE         0x08

/* Where the SGEs start: in a UD send, and in every other WQE */
#define EHCA_WQE_UD_SGES        0x60
#define EHCA_WQE_SGES           0x40
#define EHCA_WQE_MIN_SIZE       128

/* The register page of a QP */
#define EHCA_QPX_SQA            0x20
#define EHCA_QPX_RQA            0x30
EHCA_FIELD(QPX, ADDED, 48, 63)

/* The register page of a CQ */
#define EHCA_CQX_FEC            0x30
#define EHCA_CQX_FECA           0x38
#define EHCA_CQX_EP             0x40
#define EHCA_CQX_N0             0x58
#define EHCA_CQX_N1             0x60
EHCA_FIELD(CQX, FLAG, 0, 0)
EHCA_FIELD(CQX, COUNT, 32, 63)

/* The access word of a region */
#define EHCA_ACCESS_LOCAL_WRITE     0x00800000
#define EHCA_ACCESS_REMOTE_WRITE    0x00400000
#define EHCA_ACCESS_REMOTE_READ     0x00200000
#define EHCA_ACCESS_REMOTE_ATOMIC   0x00100000
#define EHCA_ACCESS_BIND            0x00080000
FIELD(ACCESS, PAGE_CODE, 24, 4)

#define EHCA_PAGE_CODE_SHIFT(code)  (EHCA_PAGE_SHIFT + 4 * (code))

#endif
