# SPDX-License-Identifier: GPL-2.0-or-later

ppc_ss.add(when: 'CONFIG_EHCA', if_true: files(
  'adapter.c',
  'arguments.c',
  'describe.c',
  'dispatch.c',
  'events.c',
  'memory.c',
  'qp-attr.c',
  'qp.c',
  'resource.c',
))
