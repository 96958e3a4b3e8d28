# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_fabric_sources = files(
  'ipoib/bridge.c',
  'ipoib/dhcp.c',
  'ipoib/gateway.c',
  'ipoib/ip.c',
  'ipoib/sa.c',
  'ipoib/stations.c',
  'ipoib/vmstate.c',
  'link/remote-data.c',
  'link/remote-queue.c',
  'link/remote-vmstate.c',
  'link/remote.c',
  'sm/discover.c',
  'sm/elect.c',
  'sm/multicast.c',
  'sm/ports.c',
  'sm/request.c',
  'sm/route.c',
  'sm/sa-group.c',
  'sm/sa-path.c',
  'sm/sa-table.c',
  'sm/sa.c',
  'sm/sm.c',
  'switch/switch.c',
)

ib_fabric_devices = files(
  'attach.c',
  'gateway/nic.c',
  'ipoib/device.c',
  'link/device.c',
  'link/netdev.c',
  'properties.c',
  'roce/device.c',
  'roce/ethernet.c',
  'roce/frame.c',
  'roce/neighbours.c',
  'roce/subnet.c',
  'switch/device.c',
  'umad/client.c',
  'umad/device.c',
  'umad/mad.c',
  'umad/socket.c',
)

system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_fabric_sources, ib_fabric_devices, zlib])
