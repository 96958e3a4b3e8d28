/*
 * The eHCA's guest ABI: queue entries, registers, hcall arguments and blocks
 *
 * The source is Linux's ehca driver, as docs/specs/ehca.rst explains; each
 * section names the driver's struct, header or function.  Everything is big-
 * endian.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_ABI_H
#define HW_RDMA_EHCA_ABI_H

#include "hw/registerfields.h"
#include "qemu/bitops.h"

/* Bits are numbered as IBM does: 0 is the most significant of 64. */
#define EHCA_BIT(bit) (1ULL << (63 - (bit)))
#define EHCA_FIELD(reg, field, first, last) \
    FIELD(reg, field, 63 - (last), (last) - (first) + 1)

/* The page of queues and control blocks, whatever the guest's own page size */
#define EHCA_PAGE_SHIFT     12
#define EHCA_PAGE_SIZE      (1u << EHCA_PAGE_SHIFT)

#define EHCA_MAX_PORTS      2
#define EHCA_MAX_EQ_ENTRIES (1u << 19)

/*
 * Consumers see the limits, but the driver asks for a little more than they do
 * (ehca_create_cq, hipz_h_alloc_resource_qp), so the hcalls allow a reserve.
 */
#define EHCA_MAX_CQE        (1u << 18)
#define EHCA_CQE_RESERVE    20
#define EHCA_MAX_WR         16384
#define EHCA_WR_RESERVE     2

#define EHCA_MAX_SGE            252
#define EHCA_MAX_RD_ATOMIC      2
#define EHCA_MAX_GROUPS         256
#define EHCA_MAX_GROUP_MEMBERS  64
#define EHCA_MAX_ATTACHMENTS    2048

/* Two OUIs of IBM's: the vendor ID, and the start of the GUIDs */
#define EHCA_VENDOR_ID      0x005076
#define EHCA_GUID_OUI       0x000255

/*
 * The QPs of a port's performance and baseboard agents.  The numbers are the
 * model's choice; ehca_define_sqp gets them from H_DEFINE_AQP1.
 */
#define EHCA_QPN_PMA(port)  (2 * (port))
#define EHCA_QPN_BMA(port)  (2 * (port) + 1)
#define EHCA_QPN_FIRST      8           /* of the QPs that a guest allocates */

/* Event queue entries: the EQE_* and NEQE_* masks of ehca_irq.c */
#define EHCA_EQE_SIZE 8
EHCA_FIELD(EQE, TOGGLE, 0, 0)
EHCA_FIELD(EQE, COMPLETION, 1, 1)
EHCA_FIELD(EQE, IDENTIFIER, 2, 7)
EHCA_FIELD(EQE, NUMBER, 8, 31)
EHCA_FIELD(EQE, TOKEN, 32, 63)
EHCA_FIELD(NEQE, PORT, 8, 15)
EHCA_FIELD(NEQE, DETAIL, 16, 23)

/* The identifier of an EQE (parse_identifier) or NEQE (parse_ec) */
enum {
    EHCA_EQE_PATH_MIGRATED          = 0x02,
    EHCA_EQE_COMM_ESTABLISHED       = 0x03,
    EHCA_EQE_SQ_DRAINED             = 0x04,
    EHCA_EQE_QP_ERROR               = 0x05,
    EHCA_EQE_QP_ERROR2              = 0x06,
    EHCA_EQE_CQ_ERROR               = 0x07,
    EHCA_EQE_CQ_ERROR2              = 0x08,
    EHCA_EQE_MR_TABLE_ERROR         = 0x09,
    EHCA_EQE_PORT_EVENT             = 0x0a,
    EHCA_EQE_MR_ACCESS_ERROR        = 0x0b,
    EHCA_EQE_EQ_ERROR               = 0x0c,
    EHCA_EQE_KEY_MISMATCH           = 0x0d,
    EHCA_EQE_SAMPLING_COMPLETE      = 0x10,
    EHCA_EQE_UNAFFILIATED_ACCESS    = 0x11,
    EHCA_EQE_PATH_MIGRATION         = 0x12,
    EHCA_EQE_TRACE_STOPPED          = 0x13,
    EHCA_EQE_FIRST_ERROR_CAPTURE    = 0x14,
    EHCA_EQE_SRQ_LIMIT              = 0x15,
    EHCA_NEQE_PORT_AVAILABILITY     = 0x30,
    EHCA_NEQE_PORT_CONFIGURATION    = 0x31,
    EHCA_NEQE_MALFUNCTION           = 0x32,
    EHCA_NEQE_TRACE_STOPPED         = 0x33,
    EHCA_NEQE_UTIL                  = 0x34,
};

