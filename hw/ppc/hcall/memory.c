/*
 * The eHCA calls about memory regions and windows
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

static bool hcall_require_range(EhcaHcall *call, uint64_t start,
                                uint64_t length, unsigned page_code)
{
    /* hcall_require_access() refuses a code that is too high. */
    uint64_t max = hcall_max_mr_length(
        call->s, MIN(page_code, ehca_generation(call->s)->max_page_code));

    if (length < 1 || length > max) {
        hcall_refuse(call, H_MLENGTH_PARM, EHCA_RULE_ARGUMENT,
                     "the region's length is %" PRIu64
                     ", but must be from 1 to %" PRIu64,
                     length, max);
    } else if (start + (length - 1) < start) {
        hcall_refuse(call, H_MLENGTH_PARM, EHCA_RULE_ARGUMENT,
                     "the region wraps around");
    } else {
        return true;
    }
    return false;
}

static bool hcall_require_access(EhcaHcall *call, uint32_t access)
{
    unsigned code = FIELD_EX32(access, ACCESS, PAGE_CODE);

    if (code > ehca_generation(call->s)->max_page_code) {
        hcall_refuse(call, H_MEM_ACCESS_PARM, EHCA_RULE_ARGUMENT,
                     "page size code %u is not supported", code);
    } else if (access & (EHCA_ACCESS_REMOTE_WRITE | EHCA_ACCESS_REMOTE_ATOMIC)
               && !(access & EHCA_ACCESS_LOCAL_WRITE)) {
        hcall_refuse(call, H_MEM_ACCESS_PARM, EHCA_RULE_ARGUMENT,
                     "remote writes and atomics need local write access");
    } else {
        return true;
    }
    return false;
}

static int64_t hcall_return_keys(EhcaHcall *call, const EhcaMr *mr)
{
    call->out[6] = mr->lkey;
    call->out[7] = mr->rkey;
    return H_SUCCESS;
}

/*
 * H_ALLOC_RESOURCE, type 5
 * Driver: hipz_h_alloc_resource_mr, from ehca_reg_mr
 * In:  r6 start; r7 length; r8 access word, in the upper half; r9 PD
 * Out: r4 handle; r6 L_Key; r7 R_Key
 * H_MLENGTH_PARM:    the region is empty, is longer than max-pages of its
 *                    pages, or wraps around
 * H_MEM_ACCESS_PARM: no such page size; remote write without local write
 */
int64_t h_alloc_mr(EhcaHcall *call)
{
    uint64_t start = call->in[6], length = call->in[7];
    uint32_t access = call->in[8] >> 32;
    uint8_t code = FIELD_EX32(access, ACCESS, PAGE_CODE);
    const EhcaMr *mr;
    EhcaMrAttr attr;

    if (!hcall_require_range(call, start, length, code) ||
        !hcall_require_access(call, access) ||
        !hcall_require_room(call, EHCA_MR)) {
        return call->status;
    }
    attr = (EhcaMrAttr) { start, length, access, call->in[9] };
    mr = ehca_mr_new(call->s, NULL, &attr);
    if (!hcall_commit(call, &mr->res)) {
        return call->status;
    }
    call->out[4] = mr->res.handle;
    return hcall_return_keys(call, mr);
}

/*
 * H_REGISTER_SMR
 * Driver: hipz_h_register_smr, from ehca_reg_smr and ehca_reg_maxmr
 * In:  r5 parent's handle; r6 start; r7 access word, in the upper half; r8 PD
 * Out: r4 handle; r6 L_Key; r7 R_Key
 * H_RH_PARM:  no such region
 * H_R_STATE:  the parent's pages are not all registered
 * H_MEM_PARM: the start is at another offset in its page than the parent's
 * The other statuses are those of h_alloc_mr().
 *
 * The new region may have rights that the parent does not have.
 */
int64_t h_register_smr(EhcaHcall *call)
{
    const EhcaMr *parent = hcall_require_handle(call, 5, EHCA_MR, H_RH_PARM);
    uint64_t start = call->in[6];
    uint32_t access = call->in[7] >> 32;
    const EhcaPageList *page_list;
    const EhcaMr *mr;
    EhcaMrAttr attr;

    if (!parent) {
        return call->status;
    }
    page_list = ehca_mr_pages(call->s, parent);
    if (!parent->length || !ehca_pages_registered(&page_list->pages)) {
        return hcall_refuse(call, H_R_STATE, EHCA_RULE_ORDER,
                            "the pages of MR %u are not all registered",
                            parent->res.number);
    }
    if (extract64(start ^ parent->start, 0,
                  EHCA_PAGE_CODE_SHIFT(page_list->page_code))) {
        return hcall_refuse(call, H_MEM_PARM, EHCA_RULE_ADDRESS, "0x%" PRIx64
                            " is at another page offset than 0x%" PRIx64,
                            start, parent->start);
    }
    if (!hcall_require_range(call, start, parent->length,
                             page_list->page_code) ||
        !hcall_require_access(call, access) ||
        !hcall_require_room(call, EHCA_MR)) {
        return call->status;
    }
    attr = (EhcaMrAttr) { start, parent->length, access, call->in[8] };
    mr = ehca_mr_new(call->s, parent, &attr);
    if (!hcall_commit(call, &mr->res)) {
        return call->status;
    }
    call->out[4] = mr->res.handle;
    return hcall_return_keys(call, mr);
}

