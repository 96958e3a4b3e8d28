/*
 * The eHCA calls that allocate resources, give them pages and free them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"

static bool hcall_require_entries(EhcaHcall *call, uint64_t entries,
                                  uint32_t max)
{
    if (entries < 1 || entries > max) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "the number of entries is %" PRIu64
                     ", but must be from 1 to %u",
                     entries, max);
        return false;
    }
    return true;
}

/*
 * H_ALLOC_RESOURCE, type 3
 * Driver: hipz_h_alloc_resource_eq, from ehca_create_eq
 * In:  r5 bit 0 for a notification queue; r6 entries
 * Out: r4 handle; r7 entries; r8 pages; r9 interrupt source
 * H_PARAMETER: no entries, or too many
 */
static int64_t h_alloc_eq(EhcaHcall *call)
{
    const EhcaEq *eq;

    if (!hcall_require_entries(call, call->in[6], EHCA_MAX_EQ_ENTRIES) ||
        !hcall_require_room(call, EHCA_EQ)) {
        return call->status;
    }
    eq = ehca_eq_new(call->s, FIELD_EX64(call->in[5], ALLOC, NOTIFICATION),
                     call->in[6]);
    if (!eq) {
        return hcall_refuse(call, H_NOT_ENOUGH_RESOURCES, EHCA_RULE_LIMIT,
                            "the machine has no interrupt source left");
    }
    if (!hcall_commit(call, &eq->res)) {
        return call->status;
    }
    call->out[4] = eq->res.handle;
    call->out[7] = eq->ring.slots;
    call->out[8] = eq->ring.pages.needed;
    call->out[9] = eq->irq;
    return H_SUCCESS;
}

/*
 * H_ALLOC_RESOURCE, type 2
 * Driver: hipz_h_alloc_resource_cq, from ehca_create_cq
 * In:  r6 EQ handle; r7 token; r8 entries
 * Out: r4 handle; r7 entries; r8 pages; r9 and r10 register page
 * H_EQ_PARM:   no such EQ, an NEQ, or its pages are not all registered
 * H_PARAMETER: no entries, or too many
 */
static int64_t h_alloc_cq(EhcaHcall *call)
{
    const EhcaEq *eq = hcall_require_eq(call, 6);
    const EhcaCq *cq;

    if (!eq ||
        !hcall_require_entries(call, call->in[8],
                               EHCA_MAX_CQE + EHCA_CQE_RESERVE) ||
        !hcall_require_room(call, EHCA_CQ)) {
        return call->status;
    }
    cq = ehca_cq_new(call->s, eq, call->in[7], call->in[8]);
    if (!hcall_commit(call, &cq->res)) {
        return call->status;
    }
    call->out[4] = cq->res.handle;
    call->out[7] = cq->ring.slots;
    call->out[8] = cq->ring.pages.needed;
    call->out[9] = call->out[10] = ehca_register_page(call->s, &cq->res);
    return H_SUCCESS;
}

static HcallFn *const allocators[UINT8_MAX + 1] = {
    [EHCA_TYPE_QP] = h_alloc_qp,
    [EHCA_TYPE_CQ] = h_alloc_cq,
    [EHCA_TYPE_EQ] = h_alloc_eq,
    [EHCA_TYPE_MR] = h_alloc_mr,
    [EHCA_TYPE_MW] = h_alloc_mw,
};

/*
 * H_ALLOC_RESOURCE
 * In:  r5 type and controls; the rest depends on the type
 * H_RT_PARM:              no such type
 * H_NOT_ENOUGH_RESOURCES: all of that type are in use, or max-memory is reached
 */
int64_t h_alloc_resource(EhcaHcall *call)
{
    unsigned type = FIELD_EX64(call->in[5], ALLOC, TYPE);

    if (!allocators[type]) {
        return hcall_refuse(call, H_RT_PARM, EHCA_RULE_ARGUMENT,
                            "there is no resource type %u", type);
    }
    return allocators[type](call);
}

