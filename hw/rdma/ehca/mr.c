/*
 * Memory regions and windows, and every access through their keys
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "dma.h"
#include "mr.h"
#include "ring.h"
#include "table.h"
#include "trace.h"

FIELD(KEY, SERIAL, 0, 14)
FIELD(KEY, ROLE, 14, 2)
FIELD(KEY, NUMBER, 16, 16)

typedef enum EhcaKeyRole {
    EHCA_KEY_LOCAL = 1,
    EHCA_KEY_REMOTE = 2,
    EHCA_KEY_WINDOW = 3,
} EhcaKeyRole;

/* The part of a window's key that a bind chooses */
#define KEY_OWNED_BY_GUEST 0xff

#define REMOTE_STORES (EHCA_ACCESS_REMOTE_WRITE | EHCA_ACCESS_REMOTE_ATOMIC)

static uint32_t ehca_key_new(EhcaState *s, const EhcaResource *res,
                             EhcaKeyRole role)
{
    uint32_t key = FIELD_DP32(0, KEY, ROLE, role);

    s->serial++;
    key = FIELD_DP32(key, KEY, SERIAL, s->serial);
    return FIELD_DP32(key, KEY, NUMBER, res->number);
}

/* The pages that a range touches.  The range must not wrap around. */
uint64_t ehca_pages_spanned(uint64_t start, uint64_t length, uint8_t page_code)
{
    unsigned shift = EHCA_PAGE_CODE_SHIFT(page_code);

    return length ? ((start + length - 1) >> shift) - (start >> shift) + 1 : 0;
}

const EhcaPageList *ehca_mr_pages(const EhcaState *s, const EhcaMr *mr)
{
    return ehca_mr_page_list(s, mr);
}

static void ehca_mr_describe(EhcaState *s, EhcaMr *mr, const EhcaMrAttr *attr)
{
    mr->start = attr->start;
    mr->length = attr->length;
    mr->access = FIELD_DP32(attr->access, ACCESS, PAGE_CODE,
                            ehca_mr_page_list(s, mr)->page_code);
    mr->pd = attr->pd;
    mr->lkey = ehca_key_new(s, &mr->res, EHCA_KEY_LOCAL);
    mr->rkey = ehca_key_new(s, &mr->res, EHCA_KEY_REMOTE);
    trace_ehca_mr_keys(s->index, mr->res.number, mr->lkey, mr->rkey, mr->start,
                       mr->length, mr->access);
}

/* Empty @list, and size it for a region with @attr. */
static void ehca_page_list_renew(EhcaState *s, EhcaPageList *list,
                                 const EhcaMrAttr *attr)
{
    ehca_pages_release(s, &list->pages);
    list->page_code = FIELD_EX32(attr->access, ACCESS, PAGE_CODE);
    list->pages.needed = ehca_pages_spanned(attr->start, attr->length,
                                            list->page_code);
}

const EhcaMr *ehca_mr_new(EhcaState *s, const EhcaMr *parent,
                          const EhcaMrAttr *attr)
{
    EhcaMr *mr = ehca_table_add(s, EHCA_MR);
    /* There are never more page lists than regions, so there is room. */
    EhcaPageList *list = parent ? ehca_mr_page_list(s, parent) :
                                  ehca_table_add(s, EHCA_PAGE_LIST);

    mr->page_list = list->res.number;
    ehca_use(s, EHCA_PAGE_LIST, mr->page_list);
    if (!parent) {
        ehca_page_list_renew(s, list, attr);
    }
    ehca_mr_describe(s, mr, attr);
    mr->capacity = list->pages.needed;
    return mr;
}

void ehca_mr_reregister(EhcaState *s, const EhcaMr *mr, const EhcaMrAttr *attr,
                        const uint64_t *address, uint32_t count)
{
    EhcaPageList *list = ehca_mr_page_list(s, mr);

    ehca_hook_resource(s, ehca_writable(s, &mr->res), EHCA_RESOURCE_REVOKED);
    ehca_page_list_renew(s, list, attr);
    ehca_mr_describe(s, ehca_writable(s, &mr->res), attr);
    ehca_pages_add(s, &list->pages, address, count);
}

void ehca_mr_release(EhcaState *s, EhcaResource *res)
{
    EhcaPageList *list = ehca_mr_page_list(s, container_of(res, EhcaMr, res));

    /* A region has no page list only after a failed load of saved state. */
    if (list && --list->res.users == 0) {
        ehca_page_list_release(s, &list->res);
        ehca_table_remove(s, &list->res);
    }
}

void ehca_page_list_release(EhcaState *s, EhcaResource *res)
{
    ehca_pages_release(s, &container_of(res, EhcaPageList, res)->pages);
}

