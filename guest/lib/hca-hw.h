/*
 * eHCA driver library: the adapter's codes
 *
 * These, and the offsets in the library's C files, were read from the Linux
 * driver.  They are deliberately not shared with the model, so that one wrong
 * number cannot pass on both sides.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HCA_HW_H
#define HCA_HW_H

#include <stdint.h>

#define HCA_PAGE_SHIFT 12
#define HCA_PAGE_SIZE (1u << HCA_PAGE_SHIFT)
#define HCA_MAX_PORTS 2

/* Bits are in IBM's numbering: 0 is the most significant of 64. */
#define HCA_BIT(n) (UINT64_C(1) << (63 - (n)))

static inline uint64_t hca_bits_get(uint64_t word, int first, int last)
{
    return (word << first) >> (first + 63 - last);
}

static inline uint64_t hca_bits(uint64_t value, int first, int last)
{
    return (value << (first + 63 - last)) >> first;
}

enum {
    H_RESET_EVENTS = 0x15c,
    H_ALLOC_RESOURCE = 0x160,
    H_FREE_RESOURCE = 0x164,
    H_MODIFY_QP = 0x168,
    H_QUERY_QP = 0x16c,
    H_REREGISTER_PMR = 0x170,
    H_REGISTER_SMR = 0x174,
    H_QUERY_MR = 0x178,
    H_QUERY_MW = 0x17c,
    H_QUERY_HCA = 0x180,
    H_QUERY_PORT = 0x184,
    H_MODIFY_PORT = 0x188,
    H_DEFINE_AQP1 = 0x18c,
    H_DEFINE_AQP0 = 0x194,
    H_ATTACH_MCQP = 0x19c,
    H_DETACH_MCQP = 0x1a0,
    H_REGISTER_RPAGES = 0x1ac,
    H_DISABLE_AND_GETC = 0x1b0,
    H_ERROR_DATA = 0x1b4,
    H_QUERY_INT_STATE = 0x1e4,

    /* XICS, through which the adapter interrupts */
    H_EOI = 0x64,
    H_CPPR = 0x68,
    H_XIRR = 0x74,
};

/* Statuses.  The HCA_E_ codes are the library's own. */
enum {
    H_SUCCESS = 0,
    H_BUSY = 1,
    H_CONSTRAINED = 4,
    H_PAGE_REGISTERED = 15,
    H_HARDWARE = -1,
    H_FUNCTION = -2,
    H_PARAMETER = -4,
    H_NO_MEM = -9,
    H_RESOURCE = -16,
    H_ADAPTER_PARM = -17,
    H_RH_PARM = -18,
    H_RCQ_PARM = -19,
    H_SCQ_PARM = -20,
    H_EQ_PARM = -21,
    H_RT_PARM = -22,
    H_ST_PARM = -23,
    H_SIGT_PARM = -24,
    H_TOKEN_PARM = -25,
    H_MLENGTH_PARM = -27,
    H_MEM_PARM = -28,
    H_MEM_ACCESS_PARM = -29,
    H_ATTR_PARM = -30,
    H_PORT_PARM = -31,
    H_MCG_PARM = -32,
    H_MASK_PARM = -37,
    H_MCG_FULL = -38,
    H_ALIAS_EXIST = -39,
    H_TABLE_FULL = -41,
    H_MR_CONDITION = -43,
    H_NOT_ENOUGH_RESOURCES = -44,
    H_R_STATE = -45,

    HCA_E_NO_MEMORY = -10001,
    HCA_E_TIMEOUT = -10002,
    HCA_E_BAD_ANSWER = -10003,
};

#define HCA_LONG_BUSY_FIRST 9900
#define HCA_LONG_BUSY_LAST 9905

/* r5 of H_ALLOC_RESOURCE */
enum {
    HCA_RES_QP = 1,
    HCA_RES_CQ = 2,
    HCA_RES_EQ = 3,
    HCA_RES_MR = 5,
    HCA_RES_MW = 6,
};
#define HCA_ALLOC_EQ (HCA_BIT(7) | HCA_RES_EQ)
#define HCA_ALLOC_NEQ (HCA_BIT(0) | HCA_RES_EQ)

