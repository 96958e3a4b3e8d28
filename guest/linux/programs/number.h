/*
 * A number on a command line
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef NUMBER_H
#define NUMBER_H

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Parse a decimal or, as sysfs prints LIDs, a 0x number; exit on any other. */
static uint64_t parse_number(const char *text, uint64_t min, uint64_t max)
{
    /* The widths keep a value within 64 bits. */
    const char *format = strncmp(text, "0x", 2) ? "%19" SCNu64 "%c" :
                                                  "%18" SCNx64 "%c";
    uint64_t value;
    char rest;

    if (!isdigit((unsigned char)*text) ||
        sscanf(text, format, &value, &rest) != 1 ||
        value < min || value > max) {
        errx(2, "%s is not a number from %" PRIu64 " to %" PRIu64, text, min,
             max);
    }
    return value;
}

#endif
