/*
 * eHCA qtests: what the driver library does when its machine fails it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "fixture.h"

static HcaIo real;

/* @successes calls succeed, and then @failures calls fail. */
static unsigned successes, failures;

static bool take_failure(void)
{
    if (successes) {
        successes--;
    } else if (failures) {
        failures--;
        return true;
    }
    return false;
}

static int busy_hcall(HcaIo *io, uint64_t opcode, uint64_t regs[HCA_HCALL_REGS])
{
    if (take_failure()) {
        memset(regs, 0xee, HCA_HCALL_REGS * sizeof(*regs));
        return HCA_LONG_BUSY_FIRST;
    }
    return real.hcall(io, opcode, regs);
}

static int broken_hcall(HcaIo *io, uint64_t opcode,
                        uint64_t regs[HCA_HCALL_REGS])
{
    return take_failure() ? H_HARDWARE : real.hcall(io, opcode, regs);
}

static uint64_t scarce_alloc(HcaIo *io, uint64_t size, uint32_t align)
{
    return take_failure() ? 0 : real.alloc(io, size, align);
}

EHCA_TEST(library, long_busy, UNOPENED)
{
    HcaInfo info;

    real = f->io;
    f->io.hcall = busy_hcall;
    successes = 0;
    failures = 4;
    assert_ok(hca_h_query_hca(f->fw, &info));
    failures = 5;
    assert_status(hca_h_query_hca(f->fw, &info), H_BUSY);
    f->io = real;
}

/* Fail each call of a driver's start-up in turn; no failure may leak. */
static void fail_each_call(Fixture *f, int expected)
{
    const HcaMrAttr attr = { 2 * HCA_PAGE_SIZE };
    uint64_t heap = f->heap_live;

    for (unsigned call = 0;; call++) {
        int status;
        HcaMr mr;
        Hca hca;

        successes = call;
        failures = 1;
        status = hca_open(&hca, &f->io, f->fw->handle) ?:
                 hca_port_up(&hca, 1) ?: hca_create_mr(&hca, &mr, &attr);
        if (failures) {
            assert_ok(status);
            g_assert_cmpuint(call, >, 0);
            break;
        }
        assert_status(status, expected);
        assert_ok(hca_close(&hca));
        assert_no_resources(f);
        g_assert_cmpuint(f->heap_live, ==, heap);
    }
    f->io = real;
}

EHCA_TEST(library, failing_hcalls, UNOPENED)
{
    real = f->io;
    f->io.hcall = broken_hcall;
    fail_each_call(f, H_HARDWARE);
}

EHCA_TEST(library, no_memory, UNOPENED)
{
    real = f->io;
    f->io.alloc = scarce_alloc;
    fail_each_call(f, HCA_E_NO_MEMORY);
}
