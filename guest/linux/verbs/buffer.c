/*
 * Verbs tests: a message's pieces in a region, and checks of their bytes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <string.h>

#include "buffer.h"
#include "fail.h"

#define GUARD_SIZE 8
#define GUARD_BYTE 0xee
#define MAX_SHIFT 61

/* The pattern repeats at no page size or MTU, and changes with @seed. */
static uint8_t buffer_pattern(unsigned seed, uint32_t offset)
{
    return seed + (offset * 0x9e3779b1u >> 24);
}

static uint8_t *buffer_sge_bytes(const struct ibv_sge *sge)
{
    return (uint8_t *)sge->addr;
}

size_t buffer_room(uint32_t length)
{
    return (size_t)length + MAX_SHIFT + (MAX_SGES + 2) * GUARD_SIZE;
}

void buffer_place(Buffer *buf, const struct ibv_mr *region, uint32_t length,
                  unsigned sges, unsigned seed)
{
    uint8_t *next = (uint8_t *)region->addr + seed % MAX_SHIFT + GUARD_SIZE;

    buf->count = length < sges ? length : sges;
    buf->length = length;
    buf->start = next;
    memset(next - GUARD_SIZE, GUARD_BYTE,
           length + (buf->count + 2) * GUARD_SIZE);
    for (unsigned i = 0; i < buf->count; i++) {
        uint32_t size = length / (buf->count - i);

        buf->sge[i] = (struct ibv_sge) { (uintptr_t)next, size, region->lkey };
        next += size + GUARD_SIZE;
        length -= size;
    }
}

void buffer_fill(const Buffer *buf, unsigned seed)
{
    uint32_t offset = 0;

    for (unsigned i = 0; i < buf->count; i++) {
        uint8_t *at = buffer_sge_bytes(&buf->sge[i]);
        const uint8_t *end = at + buf->sge[i].length;

        for (; at < end; at++, offset++) {
            *at = buffer_pattern(seed, offset);
        }
    }
}

static void buffer_check_guard(const uint8_t *guard, const char *where,
                               unsigned piece)
{
    for (unsigned i = 0; i < GUARD_SIZE; i++) {
        if (guard[i] != GUARD_BYTE) {
            fail("memory %s piece %u was overwritten", where, piece);
        }
    }
}

void buffer_check(const Buffer *buf, uint32_t skip, unsigned seed)
{
    uint32_t offset = 0;

    buffer_check_guard(buf->start - GUARD_SIZE, "before", 0);
    if (!buf->count) {
        buffer_check_guard(buf->start, "after", 0);
    }
    for (unsigned i = 0; i < buf->count; i++) {
        const uint8_t *at = buffer_sge_bytes(&buf->sge[i]);
        const uint8_t *end = at + buf->sge[i].length;

        for (; at < end; at++, offset++) {
            if (*at != buffer_pattern(seed, offset - skip) && offset >= skip) {
                fail("byte %u, in piece %u, is 0x%02x and not 0x%02x",
                     offset - skip, i, *at,
                     buffer_pattern(seed, offset - skip));
            }
        }
        buffer_check_guard(end, "after", i);
    }
}

uint8_t buffer_byte(const Buffer *buf, uint32_t offset)
{
    const struct ibv_sge *sge = buf->sge;

    while (offset >= sge->length) {
        offset -= sge++->length;
    }
    return buffer_sge_bytes(sge)[offset];
}
