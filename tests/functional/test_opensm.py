# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's OpenSM and infiniband-diags, on the fabric through ib-umad."""

import os
import re
import secrets
import signal
import subprocess
import unittest
from pathlib import Path
from unittest import mock

from ehca import (Cluster, Config, Error, Guest, Kernel, Machine, Status,
                  paths)
from ehca.fabric import umad
from support import (EHCA_RUN, KERNEL_FOLDER, KERNELS, Test, cases,
                     for_each_kernel)

NEAR, FAR, HOST = 0x525400ffff000000, 0xfa00, 0x525400fffc000000
ADAPTERS = [0xa100, 0xa200, 0xa300, 0xa400]
# LRH, BTH, DETH, MAD and ICRC
MAD_WORDS = (8 + 12 + 8 + 256 + 4) // 4
# The built-in guest then waits for a peer that never comes.
IDLE = ['node=1', 'nodes=2']
FIRST_SWEEP = re.compile(r'(?s)Entering DISCOVERING.*?SUBNET UP')
EARLY_TRAP = re.compile(r'ERR 7504: Lid is out of range|ERR 3809: .* for trap')
ALREADY_ACTIVE = re.compile(r'ERR 3111: .* 0x1C\s+SubnGetResp\(PortInfo')


def unique():
    return f'test-{secrets.token_hex(6)}'


def fields(text):
    return dict(re.findall(r'(?m)^(\w+):\.+(.*)$', text))


def errors_in(log):
    """But for the harmless ones that docs/opensm.rst explains."""
    log = FIRST_SWEEP.sub(lambda sweep: EARLY_TRAP.sub('', sweep[0]), log)
    for _ in range(log.count('during ACTIVE transition')):
        log = ALREADY_ACTIVE.sub('', log, count=1)
    return re.findall(r'.*ERR .*', log)


class FabricTest(Test):
    def setUp(self):
        self.fabric = unique()

    def boot(self, **options):
        options = {'sm': 'opensm', 'append': IDLE, **options}
        self.machine = self.enterContext(
            Machine(Config(fabric=self.fabric, **options)))

    def diag(self, *command, fabric=None, **options):
        result = self.launch('diag', '--fabric', fabric or self.fabric,
                             *map(str, command), **options)
        if not result.returncode:
            self.assertEqual(result.stderr, b'')
        return result.stdout.decode()

    def lids(self):
        return [port['lid'] for adapter in self.machine.qmp('query-ehca')
                for port in adapter['ports']]

    def assert_no_errors(self, opensm):
        self.eventually(lambda: errors_in(opensm.log), [])


