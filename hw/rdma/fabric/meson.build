# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_fabric_sources = files(
  'gateway/common.c',
  'gateway/vmstate.c',
  'ipoib/bridge.c',
  'ipoib/dhcp.c',
  'ipoib/gateway.c',
  'ipoib/ip.c',
  'ipoib/stations.c',
  'ipoib/vmstate.c',
  'link/queue.c',
  'link/remote.c',
  'link/vmstate.c',
  'sm/discover.c',
  'sm/elect.c',
  'sm/ports.c',
  'sm/route.c',
  'sm/sa-group.c',
  'sm/sa-path.c',
  'sm/sa-rmpp.c',
  'sm/sa.c',
  'sm/sm.c',
  'sm/vmstate.c',
  'switch/switch.c',
  'switch/vmstate.c',
)

ib_fabric_devices = files(
  'attach.c',
  'gateway/nic.c',
  'guid.c',
  'ipoib/device.c',
  'link/device.c',
  'link/netdev.c',
  'properties.c',
  'roce/device.c',
  'roce/ethernet.c',
  'roce/frame.c',
  'roce/neighbours.c',
  'roce/subnet.c',
  'roce/vmstate.c',
  'sm/device.c',
  'switch/device.c',
  'umad/client.c',
  'umad/device.c',
  'umad/mad.c',
  'umad/socket.c',
)

system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_fabric_sources, ib_fabric_devices, zlib])
