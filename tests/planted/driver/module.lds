/*
 * The toy driver: the sections of its module
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
ENTRY(__this_module)

SECTIONS {
    .text 0 : { *(.text .text.*) }
    .modinfo 0 : { KEEP(*(.modinfo)) }
    __param 0 : { KEEP(*(__param)) }
}
