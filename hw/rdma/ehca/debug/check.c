/*
 * The checker: its reports, and the rules that keep state of their own
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/dma.h"
#include "hw/rdma/ehca/ring.h"
#include "hw/rdma/ehca/table.h"
#include "hw/rdma/ehca/trace.h"
#include "qemu/xxhash.h"
#include "debug.h"

/* Small queues share a page in parts of this size. */
#define PAGE_PART EHCA_SMALL_BYTES(EHCA_SMALL_512)

/* The bytes of WQEs that one doorbell hashes; later WQEs go unchecked. */
#define MAX_HASHED_BYTES (1 * MiB)

static const IbRule rules[EHCA_RULES] = {
    [EHCA_RULE_HANDLE] = { "bad-handle" },
    [EHCA_RULE_ARGUMENT] = { "bad-argument" },
    [EHCA_RULE_ADDRESS] = { "bad-address" },
    [EHCA_RULE_ORDER] = { "not-ready" },
    [EHCA_RULE_LIMIT] = { "limit", true },
    [EHCA_RULE_IN_USE] = { "in-use" },
    [EHCA_RULE_TRANSITION] = { "illegal-transition" },
    [EHCA_RULE_REGISTER] = { "bad-register" },
    [EHCA_RULE_OVERRUN] = { "ring-overrun" },
    [EHCA_RULE_CREDITS] = { "unearned-credits" },
    [EHCA_RULE_WQE] = { "bad-wqe" },
    [EHCA_RULE_KEY] = { "bad-key" },
    [EHCA_RULE_REMOTE_KEY] = { "bad-remote-key", true },
    [EHCA_RULE_STALE_KEY] = { "stale-key" },
    [EHCA_RULE_USE_AFTER_FREE] = { "use-after-free" },
    [EHCA_RULE_WQE_CHANGED] = { "wqe-changed" },
    [EHCA_RULE_PAGE_OVERLAP] = { "page-overlap" },
    [EHCA_RULE_LEAK] = { "leak" },
    [EHCA_RULE_NOT_REARMED] = { "not-rearmed" },
};

/* Ring memory of all adapters: page number -> a bit for each part in use */
static GHashTable *claims;

static bool ehca_check_enabled(const EhcaState *s)
{
    return s->check != EHCA_CHECK_MODE_OFF;
}

/* The stack of the vCPU that is calling the adapter; empty if none is */
void ehca_guest_stack(EhcaState *s, IbStack *stack)
{
    ib_guest_stack(&ehca_ib_debug(s)->modules, ehca_accessing_cpu(), stack);
}

void ehca_guest_error_about(EhcaState *s, EhcaRule rule,
                            const EhcaResource *res, const char *format, ...)
{
    IbReport report = { .rule = &rules[rule] };
    g_autofree char *message = NULL;
    va_list args;

    va_start(args, format);
    report.message = message = g_strdup_vprintf(format, args);
    va_end(args);
    if (res) {
        report.subject = res->number;
        report.allocated = &res->allocated;
    }
    if (res && res->freed) {
        report.freed = &container_of(res, EhcaFreedResource, res)->freed;
    }
    trace_ehca_guest_error(s->index, rules[rule].name, message);
    ib_report(ehca_ib_debug(s), report);
}

static void ehca_note_free(EhcaState *s, const EhcaResource *res)
{
    EhcaFreedResource *freed =
        &s->debug->freed[s->debug->free_count++ % EHCA_FREED_RESOURCES];

    *freed = (EhcaFreedResource) { .res = *res };
    freed->res.freed = true;
    ehca_guest_stack(s, &freed->freed);
    if (res->kind == EHCA_MR) {
        freed->keys[0] = container_of(res, EhcaMr, res)->lkey;
        freed->keys[1] = container_of(res, EhcaMr, res)->rkey;
    } else if (res->kind == EHCA_MW) {
        freed->keys[0] = container_of(res, EhcaMw, res)->rkey;
    }
}

