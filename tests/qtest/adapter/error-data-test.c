/*
 * eHCA qtests: the causes in error data, as docs/specs/ehca.rst has them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "faults.h"

static void assert_cause(Fixture *f, uint64_t handle, uint64_t cause)
{
    HcaErrorData data;

    assert_ok(hca_h_error_data(f->fw, handle, &data));
    g_assert_cmpuint(data.aer, ==, cause);
}

EHCA_TEST(error_data, of_a_request, PORTS_UP)
{
    static const struct {
        const char *status;
        uint8_t cause;
    } causes[] = {
        { "local-length", 3 }, { "local-operation", 4 },
        { "local-protection", 5 }, { "bind-failed", 6 },
        { "remote-invalid", 7 }, { "remote-access", 8 },
        { "remote-operation", 9 }, { "retry-exceeded", 10 },
        { "rnr-exceeded", 11 }, { "bad-response", 12 },
    };
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
        int64_t id = add_fault(f, "cqe=error,status=%s", causes[i].status);

        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, i, 8);
        assert_cause(f, p.a.qp.handle, causes[i].cause);
        end_fault(f, id, 1);
        connect_pair(&p);
    }
}

EHCA_TEST(error_data, of_a_qp, PORTS_UP)
{
    HcaQp srq;
    Pair p;

    open_connection(f, &p, HCA_RC);
    move_to(&p.a, HCA_QPS_ERR);
    assert_cause(f, p.a.qp.handle, 0);
    inject(f, "qp-error", "qp", p.b.qp.qpn);
    assert_cause(f, p.b.qp.handle, 17);

    connect_pair(&p);
    set_field(&p.b, HCA_QP_RESPONDER_READS, 0);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 8);
    assert_cause(f, p.b.qp.handle, 13);

    connect_pair(&p);
    p.b.in.region.rkey++;
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    assert_logged(f, "bad-remote-key");
    assert_cause(f, p.b.qp.handle, 14);

    assert_ok(hca_create_qp(f->hca, &srq, &(HcaQpAttr) { .is_srq = true }));
    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .srq = &srq });
    connect_pair(&p);
    inject(f, "qp-error", "qp", srq.qpn);
    post_op(&p.a, &p.b, HCA_OP_SEND, 1, 8);
    assert_cause(f, p.b.qp.handle, 16);
}

EHCA_TEST(error_data, of_a_cq, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    inject(f, "cq-error", "cq", (uint16_t)p.b.send_cq.handle);
    assert_cause(f, p.b.send_cq.handle, 17);

    for (unsigned i = 0; i <= p.a.send_cq.ring.slots; i++) {
        post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, i, 8);
    }
    assert_logged(f, "ring-overrun");
    inject(f, "cq-error", "cq", (uint16_t)p.a.send_cq.handle);
    machine_migrate(f);
    assert_cause(f, p.a.send_cq.handle, 32);
    assert_cause(f, p.a.qp.handle, 15);
}
