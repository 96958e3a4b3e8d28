/*
 * eHCA qtests: multicast groups
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

#define MLID 0xc001

static const HcaGid mgid = { 0xff12401bffff0000, 0x00000000ffffffff };

static void assert_counts(Fixture *f, unsigned groups, unsigned attachments)
{
    HcaInfo info;

    assert_ok(hca_h_query_hca(f->fw, &info));
    g_assert_cmpuint(info.cur_mcast_groups, ==, groups);
    g_assert_cmpuint(info.cur_mcast_attach, ==, attachments);
    g_assert_cmpint(resource_count(f, "mcast-attach"), ==, attachments);
}

/*
 * ehca_attach_mcast() keeps no list, so the adapter sees repeated attachments
 * and QPs that are freed while attached.
 */
EHCA_TEST(mcast, attach_and_detach, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_ok(hca_h_attach(f->fw, a.qp.handle, MLID, mgid));
    assert_ok(hca_h_attach(f->fw, a.qp.handle, MLID, mgid));
    assert_counts(f, 1, 1);
    assert_ok(hca_h_attach(f->fw, b.qp.handle, MLID, mgid));
    assert_ok(hca_h_attach(f->fw, b.qp.handle, 0xfffe, mgid));
    assert_counts(f, 2, 3);

    assert_ok(hca_h_detach(f->fw, a.qp.handle, MLID, mgid));
    assert_counts(f, 2, 2);
    assert_refused(f, hca_h_detach(f->fw, a.qp.handle, MLID, mgid), H_MCG_PARM);
    close_endpoint(&b);
    assert_counts(f, 0, 0);
}

EHCA_TEST(mcast, refusals, PORTS_UP)
{
    const HcaGid swapped = { mgid.id, mgid.prefix };
    Endpoint a;
    HcaQpAttr attr = { HCA_RC, &a.send_cq };
    uint64_t qp;
    HcaQp rc;

    open_endpoint(f->hca, &a, 1, NULL);
    assert_ok(hca_create_qp(f->hca, &rc, &attr));
    qp = a.qp.handle;

    assert_refused(f, hca_h_attach(f->fw, qp, 0xbfff, mgid), H_MCG_PARM);
    assert_refused(f, hca_h_attach(f->fw, qp, 0xffff, mgid), H_MCG_PARM);
    assert_refused(f, hca_h_attach(f->fw, qp, MLID, swapped), H_MCG_PARM);
    assert_refused(f, hca_call(f->fw, H_ATTACH_MCQP, qp, 0x10000 | MLID,
                               mgid.id, mgid.prefix), H_MCG_PARM);
    assert_refused(f, hca_h_attach(f->fw, rc.handle, MLID, mgid), H_ST_PARM);
    assert_refused(f, hca_h_attach(f->fw, a.send_cq.handle, MLID, mgid),
                   H_RH_PARM);
    assert_refused(f, hca_h_detach(f->fw, 0, MLID, mgid), H_RH_PARM);
}

EHCA_TEST(mcast, limits, PORTS_UP)
{
    const HcaInfo *max = &f->hca->info;
    g_autofree HcaQp *qps = g_new(HcaQp, max->max_qp_per_group + 1);
    HcaQpAttr attr = { HCA_UD, &hca_port(f->hca, 1)->cq };
    uint32_t room = max->max_mcast_attach - max->max_qp_per_group -
                    (max->max_mcast_groups - 1);
    HcaGid gid = mgid;
    uint32_t n;

    for (n = 0; n <= max->max_qp_per_group; n++) {
        assert_ok(hca_create_qp(f->hca, &qps[n], &attr));
    }
    for (n = 0; n < max->max_qp_per_group; n++) {
        assert_ok(hca_h_attach(f->fw, qps[n].handle, MLID, gid));
    }
    assert_refused(f, hca_h_attach(f->fw, qps[n].handle, MLID, gid),
                   H_MCG_FULL);

    for (n = 1, gid.id++; n < max->max_mcast_groups; n++, gid.id++) {
        assert_ok(hca_h_attach(f->fw, qps[0].handle, MLID, gid));
    }
    assert_refused(f, hca_h_attach(f->fw, qps[0].handle, MLID, gid),
                   H_MCG_FULL);

    /* Spread members over the groups, up to the adapter's total limit. */
    for (n = 0; n <= room; n++) {
        uint64_t qp = qps[1 + n / (max->max_mcast_groups - 1)].handle;

        gid.id = mgid.id + 1 + n % (max->max_mcast_groups - 1);
        if (n < room) {
            assert_ok(hca_h_attach(f->fw, qp, MLID, gid));
        } else {
            assert_refused(f, hca_h_attach(f->fw, qp, MLID, gid), H_MCG_FULL);
        }
    }
    assert_counts(f, max->max_mcast_groups, max->max_mcast_attach);
}
