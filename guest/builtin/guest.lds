/*
 * Built-in guest: memory layout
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
    .rodata : { *(.rodata .rodata.*) } :text

    . = ALIGN(0x10000);
    .data : { *(.data .data.*) } :data
    .got : ALIGN(256) { *(.got .toc) } :data
    /*
     * The code of RTAS is put right behind.  TCG makes every store to a page
     * with code slow, so they must not share one.
     */
    .bss : { *(.bss .bss.* COMMON) . = ALIGN(0x10000); } :data
}
