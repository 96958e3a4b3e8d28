/*
 * Memory windows, which the driver allocates but cannot bind
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

static void test_windows(void)
{
    struct ib_mw *mw = KEEP(alloc_window(rig.pd), destroy_mw);
    struct ib_mw *other = KEEP(alloc_window(rig.pd), destroy_mw);
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_mw_bind bind = { .send_flags = IB_SEND_SIGNALED };

    CHECK(mw->rkey != other->rkey && mw->rkey != rig.mr->rkey);
    /* ehca_bind_mw is a stub, so the window grants nothing. */
    EQUAL(ib_bind_mw(e->qp, mw, &bind), -EPERM);
    CHECK(delivers(e));
    EQUAL(remote_read(mw->rkey, e->buffer->dma, 8, 0), IB_WC_REM_ACCESS_ERR);
#ifdef HAVE_ib_mw_type
    REFUSED(ib_alloc_mw(rig.pd, IB_MW_TYPE_2), -EINVAL);
#endif

    fail_hcall("ALLOC_RESOURCE,type=mw", 1);
    REFUSED(alloc_window(rig.pd), -ENOMEM);
    inject("hcall=FREE_RESOURCE,type=mw,status=H_RESOURCE,nth=1");
    EQUAL(destroy(mw), -EBUSY);
    EQUAL(destroy(mw), 0);
}

/* This needs a small max-mw. */
static void test_all_windows(void)
{
    struct ib_mw *last = NULL;
    int i;

    for (i = 0; i < rig.attr.max_mw; i++) {
        last = KEEP(alloc_window(rig.pd), destroy_mw);
    }
    REFUSED(alloc_window(rig.pd), -ENOMEM);
    EQUAL(destroy(last), 0);
    KEEP(alloc_window(rig.pd), destroy_mw);
}

static const Test window_tests[] = { TEST(windows), TEST(all_windows), { } };
