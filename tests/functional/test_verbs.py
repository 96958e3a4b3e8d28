# SPDX-License-Identifier: GPL-2.0-or-later
"""The transport on real drivers: ehca-pingpong, and IPoIB's kernel QP."""

import collections
import re

from support import TROUBLE, DriverTest, cases, for_each_kernel

SENDS = 'send-only send-first send-middle send-last'
SENDS_IMM = 'send-only-imm send-first send-middle send-last-imm'
WRITES = 'write-only write-first write-middle write-last'
WRITES_IMM = 'write-only-imm write-first write-middle write-last-imm'
READS = 'read-request read-only read-first read-middle read-last'

# Each test's service, and all the opcodes that it puts on the wire
TRAFFIC = {
    'rc-send': ('rc', f'{SENDS} ack'),
    'rc-send-imm': ('rc', f'{SENDS_IMM} ack'),
    'rc-write': ('rc', f'{WRITES} ack'),
    'rc-write-imm': ('rc', f'{WRITES_IMM} ack'),
    'rc-read': ('rc', READS),
    'rc-fetch-add': ('rc', 'fetch-add atomic-ack'),
    'rc-compare-swap': ('rc', 'compare-swap atomic-ack'),
    'uc-send': ('uc', SENDS),
    'uc-send-imm': ('uc', SENDS_IMM),
    'uc-write': ('uc', f'{WRITES} send-only'),
    'uc-write-imm': ('uc', WRITES_IMM),
    'ud-send': ('ud', 'send-only'),
    'ud-send-imm': ('ud', 'send-only-imm'),
    'ud-send-grh': ('ud', 'send-only'),
    'srq-send': ('rc', f'{SENDS} ack'),
}

REFUSALS = {
    'test': ('rc-', 2, "no test 'rc-'"),
    'option': ('--fast', 2, '--help lists the options'),
    'size': ('--size 4k', 2, "--size takes a number .* not '4k'"),
    'count': ('--count -1', 2, '--count takes a number from 1 '),
    'sges': ('--sges 251', 2, '--sges takes a number from 1 to 250'),
    'port': ('--ports 1,3', 2, "--ports takes a number from 1 to 2, not '3'"),
    'wait': ('--wait long', 2, '--wait takes poll, event or both'),
    'device': ('--device ehca1', 1, "no eHCA called 'ehca1'"),
}

# Versions of the driver, which distributions put into older kernels too.  The
# first has SRQs; the second also sets their limit, and flushes in software.
# Versions 15, 25 and 29 were tried; the step at 26 is inferred.
HAS_SRQ, LATER = 25, 26


