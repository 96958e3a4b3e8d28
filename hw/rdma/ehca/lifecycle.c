/*
 * What all resources share: host memory limits, page registration and freeing
 *
 * When it is allocated, a resource reserves the most host memory that it can
 * ever need.  So max-memory only ever refuses an hcall, and never fails a
 * message halfway.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cq.h"
#include "eq.h"
#include "lifecycle.h"
#include "mr.h"
#include "qp.h"
#include "ring.h"
#include "table.h"

/* The most that malloc adds to each block */
#define OVERHEAD    24
/* An entry in the checker's table of pages, which is at least 1/4 full */
#define CLAIM       64
/* A node in the run loop's sequence of deadlines */
#define DEADLINE    (48 + OVERHEAD)

static uint64_t ehca_ring_cost(const EhcaRing *ring)
{
    return OVERHEAD + ring->pages.needed * (sizeof(uint64_t) + CLAIM);
}

static uint64_t ehca_wq_cost(const EhcaWq *wq)
{
    return ehca_ring_cost(&wq->ring) + OVERHEAD +
           wq->ring.slots * sizeof(*wq->hashes);
}

static uint64_t ehca_request_cost(const EhcaWq *wq)
{
    return OVERHEAD + sizeof(IbWorkRequest) + ehca_wq_sges(wq) * sizeof(IbSge);
}

static uint64_t ehca_resource_cost(EhcaResource *res)
{
    EhcaQp *qp = container_of(res, EhcaQp, res);

    switch (res->kind) {
    case EHCA_QP:
        return DEADLINE + ehca_wq_cost(&qp->sq) + ehca_wq_cost(&qp->rq) +
               MIN(qp->sq.ring.slots, qp->ib.hca->profile->max_in_flight) *
               ehca_request_cost(&qp->sq) +
               ehca_request_cost(&ehca_receive_queue(qp)->rq);
    case EHCA_CQ:
        return ehca_ring_cost(&container_of(res, EhcaCq, res)->ring);
    case EHCA_EQ:
        return ehca_ring_cost(&container_of(res, EhcaEq, res)->ring);
    default:
        return 0;
    }
}

static bool ehca_reserve_bytes(EhcaState *s, EhcaResource *res, uint64_t bytes)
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

static bool ehca_reserve(EhcaState *s, EhcaResource *res)
{
    if (res->kind == EHCA_MR) {
        EhcaMr *mr = container_of(res, EhcaMr, res);
        EhcaPageList *list = ehca_mr_page_list(s, mr);
        /* H_REREGISTER_PMR can bring up to mr->capacity pages. */
        uint64_t pages = MAX(mr->capacity, list->pages.needed);

        if (!ehca_reserve_bytes(s, &list->res,
                                OVERHEAD + pages * sizeof(uint64_t))) {
            return false;
        }
    }
    return ehca_reserve_bytes(s, res, ehca_resource_cost(res));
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

static void ehca_resource_destroy(EhcaState *s, EhcaResource *res)
{
    static void (*const release[EHCA_KINDS])(EhcaState *, EhcaResource *) = {
        [EHCA_QP] = ehca_qp_release,
        [EHCA_CQ] = ehca_cq_release,
        [EHCA_EQ] = ehca_eq_release,
        [EHCA_MW] = ehca_mw_release,
        [EHCA_MR] = ehca_mr_release,
        [EHCA_PAGE_LIST] = ehca_page_list_release,
    };

    ehca_hook_resource(s, res, EHCA_RESOURCE_DESTROYED);
    release[res->kind](s, res);
    ehca_table_remove(s, res);
}

bool ehca_resource_commit(EhcaState *s, const EhcaResource *res)
{
    if (!ehca_reserve(s, ehca_writable(s, res))) {
        ehca_resource_destroy(s, ehca_writable(s, res));
        return false;
    }
    return true;
}

bool ehca_register_pages(EhcaState *s, const EhcaResource *res, bool receive,
                         const uint64_t *address, uint32_t count)
{
    EhcaRing *ring;

    if (res->kind == EHCA_MR) {
        EhcaPageList *list = ehca_mr_page_list(s, ehca_writable(s, res));

        return ehca_pages_add(s, &list->pages, address, count);
    }
    assert(count == 1);
    ring = ehca_ring_of(ehca_writable(s, res), receive);
    if (!ehca_pages_add(s, &ring->pages, address, count)) {
        return false;
    }
    ehca_hook_ring_page(s, res, ring);
    return true;
}

void ehca_free_resource(EhcaState *s, const EhcaResource *res)
{
    /* Inferred: no entry comes after the free, when its token may be reused. */
    if (res->kind == EHCA_QP) {
        ehca_eq_drain(s, container_of(res, EhcaQp, res)->eq);
    } else if (res->kind == EHCA_CQ) {
        ehca_eq_drain(s, container_of(res, EhcaCq, res)->eq);
    }
    ehca_hook_resource(s, ehca_writable(s, res), EHCA_RESOURCE_REVOKED);
    ehca_resource_destroy(s, ehca_writable(s, res));
}

void ehca_free_all(EhcaState *s)
{
    for (EhcaKind kind = 0; kind < EHCA_KINDS; kind++) {
        EhcaTable *table = &s->tables[kind];

        for (uint32_t i = 0; table->count; i++) {
            if (table->slots[i]) {
                ehca_resource_destroy(s, table->slots[i]);
            }
        }
        table->next = 0;
    }
    s->serial = 0;
}
