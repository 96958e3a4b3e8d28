# SPDX-License-Identifier: GPL-2.0-or-later

# These need no machine, so the unit tests link them too.
ib_sources = files(
  'agent/gsi.c',
  'agent/mad.c',
  'agent/pma.c',
  'agent/sma-port.c',
  'agent/sma.c',
  'agent/smi.c',
  'agent/trap.c',
  'core/counters.c',
  'core/link.c',
  'core/loop.c',
  'core/node.c',
  'core/packet.c',
  'core/port.c',
  'core/wire.c',
  'sealed.c',
  'transport/hca.c',
  'transport/multicast.c',
  'transport/outlet.c',
  'transport/qp.c',
  'transport/requester.c',
  'transport/responder.c',
  'transport/ud.c',
  'transport/vmstate.c',
  'transport/wr.c',
)