/* Identifiers from here on go to the notification queue (NEQ). */
#define EHCA_NEQE_FIRST         0x30

/* The detail of a port's NEQE: available, disruptive, or reregister */
#define EHCA_NEQE_DETAIL_SET    0x80

/* The optype of WQEs and CQEs: ehca_qes.h, and ib_wc_opcode in ehca_reqs.c */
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

/* The driver's struct ehca_cqe */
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

/* The rest of a CQE's status word (map_ib_wc_status) */
enum {
    EHCA_STATUS_LOCAL_LENGTH        = 0x0001,
    EHCA_STATUS_LOCAL_OPERATION     = 0x0002,
    EHCA_STATUS_LOCAL_PROTECTION    = 0x0004,
    EHCA_STATUS_FLUSHED             = 0x0005,
    EHCA_STATUS_BIND_FAILED         = 0x0006,
    EHCA_STATUS_REMOTE_INVALID      = 0x0807,
    EHCA_STATUS_REMOTE_ACCESS       = 0x1007,
    EHCA_STATUS_REMOTE_OPERATION    = 0x1807,
    EHCA_STATUS_RETRY_EXCEEDED      = 0x0008,
    EHCA_STATUS_RNR_EXCEEDED        = 0x0009,
    EHCA_STATUS_BAD_RESPONSE        = 0x000d,
    EHCA_STATUS_PURGED              = 0x0010,
};

/* The driver's struct ehca_vsgentry */
typedef struct EhcaSge {
    uint64_t va;
    uint32_t key;
    uint32_t length;
} EhcaSge;

/* The driver's struct ehca_ud_av */
typedef struct EhcaAddressVector {
    uint8_t sl;
    uint8_t has_grh;
    uint16_t dlid;
    uint8_t reserved1[3];
    uint8_t path_bits;
    uint8_t reserved2;
    uint8_t ipd;                /* the inter-packet delay */
    uint8_t reserved3[14];      /* with an MTU, which is unused */
    uint64_t grh;
    uint8_t sgid[16];
    uint8_t dgid[16];
} EhcaAddressVector;
QEMU_BUILD_BUG_ON(sizeof(EhcaAddressVector) != 64);

/*
 * The address vector's grh word.  The traffic class has one bit more, and the
 * flow label one less, than in a packet's GRH (ehca_create_ah).
 */
EHCA_FIELD(AV_GRH, TRAFFIC_CLASS, 4, 12)
EHCA_FIELD(AV_GRH, FLOW_LABEL, 13, 31)
EHCA_FIELD(AV_GRH, HOP_LIMIT, 56, 63)

/* The driver's struct ehca_wqe */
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

/* The register page of a QP: the driver's struct hipz_qptemm */
#define EHCA_QPX_SQA            0x20
#define EHCA_QPX_RQA            0x30
EHCA_FIELD(QPX, ADDED, 48, 63)

/* The register page of a CQ: the driver's struct hipz_cqtemm */
#define EHCA_CQX_FEC            0x30
#define EHCA_CQX_FECA           0x38
#define EHCA_CQX_EP             0x40
#define EHCA_CQX_N0             0x58
#define EHCA_CQX_N1             0x60
EHCA_FIELD(CQX, FLAG, 0, 0)
EHCA_FIELD(CQX, COUNT, 32, 63)

/* The access word of a region: HIPZ_ACCESSCTRL_* in hipz_hw.h */
#define EHCA_ACCESS_LOCAL_WRITE     0x00800000
#define EHCA_ACCESS_REMOTE_WRITE    0x00400000
#define EHCA_ACCESS_REMOTE_READ     0x00200000
#define EHCA_ACCESS_REMOTE_ATOMIC   0x00100000
#define EHCA_ACCESS_BIND            0x00080000
#define EHCA_ACCESS_RIGHTS          0x00f80000
FIELD(ACCESS, PAGE_CODE, 24, 4)

/* PAGE_CODE (ehca_encode_hwpage_size) */
enum { EHCA_PAGE_CODE_64K = 1, EHCA_PAGE_CODE_16M = 3 };
#define EHCA_PAGE_CODE_SHIFT(code)  (EHCA_PAGE_SHIFT + 4 * (code))

/* The top of an address in Linux's linear mapping of RAM (PAGE_OFFSET) */
EHCA_FIELD(ADDRESS, REGION, 0, 3)
#define EHCA_REGION_LINEAR 0xc

