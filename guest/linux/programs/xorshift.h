/*
 * Pseudo-random data that costs an emulated CPU few instructions
 *
 * The bytes are the same on guests of either byte order.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef XORSHIFT_H
#define XORSHIFT_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>

/* Marsaglia's xorshift.  Returns the new state, which must never be 0. */
static uint64_t xorshift_fill(uint64_t *words, size_t count, uint64_t x)
{
    for (size_t i = 0; i < count; i++) {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        words[i] = htobe64(x);
    }
    return x;
}

#endif
