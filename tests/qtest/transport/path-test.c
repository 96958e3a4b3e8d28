/*
 * eHCA qtests: alternate paths, and migration to them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Load an alternate path on port 1, so that it works with port 2 down. */
static void load_alternate(Endpoint *end, uint16_t lid)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, HCA_QP_ALT_PORT, 1);
    hca_qp_set(&block, HCA_QP_ALT_DLID, lid);
    hca_qp_set(&block, HCA_QP_ALT_TIMEOUT, 10);
    hca_qp_set(&block, HCA_QP_ALT_RETRIES, 1);
    hca_qp_set(&block, HCA_QP_MIGRATION_STATE, HCA_REARM);
    assert_ok(hca_h_modify_qp(&end->hca->fw, end->qp.handle, &block));
}

static void assert_migration(Pair *p, uint32_t of_a, uint32_t of_b)
{
    g_assert_cmpuint(get_field(&p->a, HCA_QP_MIGRATION_STATE), ==, of_a);
    g_assert_cmpuint(get_field(&p->b, HCA_QP_MIGRATION_STATE), ==, of_b);
}

/* A QP is armed once a packet shows that its peer has an alternate path. */
static void open_armed(Fixture *f, Pair *p, HcaService service)
{
    open_connection(f, p, service);
    load_alternate(&p->a, address_of(&p->a).lid);
    run_op(&p->b, &p->a, HCA_OP_SEND, 8);
    assert_migration(p, HCA_REARM, HCA_MIGRATED);

    load_alternate(&p->b, address_of(&p->a).lid);
    run_op(&p->a, &p->b, HCA_OP_SEND, 8);
    run_op(&p->b, &p->a, HCA_OP_SEND, 8);
    assert_migration(p, HCA_ARMED, HCA_ARMED);
    assert_no_event(f, &f->hca->eq);
}

static void assert_both_migrated(Fixture *f, Pair *p)
{
    HcaEvent event;

    g_assert_true(hca_poll_eq(&f->hca->eq, &event));
    g_assert_cmphex(event.code, ==, HCA_EV_PATH_MIGRATED);
    g_assert_cmpuint(event.token, ==, p->a.qp.token);
    expect_qp_event(f, HCA_EV_PATH_MIGRATED, &p->b.qp);

    assert_migration(p, HCA_MIGRATED, HCA_MIGRATED);
    g_assert_cmpuint(get_field(&p->a, HCA_QP_DLID), ==, address_of(&p->a).lid);
    g_assert_cmpuint(get_field(&p->b, HCA_QP_PORT), ==, 1);
    run_op(&p->b, &p->a, HCA_OP_SEND, 10000);
}

EHCA_TEST(path, when_retries_run_out, PORTS_UP)
{
    Pair p;

    open_armed(f, &p, HCA_RC);
    set_link(f, 2, false);
    run_op(&p.a, &p.b, HCA_OP_SEND, 10000);
    assert_counted(f, 1, "timeouts", 1 + p.conn.retries);
    assert_both_migrated(f, &p);
}

EHCA_TEST(path, by_verb, PORTS_UP)
{
    for (HcaService service = HCA_RC; service <= HCA_UC; service++) {
        Pair p;

        open_armed(f, &p, service);
        set_field(&p.a, HCA_QP_MIGRATION_STATE, HCA_MIGRATED);
        run_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 10000);
        assert_both_migrated(f, &p);
        assert_counted(f, 1, "resends", 0);
    }
}

EHCA_TEST(path, not_before_it_is_armed, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    load_alternate(&p.a, address_of(&p.a).lid);
    set_link(f, 2, false);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    expect_local_failure(f, &p, 1, HCA_WC_RETRIES_EXCEEDED);
}

/* The alternate path has its own retry count, and no path follows it. */
EHCA_TEST(path, refused_by_the_peer, PORTS_UP)
{
    Pair p;

    open_armed(f, &p, HCA_RC);
    set_field(&p.b, HCA_QP_ALT_DLID, 0x777);
    set_field(&p.a, HCA_QP_MIGRATION_STATE, HCA_MIGRATED);
    expect_qp_event(f, HCA_EV_PATH_MIGRATED, &p.a.qp);

    /* One event only: one for each packet would let a peer overrun the EQ. */
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 10000);
    expect_wc(&p.a.send_cq, 1, HCA_WC_RETRIES_EXCEEDED);
    expect_qp_event(f, HCA_EV_PATH_MIGRATION, &p.b.qp);
    assert_counted(f, 1, "timeouts", 2);
    assert_migration(&p, HCA_MIGRATED, HCA_ARMED);
    assert_running(&p.b);
    assert_zero(&p.b.in, 0, 8);

    /* After a new alternate path is loaded, a mismatch raises a new event. */
    set_field(&p.b, HCA_QP_ALT_DLID, 0x778);
    connect_end(&p.a, &p.b, p.conn);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 2, 10000);
    expect_qp_event(f, HCA_EV_PATH_MIGRATION, &p.b.qp);
}

/* Packets with no GRH, an unwanted GRH, and a GRH from another GID */
static void send_along_other_paths(Fixture *f, bool arrives)
{
    static const struct {
        bool sent, expected;
        uint64_t gid_error;
    } cases[] = { { false, true }, { true, false }, { true, true, 0x80 } };

    for (int i = 0; i < ARRAY_SIZE(cases); i++) {
        HcaConnection back;
        Pair p;

        create_pair(f, &p, (HcaQpAttr) { HCA_UC });
        p.conn.peer.grh = cases[i].sent;
        connect_end(&p.a, &p.b, p.conn);
        back = towards(&p.b, &p.a, p.conn);
        back.peer.grh = cases[i].expected;
        back.peer.dgid.id ^= cases[i].gid_error;
        assert_ok(hca_connect(f->hca, &p.b.qp, &back));
        start_counting(f);

        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
        expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
        assert_arrived(&p.b.in, arrives ? 8 : 0);
        assert_counted(f, 2, "drops/wrong-peer", !arrives);
    }
}

EHCA_TEST(path, grh_must_match, PORTS_UP)
{
    send_along_other_paths(f, false);
}

EHCA_TEST_WITH(path, any_grh_in_format1, PORTS_UP, "-device ehca,compat=1")
{
    send_along_other_paths(f, true);
}

EHCA_TEST(path, arming_needs_a_path, PORTS_UP)
{
    HcaQpBlock block = { 0 };
    Pair p;

    open_connection(f, &p, HCA_RC);
    hca_qp_set(&block, HCA_QP_MIGRATION_STATE, HCA_REARM);
    assert_refused(f, hca_h_modify_qp(f->fw, p.a.qp.handle, &block),
                   H_ATTR_PARM);
}

/* UD has no alternate path: a migration would move QP1 off its port. */
EHCA_TEST(path, datagrams_have_no_alternate, PORTS_UP)
{
    HcaQpBlock block = { 0 };

    hca_qp_set(&block, HCA_QP_ALT_PORT, 2);
    hca_qp_set(&block, HCA_QP_MIGRATION_STATE, HCA_ARMED);
    assert_refused(f, hca_h_modify_qp(f->fw, hca_port(f->hca, 1)->qp1.handle,
                                      &block), H_ATTR_PARM);
}
