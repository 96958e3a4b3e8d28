/*
 * A TCG plugin that counts the executions of each instruction of known code
 *
 * It knows code by the contents of its pages, and not by its address.  So it
 * needs nothing from the guest's kernel, and follows a module wherever and
 * whenever that is loaded.  The pages and their counts are in two files that
 * python/ehca/coverage/counters.py makes.  They are mapped shared, so the
 * counts outlast a QEMU that is killed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <qemu-plugin.h>

QEMU_PLUGIN_EXPORT int qemu_plugin_version = QEMU_PLUGIN_VERSION;

#define PAGE_BYTES 4096
#define PAGE_WORDS (PAGE_BYTES / sizeof(uint32_t))
#define CACHE_SLOTS 4096

/* The first file is an array of these, in the host's byte order. */
typedef struct Page {
    /* How many words may differ: Linux patches code for the CPU's features. */
    uint32_t tolerance;
    /* The page has little code, so the one before it must match as well. */
    uint32_t needs_previous;
    /* As in the guest's memory */
    uint32_t words[PAGE_WORDS];
    /* All ones for a byte to compare; 0 for data and for what Linux patches */
    uint32_t mask[PAGE_WORDS];
    /* Of the instruction that starts at each byte */
    uint8_t sizes[PAGE_BYTES];
} Page;

/* The second file has one of these for each page. */
typedef uint64_t Counts[PAGE_BYTES];

typedef struct CacheSlot {
    uint64_t hash;
    Page *page;
} CacheSlot;

static Page *pages;
static Counts *counts;
static size_t page_count;
static qemu_plugin_vcpu_udata_cb_t count_callback;
/* The answers of closest_page(); each vCPU translates on its own thread. */
static __thread CacheSlot cache[CACHE_SLOTS];

/* Stops counting once the result is past `limit`. */
static uint32_t differences(const Page *page, const uint32_t *words,
                            uint32_t limit)
{
    uint32_t count = 0;

    for (size_t i = 0; i < PAGE_WORDS && count <= limit; i++) {
        count += ((words[i] ^ page->words[i]) & page->mask[i]) != 0;
    }
    return count;
}

static Page *closest_page(const uint32_t *words)
{
    uint32_t fewest = UINT32_MAX;
    Page *closest = NULL;

    for (Page *page = pages; page < pages + page_count; page++) {
        uint32_t count = differences(page, words, page->tolerance);

        if (count <= page->tolerance && count < fewest) {
            fewest = count;
            closest = page;
        }
    }
    return closest;
}

static uint64_t hash_page(const uint64_t *memory)
{
    uint64_t hash = 1;

    for (size_t i = 0; i < PAGE_BYTES / sizeof(*memory); i++) {
        hash = (hash ^ memory[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

static bool matches_at(const Page *page, uint64_t address)
{
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new(PAGE_BYTES);

    return qemu_plugin_read_memory_vaddr(address, bytes, PAGE_BYTES) &&
           differences(page, (const void *)bytes->data, page->tolerance) <=
           page->tolerance;
}

/* `memory` is the host's view of the guest's page at `address`. */
static Page *identify(const void *memory, uint64_t address)
{
    uint64_t hash = hash_page(memory);
    CacheSlot *slot = &cache[hash % CACHE_SLOTS];

    if (slot->hash != hash) {
        *slot = (CacheSlot) { hash, closest_page(memory) };
    }
    if (slot->page && slot->page->needs_previous &&
        !matches_at(slot->page - 1, address - PAGE_BYTES)) {
        return NULL;
    }
    return slot->page;
}

static void count_alone(unsigned int vcpu, void *counter)
{
    ++*(uint64_t *)counter;
}

static void count_atomically(unsigned int vcpu, void *counter)
{
    __atomic_fetch_add((uint64_t *)counter, 1, __ATOMIC_RELAXED);
}

/*
 * Each instruction counts by itself, as an oops can leave a block half way.
 * All of a block's instructions start in one page.  On x86 the first may end
 * in the next, and is then alone.
 */
static void translated(qemu_plugin_id_t id, struct qemu_plugin_tb *tb)
{
    uint64_t address = qemu_plugin_tb_vaddr(tb);
    size_t offset = address % PAGE_BYTES, count = qemu_plugin_tb_n_insns(tb);
    char *code = qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(tb, 0));
    Page *page = code ? identify(code - offset, address - offset) : NULL;

    for (size_t i = 0; page && i < count; i++) {
        struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, i);
        uint64_t start = qemu_plugin_insn_vaddr(insn) - (address - offset);

        if (start >= PAGE_BYTES) {
            break;
        }
        page->sizes[start] = qemu_plugin_insn_size(insn);
        qemu_plugin_register_vcpu_insn_exec_cb(
            insn, count_callback, QEMU_PLUGIN_CB_NO_REGS,
            &counts[page - pages][start]);
    }
}

/* Map the file of "NAME=PATH", an array; returns NULL after a message. */
static void *map_array(const char *argument, size_t element, size_t *count)
{
    const char *path = strchr(argument, '=') + 1, *problem = NULL;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *array = NULL;
    struct stat info;

    if (fd < 0 || fstat(fd, &info)) {
        problem = strerror(errno);
    } else if (!info.st_size || info.st_size % element) {
        problem = "the file has the wrong size";
    } else {
        *count = info.st_size / element;
        array = mmap(NULL, info.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                     0);
        problem = array == MAP_FAILED ? strerror(errno) : NULL;
    }
    if (fd >= 0) {
        close(fd);
    }
    if (problem) {
        fprintf(stderr, "coverage: %s: %s\n", path, problem);
    }
    return problem ? NULL : array;
}

QEMU_PLUGIN_EXPORT int qemu_plugin_install(qemu_plugin_id_t id,
                                           const qemu_info_t *info,
                                           int argc, char **argv)
{
    size_t counted_pages = 0;

    if (argc != 2 || !g_str_has_prefix(argv[0], "pages=") ||
        !g_str_has_prefix(argv[1], "counts=")) {
        fprintf(stderr, "coverage: the arguments are pages=FILE,counts=FILE\n");
        return -1;
    }
    pages = map_array(argv[0], sizeof(Page), &page_count);
    counts = map_array(argv[1], sizeof(Counts), &counted_pages);
    if (!pages || !counts) {
        return -1;
    }
    if (counted_pages != page_count || pages->needs_previous) {
        fprintf(stderr, "coverage: the files are not pages and their counts\n");
        return -1;
    }
    count_callback = info->system.max_vcpus > 1 ? count_atomically
                                                : count_alone;
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    return 0;
}
