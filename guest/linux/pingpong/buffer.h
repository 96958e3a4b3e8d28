/*
 * ehca-pingpong: a message's pieces in a region, and checks of their bytes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BUFFER_H
#define BUFFER_H

#include "uverbs.h"

/* A UD send has room for no more. */
#define MAX_SGES 250

typedef struct Buffer {
    HcaSge sge[MAX_SGES];
    unsigned count;
    uint32_t length;
    uint8_t *start;             /* of the first piece */
} Buffer;

/* How large a region must be for a buffer of @length bytes. */
size_t buffer_room(uint32_t length);

/*
 * Lay @length bytes out in up to @sges pieces, with guard bytes around each.
 * @seed varies the alignment; that of 0 is good for an atomic.
 */
void buffer_place(Buffer *buf, const Region *region, uint32_t length,
                  unsigned sges, unsigned seed);

/* Fill it with the pattern of @seed. */
void buffer_fill(const Buffer *buf, unsigned seed);

/* Fail unless it holds that after @skip bytes, and its guards are intact. */
void buffer_check(const Buffer *buf, uint32_t skip, unsigned seed);

/* The byte at @offset of the message. */
uint8_t buffer_byte(const Buffer *buf, uint32_t offset);

#endif
