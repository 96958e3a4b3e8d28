# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_debug_sources = files(
  'capture.c',
)

system_ss.add(when: 'CONFIG_INFINIBAND', if_true: ib_debug_sources)
