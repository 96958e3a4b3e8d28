# SPDX-License-Identifier: GPL-2.0-or-later

executable('ehca-unit', files(
  'client.c',
  'fixture.c',
  'host.c',
  'main.c',
  'medium.c',

  'agent-test.c',
  'election-test.c',
  'gateway-rig.c',
  'gateway-test.c',
  'gateway-translate-test.c',
  'lossy-test.c',
  'manager-test.c',
  'migration-test.c',
  'pma-test.c',
  'port-test.c',
  'recovery-test.c',
  'remote-test.c',
  'route-test.c',
  'sa-test.c',
  'switch-test.c',
  'trap-test.c',
  'wire-test.c',
) + ib_sources + ib_debug_sources + ib_fabric_sources + genh,
   meson.project_source_root() / 'net/checksum.c',
   dependencies: [qemuutil, migration, io, zlib])
