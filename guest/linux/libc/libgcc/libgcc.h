/*
 * The routines that GCC calls for what a POWER4 has no instruction for
 *
 * Debian's libgcc is either ELFv1 or little-endian code, and neither links
 * with musl.  The names are those of "The GCC low-level runtime library" in
 * GCC's internals manual.  The linker itself supplies the routines that save
 * and restore registers for -Os.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef GUEST_LIBGCC_H
#define GUEST_LIBGCC_H

#include <stdbool.h>
#include <stdint.h>

typedef __int128 Int128;
typedef unsigned __int128 Uint128;

/* A program may bring its own version of any routine. */
#define ROUTINE __attribute__((weak))

static inline Uint128 make128(uint64_t high, uint64_t low)
{
    return (Uint128)high << 64 | low;
}

static inline Uint128 magnitude(Int128 x)
{
    return x < 0 ? -(Uint128)x : (Uint128)x;
}

/* The number of bits up to the highest one that is set */
static inline int bit_length(Uint128 x)
{
    if (x >> 64) {
        return 128 - __builtin_clzl(x >> 64);
    }
    return x ? 64 - __builtin_clzl(x) : 0;
}

#endif
