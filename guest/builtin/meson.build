# SPDX-License-Identifier: GPL-2.0-or-later
# The built-in guest: the driver library on a bare big-endian pSeries machine.

builtin_guest = custom_target(
  'ehca-guest.elf',
  output: 'ehca-guest.elf',
  input: files('start.S', 'connection.c', 'console.c', 'datagram.c',
               'endpoint.c', 'firmware.c', 'group.c', 'io.c', 'irq.c',
               'main.c', 'peers.c', 'roce-script.c', 'roce.c',
               'string.c') + hca_sources,
  depend_files: files('guest.lds', 'demo.h', 'machine.h',
                      'roce-script.h') + hca_headers,
  command: [
    cross_cc, '-std=gnu11', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
    '-Wno-unused-parameter', '-Wno-missing-field-initializers',
    '-m64', '-mbig-endian', '-mabi=elfv2', '-mcpu=power5', '-msoft-float',
    '-ffreestanding', '-fno-pie', '-fno-stack-protector',
    '-fno-asynchronous-unwind-tables',
    # Or the loop in memset() becomes a call of memset().
    '-fno-tree-loop-distribute-patterns',
    '-I', meson.current_source_dir() / '../lib',
    '-nostdlib', '-static', '-no-pie', '-Wl,--build-id=none,-z,noexecstack',
    '-T', meson.current_source_dir() / 'guest.lds',
    '-o', '@OUTPUT@', '@INPUT@',
  ],
  build_by_default: true,
)
