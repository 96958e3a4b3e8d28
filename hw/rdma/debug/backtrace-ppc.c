/*
 * The call stack of a PowerPC guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu-common.h"
#include "hw/rdma/debug/backtrace.h"
#include "tcg/insn-start-words.h"

static uint64_t ib_ppc_read_word(CPUState *cs, IbPeekFn *peek, uint64_t address,
                                 unsigned size)
{
    uint8_t word[8];

    if (!peek(cs, address, word, size)) {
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
void ib_ppc_backtrace(CPUState *cs, IbPeekFn *peek, IbStack *stack)
{
    uint64_t unwound[TARGET_INSN_START_WORDS], frame;
    CPUPPCState *env;
    unsigned size;

    stack->depth = 0;
    env = cpu_env(cs);
    size = FIELD_EX64(env->msr, MSR, SF) ? 8 : 4;
    /* During a load or store, the program counter is not up to date. */
    if (cs->exception_index < 0 &&
        cpu_unwind_state_data(cs, cs->mem_io_pc, unwound)) {
        ib_stack_add_frame(stack, unwound[0]);
    } else if (cs->exception_index == POWERPC_EXCP_SYSCALL) {
        /* During an hcall, the program counter is past the instruction. */
        ib_stack_add_frame(stack, env->nip - 4);
    } else {
        ib_stack_add_frame(stack, env->nip);
    }
    ib_stack_add_frame(stack, env->lr);

    frame = extract64(env->gpr[1], 0, 8 * size);
    for (int i = 0; i < IB_STACK_DEPTH - 2; i++) {
        frame = ib_ppc_read_word(cs, peek, frame, size);
        if (!frame) {
            break;
        }
        ib_stack_add_frame(
            stack,
            ib_ppc_read_word(cs, peek, frame + (size == 8 ? 16 : 4), size));
    }
}
