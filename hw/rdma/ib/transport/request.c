/*
 * Work requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ib/transport/request.h"

IbRequest *ib_request_new(uint8_t sge_count)
{
    /* glibc's calloc() has no fast path. */
    IbRequest *req = g_malloc(sizeof(*req) + sge_count * sizeof(IbSge));

    memset(req, 0, sizeof(*req) + sge_count * sizeof(IbSge));
    req->sge_count = sge_count;
    return req;
}

uint64_t ib_request_length(const IbRequest *req)
{
    uint64_t length = 0;

    for (unsigned i = 0; i < req->sge_count; i++) {
        length += req->sge[i].length;
    }
    return length;
}

const char *ib_verb_name(IbVerb verb)
{
    static const char *const names[IB_VERB_COUNT] = {
        [IB_VERB_SEND] = "send",
        [IB_VERB_WRITE] = "write",
        [IB_VERB_READ] = "read",
        [IB_VERB_COMPARE_SWAP] = "compare-swap",
        [IB_VERB_FETCH_ADD] = "fetch-add",
        [IB_VERB_BIND] = "bind",
        [IB_VERB_RECEIVE] = "receive",
        [IB_VERB_RECEIVE_WRITE] = "receive-write",
    };

    return names[verb];
}

const char *ib_status_name(IbStatus status)
{
    static const char *const names[IB_STATUS_COUNT] = {
        [IB_SUCCESS] = "success",
        [IB_FLUSHED] = "flushed",
        [IB_PURGED] = "purged",
        [IB_LOCAL_LENGTH] = "local-length",
        [IB_LOCAL_OPERATION] = "local-operation",
        [IB_LOCAL_PROTECTION] = "local-protection",
        [IB_BIND_FAILED] = "bind-failed",
        [IB_REMOTE_INVALID] = "remote-invalid",
        [IB_REMOTE_ACCESS] = "remote-access",
        [IB_REMOTE_OPERATION] = "remote-operation",
        [IB_RETRY_EXCEEDED] = "retry-exceeded",
        [IB_RNR_EXCEEDED] = "rnr-exceeded",
        [IB_BAD_RESPONSE] = "bad-response",
        [IB_INVALID_REQUEST] = "invalid-request",
        [IB_ACCESS_VIOLATION] = "access-violation",
        [IB_CQ_FAILED] = "cq-failed",
        [IB_SRQ_FAILED] = "srq-failed",
        [IB_CATASTROPHIC] = "catastrophic",
    };

    return names[status];
}
