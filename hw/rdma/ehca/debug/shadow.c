/*
 * The recorder's copy of what a replay will have in its memory
 *
 * Before each step, a recording writes the bytes that the adapters are going to
 * read, unless the replay has them already.  After the step, it checks the
 * bytes that the adapters have written.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitmap.h"
#include "qemu/cutils.h"
#include "debug.h"

typedef struct ShadowPage {
    uint64_t address;
    uint8_t data[EHCA_PAGE_SIZE];
    DECLARE_BITMAP(known, EHCA_PAGE_SIZE);
    /* In this step: read or written, and written */
    DECLARE_BITMAP(used, EHCA_PAGE_SIZE);
    DECLARE_BITMAP(written, EHCA_PAGE_SIZE);
} ShadowPage;

static GHashTable *pages;
static GQueue used_pages;       /* of this step, in the order of first use */

static ShadowPage *ehca_shadow_use_page(uint64_t address)
{
    ShadowPage *page;

    if (!pages) {
        pages = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                      NULL);
    }
    address = ROUND_DOWN(address, EHCA_PAGE_SIZE);
    page = g_hash_table_lookup(pages, &address);
    if (!page) {
        page = g_new0(ShadowPage, 1);
        page->address = address;
        g_hash_table_add(pages, page);
    }
    if (bitmap_empty(page->used, EHCA_PAGE_SIZE)) {
        g_queue_push_tail(&used_pages, page);
    }
    return page;
}

/* Have the replay write what it lacks of @data, which no step is using. */
static void ehca_shadow_supply(GString *text, ShadowPage *page, size_t at,
                               const uint8_t *data, size_t length)
{
    size_t first = length, last = 0;

    for (size_t i = 0; i < length; i++) {
        if (!test_bit(at + i, page->known) || page->data[at + i] != data[i]) {
            first = MIN(first, i);
            last = i;
        }
    }
    if (first < length) {
        g_string_append_printf(text, "write 0x%" PRIx64 " %zu 0x",
                               page->address + at + first, last + 1 - first);
        qemu_hexdump_line(text, data + first, last + 1 - first, 0, 0);
        g_string_append_c(text, '\n');
        memcpy(page->data + at, data, length);
    }
}

/*
 * The replay writes before the step, so it must leave out the bytes that the
 * step has used: it would change what an earlier part of the step has read.
 */
static bool ehca_shadow_read(GString *text, ShadowPage *page, size_t at,
                             const uint8_t *data, size_t length)
{
    size_t end = at + length;
    bool steady = true;

    while (at < end) {
        size_t next;

        if (test_bit(at, page->used)) {
            next = find_next_zero_bit(page->used, end, at);
            steady &= !memcmp(page->data + at, data, next - at);
        } else {
            next = find_next_bit(page->used, end, at);
            ehca_shadow_supply(text, page, at, data, next - at);
        }
        data += next - at;
        at = next;
    }
    return steady;
}

bool ehca_shadow_access(GString *text, uint64_t address, const uint8_t *data,
                        size_t length, bool is_write)
{
    bool steady = true;

    while (length) {
        ShadowPage *page = ehca_shadow_use_page(address);
        size_t at = address - page->address;
        size_t part = MIN(length, EHCA_PAGE_SIZE - at);

        if (is_write) {
            memcpy(page->data + at, data, part);
            bitmap_set(page->written, at, part);
        } else {
            steady &= ehca_shadow_read(text, page, at, data, part);
        }
        bitmap_set(page->known, at, part);
        bitmap_set(page->used, at, part);
        address += part;
        data += part;
        length -= part;
    }
    return steady;
}

void ehca_shadow_end_step(GString *text)
{
    ShadowPage *page;

    while ((page = g_queue_pop_head(&used_pages))) {
        size_t at, end = 0;

        while ((at = find_next_bit(page->written, EHCA_PAGE_SIZE, end)) <
               EHCA_PAGE_SIZE) {
            end = find_next_zero_bit(page->written, EHCA_PAGE_SIZE, at);
            g_string_append_printf(text, "read 0x%" PRIx64 " %zu\n= OK 0x",
                                   page->address + at, end - at);
            qemu_hexdump_line(text, page->data + at, end - at, 0, 0);
            g_string_append_c(text, '\n');
        }
        bitmap_zero(page->used, EHCA_PAGE_SIZE);
        bitmap_zero(page->written, EHCA_PAGE_SIZE);
    }
}

void ehca_shadow_forget(void)
{
    g_queue_clear(&used_pages);
    g_clear_pointer(&pages, g_hash_table_unref);
}
