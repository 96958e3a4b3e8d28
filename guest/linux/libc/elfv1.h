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

/* The linker's --wrap option defines the __real_ and __wrap_ names. */
int __real___sigaction(int sig, const struct sigaction *action,
                       struct sigaction *old);
int __wrap___sigaction(int sig, const struct sigaction *action,
                       struct sigaction *old);

/* Programs call sigaction(); musl's own code calls __sigaction(). */
int __wrap_sigaction(int sig, const struct sigaction *action,
                     struct sigaction *old);

#endif
