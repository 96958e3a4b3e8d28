/*
 * Memory regions and windows
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/ehca.h"

/* The range does not wrap. */
uint64_t ehca_pages_spanned(uint64_t start, uint64_t length, uint8_t page_code)
{
    unsigned shift = EHCA_PAGE_CODE_SHIFT(page_code);

    return length ? ((start + length - 1) >> shift) - (start >> shift) + 1 : 0;
}

static void describe(EhcaState *s, EhcaMr *mr, uint64_t start, uint64_t length,
                     uint32_t access, uint32_t pd)
{
    mr->start = start;
    mr->length = length;
    mr->access = FIELD_DP32(access, ACCESS, PAGE_CODE,
                            ehca_mr_page_list(s, mr)->page_code);
    mr->pd = pd;
    mr->lkey = ehca_key_new(s, &mr->res, EHCA_KEY_LOCAL);
    mr->rkey = ehca_key_new(s, &mr->res, EHCA_KEY_REMOTE);
}

void ehca_mr_renew(EhcaState *s, EhcaMr *mr, uint64_t start, uint64_t length,
                   uint32_t access, uint32_t pd)
{
    EhcaPageList *map = ehca_mr_page_list(s, mr);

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
    EhcaPageList *map = parent ? ehca_mr_page_list(s, parent) :
                                 ehca_resource_new(s, EHCA_PAGE_LIST);

    mr->map = map->res.number;
    ehca_use(s, EHCA_PAGE_LIST, mr->map);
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
    EhcaPageList *map = ehca_mr_page_list(s, container_of(res, EhcaMr, res));

    /* Only a load that has failed leaves a region without its list. */
    if (map && --map->res.users == 0) {
        ehca_resource_free(s, &map->res);
    }
}

void ehca_page_list_release(EhcaState *s, EhcaResource *res)
{
    ehca_pages_release(s, &container_of(res, EhcaPageList, res)->pages);
}

EhcaMw *ehca_mw_new(EhcaState *s, uint32_t pd)
{
    EhcaMw *mw = ehca_resource_new(s, EHCA_MW);

    mw->pd = pd;
    mw->rkey = ehca_key_new(s, &mw->res, EHCA_KEY_WINDOW);
    return mw;
}

void ehca_mw_release(EhcaState *s, EhcaResource *res)
{
    ehca_unuse(s, EHCA_MR, container_of(res, EhcaMw, res)->mr);
}
