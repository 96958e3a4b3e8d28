/*
 * The toy kernel: address translation, so that a bad pointer faults
 *
 * Only data accesses are translated.  The kernel, which contains its heaps, and
 * the initramfs after it are mapped at their physical addresses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define H_ENTER 0x08

#define SEGMENT_SIZE 0x10000000
#define SLB_VALID 0x08000000
#define PTES_PER_GROUP 8
#define PTE_VALID 1
/* Referenced, changed, coherent, and writable */
#define PTE_ATTRIBUTES 0x192

bool mmu_is_mapped(uintptr_t address)
{
    return address >= (uintptr_t)kernel_start &&
           address < initrd_start + initrd_size;
}

/* With a VSID of 0, the hash of a page is its number. */
static bool mmu_map(uintptr_t address, uint64_t hash_mask)
{
    uint64_t regs[HCA_HCALL_REGS] = {
        0, (address / PAGE_SIZE & hash_mask) * PTES_PER_GROUP,
        address >> 23 << 7 | PTE_VALID, address | PTE_ATTRIBUTES,
    };

    return hcall(H_ENTER, regs) == H_SUCCESS;
}

void mmu_init(void)
{
    uint64_t hash_mask = SEGMENT_SIZE / PAGE_SIZE - 1;

    if (!initrd_size || initrd_start + initrd_size > SEGMENT_SIZE) {
        panic("the initramfs is missing, or is not in the first 256 MiB");
    }
    for (uintptr_t page = (uintptr_t)kernel_start; mmu_is_mapped(page);
         page += PAGE_SIZE) {
        /* Find the table's size: H_ENTER refuses a group past its end. */
        while (!mmu_map(page, hash_mask)) {
            BUG_ON(!hash_mask);
            hash_mask >>= 1;
        }
    }
    asm volatile("slbia; slbmte %0,%1; isync"
                 : : "r"(0), "r"(SLB_VALID) : "memory");
    msr_set(msr_get() | MSR_DR);
}

/* Registers are accessed in real mode, and so need no mapping. */
uint64_t readq(uint64_t address)
{
    uint64_t msr = msr_clear(MSR_DR), value;

    asm volatile("sync; ldx %0,0,%1" : "=r"(value) : "r"(address) : "memory");
    msr_set(msr);
    return value;
}

void writeq(uint64_t value, uint64_t address)
{
    uint64_t msr = msr_clear(MSR_DR);

    asm volatile("sync; stdx %0,0,%1" : : "r"(value), "r"(address) : "memory");
    msr_set(msr);
}
