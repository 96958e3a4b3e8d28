# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_fabric_sources = files(
  'sm-discover.c',
  'sm-ports.c',
  'sm-route.c',
  'sm.c',
  'switch.c',
)
system_ss.add(when: 'CONFIG_INFINIBAND',
              if_true: [ib_fabric_sources, files('device.c')])