static bool ehca_freed_had(const EhcaFreedResource *freed, EhcaFreedBy by,
                           uint64_t value)
{
    switch (by) {
    case EHCA_BY_HANDLE:
        return freed->res.handle == value;
    case EHCA_BY_KEY:
        return value && (freed->keys[0] == value || freed->keys[1] == value);
    case EHCA_BY_QP_NUMBER:
        return freed->res.kind == EHCA_QP && freed->res.number == value;
    case EHCA_BY_CQ_NUMBER:
        return freed->res.kind == EHCA_CQ && freed->res.number == value;
    }
    g_assert_not_reached();
}

const EhcaResource *ehca_hook_find_freed(EhcaState *s, EhcaFreedBy by,
                                         uint64_t value)
{
    uint64_t count = s->debug->free_count;

    for (unsigned age = 1; age <= MIN(count, EHCA_FREED_RESOURCES); age++) {
        const EhcaFreedResource *freed =
            &s->debug->freed[(count - age) % EHCA_FREED_RESOURCES];

        if (ehca_freed_had(freed, by, value)) {
            return &freed->res;
        }
    }
    return NULL;
}

/*
 * The guest frees its last EQ, which a driver does as it unloads (ehca_remove).
 * QPs and CQs would have kept the EQ from being freed, so only MRs and MWs
 * can be left.
 */
static void ehca_check_leaks(EhcaState *s)
{
    static const EhcaKind kinds[] = { EHCA_MR, EHCA_MW };

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const EhcaResource *res = ehca_find_next(s, kinds[i], NULL);

        if (res) {
            ehca_guest_error_about(s, EHCA_RULE_LEAK, res,
                                   "the last EQ is freed while %s %u is still "
                                   "allocated (%u in all)",
                                   ehca_kind_name(kinds[i]), res->number,
                                   s->tables[kinds[i]].count);
        }
    }
}

/* Claim or release a page of @ring; returns its parts that were claimed. */
static unsigned ehca_claim_page(const EhcaRing *ring, uint32_t index, bool set)
{
    uint64_t address = ring->pages.address[index];
    void *key = GSIZE_TO_POINTER(address >> EHCA_PAGE_SHIFT);
    unsigned size = MIN(ehca_ring_bytes(ring), EHCA_PAGE_SIZE);
    unsigned parts = (BIT(size / PAGE_PART) - 1) <<
                     (address % EHCA_PAGE_SIZE / PAGE_PART);
    unsigned before, after;

    claims = claims ?: g_hash_table_new(NULL, NULL);
    before = GPOINTER_TO_UINT(g_hash_table_lookup(claims, key));
    after = set ? before | parts : before & ~parts;
    if (after) {
        g_hash_table_insert(claims, key, GUINT_TO_POINTER(after));
    } else {
        g_hash_table_remove(claims, key);
    }
    return before & parts;
}

static void ehca_claim_rings(EhcaResource *res, bool set)
{
    unsigned rings = res->kind == EHCA_QP ? 2 :
                     res->kind == EHCA_CQ || res->kind == EHCA_EQ;

    for (unsigned n = 0; n < rings; n++) {
        const EhcaRing *ring = ehca_ring_of(res, n);

        for (uint32_t i = 0; i < ring->pages.count; i++) {
            ehca_claim_page(ring, i, set);
        }
    }
}

void ehca_claim_all_pages(EhcaState *s)
{
    EhcaResource *res;

    for (EhcaKind kind = 0; ehca_check_enabled(s) && kind < EHCA_KINDS;
         kind++) {
        EHCA_FOREACH(res, s, kind) {
            ehca_claim_rings(res, true);
        }
    }
}

