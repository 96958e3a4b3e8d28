# SPDX-License-Identifier: GPL-2.0-or-later

ipath_sources = files(
  'debug/check.c',
  'debug/debug.c',
  'debug/faults.c',
  'debug/history.c',
  'debug/hmp.c',
  'debug/names.c',
  'debug/qmp.c',
  'device.c',
  'dma.c',
  'eeprom.c',
  'irq.c',
  'link.c',
  'receive.c',
  'registers.c',
  'send.c',
  'vmstate.c',
)

system_ss.add(when: 'CONFIG_IPATH', if_false: files('debug/qmp-stub.c'))
