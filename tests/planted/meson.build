# SPDX-License-Identifier: GPL-2.0-or-later
#
# A toy kernel that looks like Linux to the launcher, and a driver for it, which
# is built with and without the bugs that bugs.py lists.

planted_flags = [
  # Each function keeps its name and its frame.
  '-O1', '-fno-inline-functions-called-once', '-fno-shrink-wrap',
  '-fno-delete-null-pointer-checks', '-fno-strict-aliasing',
  # The module shares the kernel's TOC, so a function has only one entry.
  '-msingle-pic-base',
  '-I', meson.current_source_dir(),
]

# QEMU starts a kernel at its first byte, so entry.S comes first.
planted_kernel_sources = files('kernel/entry.S') + bare_sources + [
  agent_source,
  files('kernel/bus.c', 'kernel/idr.c', 'kernel/initramfs.c', 'kernel/main.c',
        'kernel/mmu.c', 'kernel/module.c', 'kernel/pages.c', 'kernel/report.c',
        'kernel/shell.c', 'kernel/slab.c', 'kernel/sleep.c', 'kernel/traps.c'),
]
planted_kernel_headers = [bare_headers, agent_header,
                          files('exports.h', 'kernel/kernel.h')]
planted_kernel_command = bare_command + planted_flags + [
  '-I', meson.current_source_dir() / '../standin',
  '-ffunction-sections', '-fdata-sections', '-Wl,--gc-sections,-e,kernel_start',
]

planted_module_sources = hca_sources + files(
  'driver/events.c', 'driver/io.c', 'driver/probe.c', 'driver/register.c',
  'driver/send.c')
planted_module_headers = hca_headers + files('exports.h', 'driver/toy.h')
planted_module_command = [
  cross_cc, '-std=gnu11', '-g', '-Wall', '-Wextra', '-Werror',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-m64', '-mbig-endian', '-mabi=elfv2', '-mcpu=power5', '-msoft-float',
  '-ffreestanding', '-fno-pie', '-fno-stack-protector', '-fno-jump-tables',
  '-fno-asynchronous-unwind-tables', planted_flags,
  '-I', meson.project_source_root() / 'guest/lib',
  # The link drops the library's functions that the driver does not call.
  '-ffunction-sections', '-nostdlib', '-r', '-Wl,--gc-sections',
  '-T', files('driver/module.lds'), '-o', '@OUTPUT@', '@INPUT@',
]
planted_module_headers += files('driver/module.lds')

planted_kernels = []
subdir('clean')
subdir('buggy')
