/*
 * The toy kernel: what its files offer to each other
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef KERNEL_H
#define KERNEL_H

#include "exports.h"
#include "machine.h"

#define MSR_EE 0x8000
#define MSR_DR 0x10

/* The emulator hooks the entry of such a function, by its name. */
#define HOOKED __attribute__((noipa))

static inline uint64_t msr_get(void)
{
    uint64_t msr;

    asm volatile("mfmsr %0" : "=r"(msr));
    return msr;
}

static inline void msr_set(uint64_t msr)
{
    asm volatile("mtmsrd %0; isync" : : "r"(msr) : "memory");
}

/* Clear @bits of the MSR, and return the value to restore with msr_set(). */
static inline uint64_t msr_clear(uint64_t bits)
{
    uint64_t msr = msr_get();

    msr_set(msr & ~bits);
    return msr;
}

static inline uintptr_t round_up(uintptr_t value, uintptr_t alignment)
{
    return (value + alignment - 1) & -alignment;
}

/* entry.S */
extern const uint32_t initrd_start, initrd_size;
extern const uint32_t trap_stub[3];
void kernel_start(void);
void trap_entry(void);

typedef struct Registers {
    uint64_t gpr[13];
    uint64_t nip, msr, lr, ctr, xer, cr;
} Registers;

/* traps.c */
extern bool in_interrupt;
void traps_init(void);
void trap(uint64_t vector, const Registers *regs);

/* mmu.c */
void mmu_init(void);
bool mmu_is_mapped(uintptr_t address);

/* report.c */
void dump_stack(void);
NORETURN void die(const char *what, unsigned signal, uint64_t nip, uint64_t lr,
                  uint64_t sp);
NORETURN void panic(const char *message);
void report_warning(const char *file, unsigned line, const char *message);

#define WARN(message) report_warning(__FILE_NAME__, __LINE__, message)

/* sleep.c */
#define NO_DEADLINE UINT64_MAX

void sleep_init(void);

/* Reports a call in atomic context, and then returns false. */
bool might_sleep(void);

/* Sleep until @is_over(@data); false at @deadline, or in atomic context. */
bool sleep_until(bool (*is_over)(void *data), void *data, uint64_t deadline);

/* main.c.  Sends a heartbeat if one is due, and returns when the next is. */
uint64_t heartbeat(void);

/* pages.c and slab.c.  The checks report writes to any freed memory. */
#define POISON_FREE 0x6b

void pages_check(void);
void slab_check(void);

/* initramfs.c */
typedef struct File {
    const char *data;           /* NULL if there is no such file */
    size_t size;
} File;

File initramfs_find(const char *path);

/* module.c */
#define MODULE_NAME "ib_ehca"

/* Returns NULL, or why the module has not been loaded. */
const char *module_load(void);
void module_unload(void);
bool module_is_loaded(void);

/* Print " .function+0xOFFSET/0xSIZE [module]", or else the address. */
void module_print_symbol(uint64_t address);

/* bus.c */
void bus_init(void);
bool bus_has_device(void);
bool bus_wait_for_port(unsigned ms);
const Workload *bus_find_workload(const char *name);
int bus_run_workload(const Workload *workload);

/* shell.c.  Runs a list of commands, which it overwrites; gives the status. */
unsigned shell_run(char *list);

#endif