/* H_ALLOC_RESOURCE: r5 (hipz_h_alloc_resource_* in hcp_if.c) */
EHCA_FIELD(ALLOC, NOTIFICATION, 0, 0)
EHCA_FIELD(ALLOC, TYPE, 56, 63)

/* The types of resource, in that call and in the model's handles */
enum {
    EHCA_TYPE_QP = 1,
    EHCA_TYPE_CQ = 2,
    EHCA_TYPE_EQ = 3,
    EHCA_TYPE_MR = 5,
    EHCA_TYPE_MW = 6,
};

/* H_ALLOC_RESOURCE of a QP, inputs and outputs: H_ALL_RES_QP_* in hcp_if.c */
EHCA_FIELD(QP_R5, SHAPE, 9, 11)
EHCA_FIELD(QP_R5, SERVICE, 13, 15)
EHCA_FIELD(QP_R5, SIGNALLING, 22, 23)
EHCA_FIELD(QP_R5, SMALL_SQ, 32, 35)
EHCA_FIELD(QP_R5, SMALL_RQ, 36, 39)
EHCA_FIELD(QP_R9, TOKEN, 0, 31)
EHCA_FIELD(QP_R9, PD, 32, 63)
EHCA_FIELD(QP_R10, SEND_WRS, 0, 15)
EHCA_FIELD(QP_R10, RECEIVE_WRS, 16, 31)
EHCA_FIELD(QP_R10, SEND_SGES, 32, 39)
EHCA_FIELD(QP_R10, RECEIVE_SGES, 40, 47)
EHCA_FIELD(QP_R12, SRQ_NUMBER, 40, 63)
EHCA_FIELD(QP_R12, SRQ_LIMIT, 48, 63)

EHCA_FIELD(QP_OUT6, SEND_WRS, 16, 31)
EHCA_FIELD(QP_OUT6, RECEIVE_WRS, 48, 63)
EHCA_FIELD(QP_OUT7, SEND_SGES, 8, 15)
EHCA_FIELD(QP_OUT7, RECEIVE_SGES, 24, 31)
EHCA_FIELD(QP_OUT8, SQ_SIZE, 0, 31)
EHCA_FIELD(QP_OUT8, RQ_SIZE, 32, 63)

/* SHAPE: the driver's enum ehca_ext_qp_type */
enum {
    EHCA_SHAPE_PLAIN = 0,
    EHCA_SHAPE_LOW_LATENCY = 1,
    EHCA_SHAPE_ATTACHED = 2,    /* takes its receives from an SRQ */
    EHCA_SHAPE_SRQ = 3,
};

/* A low-latency QP has a size code for its SGE count (ehca_calc_wqe_size). */
#define EHCA_MAX_LOW_LATENCY_CODE 5

/* SERVICE: the driver's enum ehca_service_type */
enum { EHCA_SERVICE_RC = 0, EHCA_SERVICE_UC = 1, EHCA_SERVICE_UD = 3 };

/* SIGNALLING */
enum { EHCA_SIGNAL_BY_WQE = 1, EHCA_SIGNAL_ALL = 2 };

/* SMALL_SQ and SMALL_RQ, or 0 for a queue of whole pages (init_qp_queue) */
enum { EHCA_SMALL_512 = 2, EHCA_SMALL_1024 = 3 };
#define EHCA_SMALL_BYTES(code) (128u << (code))

/* H_REGISTER_RPAGES: r5 (hipz_h_register_rpage) */
EHCA_FIELD(RPAGES, PAGE_CODE, 48, 55)
EHCA_FIELD(RPAGES, QUEUE, 56, 63)

/* H_DISABLE_AND_GETC: r5 (hipz_h_destroy_qp, hipz_h_disable_and_get_wqe) */
enum {
    EHCA_DISABLE_FOR_FREE = 1,
    EHCA_GET_FAILED_WQE = 2,
    EHCA_GET_NEXT_WQES = 4
};

/*
 * Two commands of H_MODIFY_PORT lie inside the capability mask: H_MP_* in
 * hcp_if.c
 */
EHCA_FIELD(PORT, SHUT_DOWN, 48, 48)
EHCA_FIELD(PORT, CLEAR_QKEY_COUNTER, 49, 49)
#define EHCA_PORT_COMMANDS \
    (R_PORT_SHUT_DOWN_MASK | R_PORT_CLEAR_QKEY_COUNTER_MASK)

/*
 * The capabilities that a guest may set: IsSM, LED info, and CM, SNMP, reinit,
 * device and vendor management
 */
#define EHCA_GUEST_CAPABILITIES  0x001f0202

