/*
 * eHCA qtests: the states and attributes of queue pairs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

typedef struct Setting {
    HcaQpField field;
    uint32_t value;
} Setting;

/* In INIT, every attribute can still change. */
static void create_in_init(Fixture *f, HcaQp *qp)
{
    HcaQpAttr attr = { HCA_RC, &hca_port(f->hca, 1)->cq };
    HcaQpBlock block = { 0 };

    assert_ok(hca_create_qp(f->hca, qp, &attr));
    hca_qp_set(&block, HCA_QP_PORT, 1);
    assert_ok(hca_move_qp(f->hca, qp, HCA_QPS_INIT, &block));
}

static int set_one(Fixture *f, const HcaQp *qp, Setting setting)
{
    HcaQpBlock block;

    /* The adapter must ignore every field that the mask does not select. */
    memset(&block, 0xee, sizeof(block));
    block.mask = 0;
    hca_qp_set(&block, setting.field, setting.value);
    return hca_h_modify_qp(f->fw, qp->handle, &block);
}

EHCA_TEST(qp_state, transitions, PORTS_UP)
{
    /* path[] leads from RESET through the states; next[i] follows path[i]. */
    static const HcaQpState path[] = { HCA_QPS_RESET, HCA_QPS_INIT, HCA_QPS_RTR,
                                       HCA_QPS_RTS, HCA_QPS_SQD, HCA_QPS_ERR };
    static const HcaQpState next[] = { HCA_QPS_INIT, HCA_QPS_RTR, HCA_QPS_RTS,
                                       HCA_QPS_SQD, HCA_QPS_RTS, HCA_QPS_ERR };
    HcaQpAttr attr = { HCA_UD, &hca_port(f->hca, 1)->cq };
    HcaQp qp;

    assert_ok(hca_create_qp(f->hca, &qp, &attr));
    for (size_t from = 0; from < ARRAY_SIZE(path); from++) {
        for (size_t i = 0; i < ARRAY_SIZE(path); i++) {
            HcaQpState to = path[i];
            bool legal = to == path[from] || to == next[from] ||
                         to == HCA_QPS_RESET || to == HCA_QPS_ERR;
            HcaQpBlock block = { 0 };

            for (size_t step = 0; step <= from; step++) {
                hca_qp_set(&block, HCA_QP_PORT, 1);
                assert_ok(hca_move_qp(f->hca, &qp, path[step], &block));
            }
            hca_qp_set(&block, HCA_QP_PORT, 1);
            if (legal) {
                assert_ok(hca_move_qp(f->hca, &qp, to, &block));
            } else {
                assert_refused(f, hca_move_qp(f->hca, &qp, to, &block),
                               H_R_STATE);
            }
            g_assert_cmpint(hca_qp_state(f->hca, &qp), ==,
                            legal ? to : path[from]);
        }
    }
}

/* Each setting must change its own four bytes of the block, and no others. */
EHCA_TEST(qp_state, attributes, PORTS_UP)
{
    static const Setting settings[] = {
        { HCA_QP_QKEY, 0x80011234 }, { HCA_QP_RECV_PSN, 0xabcdef },
        { HCA_QP_PORT, 2 }, { HCA_QP_ALT_PORT, 1 },
        { HCA_QP_PKEY_INDEX, 15 }, { HCA_QP_ALT_PKEY_INDEX, 14 },
        { HCA_QP_RESPONDER_READS, 1 }, { HCA_QP_INITIATOR_READS, 1 },
        { HCA_QP_DEST_QPN, 0xfedcba }, { HCA_QP_MIN_RNR_TIMER, 31 },
        { HCA_QP_SL, 15 }, { HCA_QP_GRH, 1 }, { HCA_QP_RETRIES, 3 },
        { HCA_QP_TIMEOUT, 31 }, { HCA_QP_MTU, HCA_MTU_512 }, { HCA_QP_RATE, 3 },
        { HCA_QP_DLID, 0xbfff }, { HCA_QP_RNR_RETRIES, 4 },
        { HCA_QP_PATH_BITS, 127 }, { HCA_QP_ALT_SL, 13 }, { HCA_QP_ALT_GRH, 1 },
        { HCA_QP_ALT_RETRIES, 5 }, { HCA_QP_ALT_TIMEOUT, 30 },
        { HCA_QP_ALT_RATE, 11 }, { HCA_QP_ALT_DLID, 0x1234 },
        { HCA_QP_ALT_RNR_RETRIES, 6 }, { HCA_QP_ALT_PATH_BITS, 126 },
        { HCA_QP_TRAFFIC_CLASS, 255 }, { HCA_QP_HOP_LIMIT, 254 },
        { HCA_QP_FLOW_LABEL, 0xfffff }, { HCA_QP_ALT_TRAFFIC_CLASS, 253 },
        { HCA_QP_ALT_HOP_LIMIT, 252 }, { HCA_QP_ALT_FLOW_LABEL, 0xffffe },
        { HCA_QP_MIGRATION_STATE, 2 }, { HCA_QP_SEND_PSN, 0x123456 },
        { HCA_QP_RDMA_CONTROL, 3 },
    };
    HcaQpBlock expected, block;
    HcaQp qp;

    create_in_init(f, &qp);
    assert_ok(hca_h_query_qp(f->fw, qp.handle, &expected));
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        g_test_message("field 0x%x", settings[i].field);
        assert_ok(set_one(f, &qp, settings[i]));
        hca_qp_set(&expected, settings[i].field, settings[i].value);
        assert_ok(hca_h_query_qp(f->fw, qp.handle, &block));
        g_assert_cmpmem(block.bytes, sizeof(block.bytes), expected.bytes,
                        sizeof(block.bytes));
    }
}

