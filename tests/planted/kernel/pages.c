/*
 * The toy kernel: whole pages, which are poisoned while they are free
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define PAGES 256
#define WORDS (PAGE_SIZE / sizeof(uint64_t))
#define POISON_WORD (POISON_FREE * UINT64_C(0x0101010101010101))

/* The last two mark the first page of an allocation. */
typedef enum PageState {
    PAGE_NEW,
    PAGE_POISONED,
    PAGE_TAIL,
    PAGE_SINGLE,
    PAGE_VMALLOC,
} PageState;

static uint64_t pages[PAGES][WORDS] __attribute__((aligned(PAGE_SIZE)));
static PageState states[PAGES];

static void pages_fill(size_t page, uint64_t word)
{
    for (size_t i = 0; i < WORDS; i++) {
        pages[page][i] = word;
    }
}

static void pages_check_poison(size_t page)
{
    for (size_t i = 0; states[page] == PAGE_POISONED && i < WORDS; i++) {
        if (pages[page][i] != POISON_WORD) {
            print("BUG: pagealloc: memory corruption at 0x%lx\n",
                  (uintptr_t)&pages[page][i]);
            dump_stack();
            pages_fill(page, POISON_WORD);
        }
    }
}

void pages_check(void)
{
    for (size_t page = 0; page < PAGES; page++) {
        pages_check_poison(page);
    }
}

static void *pages_alloc(size_t count, PageState kind, uint64_t fill)
{
    uint64_t msr = msr_clear(MSR_EE);
    size_t end = 0, run = 0;

    for (; end < PAGES && run < count; end++) {
        run = states[end] <= PAGE_POISONED ? run + 1 : 0;
    }
    for (size_t page = end - run; run == count && page < end; page++) {
        pages_check_poison(page);
        pages_fill(page, fill);
        states[page] = page == end - run ? kind : PAGE_TAIL;
    }
    msr_set(msr);
    return count && run == count ? pages[end - run] : NULL;
}

/* Returns false unless an allocation of that @kind starts at @address. */
static bool pages_free(uintptr_t address, PageState kind)
{
    size_t page = (address - (uintptr_t)pages) / PAGE_SIZE;
    uint64_t msr;

    if (address % PAGE_SIZE || page >= PAGES || states[page] != kind) {
        return false;
    }
    msr = msr_clear(MSR_EE);
    do {
        pages_fill(page, POISON_WORD);
        states[page++] = PAGE_POISONED;
    } while (page < PAGES && states[page] == PAGE_TAIL);
    msr_set(msr);
    return true;
}

HOOKED unsigned long get_zeroed_page(unsigned flags)
{
    if (flags & GFP_KERNEL) {
        might_sleep();
    }
    return (uintptr_t)pages_alloc(1, PAGE_SINGLE, 0);
}

HOOKED void free_pages(unsigned long address, unsigned order)
{
    if (address && (order || !pages_free(address, PAGE_SINGLE))) {
        print("BUG: Bad page state in process sh  pfn:%05lx\n",
              address / PAGE_SIZE);
        dump_stack();
    }
}

HOOKED void *vmalloc(size_t size)
{
    might_sleep();
    return pages_alloc(round_up(size, PAGE_SIZE) / PAGE_SIZE, PAGE_VMALLOC,
                       POISON_WORD);
}

HOOKED void vfree(const void *address)
{
    if (address && !pages_free((uintptr_t)address, PAGE_VMALLOC)) {
        print("Trying to vfree() nonexistent vm area (%016lx)\n",
              (uintptr_t)address);
        dump_stack();
    }
}
