/*
 * eHCA qtests: the adapter writes over code that TCG has translated
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "connection.h"
#include "running-cpu.h"

/* The CPU stores only to pages without code, so it invalidates none itself. */
#define ROUTINE_AT  0x1000
#define RESULT      0x1008
#define REGION      (8 * MiB)
#define ROUTINE     0x4000      /* in the region, at the start of a page */

#define LI_R3       0x38600000
#define BLR         0x4e800020

static const uint32_t caller[] = {
    0xe8a00000 | ROUTINE_AT,    /* ld    r5, ROUTINE_AT(0) */
    0x2c250000,                 /* cmpdi r5, 0 */
    0x4182fff8,                 /* beq   CPU_ENTRY */
    0x7ca903a6,                 /* mtctr r5 */
    0x4e800421,                 /* bctrl */
    0x90600000 | RESULT,        /* stw   r3, RESULT(0) */
    0x4bffffe8,                 /* b     CPU_ENTRY */
};

static void await_result(Fixture *f, uint32_t value)
{
    for (unsigned round = 0; qtest_readl(f->qts, RESULT) != value; round++) {
        g_assert_true(f->io.wait(&f->io, round));
    }
}

/* Have the routine return @value, by a write that starts @lead bytes early. */
static void patch(Pair *p, const HcaMr *code, uint32_t lead, uint32_t value)
{
    uint32_t word = cpu_to_be32(LI_R3 | value);
    HcaSge sge = hca_sge(&p->a.out, 0, lead + sizeof(word));
    HcaSend wr = request(HCA_OP_RDMA_WRITE, value, &sge, code, ROUTINE - lead);

    hca_mr_write(&p->a.out, lead, &word, sizeof(word));
    hca_post_send(&p->a.qp, &wr);
    expect_wc(&p->a.send_cq, value, HCA_WC_OK);
}

static void test_overwritten(const void *unused)
{
    Fixture *f = machine_start_cpu("-device ehca", caller, ARRAY_SIZE(caller));
    HcaPages page = hca_pages_at(&f->io, REGION, 1, 16);
    HcaMr code;
    Pair p;

    open_connection(f, &p, HCA_RC);
    assert_ok(hca_create_mr(f->hca, &code, &(HcaMrAttr) {
        64 * KiB, ALL_RIGHTS, .page_size = HCA_64K, .pages = &page }));
    qtest_writel(f->qts, REGION + ROUTINE, LI_R3 | 1);
    qtest_writel(f->qts, REGION + ROUTINE + 4, BLR);
    qtest_writeq(f->qts, ROUTINE_AT, REGION + ROUTINE);
    await_result(f, 1);

    patch(&p, &code, 0, 2);
    await_result(f, 2);

    /* One write that spans two pages, of which only the second has code */
    patch(&p, &code, 8, 3);
    await_result(f, 3);
    machine_stop(f);
}

static void __attribute__((constructor)) add_code(void)
{
    add_plain_test("code/overwritten", test_overwritten, NULL);
}
