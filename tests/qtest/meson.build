# SPDX-License-Identifier: GPL-2.0-or-later
# One program with all the qtests; lib/fixture.h says how to add one.

# In QEMU's tree, ../lib is guest/lib and ../../qtest is libqtest.
fixture_includes = include_directories('lib', '../lib', '../../qtest')
fixture = static_library('ehca-fixture', hca_sources, genh, files(
  'lib/connection.c',
  'lib/counters.c',
  'lib/endpoint.c',
  'lib/faults.c',
  'lib/fixture.c',
  'lib/main.c',
), include_directories: fixture_includes, dependencies: qemuutil)

# For tests outside the tree: the fixture, with what it needs of QEMU.
custom_target('ehca-qtest.o', output: 'ehca-qtest.o',
              input: [fixture.extract_all_objects(recursive: false), libqos,
                      libqemuutil, libqom],
              command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
                        '-Wl,--start-group', '@INPUT@', '-Wl,--end-group'])

executable('ehca-qtest', files(
  'helpers/heap.c',
  'helpers/running-cpu.c',
  'helpers/tracing.c',
  'helpers/workload.c',

  'adapter/code-test.c',
  'adapter/command-test.c',
  'adapter/compat-test.c',
  'adapter/counter-test.c',
  'adapter/cq-test.c',
  'adapter/device-test.c',
  'adapter/eq-test.c',
  'adapter/error-data-test.c',
  'adapter/event-test.c',
  'adapter/library-test.c',
  'adapter/low-latency-test.c',
  'adapter/mr-test.c',
  'adapter/page-size-test.c',
  'adapter/pages-test.c',
  'adapter/port-test.c',
  'adapter/qp-state-test.c',
  'adapter/qp-test.c',
  'adapter/resource-test.c',
  'adapter/source-test.c',

  'bench/monitor-bench.c',
  'bench/scale-bench.c',

  'debug/check-test.c',
  'debug/fault-overlap-test.c',
  'debug/fault-spec-test.c',
  'debug/fault-test.c',
  'debug/inspect-test.c',
  'debug/node-test.c',
  'debug/timeline-test.c',
  'debug/trace-test.c',

  'fabric/gateway-test.c',
  'fabric/link-frame-test.c',
  'fabric/link-pair-test.c',
  'fabric/roce-test.c',
  'fabric/umad-test.c',

  'migration/format-test.c',
  'migration/kept/adapter.c',
  'migration/kept/file.c',
  'migration/kept/gateways.c',
  'migration/kept/gsi.c',
  'migration/kept/kept-test.c',
  'migration/kept/peer.c',
  'migration/kept/subnet.c',
  'migration/kept/transcript.c',
  'migration/migration-test.c',
  'migration/rc-migration-test.c',
  'migration/sections.c',
  'migration/snapshot-test.c',
  'migration/stream-test.c',

  'stress/limit-test.c',
  'stress/monkey-test.c',
  'stress/soak-test.c',

  'transport/flush-test.c',
  'transport/key-test.c',
  'transport/large-test.c',
  'transport/mcast-test.c',
  'transport/order-test.c',
  'transport/path-test.c',
  'transport/rc-error-test.c',
  'transport/rc-state-test.c',
  'transport/rc-test.c',
  'transport/read-test.c',
  'transport/retry-test.c',
  'transport/srq-test.c',
  'transport/timing-test.c',
  'transport/uc-test.c',
  'transport/ud-error-test.c',
  'transport/ud-test.c',
  'transport/window-test.c',
), objects: fixture.extract_all_objects(recursive: false),
   include_directories: [fixture_includes, include_directories('helpers')],
   dependencies: [qemuutil, qos, fdt])
