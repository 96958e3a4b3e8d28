/*
 * eHCA qtests: timing=link
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "faults.h"

/* The time from a write's doorbell to its completion, to within 100 ns */
static int64_t time_of_write(Fixture *f, Pair *p, uint32_t length,
                             int64_t at_least)
{
    int64_t start = f->now;
    HcaCompletion wc;

    post_op(&p->a, &p->b, HCA_OP_RDMA_WRITE, 1, length);
    step_clock(f, at_least);
    assert_no_wc_yet(&p->a.send_cq);
    for (int i = 0; !hca_poll_cq(&p->a.send_cq, &wc); i++) {
        g_assert_cmpint(i, <, 1000);
        step_clock(f, 100);
    }
    g_assert_cmphex(wc.status, ==, HCA_WC_OK);
    assert_arrived(&p->b.in, length);
    return f->now - start;
}

/* Each packet has 24 bytes besides its payload. */
static void check_rate(Fixture *f, unsigned mtu, unsigned bytes_per_ns)
{
    int64_t on_link = LONG_MESSAGE / mtu * (mtu + 24) / bytes_per_ns;
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    g_assert_cmpint(time_of_write(f, &p, LONG_MESSAGE, on_link), <,
                    on_link + 12 * SCALE_US);
}

EHCA_TEST_WITH(timing, rate_of_ehca2, PORTS_UP, "-device ehca,timing=link")
{
    check_rate(f, 4096, 2);
}

EHCA_TEST_WITH(timing, rate_of_ehca1, PORTS_UP,
               "-device ehca,timing=link,model=ehca1")
{
    check_rate(f, 2048, 3);
}

static void check_link(const char *properties, unsigned width, unsigned speed,
                       unsigned gbit)
{
    g_autofree char *device = g_strconcat("-device ehca,timing=link,",
                                          properties, NULL);
    Fixture *f = machine_start(device);
    int64_t on_link = MiB / 4096 * (4096 + 24) * 8 / gbit;
    Pair p;

    attach_adapter(f, f->hca, 0, PORTS_UP);
    g_assert_cmpuint(hca_port(f->hca, 2)->info.width, ==, width);
    g_assert_cmpuint(hca_port(f->hca, 2)->info.speed, ==, speed);
    open_long_connection(f, &p, HCA_RC);
    machine_migrate(f);
    g_assert_cmpint(time_of_write(f, &p, MiB, on_link), <,
                    on_link + 12 * SCALE_US);
    machine_stop(f);
}

static void test_width_and_speed(const void *unused)
{
    check_link("speed=sdr", 2, 1, 8);
    check_link("width=1x", 1, 2, 4);
    check_link("width=8,speed=SDR", 4, 1, 16);
    check_link("width=12X,speed=qdr", 8, 4, 96);
}

static void __attribute__((constructor)) add_timing(void)
{
    add_plain_test("timing/width-and-speed", test_width_and_speed, NULL);
}

/* The time that 1 MiB takes on a link of the default rate */
#define MEBIBYTE_NS (MiB / 4096 * (4096 + 24) / 2)

EHCA_TEST_WITH(timing, inter_packet_delay, PORTS_UP, "-device ehca,timing=link")
{
    Pair p, other;

    open_long_connection(f, &p, HCA_RC);
    for (unsigned ipd = 0; ipd <= 7; ipd += 7) {
        /* No delay follows the last packet. */
        int64_t ns = (ipd + 1) * MEBIBYTE_NS - ipd * MEBIBYTE_NS / 256;

        set_field(&p.a, HCA_QP_RATE, ipd);
        g_assert_cmpint(time_of_write(f, &p, MiB, ns), <, ns + 12 * SCALE_US);
    }

    /* Another QP has the link meanwhile. */
    open_long_connection(f, &other, HCA_RC);
    start_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, MiB);
    g_assert_cmpint(time_of_write(f, &other, MiB, MEBIBYTE_NS), <,
                    MEBIBYTE_NS * 5 / 4);
    machine_migrate(f);
    step_clock(f, 6 * MEBIBYTE_NS);
    assert_no_wc_yet(&p.a.send_cq);
    finish_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, MiB);

    /* The responses to a read go at the responder's rate. */
    start_op(&p.b, &p.a, HCA_OP_RDMA_READ, MiB);
    step_clock(f, 7 * MEBIBYTE_NS);
    assert_no_wc_yet(&p.b.send_cq);
    finish_op(&p.b, &p.a, HCA_OP_RDMA_READ, MiB);
}

