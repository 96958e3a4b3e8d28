/*
 * InfiniBand packets
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_CORE_PACKET_H
#define HW_RDMA_IB_CORE_PACKET_H

#define IB_GID_SIZE         16
#define IB_LRH_SIZE         8
#define IB_GRH_SIZE         40
#define IB_BTH_SIZE         12
#define IB_ICRC_SIZE        4
#define IB_MIN_PACKET       (IB_LRH_SIZE + IB_BTH_SIZE + IB_ICRC_SIZE)
#define IB_SMP_SIZE         256     /* the payload of any packet on VL15 */
#define IB_MAX_PAYLOAD      4096
#define IB_MAX_MESSAGE      (1ULL << 31)

#define IB_GRH_VERSION      6
#define IB_GRH_NEXT_BTH     0x1b

#define IB_LID_MULTICAST    0xc000
#define IB_LID_PERMISSIVE   0xffff
#define IB_VL_MANAGEMENT    15
#define IB_QPN_SMI          0
#define IB_QPN_GSI          1
#define IB_QPN_MULTICAST    0xffffff
#define IB_QKEY_GSI         0x80010000
#define IB_PKEY_DEFAULT     0xffff
#define IB_PKEY_FULL        0x8000
#define IB_24_BITS          0xffffff    /* QP numbers, PSNs and MSNs */

typedef enum IbMtu {
    IB_MTU_256  = 1,
    IB_MTU_512  = 2,
    IB_MTU_1024 = 3,
    IB_MTU_2048 = 4,
    IB_MTU_4096 = 5,
} IbMtu;

static inline uint32_t ib_mtu_bytes(IbMtu mtu)
{
    return 128u << mtu;
}

static inline bool ib_lid_is_multicast(uint16_t lid)
{
    return lid >= IB_LID_MULTICAST && lid != IB_LID_PERMISSIVE;
}

/* An opcode is a service in its top three bits and an operation below. */
typedef enum IbService {
    IB_RC = 0,
    IB_UC = 1,
    IB_UD = 3,
} IbService;

typedef enum IbOperation {
    IB_OP_SEND_FIRST     = 0x00,
    IB_OP_SEND_MIDDLE    = 0x01,
    IB_OP_SEND_LAST      = 0x02,
    IB_OP_SEND_LAST_IMM  = 0x03,
    IB_OP_SEND_ONLY      = 0x04,
    IB_OP_SEND_ONLY_IMM  = 0x05,
    IB_OP_WRITE_FIRST    = 0x06,
    IB_OP_WRITE_MIDDLE   = 0x07,
    IB_OP_WRITE_LAST     = 0x08,
    IB_OP_WRITE_LAST_IMM = 0x09,
    IB_OP_WRITE_ONLY     = 0x0a,
    IB_OP_WRITE_ONLY_IMM = 0x0b,
    IB_OP_READ_REQUEST   = 0x0c,
    IB_OP_READ_FIRST     = 0x0d,
    IB_OP_READ_MIDDLE    = 0x0e,
    IB_OP_READ_LAST      = 0x0f,
    IB_OP_READ_ONLY      = 0x10,
    IB_OP_ACK            = 0x11,
    IB_OP_ATOMIC_ACK     = 0x12,
    IB_OP_COMPARE_SWAP   = 0x13,
    IB_OP_FETCH_ADD      = 0x14,
    IB_OP_COUNT,
} IbOperation;

/* UC has the sends and the writes, which are the 12 lowest operations. */
QEMU_BUILD_BUG_ON(IB_OP_WRITE_ONLY_IMM != 11);

/* The value of IbPacket.opcode for a packet that has no BTH */
#define IB_OPCODE_NONE                  0xff

#define IB_OPCODE(service, operation)   ((service) << 5 | (operation))
#define IB_OPCODE_SERVICE(opcode)       ((opcode) >> 5)
#define IB_OPCODE_OPERATION(opcode)     ((opcode) & 0x1f)

/* The properties of an opcode; see ib_opcode_flags(). */
enum {
    /* The headers after the BTH, in their order on the wire */
    IB_HAS_DETH         = 1 << 0,
    IB_HAS_RETH         = 1 << 1,
    IB_HAS_ATOMIC_ETH   = 1 << 2,
    IB_HAS_AETH         = 1 << 3,
    IB_HAS_ATOMIC_ACK   = 1 << 4,
    IB_HAS_IMM          = 1 << 5,
    IB_HAS_PAYLOAD      = 1 << 6,

