# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_sources = files(
  'counters.c',
  'link.c',
  'loop.c',
  'mad.c',
  'node.c',
  'packet.c',
  'port.c',
  'sma-port.c',
  'sma.c',
  'smi.c',
  'trap.c',
)
system_ss.add(when: 'CONFIG_INFINIBAND', if_true: ib_sources)