/*
 * H_REREGISTER_PMR
 * Driver: hipz_h_reregister_pmr, from ehca_rereg_mr_rereg1 and
 *         ehca_unmap_one_fmr
 * In:  r5 handle; r6 start; r7 length, 0 to unmap an FMR; r8 access word and
 *      PD; r9 address of the page list, also for a single page
 * Out: r5 start; r6 L_Key; r7 R_Key
 * H_RH_PARM:      no such region
 * H_MR_CONDITION: the region is shared or has a window bound to it;
 *                 ehca_rereg_mr then frees it and allocates another
 * H_MLENGTH_PARM: more pages than at its allocation, or than one list holds
 * The other statuses are those of h_alloc_mr() and H_REGISTER_RPAGES.
 */
int64_t h_reregister_pmr(EhcaHcall *call)
{
    EhcaState *s = call->s;
    const EhcaMr *mr = hcall_require_handle(call, 5, EHCA_MR, H_RH_PARM);
    uint64_t start = call->in[6], length = call->in[7];
    uint32_t access = call->in[8] >> 32;
    uint8_t code = FIELD_EX32(access, ACCESS, PAGE_CODE);
    uint64_t list[HCALL_MAX_LIST], count;
    EhcaUsage pages = ehca_page_usage(s);
    const EhcaPageList *page_list;
    EhcaMrAttr attr;

    if (!mr || (length && !hcall_require_range(call, start, length, code)) ||
        !hcall_require_access(call, access)) {
        return call->status;
    }
    page_list = ehca_mr_pages(s, mr);
    if (page_list->res.users > 1 || mr->res.users) {
        return H_MR_CONDITION;
    }
    count = ehca_pages_spanned(start, length, code);
    if (count > MIN(mr->capacity, HCALL_MAX_LIST)) {
        return hcall_refuse(call, H_MLENGTH_PARM, EHCA_RULE_ARGUMENT,
                            "the new range spans %" PRIu64
                            " pages, but MR %u takes at most %zu",
                            count, mr->res.number,
                            MIN(mr->capacity, HCALL_MAX_LIST));
    }
    if (count && !hcall_read_page_list(call, call->in[9], count, code, list)) {
        return call->status;
    }
    if (pages.used - page_list->pages.count + count > pages.limit) {
        return hcall_refuse(
            call, H_NOT_ENOUGH_RESOURCES, EHCA_RULE_LIMIT,
            "the pages would exceed max-pages, which is %" PRIu64, pages.limit);
    }
    attr = (EhcaMrAttr) { start, length, access, call->in[8] };
    ehca_mr_reregister(s, mr, &attr, list, count);
    call->out[5] = start;
    return hcall_return_keys(call, mr);
}

/*
 * H_QUERY_MR
 * Driver: hipz_h_query_mr, from ehca_query_mr
 * In:  r5 handle
 * Out: r4 length; r5 start; r6 and r7 the same for remote access; r8 access
 *      word and PD; r9 L_Key and R_Key
 * H_RH_PARM: no such region
 */
int64_t h_query_mr(EhcaHcall *call)
{
    const EhcaMr *mr = hcall_require_handle(call, 5, EHCA_MR, H_RH_PARM);

    if (!mr) {
        return call->status;
    }
    call->out[4] = call->out[6] = mr->length;
    call->out[5] = call->out[7] = mr->start;
    call->out[8] = deposit64(mr->pd, 32, 32, mr->access);
    call->out[9] = deposit64(mr->rkey, 32, 32, mr->lkey);
    return H_SUCCESS;
}

/*
 * H_ALLOC_RESOURCE, type 6
 * Driver: hipz_h_alloc_resource_mw, from ehca_alloc_mw
 * In:  r6 PD
 * Out: r4 handle; r7 R_Key
 */
int64_t h_alloc_mw(EhcaHcall *call)
{
    const EhcaMw *mw;

    if (!hcall_require_room(call, EHCA_MW)) {
        return call->status;
    }
    mw = ehca_mw_new(call->s, call->in[6]);
    if (!hcall_commit(call, &mw->res)) {
        return call->status;
    }
    call->out[4] = mw->res.handle;
    call->out[7] = mw->rkey;
    return H_SUCCESS;
}

/*
 * H_QUERY_MW
 * Driver: hipz_h_query_mw, which has no caller
 * In:  r5 handle
 * Out: r7 R_Key; r8 PD
 * H_RH_PARM: no such window
 */
int64_t h_query_mw(EhcaHcall *call)
{
    const EhcaMw *mw = hcall_require_handle(call, 5, EHCA_MW, H_RH_PARM);

    if (!mw) {
        return call->status;
    }
    call->out[7] = mw->rkey;
    call->out[8] = mw->pd;
    return H_SUCCESS;
}
