/*
 * Sites as text, and the patterns by which a fault aims at one
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/fault.h"
#include "qapi/error.h"

#define ANY_OFFSET UINT64_MAX

struct IbSitePattern {
    bool is_anchored;       /* the first frame must be the innermost */
    GStrv functions;
    uint64_t offsets[IB_STACK_DEPTH];
};

char *ib_site_text(const IbSite *site)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < site->depth; i++) {
        const IbFrame *frame = &site->frames[i];

        g_string_append_printf(text, "%s%s%s0x%" PRIx64, i ? " < " : "",
                               frame->function ?: "",
                               frame->function ? "+" : "", frame->offset);
        if (frame->image && frame->image->module) {
            g_string_append_printf(text, " [%s]", frame->image->module);
        }
    }
    return g_string_free(text, false);
}

const char *ib_site_module(const IbSite *site)
{
    return site->depth && site->frames[0].image ?
           site->frames[0].image->module : NULL;
}

void ib_site_pattern_free(IbSitePattern *pattern)
{
    if (pattern) {
        g_strfreev(pattern->functions);
        g_free(pattern);
    }
}

/* This cuts @text down to the function.  A pasted "[module]" is dropped. */
static bool ib_site_parse_frame(char *text, uint64_t *offset, Error **errp)
{
    char *plus;

    text[strcspn(text, "[")] = 0;
    plus = strchr(text, '+');
    *offset = ANY_OFFSET;
    if (plus) {
        *plus = 0;
        if (!ib_fault_read_number(g_strstrip(plus + 1), offset)) {
            error_setg(errp, "the offset of a frame is a number such as 0x98, "
                       "not '%s'", plus + 1);
            return false;
        }
    }
    /* Linux prints a dot before the functions of ppc64. */
    if (*g_strstrip(text) == '.') {
        memmove(text, text + 1, strlen(text));
    }
    if (!ib_symbols_have(text)) {
        error_setg(errp, "the kernel and its modules have no function '%s'; "
                   "an inlined function has no frame", text);
        return false;
    }
    return true;
}

IbSitePattern *ib_site_pattern_new(const char *text, Error **errp)
{
    IbSitePattern *pattern = g_new(IbSitePattern, 1);
    unsigned count;
    bool valid;

    text += strspn(text, " ");
    pattern->is_anchored = text[0] == '^';
    pattern->functions = g_strsplit_set(text + pattern->is_anchored, "/<", 0);
    count = g_strv_length(pattern->functions);
    valid = count && count <= IB_STACK_DEPTH;
    if (!valid) {
        error_setg(errp, "at takes 1 to %d frames, as FUNCTION[+OFFSET]/CALLER",
                   IB_STACK_DEPTH);
    }
    valid = valid && ib_symbols_require(errp);
    for (unsigned i = 0; valid && i < count; i++) {
        valid = ib_site_parse_frame(pattern->functions[i], &pattern->offsets[i],
                                    errp);
    }
    if (!valid) {
        g_clear_pointer(&pattern, ib_site_pattern_free);
    }
    return pattern;
}

bool ib_site_matches(const IbSite *site, const IbSitePattern *pattern)
{
    unsigned next = 0;

    for (unsigned i = 0; i < site->depth && pattern->functions[next]; i++) {
        const IbFrame *frame = &site->frames[i];

        next += !g_strcmp0(frame->function, pattern->functions[next]) &&
                (pattern->offsets[next] == ANY_OFFSET ||
                 pattern->offsets[next] == frame->offset);
        if (pattern->is_anchored && !next) {
            break;
        }
    }
    return !pattern->functions[next];
}
