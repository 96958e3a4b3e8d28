/*
 * Bare-metal runtime: memory layout
 *
 * QEMU adds 4 MiB to a kernel's load addresses, and the firmware jumps to its
 * first byte.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0x400000;
    .text : AT(0) { *(.text.start) *(.text .text.*) } :text
    /*
     * The firmware reserves the sum of the segments' sizes.  With a gap between
     * them, it would take the end of .bss for free memory, and put RTAS there.
     */
    .rodata : { *(.rodata .rodata.*) . = ALIGN(0x10000); } :text

    .data : { *(.data .data.*) } :data
    .got : ALIGN(256) { *(.got .toc) } :data
    .bss : { *(.bss .bss.* COMMON) } :data
}

ASSERT(ADDR(.data) == ADDR(.rodata) + SIZEOF(.rodata), "a gap between segments")
