/*
 * eHCA qtests: what each kind of fault does
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/host-utils.h"
#include "qemu/timer.h"
#include "faults.h"

#define H_LONG_BUSY_1MS 9900

EHCA_TEST_WITH(fault, long_busy_has_no_effect, OPENED,
               "-device ehca,model=ehca1")
{
    int64_t id = add_fault(f, "hcall=alloc-resource,type=mw,status=long-busy,"
                           "count=2");
    HcaMw mw;

    /* An eHCA1 lacks ALLOC_SYNC, so the driver serializes its hcalls. */
    g_assert_cmphex(f->hca->info.caps & HCA_CAP_ALLOC_SYNC, ==, 0);
    for (int i = 0; i < 2; i++) {
        uint64_t regs[HCA_HCALL_REGS] = { f->fw->handle, 6 };

        assert_status(qtest_hcall(f->qts, 0x160, regs), H_LONG_BUSY_1MS);
        g_assert_cmpint(resource_count(f, "mw"), ==, 0);
    }
    assert_ok(hca_h_alloc_mw(f->fw, 0, &mw));
    g_assert_cmpint(resource_count(f, "mw"), ==, 1);
    end_fault(f, id, 2);
}

EHCA_TEST(fault, hcall_by_resource_and_port, OPENED)
{
    HcaPortInfo info;
    HcaCq a, b;
    int64_t id;

    assert_ok(hca_create_cq(f->hca, &a, 1));
    assert_ok(hca_create_cq(f->hca, &b, 1));
    id = add_fault(f, "hcall=any,cq=%u,status=H_BUSY",
                   (unsigned)(b.handle & 0xffff));
    assert_ok(hca_h_free(f->fw, a.handle, false));
    assert_status(hca_h_free(f->fw, b.handle, false), H_BUSY);
    end_fault(f, id, 1);

    id = add_fault(f, "hcall=query-port,port=2,status=-12345");
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    assert_status(hca_h_query_port(f->fw, 2, &info), -12345);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, hcall_that_lies, OPENED)
{
    int64_t id = add_fault(f, "hcall=alloc-resource,status=hardware,effect=on");
    HcaInfo info;
    HcaMw mw;

    assert_status(hca_h_alloc_mw(f->fw, 0, &mw), H_HARDWARE);
    g_assert_cmpint(resource_count(f, "mw"), ==, 1);
    end_fault(f, id, 1);

    id = add_fault(f, "hcall=alloc-resource,set=r7,value=0x77");
    assert_ok(hca_h_alloc_mw(f->fw, 0, &mw));
    g_assert_cmphex(mw.rkey, ==, 0x77);
    end_fault(f, id, 1);

    id = add_fault(f, "hcall=query-hca,set=block+0xc0,value=3");
    assert_ok(hca_h_query_hca(f->fw, &info));
    g_assert_cmpuint(info.ports, ==, 3);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, event_by_the_clock, OPENED)
{
    int64_t id = add_fault(f, "event=port-down,port=3,after=1.5ms,every=1s,"
                           "count=2");

    step_clock(f, 1500 * SCALE_US - 1);
    assert_no_event(f, &f->hca->neq);
    for (int64_t wait = 1; wait <= NANOSECONDS_PER_SECOND;
         wait *= NANOSECONDS_PER_SECOND) {
        step_clock(f, wait);
        g_assert_cmpuint(expect_event(f, &f->hca->neq).port, ==, 3);
    }
    settle(f);
    assert_no_event(f, &f->hca->neq);
    end_fault(f, id, 2);
}

EHCA_TEST(fault, event_waits_for_its_subject, OPENED)
{
    int64_t id = add_fault(f, "event=cq-error");
    HcaCq cq;

    step_clock(f, 50 * SCALE_MS);
    assert_ok(hca_create_cq(f->hca, &cq, 1));
    settle(f);
    g_assert_cmpuint(expect_event(f, &f->hca->eq).token, ==, cq.token);
    assert_status(hca_h_free(f->fw, cq.handle, false), H_R_STATE);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, event_just_before_the_free, PORTS_UP)
{
    int64_t id = add_fault(f, "event=qp-error,on=H_FREE_RESOURCE,type=qp");
    Endpoint a, b;
    HcaQp gone;

    open_pair(f, &a, &b);
    gone = b.qp;
    close_endpoint(&b);
    expect_qp_event(f, HCA_EV_QP_ERROR, &gone);
    transfer(&a, &a, 1, 10);
    close_endpoint(&a);
    assert_no_event(f, &f->hca->eq);
    end_fault(f, id, 1);
}

