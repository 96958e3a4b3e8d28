/*
 * eHCA qtests: registering the pages of every kind of resource
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

/* An allocated resource, and the pages that are yet to be registered for it */
typedef struct Unfinished {
    uint64_t handle;
    const HcaPages *pages[2];   /* by queue type */
    union {
        HcaEq eq;
        HcaCq cq;
        HcaQp qp;
        HcaMr mr;
    };
} Unfinished;

typedef enum Kind { EQ, NEQ, CQ, QP, SRQ, QP_ON_SRQ, MR, KIND_COUNT } Kind;

/* Every ring and region gets at least two pages. */
static void allocate(Fixture *f, Kind kind, Unfinished *u)
{
    HcaQpAttr qp = { .send_wrs = 40, .recv_wrs = 70, .is_srq = kind == SRQ };
    const HcaQpAttr srq_attr = { .is_srq = true };
    const HcaMrAttr mr = { 3 * HCA_PAGE_SIZE };
    HcaQp srq;

    g_test_message("kind %d", kind);
    *u = (Unfinished) { 0 };
    switch (kind) {
    case EQ:
    case NEQ:
        assert_ok(hca_alloc_eq(f->hca, &u->eq, kind == NEQ, 1100));
        u->handle = u->eq.handle;
        u->pages[HCA_PAGES_MAIN] = &u->eq.ring.pages;
        break;
    case CQ:
        assert_ok(hca_alloc_cq(f->hca, &u->cq, &f->hca->eq, 150));
        u->handle = u->cq.handle;
        u->pages[HCA_PAGES_MAIN] = &u->cq.ring.pages;
        break;
    case MR:
        assert_ok(hca_alloc_mr(f->hca, &u->mr, &mr));
        u->handle = u->mr.region.handle;
        u->pages[HCA_PAGES_MAIN] = &u->mr.pages;
        break;
    default:
        if (kind == QP_ON_SRQ) {
            assert_ok(hca_create_qp(f->hca, &srq, &srq_attr));
            qp.srq = &srq;
        }
        qp.send_cq = kind == SRQ ? NULL : &hca_port(f->hca, 1)->cq;
        assert_ok(hca_alloc_qp(f->hca, &u->qp, &qp));
        u->handle = u->qp.handle;
        u->pages[HCA_PAGES_MAIN] = &u->qp.sq.pages;
        u->pages[HCA_PAGES_RQ] = &u->qp.rq.pages;
    }
}

static uint32_t pages_in(const Unfinished *u, unsigned queue)
{
    return u->pages[queue] ? u->pages[queue]->count : 0;
}

static uint32_t total_pages(const Unfinished *u)
{
    return pages_in(u, HCA_PAGES_MAIN) + pages_in(u, HCA_PAGES_RQ);
}

/* The queue type of page @n, counting through the SQ and then the RQ. */
static unsigned queue_of(const Unfinished *u, uint32_t n)
{
    return n >= pages_in(u, HCA_PAGES_MAIN) && pages_in(u, HCA_PAGES_RQ);
}

static int register_page(Fixture *f, const Unfinished *u, unsigned queue,
                         uint64_t addr, uint64_t count)
{
    return hca_h_register_pages(f->fw, u->handle, queue, HCA_4K, addr, count);
}

/* Register the pages from @first to before @end, and check each status. */
static void register_pages(Fixture *f, const Unfinished *u, uint32_t first,
                           uint32_t end)
{
    for (uint32_t n = first; n < end; n++) {
        unsigned queue = queue_of(u, n);
        uint32_t index = n - (queue ? pages_in(u, HCA_PAGES_MAIN) : 0);

        assert_status(register_page(f, u, queue,
                                    hca_page(u->pages[queue], index), 1),
                      n + 1 < total_pages(u) ? H_PAGE_REGISTERED : H_SUCCESS);
    }
}

EHCA_TEST(pages, all_and_one_more, PORTS_UP)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        Unfinished u;
        int64_t before;

        allocate(f, kind, &u);
        before = resource_count(f, "pages");
        register_pages(f, &u, 0, total_pages(&u));
        g_assert_cmpint(resource_count(f, "pages"), ==,
                        before + total_pages(&u));
        assert_refused(f, register_page(f, &u, queue_of(&u, total_pages(&u)),
                                        new_page(f), 1), H_R_STATE);
        assert_ok(hca_h_free(f->fw, u.handle, false));
        g_assert_cmpint(resource_count(f, "pages"), ==, before);
    }
}

EHCA_TEST(pages, freed_half_way, PORTS_UP)
{
    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        for (unsigned some = 0; some <= 1; some++) {
            Unfinished u;
            int64_t before;

            allocate(f, kind, &u);
            before = resource_count(f, "pages");
            register_pages(f, &u, 0, some ? total_pages(&u) - 1 : 0);
            assert_ok(hca_h_free(f->fw, u.handle, false));
            g_assert_cmpint(resource_count(f, "pages"), ==, before);
        }
    }
}