    IB_IS_FIRST         = 1 << 7,
    IB_IS_LAST          = 1 << 8,
    IB_IS_SEND          = 1 << 9,
    IB_IS_WRITE         = 1 << 10,
    IB_IS_READ          = 1 << 11,
    IB_IS_ATOMIC        = 1 << 12,
    IB_IS_RESPONSE      = 1 << 13,
};

extern const struct IbOperationInfo {
    const char *name;
    unsigned flags;
} ib_operations[IB_OP_COUNT];

/* The IB_HAS_* and IB_IS_* flags; 0 if the model does not know the opcode */
static inline unsigned ib_opcode_flags(uint8_t opcode)
{
    IbOperation op = IB_OPCODE_OPERATION(opcode);

    switch (IB_OPCODE_SERVICE(opcode)) {
    case IB_RC:
        return op < IB_OP_COUNT ? ib_operations[op].flags : 0;
    case IB_UC:
        return op <= IB_OP_WRITE_ONLY_IMM ? ib_operations[op].flags : 0;
    case IB_UD:
        return op == IB_OP_SEND_ONLY || op == IB_OP_SEND_ONLY_IMM ?
               ib_operations[op].flags | IB_HAS_DETH : 0;
    default:
        return 0;
    }
}

const char *ib_service_name(IbService service);
const char *ib_operation_name(uint8_t opcode);

/* IbPacket.origin of the packets of a node's own agents and managers */
#define IB_ORIGIN_AGENT     (IB_24_BITS + 1)

typedef struct IbGrh {
    uint8_t traffic_class;
    uint8_t hop_limit;
    uint32_t flow_label;
    uint8_t sgid[IB_GID_SIZE];
    uint8_t dgid[IB_GID_SIZE];
} IbGrh;

/*
 * A packet is its decoded headers and a payload, or its bytes, or both.  Links
 * and switches need only the LRH, and so carry any bytes.
 *
 * Payload and bytes are borrowed, as a rule from guest memory, and are valid
 * only until the call that was handed the packet returns.  To keep a packet for
 * longer, copy it with ib_packet_flatten().
 */
typedef struct IbPacket {
    /* LRH */
    uint8_t vl;
    uint8_t sl;
    uint16_t dlid;
    uint16_t slid;

    bool has_grh;
    IbGrh grh;

    /* BTH */
    uint8_t opcode;
    bool solicited;
    bool migrated;
    bool ack_request;
    uint16_t pkey;
    uint32_t dest_qp;
    uint32_t psn;

    /* DETH */
    uint32_t qkey;
    uint32_t src_qp;

    /* RETH and AtomicETH */
    uint64_t va;
    uint32_t rkey;
    uint32_t dma_length;
    uint64_t swap_add;
    uint64_t compare;

    /* AETH and AtomicAckETH */
    uint8_t syndrome;
    uint32_t msn;
    uint64_t original;

    uint32_t immediate;

    /* Not on the wire: the sending QP's own number, IB_ORIGIN_AGENT, or 0 */
    uint32_t origin;

    uint32_t length;
    unsigned iov_count;
    const struct iovec *iov;

    /* If set: the packet from the LRH to the ICRC, which travels unchanged */
    const uint8_t *bytes;
    uint16_t size;

    /*
     * Set if the model cannot decode the bytes, or their ICRC is bad.  Only the
     * LRH is decoded, and the BTH if there is one, for counters and P_Keys.
     * There is no iov, and @length is the size that is checked against an MTU.
     */
    bool opaque;
} IbPacket;

/*
 * An all-zero packet.  Copying it is much faster than the "rep stos" that GCC
 * emits for an empty initializer.
 */
extern const IbPacket ib_blank_packet;

/* Whether the decoded headers and the length fit the opcode and the VL */
bool ib_packet_is_valid(const IbPacket *pkt);

/* The size of the headers between the BTH and the payload */
uint32_t ib_opcode_extension_size(uint8_t opcode);

/* The packet's size from the LRH to the ICRC, both included */
uint32_t ib_packet_size(const IbPacket *pkt);

/* Write the packet's GRH as it is on the wire. */
void ib_packet_write_grh(const IbPacket *pkt, uint8_t out[IB_GRH_SIZE]);

#endif
