/*
 * InfiniBand opcodes and packet sizes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "hw/rdma/ib/core/packet.h"

#define SEND        (IB_IS_SEND | IB_HAS_PAYLOAD)
#define WRITE       (IB_IS_WRITE | IB_HAS_PAYLOAD)
#define READ_DATA   (IB_IS_READ | IB_IS_RESPONSE | IB_HAS_PAYLOAD)
#define ACK         (IB_IS_RESPONSE | IB_HAS_AETH)
#define FIRST       IB_IS_FIRST
#define LAST        IB_IS_LAST
#define ONLY        (IB_IS_FIRST | IB_IS_LAST)

const IbPacket ib_blank_packet;

const struct IbOperationInfo ib_operations[IB_OP_COUNT] = {
    [IB_OP_SEND_FIRST] = { "send-first", SEND | FIRST },
    [IB_OP_SEND_MIDDLE] = { "send-middle", SEND },
    [IB_OP_SEND_LAST] = { "send-last", SEND | LAST },
    [IB_OP_SEND_LAST_IMM] = { "send-last-imm", SEND | LAST | IB_HAS_IMM },
    [IB_OP_SEND_ONLY] = { "send-only", SEND | ONLY },
    [IB_OP_SEND_ONLY_IMM] = { "send-only-imm", SEND | ONLY | IB_HAS_IMM },
    [IB_OP_WRITE_FIRST] = { "write-first", WRITE | FIRST | IB_HAS_RETH },
    [IB_OP_WRITE_MIDDLE] = { "write-middle", WRITE },
    [IB_OP_WRITE_LAST] = { "write-last", WRITE | LAST },
    [IB_OP_WRITE_LAST_IMM] = { "write-last-imm", WRITE | LAST | IB_HAS_IMM },
    [IB_OP_WRITE_ONLY] = { "write-only", WRITE | ONLY | IB_HAS_RETH },
    [IB_OP_WRITE_ONLY_IMM] = { "write-only-imm",
                               WRITE | ONLY | IB_HAS_RETH | IB_HAS_IMM },
    [IB_OP_READ_REQUEST] = { "read-request", IB_IS_READ | ONLY | IB_HAS_RETH },
    [IB_OP_READ_FIRST] = { "read-first", READ_DATA | FIRST | IB_HAS_AETH },
    [IB_OP_READ_MIDDLE] = { "read-middle", READ_DATA },
    [IB_OP_READ_LAST] = { "read-last", READ_DATA | LAST | IB_HAS_AETH },
    [IB_OP_READ_ONLY] = { "read-only", READ_DATA | ONLY | IB_HAS_AETH },
    [IB_OP_ACK] = { "ack", ACK | ONLY },
    [IB_OP_ATOMIC_ACK] = { "atomic-ack",
                           ACK | ONLY | IB_IS_ATOMIC | IB_HAS_ATOMIC_ACK },
    [IB_OP_COMPARE_SWAP] = { "compare-swap",
                             IB_IS_ATOMIC | ONLY | IB_HAS_ATOMIC_ETH },
    [IB_OP_FETCH_ADD] = { "fetch-add",
                          IB_IS_ATOMIC | ONLY | IB_HAS_ATOMIC_ETH },
};

const char *ib_service_name(IbService service)
{
    return service == IB_RC ? "rc" : service == IB_UC ? "uc" :
           service == IB_UD ? "ud" : "unknown";
}

const char *ib_operation_name(uint8_t opcode)
{
    return ib_opcode_flags(opcode) ?
           ib_operations[IB_OPCODE_OPERATION(opcode)].name : "unknown";
}

uint32_t ib_opcode_extension_size(uint8_t opcode)
{
    unsigned flags = ib_opcode_flags(opcode);

    return (flags & IB_HAS_DETH ? 8 : 0) +
           (flags & IB_HAS_RETH ? 16 : 0) +
           (flags & IB_HAS_ATOMIC_ETH ? 28 : 0) +
           (flags & IB_HAS_AETH ? 4 : 0) +
           (flags & IB_HAS_ATOMIC_ACK ? 8 : 0) +
           (flags & IB_HAS_IMM ? 4 : 0);
}

/* The size from the BTH to the ICRC, which is the GRH's payload length */
static uint32_t ib_packet_transport_size(const IbPacket *pkt)
{
    return IB_BTH_SIZE + ib_opcode_extension_size(pkt->opcode) +
           ROUND_UP(pkt->length, 4) + IB_ICRC_SIZE;
}

bool ib_packet_is_valid(const IbPacket *pkt)
{
    unsigned flags = ib_opcode_flags(pkt->opcode);

    if (pkt->vl == IB_VL_MANAGEMENT) {
        return pkt->opcode == IB_OPCODE(IB_UD, IB_OP_SEND_ONLY) &&
               pkt->dest_qp == IB_QPN_SMI && pkt->length == IB_SMP_SIZE &&
               !pkt->has_grh && !ib_lid_is_multicast(pkt->dlid);
    }
    return flags && pkt->dest_qp != IB_QPN_SMI &&
           pkt->length <= (flags & IB_HAS_PAYLOAD ? IB_MAX_PAYLOAD : 0) &&
           (flags & IB_HAS_DETH || !ib_lid_is_multicast(pkt->dlid));
}

uint32_t ib_packet_size(const IbPacket *pkt)
{
    if (unlikely(pkt->bytes)) {
        return pkt->size;
    }
    return IB_LRH_SIZE + (pkt->has_grh ? IB_GRH_SIZE : 0) +
           ib_packet_transport_size(pkt);
}

void ib_packet_write_grh(const IbPacket *pkt, uint8_t out[IB_GRH_SIZE])
{
    const IbGrh *grh = &pkt->grh;

    stl_be_p(out, IB_GRH_VERSION << 28 | grh->traffic_class << 20 |
                  (grh->flow_label & 0xfffff));
    stw_be_p(out + 4, ib_packet_transport_size(pkt));
    out[6] = IB_GRH_NEXT_BTH;
    out[7] = grh->hop_limit;
    memcpy(out + 8, grh->sgid, IB_GID_SIZE);
    memcpy(out + 24, grh->dgid, IB_GID_SIZE);
}