static void assert_entry_without_irq(Fixture *f)
{
    HcaEvent event;

    g_assert_false(take_irq(f, f->hca->eq.irq));
    g_assert_true(hca_poll_eq(&f->hca->eq, &event));
}

EHCA_TEST(fault, lost_interrupt, OPENED)
{
    int64_t id = add_fault(f, "irq=lost,type=eq,count=1");
    uint64_t regs[HCA_HCALL_REGS] = { 0xff000000 | f->hca->eq.irq };

    inject(f, "adapter-malfunction", NULL, 0);
    expect_event(f, &f->hca->neq);
    inject(f, "eq-error", NULL, 0);
    settle(f);
    assert_entry_without_irq(f);

    /* ehca_process_eq(), when it polls, ends an interrupt it never accepted. */
    assert_ok(qtest_hcall(f->qts, H_EOI, regs));
    inject(f, "eq-error", NULL, 0);
    expect_event(f, &f->hca->eq);
    end_fault(f, id, 1);
}

EHCA_TEST_WITH(fault, late_interrupt, OPENED, "-device ehca")
{
    int64_t id = add_fault(f, "irq=late,delay=2s");

    inject(f, "eq-error", NULL, 0);
    step_clock(f, 2 * NANOSECONDS_PER_SECOND - 1);
    assert_entry_without_irq(f);
    step_clock(f, 1);
    g_assert_true(take_irq(f, f->hca->eq.irq));

    /* A late interrupt survives both a migration and the fault's removal. */
    inject(f, "eq-error", NULL, 0);
    machine_migrate(f);
    assert_entry_without_irq(f);
    end_fault(f, id, 2);
    g_assert_true(take_irq(f, f->hca->eq.irq));
}

EHCA_TEST(fault, spurious_interrupt, OPENED)
{
    int64_t id = add_fault(f, "irq=spurious,type=neq");

    settle(f);
    g_assert_true(take_irq(f, f->hca->neq.irq));
    assert_no_event(f, &f->hca->neq);
    assert_no_event(f, &f->hca->eq);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, duplicate_cqe, PORTS_UP)
{
    int64_t id = add_fault(f, "cqe=duplicate,queue=send,count=1");
    Endpoint a, b;

    open_pair(f, &a, &b);
    transfer(&a, &b, 7, 10);
    expect_wc(&a.send_cq, 7, HCA_WC_OK);
    transfer(&a, &b, 8, 10);
    assert_no_wc(f, &a.send_cq);
    assert_no_wc(f, &b.recv_cq);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, altered_cqe, PORTS_UP)
{
    int64_t id = add_fault(f, "cqe=alter,set=status,value=0x80002807,"
                           "opcode=write");
    Pair p;

    open_connection(f, &p, HCA_RC);
    run_op(&p.a, &p.b, HCA_OP_SEND, 10);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 10);
    expect_wc(&p.a.send_cq, 1, 0x80002807);
    assert_running(&p.a);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, error_cqe, PORTS_UP)
{
    int64_t id = add_fault(f, "cqe=error,status=local-length,count=1");
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 10);
    expect_local_failure(f, &p, 1, HCA_WC_LENGTH_ERROR);
    end_fault(f, id, 1);

    connect_pair(&p);
    id = add_fault(f, "cqe=error,qp=%u", p.b.qp.qpn);
    post_buffer(&p.b, 2, 10);
    post_op(&p.a, &p.b, HCA_OP_SEND, 2, 10);
    expect_wc(&p.a.send_cq, 2, HCA_WC_REMOTE_OPERATION_ERROR);
    expect_wc(&p.b.recv_cq, 2, HCA_WC_ON_RECV(HCA_WC_PROTECTION_ERROR));
    assert_stopped(&p.b, HCA_QPS_ERR);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, rc_survives_each_packet, PORTS_UP)
{
    static const char *const kinds[] = { "drop", "delay", "duplicate" };
    Pair p;

    open_connection(f, &p, HCA_RC);
    for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
        FOR_SEND_WRITE_READ(op) {
            /* Four packets of data, and a request or an ACK */
            for (int nth = 1; nth <= 5; nth++) {
                int64_t id = add_fault(f, "packet=%s,nth=%d", kinds[kind], nth);

                run_op(&p.a, &p.b, op, ENDPOINT_BUFFER - 1);
                assert_no_wc(f, &p.b.recv_cq);
                end_fault(f, id, 1);
            }
        }
    }
}

