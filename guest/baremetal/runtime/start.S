/*
 * Bare-metal runtime: entry, exceptions, and calls that C cannot make
 *
 * The guest runs in 64-bit real mode.  Interrupts are on only inside
 * cpu_sleep().
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#define H_CEDE 0xe0
#define STACK_SIZE 0x10000
#define FRAME 32

/* Room for r14 to r31, above what a callee may write in its caller's frame. */
#define SAVE_FRAME 320
#define SAVED(reg) (64 + 8 * (reg))

    .abiversion 2

.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

/* The whole guest lies below 2 GiB. */
.macro load_address reg, symbol
    lis \reg, \symbol@ha
    addi \reg, \reg, \symbol@l
.endm

/* @on is 1 for 64-bit mode and 0 for 32-bit mode. */
.macro set_64bit on
    mfmsr %r11
    li %r12, \on
    rldimi %r11, %r12, 63, 0
    mtmsrd %r11
    isync
.endm

    .section .text.start, "ax"

/* r5 is Open Firmware's client interface. */
function _start
    set_64bit 1
    li %r0, 0
    mtmsrd %r0, 1
    load_address %r1, stack_top
    stdu %r0, -FRAME(%r1)
    load_address %r2, .TOC.
    clrldi %r3, %r5, 32
    bl guest_main
    nop

    .text

/* 32-bit firmware keeps only the lower halves of the registers. */
function call_32bit
    mflr %r0
    std %r0, 16(%r1)
    mfcr %r0
    stw %r0, 8(%r1)
    stdu %r1, -SAVE_FRAME(%r1)
    .irp reg, 2,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    std \reg, SAVED(\reg)(%r1)
    .endr

    mtctr %r5
    set_64bit 0
    bctrl
    set_64bit 1

    clrldi %r1, %r1, 32
    .irp reg, 2,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    ld \reg, SAVED(\reg)(%r1)
    .endr
    addi %r1, %r1, SAVE_FRAME
    lwz %r0, 8(%r1)
    mtcr %r0
    ld %r0, 16(%r1)
    mtlr %r0
    extsw %r3, %r3
    blr

function hcall
    std %r31, -8(%r1)
    mr %r31, %r4
    .irp reg, 4,5,6,7,8,9,10,11,12
    ld \reg, 8 * (\reg - 4)(%r31)
    .endr
    sc 1
    .irp reg, 4,5,6,7,8,9,10,11,12
    std \reg, 8 * (\reg - 4)(%r31)
    .endr
    ld %r31, -8(%r1)
    blr

/*
 * H_CEDE turns interrupts on.  No volatile register is live from there until
 * they are off again, which is why the handlers need to save none.
 */
function cpu_sleep
    mflr %r0
    std %r0, 16(%r1)
    std %r31, -8(%r1)
    stdu %r1, -2 * FRAME(%r1)
    mtdec %r3
    li %r31, 0
    li %r3, H_CEDE
    sc 1
    mtmsrd %r31, 1
    addi %r1, %r1, 2 * FRAME
    ld %r31, -8(%r1)
    ld %r0, 16(%r1)
    mtlr %r0
    blr

function on_external
    bl irq_dispatch
    nop
    rfid

function on_decrementer
    lis %r3, 0x7fff
    mtdec %r3
    rfid

/* Reached by a branch and link, so that LR tells the vector. */
function on_unexpected
    mflr %r3
    addi %r3, %r3, -4
    mfsrr0 %r4
    bl unexpected_exception
    nop

    .bss
    .balign 16
    .space STACK_SIZE
stack_top:
