/*
 * The data of numbered messages
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PATTERN_H
#define PATTERN_H

#include <stdint.h>

/* The pattern differs between neighbouring bytes, pages and messages. */
static inline uint8_t pattern_byte(unsigned number, unsigned offset)
{
    return number + offset * (7 + number / 256) + offset / 251;
}

#endif
