/*
 * eHCA qtests: ports and their links
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "qemu/timer.h"
#include "endpoint.h"

#define PHYSICAL_LINK_UP 5
#define CAP_CM_SUPPORTED 0x10000

/* Returns the LID, having checked that the guest and QMP see the same. */
static uint32_t assert_port(Fixture *f, unsigned port, uint32_t state)
{
    static const char *const names[] = { NULL, "down", "init", "armed",
                                         "active" };
    g_autoptr(QDict) adapter = query_adapter(f, 0);
    const QListEntry *entry = qlist_first(qdict_get_qlist(adapter, "ports"));
    const QDict *qmp = qobject_to(QDict, qlist_entry_obj(
                                  port == 1 ? entry : qlist_next(entry)));
    HcaPortInfo info;

    assert_ok(hca_h_query_port(f->fw, port, &info));
    g_assert_cmpuint(info.state, ==, state);
    g_assert_cmpuint(info.logical_state, ==, state);
    g_assert_cmpint(info.physical_state == PHYSICAL_LINK_UP, ==,
                    state != HCA_PORT_DOWN);

    g_assert_cmpint(qdict_get_int(qmp, "port"), ==, port);
    g_assert_cmpstr(qdict_get_str(qmp, "state"), ==, names[state]);
    g_assert_cmpint(qdict_get_bool(qmp, "link"), ==, state != HCA_PORT_DOWN);
    g_assert_cmpint(qdict_get_int(qmp, "lid"), ==, info.lid);
    return info.lid;
}

static void expect_port_event(Fixture *f, unsigned port, bool active)
{
    HcaEvent event = expect_event(f, &f->hca->neq);

    g_assert_cmphex(event.code, ==, HCA_EV_PORT_STATE);
    g_assert_cmpuint(event.port, ==, port);
    g_assert_cmpint(event.flag, ==, active);
}

EHCA_TEST(port, query, PORTS_UP)
{
    for (unsigned port = 1; port <= HCA_MAX_PORTS; port++) {
        HcaPortInfo info;

        /* The driver does not clear the block, so the call must fill it. */
        qtest_memset(f->qts, f->fw->block, 0xee, HCA_PAGE_SIZE);
        assert_ok(hca_h_query_port(f->fw, port, &info));
        g_assert_cmphex(qtest_readq(f->qts, f->fw->block + 0xff0), ==, 0);

        g_assert_cmpuint(info.port, ==, port);
        g_assert_cmpuint(info.lmc, ==, 0);
        g_assert_cmpuint(info.sm_lid, !=, 0);
        g_assert_cmpuint(info.sm_lid, !=, info.lid);
        g_assert_cmpuint(info.mtu, ==, HCA_MTU_4096);
        g_assert_cmpuint(info.vl_cap, ==, 4);   /* 8 VLs */
        g_assert_cmphex(info.max_message, ==, 2 * GiB);
        g_assert_cmpuint(info.num_pkeys, ==, 16);
        g_assert_cmphex(info.pkey[0], ==, 0xffff);
        g_assert_cmphex(info.pkey[1], ==, 0);
        g_assert_cmpuint(info.num_gids, >=, 1);
        g_assert_cmphex(info.gid.prefix, ==, 0xfe80000000000000);
        g_assert_cmphex(info.gid.id, ==, f->hca->info.guid + port);
        g_assert_cmpuint(ctpop32(info.speed), ==, 1);
        g_assert_cmpuint(ctpop32(info.width), ==, 1);
    }
    g_assert_cmpuint(assert_port(f, 1, HCA_PORT_ACTIVE), !=,
                     assert_port(f, 2, HCA_PORT_ACTIVE));
}

EHCA_TEST(port, no_such_port, OPENED)
{
    static const uint64_t ports[] = { 0, 3, 0x101, 0x100000001 };
    HcaCq cq;
    HcaQpAttr attr = { HCA_UD, &cq };
    HcaQp qp;

    assert_ok(hca_create_cq(f->hca, &cq, 1));
    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
        uint64_t n = ports[i];

        assert_refused(f, hca_call(f->fw, H_QUERY_PORT, n, f->fw->block),
                       H_PORT_PARM);
        assert_refused(f, hca_call(f->fw, H_MODIFY_PORT, n, 0), H_PORT_PARM);
        assert_refused(f, hca_call(f->fw, H_DEFINE_AQP0, qp.handle, n),
                       H_PORT_PARM);
        assert_refused(f, hca_call(f->fw, H_DEFINE_AQP1, qp.handle, n),
                       H_PORT_PARM);
    }
    assert_qmp_error(f, "port 0", "{'execute': 'ehca-set-link',"
                     " 'arguments': {'port': 0, 'up': false}}");
}

