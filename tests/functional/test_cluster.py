# SPDX-License-Identifier: GPL-2.0-or-later
"""Several nodes and their switches; needs no real kernel."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import fakes
from ehca import Cluster, Config, Error, Machine, Status
from support import EHCA_RUN, Test, cases

PCAP_HEADER_SIZE = 24


def verdict(peers):
    return f'with each of {peers} peers: data correct'


class BuiltinNodes(Test):
    def test_sixteen_on_two_switches(self):
        config = Config(qemu_args=['-d', 'guest_errors'])
        with Cluster(config, 16, switches=2) as cluster:
            cluster.wait(120)
            for node in cluster.nodes:
                self.assertIn(verdict(15), node.console)
            for machine in *cluster.nodes, *cluster.switches:
                self.assertEqual(machine.qemu_log, '')

    def test_has_memory_for_the_most_peers(self):
        with Machine(Config(append=['node=1', 'nodes=63'])) as machine:
            self.eventually(lambda: machine.qmp('query-ehca')[0]['resources']
                            ['mcast-attach'], 1)

    def test_nodes_may_start_seconds_apart(self):
        with Cluster(Config(qemu_args=['-S']), 3) as cluster:
            *early, late = cluster.nodes
            for node in early:
                node.qmp('cont')
                node.expect('port 1 is active')
            time.sleep(4)
            self.assertTrue(all(node.running for node in early))
            late.qmp('cont')
            cluster.wait(120)

    def test_output_is_labelled_and_packets_are_captured(self):
        folder = self.folder()
        result = self.launch('--nodes', '3', '--switches', '2', '--adapter',
                             'model=ehca1', '--capture', folder / 'a.pcap',
                             env={**os.environ, 'TMPDIR': str(folder)})
        lines = result.stdout.decode().splitlines()
        for line in lines:
            self.assertRegex(line, '^node[123]: ')
        self.assertEqual(sorted(line for line in lines if 'PASSED' in line),
                         [f'node{number}: PASSED' for number in (1, 2, 3)])
        self.assertEqual(result.stderr, b'')
        self.assertEqual(sorted(file.name for file in folder.iterdir()),
                         ['a-switch2.pcap', 'a.pcap'])
        for file in folder.iterdir():
            self.assertGreater(file.stat().st_size, 4 * 3 * 5000)

    def test_one_machine_captures_too(self):
        file = self.folder() / 'a.pcap'
        self.launch('--capture', file)
        self.assertGreater(file.stat().st_size, PCAP_HEADER_SIZE)

    def test_tmpdir_too_long_for_a_socket(self):
        folder = self.folder() / ('x' * 100)
        folder.mkdir()
        self.launch('--nodes', '2', env={**os.environ, 'TMPDIR': str(folder)})

    def test_failed_node_is_named(self):
        result = self.launch('--nodes', '2', '--', '-append', 'node=3 nodes=2',
                             status=Status.FAILED)
        self.assertRegex(result.stderr, b'(?m)^ehca-run: node[12]: .*failed$')
        self.assertRegex(result.stdout, b'node[12]: FAILED: node=N')

    def test_dry_run_prints_commands_that_work(self):
        output = self.launch('-n', '--nodes', '2', '--switches', '2', '--save',
                             self.folder()).stdout.decode().splitlines()
        self.assertEqual(output[::2],
                         ['# switch1', '# switch2', '# node1', '# node2'])
        processes = []
        for line in output[1::2]:
            processes.append(self.enterContext(subprocess.Popen(
                shlex.split(line), stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)))
            self.addCleanup(processes[-1].kill)
        for node in processes[2:]:
            self.assertEqual(node.wait(120), 0)
            self.assertIn(verdict(1), node.stdout.read().decode())


class StuckNodes(Test):
    """The nodes never finish booting."""

    def setUp(self):
        self.kernel = self.folder() / 'vmlinux'
        self.kernel.write_bytes(fakes.kernel())
        self.tmp = self.folder()

    def start(self):
        """Returns the launcher, and its children's command lines by ID."""
        launcher = self.enterContext(subprocess.Popen(
            [EHCA_RUN, '-k', self.kernel, '-e', 'true', '--nodes', '2',
             '--qmp', self.tmp / 'qmp'], stderr=subprocess.PIPE,
            env={**os.environ, 'TMPDIR': str(self.tmp)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        self.addCleanup(launcher.terminate)
        for name in 'qmp', 'qmp-node2', 'qmp-switch1':
            self.eventually((self.tmp / name).exists, True)
            self.launch('qmp', self.tmp / name, 'query-status')
        private, = self.tmp.glob('ehca-*')
        self.assertEqual(private.stat().st_mode & 0o777, 0o700)
        return launcher, {
            int(pid): Path(f'/proc/{pid}/cmdline').read_text() for file
            in Path(f'/proc/{launcher.pid}/task').glob('*/children')
            for pid in file.read_text().split()}

    def assert_nothing_is_left(self, children):
        self.assertGreaterEqual(len(children), 3)
        for pid in children:
            self.eventually(Path(f'/proc/{pid}/exe').exists, False)
        self.assertEqual(list(self.tmp.iterdir()), [])

    @cases({'ctrl_c': (signal.SIGINT, 130), 'term': (signal.SIGTERM, 143),
            'kill': (signal.SIGKILL, -9)})
    def test_nothing_is_left_after(self, number, status):
        launcher, children = self.start()
        launcher.send_signal(number)
        self.assertEqual(launcher.wait(30), status)
        self.assert_nothing_is_left(children)
        self.assertEqual(launcher.stderr.read(), b'')

    @cases({'node': ['node2'], 'switch': ['switch1']})
    def test_death_is_named(self, name):
        launcher, children = self.start()
        victim, = (pid for pid, line in children.items()
                   if f'qmp-{name}' in line)
        os.kill(victim, signal.SIGKILL)
        self.assertEqual(launcher.wait(30), Status.QEMU)
        self.assertRegex(launcher.stderr.read().decode(),
                         f'ehca-run: {name}: .*signal: Killed')
        self.assert_nothing_is_left(children)

    @cases({
        'nodes': ('1 to 62 nodes', '--nodes', '63'),
        'switches': ('1 to 16 switches', '--switches', '17'),
        'guid': ('share one guid', '--nodes', '2', '-a', 'guid=0x100'),
        'netdev': ('no other netdev', '--nodes', '2', '-a', 'netdev=x'),
        'before': ('from 1 to 2', '--nodes', '2', '--before', '3', 'true'),
        'beside_first': ('from 2 to 3', '-N', '3', '--beside', '1', 'true'),
        'beside_alone': ('needs --nodes', '--beside', 'all', 'true'),
        'beside_twice': ('one command', '-N', '2', '--beside', '2', 'true',
                         '--beside', 'all', 'true'),
    })
    def test_refuses(self, cause, *args):
        self.assert_refused(Status.USAGE, cause, '-k', self.kernel, *args)

    @cases({'alone': ('1', 1), 'several': ('2', 3)})
    def test_first_process_has_the_gateway(self, nodes, processes):
        output = self.launch('-n', '-k', self.kernel, '--gateway', '--nodes',
                             nodes).stdout.decode()
        self.assertEqual(
            ['ib-gateway' in line for line in output.splitlines()
             if not line.startswith('#')], [True] + [False] * (processes - 1))


class Switches(Test):
    def test_restart_keeps_the_last_capture(self):
        folder = self.folder()
        config = Config(qemu_args=['-S'], capture=folder / 'a.pcap')
        with Cluster(config) as cluster:
            with self.assertRaisesRegex(Error, 'already running'):
                cluster.start_switch()
            with self.assertRaisesRegex(Error, 'no switch2'):
                cluster.stop_switch(2)
            cluster.stop_switch()
            cluster.start_switch()
            for node in cluster.nodes:
                node.qmp('cont')
            cluster.wait(120)
        self.assertEqual(sorted(file.name for file in folder.iterdir()),
                         ['a-run2.pcap', 'a.pcap'])
