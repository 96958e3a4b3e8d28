# SPDX-License-Identifier: GPL-2.0-or-later
# The eHCA's end of the exchange with Soft-RoCE.  The test compiles the peer.

roce_guest = custom_target(
  'roce-guest.elf',
  output: 'roce-guest.elf',
  input: bare_sources + files('guest.c', 'script.c'),
  depend_files: bare_headers + files('script.h'),
  command: bare_command,
  build_by_default: true,
)
