/*
 * Memory regions and windows, and every access through their keys
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"

FIELD(KEY, ROLE, 0, 2)
FIELD(KEY, SERIAL, 2, 14)
FIELD(KEY, NUMBER, 16, 16)

enum { KEY_LOCAL = 1, KEY_REMOTE, KEY_WINDOW };

static const struct {
    const char *name;
    uint32_t right;
    bool remote;
} accesses[] = {
    [IB_ACCESS_LOCAL_READ] = { "local read" },
    [IB_ACCESS_LOCAL_WRITE] = { "local write", EHCA_ACCESS_LOCAL_WRITE },
    [IB_ACCESS_REMOTE_READ] = { "remote read", EHCA_ACCESS_REMOTE_READ, true },
    [IB_ACCESS_REMOTE_WRITE] = { "remote write", EHCA_ACCESS_REMOTE_WRITE,
                                 true },
    [IB_ACCESS_REMOTE_ATOMIC] = { "remote atomic", EHCA_ACCESS_REMOTE_ATOMIC,
                                  true },
};

static uint32_t new_key(EhcaState *s, const EhcaResource *res, unsigned role)
{
    uint32_t key = FIELD_DP32(0, KEY, ROLE, role);

    s->serial++;
    key = FIELD_DP32(key, KEY, SERIAL, s->serial);
    return FIELD_DP32(key, KEY, NUMBER, res->number);
}

/* The range does not wrap. */
uint64_t ehca_pages_spanned(uint64_t start, uint64_t length, uint8_t page_code)
{
    unsigned shift = EHCA_PAGE_CODE_SHIFT(page_code);

    return length ? ((start + length - 1) >> shift) - (start >> shift) + 1 : 0;
}

EhcaMap *ehca_mr_map(const EhcaState *s, const EhcaMr *mr)
{
    return ehca_find(s, EHCA_MAP, mr->map);
}

static void describe(EhcaState *s, EhcaMr *mr, uint64_t start, uint64_t length,
                     uint32_t access, uint32_t pd)
{
    mr->start = start;
    mr->length = length;
    mr->access = FIELD_DP32(access, ACCESS, PAGE_CODE,
                            ehca_mr_map(s, mr)->page_code);
    mr->pd = pd;
    mr->lkey = new_key(s, &mr->res, KEY_LOCAL);
    mr->rkey = FIELD_DP32(mr->lkey, KEY, ROLE, KEY_REMOTE);
}

void ehca_mr_renew(EhcaState *s, EhcaMr *mr, uint64_t start, uint64_t length,
                   uint32_t access, uint32_t pd)
{
    EhcaMap *map = ehca_mr_map(s, mr);

    ehca_pages_release(s, &map->pages);
    map->page_code = FIELD_EX32(access, ACCESS, PAGE_CODE);
    map->pages.needed = ehca_pages_spanned(start, length, map->page_code);
    describe(s, mr, start, length, access, pd);
}

EhcaMr *ehca_mr_new(EhcaState *s, const EhcaMr *parent, uint64_t start,
                    uint64_t length, uint32_t access, uint32_t pd)
{
    EhcaMr *mr = ehca_resource_new(s, EHCA_MR);
    /* There are never more lists than regions, so there is room. */
    EhcaMap *map = parent ? ehca_mr_map(s, parent) :
                            ehca_resource_new(s, EHCA_MAP);

    mr->map = map->res.number;
    ehca_use(s, EHCA_MAP, mr->map);
    if (parent) {
        describe(s, mr, start, length, access, pd);
    } else {
        ehca_mr_renew(s, mr, start, length, access, pd);
    }
    mr->capacity = map->pages.needed;
    return mr;
}

void ehca_mr_release(EhcaState *s, EhcaResource *res)
{
    EhcaMap *map = ehca_mr_map(s, container_of(res, EhcaMr, res));

    /* Only a load that has failed leaves a region without its list. */
    if (map && --map->res.users == 0) {
        ehca_resource_free(s, &map->res);
    }
}

void ehca_map_release(EhcaState *s, EhcaResource *res)
{
    ehca_pages_release(s, &container_of(res, EhcaMap, res)->pages);
}

EhcaMw *ehca_mw_new(EhcaState *s, uint32_t pd)
{
    EhcaMw *mw = ehca_resource_new(s, EHCA_MW);

    mw->pd = pd;
    mw->rkey = new_key(s, &mw->res, KEY_WINDOW);
    return mw;
}

static const EhcaMr *lookup(IbQp *ib, const IbSge *sge, IbAccess access)
{
    EhcaState *s = ehca_of(ib->hca);
    const EhcaMr *mr = ehca_find(s, EHCA_MR, FIELD_EX32(sge->key, KEY, NUMBER));
    uint32_t right = accesses[access].right;
    const char *why;

    if (!mr || sge->key != (accesses[access].remote ? mr->rkey : mr->lkey)) {
        why = "no region has this key";
    } else if (mr->pd != ehca_qp(ib)->pd) {
        why = "the region is in another protection domain";
    } else if ((mr->access & right) != right) {
        why = "the region does not permit it";
    } else if (sge->va < mr->start || sge->length > mr->length ||
               sge->va - mr->start > mr->length - sge->length) {
        why = "it is outside the region";
    } else if (!ehca_pages_complete(&ehca_mr_map(s, mr)->pages)) {
        why = "the region lacks pages";
    } else {
        return mr;
    }
    ehca_guest_error(s, EHCA_RULE_KEY, "%s of %u bytes at 0x%" PRIx64
                     " with key 0x%08x on QP %u: %s", accesses[access].name,
                     sge->length, sge->va, sge->key, ib->number, why);
    return NULL;
}

/* The address of @va; *@length is cut at the end of its page. */
static uint64_t translate(IbQp *ib, const EhcaMr *mr, uint64_t va,
                          uint32_t *length)
{
    const EhcaMap *map = ehca_mr_map(ehca_of(ib->hca), mr);
    unsigned shift = EHCA_PAGE_CODE_SHIFT(map->page_code);
    uint32_t offset = extract64(va, 0, shift);

    *length = MIN(*length, (1u << shift) - offset);
    return map->pages.address[(va >> shift) - (mr->start >> shift)] + offset;
}

bool ehca_key_check(IbQp *ib, const IbSge *sge, IbAccess access)
{
    return lookup(ib, sge, access);
}

bool ehca_key_map(IbQp *ib, const IbSge *sge, IbAccess access,
                  struct iovec *piece)
{
    const EhcaMr *mr = lookup(ib, sge, access);
    uint32_t length = sge->length;
    uint64_t address;

    if (!mr) {
        return false;
    }
    address = translate(ib, mr, sge->va, &length);
    *piece = (struct iovec) { ehca_dma_borrow(address, length), length };
    return piece->iov_base;
}

bool ehca_key_write(IbQp *ib, const IbSge *sge, IbAccess access,
                    const void *data)
{
    const EhcaMr *mr = lookup(ib, sge, access);
    uint32_t done = 0;

    while (mr && done < sge->length) {
        uint32_t length = sge->length - done;
        uint64_t address = translate(ib, mr, sge->va + done, &length);

        if (!ehca_dma_write(address, (const uint8_t *)data + done, length)) {
            return false;
        }
        done += length;
    }
    return mr;
}
