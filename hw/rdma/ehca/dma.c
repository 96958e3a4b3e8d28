/*
 * The adapter's only access to guest memory
 *
 * The adapter reaches plain RAM and nothing else.  Hcalls and timers are
 * outside QEMU's re-entrancy guard, so a queue on registers would recurse.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "exec/address-spaces.h"
#include "exec/ram_addr.h"
#include "dma.h"
#include "state.h"
#include "trace.h"

#define CACHE_LINE 64
/* After this much of a page, the host's own prefetcher takes over. */
#define PREFETCH_BYTES 1024

/*
 * The stretch of RAM that was used last, until the memory map changes.  That
 * takes the BQL, so a pointer into the stretch is good while the BQL is held.
 */
static MemoryRegionCache ram;
static uint64_t ram_start;
static ram_addr_t ram_offset;   /* of its first byte, in the dirty bitmaps */

static void ehca_dma_forget_ram(MemoryListener *listener)
{
    address_space_cache_destroy(&ram);
    ram.len = 0;
}

static MemoryListener listener = { .name = "ehca",
                                   .commit = ehca_dma_forget_ram };

static bool ehca_dma_is_cached(uint64_t address, size_t length)
{
    return address - ram_start < ram.len &&
           length <= ram.len - (address - ram_start);
}

/* Cache from @start to the end of the stretch of RAM that it lies in. */
static void ehca_dma_cache_from(uint64_t start, uint64_t most)
{
    ehca_dma_forget_ram(NULL);
    address_space_cache_init(&ram, &address_space_memory, start, most, true);
    if (!ram.ptr) {
        ehca_dma_forget_ram(NULL);
        return;
    }
    ram_start = start;
    ram_offset = memory_region_get_ram_addr(ram.mrs.mr) + ram.xlat;
}

static void ehca_dma_cache_ram(uint64_t address)
{
    MemoryRegionSection at = memory_region_find(get_system_memory(), address,
                                                1);

    if (!listener.address_space) {
        memory_listener_register(&listener, &address_space_memory);
    }
    if (at.mr && memory_access_is_direct(at.mr, true, MEMTXATTRS_UNSPECIFIED)) {
        uint64_t size = memory_region_size(at.mr);

        ehca_dma_cache_from(address - MIN(at.offset_within_region, address),
                            size);
        if (!ehca_dma_is_cached(address, 1)) {
            /* The region is mapped only in part, or another covers a part. */
            ehca_dma_cache_from(address, size);
        }
    }
    memory_region_unref(at.mr);
}

static inline void *ehca_dma_locate(uint64_t address, size_t length)
{
    if (unlikely(!ehca_dma_is_cached(address, length))) {
        ehca_dma_cache_ram(address);
        if (!ehca_dma_is_cached(address, length)) {
            return NULL;
        }
    }
    return (uint8_t *)ram.ptr + (address - ram_start);
}

/* The bitmap has a 1 for a page from which no code has been translated. */
static bool ehca_dma_may_hold_code(ram_addr_t first, size_t length)
{
    const DirtyMemoryBlocks *map = ram_list.dirty_memory[DIRTY_MEMORY_CODE];
    unsigned long page = first >> TARGET_PAGE_BITS;

    return page != (first + length - 1) >> TARGET_PAGE_BITS ||
           !test_bit(page % DIRTY_MEMORY_BLOCK_SIZE,
                     map->blocks[page / DIRTY_MEMORY_BLOCK_SIZE]);
}

/* After a store: dirty the pages, and drop the code that came from them. */
static inline void ehca_dma_mark_dirty(uint64_t address, size_t length)
{
    uint64_t offset = address - ram_start;

    if (unlikely(global_dirty_tracking || ram.mrs.mr->dirty_log_mask ||
                 ehca_dma_may_hold_code(ram_offset + offset, length))) {
        address_space_cache_invalidate(&ram, offset, length);
    }
}

bool ehca_dma_valid(uint64_t address, uint64_t length)
{
    return ehca_dma_locate(address, length);
}

void *ehca_dma_borrow(uint64_t address, size_t length)
{
    void *host = ehca_dma_locate(address, length);

    trace_ehca_dma_read(address, length, host != NULL);
    if (host && ehca_hook_dma_wanted) {
        ehca_hook_dma(address, host, length, false);
    }
    return host;
}

void ehca_dma_prefetch(uint64_t address)
{
    const uint8_t *host;

    if (!ehca_dma_is_cached(address, PREFETCH_BYTES)) {
        return;
    }
    host = (uint8_t *)ram.ptr + (address - ram_start);
#pragma GCC unroll 16
    for (unsigned at = 0; at < PREFETCH_BYTES; at += CACHE_LINE) {
        __builtin_prefetch(host + at, 0, 2);
    }
}

bool ehca_dma_read(uint64_t address, void *data, size_t length)
{
    const void *host = ehca_dma_borrow(address, length);

    if (host) {
        memcpy(data, host, length);
    }
    return host;
}

/*
 * A program may poll the end of an RDMA write, as MPI libraries do on the eHCA.
 * memmove() stores in any order, so the last aligned word gets its own store.
 * A guest can send a buffer to a place that overlaps it.
 */
static inline void ehca_dma_copy(uint8_t *to, const uint8_t *from,
                                 size_t length)
{
    bool word = length >= sizeof(uintptr_t) &&
                QEMU_PTR_IS_ALIGNED(to + length, sizeof(uintptr_t));
    size_t size = word ? sizeof(uintptr_t) : 1, rest = length - size;
    uintptr_t last = ldn_he_p(from + rest, size);

    memmove(to, from, rest);
    if (word) {
        qatomic_store_release((uintptr_t *)(to + rest), last);
    } else {
        qatomic_store_release(to + rest, last);
    }
}

bool ehca_dma_write(uint64_t address, const void *data, size_t length)
{
    void *host = ehca_dma_locate(address, length);

    trace_ehca_dma_write(address, length, host != NULL);
    if (!host) {
        return false;
    }
    if (ehca_hook_dma_wanted) {
        ehca_hook_dma(address, data, length, true);
    }
    ehca_dma_copy(host, data, length);
    ehca_dma_mark_dirty(address, length);
    return true;
}

bool ehca_dma_store(uint64_t address, uint64_t value)
{
    uint64_t *host = ehca_dma_locate(address, sizeof(value));

    trace_ehca_dma_write(address, sizeof(value), host != NULL);
    if (!host) {
        return false;
    }
    value = cpu_to_be64(value);
    if (ehca_hook_dma_wanted) {
        ehca_hook_dma(address, &value, sizeof(value), true);
    }
    stq_he_p(host, value);
    ehca_dma_mark_dirty(address, sizeof(value));
    return true;
}
