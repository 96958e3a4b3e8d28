# SPDX-License-Identifier: GPL-2.0-or-later

planted_kernels += [
  custom_target('buggy-vmlinux', output: 'vmlinux',
                input: planted_kernel_sources,
                depend_files: planted_kernel_headers,
                command: planted_kernel_command, build_by_default: true),
  custom_target('buggy-module', output: 'ib_ehca.ko',
                input: planted_module_sources,
                depend_files: planted_module_headers,
                command: planted_module_command + ['-DPLANT_BUGS'],
                build_by_default: true),
]
