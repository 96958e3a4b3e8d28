/*
 * Work requests and completions, in no adapter's format
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_TRANSPORT_WR_H
#define HW_RDMA_IB_TRANSPORT_WR_H

#include "hw/rdma/ib/core/packet.h"
#include "qemu/queue.h"

/* Saved state holds these numbers, so they must not change. */
typedef enum IbWrOpcode {
    IB_WR_SEND = 0,
    IB_WR_WRITE = 1,
    IB_WR_READ = 2,
    IB_WR_COMPARE_SWAP = 3,
    IB_WR_FETCH_ADD = 4,
    IB_WR_BIND = 5,
    IB_WR_RECEIVE = 6,
    IB_WR_RECEIVE_WRITE = 7, /* the immediate data of an RDMA write */
    IB_WR_OPCODE_COUNT,
} IbWrOpcode;

/*
 * How a request ended, or why a QP failed.
 * Saved state holds these numbers, so they must not change.
 */
typedef enum IbWcStatus {
    IB_WC_SUCCESS = 0,
    IB_WC_FLUSHED = 1,
    IB_WC_PURGED = 2,       /* the QP's owner has withdrawn the request */
    IB_WC_LOCAL_LENGTH = 3,
    IB_WC_LOCAL_OPERATION = 4,
    IB_WC_LOCAL_PROTECTION = 5,
    IB_WC_BIND_FAILED = 6,
    IB_WC_REMOTE_INVALID = 7,
    IB_WC_REMOTE_ACCESS = 8,
    IB_WC_REMOTE_OPERATION = 9,
    IB_WC_RETRY_EXCEEDED = 10,
    IB_WC_RNR_EXCEEDED = 11,
    IB_WC_BAD_RESPONSE = 12,
    /* These are only causes of a QP's failure; no completion has them. */
    IB_WC_INVALID_REQUEST = 13,
    IB_WC_ACCESS_VIOLATION = 14,
    IB_WC_CQ_FAILED = 15,
    IB_WC_SRQ_FAILED = 16,
    IB_WC_CATASTROPHIC = 17,
    IB_WC_STATUS_COUNT,
} IbWcStatus;

static inline bool ib_wr_opcode_is_receive(IbWrOpcode opcode)
{
    return opcode == IB_WR_RECEIVE || opcode == IB_WR_RECEIVE_WRITE;
}

/* False for the causes of a QP's failure that no completion can report */
bool ib_wc_status_completes(IbWcStatus status);

const char *ib_wr_opcode_name(IbWrOpcode opcode);
const char *ib_wc_status_name(IbWcStatus status);

/* Kinds of access through a memory key.  A local read needs no permission. */
typedef enum IbAccess {
    IB_ACCESS_LOCAL_READ,
    IB_ACCESS_LOCAL_WRITE,
    IB_ACCESS_RECEIVE,      /* a local write for a receive request */
    IB_ACCESS_REMOTE_READ,
    IB_ACCESS_REMOTE_WRITE,
    IB_ACCESS_REMOTE_ATOMIC,
} IbAccess;

typedef struct IbSge {
    uint64_t va;
    uint32_t key;
    uint32_t length;
} IbSge;

typedef struct IbAddress {
    uint16_t dlid;
    uint8_t sl;
    uint8_t path_bits;
    uint8_t has_grh;
    IbGrh grh;
} IbAddress;

/* The host's only copy of a WQE, which is read once; freed with g_free() */
typedef struct IbWorkRequest {
    uint64_t id;
    uint8_t opcode;
    uint8_t status;         /* unless success: the error to complete with */
    bool signalled;
    bool fence;
    bool solicited;
    bool has_immediate;
    uint32_t immediate;

    /* RDMA and atomics */
    uint64_t remote_va;
    uint32_t rkey;
    uint64_t swap_add;
    uint64_t compare;

    /* Binding a window, whose new key is rkey */
    uint32_t old_rkey;
    uint32_t rights;        /* in the adapter's encoding */

    /* Datagrams */
    IbAddress address;
    uint32_t dest_qp;
    uint32_t qkey;
    uint16_t pkey_index;    /* QP1 only */
    uint8_t static_rate;    /* as in IbPath */

    /* Private to the transport.  PSNs have 64 bits here, so none wraps. */
    uint64_t psn;
    uint32_t packets;
    QTAILQ_ENTRY(IbWorkRequest) link;

    uint8_t sge_count;
    IbSge sge[];
} IbWorkRequest;

IbWorkRequest *ib_wr_new(uint8_t sge_count);
uint64_t ib_wr_length(const IbWorkRequest *req);

/* Atomics count as reads: they bring data back, within the same limit. */
static inline bool ib_wr_is_read(const IbWorkRequest *req)
{
    return req->opcode == IB_WR_READ || req->opcode == IB_WR_COMPARE_SWAP ||
           req->opcode == IB_WR_FETCH_ADD;
}

typedef struct IbCompletion {
    const IbWorkRequest *request;
    IbWrOpcode opcode;
    IbWcStatus status;
    uint32_t length;

    /*
     * For a successful receive: the message's last packet, and the path bits
     * and P_Key index that the packet matched
     */
    const IbPacket *packet;
    uint8_t path_bits;
    uint16_t pkey_index;
} IbCompletion;

#endif
