/*
 * eHCA driver library: scattered pages and byte order
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hca-io.h"

bool hca_pages_alloc(HcaPages *pages, HcaIo *io, uint32_t count, unsigned shift)
{
    uint64_t pitch = UINT64_C(2) << shift;
    uint64_t size = pitch * count;
    uint64_t base = io->alloc(io, size, UINT32_C(1) << shift);

    if (!base) {
        *pages = (HcaPages) { 0 };
        return false;
    }
    *pages = (HcaPages) {
        .io = io,
        .first = base + size - pitch,
        .stride = -(int64_t)pitch,
        .count = count,
        .shift = shift,
        .owned = base,
        .owned_size = size,
    };
    return true;
}

HcaPages hca_pages_at(HcaIo *io, uint64_t addr, uint32_t count, unsigned shift)
{
    return (HcaPages) {
        .io = io,
        .first = addr,
        .stride = INT64_C(1) << shift,
        .count = count,
        .shift = shift,
    };
}

void hca_pages_free(HcaPages *pages)
{
    if (pages->owned) {
        pages->io->free(pages->io, pages->owned, pages->owned_size);
    }
    *pages = (HcaPages) { 0 };
}

uint64_t hca_page(const HcaPages *pages, uint32_t index)
{
    return pages->first + pages->stride * index;
}

static uint32_t hca_offset_in_page(const HcaPages *pages, uint64_t offset)
{
    return offset & ((UINT32_C(1) << pages->shift) - 1);
}

uint64_t hca_pages_addr(const HcaPages *pages, uint64_t offset)
{
    return hca_page(pages, offset >> pages->shift) +
           hca_offset_in_page(pages, offset);
}

/* How many of @len bytes lie in the same page as @offset. */
static size_t hca_run_length(const HcaPages *pages, uint64_t offset, size_t len)
{
    size_t room = (UINT32_C(1) << pages->shift) - hca_offset_in_page(pages,
                                                                     offset);

    return len < room ? len : room;
}

void hca_pages_read(const HcaPages *pages, uint64_t offset, void *buf,
                    size_t len)
{
    for (size_t done = 0, run; done < len; done += run) {
        run = hca_run_length(pages, offset + done, len - done);
        pages->io->read(pages->io, hca_pages_addr(pages, offset + done),
                        (uint8_t *)buf + done, run);
    }
}

void hca_pages_write(const HcaPages *pages, uint64_t offset, const void *buf,
                     size_t len)
{
    for (size_t done = 0, run; done < len; done += run) {
        run = hca_run_length(pages, offset + done, len - done);
        pages->io->write(pages->io, hca_pages_addr(pages, offset + done),
                         (const uint8_t *)buf + done, run);
    }
}

uint64_t hca_load(const uint8_t *from, unsigned size)
{
    uint64_t value = 0;

#pragma GCC unroll 8
    for (unsigned i = 0; i < size; i++) {
        value = value << 8 | from[i];
    }
    return value;
}

void hca_store(uint8_t *to, unsigned size, uint64_t value)
{
#pragma GCC unroll 8
    for (unsigned i = 0; i < size; i++) {
        to[size - 1 - i] = value;
        value >>= 8;
    }
}
