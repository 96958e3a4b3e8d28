/*
 * eHCA qtests: counts, limits and handles, for every kind of resource
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

/* Allocate one resource, without its pages, and store its handle. */
typedef int Allocate(Fixture *f, uint64_t *handle);

static int call_alloc(Fixture *f, uint64_t *handle, int status)
{
    *handle = HCA_OUT(f->fw, 4);
    return status;
}

static int alloc_eq(Fixture *f, uint64_t *handle)
{
    return call_alloc(f, handle,
                      hca_call(f->fw, H_ALLOC_RESOURCE, HCA_ALLOC_EQ, 1));
}

static int alloc_cq(Fixture *f, uint64_t *handle)
{
    return call_alloc(f, handle, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_CQ,
                                          f->hca->eq.handle, 0, 1));
}

static int alloc_qp(Fixture *f, uint64_t *handle)
{
    HcaQpAttr attr = { HCA_UD, &hca_port(f->hca, 1)->cq };
    HcaQpRequest req = hca_qp_request(f->hca, &attr);
    HcaQpGrant grant;
    int status = hca_h_alloc_qp(f->fw, &req, &grant);

    /* libehca indexes a table by QP number, and QPs 0 and 1 are special. */
    g_assert_true(status || (grant.qpn >= 2 && grant.qpn <= 0xffff));
    return call_alloc(f, handle, status);
}

static int alloc_mr(Fixture *f, uint64_t *handle)
{
    return call_alloc(f, handle,
                      hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_MR, 0, 1));
}

static int alloc_mw(Fixture *f, uint64_t *handle)
{
    return call_alloc(f, handle, hca_call(f->fw, H_ALLOC_RESOURCE, HCA_RES_MW));
}

#define KIND(name) \
    { #name, alloc_##name, offsetof(HcaInfo, cur_##name), \
      offsetof(HcaInfo, max_##name) }

static const struct Kind {
    const char *name;
    Allocate *alloc;
    size_t count, limit;
} kinds[] = { KIND(eq), KIND(cq), KIND(qp), KIND(mr), KIND(mw) };

/* How many resources of @kind exist; H_QUERY_HCA and QMP must agree. */
static uint32_t count_of(Fixture *f, const struct Kind *kind)
{
    HcaInfo info;
    uint32_t count;

    assert_ok(hca_h_query_hca(f->fw, &info));
    count = G_STRUCT_MEMBER(uint32_t, &info, kind->count);
    g_assert_cmpint(resource_count(f, kind->name), ==, count);
    return count;
}

static void check_limit(Fixture *f, const struct Kind *kind)
{
    uint32_t limit = G_STRUCT_MEMBER(uint32_t, &f->hca->info, kind->limit);
    uint32_t before = count_of(f, kind);
    g_autofree uint64_t *handles = g_new(uint64_t, limit);
    uint64_t extra;

    for (uint32_t i = before; i < limit; i++) {
        assert_ok(kind->alloc(f, &handles[i]));
    }
    g_assert_cmpuint(count_of(f, kind), ==, limit);
    assert_refused(f, kind->alloc(f, &extra), H_NOT_ENOUGH_RESOURCES);

    assert_ok(hca_h_free(f->fw, handles[before], false));
    g_assert_cmpuint(count_of(f, kind), ==, limit - 1);
    assert_ok(kind->alloc(f, &handles[before]));

    for (uint32_t i = before; i < limit; i++) {
        assert_ok(hca_h_free(f->fw, handles[i], false));
    }
    g_assert_cmpuint(count_of(f, kind), ==, before);
}

EHCA_TEST(resource, default_limits, PORTS_UP)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        check_limit(f, &kinds[i]);
    }
}

EHCA_TEST_WITH(resource, chosen_limits, PORTS_UP,
               "-device ehca,max-eq=3,max-cq=4,max-qp=5,max-mr=6,max-mw=7")
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        g_assert_cmpuint(G_STRUCT_MEMBER(uint32_t, &f->hca->info,
                                         kinds[i].limit), ==, 3 + i);
        check_limit(f, &kinds[i]);
    }
}

EHCA_TEST_WITH(resource, shared_mr_counts, UNOPENED, "-device ehca,max-mr=2")
{
    const HcaMrAttr attr = { 1 };
    HcaMr parent, first, second;

    assert_ok(hca_create_mr(f->hca, &parent, &attr));
    assert_ok(hca_share_mr(f->hca, &first, &parent, 0, 0));
    assert_refused(f, hca_share_mr(f->hca, &second, &parent, 0, 0),
                   H_NOT_ENOUGH_RESOURCES);
}

/* A stale handle must not reach the resource that has taken its place. */
EHCA_TEST(resource, stale_handles, PORTS_UP)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        uint64_t stale, fresh;

        assert_ok(kinds[i].alloc(f, &stale));
        assert_ok(hca_h_free(f->fw, stale, false));
        assert_refused(f, hca_h_free(f->fw, stale, false), H_RH_PARM);

        assert_ok(kinds[i].alloc(f, &fresh));
        assert_refused(f, hca_h_free(f->fw, stale, true), H_RH_PARM);
        assert_refused(f, hca_h_register_pages(f->fw, stale, HCA_PAGES_MAIN,
                                               HCA_4K, new_page(f), 1),
                       H_RH_PARM);
        assert_ok(hca_h_free(f->fw, fresh, false));
    }
}

EHCA_TEST(resource, made_up_handles, OPENED)
{
    const uint64_t handles[] = { 0, 1, UINT64_MAX, f->fw->handle,
                                 f->hca->eq.handle | 0xffff,
                                 f->hca->eq.handle ^ HCA_BIT(0) };

    for (size_t i = 0; i < ARRAY_SIZE(handles); i++) {
        assert_refused(f, hca_h_free(f->fw, handles[i], false), H_RH_PARM);
    }
}

EHCA_TEST(resource, unknown_type, OPENED)
{
    static const uint8_t types[] = { 0, 4, 7, 0xff };

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        assert_refused(f, hca_call(f->fw, H_ALLOC_RESOURCE, types[i], 1, 1, 1),
                       H_RT_PARM);
    }
}

EHCA_TEST(resource, in_use, OPENED)
{
    HcaCq send_cq, recv_cq;
    HcaQp srq, qp;
    const HcaQpAttr srq_attr = { .is_srq = true };
    const HcaQpAttr attr = { HCA_RC, &send_cq, &recv_cq, .srq = &srq };
    uint64_t eq = f->hca->eq.handle;

    assert_ok(hca_create_cq(f->hca, &send_cq, 1));
    assert_ok(hca_create_cq(f->hca, &recv_cq, 1));
    assert_refused(f, hca_h_free(f->fw, eq, false), H_RESOURCE);

    assert_ok(hca_create_qp(f->hca, &srq, &srq_attr));
    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    assert_refused(f, hca_h_free(f->fw, send_cq.handle, false), H_RESOURCE);
    assert_refused(f, hca_h_free(f->fw, recv_cq.handle, true), H_RESOURCE);
    assert_refused(f, hca_h_free(f->fw, srq.handle, false), H_RESOURCE);

    assert_ok(hca_destroy_qp(f->hca, &qp));
    assert_ok(hca_destroy_cq(f->hca, &send_cq));
    assert_ok(hca_destroy_cq(f->hca, &recv_cq));
    assert_refused(f, hca_h_free(f->fw, eq, false), H_RESOURCE);
    assert_ok(hca_destroy_qp(f->hca, &srq));
    assert_ok(hca_close(f->hca));
    assert_no_resources(f);
}
