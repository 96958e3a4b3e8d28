/*
 * Work requests and completions, in no adapter's format
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_TRANSPORT_WR_H
#define HW_RDMA_IB_TRANSPORT_WR_H

#include "hw/rdma/ib/core/packet.h"
#include "qemu/queue.h"

#define IB_MAX_SGE 252

typedef enum IbVerb {
    IB_VERB_SEND,
    IB_VERB_WRITE,
    IB_VERB_READ,
    IB_VERB_COMPARE_SWAP,
    IB_VERB_FETCH_ADD,
    IB_VERB_BIND,
    IB_VERB_RECEIVE,
    IB_VERB_RECEIVE_WRITE,  /* the immediate data of an RDMA write */
    IB_VERB_COUNT,
} IbVerb;

/* How a request ended, or why a QP failed */
typedef enum IbStatus {
    IB_SUCCESS,
    IB_FLUSHED,
    IB_PURGED,              /* its owner has withdrawn it */
    IB_LOCAL_LENGTH,
    IB_LOCAL_OPERATION,
    IB_LOCAL_PROTECTION,
    IB_BIND_FAILED,
    IB_REMOTE_INVALID,
    IB_REMOTE_ACCESS,
    IB_REMOTE_OPERATION,
    IB_RETRY_EXCEEDED,
    IB_RNR_EXCEEDED,
    IB_BAD_RESPONSE,
    /* No completion has these. */
    IB_INVALID_REQUEST,
    IB_ACCESS_VIOLATION,
    IB_CQ_FAILED,
    IB_SRQ_FAILED,
    IB_CATASTROPHIC,
    IB_STATUS_COUNT,
} IbStatus;

const char *ib_verb_name(IbVerb verb);
const char *ib_status_name(IbStatus status);

/* Reading through a local key needs no right. */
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

/* The one copy of a descriptor; freed with g_free() */
typedef struct IbRequest {
    uint64_t id;
    uint8_t verb;
    uint8_t status;         /* not IB_SUCCESS: it is to end with this */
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

    /* The transport's; PSNs are counted in 64 bits, so that none wraps. */
    uint64_t psn;
    uint32_t packets;
    QTAILQ_ENTRY(IbRequest) link;

    uint8_t sge_count;
    IbSge sge[];
} IbRequest;

IbRequest *ib_request_new(uint8_t sge_count);
uint64_t ib_request_length(const IbRequest *req);

/* Atomics count as reads: they bring data back, within the same limit. */
static inline bool ib_request_is_read(const IbRequest *req)
{
    return req->verb >= IB_VERB_READ && req->verb <= IB_VERB_FETCH_ADD;
}

typedef struct IbCompletion {
    const IbRequest *request;
    IbVerb verb;
    IbStatus status;
    uint32_t length;

    /* A successful receive: its last packet, and where that matched */
    const IbPacket *packet;
    uint8_t path_bits;
    uint16_t pkey_index;
} IbCompletion;

#endif