const EhcaMw *ehca_mw_new(EhcaState *s, uint32_t pd)
{
    EhcaMw *mw = ehca_table_add(s, EHCA_MW);

    mw->pd = pd;
    mw->rkey = ehca_key_new(s, &mw->res, EHCA_KEY_WINDOW);
    return mw;
}

void ehca_mw_release(EhcaState *s, EhcaResource *res)
{
    ehca_unuse(s, EHCA_MR, container_of(res, EhcaMw, res)->mr);
}

static const struct {
    const char *name;
    uint32_t right;
    bool remote;
} accesses[] = {
    [IB_ACCESS_LOCAL_READ] = { "local read" },
    [IB_ACCESS_LOCAL_WRITE] = { "local write", EHCA_ACCESS_LOCAL_WRITE },
    [IB_ACCESS_RECEIVE] = { "receive", EHCA_ACCESS_LOCAL_WRITE },
    [IB_ACCESS_REMOTE_READ] = { "remote read", EHCA_ACCESS_REMOTE_READ, true },
    [IB_ACCESS_REMOTE_WRITE] = { "remote write", EHCA_ACCESS_REMOTE_WRITE,
                                 true },
    [IB_ACCESS_REMOTE_ATOMIC] = { "remote atomic", EHCA_ACCESS_REMOTE_ATOMIC,
                                  true },
};

static bool ehca_range_contains(uint64_t start, uint64_t size, uint64_t va,
                                uint64_t length)
{
    return va >= start && length <= size && va - start <= size - length;
}

bool ehca_mr_contains(const EhcaMr *mr, uint64_t va, uint64_t length)
{
    return ehca_range_contains(mr->start, mr->length, va, length);
}

/* What a key gives access to: a region, or a window's part of one */
typedef struct EhcaGrant {
    const EhcaMr *mr;
    uint64_t start;
    uint64_t length;
    uint32_t access;
} EhcaGrant;

static inline EhcaGrant ehca_find_grant(const EhcaState *s, uint32_t key,
                                        bool remote)
{
    uint32_t number = FIELD_EX32(key, KEY, NUMBER);
    const EhcaMr *mr = ehca_find(s, EHCA_MR, number);
    const EhcaMw *mw;

    if (mr && key == (remote ? mr->rkey : mr->lkey)) {
        return (EhcaGrant) { mr, mr->start, mr->length, mr->access };
    }
    mw = ehca_find(s, EHCA_MW, number);
    if (mw && remote && key == mw->rkey) {
        return (EhcaGrant) { ehca_find(s, EHCA_MR, mw->mr), mw->start,
                             mw->length, mw->access };
    }
    return (EhcaGrant) { };
}

static inline const char *ehca_grant_error(const EhcaState *s,
                                           const EhcaGrant *grant, uint32_t pd,
                                           uint32_t rights, const IbSge *sge)
{
    return !grant->mr ? "no region or bound window has this key" :
           grant->mr->pd != pd ? "the region is in another protection domain" :
           (grant->access & rights) != rights ?
               "the key does not permit this access" :
           !ehca_range_contains(grant->start, grant->length, sge->va,
                                sge->length) ?
               "the access is outside the key's range" :
           !ehca_pages_registered(&ehca_mr_page_list(s, grant->mr)->pages) ?
               "the region's pages are not all registered" :
           NULL;
}

/*
 * Report a refused access.  A remote one is the peer's mistake, so it counts as
 * bad-remote-key even if the key is stale.
 */
static void ehca_key_report(IbQp *ib, const char *what, const IbSge *sge,
                            bool remote, const char *why)
{
    EhcaState *s = ehca_of(ib->hca);
    const EhcaResource *freed = ehca_find_grant(s, sge->key, remote).mr ? NULL :
                                ehca_hook_find_freed(s, EHCA_BY_KEY, sge->key);

    ehca_guest_error_about(s, remote ? EHCA_RULE_REMOTE_KEY :
                           freed ? EHCA_RULE_STALE_KEY : EHCA_RULE_KEY, freed,
                           "%s of %u bytes at 0x%" PRIx64 " with key 0x%08x on "
                           "QP %u: %s%s", what, sge->length, sge->va, sge->key,
                           ib->number, why, freed ? " any more" : "");
}

