/*
 * The InfiniPath's checker: its reports, and the rules that need more work
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "debug.h"

static const IbRule rules[IPATH_RULES] = {
    [IPATH_RULE_REGISTER] = { "bad-register" },
    [IPATH_RULE_ADDRESS] = { "bad-address" },
    [IPATH_RULE_NOT_READY] = { "not-ready" },
    [IPATH_RULE_HEAD] = { "bad-head" },
    [IPATH_RULE_OVERLAP] = { "ring-overlap" },
    [IPATH_RULE_BUFFER_BUSY] = { "buffer-busy" },
    [IPATH_RULE_PACKET] = { "bad-packet" },
    [IPATH_RULE_UNWRITTEN] = { "unwritten-dword" },
};

void ipath_guest_error(IpathState *s, IpathRule rule, const char *format, ...)
{
    g_autofree char *message = NULL;
    va_list arguments;

    va_start(arguments, format);
    message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ib_report(ipath_ib_debug(s),
              (IbReport) { .rule = &rules[rule], .message = message });
}

/* unwritten-dword */

void ipath_hook_store(IpathState *s, unsigned buffer, unsigned offset,
                      unsigned size)
{
    unsigned long *written = s->debug->written[buffer];

    if (!offset) {
        bitmap_zero(written, IPATH_BUFFER_DWORDS);
    }
    set_bit(offset / 4, written);
    set_bit((offset + size) / 4 - 1, written);
}

/* The PBC takes two dwords and the ICRC none, so dword @dwords is the last. */
void ipath_hook_launch(IpathState *s, unsigned buffer, unsigned dwords)
{
    unsigned gap = find_next_zero_bit(s->debug->written[buffer], dwords,
                                      IPATH_PBC_SIZE / 4);

    if (gap < dwords && s->check != IPATH_CHECK_MODE_OFF) {
        ipath_guest_error(s, IPATH_RULE_UNWRITTEN, "buffer %u: the last of %u "
                          "dwords launches the packet, but nothing was stored "
                          "at byte %u", buffer, dwords - 1, 4 * gap);
    }
}

/* ring-overlap */

/* An area of memory that the chip writes */
typedef struct IpathArea {
    uint64_t start, size;
    const char *what;
    int context, index;     /* -1 where they do not apply */
} IpathArea;

/* An address of 0 may be unset; bad-address reports it if it is used. */
static void ipath_add_area(GArray *areas, IpathArea area)
{
    if (area.start && area.size) {
        g_array_append_val(areas, area);
    }
}

static void ipath_add_context_areas(const IpathState *s, int context,
                                    GArray *areas)
{
    const uint32_t *eager = s->chip.contexts[context].eager;

    ipath_add_area(areas, (IpathArea) {
        ipath_queue_address(s, context), 4ull * ipath_queue_dwords(s),
        "the header queue", context, -1,
    });
    ipath_add_area(areas, (IpathArea) {
        ipath_tail_address(s, context), sizeof(uint64_t), "the tail", context,
        -1,
    });
    for (int i = 0; i < IPATH_EAGER_COUNT; i++) {
        ipath_add_area(areas, (IpathArea) {
            ipath_eager_address(eager[i]), ipath_eager_size(eager[i]),
            "eager buffer", context, i,
        });
    }
}

static gint ipath_compare_areas(gconstpointer a, gconstpointer b)
{
    const IpathArea *first = a, *second = b;

    return (first->start > second->start) - (first->start < second->start);
}

static void ipath_describe_area(GString *text, const IpathArea *area)
{
    g_string_append(text, area->what);
    if (area->index >= 0) {
        g_string_append_printf(text, " %d", area->index);
    }
    if (area->context >= 0) {
        g_string_append_printf(text, " of context %d", area->context);
    }
    g_string_append_printf(text, " (%" PRIu64 " bytes at 0x%" PRIx64 ")",
                           area->size, area->start);
}

/* The drivers point disabled contexts at one dummy queue (rcvctrl_6120_mod). */
void ipath_hook_memory_changed(IpathState *s)
{
    g_autoptr(GArray) areas = NULL;

    if (s->check == IPATH_CHECK_MODE_OFF) {
        return;
    }
    areas = g_array_new(false, false, sizeof(IpathArea));
    ipath_add_area(areas, (IpathArea) {
        IPATH_REG(s, SEND_PIO_AVAIL_ADDR), IPATH_AVAIL_SIZE,
        "the send buffers' availability", -1, -1,
    });
    for (int context = 0; context < IPATH_CONTEXTS; context++) {
        if (ipath_context_is_enabled(s, context)) {
            ipath_add_context_areas(s, context, areas);
        }
    }
    g_array_sort(areas, ipath_compare_areas);
    for (unsigned i = 1; i < areas->len; i++) {
        const IpathArea *area = &g_array_index(areas, IpathArea, i);

        if (area->start - area[-1].start < area[-1].size) {
            g_autoptr(GString) text = g_string_new(NULL);

            ipath_describe_area(text, area);
            g_string_append(text, " overlaps ");
            ipath_describe_area(text, area - 1);
            ipath_guest_error(s, IPATH_RULE_OVERLAP, "%s", text->str);
            return;
        }
    }
}
