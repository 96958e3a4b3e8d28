/*
 * eHCA qtests: a mixed workload in steps, between which much is under way
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qjson.h"
#include "faults.h"
#include "workload.h"

/* More bytes than the adapter moves in one run */
#define LARGE (1100 * KiB)
#define SMALL 5000
#define MLID 0xc001
#define COMPLETIONS 19

static const HcaGid mgid = { 0xff12401bffff0000, 1 };

static void define_ports(Fixture *f, Workload *w)
{
    const HcaMrAttr attr = { 4 * HCA_PAGE_SIZE, HCA_LOCAL_WRITE };

    assert_ok(hca_port_define(f->hca, 1));
    assert_ok(hca_port_define(f->hca, 2));
    assert_ok(hca_alloc_mr(f->hca, &w->half, &attr));
    assert_status(hca_register_mr_pages(f->hca, &w->half, 0, 2),
                  H_PAGE_REGISTERED);
}

static void open_queues(Fixture *f, Workload *w)
{
    Pair *shared = &w->shared;

    assert_ok(hca_wait_port(f->hca, 1, true));
    assert_ok(hca_wait_port(f->hca, 2, true));
    open_endpoint(f->hca, &w->sender, 1, NULL);
    open_endpoint(f->hca, &w->listener, 1, NULL);
    assert_ok(hca_h_attach(f->fw, w->listener.qp.handle, MLID, mgid));
    open_connection(f, &w->large, HCA_RC);
    set_buffers(&w->large.a, LARGE);
    set_buffers(&w->large.b, LARGE);
    open_connection(f, &w->unreliable, HCA_UC);
    w->unreliable.a.out = w->large.a.out;
    assert_ok(hca_create_mr(f->hca, &w->unreliable.b.in,
                            &(HcaMrAttr) { LARGE, HCA_LOCAL_WRITE }));
    open_connection(f, &w->unready, HCA_RC);
    open_connection(f, &w->deaf, HCA_RC);

    assert_ok(hca_create_qp(f->hca, &w->srq, &(HcaQpAttr) { .is_srq = true }));
    create_endpoint(f->hca, &shared->a, 1, (HcaQpAttr) { HCA_RC });
    create_endpoint(f->hca, &shared->b, 2,
                    (HcaQpAttr) { HCA_RC, .srq = &w->srq });
    shared->conn = hca_connection(1, address_of(&shared->b));
    connect_pair(shared);
}

static void arm(Fixture *f, Workload *w)
{
    HcaSge sge = hca_sge(&w->shared.b.in, 0, SMALL);

    w->loss = add_fault(f, "packet=drop,qp=%u,probability=0.02",
                        w->large.a.qp.qpn);
    w->lateness = add_fault(f, "irq=late,type=eq,delay=50ms,count=1");
    hca_arm_cq(&w->listener.recv_cq, HCA_ARM_NEXT);
    hca_arm_cq(&w->unreliable.b.recv_cq, HCA_ARM_NEXT);
    hca_post_recv(&w->srq, 1, &sge, 1);
    hca_post_recv(&w->srq, 2, &sge, 1);
    assert_ok(hca_arm_srq(f->hca, &w->srq, 1));
    post_recv(&w->listener, 3, 200);
    post_recv(&w->listener, 4, 200);
    post_send(&w->sender, &w->listener, 3, 100);
}

/*
 * Post on the later QP first, so that the QPs wait in an order other than that
 * of their numbers.
 */
static void start_waiting(Fixture *f, Workload *w)
{
    set_field(&w->deaf.b, HCA_QP_ENABLE, 0);
    post_op(&w->deaf.a, &w->deaf.b, HCA_OP_RDMA_READ, 5, SMALL);
    post_op(&w->deaf.a, &w->deaf.b, HCA_OP_RDMA_WRITE, 6, SMALL);
    post_op(&w->unready.a, &w->unready.b, HCA_OP_SEND, 7, SMALL);
    post_op(&w->shared.a, &w->shared.b, HCA_OP_SEND, 1, SMALL);
}

static void wait_5us(Fixture *f, Workload *w)
{
    step_clock(f, 5 * SCALE_US);
}

static void start_large(Fixture *f, Workload *w)
{
    post_buffer(&w->unreliable.b, 8, LARGE);
    write_op(&w->large.a, &w->large.b, HCA_OP_RDMA_WRITE, 9, LARGE,
             HCA_WR_SIGNALLED);
    write_op(&w->large.a, &w->large.b, HCA_OP_RDMA_READ, 10, LARGE,
             HCA_WR_SIGNALLED);
    post_op(&w->unreliable.a, &w->unreliable.b, HCA_OP_SEND, 8, LARGE);
    hca_ring_send(&w->large.a.qp, 2);
    assert_no_wc_yet(&w->large.a.send_cq);
}

static void wait_1ns(Fixture *f, Workload *w)
{
    step_clock(f, 1);
}