EHCA_TEST(port, modify, PORTS_UP)
{
    uint32_t caps = hca_port(f->hca, 1)->info.caps;
    HcaPortInfo info;

    /*
     * ehca_modify_port() writes the capabilities back, and H_MODIFY_PORT takes
     * these two bits for HCA_PORT_SHUT_DOWN and HCA_PORT_CLEAR_QKEY_COUNTER.
     */
    g_assert_cmphex(caps & 0xc000, ==, 0);

    /* CAP_CM_SUPPORTED overlaps the InitType field of H_MODIFY_PORT. */
    assert_ok(hca_h_modify_port(f->fw, 1, caps | CAP_CM_SUPPORTED |
                                HCA_PORT_CLEAR_QKEY_COUNTER));
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    g_assert_cmphex(info.caps, ==, caps | CAP_CM_SUPPORTED);
    assert_ok(hca_h_query_port(f->fw, 2, &info));
    g_assert_cmphex(info.caps, ==, caps);

    assert_ok(hca_h_modify_port(f->fw, 1, caps));
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    g_assert_cmphex(info.caps, ==, caps);
    assert_port(f, 1, HCA_PORT_ACTIVE);
}

EHCA_TEST(port, activation, OPENED)
{
    settle(f);
    assert_port(f, 1, HCA_PORT_INIT);
    assert_no_event(f, &f->hca->neq);

    /* Each H_DEFINE_AQP1 causes a port event, even if the link stayed up. */
    for (unsigned round = 0; round < 2; round++) {
        assert_ok(hca_port_define(f->hca, 2));
        g_assert_cmpuint(hca_port(f->hca, 2)->pma_qpn, >, 1);
        settle(f);
        expect_port_event(f, 2, true);
        g_assert_cmpuint(assert_port(f, 2, HCA_PORT_ACTIVE), !=, 0);
        assert_port(f, 1, HCA_PORT_INIT);

        assert_ok(hca_port_undefine(f->hca, 2));
        settle(f);
        assert_port(f, 2, HCA_PORT_INIT);
        assert_no_event(f, &f->hca->neq);
    }
}

/*
 * If the port event came while the driver posts QP1's receives,
 * ehca_recover_sqp() would ring the doorbell for them a second time.
 */
EHCA_TEST(port, activation_waits_for_receives, OPENED)
{
    assert_ok(hca_port_define(f->hca, 1));
    for (unsigned id = 0; id < 30; id++) {
        hca_post_recv(&hca_port(f->hca, 1)->qp1, id, NULL, 0);
        step_clock(f, 50 * SCALE_MS);
    }
    assert_no_event(f, &f->hca->neq);
    settle(f);
    expect_port_event(f, 1, true);
}

EHCA_TEST(port, shut_down, PORTS_UP)
{
    HcaPortInfo info;

    assert_ok(hca_h_modify_port(f->fw, 1, HCA_PORT_SHUT_DOWN));
    settle(f);
    expect_port_event(f, 1, false);
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    g_assert_cmpuint(info.state, ==, HCA_PORT_DOWN);

    assert_ok(hca_port_undefine(f->hca, 1));
    assert_ok(hca_port_up(f->hca, 1));
}

static void assert_special(Fixture *f, const HcaQp *qp, int special, int port)
{
    g_autoptr(QDict) info = query_qp(f, qp);

    g_assert_cmpint(qdict_get_try_int(info, "special", -1), ==, special);
    g_assert_cmpint(qdict_get_int(info, "port"), ==, port);
}

EHCA_TEST(port, define_special_qps, OPENED)
{
    HcaQp qp0, qp1, plain, rc;
    uint32_t pma;
    HcaCq cq;
    HcaQpAttr attr = { HCA_UD, &cq };

    assert_ok(hca_create_cq(f->hca, &cq, 1));
    assert_ok(hca_create_qp(f->hca, &qp0, &attr));
    assert_ok(hca_create_qp(f->hca, &qp1, &attr));
    assert_ok(hca_create_qp(f->hca, &plain, &attr));
    attr.service = HCA_RC;
    assert_ok(hca_create_qp(f->hca, &rc, &attr));

    assert_ok(hca_h_define_aqp0(f->fw, qp0.handle, 2));
    assert_ok(hca_h_define_aqp1(f->fw, qp1.handle, 2, &pma));
    g_assert_cmphex(HCA_OUT(f->fw, 5), !=, pma);
    settle(f);

    assert_refused(f, hca_h_define_aqp0(f->fw, plain.handle, 2), H_ALIAS_EXIST);
    assert_refused(f, hca_h_define_aqp1(f->fw, plain.handle, 2, &pma),
                   H_ALIAS_EXIST);
    assert_refused(f, hca_h_define_aqp1(f->fw, qp1.handle, 1, &pma),
                   H_ALIAS_EXIST);
    assert_refused(f, hca_h_define_aqp0(f->fw, rc.handle, 1), H_ST_PARM);
    assert_refused(f, hca_h_define_aqp1(f->fw, rc.handle, 1, &pma), H_ST_PARM);
    assert_refused(f, hca_h_define_aqp0(f->fw, cq.handle, 1), H_RH_PARM);
    assert_refused(f, hca_h_define_aqp1(f->fw, cq.handle, 1, &pma), H_RH_PARM);

    assert_ok(hca_move_qp(f->hca, &plain, HCA_QPS_ERR, NULL));
    assert_refused(f, hca_h_define_aqp1(f->fw, plain.handle, 1, &pma),
                   H_R_STATE);

    assert_special(f, &qp0, 0, 2);
    assert_special(f, &qp1, 1, 2);
    assert_special(f, &plain, -1, 0);
}

