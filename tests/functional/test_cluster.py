# SPDX-License-Identifier: GPL-2.0-or-later
"""Several nodes and their switches; needs no real kernel."""

import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

import fakes
from ehca import Cluster, Config, Error, Machine, Status
from support import EHCA_RUN, assert_refused, eventually, launch, named

PCAP_HEADER_SIZE = 24


def verdict(peers):
    return f'with each of {peers} peers: data correct'


class TestBuiltinNodes:
    def test_sixteen_on_two_switches(self):
        config = Config(qemu_args=['-d', 'guest_errors'])
        with Cluster(config, 16, switches=2) as cluster:
            cluster.wait(120)
            for node in cluster.nodes:
                assert verdict(15) in node.console
            for machine in *cluster.nodes, *cluster.switches:
                assert machine.qemu_log == ''

    def test_has_memory_for_the_most_peers(self):
        with Machine(Config(append=['node=1', 'nodes=63'])) as machine:
            def attachments():
                adapter, = machine.qmp('query-ehca')
                return adapter['resources']['mcast-attach']
            eventually(attachments, 1)

    def test_nodes_may_start_seconds_apart(self):
        with Cluster(Config(qemu_args=['-S']), 3) as cluster:
            *early, late = cluster.nodes
            for node in early:
                node.qmp('cont')
                node.expect('port 1 is active')
            time.sleep(4)
            assert all(node.running for node in early)
            late.qmp('cont')
            cluster.wait(120)

    def test_output_is_labelled_and_packets_are_captured(self, folder):
        result = launch('--nodes', '3', '--switches', '2', '--adapter',
                        'model=ehca1', '--capture', folder / 'a.pcap',
                        env={**os.environ, 'TMPDIR': str(folder)})
        lines = result.stdout.decode().splitlines()
        for line in lines:
            assert re.search('^node[123]: ', line)
        assert (sorted(line for line in lines if 'PASSED' in line)
                == [f'node{number}: PASSED' for number in (1, 2, 3)])
        assert result.stderr == b''
        assert (sorted(file.name for file in folder.iterdir())
                == ['a-switch2.pcap', 'a.pcap'])
        for file in folder.iterdir():
            assert file.stat().st_size > 4 * 3 * 5000

    def test_one_machine_captures_too(self, folder):
        file = folder / 'a.pcap'
        launch('--capture', file)
        assert file.stat().st_size > PCAP_HEADER_SIZE

    def test_tmpdir_too_long_for_a_socket(self, folder):
        long = folder / ('x' * 100)
        long.mkdir()
        launch('--nodes', '2', env={**os.environ, 'TMPDIR': str(long)})

    def test_failed_node_is_named(self):
        result = launch('--nodes', '2', '--', '-append', 'node=3 nodes=2',
                        status=Status.FAILED)
        assert re.search(b'(?m)^ehca-run: node[12]: .*failed$', result.stderr)
        assert re.search(b'node[12]: FAILED: node=N', result.stdout)

    def test_dry_run_prints_commands_that_work(self, folder, cleanup):
        output = launch('-n', '--nodes', '2', '--switches', '2',
                        '--save', folder).stdout.decode().splitlines()
        assert output[::2] == ['# switch1', '# switch2', '# node1', '# node2']
        processes = []
        for line in output[1::2]:
            processes.append(cleanup.enter_context(subprocess.Popen(
                shlex.split(line), stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT)))
            cleanup.callback(processes[-1].kill)
        for node in processes[2:]:
            assert node.wait(120) == 0
            assert verdict(1) in node.stdout.read().decode()


@pytest.fixture
def stuck_kernel(new_folder):
    """A kernel that never finishes booting."""
    path = new_folder() / 'vmlinux'
    path.write_bytes(fakes.kernel())
    return path


