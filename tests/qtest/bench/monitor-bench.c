/*
 * How long the monitor takes to answer while a guest does its worst
 *
 * It runs only with "-m perf".  The guest is a CPU under TCG that rings one
 * doorbell without a pause; all else is set up through qtest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "connection.h"
#include "running-cpu.h"

#define SECONDS     3
#define DOORBELL    0x1000      /* where the guest finds the register */
#define COUNT       0x1008

static const uint32_t doorbell_loop[] = {
    0xe8a00000 | DOORBELL,      /* ld    r5, DOORBELL(0) */
    0x2c250000,                 /* cmpdi r5, 0 */
    0x4182fff8,                 /* beq   CPU_ENTRY */
    0x38600040,                 /* li    r3, H_LOGICAL_CI_STORE */
    0x38800008,                 /* li    r4, 8 */
    0xe8c00000 | COUNT,         /* ld    r6, COUNT(0) */
    0x44000022,                 /* sc    1 */
    0x4bffffe4,                 /* b     CPU_ENTRY */
};

static void ring_for_ever(Fixture *f, const HcaQp *qp, uint16_t count)
{
    qtest_writeq(f->qts, COUNT, count);
    qtest_writeq(f->qts, DOORBELL, qp->regs + HCA_REG_SQ_ADD);
}

static void fill_queue(Pair *p, const HcaSge *sges, uint8_t count)
{
    HcaSend wr = request(HCA_OP_RDMA_WRITE, 1, sges, &p->b.in, 0);

    wr.num_sge = count;
    wr.flags = 0;
    fill_send_queue(&p->a.qp, &wr);
}

static void idle(Fixture *f)
{
}

/* Each write just fits one doorbell's budget, so the vCPU does all the work. */
static void long_writes(Fixture *f)
{
    HcaSge sge;
    Pair p;

    open_long_connection(f, &p, HCA_RC);
    sge = hca_sge(&p.a.out, 0, 800 * KiB);
    fill_queue(&p, &sge, 1);
    ring_for_ever(f, &p.a.qp, 1);
}

static void deepest_queue(Fixture *f)
{
    HcaSge sges[252];
    Pair p;

    create_endpoint(f->hca, &p.a, 1, (HcaQpAttr) { HCA_RC, .send_wrs = 16000,
                                                   .send_sges = 252 });
    create_endpoint(f->hca, &p.b, 2, (HcaQpAttr) { HCA_RC });
    p.conn = hca_connection(1, address_of(&p.b));
    connect_pair(&p);
    for (size_t i = 0; i < ARRAY_SIZE(sges); i++) {
        sges[i] = hca_sge(&p.a.out, i, 1);
    }
    fill_queue(&p, sges, ARRAY_SIZE(sges));
    ring_for_ever(f, &p.a.qp, 16000);
}

/* Each QP sends to itself, has no buffer, and tries again after 10 us. */
static void rnr_storm(Fixture *f)
{
    const int count = 16000;
    g_autofree HcaQp *qps = add_connected_qps(f, count);
    HcaSge sge;
    HcaMr mr;

    assert_ok(hca_create_mr(f->hca, &mr, &(HcaMrAttr) { 64 * KiB }));
    sge = hca_sge(&mr, 0, 64 * KiB);
    for (int i = 0; i < count; i++) {
        hca_write_send(&qps[i], &(HcaSend) { .op = HCA_OP_SEND, .sge = &sge,
                                             .num_sge = 1 });
    }
    /* Stop the clock while ringing, or the retries would slow this loop. */
    qtest_qmp_assert_success(f->qts, "{'execute': 'stop'}");
    for (int i = 0; i < count; i++) {
        hca_ring_send(&qps[i], 1);
    }
    qtest_qmp_assert_success(f->qts, "{'execute': 'cont'}");
    ring_for_ever(f, &qps[0], 0);
}

typedef struct Load {
    const char *name;
    void (*start)(Fixture *f);
} Load;

static gint by_value(gconstpointer a, gconstpointer b)
{
    return *(const int *)a - *(const int *)b;
}

static void time_answers(Fixture *f, const Load *load)
{
    g_autoptr(GArray) times = g_array_new(false, false, sizeof(int));
    int64_t end = g_get_monotonic_time() + SECONDS * G_USEC_PER_SEC, start;

    while ((start = g_get_monotonic_time()) < end) {
        int took;

        qobject_unref(query_adapter(f, 0));
        took = g_get_monotonic_time() - start;
        g_array_append_val(times, took);
        g_usleep(2000);
    }
    g_array_sort(times, by_value);
    g_test_message("%s: median %.1f ms, longest %.1f ms", load->name,
                   g_array_index(times, int, times->len / 2) / 1e3,
                   g_array_index(times, int, times->len - 1) / 1e3);
}

static void measure(const void *data)
{
    const Load *load = data;
    Fixture *f = machine_start_cpu("-device ehca,max-qp=16384 -D /dev/null",
                                   doorbell_loop, ARRAY_SIZE(doorbell_loop));

    load->start(f);
    start_counting(f);
    time_answers(f, load);
    g_assert_true(load->start == idle || counted(f, 1, "sent/rc-send-first") ||
                  counted(f, 1, "received/rc-ack"));
    machine_stop(f);
}

static void __attribute__((constructor)) add_monitor_benchmarks(void)
{
    static const Load loads[] = {
        { "monitor/idle", idle },
        { "monitor/long-writes", long_writes },
        { "monitor/deepest-queue", deepest_queue },
        { "monitor/rnr-storm", rnr_storm },
    };

    for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
        add_benchmark(loads[i].name, measure, &loads[i]);
    }
}
