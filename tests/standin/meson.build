# SPDX-License-Identifier: GPL-2.0-or-later

standin_kernel = custom_target(
  'standin.elf',
  output: 'standin.elf',
  input: bare_sources + files('standin.c'),
  depend_files: bare_headers,
  command: bare_command,
  build_by_default: true,
)
