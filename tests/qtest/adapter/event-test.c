/*
 * eHCA qtests: injected events, and error data
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"

typedef struct Code {
    const char *name;
    uint8_t code;
} Code;

/* internal_create_qp() and ehca_create_cq() use tokens of up to 25 bits. */
#define BIG_TOKEN 0x1fffff0

static void assert_eqe(Fixture *f, uint8_t code, uint32_t token)
{
    HcaEvent event = expect_event(f, &f->hca->eq);

    g_assert_false(event.completion);
    g_assert_cmphex(event.code, ==, code);
    g_assert_cmphex(event.token, ==, token);
}

static HcaErrorData expect_error_data(Fixture *f, uint64_t handle, uint8_t type)
{
    HcaErrorData data;

    qtest_memset(f->qts, f->fw->block, 0xff, HCA_PAGE_SIZE);
    assert_ok(hca_h_error_data(f->fw, handle, &data));
    g_assert_cmpuint(data.length, ==, 64);
    g_assert_cmphex(data.resource, ==, handle);
    g_assert_cmpuint(data.type, ==, type);
    return data;
}

EHCA_TEST(event, of_the_adapter, OPENED)
{
    static const Code codes[] = {
        { "mr-table-error", 0x09 },
        { "port-event", 0x0a },
        { "mr-access-error", 0x0b },
        { "eq-error", 0x0c },
        { "key-mismatch", 0x0d },
        { "sampling-complete", 0x10 },
        { "unaffiliated-access-error", 0x11 },
        { "path-migration", 0x12 },
        { "trace-stopped", 0x13 },
        { "first-error-capture", 0x14 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        inject(f, codes[i].name, NULL, 0);
        assert_eqe(f, codes[i].code, 0);
    }
    assert_no_event(f, &f->hca->neq);
}

EHCA_TEST(event, notifications, PORTS_UP)
{
    static const struct {
        const char *name;
        unsigned port;
        uint64_t neqe;
    } events[] = {
        { "port-active", 1, 0xb001800000000000 },
        { "port-active", 2, 0xb002800000000000 },
        { "port-down", 1, 0xb001000000000000 },
        { "port-disrupted", 2, 0xb102800000000000 },
        { "port-changed", 1, 0xb101000000000000 },
        { "adapter-malfunction", 0, 0xb200000000000000 },
        { "adapter-trace-stopped", 0, 0xb300000000000000 },
        { "client-reregister", 2, 0xb402800000000000 },
    };
    Endpoint a, b;

    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        inject(f, events[i].name, events[i].port ? "port" : NULL,
               events[i].port);
        g_assert_cmphex(expect_event(f, &f->hca->neq).raw | HCA_BIT(0), ==,
                        events[i].neqe);
    }
    assert_no_event(f, &f->hca->eq);

    /* Injected events are only reports: the ports are still active. */
    open_pair(f, &a, &b);
    transfer(&a, &b, 1, 8);
}

EHCA_TEST(event, of_a_qp, PORTS_UP)
{
    static const Code codes[] = {
        { "path-migrated", 0x02 },
        { "comm-established", 0x03 },
        { "sq-drained", 0x04 },
    };
    HcaErrorData data;
    Endpoint a;

    f->hca->next_token = BIG_TOKEN;
    open_endpoint(f->hca, &a, 1, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        inject(f, codes[i].name, "qp", a.qp.qpn);
        assert_eqe(f, codes[i].code, a.qp.token);
    }

    /* Early drivers call H_ERROR_DATA after any event, and expect H_R_STATE. */
    assert_status(hca_h_error_data(f->fw, a.qp.handle, &data), H_R_STATE);
    transfer(&a, &a, 1, 8);
}

EHCA_TEST(event, qp_errors, PORTS_UP)
{
    static const Code codes[] = { { "qp-error", 0x05 }, { "qp-error2", 0x06 } };

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        Endpoint a;

        open_endpoint(f->hca, &a, 1, NULL);
        post_recv(&a, 7, 8);
        inject(f, codes[i].name, "qp", a.qp.qpn);
        assert_eqe(f, codes[i].code, a.qp.token);
        g_assert_cmpint(hca_qp_state(f->hca, &a.qp), ==, HCA_QPS_ERR);
        g_assert_cmphex(expect_error_data(f, a.qp.handle, HCA_ERROR_OF_QP).aer,
                        !=, 0);
        assert_no_wc(f, &a.recv_cq);
        close_endpoint(&a);
    }
}

