# SPDX-License-Identifier: GPL-2.0-or-later

# The kernel in tests/planted also uses these.
agent_source = files('agent.c')
agent_header = files('agent.h')

standin_kernel = custom_target(
  'standin.elf',
  output: 'standin.elf',
  input: bare_sources + agent_source + files('standin.c'),
  depend_files: bare_headers + agent_header,
  command: bare_command,
  build_by_default: true,
)
