# SPDX-License-Identifier: GPL-2.0-or-later
# Guests that run the driver library on a bare big-endian pSeries machine.

# The runtime, which the guests in tests/bench and tests/interop also use
bare_sources = hca_sources + files(
  'runtime/start.S',
  'runtime/adapter.c',
  'runtime/console.c',
  'runtime/endpoint.c',
  'runtime/events.c',
  'runtime/firmware.c',
  'runtime/group.c',
  'runtime/io.c',
  'runtime/irq.c',
  'runtime/string.c',
)
bare_headers = hca_headers + common_headers + files(
  'runtime/adapter.h', 'runtime/guest.lds', 'runtime/machine.h')
bare_command = [
  cross_cc, '-std=gnu11', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-m64', '-mbig-endian', '-mabi=elfv2', '-mcpu=power5', '-msoft-float',
  '-ffreestanding', '-fno-pie', '-fno-stack-protector',
  '-fno-asynchronous-unwind-tables',
  # Without this, GCC turns the loop in memset() into a call of memset().
  '-fno-tree-loop-distribute-patterns',
  '-I', meson.current_source_dir() / 'runtime',
  '-I', meson.current_source_dir() / '../lib', common_include,
  '-nostdlib', '-static', '-no-pie', '-Wl,--build-id=none,-z,noexecstack',
  '-T', meson.current_source_dir() / 'runtime/guest.lds',
  '-o', '@OUTPUT@', '@INPUT@',
]

# The built-in guest, which ehca-run starts when it is given no kernel
builtin_guest = custom_target(
  'ehca-guest.elf',
  output: 'ehca-guest.elf',
  input: bare_sources + peers_source + files(
    'demo/connection.c', 'demo/datagram.c', 'demo/main.c', 'demo/peers.c'),
  depend_files: bare_headers + files('demo/demo.h'),
  command: bare_command,
  build_by_default: true,
)
