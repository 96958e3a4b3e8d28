/*
 * Bare-metal runtime: the driver library's accessors
 *
 * In real mode a pointer is a guest physical address.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "machine.h"

/* Enough for the demo's connections with MAX_NODES peers */
#define HEAP_SIZE (6 * 1024 * 1024)

/* A bump allocator, which starts over when all its memory has been freed */
static uint8_t heap[HEAP_SIZE];
static uint64_t heap_used, heap_live;

static void io_barrier(void)
{
    asm volatile("sync" : : : "memory");
}

static void io_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    io_barrier();
    memcpy(buf, (const void *)addr, len);
}

static void io_write(HcaIo *io, uint64_t addr, const void *buf, size_t len)
{
    memcpy((void *)addr, buf, len);
    io_barrier();
}

static uint64_t io_reg_read(HcaIo *io, uint64_t addr)
{
    uint64_t value;

    asm volatile("sync; ldx %0,0,%1" : "=r"(value) : "r"(addr) : "memory");
    return value;
}

static void io_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    asm volatile("sync; stdx %0,0,%1" : : "r"(value), "r"(addr) : "memory");
}

static int io_hcall(HcaIo *io, uint64_t opcode, uint64_t regs[HCA_HCALL_REGS])
{
    return hcall(opcode, regs);
}

static uint64_t io_alloc(HcaIo *io, uint64_t size, uint32_t align)
{
    uint64_t base = (uintptr_t)heap;
    uint64_t addr = (base + heap_used + align - 1) & -(uint64_t)align;

    if (size > HEAP_SIZE || addr + size > base + HEAP_SIZE) {
        return 0;
    }
    heap_used = addr + size - base;
    heap_live += size;
    memset((void *)addr, 0, size);
    return addr;
}

static void io_free(HcaIo *io, uint64_t addr, uint64_t size)
{
    heap_live -= size;
    if (!heap_live) {
        heap_used = 0;
    }
}

static bool io_wait(HcaIo *io, unsigned round)
{
    static uint64_t deadline;

    if (round == 0) {
        deadline = new_deadline();
    }
    return sleep_before(deadline);
}

HcaIo machine_io = {
    .read = io_read,
    .write = io_write,
    .reg_read = io_reg_read,
    .reg_write = io_reg_write,
    .hcall = io_hcall,
    .alloc = io_alloc,
    .free = io_free,
    .wait = io_wait,
};
