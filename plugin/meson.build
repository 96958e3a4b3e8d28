# SPDX-License-Identifier: GPL-2.0-or-later
# The TCG plugin behind --coverage.  It needs only QEMU's header for plugins.

glib_flags = run_command('pkg-config', '--cflags', '--libs', 'glib-2.0',
                         check: true).stdout().split()
coverage_plugin = custom_target(
  'coverage.so',
  input: 'coverage.c',
  output: 'coverage.so',
  depfile: 'coverage.d',
  command: [find_program('cc'), '-std=gnu11', '-O2', '-g', '-Wall', '-Werror',
            '-shared', '-fPIC', '-fvisibility=hidden', '-MD', '-MF',
            '@DEPFILE@', '-I', build_root / 'qemu/src/include/qemu',
            '-o', '@OUTPUT@', '@INPUT@', glib_flags],
  build_by_default: true,
)
