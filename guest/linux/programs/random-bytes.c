/*
 * Print pseudo-random bytes, far faster than an emulated /dev/urandom does
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "number.h"
#include "xorshift.h"

int main(int argc, char **argv)
{
    static uint64_t block[8192];
    uint64_t left, state;

    if (argc != 3) {
        fputs("usage: random-bytes COUNT SEED\n", stderr);
        return 2;
    }
    left = parse_number(argv[1], 0, INT64_MAX);
    /* An odd factor spreads a small seed over the word, and never gives 0. */
    state = parse_number(argv[2], 1, INT64_MAX) * 0x9e3779b97f4a7c15;
    while (left) {
        size_t size = left < sizeof(block) ? left : sizeof(block);

        state = xorshift_fill(block, (size + 7) / 8, state);
        if (fwrite(block, size, 1, stdout) != 1 || fflush(stdout)) {
            err(1, "cannot write");
        }
        left -= size;
    }
    return 0;
}
