# SPDX-License-Identifier: GPL-2.0-or-later

bench_guest = custom_target(
  'ehca-bench.elf',
  output: 'ehca-bench.elf',
  input: bare_sources + files('end.c', 'main.c', 'traffic.c'),
  depend_files: bare_headers + files('bench.h'),
  command: bare_command,
)
