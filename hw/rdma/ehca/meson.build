# SPDX-License-Identifier: GPL-2.0-or-later

ehca_sources = files(
  'codes.c',
  'cq.c',
  'debug/check.c',
  'debug/debug.c',
  'debug/faults.c',
  'debug/history.c',
  'debug/hmp.c',
  'debug/qmp-inspect.c',
  'debug/qmp.c',
  'debug/recorder.c',
  'debug/shadow.c',
  'debug/timeline.c',
  'debug/vmstate.c',
  'device.c',
  'eq.c',
  'flush.c',
  'lifecycle.c',
  'load-check.c',
  'mmio.c',
  'model.c',
  'mr.c',
  'port.c',
  'qp.c',
  'ring.c',
  'source.c',
  'state.c',
  'table-vmstate.c',
  'table.c',
  'vmstate.c',
  'wqe.c',
)
specific_ss.add(when: 'CONFIG_EHCA',
                if_true: files('dma.c', 'spapr.c', 'throttle.c'))

system_ss.add(when: 'CONFIG_EHCA', if_false: files('debug/qmp-stub.c'))