/* After each refusal, registration must resume at the same page. */
EHCA_TEST(pages, bad_arguments, PORTS_UP)
{
    uint64_t page = new_page(f), regs = hca_port(f->hca, 1)->cq.regs;

    for (Kind kind = 0; kind < KIND_COUNT; kind++) {
        Unfinished u;
        unsigned q;

        allocate(f, kind, &u);
        register_pages(f, &u, 0, 1);
        q = queue_of(&u, 1);

        assert_refused(f, register_page(f, &u, q, page, 0), H_PARAMETER);
        assert_refused(f, register_page(f, &u, q, page, 513), H_PARAMETER);
        assert_refused(f, register_page(f, &u, q, page, 0x100000001),
                       H_PARAMETER);
        assert_refused(f, register_page(f, &u, q, page, UINT64_MAX),
                       H_PARAMETER);
        assert_refused(f, register_page(f, &u, !q, page, 1),
                       kind == QP ? H_R_STATE : H_PARAMETER);
        assert_refused(f, register_page(f, &u, 2, page, 1), H_PARAMETER);
        assert_refused(f, hca_h_register_pages(f->fw, u.handle, q, HCA_64K, 0,
                                               1), H_PARAMETER);

        assert_refused(f, register_page(f, &u, q, page + 512, 1), H_MEM_PARM);
        assert_refused(f, register_page(f, &u, q, RAM_SIZE, 1), H_MEM_PARM);
        assert_refused(f, register_page(f, &u, q, regs, 1), H_MEM_PARM);
        assert_refused(f, register_page(f, &u, q, -(uint64_t)HCA_PAGE_SIZE, 1),
                       H_MEM_PARM);
        register_pages(f, &u, 1, total_pages(&u));
    }
}

EHCA_TEST(pages, lists, UNOPENED)
{
    const HcaMrAttr attr = { 3 * 64 * KiB, .page_size = HCA_64K };
    const uint64_t bad_pages[] = { RAM_SIZE, HCA_PAGE_SIZE, -64 * KiB };
    uint64_t list = new_page(f), handle;
    HcaMr mr;

    assert_ok(hca_alloc_mr(f->hca, &mr, &attr));
    handle = mr.region.handle;
    assert_refused(f, hca_register_mr_pages(f->hca, &mr, 0, 4), H_PARAMETER);
    assert_refused(f, hca_h_register_pages(f->fw, handle, 0, HCA_64K, list + 8,
                                           2), H_PARAMETER);
    assert_refused(f, hca_h_register_pages(f->fw, handle, 0, HCA_64K, RAM_SIZE,
                                           2), H_PARAMETER);

    /* A list with a bad entry is refused whole, its valid first entry too. */
    for (size_t i = 0; i < ARRAY_SIZE(bad_pages); i++) {
        qtest_writeq(f->qts, list + 8, bad_pages[i]);
        assert_refused(f, hca_h_register_pages(f->fw, handle, 0, HCA_64K, list,
                                               2), H_MEM_PARM);
    }
    assert_ok(hca_register_mr_pages(f->hca, &mr, 0, 3));
}

EHCA_TEST(pages, window_takes_none, UNOPENED)
{
    HcaMw mw;

    assert_ok(hca_h_alloc_mw(f->fw, 0, &mw));
    assert_refused(f, hca_h_register_pages(f->fw, mw.handle, 0, HCA_4K, 0, 1),
                   H_RH_PARM);
}

EHCA_TEST(pages, small_queues, PORTS_UP)
{
    HcaQpAttr attr = { HCA_UD, &hca_port(f->hca, 1)->cq, .send_wrs = 3,
                       .recv_wrs = 7, .small = true };
    uint64_t page = new_page(f);
    Unfinished u;

    assert_ok(hca_alloc_qp(f->hca, &u.qp, &attr));
    u.handle = u.qp.handle;
    assert_refused(f, register_page(f, &u, HCA_PAGES_MAIN, page, 1),
                   H_PARAMETER);
    assert_refused(f, register_page(f, &u, HCA_PAGES_MAIN, page + 256, 0),
                   H_MEM_PARM);
    assert_status(register_page(f, &u, HCA_PAGES_MAIN, RAM_SIZE - 512, 0),
                  H_PAGE_REGISTERED);
    assert_refused(f, register_page(f, &u, HCA_PAGES_RQ, page + 512, 0),
                   H_MEM_PARM);
    assert_ok(register_page(f, &u, HCA_PAGES_RQ, page + 1024, 0));
    assert_refused(f, register_page(f, &u, HCA_PAGES_RQ, page, 0), H_R_STATE);
}

EHCA_TEST_WITH(pages, quota, UNOPENED, "-device ehca,max-pages=10")
{
    const HcaMrAttr nine = { 9 * HCA_PAGE_SIZE }, two = { 2 * HCA_PAGE_SIZE };
    HcaMr big, mr;
    HcaEq eq;

    assert_ok(hca_create_mr(f->hca, &big, &nine));
    assert_refused(f, hca_create_mr(f->hca, &mr, &two), H_NOT_ENOUGH_RESOURCES);
    assert_refused(f, hca_create_eq(f->hca, &eq, false, 1000),
                   H_NOT_ENOUGH_RESOURCES);
    assert_ok(hca_create_eq(f->hca, &eq, false, 1));
    g_assert_cmpint(resource_count(f, "pages"), ==, 10);

    /* Reregistering frees a region's old pages before max-pages is checked. */
    assert_ok(hca_remap_mr(f->hca, &big, &nine));
    assert_ok(hca_destroy_mr(f->hca, &big));
    assert_ok(hca_create_mr(f->hca, &mr, &two));
}