EHCA_TEST(fault, datagrams, PORTS_UP)
{
    int64_t id = add_fault(f, "packet=drop,opcode=send-only,port=1");
    Endpoint a, b;

    open_pair(f, &a, &b);
    start_counting(f);
    transfer(&b, &a, 1, 10);
    for (int i = 1; i <= 4; i++) {
        post_recv(&b, i, 100);
    }
    post_send(&a, &b, 0, 10);
    assert_no_wc(f, &b.recv_cq);
    assert_counted(f, 1, "drops/fault", 1);
    end_fault(f, id, 1);

    id = add_fault(f, "packet=duplicate");
    post_send(&a, &b, 0, 20);
    expect_wc(&b.recv_cq, 1, HCA_WC_OK);
    expect_wc(&b.recv_cq, 2, HCA_WC_OK);
    end_fault(f, id, 1);

    id = add_fault(f, "packet=delay,delay=3ms,count=1");
    post_send(&a, &b, 0, 30);
    post_send(&a, &b, 0, 40);
    g_assert_cmpuint(expect_wc(&b.recv_cq, 3, HCA_WC_OK).length, ==,
                     HCA_GRH_SIZE + 40);
    step_clock(f, 3 * SCALE_MS - 1);
    assert_no_wc_yet(&b.recv_cq);
    g_assert_cmpuint(expect_wc(&b.recv_cq, 4, HCA_WC_OK).length, ==,
                     HCA_GRH_SIZE + 30);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, corrupt_packet, PORTS_UP)
{
    int64_t id = add_fault(f, "packet=corrupt,opcode=write-only");
    uint8_t sent[200], got[200];
    unsigned flipped = 0;
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, sizeof(sent));
    expect_wc(&p.a.send_cq, 1, HCA_WC_OK);
    assert_pattern(&p.a.out, 0, 0, sizeof(sent));
    hca_mr_read(&p.a.out, 0, sent, sizeof(sent));
    hca_mr_read(&p.b.in, 0, got, sizeof(got));
    for (size_t i = 0; i < sizeof(sent); i++) {
        flipped += ctpop8(sent[i] ^ got[i]);
    }
    g_assert_cmpuint(flipped, ==, 1);
    end_fault(f, id, 1);
}

EHCA_TEST(fault, link_flaps, PORTS_UP)
{
    int64_t id = add_fault(f, "link=flap,port=2,delay=300ms,every=1s,count=3");

    step_clock(f, 700 * SCALE_MS);
    for (int i = 0; i < 6; i++) {
        HcaEvent event;

        step_clock(f, 500 * SCALE_MS);
        event = expect_event(f, &f->hca->neq);
        g_assert_cmpuint(event.port, ==, 2);
        g_assert_cmpint(event.flag, ==, i % 2);
    }
    settle(f);
    assert_no_event(f, &f->hca->neq);
    end_fault(f, id, 3);
}

EHCA_TEST(fault, adapter_failure, PORTS_UP)
{
    g_autoptr(QDict) qp = NULL;
    HcaEvent event;
    HcaInfo info;
    int64_t id;
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_buffer(&p.b, 1, 10);
    id = add_fault(f, "adapter=fail");
    settle(f);
    g_assert_true(hca_poll_eq(&f->hca->neq, &event));
    g_assert_cmphex(event.code, ==, 0x32);
    assert_no_wc_yet(&p.b.recv_cq);
    qp = query_qp(f, &p.b.qp);
    g_assert_cmpstr(qdict_get_str(qp, "state"), ==, "err");
    assert_status(hca_h_query_hca(f->fw, &info), H_HARDWARE);
    close_endpoint(&p.a);
    close_endpoint(&p.b);
    assert_ok(hca_close(f->hca));
    assert_no_resources(f);
    end_fault(f, id, 1);

    machine_reset(f);
    attach_adapter(f, f->hca, 0, PORTS_UP);
}