EHCA_TEST(qp_state, connect, PORTS_UP)
{
    for (HcaService service = HCA_RC; service <= HCA_UC; service++) {
        HcaQpAttr attr = { service, &hca_port(f->hca, 1)->cq };
        HcaConnection conn = hca_connection(2, hca_address(f->hca, 1, 77, 0));
        HcaQpBlock block;
        HcaGid dgid;
        HcaQp qp;

        conn.send_psn = 0x123456;
        conn.peer.grh = true;
        assert_ok(hca_create_qp(f->hca, &qp, &attr));
        assert_ok(hca_connect(f->hca, &qp, &conn));

        assert_ok(hca_h_query_qp(f->fw, qp.handle, &block));
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_STATE), ==, HCA_QPS_RTS);
        g_assert_cmphex(hca_qp_get(&block, HCA_QP_SEND_PSN), ==, 0x123456);
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_DEST_QPN), ==, 77);
        dgid = hca_qp_get_gid(&block, HCA_QP_DGID);
        g_assert_cmpmem(&dgid, sizeof(dgid), &conn.peer.dgid, sizeof(dgid));

        assert_refused(f, set_one(f, &qp, (Setting) { HCA_QP_DEST_QPN, 78 }),
                       H_ATTR_PARM);
        assert_refused(f, set_one(f, &qp, (Setting) { HCA_QP_SEND_PSN, 0 }),
                       H_ATTR_PARM);

        /* Early drivers never clear the GRH flag, so RESET must. */
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_GRH), ==, 1);
        assert_ok(hca_move_qp(f->hca, &qp, HCA_QPS_RESET, NULL));
        assert_ok(hca_h_query_qp(f->fw, qp.handle, &block));
        g_assert_cmpuint(hca_qp_get(&block, HCA_QP_GRH), ==, 0);
    }
}

EHCA_TEST(qp_state, bad_attributes, PORTS_UP)
{
    static const Setting settings[] = {
        { HCA_QP_STATE, 0 }, { HCA_QP_STATE, 4 }, { HCA_QP_STATE, 0x105 },
        { HCA_QP_PKEY_INDEX, 16 }, { HCA_QP_ALT_PKEY_INDEX, 0x100 },
        { HCA_QP_RESPONDER_READS, 255 }, { HCA_QP_DEST_QPN, 1 << 24 },
        { HCA_QP_MIN_RNR_TIMER, 32 }, { HCA_QP_SL, 16 }, { HCA_QP_RETRIES, 8 },
        { HCA_QP_TIMEOUT, 32 }, { HCA_QP_MTU, 6 },
        { HCA_QP_DLID, 0x10000 }, { HCA_QP_RNR_RETRIES, 8 },
        { HCA_QP_PATH_BITS, 128 }, { HCA_QP_MIGRATION_STATE, 4 },
        { HCA_QP_SEND_WRS, 1000 }, { HCA_QP_RECV_WRS, 1000 },

        /* An RC QP cannot enter RTR without a path MTU. */
        { HCA_QP_STATE, HCA_QPS_RTR },

        /* The GID fields are valid only for a path that has a GRH. */
        { HCA_QP_SGID_INDEX, 0 }, { HCA_QP_DGID, 1 },
    };
    HcaQpBlock before, after;
    HcaQp qp;

    create_in_init(f, &qp);
    assert_ok(hca_h_query_qp(f->fw, qp.handle, &before));
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        g_test_message("field 0x%x", settings[i].field);
        assert_refused(f, set_one(f, &qp, settings[i]), H_ATTR_PARM);
    }
    assert_refused(f, set_one(f, &qp, (Setting) { HCA_QP_PORT, 0 }),
                   H_PORT_PARM);
    assert_refused(f, set_one(f, &qp, (Setting) { HCA_QP_PORT, 3 }),
                   H_PORT_PARM);
    assert_refused(f, set_one(f, &qp, (Setting) { HCA_QP_STATE, HCA_QPS_SQE }),
                   H_R_STATE);

    /* A refused call must not apply its valid fields either. */
    after = before;
    hca_qp_set(&after, HCA_QP_QKEY, 1);
    after.mask |= HCA_BIT(63);
    assert_refused(f, hca_h_modify_qp(f->fw, qp.handle, &after), H_MASK_PARM);
    after.mask &= ~HCA_BIT(63);
    hca_qp_set(&after, HCA_QP_SL, 16);
    assert_refused(f, hca_h_modify_qp(f->fw, qp.handle, &after), H_ATTR_PARM);

    assert_ok(hca_h_query_qp(f->fw, qp.handle, &after));
    g_assert_cmpmem(&after, sizeof(after), &before, sizeof(before));
}

