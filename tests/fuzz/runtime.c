/*
 * eHCA fuzzers: ways round the slow parts of the sanitizers' and libFuzzer's
 * run-time libraries
 *
 * None of them leaves an access unchecked.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <dlfcn.h>
#include <sanitizer/asan_interface.h>
#include "qemu/units.h"
#include "fuzz.h"

/* From this size on, ASan maps and unmaps each block. */
#define LARGE_BLOCK (64 * KiB)

bool compare_text;

/* The C library's own functions, which ASan hides */
static struct {
    typeof(memmove) *move;
    typeof(memset) *set;
    typeof(memcmp) *compare;
} libc;

static size_t shadow_scale, shadow_offset;

void runtime_init(void)
{
    __asan_get_shadow_mapping(&shadow_scale, &shadow_offset);
    g_assert(shadow_scale == 3);
    libc.move = dlsym(RTLD_NEXT, "memmove");
    libc.set = dlsym(RTLD_NEXT, "memset");
    libc.compare = dlsym(RTLD_NEXT, "memcmp");
}

/*
 * Whether ASan would allow the access.  A byte of its shadow is 0 if 8 bytes
 * may be used, else how many of the first may, or negative if none may.
 */
static inline UNCHECKED bool is_usable(const void *start, size_t size)
{
    uintptr_t last = (uintptr_t)start + size - 1;
    const int8_t *at = (int8_t *)((uintptr_t)start >> 3) + shadow_offset;
    const int8_t *end = (int8_t *)(last >> 3) + shadow_offset;
    uint64_t poison = 0;

    if (!libc.compare || size - 1 >= 16 * MiB) {
        return false;
    }
    for (; end - at >= 8; at += 8) {
        poison |= *(uint64_t *)at;
    }
    for (; at < end; at++) {
        poison |= *at;
    }
    return !poison && (!*end || *end > (int8_t)(last & 7));
}

/*
 * The compiler calls these three in place of the C library's.  ASan's take
 * several times as long, and so get only the calls that may need a report.
 */
typeof(memmove) __asan_memmove, __asan_memcpy;
typeof(memset) __asan_memset;

WRAP(__asan_memmove);
UNCHECKED void *__wrap___asan_memmove(void *to, const void *from, size_t size)
{
    return (is_usable(to, size) && is_usable(from, size) ?
            libc.move : REAL(__asan_memmove))(to, from, size);
}

WRAP(__asan_memcpy);
UNCHECKED void *__wrap___asan_memcpy(void *to, const void *from, size_t size)
{
    bool overlap = (size_t)(to - from) < size || (size_t)(from - to) < size;

    return (!overlap && is_usable(to, size) && is_usable(from, size) ?
            libc.move : REAL(__asan_memcpy))(to, from, size);
}

WRAP(__asan_memset);
UNCHECKED void *__wrap___asan_memset(void *to, int byte, size_t size)
{
    return (is_usable(to, size) ? libc.set : REAL(__asan_memset))(to, byte,
                                                                   size);
}

/*
 * libFuzzer would also note the operands of each comparison.  The compiler
 * makes bcmp() of a memcmp() whose sign is not needed.
 */
WRAP(bcmp);
UNCHECKED int __wrap_bcmp(const void *one, const void *other, size_t size)
{
    return (is_usable(one, size) && is_usable(other, size) ?
            libc.compare : REAL(bcmp))(one, other, size);
}

WRAP(strcmp);
int __wrap_strcmp(const char *one, const char *other)
{
    if (compare_text) {
        return REAL(strcmp)(one, other);
    }
    while (*one && *one == *other) {
        one++;
        other++;
    }
    return (uint8_t)*one - (uint8_t)*other;
}

static GQueue spare_blocks;

static void keep_block(void *block)
{
    g_queue_push_head(&spare_blocks, block);
}

/* Every load copies large tables, to undo itself with. */
WRAP(g_bytes_new);
GBytes *__wrap_g_bytes_new(gconstpointer data, gsize size)
{
    GByteArray *block;

    if (size < LARGE_BLOCK) {
        return REAL(g_bytes_new)(data, size);
    }
    block = g_queue_pop_head(&spare_blocks) ?: g_byte_array_new();
    g_byte_array_append(g_byte_array_set_size(block, 0), data, size);
    return g_bytes_new_with_free_func(block->data, size, keep_block, block);
}