class TwoSwitches(FabricTest):
    """Near: two adapters, the host, and at port 4 far's port 1."""

    def setUp(self):
        super().setUp()
        devices = [f'ib-switch,id=far,ports=4,guid={FAR}', 'ib-link,peer=far',
                   *(f'ehca,id=far{guid},switch=far,ports=1,guid={guid}'
                     for guid in ADAPTERS[2:])]
        self.boot(adapters=[f'ports=1,guid={guid}' for guid in ADAPTERS[:2]],
                  opensm_args=['--sweep', '0'],
                  qemu_args=[arg for device in devices
                             for arg in ('-device', device)])
        self.adapters = {adapter['guid']: adapter
                         for adapter in self.machine.qmp('query-ehca')}
        self.lid = {guid: adapter['ports'][0]['lid']
                    for guid, adapter in self.adapters.items()}
        for guid, path in (NEAR, '0,1'), (FAR, '0,1,4'), (HOST, '0'):
            self.lid[guid] = int(fields(
                self.diag('smpquery', '-D', 'portinfo', path, 0))['Lid'])

    def tearDown(self):
        self.assert_no_errors(self.machine.opensm)

    def test_topology_and_routes(self):
        lid, (one, two, three, four) = self.lid, ADAPTERS
        self.assertIn('SUBNET UP', self.machine.opensm.log)
        self.assertEqual(len(set(lid.values()) - {0}), 7)

        cables = {(NEAR, 1, one, 1), (NEAR, 2, two, 1), (NEAR, 3, HOST, 1),
                  (NEAR, 4, FAR, 1), (FAR, 2, three, 1), (FAR, 3, four, 1)}
        ends = cables | {(b, q, a, p) for a, p, b, q in cables}
        found = set()
        for guid, body in re.findall(
                r'(?m)^(?:Switch|Ca)\s+\d+ "[SH]-(\w+)".*\n((?:\[.*\n)+)',
                self.diag('ibnetdiscover')):
            found |= {(int(guid, 16), int(port), int(peer, 16), int(far))
                      for port, peer, far in re.findall(
                          r'(?m)^\[(\d+)\].*?"[SH]-(\w+)"\[(\d+)\]', body)}
        self.assertEqual(found, ends)

        links = self.diag('iblinkinfo', '--line')
        self.assertEqual(
            {tuple(map(int, link)) for link in re.findall(
                r'(\d+) +(\d+)\[ *\] ==\(.* Active/ +LinkUp\)==> +0x\w+ +'
                r'(\d+) +(\d+)\[', links)},
            {(lid[a], p, lid[b], q) for a, p, b, q in ends})
        self.assertEqual(links.count('Down/ Polling'), 28 + 1)

        self.assertEqual(
            {int(to, 16): int(port) for to, port in re.findall(
                r'(?m)^0x(\w{4}) (\d{3}) ', self.diag('ibroute', lid[FAR]))},
            {lid[FAR]: 0, lid[three]: 2, lid[four]: 3,
             **{lid[guid]: 1 for guid in (NEAR, HOST, one, two)}})

        self.assertEqual(
            [(int(out), int(guid, 16), int(into)) for out, guid, into
             in re.findall(r'(?m)^\[(\d+)\] -> .*\{0x(\w+)\}\[(\d+)\]',
                           self.diag('ibtracert', lid[two], lid[four]))],
            [(1, NEAR, 2), (4, FAR, 1), (3, four + 1, 1)])

        info = fields(self.diag('smpquery', 'nodeinfo', lid[three]))
        self.assertEqual((info['NodeType'], int(info['PortGuid'], 16)),
                         ('Channel Adapter', three + 1))
        self.assertRegex(self.diag('sminfo'), f'sm lid {lid[HOST]} sm guid '
                         f'{HOST + 1:#x},.* SMINFO_MASTER')
        path = self.diag('saquery', '--src-to-dst', f'{lid[one]}:{lid[four]}')
        self.assertEqual(re.findall(r'dlid\.+(\d+)', path), [str(lid[four])])

    def test_long_table_is_cut_to_records_that_arrive_intact(self):
        lid = str(self.lid[ADAPTERS[0]])
        paths = self.diag('saquery', '-p', '--slid', lid)
        self.assertEqual(re.findall(r'slid\.+(\d+)', paths), [lid] * 2)
        self.assertIn('table is too long', self.machine.qemu_log)

    def test_counters(self):
        def query(*options):
            return fields(self.diag('perfquery', *options, self.lid[FAR], 3))

        query('--Reset_only')
        for _ in range(3):
            self.diag('smpquery', 'nodeinfo', self.lid[ADAPTERS[3]])
        counters = query()
        self.assertEqual(
            (counters['PortXmitPkts'], counters['PortRcvData']),
            ('3', str(3 * MAD_WORDS)))

        # The extended ones have not been cleared.
        port, = self.machine.qmp(
            'query-ehca-counters',
            adapter=self.adapters[ADAPTERS[3]]['adapter'])
        counters = query('--extended')
        for name, way in ('Rcv', 'sent'), ('Xmit', 'received'):
            counts = port[way]['opcodes']
            self.assertEqual(int(counters[f'Port{name}Pkts']),
                             sum(count['packets'] for count in counts))
            self.assertEqual(int(counters[f'Port{name}Data']) * 4,
                             sum(count['bytes'] for count in counts))

    def test_link_traps_and_restart(self):
        def links():
            return self.diag('iblinkinfo')

        opensm, before = self.machine.opensm, links()
        opensm.stop(kill=True)
        self.eventually(
            lambda: 'IsSM\n' in self.diag('smpquery', '-D', 'portinfo', 0),
            False)
        opensm.start()
        self.assertIn('IsSM\n', self.diag('smpquery', '-D', 'portinfo', 0))

        # It sweeps for no other reason.
        adapter = self.adapters[ADAPTERS[3]]['adapter']
        for up in False, True:
            self.machine.qmp('ehca-set-link', adapter=adapter, port=1, up=up)
        self.eventually(links, before)


