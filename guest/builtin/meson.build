# SPDX-License-Identifier: GPL-2.0-or-later
# The built-in guest: the driver library on a bare big-endian pSeries machine.

# What the benchmark guest shares with it
bare_sources = hca_sources + files('start.S', 'console.c', 'endpoint.c',
                                   'events.c', 'firmware.c', 'io.c', 'irq.c',
                                   'string.c')
bare_headers = hca_headers + files('guest.lds', 'demo.h', 'machine.h')
bare_command = [
  cross_cc, '-std=gnu11', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-m64', '-mbig-endian', '-mabi=elfv2', '-mcpu=power5', '-msoft-float',
  '-ffreestanding', '-fno-pie', '-fno-stack-protector',
  '-fno-asynchronous-unwind-tables',
  # Or the loop in memset() becomes a call of memset().
  '-fno-tree-loop-distribute-patterns',
  '-I', meson.current_source_dir(), '-I', meson.current_source_dir() / '../lib',
  '-nostdlib', '-static', '-no-pie', '-Wl,--build-id=none,-z,noexecstack',
  '-T', meson.current_source_dir() / 'guest.lds',
  '-o', '@OUTPUT@', '@INPUT@',
]

builtin_guest = custom_target(
  'ehca-guest.elf',
  output: 'ehca-guest.elf',
  input: bare_sources + files('connection.c', 'datagram.c', 'group.c', 'main.c',
                              'peers.c', 'roce-script.c', 'roce.c'),
  depend_files: bare_headers + files('roce-script.h'),
  command: bare_command,
  build_by_default: true,
)
