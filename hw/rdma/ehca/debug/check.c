/*
 * The checker's rules that need a memory of their own
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/dma.h"
#include "hw/rdma/ehca/ring.h"
#include "hw/rdma/ehca/table.h"
#include "qemu/units.h"
#include "qemu/xxhash.h"

/* Small queues share a page in parts of this size. */
#define PAGE_PART 512

/* Of the slots of one doorbell; those beyond go unchecked. */
#define MAX_SEALED_BYTES (1 * MiB)

/* For all adapters: by page number, a bit for each part that is in a ring */
static GHashTable *claims;

static bool enabled(const EhcaState *s)
{
    return s->checker.mode != EHCA_CHECK_MODE_OFF;
}

void ehca_checker_init(EhcaState *s)
{
    s->checker.graves = g_new(EhcaFreedResource, EHCA_FREED_RESOURCES);
    s->checker.history = g_new(EhcaRecord, EHCA_HISTORY);
    claims = claims ?: g_hash_table_new(NULL, NULL);
}

/* The history stays, since it may tell why the guest has rebooted. */
void ehca_checker_reset(EhcaState *s)
{
    s->checker.buried = 0;
    memset(s->checker.reports, 0, sizeof(s->checker.reports));
}

void ehca_note_allocation(EhcaState *s, EhcaResource *res)
{
    if (enabled(s) && res->kind != EHCA_PAGE_LIST) {
        ehca_guest_stack(s, &res->allocated);
    }
}

void ehca_note_free(EhcaState *s, const EhcaResource *res)
{
    EhcaFreedResource *grave;

    if (!enabled(s)) {
        return;
    }
    grave = &s->checker.graves[s->checker.buried++ % EHCA_FREED_RESOURCES];
    *grave = (EhcaFreedResource) { .res = *res };
    ehca_guest_stack(s, &grave->freed);
    if (res->kind == EHCA_MR) {
        grave->keys[0] = container_of(res, EhcaMr, res)->lkey;
        grave->keys[1] = container_of(res, EhcaMr, res)->rkey;
    } else if (res->kind == EHCA_MW) {
        grave->keys[0] = container_of(res, EhcaMw, res)->rkey;
    }
}

/* Newest first; NULL past the oldest */
static const EhcaFreedResource *grave_at(const EhcaState *s, unsigned age)
{
    const EhcaChecker *checker = &s->checker;

    return age < MIN(checker->buried, EHCA_FREED_RESOURCES) ?
               &checker->graves[(checker->buried - 1 - age) %
                                EHCA_FREED_RESOURCES] :
               NULL;
}

const EhcaFreedResource *ehca_grave_of_handle(const EhcaState *s,
                                              uint64_t handle)
{
    const EhcaFreedResource *grave;
    unsigned age = 0;

    do {
        grave = grave_at(s, age++);
    } while (grave && grave->res.handle != handle);
    return grave;
}

const EhcaFreedResource *ehca_grave_of_number(const EhcaState *s, EhcaKind kind,
                                              uint32_t number)
{
    const EhcaFreedResource *grave;
    unsigned age = 0;

    do {
        grave = grave_at(s, age++);
    } while (grave && (grave->res.kind != kind || grave->res.number != number));
    return grave;
}

const EhcaFreedResource *ehca_grave_of_key(const EhcaState *s, uint32_t key)
{
    const EhcaFreedResource *grave;
    unsigned age = 0;

    do {
        grave = key ? grave_at(s, age++) : NULL;
    } while (grave && grave->keys[0] != key && grave->keys[1] != key);
    return grave;
}

/* QPs and CQs keep their EQ from being freed, so only these can be left. */
void ehca_check_leaks(EhcaState *s)
{
    static const EhcaKind kinds[] = { EHCA_MR, EHCA_MW };

    for (size_t i = 0; enabled(s) && i < ARRAY_SIZE(kinds); i++) {
        const EhcaResource *res = ehca_find_next(s, kinds[i], NULL);

        if (res && !s->tables[EHCA_EQ].count) {
            ehca_guest_error_about(s, EHCA_RULE_LEAK, res, NULL, "the last EQ "
                                   "is gone, but %s %u is left, of %u in all",
                                   ehca_kind_name(kinds[i]), res->number,
                                   s->tables[kinds[i]].count);
        }
    }
}