/* The block of H_QUERY_HCA: the driver's struct hipz_query_hca */
typedef struct QEMU_PACKED EhcaHcaBlock {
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
} EhcaHcaBlock;
QEMU_BUILD_BUG_ON(offsetof(EhcaHcaBlock, max_qp) != 0x44 ||
                  offsetof(EhcaHcaBlock, max_pd) != 0x80 ||
                  offsetof(EhcaHcaBlock, max_mr_size) != 0xb4 ||
                  sizeof(EhcaHcaBlock) != 240);

/* Its capabilities: HCA_CAP_* in hipz_hw.h */
EHCA_FIELD(HCA_CAP, ATOMIC, 1, 1)
EHCA_FIELD(HCA_CAP, PATH_MIGRATION, 2, 2)
EHCA_FIELD(HCA_CAP, PKEY_COUNTER, 3, 3)
EHCA_FIELD(HCA_CAP, PORT_CHANGE, 4, 4)
EHCA_FIELD(HCA_CAP, PORT_ACTIVE_EVENT, 7, 7)
EHCA_FIELD(HCA_CAP, QKEY_COUNTER, 8, 8)
EHCA_FIELD(HCA_CAP, SHUT_DOWN_PORT, 11, 11)
EHCA_FIELD(HCA_CAP, LOW_LATENCY_RC, 12, 12)
EHCA_FIELD(HCA_CAP, SRQ, 13, 13)
EHCA_FIELD(HCA_CAP, LOW_LATENCY_UD, 16, 16)
EHCA_FIELD(HCA_CAP, SMALL_QUEUES, 18, 18)
EHCA_FIELD(HCA_CAP, PARALLEL_HCALLS, 19, 19)

/* The block of H_QUERY_PORT: the driver's struct hipz_query_port */
typedef struct QEMU_PACKED EhcaPortBlock {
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
} EhcaPortBlock;
QEMU_BUILD_BUG_ON(offsetof(EhcaPortBlock, max_message) != 0x84 ||
                  offsetof(EhcaPortBlock, guids) != 0x800 ||
                  sizeof(EhcaPortBlock) != 4088);

/*
 * The block of H_ERROR_DATA.  ehca_error_data and print_error_data read length,
 * handle, type and aer; the other fields are the model's.
 */
typedef struct EhcaErrorBlock {
    uint64_t length;
    uint64_t handle;
    uint64_t type;
    uint64_t number;
    uint64_t token;
    uint64_t reserved1;
    uint64_t aer;
    uint64_t reserved2;
} EhcaErrorBlock;

EHCA_FIELD(ERROR, TYPE, 0, 7)
#define EHCA_ERROR_TYPE_QP 1
#define EHCA_ERROR_TYPE_CQ 4

/*
 * Why a QP or CQ has failed, in its error data's aer.  The codes are the
 * model's, and fixed: docs/specs/ehca.rst lists them, and saved state has them.
 */
enum {
    EHCA_AER_NONE = 0,
    EHCA_AER_LOCAL_LENGTH = 3,
    EHCA_AER_LOCAL_OPERATION = 4,
    EHCA_AER_LOCAL_PROTECTION = 5,
    EHCA_AER_BIND_FAILED = 6,
    EHCA_AER_REMOTE_INVALID = 7,
    EHCA_AER_REMOTE_ACCESS = 8,
    EHCA_AER_REMOTE_OPERATION = 9,
    EHCA_AER_RETRY_EXCEEDED = 10,
    EHCA_AER_RNR_EXCEEDED = 11,
    EHCA_AER_BAD_RESPONSE = 12,
    EHCA_AER_INVALID_REQUEST = 13,
    EHCA_AER_ACCESS_VIOLATION = 14,
    EHCA_AER_CQ_FAILED = 15,
    EHCA_AER_SRQ_FAILED = 16,
    EHCA_AER_CATASTROPHIC = 17,
    EHCA_AER_CQ_OVERRUN = 32,
    EHCA_AER_CQ_PAGE = 33,
};

/*
 * The block of H_QUERY_QP and H_MODIFY_QP: the driver's struct
 * hcp_modify_qp_control_block.  An attribute has a bit in the modify mask and
 * an offset, and takes 4 bytes unless it is a GID.
 */
