/*
 * The toy kernel: interrupts and fatal exceptions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

enum {
    VECTOR_DATA_STORAGE = 0x300,
    VECTOR_DATA_SEGMENT = 0x380,
    VECTOR_INSTRUCTION_STORAGE = 0x400,
    VECTOR_INSTRUCTION_SEGMENT = 0x480,
    VECTOR_EXTERNAL = 0x500,
    VECTOR_PROGRAM = 0x700,
    VECTOR_DECREMENTER = 0x900,
};

#define SIGILL 4
#define SIGSEGV 11

#define INSN_BRANCH_ABSOLUTE 0x48000002u
#define PRIORITY_NORMAL 5
#define PRIORITY_NONE 0xff
#define XIRR_SOURCE 0xffffff

typedef struct Handler {
    uint32_t source;            /* 0 if the slot is free */
    void (*function)(void *data);
    void *data;
} Handler;

bool in_interrupt;
static Handler handlers[4];

static void traps_set_vector(uintptr_t vector)
{
    const uint32_t code[] = {
        trap_stub[0], trap_stub[1], trap_stub[2] | vector,
        INSN_BRANCH_ABSOLUTE | (uintptr_t)trap_entry,
    };

    memcpy((void *)vector, code, sizeof(code));
    asm volatile("dcbst 0,%0; sync; icbi 0,%0; isync"
                 : : "r"(vector) : "memory");
}

/* Requires real mode, as the vectors are not mapped. */
void traps_init(void)
{
    static const uint16_t vectors[] = {
        VECTOR_DATA_STORAGE, VECTOR_DATA_SEGMENT, VECTOR_INSTRUCTION_STORAGE,
        VECTOR_INSTRUCTION_SEGMENT, VECTOR_EXTERNAL, VECTOR_PROGRAM,
        VECTOR_DECREMENTER,
    };
    uint64_t accept_all[HCA_HCALL_REGS] = { PRIORITY_NONE };

    irq_init();
    for (size_t i = 0; i < ARRAY_SIZE(vectors); i++) {
        traps_set_vector(vectors[i]);
    }
    hcall(H_CPPR, accept_all);
}

static Handler *traps_find_handler(uint32_t source)
{
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
        if (handlers[i].source == source) {
            return &handlers[i];
        }
    }
    return NULL;
}

int request_irq(uint32_t source, void (*handler)(void *data), void *data)
{
    uint64_t msr = msr_clear(MSR_EE);
    Handler *slot = traps_find_handler(0);
    int error = !slot || traps_find_handler(source) ? -EBUSY :
                !rtas_set_irq(source, PRIORITY_NORMAL) ? -EINVAL : 0;

    if (!error) {
        *slot = (Handler) { source, handler, data };
    }
    msr_set(msr);
    return error;
}

void free_irq(uint32_t source)
{
    uint64_t msr = msr_clear(MSR_EE);
    Handler *slot = source ? traps_find_handler(source) : NULL;

    if (slot) {
        rtas_set_irq(source, PRIORITY_NONE);
        slot->source = 0;
    } else {
        WARN("Trying to release an interrupt that has no handler");
    }
    msr_set(msr);
}

static void traps_dispatch(void)
{
    uint64_t regs[HCA_HCALL_REGS] = { 0 };
    const Handler *handler;

    hcall(H_XIRR, regs);
    if (!(regs[0] & XIRR_SOURCE)) {
        return;
    }
    handler = traps_find_handler(regs[0] & XIRR_SOURCE);
    if (handler) {
        in_interrupt = true;
        handler->function(handler->data);
        in_interrupt = false;
    }
    hcall(H_EOI, regs);
}

static NORETURN void traps_bad_access(const char *kind, uint64_t address,
                                      const Registers *regs)
{
    print("Unable to handle kernel paging request for %s at address 0x%08lx\n"
          "Faulting instruction address: 0x%lx\n", kind, address, regs->nip);
    die("Kernel access of bad area", SIGSEGV, regs->nip, regs->lr,
        regs->gpr[1]);
}

void trap(uint64_t vector, const Registers *regs)
{
    uint64_t address;

    msr_set(msr_get() | MSR_DR);
    switch (vector) {
    case VECTOR_EXTERNAL:
        traps_dispatch();
        break;
    case VECTOR_DECREMENTER:
        asm volatile("mtdec %0" : : "r"(INT32_MAX));
        break;
    case VECTOR_DATA_STORAGE:
    case VECTOR_DATA_SEGMENT:
        asm volatile("mfdar %0" : "=r"(address));
        traps_bad_access("data", address, regs);
    case VECTOR_INSTRUCTION_STORAGE:
    case VECTOR_INSTRUCTION_SEGMENT:
        traps_bad_access("instruction fetch", regs->nip, regs);
    default:
        die("Exception in kernel mode", SIGILL, regs->nip, regs->lr,
            regs->gpr[1]);
    }
}
