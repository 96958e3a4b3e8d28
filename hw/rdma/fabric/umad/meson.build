# SPDX-License-Identifier: GPL-2.0-or-later

system_ss.add(when: 'CONFIG_INFINIBAND', if_true: files(
  'client.c',
  'device.c',
  'mad.c',
  'socket.c',
))