@for_each_kernel
class Verbs(DriverTest):
    @classmethod
    def setUpClass(cls):
        cls.guest = cls.enterClassContext(cls.make_guest(cpus=2))
        cls.version = int(cls.guest.expect(
            r'eHCA Infiniband Device Driver \(\D*(\d+)\)')[1])

    def setUp(self):
        if self.guest.run('test -e /sys/class/infiniband_verbs').status:
            self.skipTest('this kernel has no ib_uverbs')
        self.start = len(self.guest.console)
        self.log_start = len(self.guest.qemu_log)
        self.held = self.resources()

    def guest_errors(self):
        return self.guest.qemu_log[self.log_start:].splitlines()

    def assert_clean(self):
        self.eventually(self.resources, self.held)
        self.assertEqual(TROUBLE.findall(self.guest.console[self.start:]), [])
        self.assertEqual(self.guest_errors(), [])

    def counters(self):
        """Packets by port, direction and opcode; all else under 'faults'."""
        counts = collections.Counter()
        for port in self.guest.qmp('query-ehca-counters'):
            for way in 'sent', 'received':
                for row in port[way]['opcodes']:
                    counts[port['port'], way, row['opcode']] = row['packets']
            counts['faults'] += port['resends'] + port['timeouts'] + sum(
                row['count'] for row in port['drops'] + port['sent']['naks'])
        return counts

    def pingpong(self, test, options='', since=0):
        """Run one test.  Only a driver older than `since` may skip it."""
        result = self.guest.run(f'ehca-pingpong {options} {test}', 300)
        if result.status == 77 and self.version < since:
            self.skipTest(re.search('skipped: (.*)', result.stdout)[1])
        self.assertEqual((result.status, result.stderr), (0, ''))
        self.assertRegex(result.stdout, rf'(?m)^{test} +ok: ')
        return result.stdout

    @cases({test: (test, *row) for test, row in TRAFFIC.items()})
    def test_traffic(self, test, service, operations):
        before = self.counters()
        output = self.pingpong(test, since=HAS_SRQ if 'srq' in test else 0)
        self.assertRegex(output, r'1200 messages .* [1-9]\d* ring laps, [1-9]')
        used = self.counters() - before
        self.assertEqual(set(used), {
            (port, way, f'{service}-{operation}') for port in (1, 2)
            for way in ('sent', 'received')
            for operation in operations.split()})
        self.assert_clean()

    def test_srq_limit(self):
        self.pingpong('srq-limit', since=LATER)
        self.assert_clean()

    def test_completion_outlives_its_qp(self):
        self.pingpong('stale-cqe')
        self.assert_clean()

    @cases({service: [service] for service in ('rc', 'uc', 'ud')})
    def test_one_port(self, service):
        output = self.pingpong(f'{service}-send', '--ports 2 --count 20')
        self.assertRegex(output, 'port 2 .* to port 2 ')
        self.assert_clean()

    def test_long_message(self):
        before = self.counters()
        output = self.pingpong(
            'rc-write', '--size 5000000 --count 1 --sges 7 --wait event')
        self.assertIn('2 messages of 5000000 bytes', output)
        mtu = int(re.search(r'MTU (\d+)', output)[1])
        self.assertEqual(
            (self.counters() - before)[1, 'sent', 'rc-write-middle'],
            5000000 // mtu - 1)
        self.assert_clean()

    @cases({test: [test] for test in
            ('rc-send', 'rc-read', 'uc-write', 'ud-send', 'srq-send')})
    def test_killed(self, test):
        if 'srq' in test and self.version < HAS_SRQ:
            self.skipTest('this driver has no SRQs')
        before = self.counters()
        size = 2048 if test == 'ud-send' else 4000000
        pid = int(self.guest.output(
            f'ehca-pingpong --count 100000 --size {size} {test} '
            '</dev/null >/dev/null 2>&1 & echo $!'))
        try:
            self.eventually(
                lambda: (self.counters() - before).total() > 5000, True)
            self.assertNotEqual(self.resources(), self.held)
        finally:
            self.guest.output(f'kill -KILL {pid}')
        self.assert_clean()
        self.pingpong(test, '--count 10')

    def test_access_error(self):
        """The program itself checks the status, the event and the memory."""
        self.pingpong('access-error', '--wait event')
        error, = self.guest_errors()
        qp = int(re.search(r'bad-remote-key: remote write .* on QP (\d+)',
                           error)[1])
        handle = self.guest.expect(
            rf'QP {qp:#x} \(resource=(\w+)\) has errors', self.start)[1]
        self.guest.expect(rf'(?s)error data begin.* ofs=0000 \w{{16}} '
                          rf'0*{handle}\b.*error data end', self.start)
        self.assertEqual(self.resources(), self.held)

    def test_link_down_is_reported(self):
        self.guest.qmp('ehca-set-link', port=2, up=False)
        try:
            self.guest.expect('port 2 is inactive', self.start)
            result = self.guest.run('ehca-pingpong')
        finally:
            self.guest.qmp('ehca-set-link', port=2, up=True)
            self.guest.expect('port 2 is active', self.start)
        self.assertEqual(result.status, 1)
        self.assertIn('port 2 of ehca0 is not active', result.stderr)

    @cases(REFUSALS)
    def test_refuses(self, arguments, status, message):
        result = self.guest.run(f'ehca-pingpong {arguments}')
        self.assertEqual((result.status, result.stdout), (status, ''))
        self.assertRegex(result.stderr, message)

    def test_oversize_datagram_is_skipped(self):
        result = self.guest.run('ehca-pingpong --size 4097 ud')
        self.assertEqual(result.status, 77)
        self.assertIn('0 passed, 3 skipped', result.stdout)

    def test_kernel_qp_is_flushed(self):
        """Going down, IPoIB moves its QP to ERR and counts its receives in.

        The adapter completes one.  Only later drivers make up the others.
        """
        parameters = '/sys/module/ib_ipoib/parameters'
        if self.guest.run(f'echo 1 >{parameters}/debug_level').status:
            self.skipTest('this kernel has no IPoIB with debugging')
        posted = int(self.guest.output(f'cat {parameters}/recv_queue_size'))
        self.guest.output('dmesg -c; ifconfig ib0 up')
        self.assertIn(('rts', posted), [
            (qp['state'], qp['rq-posted'])
            for qp in self.guest.qmp('query-ehca-qps')
            if qp['type'] == 'ud' and 'special' not in qp])
        self.assertIn(
            'All sends and receives done' if self.version >= LATER else
            f'timing out; 0 sends {posted - 1} receives not completed',
            self.guest.output('ifconfig ib0 down; dmesg'))
        self.assert_clean()
