# SPDX-License-Identifier: GPL-2.0-or-later

bench_host = custom_target(
  'host', input: 'host.c', output: 'host',
  command: [find_program('cc'), '-O2', '-Wall', '-Wextra', '-Werror',
            '-o', '@OUTPUT@', '@INPUT@'])