class Partitions(FabricTest):
    """The built-in guest sends between its ports, with the first P_Key."""

    def run_guest(self, first, second, *opensm_args):
        file = self.folder() / 'partitions'
        file.write_text('Default=0x7fff,ipoib: ALL=full;\n'
                        f'one={first},indx0: 0xa101=full;\n'
                        f'one={second},indx0: 0xa102=full;\n')
        self.boot(adapters=['guid=0xa100'], partitions=file, append=[],
                  opensm_args=opensm_args,
                  qemu_args=['-action', 'panic=none'])

    def drops(self):
        return sum(drop['count']
                   for port in self.machine.qmp('query-ehca-counters')
                   for drop in port['drops'] if drop['cause'] == 'pkey')

    def barred(self):
        switch = fields(self.diag('smpquery', '-D', 'portinfo', '0,1', 0))
        return int(fields(self.diag('perfquery', switch['Lid'], 2))
                   ['PortXmitConstraintErrors'])

    def test_within(self):
        self.run_guest(5, 5)
        self.assertEqual(self.machine.wait(60), 0)
        self.assertIn('data correct', self.machine.console)
        self.assert_no_errors(self.machine.opensm)

    def test_across_ends_at_the_switch(self):
        self.run_guest(5, 6)
        self.eventually(lambda: self.barred() > 0, True)
        self.assertEqual(self.drops(), 0)
        self.assertRegex(self.diag('smpquery', 'pkeys', self.lids()[1]),
                         '0: 0x8006 0xffff 0x0000')
        self.assertNotIn('data correct', self.machine.console)

    def test_across_ends_at_the_adapter(self):
        self.run_guest(5, 6, '--part_enforce', 'off')
        self.eventually(lambda: self.drops() > 0, True)
        self.assertEqual(self.barred(), 0)
        self.assertNotIn('data correct', self.machine.console)


