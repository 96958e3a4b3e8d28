/*
 * Compiler support: 128-bit division and shifts, bit counts, and -ftrapv
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <stdlib.h>

#include "libgcc.h"

ROUTINE Uint128 __udivmodti4(Uint128 a, Uint128 b, Uint128 *remainder)
{
    Uint128 quotient = 0;

    if (!((a | b) >> 64)) {
        quotient = (uint64_t)a / (uint64_t)b;
        a -= quotient * b;
    } else {
        for (int bit = bit_length(a) - bit_length(b); bit >= 0; bit--) {
            quotient <<= 1;
            if (a >> bit >= b) {
                a -= b << bit;
                quotient |= 1;
            }
        }
    }
    if (remainder) {
        *remainder = a;
    }
    return quotient;
}

ROUTINE Uint128 __udivti3(Uint128 a, Uint128 b)
{
    return __udivmodti4(a, b, NULL);
}

ROUTINE Uint128 __umodti3(Uint128 a, Uint128 b)
{
    return a - __udivti3(a, b) * b;
}

ROUTINE Int128 __divti3(Int128 a, Int128 b)
{
    Uint128 quotient = __udivti3(magnitude(a), magnitude(b));

    return (a < 0) != (b < 0) ? -quotient : quotient;
}

ROUTINE Int128 __divmodti4(Int128 a, Int128 b, Int128 *remainder)
{
    Int128 quotient = __divti3(a, b);

    *remainder = a - (Uint128)quotient * b;
    return quotient;
}

ROUTINE Int128 __modti3(Int128 a, Int128 b)
{
    return a - (Uint128)__divti3(a, b) * b;
}

/* Only code built with -Os calls these; with -O2, GCC shifts inline. */
ROUTINE Uint128 __ashlti3(Uint128 x, int count)
{
    return x << count;
}

ROUTINE Int128 __ashrti3(Int128 x, int count)
{
    return x >> count;
}

ROUTINE Uint128 __lshrti3(Uint128 x, int count)
{
    return x >> count;
}

/* Adds neighbouring fields of 1, 2 and 4 bits, and then all the bytes. */
ROUTINE int __popcountdi2(uint64_t x)
{
    x = (x & UINT64_MAX / 3) + (x >> 1 & UINT64_MAX / 3);
    x = (x & UINT64_MAX / 5) + (x >> 2 & UINT64_MAX / 5);
    x = (x & UINT64_MAX / 17) + (x >> 4 & UINT64_MAX / 17);
    return x * (UINT64_MAX / 255) >> 56;
}

ROUTINE int __popcountti2(Uint128 x)
{
    return __popcountdi2(x >> 64) + __popcountdi2(x);
}

ROUTINE int __paritydi2(uint64_t x)
{
    return __popcountdi2(x) & 1;
}

ROUTINE int __parityti2(Uint128 x)
{
    return __popcountti2(x) & 1;
}

ROUTINE int __clrsbdi2(int64_t x)
{
    return 63 - bit_length(x < 0 ? ~x : x);
}

#define TRAPPING_OPERATION(operation, mode, Type) \
    ROUTINE Type __##operation##v##mode##3(Type a, Type b) \
    { \
        if (__builtin_##operation##_overflow(a, b, &a)) { \
            abort(); \
        } \
        return a; \
    }

#define TRAPPING_OPERATIONS(mode, Type) \
    TRAPPING_OPERATION(add, mode, Type) \
    TRAPPING_OPERATION(sub, mode, Type) \
    TRAPPING_OPERATION(mul, mode, Type) \
    ROUTINE Type __negv##mode##2(Type a) \
    { \
        return __subv##mode##3(0, a); \
    } \
    ROUTINE Type __absv##mode##2(Type a) \
    { \
        return a < 0 ? __negv##mode##2(a) : a; \
    }

TRAPPING_OPERATIONS(si, int32_t)
TRAPPING_OPERATIONS(di, int64_t)
TRAPPING_OPERATIONS(ti, Int128)
