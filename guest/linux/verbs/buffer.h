/*
 * Verbs tests: a message's pieces in a region, and checks of their bytes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BUFFER_H
#define BUFFER_H

#include "device.h"

/* internal_create_qp() allows a UD QP no more SGEs than this. */
#define MAX_SGES 250

typedef struct Buffer {
    struct ibv_sge sge[MAX_SGES];
    unsigned count;
    uint32_t length;
    uint8_t *start;             /* of the first piece */
} Buffer;

/* How large a region must be for a buffer of @length bytes. */
size_t buffer_room(uint32_t length);

/*
 * Lay @length bytes out in up to @sges pieces, with guard bytes around each.
 * @seed varies the alignment; 0 aligns the buffer for an atomic.
 */
void buffer_place(Buffer *buf, const struct ibv_mr *region, uint32_t length,
                  unsigned sges, unsigned seed);

/* Fill @buf with the pattern of @seed. */
void buffer_fill(const Buffer *buf, unsigned seed);

/* Fail unless @buf has that pattern after @skip bytes, and intact guards. */
void buffer_check(const Buffer *buf, uint32_t skip, unsigned seed);

/* The byte at @offset of the message. */
uint8_t buffer_byte(const Buffer *buf, uint32_t offset);

#endif
