# SPDX-License-Identifier: GPL-2.0-or-later

random_guest = custom_target(
  'random-guest.elf',
  output: 'random-guest.elf',
  input: bare_sources + files('random-guest.c'),
  depend_files: bare_headers,
  command: bare_command,
  build_by_default: true,
)
