# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration and snapshots of running guests."""

import os
import re
import sys
import time
import unittest

from ehca import Cluster, Config, Error, Kernel, Machine, Status
from ehca.migration import migrate
from support import (IPOIB_SRQ, KERNEL_FOLDER, KERNELS, SLEEPS_IN_CREATE_AH,
                     TROUBLE, Test, cases)
from test_ipoib import PEER, QP_ERROR, SERVICES

MIGRATIONS = int(os.environ.get('EHCA_MIGRATIONS') or 20)
PROGRESS = 1 << 18
CHECKED = ['-d', 'guest_errors']


class Builtin(Test):
    def test_node_moves_while_it_waits_for_its_peer(self):
        with Cluster(Config(qemu_args=[*CHECKED, '-S'])) as cluster:
            early, late = cluster.nodes
            early.qmp('cont')
            early.expect('port 1 is active')
            migrate(early)
            migrate(late)
            self.assertFalse(late.qmp('query-status')['running'])
            late.qmp('cont')
            cluster.wait(120)
            for node in cluster.nodes:
                self.assertIn('data correct', node.console)
                self.assertEqual(node.qemu_log, '')

    def test_refusal_leaves_the_guest_where_it_was(self):
        adapters = ['']
        with Machine(Config(adapters=adapters, qemu_args=['-S'])) as machine:
            adapters[0] = 'max-qp=100'
            with self.assertRaisesRegex(Error, 'the migration failed'):
                migrate(machine)
            self.assertIn("'max-qp' differs", machine.qemu_log)
            machine.qmp('cont')
            self.assertEqual(machine.wait(60), 0)

    def test_capture_is_not_overwritten(self):
        config = Config(capture=self.folder() / 'a.pcap', qemu_args=['-S'])
        with Machine(config) as machine, self.assertRaises(Error) as caught:
            migrate(machine)
        self.assertEqual(caught.exception.status, Status.USAGE)


@unittest.skipUnless(KERNELS, f'no NAME/vmlinux in {KERNEL_FOLDER}')
class Linux(Test):
    """On the newest kernel."""

    def boot(self, mode):
        kernel = max(KERNELS, key=lambda path: Kernel(path).version)
        self.cluster = self.enterContext(
            Cluster(Config(kernel=kernel, qemu_args=CHECKED), ipoib=mode))
        self.one, self.two = self.cluster.guests
        self.await_peer()

    def await_peer(self):
        self.one.output(f'until ping -c 1 -W 1 {PEER}; do sleep 0.1; done', 90)

    def assert_no_trouble(self):
        for guest in self.cluster.guests:
            console = QP_ERROR.sub('', SLEEPS_IN_CREATE_AH.sub('',
                                                               guest.console))
            self.assertEqual([line for line in TROUBLE.findall(console)
                              if IPOIB_SRQ not in line], [])
            self.assertEqual(guest.qemu_log, '')

    def await_progress(self, service):
        def received():
            counters = self.two.qmp('query-ehca-counters')[0]['received']
            return sum(count['bytes'] for count in counters['opcodes']
                       if count['opcode'].lower().startswith(service))
        goal, deadline = received() + PROGRESS, time.monotonic() + 180
        while received() < goal:
            self.assertLess(time.monotonic(), deadline, 'the transfer stalls')
            time.sleep(0.01)

    @cases({'datagram-receiver': ['datagram', 1],
            'connected-sender': ['connected', 0]})
    def test_transfer(self, mode, mover):
        """One TCP connection carries data before and after each migration."""
        self.boot(mode)
        self.two.output('tcp-stream receive 5001 >/tmp/received 2>&1 &')
        sender = self.one.output(
            f'tcp-stream send {PEER} 5001 {1 << 40} >/dev/null 2>&1 & echo $!')
        for _ in range(MIGRATIONS):
            self.await_progress(SERVICES[mode])
            migrate(self.cluster.guests[mover])
        self.await_progress(SERVICES[mode])
        self.one.output(f'kill {sender}')
        received = self.two.output('until [ -s /tmp/received ]; do sleep 0.1; '
                                   'done; cat /tmp/received', 180)
        self.assertRegex(received, r'^\d+ bytes, checksum \w{16}$')
        size = int(re.match(r'\d+', received)[0])
        self.assertGreater(size, MIGRATIONS * PROGRESS // 2)

        # As many bytes of the same stream, without the adapter
        self.assertEqual(received, self.one.output(
            'ifconfig lo 127.0.0.1 up; '
            'tcp-stream receive 5002 >/dev/null 2>&1 & '
            f'tcp-stream send 127.0.0.1 5002 {size}', 60 + (size >> 20)))
        self.assert_no_trouble()
        print(f'# {mode}: {MIGRATIONS} migrations, {received.strip()}',
              file=sys.stderr)

    def monitor(self, command):
        self.assertEqual(
            self.one.qmp('human-monitor-command', command_line=command), '')

    def test_loadvm_sets_the_clock_back_while_the_peer_goes_on(self):
        self.boot('datagram')
        image = self.folder() / 'image'
        image.touch()
        self.one.qmp('blockdev-add', driver='file', node_name='file',
                     filename=str(image), cache={'no-flush': True})
        self.one.qmp('blockdev-create', job_id='format',
                     options={'driver': 'qcow2', 'file': 'file', 'size': 0})
        self.eventually(lambda: self.one.qmp('query-jobs')[0]['status'],
                        'concluded')
        self.one.qmp('job-dismiss', id='format')
        self.one.qmp('blockdev-add', driver='qcow2', node_name='snapshots',
                     file='file')

        self.monitor('savevm early')
        self.one.output(f'touch /tmp/late; ping -c 3 {PEER}')
        self.monitor('loadvm early')
        self.one.output('test ! -e /tmp/late')
        self.await_peer()
        self.assert_no_trouble()