/* Set or clear the parts that a page of @ring covers; true if any was set. */
static bool mark_page(const EhcaRing *ring, uint32_t index, bool set)
{
    uint64_t address = ring->pages.address[index];
    void *key = GSIZE_TO_POINTER(address >> EHCA_PAGE_SHIFT);
    unsigned size = MIN(ehca_ring_bytes(ring), EHCA_PAGE_SIZE);
    unsigned parts = (BIT(size / PAGE_PART) - 1) <<
                     (address % EHCA_PAGE_SIZE / PAGE_PART);
    unsigned before = GPOINTER_TO_UINT(g_hash_table_lookup(claims, key));
    unsigned after = set ? before | parts : before & ~parts;

    if (after) {
        g_hash_table_insert(claims, key, GUINT_TO_POINTER(after));
    } else {
        g_hash_table_remove(claims, key);
    }
    return before & parts;
}

void ehca_claim_page(EhcaState *s, const EhcaResource *res,
                     const EhcaRing *ring, uint32_t index)
{
    if (enabled(s) && mark_page(ring, index, true)) {
        ehca_guest_error(s, EHCA_RULE_PAGE_OVERLAP, "page %u of %s %u, at 0x%"
                         PRIx64 ", is in a queue already", index,
                         ehca_kind_name(res->kind), res->number,
                         ring->pages.address[index]);
    }
}

static void ehca_claim_ring(const EhcaRing *ring)
{
    for (uint32_t i = 0; i < ring->pages.count; i++) {
        mark_page(ring, i, true);
    }
}

void ehca_claim_all_pages(EhcaState *s)
{
    static const EhcaKind kinds[] = { EHCA_QP, EHCA_CQ, EHCA_EQ };
    EhcaResource *res;

    for (size_t i = 0; enabled(s) && i < ARRAY_SIZE(kinds); i++) {
        EHCA_FOREACH(res, s, kinds[i]) {
            ehca_claim_ring(ehca_ring_of(res, false));
            ehca_claim_ring(ehca_ring_of(res, true));
        }
    }
}

void ehca_disclaim_pages(EhcaState *s, const EhcaRing *ring)
{
    for (uint32_t i = 0; enabled(s) && i < ring->pages.count; i++) {
        mark_page(ring, i, false);
    }
}

/* Of a WQE's header and the SGEs that it has; never 0, which is "unknown" */
static uint32_t seal(const EhcaRing *ring, uint32_t past_head)
{
    const uint8_t *wqe = ehca_dma_borrow(ehca_ring_address(ring, past_head),
                                         ring->entry_size);
    uint64_t hash = 0;
    uint32_t size;

    if (!wqe) {
        return 1;
    }
    size = sizeof(EhcaWqe) +
           wqe[offsetof(EhcaWqe, sge_count)] * sizeof(EhcaSge);
    size = MIN(size, ring->entry_size);
    /* No multiplication waits for another, as they do in xxhash. */
    for (uint32_t at = 0; at < size; at += 16) {
        hash = rol64(hash, 19) + ldq_he_p(wqe + at) * XXH_PRIME64_1 +
               ldq_be_p(wqe + at + 8) * XXH_PRIME64_2;
    }
    return (uint32_t)(hash ^ hash >> 32) ?: 1;
}

static uint32_t *seal_of(const EhcaWq *wq, uint32_t past_head)
{
    return &wq->hashes[ehca_ring_slot(&wq->ring, past_head)];
}

void ehca_hash_wqes(EhcaState *s, EhcaWq *wq, uint32_t count)
{
    if (!enabled(s)) {
        return;
    }
    wq->hashes = wq->hashes ?: g_new0(uint32_t, wq->ring.slots);
    for (uint32_t i = 0; i < count; i++) {
        *seal_of(wq, wq->posted + i) =
            i * wq->ring.entry_size < MAX_SEALED_BYTES ?
            seal(&wq->ring, wq->posted + i) : 0;
    }
}

/* In ERR a later driver takes its requests back without telling. */
void ehca_check_wqe_hash(EhcaQp *qp, EhcaWq *wq, uint32_t past_head)
{
    uint32_t *sealed = wq->hashes ? seal_of(wq, past_head) : NULL;

    if (sealed && *sealed && qp->ib.attr.state != IB_QP_ERR &&
        *sealed != seal(&wq->ring, past_head)) {
        *sealed = 0;
        ehca_guest_error(ehca_of(qp->ib.hca), EHCA_RULE_WQE_CHANGED, "the %s "
                         "WQE in slot %td of QP %u has changed since it was "
                         "rung", wq == &qp->sq ? "send" : "receive",
                         sealed - wq->hashes, qp->res.number);
    }
}

void ehca_forget_wqe_hashes(EhcaWq *wq)
{
    g_clear_pointer(&wq->hashes, g_free);
}
