/*
 * The toy kernel: its first instruction, and the way into trap() and back
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#define VECTOR_EXTERNAL 0x500
#define VECTOR_DECREMENTER 0x900
#define STACK_SIZE 0x4000

/* A stack frame with a Registers in it */
#define REGS 32
#define GPR(n) (REGS + 8 * (n))
#define NIP GPR(13)
#define MSR GPR(14)
#define LR GPR(15)
#define CTR GPR(16)
#define XER GPR(17)
#define CR GPR(18)
#define FRAME 192

    .abiversion 2

    .section .text.start, "ax"

/* The firmware has the initramfs in r3 and r4, which _start does not keep. */
    .globl kernel_start
    .type kernel_start, @function
kernel_start:
    lis %r6, initrd_start@ha
    stw %r3, initrd_start@l(%r6)
    lis %r6, initrd_size@ha
    stw %r4, initrd_size@l(%r6)
    b _start

    .text

/*
 * trap_stub has moved r0 and r1 to SPRG0 and SPRG1, and r0 is the vector.
 *
 * Interrupts do not nest, and have a stack whose back chain ends here, so that
 * the stack of a handler does not depend on what it has interrupted.  Any other
 * exception is fatal, and must keep that stack for its report.
 */
    .globl trap_entry
    .type trap_entry, @function
trap_entry:
    mfcr %r1
    mtsprg 2, %r1
    lis %r1, interrupt_frame@ha
    addi %r1, %r1, interrupt_frame@l
    cmpdi %r0, VECTOR_EXTERNAL
    beq 1f
    cmpdi %r0, VECTOR_DECREMENTER
    beq 1f
    lis %r1, oops_frame@ha
    addi %r1, %r1, oops_frame@l
1:
    .irp reg, 3,4,5,6,7,8,9,10,11,12
    std \reg, GPR(\reg)(%r1)
    .endr
    mr %r3, %r0
    mfsprg %r4, 0
    mfsprg %r5, 1
    mfsprg %r6, 2
    mfsrr0 %r7
    mfsrr1 %r8
    mflr %r9
    mfctr %r10
    mfxer %r11
    std %r4, GPR(0)(%r1)
    std %r5, GPR(1)(%r1)
    std %r6, CR(%r1)
    std %r7, NIP(%r1)
    std %r8, MSR(%r1)
    std %r9, LR(%r1)
    std %r10, CTR(%r1)
    std %r11, XER(%r1)

    addi %r4, %r1, REGS
    bl trap
    nop

    ld %r6, CR(%r1)
    ld %r7, NIP(%r1)
    ld %r8, MSR(%r1)
    ld %r9, LR(%r1)
    ld %r10, CTR(%r1)
    ld %r11, XER(%r1)
    mtcr %r6
    mtsrr0 %r7
    mtsrr1 %r8
    mtlr %r9
    mtctr %r10
    mtxer %r11
    .irp reg, 0,3,4,5,6,7,8,9,10,11,12,1
    ld \reg, GPR(\reg)(%r1)
    .endr
    rfid

    .section .rodata
    .balign 4

/* traps_init() copies this to a vector, and adds the vector to the li. */
    .globl trap_stub
trap_stub:
    mtsprg 0, %r0
    mtsprg 1, %r1
    li %r0, 0

    .bss
    .balign 16
    .space STACK_SIZE
interrupt_frame:
    .space FRAME + STACK_SIZE
oops_frame:
    .space FRAME

    .globl initrd_start, initrd_size
initrd_start:
    .space 4
initrd_size:
    .space 4
