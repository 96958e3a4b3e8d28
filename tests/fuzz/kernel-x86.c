/*
 * eHCA fuzzers: the x86 stack walker
 *
 * An emulator has only its own walker, so this includes the other under new
 * names, and is compiled as for x86_64.  Its CPU has only registers and an MMU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"

#define ib_arch_backtrace           x86_backtrace
#define ib_arch_backtrace_at_rest   x86_backtrace_at_rest
#define ib_arch_call_backtrace      x86_call_backtrace
#define ib_arch_call_read           x86_call_read
#define ib_arch_call_result         x86_call_result
#define ib_arch_call_return         x86_call_return
#define ib_arch_module_size         x86_module_size
#define ib_arch_modules_watch       x86_modules_watch
#include "hw/rdma/debug/backtrace-x86.c"

#include "exec/address-spaces.h"
#include "hw/core/sysemu-cpu-ops.h"
#include "kernel.h"
#include "machine.h"

#define PAGE        (4 * KiB)
#define STACK       0xffffc90000000000ULL
#define WORDS       16

/* The physical addresses of a page of code and of one of stack */
static uint64_t code, stack;

/* User space's tables map nothing.  The code is also in the last page. */
static hwaddr translate(CPUState *cs, vaddr address)
{
    return cpu_env(cs)->cr[3] & CR3_USER_TABLES ? -1 :
           address == KERNEL_CODE || address == -PAGE ? code :
           address == STACK ? stack : -1;
}

static uint64_t any_word(Input *in)
{
    uint64_t base = ONE_OF(in, KERNEL_CODE, KERNEL_CODE, KERNEL_CODE, -PAGE,
                           KERNEL_CODE + PAGE - 8, -8, STACK, 0);

    return rarely(in) ? take(in, 8) : base + below(in, 32);
}

/* Fill the start of the code and the end of the stack. */
static void write_memory(Input *in, uint64_t words[WORDS])
{
    uint8_t bytes[32] = {
        CALL_DIRECT, 1, 0, 0, 0, 0x90, 0x90, CALL_DIRECT, 2, 0, 0, 0,
        CALL_INDIRECT, 0xd0, CALL_INDIRECT, 0x14, 0x25, 0, 0, 0, 0,
        CALL_INDIRECT, 0x50, 8,
    };
    uint8_t on_stack[WORDS * 8];

    edit(in, bytes, sizeof(bytes));
    ram_write(NULL, code, bytes, sizeof(bytes));
    for (unsigned i = 0, count = 1 + below(in, 4); i < WORDS; i++) {
        words[i] = i < count ? any_word(in) : words[i - count];
        stq_le_p(on_stack + 8 * i, words[i]);
    }
    ram_write(NULL, stack + PAGE - sizeof(on_stack), on_stack,
              sizeof(on_stack));
}

void step_x86(Input *in)
{
    static const SysemuCPUOps ops = { .get_phys_page_debug = translate };
    static CPUClass class = { .sysemu_ops = &ops };
    static X86CPU cpu = { .parent_obj = {
        .cc = &class, .as = &address_space_memory, .mem_io_pc = 1,
    } };
    CPUState *cs = &cpu.parent_obj;
    IbLinuxModules modules = { "x86", STACK + PAGE - 8 * WORDS };
    uint64_t words[WORDS] = { }, sp;
    IbStack frames;
    IbCall call;

    code = ram_alloc(NULL, PAGE, PAGE);
    stack = ram_alloc(NULL, PAGE, PAGE);
    write_memory(in, words);
    cpu.env.hflags = ONE_OF(in, HF_CS64_MASK, HF_CS64_MASK, HF_CS64_MASK, 0,
                            HF_CS64_MASK | HF_CPL_MASK);
    cpu.env.cr[3] = rarely(in) ? CR3_USER_TABLES : 0;
    cpu.env.regs[R_ESP] = rarely(in) ? any_word(in) : around(in, modules.list);

    x86_backtrace(cs, &frames);
    x86_backtrace_at_rest(cs, &frames);
    x86_call_read(cs, &call);
    x86_call_backtrace(cs, &call, &frames);
    g_assert_cmpuint(frames.depth, <=, IB_STACK_DEPTH);
    x86_call_return(cs, &call, 0);
    x86_call_result(cs, &sp);
    x86_module_size(modules.list, words + 1);
    x86_modules_watch(&modules, cs);
    charge_steps(10);
}