static void multicast(Fixture *f, Workload *w)
{
    HcaSge sge = hca_sge(&w->sender.out, 0, 200);
    HcaSend wr = datagram(address_of(&w->listener), 4, &sge);

    wr.to.lid = MLID;
    wr.to.qpn = 0xffffff;
    wr.to.grh = true;
    wr.to.dgid = mgid;
    hca_post_send(&w->sender.qp, &wr);
    post_op(&w->shared.a, &w->shared.b, HCA_OP_SEND, 2, SMALL);
    post_op(&w->shared.b, &w->shared.a, HCA_OP_FETCH_ADD, 11, 8);
}

static void wait_300us(Fixture *f, Workload *w)
{
    step_clock(f, 300 * SCALE_US);
}

/* Past the late interrupt, and past one ACK timeout */
static void wait_70ms(Fixture *f, Workload *w)
{
    step_clock(f, 70 * SCALE_MS);
}

static void unblock(Fixture *f, Workload *w)
{
    assert_ok(hca_register_mr_pages(f->hca, &w->half, 2, 2));
    w->unready.b.in = w->half;
    post_buffer(&w->unready.b, 7, SMALL);
    post_buffer(&w->unready.a, 12, SMALL);
    post_op(&w->unready.b, &w->unready.a, HCA_OP_SEND, 12, SMALL);
    set_field(&w->deaf.b, HCA_QP_ENABLE, 1);
}

static void drain(Fixture *f, Workload *w)
{
    settle(f);
}

static void verify(Fixture *f, Workload *w)
{
    const HcaMr *small[] = { &w->half, &w->unready.a.in, &w->deaf.a.in,
                             &w->deaf.b.in };
    unsigned events = 0;
    HcaEvent event;

    g_assert_cmpuint(w->completions, ==, COMPLETIONS);
    assert_pattern(&w->large.a.in, 0, 0, LARGE);
    assert_pattern(&w->large.b.in, 0, 0, LARGE);
    assert_pattern(&w->unreliable.b.in, 0, 0, LARGE);
    assert_pattern(&w->listener.in, HCA_GRH_SIZE, 0, 200);
    assert_pattern(&w->shared.b.in, 8, 8, SMALL - 8);
    g_assert_cmpuint(first_word(&w->shared.a.in), ==, 1);
    for (size_t i = 0; i < ARRAY_SIZE(small); i++) {
        assert_pattern(small[i], 0, 0, SMALL);
    }

    /* Two completion events, and the SRQ's limit event */
    while (hca_poll_eq(&f->hca->eq, &event)) {
        events += event.completion || event.code == HCA_EV_SRQ_LIMIT;
    }
    g_assert_cmpuint(events, ==, 3);
    g_assert_true(take_irq(f, f->hca->eq.irq));
    end_fault(f, w->lateness, 1);
    g_assert_cmpuint(counted(f, 1, "drops/fault"), >, 0);
    g_assert_cmpuint(counted(f, 1, "timeouts"), >, 0);
    g_assert_cmpuint(counted(f, 1, "received/nak/rnr"), >, 0);
}

static void (*const steps[])(Fixture *f, Workload *w) = {
    define_ports, open_queues, arm, start_waiting, wait_5us, start_large,
    wait_1ns, multicast, wait_5us, wait_300us, wait_70ms, unblock, wait_70ms,
    drain, verify,
};

QEMU_BUILD_BUG_ON(ARRAY_SIZE(steps) != WORKLOAD_STEPS);

void workload_step(Fixture *f, Workload *w)
{
    steps[w->done++](f, w);
}

static void take_completions(Workload *w, Endpoint *end, GString *text)
{
    HcaCompletion wc;

    while (end->hca && (hca_poll_cq(&end->send_cq, &wc) ||
                        hca_poll_cq(&end->recv_cq, &wc))) {
        g_assert_cmphex(wc.status, ==, HCA_WC_OK);
        g_string_append_printf(text, "QP %u: request %" PRIu64 ", op 0x%x, "
                               "%u bytes\n", wc.qpn, wc.id, wc.op, wc.length);
        w->completions++;
    }
}

char *workload_observe(Fixture *f, Workload *w)
{
    static const char *const queries[] = {
        "query-ehca", "query-ehca-qps", "query-ehca-cqs", "query-ehca-counters",
        "query-ehca-faults",
    };
    Pair *pairs[] = { &w->large, &w->unreliable, &w->unready, &w->deaf,
                      &w->shared };
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRId64 " ns\n", f->now);
    take_completions(w, &w->sender, text);
    take_completions(w, &w->listener, text);
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        take_completions(w, &pairs[i]->a, text);
        take_completions(w, &pairs[i]->b, text);
    }
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': %s}",
                                           queries[i]);
        g_autoptr(GString) json = qobject_to_json_pretty(QOBJECT(reply), true);

        g_assert_true(qdict_haskey(reply, "return"));
        g_string_append(text, json->str);
    }
    return g_string_free(text, false);
}
