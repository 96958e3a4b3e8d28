/*
 * The toy kernel: warnings, oopses and panics, in the formats of Linux 4.4
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define SIGTRAP 5
#define MAX_FRAMES 32

/* The words of a stack frame */
enum { FRAME_BACK_CHAIN = 0, FRAME_RETURN_ADDRESS = 2 };

static void report_trace(uint64_t sp)
{
    print("Call Trace:\n");
    for (int i = 0; i < MAX_FRAMES && mmu_is_mapped(sp); i++) {
        uint64_t address;

        sp = ((const uint64_t *)sp)[FRAME_BACK_CHAIN];
        if (!mmu_is_mapped(sp)) {
            break;
        }
        address = ((const uint64_t *)sp)[FRAME_RETURN_ADDRESS];
        print("[%016lx] [%016lx]", sp, address);
        module_print_symbol(address);
        print("\n");
    }
}

/* The empty line tells the launcher that the report is complete. */
void dump_stack(void)
{
    report_trace((uintptr_t)__builtin_frame_address(0));
    print("\n");
}

static void report_end(void)
{
    print("---[ end trace 0000000000000000 ]---\n");
}

void report_warning(const char *file, unsigned line, const char *message)
{
    uint64_t msr = msr_clear(MSR_EE);

    print("%s\n------------[ cut here ]------------\n"
          "WARNING: at %s:%u\n", message, file, line);
    report_trace((uintptr_t)__builtin_frame_address(0));
    report_end();
    msr_set(msr);
}

void panic(const char *message)
{
    msr_clear(MSR_EE);
    print("Kernel panic - not syncing: %s\n", message);
    rtas_report_panic(message);
    for (;;) {
        /* With interrupts on, the driver's handler would run again. */
    }
}

static void report_register(const char *name, uint64_t address)
{
    print("%s [%016lx]", name, address);
    module_print_symbol(address);
    print("\n");
}

void die(const char *what, unsigned signal, uint64_t nip, uint64_t lr,
         uint64_t sp)
{
    print("Oops: %s, sig: %u [#1]\n", what, signal);
    report_register("NIP", nip);
    report_register("LR", lr);
    report_trace(sp);
    report_end();
    panic(in_interrupt ? "Fatal exception in interrupt" : "Fatal exception");
}

void report_bug(const char *file, unsigned line)
{
    const uint64_t *frame = __builtin_frame_address(0);
    /* A call that does not return can be its function's last instruction. */
    uint64_t call = (uintptr_t)__builtin_return_address(0) - 4;

    msr_clear(MSR_EE);
    print("------------[ cut here ]------------\n"
          "kernel BUG at %s:%u!\n", file, line);
    die("Exception in kernel mode", SIGTRAP, call, call,
        frame[FRAME_BACK_CHAIN]);
}
