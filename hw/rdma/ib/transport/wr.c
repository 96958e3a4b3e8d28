/*
 * Work requests, and moving payload between their SGE lists and packets
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "transport.h"

IbWorkRequest *ib_wr_new(uint8_t sge_count)
{
    /* Not g_malloc0(): glibc's calloc() has no fast path. */
    IbWorkRequest *req = g_malloc(sizeof(*req) + sge_count * sizeof(IbSge));

    memset(req, 0, sizeof(*req) + sge_count * sizeof(IbSge));
    req->sge_count = sge_count;
    return req;
}

uint64_t ib_wr_length(const IbWorkRequest *req)
{
    uint64_t length = 0;

    for (unsigned i = 0; i < req->sge_count; i++) {
        length += req->sge[i].length;
    }
    return length;
}

const char *ib_wr_opcode_name(IbWrOpcode opcode)
{
    static const char *const names[IB_WR_OPCODE_COUNT] = {
        [IB_WR_SEND] = "send",
        [IB_WR_WRITE] = "write",
        [IB_WR_READ] = "read",
        [IB_WR_COMPARE_SWAP] = "compare-swap",
        [IB_WR_FETCH_ADD] = "fetch-add",
        [IB_WR_BIND] = "bind",
        [IB_WR_RECEIVE] = "receive",
        [IB_WR_RECEIVE_WRITE] = "receive-write",
    };

    return names[opcode];
}

bool ib_wc_status_completes(IbWcStatus status)
{
    switch (status) {
    case IB_WC_INVALID_REQUEST:
    case IB_WC_ACCESS_VIOLATION:
    case IB_WC_CQ_FAILED:
    case IB_WC_SRQ_FAILED:
    case IB_WC_CATASTROPHIC:
        return false;
    default:
        return status < IB_WC_STATUS_COUNT;
    }
}

const char *ib_wc_status_name(IbWcStatus status)
{
    static const char *const names[IB_WC_STATUS_COUNT] = {
        [IB_WC_SUCCESS] = "success",
        [IB_WC_FLUSHED] = "flushed",
        [IB_WC_PURGED] = "purged",
        [IB_WC_LOCAL_LENGTH] = "local-length",
        [IB_WC_LOCAL_OPERATION] = "local-operation",
        [IB_WC_LOCAL_PROTECTION] = "local-protection",
        [IB_WC_BIND_FAILED] = "bind-failed",
        [IB_WC_REMOTE_INVALID] = "remote-invalid",
        [IB_WC_REMOTE_ACCESS] = "remote-access",
        [IB_WC_REMOTE_OPERATION] = "remote-operation",
        [IB_WC_RETRY_EXCEEDED] = "retry-exceeded",
        [IB_WC_RNR_EXCEEDED] = "rnr-exceeded",
        [IB_WC_BAD_RESPONSE] = "bad-response",
        [IB_WC_INVALID_REQUEST] = "invalid-request",
        [IB_WC_ACCESS_VIOLATION] = "access-violation",
        [IB_WC_CQ_FAILED] = "cq-failed",
        [IB_WC_SRQ_FAILED] = "srq-failed",
        [IB_WC_CATASTROPHIC] = "catastrophic",
    };

    return names[status];
}

/* An SGE gives a packet at most 4K, which map() returns in at most 2 pieces. */
#define MAX_PIECES (2 * UINT8_MAX)

typedef struct Cursor {
    const IbSge *sge;
    const IbSge *end;
    uint64_t offset;
} Cursor;

/*
 * Move the cursor to the SGE that holds its offset, and set @run to at most
 * @limit bytes from there.  Returns false at the end of the list.
 */
static bool ib_sge_cursor_seek(Cursor *at, size_t limit, IbSge *run)
{
    while (at->sge < at->end && at->offset >= at->sge->length) {
        at->offset -= at->sge->length;
        at->sge++;
    }
    if (at->sge == at->end) {
        return false;
    }
    *run = (IbSge) {
        .va = at->sge->va + at->offset,
        .key = at->sge->key,
        .length = MIN(limit, at->sge->length - at->offset),
    };
    return true;
}

bool ib_sges_check(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access)
{
    for (unsigned i = 0; i < count; i++) {
        if (sge[i].length && !qp->hca->ops->check(qp, &sge[i], access)) {
            return false;
        }
    }
    return true;
}

/*
 * Point @pkt at the pkt->length bytes at @offset of the SGE list, until the
 * next call.  Returns false if a key is bad or the list is too short.
 */
bool ib_gather(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
               uint64_t offset, IbPacket *pkt)
{
    /* No receiver sends, so only one packet exists at a time. */
    static struct iovec pieces[MAX_PIECES];
    Cursor at = { sge, sge + count, offset };
    size_t left = pkt->length;
    unsigned n = 0;

    while (left) {
        IbSge run;

        if (n == MAX_PIECES || !ib_sge_cursor_seek(&at, left, &run) ||
            !qp->hca->ops->map(qp, &run, access, &pieces[n])) {
            return false;
        }
        at.offset += pieces[n].iov_len;
        left -= pieces[n].iov_len;
        n++;
    }
    pkt->iov = pieces;
    pkt->iov_count = n;
    ib_loop_charge(pkt->length + n * IB_PIECE_COST);
    return true;
}

bool ib_scatter(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
                uint64_t offset, const struct iovec *iov, unsigned iov_count)
{
    Cursor at = { sge, sge + count, offset };

    for (unsigned i = 0; i < iov_count; i++) {
        const uint8_t *data = iov[i].iov_base;
        size_t left = iov[i].iov_len;

        while (left) {
            IbSge run;

            if (!ib_sge_cursor_seek(&at, left, &run) ||
                !qp->hca->ops->write(qp, &run, access, data)) {
                return false;
            }
            ib_loop_charge(IB_PIECE_COST);
            at.offset += run.length;
            data += run.length;
            left -= run.length;
        }
    }
    return true;
}
