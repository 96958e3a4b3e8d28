# SPDX-License-Identifier: GPL-2.0-or-later

bench_host = custom_target(
  'host', input: 'host.c', output: 'host',
  command: [find_program('cc'), '-O2', '-Wall', '-Wextra', '-Werror',
            '-o', '@OUTPUT@', '@INPUT@'])

bench_guest = custom_target(
  'ehca-bench.elf',
  output: 'ehca-bench.elf',
  input: bare_sources + files('guest/end.c', 'guest/main.c', 'guest/traffic.c'),
  depend_files: bare_headers + files('guest/bench.h'),
  command: bare_command,
)
