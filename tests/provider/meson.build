# SPDX-License-Identifier: GPL-2.0-or-later
#
# The provider's queue code in a guest with no kernel.  It takes only headers
# from the C library and from libibverbs.

provider_guest = custom_target(
  'provider-guest.elf',
  output: 'provider-guest.elf',
  input: bare_sources + files('provider-guest.c',
                              '../../guest/linux/provider/queues.c'),
  depend_files: bare_headers + provider_headers,
  depends: rdma_tools,
  command: [bare_command, '-Wno-sign-compare',
            '-I', meson.project_source_root() / 'guest/linux/provider',
            '-isystem', guest_cc.full_path() + '.sysroot/include',
            '-isystem', guest_cc.full_path() + '.rdma/include'],
  build_by_default: true,
)
