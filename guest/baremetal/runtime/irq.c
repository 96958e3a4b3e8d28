/*
 * Bare-metal runtime: exception vectors, XICS interrupts and waiting
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "machine.h"

#define VECTOR_FIRST 0x100
#define VECTOR_EXTERNAL 0x500
#define VECTOR_DECREMENTER 0x900
#define VECTOR_END 0x1000
#define VECTOR_STEP 0x20

#define INSN_BRANCH_ABSOLUTE 0x48000002u
#define INSN_LINK 1u

#define PRIORITY_NORMAL 5
#define PRIORITY_NONE 0xff
#define XIRR_SOURCE 0xffffff

static Irq *irqs;
static uint64_t ticks_per_ms;

static void irq_set_vector(uintptr_t vector, void (*handler)(void),
                           uint32_t link)
{
    uint32_t insn = INSN_BRANCH_ABSOLUTE | (uintptr_t)handler | link;

    asm volatile("stwx %0,0,%1; dcbst 0,%1; sync; icbi 0,%1; isync"
                 : : "r"(insn), "r"(vector) : "memory");
}

void irq_init(void)
{
    ticks_per_ms = firmware_timebase_hz() / 1000;

    for (uintptr_t v = VECTOR_FIRST; v < VECTOR_END; v += VECTOR_STEP) {
        irq_set_vector(v, on_unexpected, INSN_LINK);
    }
    irq_set_vector(VECTOR_EXTERNAL, on_external, 0);
    irq_set_vector(VECTOR_DECREMENTER, on_decrementer, 0);
}

void unexpected_exception(uint64_t vector, uint64_t pc)
{
    fail("the CPU took exception 0x%lx at address 0x%lx", vector, pc);
}

void irq_request(Irq *irq, uint32_t source)
{
    uint64_t accept_all[HCA_HCALL_REGS] = { PRIORITY_NONE };

    if (!rtas_set_irq(source, PRIORITY_NORMAL) || hcall(H_CPPR, accept_all)) {
        fail("cannot route interrupt 0x%x; the machine needs XICS", source);
    }
    *irq = (Irq) { .source = source, .next = irqs };
    irqs = irq;
}

void irq_release(Irq *irq)
{
    Irq **link = &irqs;

    while (*link != irq) {
        link = &(*link)->next;
    }
    *link = irq->next;
    rtas_set_irq(irq->source, PRIORITY_NONE);
}

void irq_dispatch(void)
{
    uint64_t regs[HCA_HCALL_REGS] = { 0 };

    hcall(H_XIRR, regs);
    for (Irq *irq = irqs; irq; irq = irq->next) {
        if (irq->source == (regs[0] & XIRR_SOURCE)) {
            irq->pending = true;
            irq->count++;
        }
    }
    hcall(H_EOI, regs);
}

uint64_t deadline_in(unsigned ms)
{
    return __builtin_ppc_get_timebase() + ms * ticks_per_ms;
}

uint64_t new_deadline(void)
{
    return deadline_in(TIMEOUT_SECONDS * 1000);
}

bool has_passed(uint64_t deadline)
{
    return __builtin_ppc_get_timebase() >= deadline;
}

bool sleep_before(uint64_t deadline)
{
    int64_t left = deadline - __builtin_ppc_get_timebase();

    if (left <= 0) {
        return false;
    }
    cpu_sleep(left < INT32_MAX ? left : INT32_MAX);
    return true;
}

bool irq_wait(Irq *irq, uint64_t deadline)
{
    while (!irq->pending) {
        if (!sleep_before(deadline)) {
            return false;
        }
    }
    irq->pending = false;
    return true;
}
