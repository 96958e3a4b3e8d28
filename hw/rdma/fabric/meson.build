# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_fabric_sources = files(
  'capture.c',
  'remote-data.c',
  'remote-queue.c',
  'remote-vmstate.c',
  'remote.c',
  'sa-group.c',
  'sa-path.c',
  'sa-table.c',
  'sa.c',
  'sm-discover.c',
  'sm-elect.c',
  'sm-multicast.c',
  'sm-ports.c',
  'sm-request.c',
  'sm-route.c',
  'sm.c',
  'switch.c',
)
system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_fabric_sources, files('device.c')])
system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: files('attach.c', 'link-device.c', 'netdev.c',
                             'properties.c'))

ib_gateway_sources = files(
  'gateway-bridge.c',
  'gateway-dhcp.c',
  'gateway-ip.c',
  'gateway-sa.c',
  'gateway-stations.c',
  'gateway-vmstate.c',
  'gateway.c',
)
system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_gateway_sources, files('gateway-device.c', 'nic.c')])

subdir('roce')
subdir('umad')
