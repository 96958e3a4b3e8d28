/*
 * eHCA driver library: how it reaches the machine
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HCA_IO_H
#define HCA_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An hcall has its inputs, and then its outputs, in r4 to r12. */
#define HCA_HCALL_REGS 9

/*
 * The accessors.  Embed this in a structure of your own to give them state.
 *
 * An address is whatever they agree on: guest physical where hcalls are made,
 * a pointer in a process that only works the queues.  Accesses must reach the
 * adapter in the order of the calls.
 */
typedef struct HcaIo HcaIo;
struct HcaIo {
    /* Enough for hca-queue.h.  Register values are in host byte order. */
    void (*read)(HcaIo *io, uint64_t addr, void *buf, size_t len);
    void (*write)(HcaIo *io, uint64_t addr, const void *buf, size_t len);
    uint64_t (*reg_read)(HcaIo *io, uint64_t addr);
    void (*reg_write)(HcaIo *io, uint64_t addr, uint64_t value);

    /* Returns the status and replaces @regs with the outputs. */
    int (*hcall)(HcaIo *io, uint64_t opcode, uint64_t regs[HCA_HCALL_REGS]);

    /* Returns zeroed memory, or 0.  @align is a power of two. */
    uint64_t (*alloc)(HcaIo *io, uint64_t size, uint32_t align);
    void (*free)(HcaIo *io, uint64_t addr, uint64_t size);

    /*
     * Wait, so that the adapter can work.  @round counts, from 0, the waits for
     * one condition.  Returns false to give up.
     */
    bool (*wait)(HcaIo *io, unsigned round);
};

/* Equally spaced pages of one size, addressed as if they were contiguous */
typedef struct HcaPages {
    HcaIo *io;
    uint64_t first;             /* address of page 0 */
    int64_t stride;             /* from one page to the next */
    uint32_t count;
    unsigned shift;             /* log2 of the page size */
    uint64_t owned;             /* the allocation behind them, or 0 */
    uint64_t owned_size;
} HcaPages;

/*
 * Allocate pages that descend in memory, with an unused page above each, so
 * that an adapter which runs on past the end of a page is found out.
 */
bool hca_pages_alloc(HcaPages *pages, HcaIo *io, uint32_t count,
                     unsigned shift);

/* Describe contiguous memory, which the caller still owns. */
HcaPages hca_pages_at(HcaIo *io, uint64_t addr, uint32_t count, unsigned shift);

void hca_pages_free(HcaPages *pages);

uint64_t hca_page(const HcaPages *pages, uint32_t index);
uint64_t hca_pages_addr(const HcaPages *pages, uint64_t offset);
void hca_pages_read(const HcaPages *pages, uint64_t offset, void *buf,
                    size_t len);
void hca_pages_write(const HcaPages *pages, uint64_t offset, const void *buf,
                     size_t len);

/* Load and store a big-endian number of @size bytes, at any alignment. */
uint64_t hca_load(const uint8_t *from, unsigned size);
void hca_store(uint8_t *to, unsigned size, uint64_t value);

#endif