/* The region that permits the access; or report the mistake and return NULL. */
static const EhcaMr *ehca_key_require(IbQp *ib, const IbSge *sge,
                                      IbAccess access)
{
    EhcaState *s = ehca_of(ib->hca);
    EhcaQp *qp = ehca_qp(ib);
    /* The buffers of an SRQ are in its own protection domain. */
    uint32_t pd = (access == IB_ACCESS_RECEIVE ? ehca_receive_queue(qp) :
                                                 qp)->pd;
    EhcaGrant grant = ehca_find_grant(s, sge->key, accesses[access].remote);
    const char *why = ehca_grant_error(s, &grant, pd, accesses[access].right,
                                       sge);

    trace_ehca_key_access(s->index, ib->number, accesses[access].name, sge->key,
                          sge->va, sge->length, why ?: "granted");
    if (why) {
        ehca_key_report(ib, accesses[access].name, sge, accesses[access].remote,
                        why);
        return NULL;
    }
    return grant.mr;
}

/* Inferred, since ehca_bind_mw is a stub.  A length of 0 unbinds the window. */
bool ehca_key_bind(IbQp *ib, const IbWorkRequest *req)
{
    EhcaState *s = ehca_of(ib->hca);
    const IbSge *range = &req->sge[0];
    uint32_t pd = ehca_qp(ib)->pd;
    uint32_t needed = req->rights & REMOTE_STORES ?
                      EHCA_ACCESS_BIND | EHCA_ACCESS_LOCAL_WRITE :
                      EHCA_ACCESS_BIND;
    EhcaMw *mw = ehca_find(s, EHCA_MW, FIELD_EX32(req->old_rkey, KEY, NUMBER));
    EhcaGrant grant = ehca_find_grant(s, range->key, false);
    const char *why =
        !mw || mw->rkey != req->old_rkey ? "no window has the old key" :
        mw->pd != pd ? "the window is in another protection domain" :
        (req->rkey ^ mw->rkey) & ~KEY_OWNED_BY_GUEST ?
            "only the low byte of a window's key can change" :
        range->length ? ehca_grant_error(s, &grant, pd, needed, range) : NULL;

    if (why) {
        ehca_key_report(ib, "bind", range, false, why);
        return false;
    }
    ehca_unuse(s, EHCA_MR, mw->mr);
    mw->mr = range->length ? grant.mr->res.number : 0;
    ehca_use(s, EHCA_MR, mw->mr);
    mw->rkey = req->rkey;
    mw->start = range->va;
    mw->length = range->length;
    mw->access = req->rights;
    trace_ehca_mw_bind(s->index, mw->res.number, mw->rkey, mw->mr, mw->start,
                       mw->length, mw->access);
    return true;
}

/* The guest-physical address of @va; *@length is cut at the end of its page. */
static inline uint64_t ehca_mr_translate(IbQp *ib, const EhcaMr *mr,
                                         uint64_t va, uint32_t *length)
{
    const EhcaPageList *list = ehca_mr_page_list(ehca_of(ib->hca), mr);
    unsigned shift = EHCA_PAGE_CODE_SHIFT(list->page_code);
    uint32_t offset = extract64(va, 0, shift);

    *length = MIN(*length, (1u << shift) - offset);
    return list->pages.address[(va >> shift) - (mr->start >> shift)] + offset;
}

/*
 * A full packet is likely to be followed by another.  The host's CPU cannot
 * predict the region's next page, so prefetch it while this packet is routed.
 */
static inline void ehca_mr_prefetch_next(IbQp *ib, const EhcaMr *mr,
                                         const IbSge *sge)
{
    uint32_t length = IB_MAX_PAYLOAD;
    uint64_t next = sge->va + length;

    if (sge->length == length && ehca_mr_contains(mr, next, length)) {
        ehca_dma_prefetch(ehca_mr_translate(ib, mr, next, &length));
    }
}

bool ehca_key_check(IbQp *ib, const IbSge *sge, IbAccess access)
{
    return ehca_key_require(ib, sge, access);
}

bool ehca_key_map(IbQp *ib, const IbSge *sge, IbAccess access,
                  struct iovec *piece)
{
    const EhcaMr *mr = ehca_key_require(ib, sge, access);
    uint32_t length = sge->length;
    uint64_t address;

    if (!mr) {
        return false;
    }
    ehca_mr_prefetch_next(ib, mr, sge);
    address = ehca_mr_translate(ib, mr, sge->va, &length);
    *piece = (struct iovec) { ehca_dma_borrow(address, length), length };
    return piece->iov_base;
}

bool ehca_key_write(IbQp *ib, const IbSge *sge, IbAccess access,
                    const void *data)
{
    const EhcaMr *mr = ehca_key_require(ib, sge, access);
    uint32_t done = 0;

    if (!mr) {
        return false;
    }
    while (done < sge->length) {
        uint32_t length = sge->length - done;
        uint64_t address = ehca_mr_translate(ib, mr, sge->va + done, &length);

        if (!ehca_dma_write(address, (const uint8_t *)data + done, length)) {
            return false;
        }
        done += length;
    }
    ehca_mr_prefetch_next(ib, mr, sge);
    return true;
}
