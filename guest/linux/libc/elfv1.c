/*
 * Let musl, which is ELFv2 code, run on kernels that know only ELFv1
 *
 * The two ABIs meet in just two places: where the kernel starts a program
 * and where it calls a signal handler.  In both, an ELFv1 kernel expects a
 * descriptor; it jumps to the first word, with the second in r2.  An ELFv2
 * function wants its own address in r12 and works out r2 from that.  So each
 * descriptor here holds a trampoline and then the real function.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "elfv1.h"

typedef void (*Function)(int);

typedef struct Descriptor {
    Function entry;
    Function target;
} Descriptor;

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl elfv1_trampoline\n"
        "elfv1_trampoline:\n"
        "    mr 12, 2\n"
        "    mtctr 12\n"
        "    bctr\n"
        ".popsection");

const Descriptor elfv1_start = { elfv1_trampoline, _start };

static Descriptor handlers[_NSIG];

int __libc_sigaction(int sig, const struct sigaction *action,
                     struct sigaction *old)
{
    struct sigaction wrapped;
    Descriptor *descriptor;
    Function previous;

    if (sig <= 0 || sig >= _NSIG) {
        return __elfv2_sigaction(sig, action, old);
    }

    descriptor = &handlers[sig];
    previous = descriptor->target;
    if (action && action->sa_handler != SIG_DFL &&
        action->sa_handler != SIG_IGN) {
        descriptor->entry = elfv1_trampoline;
        descriptor->target = action->sa_handler;
        wrapped = *action;
        wrapped.sa_handler = (Function)descriptor;
        action = &wrapped;
    }
    if (__elfv2_sigaction(sig, action, old)) {
        return -1;
    }
    if (old && old->sa_handler == (Function)descriptor) {
        old->sa_handler = previous;
    }
    return 0;
}
