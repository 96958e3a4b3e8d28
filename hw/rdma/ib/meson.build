# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_sources = files(
  'acks.c',
  'connection.c',
  'counters.c',
  'groups.c',
  'gsi.c',
  'hca.c',
  'link.c',
  'loop.c',
  'mad.c',
  'node.c',
  'packet.c',
  'payload.c',
  'port.c',
  'qp-check.c',
  'qp-vmstate.c',
  'qp.c',
  'queues.c',
  'replies.c',
  'request.c',
  'requester.c',
  'responder.c',
  'sma-port.c',
  'sma.c',
  'smi.c',
  'trap.c',
  'ud.c',
  'wire.c',
)
system_ss.add(when: 'CONFIG_INFINIBAND', if_true: ib_sources)
