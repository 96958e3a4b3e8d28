/*
 * The symbols through which elfv1.c sits between musl and the kernel
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef INITRAMFS_ELFV1_H
#define INITRAMFS_ELFV1_H

#include <signal.h>

void _start(int unused);
void elfv1_trampoline(int unused);

/*
 * Every handler passes through __libc_sigaction(): those of programs, and
 * musl's own for pthread_cancel(), setuid() and timers.  libc/build renames
 * musl's definition to __elfv2_sigaction().
 */
int __libc_sigaction(int sig, const struct sigaction *action,
                     struct sigaction *old);
int __elfv2_sigaction(int sig, const struct sigaction *action,
                      struct sigaction *old);

#endif