EHCA_TEST(port, link_down_and_up, PORTS_UP)
{
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    set_link(f, 2, false);
    expect_port_event(f, 2, false);
    assert_port(f, 2, HCA_PORT_DOWN);
    assert_port(f, 1, HCA_PORT_ACTIVE);
    set_link(f, 2, false);
    assert_no_event(f, &f->hca->neq);

    /* Datagrams to and from a port that is down are lost, not queued. */
    post_recv(&a, 1, 8);
    post_recv(&b, 2, 8);
    wr = datagram(address_of(&b), 3, NULL);
    assert_dropped(f, &a, &b, &wr);
    wr = datagram(address_of(&a), 4, NULL);
    assert_dropped(f, &b, &a, &wr);

    set_link(f, 2, true);
    expect_port_event(f, 2, true);
    g_assert_cmpuint(assert_port(f, 2, HCA_PORT_ACTIVE), ==,
                     address_of(&b).lid);
    assert_no_wc(f, &a.recv_cq);
    assert_no_wc(f, &b.recv_cq);

    post_send(&a, &b, 5, 8);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);
    post_send(&b, &a, 6, 8);
    expect_wc(&a.recv_cq, 1, HCA_WC_OK);
}

EHCA_TEST_WITH(port, never_active, OPENED, "-device ehca,link=off")
{
    assert_status(hca_port_up(f->hca, 1), HCA_E_TIMEOUT);
    assert_port(f, 1, HCA_PORT_DOWN);
    assert_ok(hca_port_up(f->hca, 2));
}

/*
 * The driver's default when a link is down at load: it defers QP1's
 * modifications but rings for its receives.  On the port event,
 * ehca_recover_sqp() applies the modifications and rings again.
 */
EHCA_TEST_WITH(port, down_at_load, OPENED, "-device ehca,link2=off")
{
    enum { RECEIVES = 4 };
    HcaPort *port1 = hca_port(f->hca, 1), *port2 = hca_port(f->hca, 2);
    Endpoint a;
    HcaQpAttr attr = { HCA_UD, &a.send_cq };
    HcaSend wr;
    HcaSge mad;
    HcaQp qp;

    assert_ok(hca_port_up(f->hca, 1));
    open_endpoint(f->hca, &a, 1, NULL);
    g_assert_true(take_irq(f, f->hca->neq.irq));

    assert_ok(hca_port_define(f->hca, 2));
    mad = hca_sge(&a.in, 0, HCA_GRH_SIZE + 256);
    for (unsigned id = 0; id < RECEIVES; id++) {
        hca_post_recv(&port2->qp1, id, &mad, 1);
    }
    settle(f);
    assert_port(f, 2, HCA_PORT_DOWN);
    assert_no_event(f, &f->hca->neq);

    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    assert_refused(f, hca_start_ud(f->hca, &qp, 2, TEST_QKEY), H_PORT_PARM);
    assert_refused(f, hca_start_ud(f->hca, &port2->qp1, 0, HCA_QP1_QKEY),
                   H_PORT_PARM);

    set_link(f, 2, true);
    g_assert_true(take_irq(f, f->hca->neq.irq));
    assert_ok(hca_handle_port_events(f->hca));
    g_assert_true(port2->active);
    assert_ok(hca_start_ud(f->hca, &port2->qp1, 0, HCA_QP1_QKEY));
    hca_ring_recv(&port2->qp1, RECEIVES);
    assert_ok(hca_start_ud(f->hca, &qp, 2, TEST_QKEY));

    /* MADs flow, and a receive that was rung for twice counts once. */
    mad = hca_sge(&a.out, 0, 256);
    wr = datagram(hca_address(f->hca, 2, 1, HCA_QP1_QKEY), 0, &mad);
    for (; wr.id < RECEIVES; wr.id++) {
        hca_post_send(&port1->qp1, &wr);
        expect_wc(&port2->cq, wr.id, HCA_WC_OK);
        assert_received(&a, 256);
    }
    hca_post_send(&port1->qp1, &wr);
    assert_no_wc(f, &port2->cq);
}
