# SPDX-License-Identifier: GPL-2.0-or-later
# Freestanding code for both the bare-metal guests and the Linux programs

common_include = ['-I', meson.current_source_dir()]
common_headers = files('byte-order.h', 'join.h', 'pattern.h', 'peers.h')
peers_source = files('peers.c')