typedef enum HcaService {
    HCA_RC = 0,
    HCA_UC = 1,
    HCA_RD = 2,
    HCA_UD = 3,
} HcaService;

typedef enum HcaQpKind {
    HCA_QP_PLAIN = 0,
    HCA_QP_LOW_LATENCY = 1,
    HCA_QP_ON_SRQ = 2,          /* has no receive queue */
    HCA_QP_SRQ = 3,             /* has no send queue */
} HcaQpKind;

enum { HCA_SIGNAL_NEVER, HCA_SIGNAL_BY_WQE, HCA_SIGNAL_ALL };

/* Queue types of H_REGISTER_RPAGES */
enum { HCA_PAGES_MAIN, HCA_PAGES_RQ };

/* Functions of H_DISABLE_AND_GETC */
enum {
    HCA_DISABLE_DESTROY = 1,
    HCA_DISABLE_SQ_ERROR = 2,
    HCA_DISABLE_FLUSH = 4,
};

typedef enum HcaPageSize {
    HCA_4K,
    HCA_64K,
    HCA_1M,
    HCA_16M,
} HcaPageSize;
#define HCA_PAGE_SHIFT_OF(size) (HCA_PAGE_SHIFT + 4 * (size))
#define HCA_SUPPORTS_PAGES(size) (0x80000000u >> (size))
#define HCA_PAGE_LIST_MAX 512

/* The access control word of a region */
#define HCA_ACCESS_PAGES(size) ((uint32_t)(size) << 24)
#define HCA_LOCAL_WRITE 0x00800000u
#define HCA_REMOTE_WRITE 0x00400000u
#define HCA_REMOTE_READ 0x00200000u
#define HCA_REMOTE_ATOMIC 0x00100000u
#define HCA_MW_BIND 0x00080000u

#define HCA_CAP_ATOMIC HCA_BIT(1)
#define HCA_CAP_PATH_MIGRATION HCA_BIT(2)
#define HCA_CAP_PKEY_COUNTER HCA_BIT(3)
#define HCA_CAP_PORT_CHANGE HCA_BIT(4)
#define HCA_CAP_PORT_ACTIVE_EVENT HCA_BIT(7)
#define HCA_CAP_QKEY_COUNTER HCA_BIT(8)
#define HCA_CAP_SHUT_DOWN_PORT HCA_BIT(11)
#define HCA_CAP_RC_LL_QP HCA_BIT(12)
#define HCA_CAP_SRQ HCA_BIT(13)
#define HCA_CAP_UD_LL_QP HCA_BIT(16)
#define HCA_CAP_SMALL_QUEUES HCA_BIT(18)
#define HCA_CAP_ALLOC_SYNC HCA_BIT(19)

enum { HCA_PORT_DOWN = 1, HCA_PORT_INIT, HCA_PORT_ARMED, HCA_PORT_ACTIVE };

enum { HCA_MTU_256 = 1, HCA_MTU_512, HCA_MTU_1024, HCA_MTU_2048, HCA_MTU_4096 };
#define HCA_MTU_BYTES(mtu) (128u << (mtu))

typedef enum HcaQpState {
    HCA_QPS_RESET = 1,
    HCA_QPS_INIT = 2,
    HCA_QPS_RTR = 3,
    HCA_QPS_RTS = 5,
    HCA_QPS_SQD = 6,
    HCA_QPS_SQE = 8,
    HCA_QPS_ERR = 0x80,
} HcaQpState;

enum { HCA_MIGRATED = 1, HCA_REARM, HCA_ARMED };

/* A field of the QP control block: its offset, and its bit in the mask. */
#define HCA_QP_FIELD(offset, bit) ((offset) << 8 | (bit))
#define HCA_NO_MASK_BIT 0xff

