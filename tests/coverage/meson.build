# SPDX-License-Identifier: GPL-2.0-or-later

coverage_samples = []
foreach level : ['O0', 'O2']
  coverage_samples += custom_target(
    f'sample-@level@.elf',
    output: f'sample-@level@.elf',
    input: bare_sources + files('main.c', 'sample.c'),
    depend_files: bare_headers + files('sample.h'),
    command: bare_command + [f'-@level@'],
    build_by_default: true,
  )
endforeach
