# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_debug_sources = files(
  'capture.c',
  'debug.c',
  'fault-link.c',
  'fault-spec.c',
  'fault.c',
  'occasions.c',
  'output.c',
  'site.c',
  'symbols.c',
  'timeline.c',
  'vmstate.c',
)

system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_debug_sources,
                        files('allocations.c', 'fork.c', 'hmp.c',
                              'linux-modules.c', 'nodes.c', 'peek.c', 'qmp.c',
                              'report.c', 'stacks.c', 'timeline-device.c',
                              'trials.c', 'watch.c')],
              if_false: files('qmp-stub.c'))
specific_ss.add(when: 'CONFIG_INFINIBAND', if_true: files('calls.c'))
specific_ss.add(when: ['CONFIG_INFINIBAND', 'CONFIG_PSERIES'],
                if_true: files('backtrace-ppc.c'))
specific_ss.add(when: ['CONFIG_INFINIBAND', 'TARGET_X86_64'],
                if_true: files('backtrace-x86.c'))