typedef enum HcaQpField {
    HCA_QP_QKEY = HCA_QP_FIELD(0x00, 0),
    HCA_QP_SEND_PSN = HCA_QP_FIELD(0x08, 2),
    HCA_QP_RECV_PSN = HCA_QP_FIELD(0x0c, 3),
    HCA_QP_PORT = HCA_QP_FIELD(0x10, 4),
    HCA_QP_ALT_PORT = HCA_QP_FIELD(0x14, 5),
    HCA_QP_PKEY_INDEX = HCA_QP_FIELD(0x18, 6),
    HCA_QP_ALT_PKEY_INDEX = HCA_QP_FIELD(0x1c, 7),
    HCA_QP_RDMA_CONTROL = HCA_QP_FIELD(0x20, 8),
    HCA_QP_STATE = HCA_QP_FIELD(0x24, 9),
    HCA_QP_RESPONDER_READS = HCA_QP_FIELD(0x2c, 11),
    HCA_QP_MIGRATION_STATE = HCA_QP_FIELD(0x30, 12),
    HCA_QP_INITIATOR_READS = HCA_QP_FIELD(0x34, 13),
    HCA_QP_DEST_QPN = HCA_QP_FIELD(0x38, 14),
    HCA_QP_MIN_RNR_TIMER = HCA_QP_FIELD(0x3c, 15),
    HCA_QP_SL = HCA_QP_FIELD(0x40, 16),
    HCA_QP_GRH = HCA_QP_FIELD(0x44, 17),
    HCA_QP_RETRIES = HCA_QP_FIELD(0x48, 18),
    HCA_QP_TIMEOUT = HCA_QP_FIELD(0x4c, 19),
    HCA_QP_MTU = HCA_QP_FIELD(0x50, 20),
    HCA_QP_RATE = HCA_QP_FIELD(0x54, 21),
    HCA_QP_DLID = HCA_QP_FIELD(0x58, 22),
    HCA_QP_RNR_RETRIES = HCA_QP_FIELD(0x5c, 23),
    HCA_QP_PATH_BITS = HCA_QP_FIELD(0x60, 24),
    HCA_QP_TRAFFIC_CLASS = HCA_QP_FIELD(0x64, 25),
    HCA_QP_HOP_LIMIT = HCA_QP_FIELD(0x68, 26),
    HCA_QP_SGID_INDEX = HCA_QP_FIELD(0x6c, 27),
    HCA_QP_FLOW_LABEL = HCA_QP_FIELD(0x70, 28),
    HCA_QP_DGID = HCA_QP_FIELD(0x78, 30),
    HCA_QP_ALT_SL = HCA_QP_FIELD(0x88, 31),
    HCA_QP_ALT_GRH = HCA_QP_FIELD(0x8c, 32),
    HCA_QP_ALT_RETRIES = HCA_QP_FIELD(0x90, 33),
    HCA_QP_ALT_TIMEOUT = HCA_QP_FIELD(0x94, 34),
    HCA_QP_ALT_RATE = HCA_QP_FIELD(0x98, 35),
    HCA_QP_ALT_DLID = HCA_QP_FIELD(0x9c, 36),
    HCA_QP_ALT_RNR_RETRIES = HCA_QP_FIELD(0xa0, 37),
    HCA_QP_ALT_PATH_BITS = HCA_QP_FIELD(0xa4, 38),
    HCA_QP_ALT_TRAFFIC_CLASS = HCA_QP_FIELD(0xa8, 39),
    HCA_QP_ALT_HOP_LIMIT = HCA_QP_FIELD(0xac, 40),
    HCA_QP_ALT_SGID_INDEX = HCA_QP_FIELD(0xb0, 41),
    HCA_QP_ALT_FLOW_LABEL = HCA_QP_FIELD(0xb4, 42),
    HCA_QP_ALT_DGID = HCA_QP_FIELD(0xc0, 44),
    HCA_QP_SEND_WRS = HCA_QP_FIELD(0xd0, 45),
    HCA_QP_RECV_WRS = HCA_QP_FIELD(0xd4, 46),
    HCA_QP_SEND_SGES = HCA_QP_FIELD(0xf0, HCA_NO_MASK_BIT),
    HCA_QP_RECV_SGES = HCA_QP_FIELD(0xf4, HCA_NO_MASK_BIT),
    HCA_QP_ENABLE = HCA_QP_FIELD(0xf8, 48),
    HCA_QP_SRQ_LIMIT = HCA_QP_FIELD(0xfc, 49),
    /* The upper half of a 64-bit register; nothing is known of the lower. */
    HCA_QP_EVENT_LOG = HCA_QP_FIELD(0x100, 50),
} HcaQpField;
#define HCA_EVENT_LOG_ARM_SRQ 0x10000000u

