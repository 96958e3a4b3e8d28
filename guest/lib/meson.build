# SPDX-License-Identifier: GPL-2.0-or-later
# The driver library's files. Each user compiles them for its own machine.

# All that a process needs whose queues a kernel driver has set up.
hca_queue_sources = files('hca-io.c', 'hca-queue.c')

hca_sources = hca_queue_sources + files(
  'hca-adapter.c',
  'hca-hcall.c',
  'hca-mr.c',
  'hca-qp.c',
)

hca_headers = files('hca.h', 'hca-hcall.h', 'hca-hw.h', 'hca-io.h',
                    'hca-queue.h')
