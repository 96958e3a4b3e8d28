/*
 * The toy kernel: files, read in place from the "newc" archive
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

/* Offsets in a header, whose numbers have eight hex digits */
enum { CPIO_FILE_SIZE = 54, CPIO_NAME_SIZE = 94, CPIO_NAME = 110 };

static size_t initramfs_number(const char *digits)
{
    size_t value = 0;

    for (int i = 0; i < 8; i++) {
        value = value << 4 | (digits[i] <= '9' ? digits[i] - '0' :
                              (digits[i] | 0x20) - 'a' + 10);
    }
    return value;
}

/* @path has no leading slash. */
File initramfs_find(const char *path)
{
    const char *archive = (const char *)(uintptr_t)initrd_start;

    for (size_t at = 0; at + CPIO_NAME < initrd_size;) {
        const char *header = archive + at;
        size_t size = initramfs_number(header + CPIO_FILE_SIZE);

        at = round_up(at + CPIO_NAME +
                      initramfs_number(header + CPIO_NAME_SIZE), 4);
        if (at + size > initrd_size ||
            !strcmp(header + CPIO_NAME, "TRAILER!!!")) {
            break;
        }
        if (!strcmp(header + CPIO_NAME, path)) {
            return (File) { archive + at, size };
        }
        at = round_up(at + size, 4);
    }
    return (File) { 0 };
}
