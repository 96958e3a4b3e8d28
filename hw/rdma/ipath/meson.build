# SPDX-License-Identifier: GPL-2.0-or-later

ipath_sources = files(
  'device.c',
)
