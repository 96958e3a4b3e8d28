/*
 * The host memory that an adapter's resources may take
 *
 * A resource reserves, when it is allocated, the most that it can come to
 * need.  So it is an hcall that is refused, and never a message half way.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"

/* What the allocator adds to each block, at most */
#define OVERHEAD    24
/* An entry in the checker's table of pages, which is at least 1/4 full */
#define CLAIM       64
/* A node in the run loop's sequence of deadlines */
#define ALARM       (48 + OVERHEAD)

static uint64_t ring_need(const EhcaRing *ring)
{
    return OVERHEAD + ring->pages.needed * (sizeof(uint64_t) + CLAIM);
}

static uint64_t wq_need(const EhcaWq *wq)
{
    return ring_need(&wq->ring) + OVERHEAD +
           wq->ring.slots * sizeof(*wq->hashes);
}

static uint64_t request_need(const EhcaWq *wq)
{
    return OVERHEAD + sizeof(IbWorkRequest) + ehca_wq_sges(wq) * sizeof(IbSge);
}

static uint64_t need(EhcaResource *res)
{
    EhcaQp *qp = container_of(res, EhcaQp, res);

    switch (res->kind) {
    case EHCA_QP:
        return ALARM + wq_need(&qp->sq) + wq_need(&qp->rq) +
               MIN(qp->sq.ring.slots, IB_MAX_IN_FLIGHT) *
               request_need(&qp->sq) +
               request_need(&ehca_receive_queue(qp)->rq);
    case EHCA_CQ:
        return ring_need(&container_of(res, EhcaCq, res)->ring);
    case EHCA_EQ:
        return ring_need(&container_of(res, EhcaEq, res)->ring);
    default:
        return 0;
    }
}

static bool reserve(EhcaState *s, EhcaResource *res, uint64_t bytes)
{
    bytes += OVERHEAD + ehca_kind_size(res->kind);
    if (bytes > res->reserved) {
        if (bytes - res->reserved > s->max_memory - s->reserved) {
            return false;
        }
        s->reserved += bytes - res->reserved;
        res->reserved = bytes;
    }
    return true;
}

bool ehca_reserve(EhcaState *s, EhcaResource *res)
{
    if (res->kind == EHCA_MR) {
        EhcaMr *mr = container_of(res, EhcaMr, res);
        EhcaPageList *map = ehca_mr_page_list(s, mr);
        /* Its list can be replaced by one that is as long as the first. */
        uint64_t pages = MAX(mr->capacity, map->pages.needed);

        if (!reserve(s, &map->res, OVERHEAD + pages * sizeof(uint64_t))) {
            return false;
        }
    }
    return reserve(s, res, need(res));
}

bool ehca_reserve_all(EhcaState *s)
{
    EhcaResource *res;

    for (EhcaKind kind = 0; kind < EHCA_PAGE_LIST; kind++) {
        EHCA_FOREACH(res, s, kind) {
            if (!ehca_reserve(s, res)) {
                return false;
            }
        }
    }
    return true;
}
