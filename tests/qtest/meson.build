# SPDX-License-Identifier: GPL-2.0-or-later
# One program with all the qtests; fixture.h says how to add one.

executable('ehca-qtest', hca_sources, files(
  'fixture.c',
  'endpoint.c',
  'main.c',

  'command-test.c',
  'cq-test.c',
  'device-test.c',
  'eq-test.c',
  'event-test.c',
  'library-test.c',
  'mcast-test.c',
  'migration-test.c',
  'mr-test.c',
  'pages-test.c',
  'port-test.c',
  'qp-state-test.c',
  'qp-test.c',
  'resource-test.c',
  'trace-test.c',
  'ud-error-test.c',
  'ud-test.c',
), include_directories: include_directories('../lib', '../../qtest'),
   dependencies: [qemuutil, qos, fdt])
