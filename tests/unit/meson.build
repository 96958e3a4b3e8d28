# SPDX-License-Identifier: GPL-2.0-or-later

executable('ehca-unit', files(
  'fixture.c',
  'host.c',
  'main.c',

  'agent-test.c',
  'lossy-test.c',
  'manager-test.c',
  'migration-test.c',
  'port-test.c',
  'recovery-test.c',
  'route-test.c',
  'switch-test.c',
  'trap-test.c',
) + ib_sources + ib_fabric_sources + genh,
   dependencies: [qemuutil, migration, io, zlib])
