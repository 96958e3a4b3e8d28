/*
 * The call stack and the calling convention of a PowerPC guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu-common.h"
#include "helper_regs.h"
#include "qemu/units.h"
#include "tcg/insn-start-words.h"
#include "calls.h"
#include "guest.h"

static uint64_t ib_ppc_read_word(CPUState *cs, uint64_t address, unsigned size)
{
    uint8_t word[8];

    if (!ib_guest_peek(cs, address, word, size)) {
        return 0;
    }
    return FIELD_EX64(cpu_env(cs)->msr, MSR, LE) ? ldn_le_p(word, size) :
                                                   ldn_be_p(word, size);
}

static void ib_stack_add_frame(IbStack *stack, uint64_t address)
{
    if (address && (!stack->depth ||
                    stack->frames[stack->depth - 1] != address)) {
        stack->frames[stack->depth++] = address;
    }
}

/*
 * Follow the ABI's back chain.  As in a kernel's own traces, the link register
 * can be stale, and so can the return address that the second frame holds.
 */
static void ib_ppc_walk(CPUState *cs, uint64_t pc, bool is_64bit,
                        IbStack *stack)
{
    const CPUPPCState *env = cpu_env(cs);
    unsigned size = is_64bit ? 8 : 4;
    uint64_t frame;

    stack->depth = 0;
    ib_stack_add_frame(stack, pc);
    ib_stack_add_frame(stack, env->lr);

    frame = extract64(env->gpr[1], 0, 8 * size);
    for (int i = 0; i < IB_STACK_DEPTH - 2; i++) {
        frame = ib_ppc_read_word(cs, frame, size);
        if (!frame) {
            break;
        }
        ib_stack_add_frame(
            stack, ib_ppc_read_word(cs, frame + (size == 8 ? 16 : 4), size));
    }
}

void ib_arch_backtrace(CPUState *cs, IbStack *stack)
{
    uint64_t unwound[TARGET_INSN_START_WORDS], pc = cpu_env(cs)->nip;

    /* During a load or store, the program counter is not up to date. */
    if (cs->exception_index < 0 &&
        cpu_unwind_state_data(cs, cs->mem_io_pc, unwound)) {
        pc = unwound[0];
    } else if (cs->exception_index == POWERPC_EXCP_SYSCALL) {
        /* During an hcall, the program counter is past the instruction. */
        pc -= 4;
    }
    ib_ppc_walk(cs, pc, FIELD_EX64(cpu_env(cs)->msr, MSR, SF), stack);
}

void ib_arch_backtrace_at_rest(CPUState *cs, IbStack *stack)
{
    const CPUPPCState *env = cpu_env(cs);
    /* RTAS, where a panic ends, runs in 32-bit mode on the kernel's stack. */
    bool is_64bit = FIELD_EX64(env->msr, MSR, SF) ||
                    (!FIELD_EX64(env->msr, MSR, PR) && env->gpr[1] >> 32);

    ib_ppc_walk(cs, env->nip, is_64bit, stack);
}

void ib_arch_call_read(CPUState *cs, IbCall *call)
{
    const CPUPPCState *env = cpu_env(cs);

    call->return_address = env->lr;
    call->sp = env->gpr[1];
    call->args[0] = env->gpr[3];
    call->args[1] = env->gpr[4];
}

void ib_arch_call_backtrace(CPUState *cs, const IbCall *call, IbStack *stack)
{
    ib_ppc_walk(cs, call->return_address, true, stack);
}

void ib_arch_call_return(CPUState *cs, const IbCall *call, uint64_t result)
{
    cpu_env(cs)->gpr[3] = result;
    cpu_env(cs)->nip = call->return_address;
}

uint64_t ib_arch_call_result(CPUState *cs, uint64_t *sp)
{
    *sp = cpu_env(cs)->gpr[1];
    return cpu_env(cs)->gpr[3];
}

/*
 * A debugger's translation follows the CPU's mode, so the CPU has the kernel's
 * mode while the list is read.  A guest with no MMU set up is read as it is.
 */
void ib_arch_modules_watch(IbLinuxModules *modules, CPUState *cs)
{
    CPUPPCState *env = cpu_env(cs);
    target_ulong msr = env->msr;
    uint32_t hflags = env->hflags;
    bool found;

    env->msr = (msr | R_MSR_IR_MASK | R_MSR_DR_MASK) & ~R_MSR_PR_MASK;
    hreg_compute_hflags(env);
    found = ib_linux_modules_watch(modules, cs);
    env->msr = msr;
    env->hflags = hflags;
    if (!found) {
        ib_linux_modules_watch(modules, cs);
    }
}

/*
 * Up to Linux 4.4, module_core follows module_init, and is followed by sizes of
 * 32 or 64 bits, the greatest of which reaches past the struct itself.
 */
uint32_t ib_arch_module_size(uint64_t node, const uint64_t *word)
{
    uint32_t size = MAX((uint32_t)word[1], (uint32_t)word[2]);

    return !((word[-1] | word[0]) % (4 * KiB)) &&
           (int64_t)(word[1] | word[2]) >= 0 && node - word[0] < size ?
           size : 0;
}
