# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's IPoIB between two guests, which share one boot."""

import os
import re
import sys
import time

from ehca import Cluster, Config
from support import (IPOIB_SRQ, SLEEPS_IN_CREATE_AH, TROUBLE, SharedBoot, Test,
                     cases, for_each_kernel)

STREAM_BYTES = int(os.environ.get('EHCA_STREAM_MIB') or 8) << 20
SHORT_STREAM_BYTES = 300_001
MODES = {'datagram': ['datagram'], 'connected': ['connected']}
SERVICES = {'datagram': 'ud', 'connected': 'rc'}
PEER = '10.77.0.2'
# Connected IPoIB has no retries, so a missing ACK ends a QP.  The event that
# says so is also how the driver learns of an SRQ user's last request.
QP_ERROR = re.compile(r'EHCA_ERR:print_error_data QP .*\n'
                      r'(?:.*print_error_data.*\n)+')


@for_each_kernel
class Ipoib(SharedBoot, Test):
    kernel = None
    cluster = None

    @classmethod
    def tearDownClass(cls):
        if cls.cluster:
            cls.cluster.close()
            cls.cluster = None

    def setUp(self):
        if not self.cluster:
            cluster = Cluster(Config(kernel=self.kernel,
                                     qemu_args=['-d', 'guest_errors']))
            cluster.start()
            type(self).cluster = cluster
            type(self).acks_were_missed = False
        self.guests = self.one, self.two = self.cluster.guests

    def tearDown(self):
        for guest in self.guests:
            console = SLEEPS_IN_CREATE_AH.sub('', guest.console)
            if self.acks_were_missed:
                console = QP_ERROR.sub('', console)
            self.assertEqual([line for line in TROUBLE.findall(console)
                              if IPOIB_SRQ not in line], [])
            self.assertEqual(guest.warnings, [])
        for machine in *self.guests, *self.cluster.switches:
            self.assertEqual(machine.qemu_log, '')

    def use(self, mode):
        for guest in self.guests:
            result = guest.run(f'echo mode={mode} >>/etc/ipoib; start-ipoib')
            if 'no connected mode' in result.stderr:
                self.skipTest(result.stderr.strip())
            self.assertEqual((result.status, result.stderr), (0, ''))
        self.await_peer()

    def use_and_disturb(self, mode):
        """The names of the tests that call this make them run last."""
        self.use(mode)
        type(self).acks_were_missed |= mode == 'connected'

    def await_peer(self):
        self.one.output(f'until ping -c 1 -W 1 {PEER}; do sleep 0.1; done', 45)

    def transfer(self, size, corrupt=''):
        """What the sender and the receiver print."""
        timeout = 60 + (size >> 20)
        return self.cluster.parallel(
            lambda: self.one.output(
                f'tcp-stream send {PEER} 5001 {size} {corrupt}', timeout),
            lambda: self.two.output('tcp-stream receive 5001', timeout))

    def assert_transfers(self, size=SHORT_STREAM_BYTES):
        sent, received = self.transfer(size)
        self.assertRegex(sent, rf'^{size} bytes, checksum \w{{16}}$')
        self.assertEqual(received, sent)
        return sent.strip()

    def bytes_sent(self, service):
        counters = self.one.qmp('query-ehca-counters')[0]
        return sum(count['bytes'] for count in counters['sent']['opcodes']
                   if count['opcode'].lower().startswith(service))

    @cases(MODES)
    def test_ping(self, mode):
        self.use(mode)
        for size in 56, 60000:
            self.assertIn(' 3 packets received', self.two.output(
                f'ping -c 3 -i 0.1 -s {size} 10.77.0.1'))

    @cases(MODES)
    def test_stream(self, mode):
        self.use(mode)
        before, start = self.bytes_sent(SERVICES[mode]), time.monotonic()
        line = self.assert_transfers(STREAM_BYTES)
        print(f'{self.kernel.parent.name} {mode}: both ends say {line!r} '
              f'after {time.monotonic() - start:.1f} s', file=sys.stderr)
        self.assertGreater(self.bytes_sent(SERVICES[mode]) - before,
                           STREAM_BYTES)

    def test_checksum_catches_a_flipped_byte(self):
        self.use('datagram')
        sent, received = self.transfer(SHORT_STREAM_BYTES, corrupt=70_001)
        self.assertEqual(sent.split()[:2], received.split()[:2])
        self.assertNotEqual(sent, received)

    @cases(MODES)
    def test_survives_a_cable_pull(self, mode):
        self.use_and_disturb(mode)
        self.two.qmp('ehca-set-link', port=1, up=False)
        self.assertNotEqual(self.one.run(f'ping -c 1 -W 1 {PEER}').status, 0)
        self.two.qmp('ehca-set-link', port=1, up=True)
        self.await_peer()
        self.assert_transfers()

    @cases(MODES)
    def test_survives_a_switch_restart(self, mode):
        self.use_and_disturb(mode)
        self.cluster.stop_switch(kill=True)
        for guest in self.guests:
            self.eventually(
                lambda: 'port 1: DOWN' in guest.output('ibports'), True)
        self.cluster.start_switch()
        self.await_peer()
        self.assert_transfers()

    @cases(MODES)
    def test_survives_a_pause_with_nothing_lost(self, mode):
        # Nothing repeats a ping, and one lost fragment would lose it.  The
        # answers come in a burst that overflows Linux's own socket buffers.
        def echoes():
            names, values = (line.split() for line in self.two.output(
                'grep Icmp: /proc/net/snmp').splitlines())
            return int(values[names.index('InEchos')])

        self.use_and_disturb(mode)
        before = echoes()
        self.two.qmp('stop')
        result = self.one.run(f'ping -c 3 -i 0.1 -W 2 -s 60000 {PEER}')
        self.two.qmp('cont')
        self.assertIn('3 packets transmitted, 0 packets received',
                      result.stdout)
        self.eventually(echoes, before + 3)

    def test_survives_a_completion_that_outlived_its_qp(self):
        # IPoIB stops polling when ib0 goes down, but waits 5 s for a send.
        def connections():
            return {qp['qp'] for qp in self.one.qmp('query-ehca-qps')
                    if qp['type'] == 'rc'}

        def unpolled():
            return sum(cq['used'] for cq in self.one.qmp('query-ehca-cqs'))

        self.use_and_disturb('connected')
        mark = len(self.one.console)
        self.two.qmp('stop')
        self.one.output(f'ping -c 1 -W 1 {PEER}; ip link set ib0 down')
        self.two.qmp('cont')
        self.one.expect('timing out; [1-9].* sends not completed', mark)
        self.eventually(connections, set())
        self.assertGreater(unpolled(), 0)

        # That entry used up the CQ's event, so the next poll is in a stop.
        self.one.output('ip link set ib0 up && ip link set ib0 down')
        self.assertEqual(unpolled(), 0)
        self.use('connected')
        self.assert_transfers()
