# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's RDS between two guests: messages, RDMA and teardown."""

import re

from ehca import Cluster, Config
from support import (IPOIB_SRQ, SLEEPS_IN_CREATE_AH, TROUBLE, Test,
                     for_each_kernel)

SKIPPED = 77
RDMA_BYTES = 1073830
MESSAGES = '2007 messages, 1125925 bytes'
# RDS can stall once its send ring has been full.  This one holds a whole plan.
WIDEN_SEND_RING = 'echo 4096 >/proc/sys/net/rds/ib/max_send_wr'
# What the leading and the following side print
LINES = {
    'messages': (f'sent {MESSAGES}\n', f'received {MESSAGES}\n'),
    'rdma': [''.join(f'{verb} 6 RDMA {kind}, {RDMA_BYTES} bytes\n'
                     for kind in ('writes', 'reads'))
             for verb in ('did', 'served')],
}
# The driver flushes both queues at the first error CQE, and so discards the
# other queue's.
DOUBLE_CQE = re.compile(r'EHCA_WARN:\S+ Double cqe')


@for_each_kernel
class Rds(Test):
    kernel = None

    def setUp(self):
        if not any(self.kernel.parent.rglob('rds_rdma.ko*')):
            self.skipTest('this kernel has no rds_rdma module')
        self.cluster = self.enterContext(Cluster(
            Config(kernel=self.kernel, qemu_args=['-d', 'guest_errors'])))
        self.guests = self.server, self.client = self.cluster.guests

    def play(self, plan):
        for guest in self.guests:
            guest.output(WIDEN_SEND_RING)
        self.server.output(
            'rm -f /tmp/out /tmp/status; '
            f'(rds-test {plan} 10.77.0.1; echo $? >/tmp/status) '
            '>/tmp/out 2>&1 & '
            'until [ -s /tmp/out ]; do sleep 0.1; done')
        client = self.client.run(f'rds-test {plan} 10.77.0.2 10.77.0.1', 300)
        server = self.server.output(
            'until [ -s /tmp/status ]; do sleep 0.1; done; '
            'cat /tmp/out /tmp/status', 90)
        if client.status == SKIPPED:
            self.assert_unloads_cleanly()
            self.skipTest(client.stderr.strip())
        leads, follows = LINES[plan]
        self.assertEqual(client.stdout + client.stderr + server,
                         f'{leads}{follows}listening\n{follows}{leads}0\n')
        self.assertEqual(client.status, 0)

    def assert_unloads_cleanly(self, with_sends=False):
        for guest in self.guests:
            guest.output('rmmod rds_rdma rds ib_ehca')
            counts = guest.qmp('query-ehca')[0]['resources']
            self.assertEqual(counts, dict.fromkeys(counts, 0))
        for guest in self.guests:
            console = SLEEPS_IN_CREATE_AH.sub('', guest.console)
            self.assertEqual([line for line in TROUBLE.findall(console)
                              if IPOIB_SRQ not in line], [])
            if with_sends:
                console = DOUBLE_CQE.sub('', console)
            self.assertEqual(re.findall('EHCA_WARN.*', console), [])
            self.assertEqual(guest.warnings, [])
        for machine in *self.guests, *self.cluster.switches:
            self.assertEqual(machine.qemu_log, '')

    def test_messages(self):
        self.play('messages')
        self.assert_unloads_cleanly()

    def test_messages_after_a_reload(self):
        self.play('messages')
        for guest in self.guests:
            guest.output('rmmod rds_rdma && modprobe rds_rdma')
        self.play('messages')
        self.assert_unloads_cleanly(with_sends=True)

    def test_unload_with_a_send_under_way(self):
        def send():
            self.client.run('timeout 1 rds-test messages 10.77.0.2 10.77.0.1')
        send()
        self.client.expect('RDS/IB: connected')
        self.server.qmp('ehca-set-link', port=1, up=False)
        send()
        self.assert_unloads_cleanly(with_sends=True)

    def test_rdma(self):
        self.play('rdma')
        for guest in self.guests:
            sent = guest.qmp('query-ehca-counters')[0]['sent']['opcodes']
            for kind in 'rc-write', 'rc-read':
                self.assertGreater(sum(row['bytes'] for row in sent
                                       if row['opcode'].startswith(kind)),
                                   RDMA_BYTES)
        self.assert_unloads_cleanly()
