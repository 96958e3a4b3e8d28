# SPDX-License-Identifier: GPL-2.0-or-later

ipath_sources = files(
  'debug/debug.c',
  'device.c',
  'dma.c',
  'eeprom.c',
  'irq.c',
  'link.c',
  'receive.c',
  'registers.c',
  'send.c',
)
