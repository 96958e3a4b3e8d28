/*
 * Bare-metal runtime: messages
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdarg.h>

#include "hca.h"
#include "machine.h"

#define H_PUT_TERM_CHAR 0x58

/* Terminal number 0 selects the first virtual terminal. */
#define DEFAULT_TERMINAL 0

static void console_put_char(char c)
{
    uint64_t regs[HCA_HCALL_REGS] = { DEFAULT_TERMINAL, 1, hca_bits(c, 0, 7) };

    hcall(H_PUT_TERM_CHAR, regs);
}

static void console_put_string(const char *s)
{
    while (*s) {
        console_put_char(*s++);
    }
}

static void console_put_number(uint64_t value, unsigned base, int width)
{
    if (value >= base || width > 1) {
        console_put_number(value / base, base, width - 1);
    }
    console_put_char("0123456789abcdef"[value % base]);
}

static void console_vprint(const char *format, va_list args)
{
    for (const char *p = format; *p; p++) {
        int width = 0;
        uint64_t value;

        if (*p != '%') {
            console_put_char(*p);
            continue;
        }
        for (p++; *p >= '0' && *p <= '9'; p++) {
            width = width * 10 + *p - '0';
        }
        if (*p == 's') {
            console_put_string(va_arg(args, const char *));
            continue;
        }
        if (*p == 'l') {
            value = va_arg(args, unsigned long);
            p++;
        } else {
            value = va_arg(args, unsigned);
        }
        console_put_number(value, *p == 'x' ? 16 : 10, width);
    }
}

void print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    console_vprint(format, args);
    va_end(args);
}

void fail(const char *format, ...)
{
    va_list args;

    console_put_string("FAILED: ");
    va_start(args, format);
    console_vprint(format, args);
    va_end(args);
    console_put_char('\n');
    rtas_terminate("the built-in eHCA guest failed");
}

void check(int status, const char *what)
{
    if (status) {
        fail("cannot %s: %s", what, hca_status_name(status));
    }
}