class Launcher(FabricTest):
    def test_nodes(self):
        folder = self.folder()
        result = self.launch('--sm', 'opensm', '--nodes', '3', '--switches',
                             '2', '--opensm-log', 'log', cwd=folder)
        self.assertEqual(result.stdout.count(b'2 peers: data correct'), 3)
        self.assertEqual(os.listdir(folder), ['log'])
        self.assertIn('SUBNET UP', (folder / 'log').read_text())

    def test_diag_under_the_builtin_manager(self):
        self.boot(sm='builtin')
        folder = self.folder()
        (folder / 'a $b').write_text(f'{NEAR:#x} "from a file"\n')
        self.diag('ibnetdiscover', '--node-name-map', 'a $b', 'c; d',
                  cwd=folder)
        self.assertEqual(sorted(os.listdir(folder)), ['a $b', 'c; d'])
        self.assertIn('"from a file" enhanced port 0 lid 1',
                      (folder / 'c; d').read_text())
        self.assertRegex(self.diag('saquery', '-g'), r'Mlid\.+0xC000')
        self.diag('smpquery', 'nodeinfo', 99, status=255)
        self.diag('sh', '-c', 'exit 7', status=7)
        self.assert_refused(Status.USAGE, 'infiniband-diags', 'diag',
                            '--fabric', self.fabric, 'ibnothing')
        self.assert_refused(Status.USAGE, f'only: .*{self.fabric}', 'diag',
                            '--fabric', unique(), 'ibstat')

    def test_opensm_stands_by_for_a_better_manager(self):
        self.boot(opensm_args=['--smkey', '0'], qemu_args=[
            '-device', f'ib-switch,id=far,guid={FAR},managed=on',
            '-device', 'ib-link,peer=far'])
        self.eventually(lambda: 'SMINFO_STANDBY' in self.diag(
            'sminfo', '-D', 0), True)
        self.assertRegex(self.diag('sminfo'), f'{FAR:#x},.* SMINFO_MASTER')
        self.assert_no_errors(self.machine.opensm)

    def test_opensm_takes_over_from_a_lesser_manager(self):
        self.boot(opensm_args=['--smkey', '0', '--priority', '5'], qemu_args=[
            '-device', f'ib-switch,id=far,guid={FAR},managed=on',
            '-device', 'ib-link,peer=far'])
        self.eventually(lambda: 'SMINFO_MASTER' in self.diag(
            'sminfo', '-D', 0), True)
        self.eventually(lambda: 'priority 5' in self.diag('sminfo'), True)
        self.assertNotIn('2F04', self.machine.opensm.log)

    def test_only_fabric_needs_no_name(self):
        with mock.patch.object(umad, 'fabrics') as fabrics:
            fabrics.return_value = {'a': 'socket'}
            self.assertEqual(umad.find(None), 'socket')
            fabrics.return_value = {'a': 'socket', 'b': 'other'}
            self.assertRaisesRegex(Error, 'a, b', umad.find, None)
            fabrics.return_value = {}
            self.assertRaisesRegex(Error, 'no fabric', umad.find, None)

    def test_missing_packages_are_named(self):
        with mock.patch.object(umad, '_LIBRARIES', self.folder()):
            self.assertRaisesRegex(Error, 'libumad2sim0', self.boot)
        with mock.patch('shutil.which', return_value=None):
            self.assertRaisesRegex(Error, 'package opensm', self.boot)

    def test_opensm_dies_with_the_launcher(self):
        folder = self.folder()
        launcher = self.enterContext(subprocess.Popen(
            [EHCA_RUN, '--sm', 'opensm', '--fabric', self.fabric,
             '--', '-append', ' '.join(IDLE)], stdout=subprocess.DEVNULL,
            env={**os.environ, 'TMPDIR': str(folder)}))
        self.addCleanup(launcher.kill)

        def attached():
            return (f'{self.fabric}:in'.encode()
                    in Path('/proc/net/unix').read_bytes())

        self.eventually(attached, True)
        self.assertEqual(len(os.listdir(folder)), 1)
        launcher.kill()
        self.eventually(attached, False)
        self.eventually(lambda: os.listdir(folder), [])

    @cases({'syntax': [b'no colon here;\n'],
            'crlf': [b'Default=0x7fff,ipoib: ALL=full;\r\n']})
    def test_bad_partitions(self, data):
        file = self.folder() / 'partitions'
        file.write_bytes(data)
        with self.assertRaisesRegex(Error, 'PARSE ERROR.*carriage returns'):
            self.boot(partitions=file)

    @cases({
        'partitions': (Status.USAGE, 'need --sm opensm', '--partitions', 'x'),
        'unreadable': (Status.USAGE, 'cannot read', '--sm', 'opensm',
                       '--partitions', '/'),
        'name': (Status.USAGE, 'cannot name', '--fabric', 'a,b'),
        'deterministic': (Status.USAGE, 'do not repeat', '--sm', 'opensm',
                          '--deterministic'),
    })
    def test_refused(self, status, cause, *args):
        self.assert_refused(status, cause, *args)

    def test_diag_ends_with_its_fabric(self):
        self.boot(sm='builtin')
        tool = self.enterContext(subprocess.Popen(
            [EHCA_RUN, 'diag', '--fabric', self.fabric, 'sh', '-c',
             'echo; exec sleep 100'],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        tool.stdout.readline()
        self.machine.close()
        self.assertIn(b'the fabric ended', tool.communicate(timeout=60)[1])
        self.assertEqual(tool.returncode, Status.QEMU)

    def test_journal_gets_a_switch_process(self):
        journal = self.folder() / 'journal'
        self.launch('--sm', 'opensm', '--journal', journal)
        self.assertIn(b'PASSED', self.launch('rerun', journal).stdout)

    def test_opensm_that_ends_fails_the_run(self):
        with self.assertRaises(Error) as raised:
            self.boot(opensm_args=['--version'])
        self.assertEqual(raised.exception.status, Status.OPENSM)

    @cases({
        'no-name': ("'socket' must be", '-device', 'ib-umad'),
        'taken': ('Address already in use', *['-device', 'ib-umad,socket={}']
                  * 2),
        'replay': ('cannot be recorded', '-device', 'ib-umad,socket={}',
                   '-icount', 'shift=3,rr=record,rrfile=log'),
    })
    def test_device_refuses(self, cause, *args):
        result = self.launch(
            '-M', 'none', '-display', 'none', '-accel', 'tcg',
            *(arg.format(self.fabric) for arg in args),
            program=paths.QEMU, status=1, cwd=self.folder())
        self.assertIn(cause, result.stderr.decode())


@for_each_kernel
class Driver(FabricTest):
    def assert_pings(self, guest):
        self.eventually(
            lambda: guest.run('ping -c 1 -W 1 10.77.0.2').status, 0)

    def test_ipoib_outlives_opensm(self):
        cluster = self.enterContext(Cluster(
            Config(kernel=self.kernel, sm='opensm', fabric=self.fabric,
                   qemu_args=['-d', 'guest_errors']), 2, switches=2))
        one, two = cluster.guests
        self.assert_pings(one)
        self.assert_no_errors(cluster.opensm)

        # The new OpenSM knows no groups, and ARP needs the broadcast group.
        cluster.opensm.stop(kill=True)
        two.qmp('ehca-set-link', port=1, up=False)
        two.qmp('ehca-set-link', port=1, up=True)
        self.assertNotEqual(one.run('ping -c 1 -W 1 10.77.0.2').status, 0)
        cluster.opensm.start()
        for guest in one, two:
            guest.output('ip neigh flush dev ib0')
        self.assert_pings(one)
        sent, received = cluster.parallel(
            lambda: one.output('tcp-stream send 10.77.0.2 5001 200000'),
            lambda: two.output('tcp-stream receive 5001'))
        self.assertEqual(sent, received)
        self.assert_no_errors(cluster.opensm)
        for guest in one, two:
            self.assertEqual((guest.qemu_log, guest.warnings), ('', []))

        if not two.run('grep -qw ehca_process_mad /proc/kallsyms').status:
            lid = two.qmp('query-ehca')[0]['ports'][0]['lid']
            counters = fields(self.diag('perfquery', lid, 1))
            self.assertGreater(int(counters['PortRcvData']), 200000 // 4)


@unittest.skipUnless(KERNELS, f'no NAME/vmlinux in {KERNEL_FOLDER}')
class LoneNode(Test):
    def test_fails_if_opensm_dies(self):
        kernel = max(KERNELS, key=lambda path: Kernel(path).version)
        guest = self.enterContext(Guest(Config(kernel=kernel, sm='opensm')))
        self.assertIn('1 answered', guest.output('mad-ping umad0 umad1'))
        litter, = guest.opensm.folder.glob('sys-*')
        os.kill(int(litter.name.removeprefix('sys-')), signal.SIGKILL)
        with self.assertRaisesRegex(Error, 'OpenSM ended with status -9'):
            guest.run('sleep 50')