/*
 * H_FREE_RESOURCE
 * Driver: hipz_h_destroy_eq, _cq and _qp, from ehca_destroy_eq, ehca_destroy_cq
 *         and internal_destroy_qp; hipz_h_free_resource_mr and _mw, from
 *         ehca_dereg_mr and ehca_dealloc_mw
 * In:  r5 handle; r6 1 to free a CQ that has failed
 * H_RH_PARM:  no such resource
 * H_RESOURCE: another resource refers to it
 * H_R_STATE:  a CQ has failed; ehca_destroy_cq then reads its error data,
 *             and frees it with r6 = 1
 */
int64_t h_free_resource(EhcaHcall *call)
{
    const EhcaResource *res = hcall_require_handle(call, 5, EHCA_KINDS,
                                                   H_RH_PARM);

    if (!res) {
        return call->status;
    }
    if (res->users) {
        return hcall_refuse_about(call, H_RESOURCE, EHCA_RULE_IN_USE, res,
                                  "other resources still refer to %s %u",
                                  ehca_kind_name(res->kind), res->number);
    }
    if (res->kind == EHCA_CQ && container_of(res, EhcaCq, res)->error &&
        !call->in[6]) {
        return H_R_STATE;
    }
    ehca_free_resource(call->s, res);
    return H_SUCCESS;
}

/* Requires page size @code in r5, and that @pages still needs @count pages. */
static bool hcall_require_pages(EhcaHcall *call, const EhcaPages *pages,
                                unsigned code, uint64_t count)
{
    if (FIELD_EX64(call->in[5], RPAGES, PAGE_CODE) != code) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "the page size code must be %u", code);
    } else if (ehca_pages_registered(pages)) {
        hcall_refuse(call, H_R_STATE, EHCA_RULE_ORDER,
                     "all %u pages are registered already", pages->needed);
    } else if (count > pages->needed - pages->count) {
        hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                     "%" PRIu64 " pages are given, but only %u are missing",
                     count, pages->needed - pages->count);
    } else {
        return true;
    }
    return false;
}

/* @pages belongs to @res; for a QP, to the queue that r5 names. */
static int64_t hcall_add_pages(EhcaHcall *call, const EhcaResource *res,
                               const EhcaPages *pages, const uint64_t *list,
                               uint32_t count)
{
    bool receive = FIELD_EX64(call->in[5], RPAGES, QUEUE);

    if (!ehca_register_pages(call->s, res, receive, list, count)) {
        return hcall_refuse(
            call, H_NOT_ENOUGH_RESOURCES, EHCA_RULE_LIMIT,
            "the pages would exceed max-pages, which is %" PRIu64,
            ehca_page_usage(call->s).limit);
    }
    return ehca_pages_registered(pages) ? H_SUCCESS : H_PAGE_REGISTERED;
}

static int64_t hcall_register_ring(EhcaHcall *call, const EhcaResource *res,
                                   const EhcaRing *ring)
{
    uint32_t size = MIN(ehca_ring_bytes(ring), EHCA_PAGE_SIZE);
    unsigned count = size == EHCA_PAGE_SIZE;

    if (call->in[8] != count) {
        return hcall_refuse(
            call, H_PARAMETER, EHCA_RULE_ARGUMENT,
            "the page count must be %u for this queue, not %" PRIu64, count,
            call->in[8]);
    }
    if (!hcall_require_pages(call, &ring->pages, 0, 1) ||
        !hcall_require_ram(call, call->in[7], size, H_MEM_PARM)) {
        return call->status;
    }
    return hcall_add_pages(call, res, &ring->pages, &call->in[7], 1);
}

static int64_t hcall_register_qp(EhcaHcall *call, const EhcaQp *qp,
                                 bool receive)
{
    const EhcaRing *ring = receive ? &qp->rq.ring : &qp->sq.ring;
    int64_t status;

    if (!ring->slots) {
        return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "QP %u has "
                            "no %s queue", qp->res.number,
                            receive ? "receive" : "send");
    }
    if (receive && !ehca_pages_registered(&qp->sq.ring.pages)) {
        return hcall_refuse(
            call, H_R_STATE, EHCA_RULE_ORDER,
            "the pages of QP %u's send queue are not all registered",
            qp->res.number);
    }
    status = hcall_register_ring(call, &qp->res, ring);
    return status == H_SUCCESS && !ehca_qp_registered(qp) ? H_PAGE_REGISTERED :
                                                          status;
}

