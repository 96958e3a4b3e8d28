/*
 * Guests of either byte order: to and from that of the wire
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BYTE_ORDER_H
#define BYTE_ORDER_H

#include <stdint.h>

#define BIG_ENDIAN_OF(bits, value)                                      \
    (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? (uint##bits##_t)(value) : \
                                              __builtin_bswap##bits(value))

#define be16(value) BIG_ENDIAN_OF(16, value)
#define be32(value) BIG_ENDIAN_OF(32, value)
#define be64(value) BIG_ENDIAN_OF(64, value)

#endif
