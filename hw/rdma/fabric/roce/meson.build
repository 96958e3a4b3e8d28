# SPDX-License-Identifier: GPL-2.0-or-later

system_ss.add(when: 'CONFIG_INFINIBAND', if_true: [files(
  'device.c',
  'ethernet.c',
  'frame.c',
  'neighbours.c',
  'subnet.c',
), zlib])