EHCA_TEST(event, completion, OPENED)
{
    HcaEvent event;
    HcaCq cq;

    f->hca->next_token = BIG_TOKEN;
    assert_ok(hca_create_cq(f->hca, &cq, 1));
    inject(f, "completion", "cq", cq.handle & 0xffff);
    event = expect_event(f, &f->hca->eq);
    g_assert_true(event.completion);
    g_assert_cmphex(event.token, ==, BIG_TOKEN);
    g_assert_cmpuint(event.number, ==, cq.handle & 0xffff);
    assert_no_wc(f, &cq);
}

EHCA_TEST(event, cq_errors, PORTS_UP)
{
    static const Code codes[] = { { "cq-error", 0x07 }, { "cq-error2", 0x08 } };

    for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
        g_autoptr(QDict) info = NULL;
        HcaErrorData data;
        HcaCq cq;

        assert_ok(hca_create_cq(f->hca, &cq, 1));
        assert_status(hca_h_error_data(f->fw, cq.handle, &data), H_R_STATE);

        inject(f, codes[i].name, "cq", cq.handle & 0xffff);
        assert_eqe(f, codes[i].code, cq.token);
        expect_error_data(f, cq.handle, HCA_ERROR_OF_CQ);
        info = query_cq(f, &cq);
        g_assert_true(qdict_get_bool(info, "error"));

        assert_status(hca_h_free(f->fw, cq.handle, false), H_R_STATE);
        assert_ok(hca_h_free(f->fw, cq.handle, true));
    }
}

EHCA_TEST(event, failed_cq_takes_nothing, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    inject(f, "cq-error", "cq", a.send_cq.handle & 0xffff);
    post_send(&a, &b, 1, 8);
    assert_no_wc(f, &a.send_cq);
}

EHCA_TEST(event, srq_limit, OPENED)
{
    const HcaQpAttr attr = { .is_srq = true };
    HcaQp srq;

    f->hca->next_token = BIG_TOKEN;
    assert_ok(hca_create_qp(f->hca, &srq, &attr));
    inject(f, "srq-limit", "qp", srq.qpn);
    assert_eqe(f, HCA_EV_SRQ_LIMIT, BIG_TOKEN);
}

EHCA_TEST(event, error_data_refusals, OPENED)
{
    HcaErrorData data;

    assert_refused(f, hca_h_error_data(f->fw, 0, &data), H_RH_PARM);
    assert_refused(f, hca_h_error_data(f->fw, f->hca->eq.handle, &data),
                   H_RH_PARM);
}

#define INJECT(arguments) \
    "{'execute': 'ehca-inject-event', 'arguments': {" arguments "}}"

EHCA_TEST(event, bad_subjects, PORTS_UP)
{
    uint32_t qp1 = hca_port(f->hca, 1)->qp1.qpn;

    assert_qmp_error(f, "'qp'", INJECT("'event': 'qp-error'"));
    assert_qmp_error(f, "'cq'", INJECT("'event': 'cq-error'"));
    assert_qmp_error(f, "'port'", INJECT("'event': 'port-down'"));
    assert_qmp_error(f, "'port'", INJECT("'event': 'eq-error', 'port': 1"));
    assert_qmp_error(f, "'cq'",
                     INJECT("'event': 'qp-error', 'qp': %u, 'cq': 1"), qp1);

    assert_qmp_error(f, "999", INJECT("'event': 'qp-error', 'qp': 999"));
    assert_qmp_error(f, "4294967295",
                     INJECT("'event': 'completion', 'cq': 4294967295"));
    assert_qmp_error(f, "port 0", INJECT("'event': 'port-down', 'port': 0"));
    assert_qmp_error(f, "port 3", INJECT("'event': 'port-down', 'port': 3"));
    assert_qmp_error(f, "shared receive queue",
                     INJECT("'event': 'srq-limit', 'qp': %u"), qp1);
    assert_qmp_error(f, "nobody",
                     INJECT("'event': 'eq-error', 'adapter': 'nobody'"));

    assert_no_event(f, &f->hca->eq);
    assert_no_event(f, &f->hca->neq);
}

EHCA_TEST(event, no_queue_for_it, UNOPENED)
{
    HcaEq eq, neq;

    assert_qmp_error(f, "queue", INJECT("'event': 'eq-error'"));
    assert_qmp_error(f, "queue", INJECT("'event': 'adapter-malfunction'"));

    /* An EQ takes no events until its last page is registered. */
    assert_ok(hca_alloc_eq(f->hca, &eq, false, 1));
    assert_ok(hca_alloc_eq(f->hca, &neq, true, 1));
    assert_qmp_error(f, "queue", INJECT("'event': 'eq-error'"));
    assert_qmp_error(f, "queue", INJECT("'event': 'adapter-malfunction'"));
}