/* Registers of a QP's page and of a CQ's */
enum {
    HCA_REG_SQ_ADD = 0x20,
    HCA_REG_RQ_ADD = 0x30,

    HCA_REG_CQ_FREE = 0x30,
    HCA_REG_CQ_FREE_ADD = 0x38,
    HCA_REG_CQ_PENDING = 0x40,
    HCA_REG_CQ_ARM_SOLICITED = 0x58,
    HCA_REG_CQ_ARM_NEXT = 0x60,
};

#define HCA_EQE_SIZE 8
#define HCA_CQE_SIZE 64
#define HCA_WQE_SIZE(sges) (64 + 16 * (sges))

/*
 * A UD send's address vector takes the room of this many SGEs, which
 * internal_create_qp() adds to its request.
 */
#define HCA_UD_EXTRA_SGES 2

/* The bytes that a UD receive buffer reserves for the GRH, at its start */
#define HCA_GRH_SIZE 40

#define HCA_QP1_QKEY 0x80010000u
#define HCA_MULTICAST_QPN 0xffffff

/* Identifiers of EQEs, then codes of NEQEs */
enum {
    HCA_EV_PATH_MIGRATED = 0x02,
    HCA_EV_COMM_ESTABLISHED = 0x03,
    HCA_EV_SQ_DRAINED = 0x04,
    HCA_EV_QP_ERROR = 0x05,
    HCA_EV_QP_ERROR2 = 0x06,
    HCA_EV_CQ_ERROR = 0x07,
    HCA_EV_CQ_ERROR2 = 0x08,
    HCA_EV_PATH_MIGRATION = 0x12,
    HCA_EV_SRQ_LIMIT = 0x15,

    HCA_EV_PORT_STATE = 0x30,
    HCA_EV_PORT_CONFIG = 0x31,
};

/* Operations of WQEs and CQEs; the last two are of CQEs only. */
enum {
    HCA_OP_SEND = 0x80,
    HCA_OP_RDMA_READ = 0x40,
    HCA_OP_RDMA_WRITE = 0x20,
    HCA_OP_COMPARE_SWAP = 0x10,
    HCA_OP_FETCH_ADD = 0x08,
    HCA_OP_BIND = 0x04,
    HCA_OP_RECV_RDMA_IMM = 0x02,
    HCA_OP_RECV = 0x01,
};

/* Flags of a send request */
enum {
    HCA_WR_SIGNALLED = 0x80,
    HCA_WR_FENCE = 0x40,
    HCA_WR_IMM = 0x20,
    HCA_WR_SOLICITED = 0x10,
};

/* Rights of a window */
enum {
    HCA_BIND_WRITE = 0x40,
    HCA_BIND_READ = 0x20,
    HCA_BIND_ATOMIC = 0x10,
};

/* Flags of a completion */
enum {
    HCA_WC_RECV = 0x80,
    HCA_WC_IMM = 0x40,
    HCA_WC_GRH = 0x20,
    HCA_WC_SOLICITED = 0x10,
};

/* Status words of a completion.  The receive side's are inferred. */
#define HCA_WC_OK 0
#define HCA_WC_LENGTH_ERROR 0x80000001u
#define HCA_WC_OPERATION_ERROR 0x80000002u
#define HCA_WC_PROTECTION_ERROR 0x80000004u
#define HCA_WC_FLUSHED 0x80000005u
#define HCA_WC_BIND_ERROR 0x80000006u
#define HCA_WC_SEQUENCE_ERROR 0x80000007u
#define HCA_WC_REMOTE_INVALID_REQUEST 0x80000807u
#define HCA_WC_REMOTE_ACCESS_ERROR 0x80001007u
#define HCA_WC_REMOTE_OPERATION_ERROR 0x80001807u
#define HCA_WC_RETRIES_EXCEEDED 0x80000008u
#define HCA_WC_RNR_RETRIES_EXCEEDED 0x80000009u
#define HCA_WC_BAD_RESPONSE 0x8000000du
#define HCA_WC_PURGED 0x80000010u
#define HCA_WC_ON_RECV(status) ((status) | 0x20)

/* Types of error data */
enum { HCA_ERROR_OF_QP = 1, HCA_ERROR_OF_CQ = 4 };

#endif