@pytest.fixture
def start(stuck_kernel, folder, cleanup):
    def start():
        """Return the launcher, and its children's command lines by PID."""
        launcher = cleanup.enter_context(subprocess.Popen(
            [EHCA_RUN, '-k', stuck_kernel, '-e', 'true', '--nodes', '2',
             '--qmp', folder / 'qmp'], stderr=subprocess.PIPE,
            env={**os.environ, 'TMPDIR': str(folder)},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        cleanup.callback(launcher.terminate)
        for name in 'qmp', 'qmp-node2', 'qmp-switch1':
            eventually((folder / name).exists, True)
            launch('qmp', folder / name, 'query-status')
        private, = folder.glob('ehca-*')
        assert private.stat().st_mode & 0o777 == 0o700
        return launcher, {
            int(pid): Path(f'/proc/{pid}/cmdline').read_text() for file
            in Path(f'/proc/{launcher.pid}/task').glob('*/children')
            for pid in file.read_text().split()}
    return start


def assert_nothing_is_left(folder, children):
    assert len(children) >= 3
    for pid in children:
        eventually(Path(f'/proc/{pid}/exe').exists, False)
    assert list(folder.iterdir()) == []


class TestStuckNodes:
    """The nodes never finish booting."""

    @pytest.mark.parametrize('number, status', named({
        'ctrl_c': (signal.SIGINT, 130),
        'term': (signal.SIGTERM, 143),
        'kill': (signal.SIGKILL, -9),
    }))
    def test_nothing_is_left_after(self, start, folder, number, status):
        launcher, children = start()
        launcher.send_signal(number)
        assert launcher.wait(30) == status
        assert_nothing_is_left(folder, children)
        assert launcher.stderr.read() == b''

    @pytest.mark.parametrize('name', named({
        'node': 'node2',
        'switch': 'switch1',
    }))
    def test_death_is_named(self, start, folder, name):
        launcher, children = start()
        victim, = (pid for pid, line in children.items()
                   if f'qmp-{name}' in line)
        os.kill(victim, signal.SIGKILL)
        assert launcher.wait(30) == Status.QEMU
        assert re.search(f'ehca-run: {name}: .*signal: Killed',
                         launcher.stderr.read().decode())
        assert_nothing_is_left(folder, children)

    @pytest.mark.parametrize('cause, args', named({
        'nodes': ('1 to 62 nodes', ['--nodes', '63']),
        'switches': ('1 to 16 switches', ['--switches', '17']),
        'guid_prefix': ('such as 0x', ['--nodes', '2', '--guid-prefix', '6']),
        'switch_prefix': ("switches'", ['--guid-prefix', '0x0200ec01']),
        'guid': ('share one guid', ['--nodes', '2', '-a', 'guid=0x100']),
        'netdev': ('no other netdev', ['--nodes', '2', '-a', 'netdev=x']),
        'before': ('from 1 to 2', ['--nodes', '2', '--before', '3', 'true']),
        'beside_first': ('from 2 to 3', ['-N', '3', '--beside', '1', 'true']),
        'beside_alone': ('needs --nodes', ['--beside', 'all', 'true']),
        'beside_twice': ('one command', ['-N', '2', '--beside', '2', 'true',
                                         '--beside', 'all', 'true']),
    }))
    def test_refuses(self, stuck_kernel, cause, args):
        assert_refused(Status.USAGE, cause, '-k', stuck_kernel, *args)

    @pytest.mark.parametrize('nodes, processes', named({
        'alone': ('1', 1),
        'several': ('2', 3),
    }))
    def test_first_process_has_the_gateway(self, stuck_kernel, nodes,
                                           processes):
        output = launch('-n', '-k', stuck_kernel, '--gateway',
                        '--nodes', nodes).stdout.decode()
        assert (['ib-gateway' in line for line in output.splitlines()
                 if not line.startswith('#')]
                == [True] + [False] * (processes - 1))


class TestSwitches:
    def test_restart_keeps_the_last_capture(self, folder):
        config = Config(qemu_args=['-S'], capture=folder / 'a.pcap')
        with Cluster(config) as cluster:
            with pytest.raises(Error, match='already running'):
                cluster.start_switch()
            with pytest.raises(Error, match='no switch2'):
                cluster.stop_switch(2)
            cluster.stop_switch()
            cluster.start_switch()
            for node in cluster.nodes:
                node.qmp('cont')
            cluster.wait(120)
        assert (sorted(file.name for file in folder.iterdir())
                == ['a-run2.pcap', 'a.pcap'])


@pytest.mark.parametrize('args, prefix', named({
    'as_released': ([], '0x200ec00'),
    'chosen': (['--guid-prefix', '0x0600EC00'], '0x600ec00')}))
def test_the_guids_of_nodes(args, prefix):
    commands = launch('--nodes', '2', '--dry-run', *args).stdout.decode()
    assert f'guid={prefix}00020000' in commands