/*
 * Whether @address, given with a count of 1, is that of a list and not of a
 * page.  ehca_reg_mr_rpages passes a page without a list if it is the only one
 * left after the full lists.  But in driver 0029, ehca_reg_mr_section passes a
 * list for each 16M of RAM, even if that is one page.  Inferred: the firmware
 * could tell the two apart.  The model recognises the latter by its region,
 * which has no access rights.
 */
static bool hcall_is_section_list(const EhcaMr *mr, const EhcaPageList *list,
                                  uint64_t address)
{
    bool only_one_left = list->pages.count + 1 == list->pages.needed &&
                         list->pages.count % HCALL_MAX_LIST == 0;

    return list->page_code == EHCA_PAGE_CODE_16M &&
           !(mr->access & EHCA_ACCESS_RIGHTS) &&
           (!only_one_left || !QEMU_IS_ALIGNED(address, 16 * MiB));
}

static int64_t hcall_register_mr(EhcaHcall *call, const EhcaMr *mr)
{
    const EhcaPageList *page_list = ehca_mr_pages(call->s, mr);
    uint64_t list[HCALL_MAX_LIST], count = call->in[8];

    if (count < 1 || count > HCALL_MAX_LIST) {
        return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT,
                            "the page count is %" PRIu64
                            ", but must be from 1 to %zu",
                            count, HCALL_MAX_LIST);
    }
    if (!hcall_require_pages(call, &page_list->pages, page_list->page_code,
                             count)) {
        return call->status;
    }
    list[0] = call->in[7];
    if (count == 1 && !hcall_is_section_list(mr, page_list, call->in[7]) ?
            !hcall_parse_page(call, list, page_list->page_code) :
            !hcall_read_page_list(call, call->in[7], count,
                                  page_list->page_code, list)) {
        return call->status;
    }
    return hcall_add_pages(call, &mr->res, &page_list->pages, list, count);
}

/*
 * H_REGISTER_RPAGES
 * Driver: hipz_h_register_rpage, through a wrapper for each type, from
 *         ehca_create_eq, ehca_create_cq, init_qp_queue and ehca_reg_mr_rpages
 * In:  r5 page size code and queue (1: receive); r6 handle; r7 a page or a
 *      list of them; r8 count, which is 0 for a small queue
 * H_PAGE_REGISTERED:      the resource needs more pages
 * H_RH_PARM:              no such resource, or a window
 * H_PARAMETER:            wrong code, queue or count; a bad list address
 * H_MEM_PARM:             a page is not aligned or not RAM
 * H_R_STATE:              the resource has all its pages, or a receive queue's
 *                         page comes before the send queue is complete
 * H_NOT_ENOUGH_RESOURCES: max-pages is reached
 */
int64_t h_register_rpages(EhcaHcall *call)
{
    const EhcaResource *res = hcall_require_handle(call, 6, EHCA_KINDS,
                                                   H_RH_PARM);
    unsigned queue = FIELD_EX64(call->in[5], RPAGES, QUEUE);

    if (!res) {
        return call->status;
    }
    if (queue > (res->kind == EHCA_QP)) {
        return hcall_refuse(call, H_PARAMETER, EHCA_RULE_ARGUMENT, "%s %u has "
                            "no queue of type %u", ehca_kind_name(res->kind),
                            res->number, queue);
    }
    switch (res->kind) {
    case EHCA_QP:
        return hcall_register_qp(call, container_of(res, EhcaQp, res), queue);
    case EHCA_CQ:
        return hcall_register_ring(call, res,
                                   &container_of(res, EhcaCq, res)->ring);
    case EHCA_EQ:
        return hcall_register_ring(call, res,
                                   &container_of(res, EhcaEq, res)->ring);
    case EHCA_MR:
        return hcall_register_mr(call, container_of(res, EhcaMr, res));
    default:
        return hcall_refuse(call, H_RH_PARM, EHCA_RULE_HANDLE,
                            "a window takes no pages");
    }
}
