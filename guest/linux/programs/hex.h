/*
 * Bytes on a command line
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HEX_H
#define HEX_H

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Returns how many bytes @text has.  Bad text ends the program. */
static size_t parse_hex(const char *text, uint8_t *bytes, size_t room)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");

    if (text[digits] || digits % 2 || digits / 2 > room) {
        errx(2, "'%s' is not up to %zu pairs of hexadecimal digits", text,
             room);
    }
    for (size_t i = 0; i < digits / 2; i++) {
        sscanf(text + 2 * i, "%2hhx", &bytes[i]);
    }
    return digits / 2;
}

#endif