void ehca_hook_ring_page(EhcaState *s, const EhcaResource *res,
                         const EhcaRing *ring)
{
    uint32_t index = ring->pages.count - 1;
    unsigned overlap;

    if (!ehca_check_enabled(s)) {
        return;
    }
    overlap = ehca_claim_page(ring, index, true);
    if (overlap) {
        ehca_guest_error(s, EHCA_RULE_PAGE_OVERLAP, "page %u of %s %u, at 0x%"
                         PRIx64 ", is in a queue already", index,
                         ehca_kind_name(res->kind), res->number,
                         ring->pages.address[index]);
    }
}

void ehca_hook_resource(EhcaState *s, EhcaResource *res,
                        EhcaResourceEvent event)
{
    if (!ehca_check_enabled(s) || res->kind == EHCA_PAGE_LIST) {
        return;
    }
    switch (event) {
    case EHCA_RESOURCE_ALLOCATED:
        ehca_guest_stack(s, &res->allocated);
        break;
    case EHCA_RESOURCE_REVOKED:
        ehca_note_free(s, res);
        if (res->kind == EHCA_EQ && s->tables[EHCA_EQ].count == 1) {
            ehca_check_leaks(s);
        }
        break;
    case EHCA_RESOURCE_DESTROYED:
        ehca_claim_rings(res, false);
        if (res->kind == EHCA_QP) {
            g_free(container_of(res, EhcaQp, res)->sq.hashes);
            g_free(container_of(res, EhcaQp, res)->rq.hashes);
        }
        break;
    }
}

/* Hash a WQE's header and its SGEs; never 0, which means "not hashed". */
static uint32_t ehca_wqe_hash(const EhcaRing *ring, uint32_t past_head)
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
    /* Unlike xxhash's, these products are independent, so they pipeline. */
    for (uint32_t at = 0; at < size; at += 16) {
        hash = rol64(hash, 19) + ldq_he_p(wqe + at) * XXH_PRIME64_1 +
               ldq_be_p(wqe + at + 8) * XXH_PRIME64_2;
    }
    return (uint32_t)(hash ^ hash >> 32) ?: 1;
}

static void ehca_hash_wqes(EhcaWq *wq, uint32_t count)
{
    wq->hashes = wq->hashes ?: g_new0(uint32_t, wq->ring.slots);
    for (uint32_t i = 0; i < count; i++) {
        wq->hashes[ehca_ring_slot(&wq->ring, wq->posted + i)] =
            i * wq->ring.entry_size < MAX_HASHED_BYTES ?
            ehca_wqe_hash(&wq->ring, wq->posted + i) : 0;
    }
}

/*
 * In ERR, driver 0029 flushes in software (generate_flush_cqes) and reuses the
 * slots, so skip the check there.
 */
static void ehca_check_wqe_hash(EhcaQp *qp, EhcaWq *wq, uint32_t past_head)
{
    uint32_t slot = ehca_ring_slot(&wq->ring, past_head);

    if (wq->hashes && wq->hashes[slot] && qp->ib.attr.state != IB_QP_ERR &&
        wq->hashes[slot] != ehca_wqe_hash(&wq->ring, past_head)) {
        wq->hashes[slot] = 0;
        ehca_guest_error(
            ehca_of(qp->ib.hca), EHCA_RULE_WQE_CHANGED,
            "the %s WQE in slot %u of QP %u has changed since it was posted",
            wq == &qp->sq ? "send" : "receive", slot, qp->res.number);
    }
}

void ehca_hook_wqe(EhcaQp *qp, EhcaWq *wq, EhcaWqeEvent event, uint32_t n)
{
    switch (event) {
    case EHCA_WQES_POSTED:
        if (ehca_check_enabled(ehca_of(qp->ib.hca))) {
            ehca_hash_wqes(wq, n);
        }
        break;
    case EHCA_WQE_USED:
        ehca_check_wqe_hash(qp, wq, n);
        break;
    case EHCA_WQES_REWRITTEN:
        g_clear_pointer(&wq->hashes, g_free);
        break;
    }
}
