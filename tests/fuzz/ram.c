/*
 * eHCA fuzzers: guest memory, and who has changed it
 *
 * The driver's writes bypass QEMU, so the dirty log has the adapter's alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bitmap.h"
#include "qemu/units.h"
#include "exec/ram_addr.h"
#include "hw/boards.h"
#include "machine.h"

#define PAGE        (4 * KiB)
#define HEAP_BASE   (16 * MiB)
#define HEAP_BYTES  (2 * MiB)

static unsigned long *dirty_log;
static uint8_t *ram;

/* The RAM of one start.  All else is restored to zeros. */
struct Heap {
    uint64_t top;
    uint8_t kept[HEAP_BYTES];
    DECLARE_BITMAP(open_bytes, HEAP_BYTES);
};

static Heap *heap;
static uint64_t heap_top;
static DECLARE_BITMAP(driver_pages, HEAP_BYTES / PAGE);

static bool in_heap(uint64_t addr, uint64_t len)
{
    return len <= HEAP_BYTES && addr - HEAP_BASE <= HEAP_BYTES - len;
}

void ram_init(void)
{
    MemoryRegion *region = current_machine->ram;
    ram_addr_t first = memory_region_get_ram_addr(region) / PAGE;

    /* QEMU's functions would copy the log, and test it bit by bit. */
    g_assert(TARGET_PAGE_SIZE == PAGE && first % BITS_PER_LONG == 0 &&
             first + RAM_BYTES / PAGE <= DIRTY_MEMORY_BLOCK_SIZE);
    dirty_log = ram_list.dirty_memory[DIRTY_MEMORY_VGA]->blocks[0] +
                BIT_WORD(first);
    ram = memory_region_get_ram_ptr(region);
    memory_region_set_log(region, true, DIRTY_MEMORY_VGA);
    /* New RAM counts as dirty. */
    memory_region_reset_dirty(region, 0, RAM_BYTES, DIRTY_MEMORY_VGA);
}

uint64_t ram_alloc(HcaIo *io, uint64_t size, uint32_t align)
{
    uint64_t addr = QEMU_ALIGN_UP(heap_top, align);

    if (!in_heap(addr, size)) {
        return 0;
    }
    heap_top = addr + size;
    return addr;
}

void ram_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    if (in_heap(addr, len)) {
        memcpy(buf, ram + addr, len);
    } else {
        memset(buf, 0, len);
    }
}

void ram_write(HcaIo *io, uint64_t addr, const void *buf, size_t len)
{
    if (len && in_heap(addr, len)) {
        uint64_t first = (addr - HEAP_BASE) / PAGE;

        memcpy(ram + addr, buf, len);
        bitmap_set(driver_pages, first,
                   DIV_ROUND_UP(addr - HEAP_BASE + len, PAGE) - first);
    }
}

void ram_open(uint64_t addr, size_t len)
{
    g_assert(in_heap(addr, len));
    bitmap_set(heap->open_bytes, addr - HEAP_BASE, len);
}

static void check_page(uint64_t addr)
{
    const unsigned long *open = heap->open_bytes;
    uint64_t start = addr - HEAP_BASE, end = start + PAGE;

    if (!in_heap(addr, PAGE) || find_next_bit(open, end, start) == end) {
        fail("the adapter wrote to the page at 0x%" PRIx64, addr);
    }
    while ((start = find_next_zero_bit(open, end, start)) < end) {
        uint64_t stop = find_next_bit(open, end, start);

        if (memcmp(ram + HEAP_BASE + start, heap->kept + start, stop - start)) {
            fail("the adapter wrote outside a region, at or after 0x%" PRIx64,
                 HEAP_BASE + start);
        }
        start = stop;
    }
}

static void restore_page(uint64_t addr)
{
    if (in_heap(addr, PAGE)) {
        memcpy(ram + addr, heap->kept + (addr - HEAP_BASE), PAGE);
    } else {
        memset(ram + addr, 0, PAGE);
    }
}

/* Call @visit with each page whose bit is set, and clear the bits. */
static void drain(unsigned long *bitmap, uint64_t base, uint64_t bytes,
                  void (*visit)(uint64_t addr))
{
    const size_t pages = bytes / PAGE;

    for (size_t i = 0; (i = find_next_bit(bitmap, pages, i)) < pages; i++) {
        visit(base + i * PAGE);
        clear_bit(i, bitmap);
    }
}

static void check_and_restore_page(uint64_t addr)
{
    check_page(addr);
    restore_page(addr);
}

void ram_restore(bool guard)
{
    drain(dirty_log, 0, RAM_BYTES,
          guard ? check_and_restore_page : restore_page);
    drain(driver_pages, HEAP_BASE, HEAP_BYTES, restore_page);
    heap_top = heap->top;
}

void ram_keep(void)
{
    memcpy(heap->kept, ram + HEAP_BASE, HEAP_BYTES);
    heap->top = heap_top;
    ram_restore(false);
}

Heap *ram_new_heap(void)
{
    /* Mapped, so that no search for leaks reads it */
    Heap *new = qemu_anon_ram_alloc(sizeof(Heap), NULL, false, false);

    new->top = HEAP_BASE;
    ram_use(new);
    return new;
}

void ram_use(Heap *next)
{
    if (next != heap) {
        memcpy(ram + HEAP_BASE, next->kept,
               MAX(next->top, heap ? heap->top : 0) - HEAP_BASE);
    }
    heap = next;
    heap_top = heap->top;
}