#define EHCA_QP_BLOCK_SIZE  512
#define EHCA_QP_QUERY_ONLY  (-1)
#define EHCA_QP_ATTR(name, bit, offset) \
    enum { EHCA_QP_BIT_##name = (bit), EHCA_QP_OFFSET_##name = (offset) };

EHCA_QP_ATTR(QKEY, 0, 0x00)
EHCA_QP_ATTR(SEND_PSN, 2, 0x08)
EHCA_QP_ATTR(RECEIVE_PSN, 3, 0x0c)
EHCA_QP_ATTR(PORT, 4, 0x10)
EHCA_QP_ATTR(ALT_PORT, 5, 0x14)
EHCA_QP_ATTR(PKEY_INDEX, 6, 0x18)
EHCA_QP_ATTR(ALT_PKEY_INDEX, 7, 0x1c)
EHCA_QP_ATTR(RDMA_CONTROL, 8, 0x20)
EHCA_QP_ATTR(STATE, 9, 0x24)
EHCA_QP_ATTR(MAX_DEST_RD_ATOMIC, 11, 0x2c)
EHCA_QP_ATTR(MIGRATION, 12, 0x30)
EHCA_QP_ATTR(MAX_RD_ATOMIC, 13, 0x34)
EHCA_QP_ATTR(DEST_QP, 14, 0x38)
EHCA_QP_ATTR(MIN_RNR_TIMER, 15, 0x3c)
EHCA_QP_ATTR(SL, 16, 0x40)
EHCA_QP_ATTR(GRH_FLAG, 17, 0x44)
EHCA_QP_ATTR(RETRY_COUNT, 18, 0x48)
EHCA_QP_ATTR(TIMEOUT, 19, 0x4c)
EHCA_QP_ATTR(MTU, 20, 0x50)
EHCA_QP_ATTR(STATIC_RATE, 21, 0x54)
EHCA_QP_ATTR(DLID, 22, 0x58)
EHCA_QP_ATTR(RNR_RETRY, 23, 0x5c)
EHCA_QP_ATTR(PATH_BITS, 24, 0x60)
EHCA_QP_ATTR(TRAFFIC_CLASS, 25, 0x64)
EHCA_QP_ATTR(HOP_LIMIT, 26, 0x68)
EHCA_QP_ATTR(SGID_INDEX, 27, 0x6c)
EHCA_QP_ATTR(FLOW_LABEL, 28, 0x70)
EHCA_QP_ATTR(DGID, 30, 0x78)
EHCA_QP_ATTR(ALT_SL, 31, 0x88)
EHCA_QP_ATTR(ALT_GRH_FLAG, 32, 0x8c)
EHCA_QP_ATTR(ALT_RETRY_COUNT, 33, 0x90)
EHCA_QP_ATTR(ALT_TIMEOUT, 34, 0x94)
EHCA_QP_ATTR(ALT_STATIC_RATE, 35, 0x98)
EHCA_QP_ATTR(ALT_DLID, 36, 0x9c)
EHCA_QP_ATTR(ALT_RNR_RETRY, 37, 0xa0)
EHCA_QP_ATTR(ALT_PATH_BITS, 38, 0xa4)
EHCA_QP_ATTR(ALT_TRAFFIC_CLASS, 39, 0xa8)
EHCA_QP_ATTR(ALT_HOP_LIMIT, 40, 0xac)
EHCA_QP_ATTR(ALT_SGID_INDEX, 41, 0xb0)
EHCA_QP_ATTR(ALT_FLOW_LABEL, 42, 0xb4)
EHCA_QP_ATTR(ALT_DGID, 44, 0xc0)
EHCA_QP_ATTR(SEND_DEPTH, 45, 0xd0)
EHCA_QP_ATTR(RECEIVE_DEPTH, 46, 0xd4)
EHCA_QP_ATTR(NUMBER, EHCA_QP_QUERY_ONLY, 0xdc)
EHCA_QP_ATTR(SEND_SGES, EHCA_QP_QUERY_ONLY, 0xf0)
EHCA_QP_ATTR(RECEIVE_SGES, EHCA_QP_QUERY_ONLY, 0xf4)
EHCA_QP_ATTR(ENABLED, 48, 0xf8)
EHCA_QP_ATTR(SRQ_LIMIT, 49, 0xfc)
EHCA_QP_ATTR(EVENT_LOG, 50, 0x100)

#define EHCA_QP_ARM_SRQ_LIMIT   0x10000000  /* in EVENT_LOG */

/* MIGRATION (internal_modify_qp) */
enum { EHCA_MIG_MIGRATED = 1, EHCA_MIG_REARM = 2, EHCA_MIG_ARMED = 3 };

/* STATE: the driver's enum ehca_qp_state */
enum {
    EHCA_QPS_RESET = 1,
    EHCA_QPS_INIT = 2,
    EHCA_QPS_RTR = 3,
    EHCA_QPS_RTS = 5,
    EHCA_QPS_SQD = 6,
    EHCA_QPS_SQE = 8,
    EHCA_QPS_ERR = 0x80,
};

#endif