/* Each datagram has its own delay, in its address vector. */
EHCA_TEST_WITH(timing, delay_of_datagrams, PORTS_UP, "-device ehca,timing=link")
{
    const int64_t period = 100 * (4096 + 32) / 2;
    Endpoint a, b;
    HcaSge sge;
    HcaSend wr;

    open_pair(f, &a, &b);
    sge = hca_sge(&a.out, 0, 4096);
    wr = datagram(address_of(&b), 1, &sge);
    wr.to.ipd = 99;
    for (int i = 0; i < 3; i++) {
        hca_post_send(&a.qp, &wr);
    }
    for (int i = 0; i < 3; i++) {
        step_clock(f, i ? period : period - 10 * SCALE_US);
        g_assert_true(hca_poll_cq(&a.send_cq, &(HcaCompletion) { }));
        assert_no_wc_yet(&a.send_cq);
        machine_migrate(f);
    }
}

EHCA_TEST_WITH(timing, no_delay_in_format_1, PORTS_UP,
               "-device ehca,timing=link,compat=1")
{
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    set_field(&p.a, HCA_QP_RATE, 7);
    g_assert_cmpint(time_of_write(f, &p, MiB, MEBIBYTE_NS), <,
                    MEBIBYTE_NS + 12 * SCALE_US);
}

/* A doorbell, a packet and its ACK take from 1 to 3 us each. */
static GString *latencies(const char *device)
{
    Fixture *f = machine_start(device);
    GString *text = g_string_new(NULL);
    Pair p;

    attach_adapter(f, f->hca, 0, PORTS_UP);
    open_connection(f, &p, HCA_RC);
    for (int i = 0; i < 5; i++) {
        int64_t ns = time_of_write(f, &p, 8, 3 * SCALE_US);

        g_assert_cmpint(ns, <=, 9200);
        g_string_append_printf(text, "%" PRId64 " ", ns);
    }
    machine_stop(f);
    return text;
}

EHCA_TEST(timing, jitter_follows_the_seed, UNOPENED)
{
    g_autoptr(GString) first = latencies("-device ehca,timing=link,seed=1");
    g_autoptr(GString) again = latencies("-device ehca,timing=link,seed=1");
    g_autoptr(GString) other = latencies("-device ehca,timing=link,seed=2");

    g_assert_cmpstr(first->str, ==, again->str);
    g_assert_cmpstr(first->str, !=, other->str);
}

EHCA_TEST_WITH(timing, packets_in_flight_migrate, PORTS_UP,
               "-device ehca,timing=link")
{
    Pair p;

    /* Use UC, because RC would resend a packet that the migration lost. */
    open_long_connection(f, &p, HCA_UC);
    start_op(&p.a, &p.b, HCA_OP_SEND, LONG_MESSAGE);
    step_clock(f, 100 * SCALE_US);
    machine_migrate(f);
    settle(f);
    finish_op(&p.a, &p.b, HCA_OP_SEND, LONG_MESSAGE);
}

EHCA_TEST_WITH(timing, reset_drops_packets_in_flight, PORTS_UP,
               "-device ehca,timing=link")
{
    int64_t fault;
    Pair p;

    open_connection(f, &p, HCA_UC);
    fault = add_fault(f, "packet=delay,delay=1s");
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 1, 8);
    step_clock(f, SCALE_MS);
    start_counting(f);
    machine_reset(f);
    end_fault(f, fault, 1);
    settle(f);
    assert_counted(f, 1, "sent/uc-write-only", 0);
}