EHCA_TEST(pages, largest_queues, PORTS_UP)
{
    const HcaInfo *max = &f->hca->info;
    HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq };
    HcaQpRequest req = hca_qp_request(f->hca, &attr);
    HcaQpGrant grant;
    uint32_t pages;
    HcaCq cq;

    /* ehca_create_cq() asks for 20 entries more than its consumer does. */
    assert_ok(hca_h_alloc_cq(f->fw, req.eq, 0, max->max_cqe + 20, &cq, &pages));
    g_assert_cmpuint(cq.entries, >=, max->max_cqe + 20);
    assert_refused(f, hca_h_alloc_cq(f->fw, req.eq, 0, max->max_cqe + 21, &cq,
                                     &pages), H_PARAMETER);

    /* internal_create_qp() asks for up to 2 WQEs more than its consumer. */
    req.sq = req.rq = (HcaQueueRequest) { max->max_wqe + 2, max->max_sge };
    assert_ok(hca_h_alloc_qp(f->fw, &req, &grant));
    g_assert_cmpuint(grant.sq.wrs, >, max->max_wqe);
    req.sq.wrs++;
    assert_refused(f, hca_h_alloc_qp(f->fw, &req, &grant), H_PARAMETER);
}

EHCA_TEST(pages, unfinished_cq_is_unusable, OPENED)
{
    static const HcaArm arms[] = { HCA_ARM_NEXT, HCA_ARM_SOLICITED };
    Unfinished u;
    HcaQpAttr attr = { HCA_UD, &u.cq };
    HcaCq whole;
    HcaQp qp;

    allocate(f, CQ, &u);
    register_pages(f, &u, 0, total_pages(&u) - 1);
    assert_refused(f, hca_alloc_qp(f->hca, &qp, &attr), H_SCQ_PARM);
    attr = (HcaQpAttr) { HCA_UD, &whole, &u.cq };
    assert_ok(hca_create_cq(f->hca, &whole, 1));
    assert_refused(f, hca_alloc_qp(f->hca, &qp, &attr), H_RCQ_PARM);

    hca_credit_cq(&u.cq, 0);
    assert_logged(f, "pages are not all registered");
    hca_ack_cq_event(&u.cq);
    assert_logged(f, "pages are not all registered");
    for (size_t i = 0; i < ARRAY_SIZE(arms); i++) {
        hca_arm_cq(&u.cq, arms[i]);
        assert_logged(f, "pages are not all registered");
        g_assert_cmphex(qtest_readq(f->qts, u.cq.regs + arms[i]), ==, 0);
    }

    register_pages(f, &u, total_pages(&u) - 1, total_pages(&u));
    assert_ok(hca_alloc_qp(f->hca, &qp, &attr));
}

EHCA_TEST(pages, unfinished_qp_is_unusable, PORTS_UP)
{
    for (Kind kind = QP; kind <= QP_ON_SRQ; kind++) {
        HcaNextWqes next;
        Unfinished u;

        allocate(f, kind, &u);
        register_pages(f, &u, 0, total_pages(&u) - 1);
        assert_refused(f, hca_move_qp(f->hca, &u.qp, HCA_QPS_INIT, NULL),
                       H_R_STATE);
        assert_refused(f, hca_h_disable_qp(f->fw, HCA_DISABLE_FLUSH, u.handle,
                                           &next),
                       kind == QP_ON_SRQ ? H_PARAMETER : H_R_STATE);
        qtest_writeq(f->qts, u.qp.regs + HCA_REG_SQ_ADD, 1);
        assert_logged(f, "QP");
        qtest_writeq(f->qts, u.qp.regs + HCA_REG_RQ_ADD, 1);
        assert_logged(f, "QP");

        /* internal_create_qp() does this after a failed registration. */
        assert_ok(hca_destroy_qp(f->hca, &u.qp));
    }
}

EHCA_TEST(pages, unfinished_srq_is_unusable, PORTS_UP)
{
    Unfinished u;
    HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq, .srq = &u.qp };
    HcaQp qp;

    allocate(f, SRQ, &u);
    register_pages(f, &u, 0, total_pages(&u) - 1);
    assert_refused(f, hca_alloc_qp(f->hca, &qp, &attr), H_PARAMETER);
}

EHCA_TEST(pages, unfinished_neq_is_not_written, UNOPENED)
{
    HcaEvent event;
    Unfinished u;

    allocate(f, NEQ, &u);
    register_pages(f, &u, 0, total_pages(&u) - 1);
    assert_ok(hca_create_eq(f->hca, &f->hca->eq, false, 1));
    assert_ok(hca_port_define(f->hca, 1));
    settle(f);
    g_assert_false(hca_poll_eq(&u.eq, &event));
}