EHCA_TEST(qp_state, not_a_qp, PORTS_UP)
{
    uint64_t cq = hca_port(f->hca, 1)->cq.handle;
    HcaQpBlock block = { 0 };
    HcaNextWqes next;

    assert_refused(f, hca_h_query_qp(f->fw, cq, &block), H_RH_PARM);
    assert_refused(f, hca_h_modify_qp(f->fw, cq, &block), H_RH_PARM);
    assert_refused(f, hca_h_disable_qp(f->fw, HCA_DISABLE_DESTROY, cq, &next),
                   H_RH_PARM);
}

/* internal_modify_qp() sets the GRH flag on every UD QP of an eHCA2. */
EHCA_TEST(qp_state, grh_flag_on_ud, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_ok(set_one(f, &a.qp, (Setting) { HCA_QP_GRH, 1 }));
    post_recv(&b, 1, 8);
    post_send(&a, &b, 2, 8);
    g_assert_false(expect_wc(&b.recv_cq, 1, HCA_WC_OK).flags & HCA_WC_GRH);
}

EHCA_TEST(qp_state, drain, PORTS_UP)
{
    HcaEvent event;
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_SQD, NULL));
    settle(f);
    event = expect_event(f, &f->hca->eq);
    g_assert_cmphex(event.code, ==, HCA_EV_SQ_DRAINED);
    g_assert_cmpuint(event.token, ==, a.qp.token);

    post_send(&a, &b, 1, 8);
    assert_no_wc(f, &a.send_cq);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_RTS, NULL));
    expect_wc(&a.send_cq, 1, HCA_WC_OK);
}

/*
 * The driver flushes the remaining WQEs itself (generate_flush_cqes()), from
 * the addresses that H_DISABLE_AND_GETC returns.
 */
EHCA_TEST(qp_state, flush, PORTS_UP)
{
    HcaNextWqes next;
    Endpoint a, b;

    open_pair(f, &a, &b);
    while (a.qp.rq.next != a.qp.rq.slots - 1) {
        transfer(&b, &a, 0, 8);
    }
    for (unsigned id = 1; id <= 3; id++) {
        post_recv(&a, id, 8);
    }
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_ERR, NULL));
    assert_no_wc(f, &a.recv_cq);
    assert_no_wc(f, &a.send_cq);
    assert_no_event(f, &f->hca->eq);

    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_FLUSH, a.qp.handle, &next));
    g_assert_cmphex(next.send, ==, hca_ring_addr(&a.qp.sq, a.qp.sq.next));
    g_assert_cmphex(next.recv, ==, hca_ring_addr(&a.qp.rq, a.qp.rq.slots - 1));

    /*
     * A doorbell in ERR raises an event, so that the consumer polls and
     * ehca_poll_cq() flushes the new WQE.
     */
    hca_arm_cq(&a.send_cq, HCA_ARM_SOLICITED);
    post_send(&a, &b, 4, 8);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, a.send_cq.token);
    assert_no_wc(f, &a.send_cq);

    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_RESET, NULL));
    assert_ok(hca_start_ud(f->hca, &a.qp, 1, TEST_QKEY));
    transfer(&a, &a, 5, 8);
}

EHCA_TEST(qp_state, flush_sends, PORTS_UP)
{
    HcaErrorData data;
    HcaNextWqes next;
    Endpoint a, b;

    open_pair(f, &a, &b);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_SQD, NULL));
    post_send(&a, &b, 1, 8);
    post_send(&a, &b, 2, 8);
    assert_ok(hca_move_qp(f->hca, &a.qp, HCA_QPS_ERR, NULL));
    assert_no_wc(f, &a.send_cq);
    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_FLUSH, a.qp.handle, &next));
    g_assert_cmphex(next.send, ==, hca_ring_addr(&a.qp.sq, 0));

    /* The QP has no fault, so AER is 0 and print_error_data() is silent. */
    assert_ok(hca_h_error_data(f->fw, a.qp.handle, &data));
    g_assert_cmphex(data.aer, ==, 0);
}

EHCA_TEST(qp_state, disable, PORTS_UP)
{
    static const unsigned unknown[] = { 0, 3, 5, 0x101 };
    HcaNextWqes next;
    Endpoint a, b;
    HcaSend wr;

    open_pair(f, &a, &b);
    for (size_t i = 0; i < ARRAY_SIZE(unknown); i++) {
        assert_refused(f, hca_h_disable_qp(f->fw, unknown[i], b.qp.handle,
                                           &next), H_PARAMETER);
    }
    transfer(&a, &b, 1, 8);

    post_recv(&b, 2, 8);
    assert_ok(hca_h_disable_qp(f->fw, HCA_DISABLE_DESTROY, b.qp.handle, &next));
    wr = datagram(address_of(&b), 3, NULL);
    assert_dropped(f, &a, &b, &wr);
}
