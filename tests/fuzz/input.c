/*
 * eHCA fuzzers: reading an input
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "fuzz.h"

uint64_t take(Input *in, unsigned bytes)
{
    uint64_t value = 0;

    while (bytes--) {
        value <<= 8;
        if (in->left) {
            value |= *in->data++;
            in->left--;
        }
    }
    return value;
}

Edits take_edits(Input *in, unsigned span)
{
    Edits edits = { ONE_OF(in, 0, 0, 0, 0, 1, 1, 2, ARRAY_SIZE(edits.list)) };

    for (unsigned i = 0; i < edits.count; i++) {
        edits.list[i].offset = below(in, span);
        edits.list[i].value = take(in, 1);
    }
    return edits;
}

void apply_edits(const Edits *edits, uint8_t *bytes, size_t size)
{
    for (unsigned i = 0; size && i < edits->count; i++) {
        bytes[edits->list[i].offset % size] = edits->list[i].value;
    }
}

void edit(Input *in, uint8_t *bytes, size_t size)
{
    Edits edits = take_edits(in, MAX(size, 1));

    apply_edits(&edits, bytes, size);
}
