/*
 * eHCA qtests: trace events, which name what they report
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "endpoint.h"
#include "tracing.h"

#define NAMED(opcode) { opcode, #opcode }

EHCA_TEST(trace, every_hcall, UNOPENED)
{
    static const struct {
        uint64_t opcode;
        const char *name;
    } calls[] = {
        NAMED(H_RESET_EVENTS), NAMED(H_ALLOC_RESOURCE), NAMED(H_FREE_RESOURCE),
        NAMED(H_MODIFY_QP), NAMED(H_QUERY_QP), NAMED(H_REREGISTER_PMR),
        NAMED(H_REGISTER_SMR), NAMED(H_QUERY_MR), NAMED(H_QUERY_MW),
        NAMED(H_QUERY_HCA), NAMED(H_QUERY_PORT), NAMED(H_MODIFY_PORT),
        NAMED(H_DEFINE_AQP1), NAMED(H_DEFINE_AQP0), NAMED(H_ATTACH_MCQP),
        NAMED(H_DETACH_MCQP), NAMED(H_REGISTER_RPAGES),
        NAMED(H_DISABLE_AND_GETC), NAMED(H_ERROR_DATA),
        NAMED(H_QUERY_INT_STATE),
    };

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        g_autofree char *entry = NULL, *mistake = NULL, *result = NULL;
        const char *name = calls[i].name;
        int status;

        /* No call takes 0x77 as its first argument. */
        set_tracing(f, "ehca_*", true);
        status = hca_call(f->fw, calls[i].opcode, 0x77);

        entry = g_strdup_printf("ehca_hcall %s *r5=0x77 *", name);
        mistake = g_strdup_printf("ehca_guest_error *%s: *", name);
        result = g_strdup_printf("ehca_hcall_return %s: %s *", name,
                                 hca_status_name(status));
        assert_trace(f, entry, mistake, result);
    }
}

EHCA_TEST(trace, resources, OPENED)
{
    HcaCq cq;

    set_tracing(f, "ehca_*", true);
    assert_ok(hca_create_cq(f->hca, &cq, 100));
    assert_ok(hca_destroy_cq(f->hca, &cq));
    assert_trace(f, "ehca_allocate *CQ*",
                 "ehca_hcall_return H_ALLOC_RESOURCE: H_SUCCESS *",
                 "ehca_hcall_return H_REGISTER_RPAGES: H_PAGE_REGISTERED *",
                 "ehca_hcall_return H_REGISTER_RPAGES: H_SUCCESS *",
                 "ehca_free *CQ*");
}

EHCA_TEST(trace, datagram, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    set_tracing(f, "ehca_*", true);
    hca_arm_cq(&b.recv_cq, HCA_ARM_NEXT);
    transfer(&a, &b, 0xabc, 100);
    hca_ack_cq_event(&b.recv_cq);
    assert_trace(f, "ehca_cq_register * arm-next *",
                 "ehca_doorbell * receive +1",
                 "ehca_doorbell * send +1",
                 "ehca_send_wqe * id 0xabc send*",
                 "ehca_completion * id 0xabc receive success, 140 bytes",
                 "ehca_event * completion *",
                 "ehca_cq_register * credit *",
                 "ehca_cq_register * event-pending *");
}

EHCA_TEST(trace, errors_and_events, PORTS_UP)
{
    Endpoint a, b;

    open_pair(f, &a, &b);
    set_tracing(f, "ehca_*", true);
    set_tracing(f, "ib_*", true);
    a.out.region.lkey++;
    post_send(&a, &b, 1, 8);
    inject(f, "qp-error2", "qp", b.qp.qpn);
    set_link(f, 1, false);
    assert_trace(f, "ehca_completion * send local-protection*",
                 "ib_qp_state * rts -> sqe",
                 "ib_qp_state * rts -> err",
                 "ehca_event * qp-error2 *",
                 "ehca_event * port-down *");
}
