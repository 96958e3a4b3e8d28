# SPDX-License-Identifier: GPL-2.0-or-later

system_ss.add(when: 'CONFIG_EHCA', if_true: files(
  'cq.c',
  'device.c',
  'dma.c',
  'eq.c',
  'guest-error.c',
  'keys.c',
  'load-check.c',
  'mr.c',
  'pages.c',
  'port.c',
  'qmp.c',
  'qp.c',
  'registers.c',
  'table.c',
  'vmstate.c',
  'wqe.c',
))
specific_ss.add(when: 'CONFIG_EHCA', if_true: files('spapr.c'))
