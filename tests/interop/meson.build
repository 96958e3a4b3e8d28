# SPDX-License-Identifier: GPL-2.0-or-later
# The ends of script.c.  softroce.py compiles the peer for its own guest.

interop_guest = custom_target(
  'interop-guest.elf',
  output: 'interop-guest.elf',
  input: bare_sources + files('guest.c', 'script.c'),
  depend_files: bare_headers + files('script.h'),
  command: bare_command,
  build_by_default: true,
)

verbs_peer = custom_target(
  'verbs-peer',
  output: 'verbs-peer',
  input: files('verbs-peer.c', 'script.c') + verbs_sources,
  depend_files: verbs_headers + files('script.h') + amd64_stamps,
  command: amd64_command + amd64_libraries,
  build_by_default: true,
)
