/*
 * The toy driver: the accessors through which the library reaches the kernel
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "toy.h"

#define MAX_HCALL_ATTEMPTS 16

int toy_errno(int status)
{
    return !status ? 0 : status == HCA_E_NO_MEMORY ? -ENOMEM : -EIO;
}

static void toy_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    asm volatile("sync" : : : "memory");
    memcpy(buf, (const void *)addr, len);
}

static void toy_write(HcaIo *io, uint64_t addr, const void *buf, size_t len)
{
    memcpy((void *)addr, buf, len);
}

static uint64_t toy_reg_read(HcaIo *io, uint64_t addr)
{
    return readq(addr);
}

static void toy_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    writeq(value, addr);
}

/*
 * A refused H_FREE_RESOURCE would leak, and a refused H_RESET_EVENTS would
 * silence the NEQ, so these are repeated.  hca_destroy_cq() handles H_R_STATE.
 */
static int ehca_hcall(HcaIo *io, uint64_t opcode, uint64_t regs[HCA_HCALL_REGS])
{
    bool retry = opcode == H_FREE_RESOURCE || opcode == H_RESET_EVENTS;
    uint64_t inputs[HCA_HCALL_REGS];

    memcpy(inputs, regs, sizeof(inputs));
    for (unsigned attempt = 1;; attempt++) {
        int status = hcall(opcode, regs);

        if (!retry || status == H_SUCCESS || status == H_R_STATE ||
            attempt == MAX_HCALL_ATTEMPTS) {
            return status;
        }
        if (status >= HCA_LONG_BUSY_FIRST && status <= HCA_LONG_BUSY_LAST) {
            io->wait(io, attempt);
        }
        memcpy(regs, inputs, sizeof(inputs));
    }
}

/* The library asks for no alignment above a page. */
static uint64_t toy_alloc_pages(HcaIo *io, uint64_t size, uint32_t align)
{
    void *pages;

    if (size <= PAGE_SIZE) {
        return get_zeroed_page(GFP_KERNEL);
    }
    pages = vmalloc(size);
    return pages ? (uintptr_t)memset(pages, 0, size) : 0;
}

static void toy_free_pages(HcaIo *io, uint64_t addr, uint64_t size)
{
    if (size <= PAGE_SIZE) {
        free_pages(addr, 0);
    } else {
        vfree((void *)addr);
    }
}

static bool toy_backoff(HcaIo *io, unsigned round)
{
    msleep(1);
    return true;
}

static bool toy_backoff_in_interrupt(HcaIo *io, unsigned round)
{
    if (PLANTED) {
        /* Bug: an interrupt handler must not sleep. */
        msleep(1);
    } else {
        udelay(10);
    }
    return true;
}

HcaIo toy_io = {
    .read = toy_read,
    .write = toy_write,
    .reg_read = toy_reg_read,
    .reg_write = toy_reg_write,
    .hcall = ehca_hcall,
    .alloc = toy_alloc_pages,
    .free = toy_free_pages,
    .wait = toy_backoff,
};

HcaIo toy_irq_io = {
    .hcall = ehca_hcall,
    .wait = toy_backoff_in_interrupt,
};
