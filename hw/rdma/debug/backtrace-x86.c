/*
 * The call stack and the calling convention of an x86-64 Linux guest
 *
 * Distributions' kernels have no frame pointers, and the format of their ORC
 * tables changes.  So the stack is searched for return addresses, as by the
 * kernel's own guess unwinder, and can show calls that have already returned.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu-common.h"
#include "exec/translation-block.h"
#include "qemu/units.h"
#include "tcg/insn-start-words.h"
#include "calls.h"
#include "guest.h"

/* Linux has its own code and that of its modules in the top 2 GiB. */
#define KERNEL_CODE     0xffffffff80000000ULL
#define KERNEL_STACK    (16 * KiB)

/* With page table isolation, this bit of CR3 selects user space's tables. */
#define CR3_USER_TABLES 0x1000

#define CALL_DIRECT     0xe8
#define CALL_INDIRECT   0xff    /* with 2 in the middle field of the ModRM */
#define LONGEST_CALL    7

/* The length of an indirect call that starts at @code, or 0 if none does */
static unsigned ib_x86_indirect_call_length(const uint8_t *code)
{
    unsigned mod = code[1] >> 6, base = code[1] & 7;
    bool has_sib = mod != 3 && base == 4;

    if (code[0] != CALL_INDIRECT || extract32(code[1], 3, 3) != 2) {
        return 0;
    }
    base = has_sib ? code[2] & 7 : base;
    return 2 + has_sib + (mod == 1 ? 1 : mod == 2 || (!mod && base == 5) ? 4 :
                                                                           0);
}

static bool ib_x86_follows_call(CPUState *cs, uint64_t address)
{
    uint8_t code[LONGEST_CALL + 1] = { }, target;
    const uint8_t *end = code + LONGEST_CALL;

    if (address < KERNEL_CODE ||
        !ib_guest_peek(cs, address - LONGEST_CALL, code, LONGEST_CALL)) {
        return false;
    }
    for (unsigned length = 2; length <= LONGEST_CALL; length++) {
        if (ib_x86_indirect_call_length(end - length) == length) {
            return true;
        }
    }
    address += (int32_t)ldl_le_p(end - 4);
    return end[-5] == CALL_DIRECT && address >= KERNEL_CODE &&
           ib_guest_peek(cs, address, &target, 1);
}

/* A kernel stack ends at a page that is not mapped. */
static void ib_x86_walk(CPUState *cs, uint64_t pc, uint64_t sp, IbStack *stack)
{
    const CPUX86State *env = cpu_env(cs);
    uint64_t word;

    *stack = (IbStack) { 1, { pc } };
    if (!(env->hflags & HF_CS64_MASK) || env->hflags & HF_CPL_MASK) {
        return;
    }
    for (unsigned at = 0; at < KERNEL_STACK && stack->depth < IB_STACK_DEPTH &&
         ib_guest_peek(cs, sp + at, &word, sizeof(word)); at += sizeof(word)) {
        if (ib_x86_follows_call(cs, le64_to_cpu(word))) {
            stack->frames[stack->depth++] = le64_to_cpu(word);
        }
    }
}

void ib_arch_backtrace(CPUState *cs, IbStack *stack)
{
    uint64_t unwound[TARGET_INSN_START_WORDS], pc = cpu_env(cs)->eip;

    /* During a load or store, the program counter is not up to date. */
    if (cpu_unwind_state_data(cs, cs->mem_io_pc, unwound)) {
        pc = tcg_cflags_has(cs, CF_PCREL) ?
             (pc & TARGET_PAGE_MASK) | unwound[0] : unwound[0];
    }
    ib_x86_walk(cs, pc, cpu_env(cs)->regs[R_ESP], stack);
}

void ib_arch_backtrace_at_rest(CPUState *cs, IbStack *stack)
{
    ib_x86_walk(cs, cpu_env(cs)->eip, cpu_env(cs)->regs[R_ESP], stack);
}

void ib_arch_call_read(CPUState *cs, IbCall *call)
{
    const CPUX86State *env = cpu_env(cs);
    uint64_t word = 0;

    ib_guest_peek(cs, env->regs[R_ESP], &word, sizeof(word));
    call->return_address = le64_to_cpu(word);
    call->sp = env->regs[R_ESP] + sizeof(word);
    call->args[0] = env->regs[R_EDI];
    call->args[1] = env->regs[R_ESI];
}

void ib_arch_call_backtrace(CPUState *cs, const IbCall *call, IbStack *stack)
{
    ib_x86_walk(cs, call->return_address, call->sp, stack);
}

void ib_arch_call_return(CPUState *cs, const IbCall *call, uint64_t result)
{
    CPUX86State *env = cpu_env(cs);

    env->regs[R_EAX] = result;
    env->regs[R_ESP] = call->sp;
    env->eip = call->return_address;
}

uint64_t ib_arch_call_result(CPUState *cs, uint64_t *sp)
{
    *sp = cpu_env(cs)->regs[R_ESP];
    return cpu_env(cs)->regs[R_EAX];
}

void ib_arch_modules_watch(IbLinuxModules *modules, CPUState *cs)
{
    CPUX86State *env = cpu_env(cs);
    target_ulong cr3 = env->cr[3];

    if (!ib_linux_modules_watch(modules, cs)) {
        env->cr[3] &= ~CR3_USER_TABLES;
        ib_linux_modules_watch(modules, cs);
        env->cr[3] = cr3;
    }
}

/*
 * The first address in struct module that has a size in pages after it is
 * mem[MOD_TEXT], or before Linux 6.4 core_layout.  Later kernels put a flag
 * before the size.
 */
uint32_t ib_arch_module_size(uint64_t node, const uint64_t *word)
{
    uint32_t size = (uint32_t)word[1] > 1 ? word[1] : word[1] >> 32;

    return word[0] >= KERNEL_CODE && !((word[0] | size) % (4 * KiB)) &&
           size < 1 * GiB ? size : 0;
}
