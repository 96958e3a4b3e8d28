# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs that repeat: --deterministic, and --journal with its reruns.

The runs that are compared go at the same time, so that each disturbs the
others.  EHCA_REPEATS sets how many there are.
"""

import contextlib
import functools
import hashlib
import http.server
import json
import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ehca import Config, Error, Guest, Journal, Machine, Rerun, Status, paths
from ehca.launch import BareMetalLaunch
from ehca.qemu.properties import escape
from support import (EHCA_RUN, FREE_TWICE, assert_refused, launch, named,
                     need_crash_key, needs_gdb)

REPEATS = int(os.environ.get('EHCA_REPEATS', 3))
TRACES = ['-trace', 'ehca_*', '-trace', 'ib_*']
# The RC transport recovers from these faults.
FAULTS = ['packet=drop,opcode=ack,probability=5%',
          'packet=delay,opcode=write-middle,delay=20us,probability=1%']
RANDOM_FAULTS = ['--timing', 'link', *(f'--fault={fault}' for fault in FAULTS)]


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in list(map(pool.submit, jobs))]


def repeated(job):
    return together(*[job] * REPEATS)


def of_node(name, output):
    return b''.join(re.findall(rb'(?m)^%b: (.*\n)' % name.encode(), output))


def poll_qmp(machine, pause=False):
    """Keep QEMU's main loop awake until the machine ends."""
    with contextlib.suppress(Error):
        while machine.running:
            for command in (['stop', 'query-ib-links', 'cont'] if pause
                            else ['query-status']):
                machine.qmp(command)
            if pause:
                threading.Event().wait(0.01)


def artifacts(*args, status=0):
    """Run the launcher, and return its output, trace and capture."""
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, 'capture')
        result = launch(*args, '--capture', capture, '--', *TRACES,
                        status=status)
        return {'output': result.stdout, 'trace': result.stderr,
                'capture': capture.read_bytes()}


def assert_same(first, *others):
    assert first['trace'].count(b'\nehca_hcall') > 20
    for other in others:
        for kind, expected in first.items():
            got = other[kind]
            if got != expected:
                at = len(os.path.commonprefix([expected, got]))
                shown = slice(max(at - 200, 0), at + 200)
                pytest.fail(f'{kind} differs at byte {at}:\n'
                            f'{expected[shown]}\n{got[shown]}')


@pytest.fixture
def journal(folder):
    """An empty folder to keep a journal in."""
    return folder


class TestDeterministic:
    def test_the_seed_decides(self):
        def run(seed):
            return artifacts('--deterministic', '--seed', seed, *RANDOM_FAULTS)
        first, *others = repeated(lambda: run('1'))
        assert_same(first, *others)
        assert b'\nehca_fault ' in first['trace']
        other = run('2')
        assert first['trace'] != other['trace']
        assert first['capture'] != other['capture']

    def test_a_busy_monitor_changes_nothing(self, new_folder):
        def run(busy):
            capture = new_folder() / 'capture'
            with Machine(Config(deterministic=True, timing='link',
                                faults=FAULTS, capture=capture,
                                qemu_args=TRACES)) as machine:
                if busy:
                    poll_qmp(machine)
                assert machine.wait(120) == 0
            return {'trace': machine.qemu_log.encode(),
                    'capture': capture.read_bytes()}
        assert_same(run(False), *repeated(lambda: run(True)))

    @pytest.mark.parametrize('cause, args', named({
        'cpus': ('only one CPU', ['--cpus', '2']),
        'nodes': ('several processes', ['--nodes', '2']),
        'netdev': ('several processes', ['--adapter', 'netdev2=n']),
        'switch': ('several processes', ['--switches', '1']),
    }))
    def test_refuses(self, cause, args):
        assert_refused(Status.USAGE, cause, '--deterministic', *args)


class TestReruns:
    def test_single_machine(self, journal):
        assert_same(artifacts('--journal', journal, *RANDOM_FAULTS),
                    *repeated(lambda: artifacts('rerun', journal)))

    def test_a_failure_repeats(self, journal):
        recorded = artifacts('--journal', journal,
                             '--fault', 'cqe=error,nth=5', status=1)
        assert_same(recorded, artifacts('rerun', journal, status=1))

    def test_each_node_of_a_cluster(self, journal):
        result = launch('--nodes', '2', '--journal', journal, '--', *TRACES)
        for node in 'node1', 'node2':
            assert b'PASSED' in of_node(node, result.stdout)
            reruns = repeated(lambda: artifacts('rerun', journal / node))
            assert_same(*reruns)
            assert_same({'output': of_node(node, result.stdout),
                         'trace': of_node(node, result.stderr)}, reruns[0])

    @pytest.mark.parametrize('netdevs', named({
        'stream': ['stream,server=on,addr.type=unix,addr.path={0}',
                   'stream,reconnect-ms=50,addr.type=unix,addr.path={0}'],
        'dgram': [f'dgram,local.type=unix,local.path={{{near}}},'
                  f'remote.type=unix,remote.path={{{1 - near}}}'
                  for near in (0, 1)],
    }))
    def test_paused_without_its_peer(self, new_folder, netdevs):
        folder = new_folder()
        sockets = [escape(folder / name) for name in 'ab']
        one, two = (Machine(Config(
            adapters=[f'netdev=cable,guid={number << 8}'],
            append=[f'node={number} nodes=2'],
            capture=folder / f'{number}.pcap',
            journal=folder / 'journal' if number == 1 else None,
            qemu_args=['-netdev', f'{netdev.format(*sockets)},id=cable',
                       *TRACES])) for number, netdev in enumerate(netdevs, 1))
        with one, two:
            assert [one.wait(120), two.wait(120)] == [0, 0]
        journal = Journal(folder / 'journal')

        def rerun():
            capture = new_folder() / 'capture'
            with Rerun(journal, journal.config(
                    capture=capture, qemu_args=TRACES)) as machine:
                poll_qmp(machine, pause=True)
                assert machine.play() == 0
            return {'trace': machine.qemu_log.encode(),
                    'capture': capture.read_bytes()}
        assert 'ib_remote_up' in one.qemu_log
        assert_same({'trace': one.qemu_log.encode(),
                     'capture': (folder / '1.pcap').read_bytes()},
                    *repeated(rerun))

    def test_a_link_whose_frames_must_wait(self, folder):
        """Plain QEMU records a link whose socket holds about one packet."""
        def run(number, cable, mode=None):
            with cable:
                cable.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
                capture = folder / f'{mode}.pcap'
                command = BareMetalLaunch(Config(
                    adapters=[f'netdev=n,guid={number << 8}'], capture=capture,
                    append=[f'node={number} nodes=2'])).command({})
                command += ['-serial', 'null', *TRACES, '-netdev',
                            'stream,id=n,addr.type=fd,'
                            f'addr.str={cable.fileno()}']
                if mode:
                    command += ['-object', 'filter-replay,id=f,netdev=n',
                                '-icount', f'shift=3,rr={mode},rrfile=events',
                                '-rtc', 'base=2010-01-01,clock=vm']
                result = subprocess.run(
                    command, cwd=folder, pass_fds=[cable.fileno()],
                    capture_output=True, timeout=120, check=True)
            return {'trace': result.stderr, 'capture': capture.read_bytes()}

        near, far = socket.socketpair()
        recorded, _ = together(lambda: run(1, near, 'record'),
                               lambda: run(2, far))
        near, far = socket.socketpair()
        with far:
            assert_same(recorded, run(1, near, 'replay'))

    def test_leaves_the_files_of_the_run_alone(self, folder):
        files = [folder / 'capture', folder / 'log']
        launch('--journal', folder / 'journal', '--adapter',
               f'capture={escape(files[0])}', '--', '-D', files[1], *TRACES)
        for file in files:
            file.unlink()
        assert launch('rerun', folder / 'journal').stderr == b''
        assert os.listdir(folder) == ['journal']

    def test_a_changed_machine_diverges(self, journal):
        launch('--journal', journal)
        result = launch('rerun', journal, '--hang-timeout', '1', '--',
                        '-global', 'ehca.ports=1', status=Status.DIVERGED)
        assert b'ehca-run: the run diverged from the journal' in result.stderr


def edit_index(node, **changes):
    index = json.loads((node / 'journal.json').read_text())
    (node / 'journal.json').write_text(json.dumps({**index, **changes}))


def halve(name, node):
    os.truncate(node / name, (node / name).stat().st_size // 2)


@pytest.fixture(scope='module')
def good_journal():
    """The journal of a run of the built-in guest."""
    with tempfile.TemporaryDirectory() as folder:
        with Machine(Config(journal=Path(folder))) as machine:
            machine.wait(120)
        yield Path(folder)


class TestRefusals:
    @pytest.mark.parametrize('damage, cause', named({
        'short-events': (functools.partial(halve, 'events'), 'events is cut'),
        'short-guest': (functools.partial(halve, 'guest.elf'), 'elf is cut'),
        'short-index': (functools.partial(halve, 'journal.json'),
                        'json is cut'),
        'missing': (lambda node: (node / 'events').unlink(), 'is missing'),
        'unfinished': (lambda node: (node / 'journal.json').unlink(),
                       'unfinished'),
        'altered': (lambda node: edit_index(node, linux=True), 'altered'),
        'version': (lambda node: edit_index(node, version=2), 'version 2'),
        'foreign': (lambda node: edit_index(node, format=1), 'not a journal'),
        'empty': (shutil.rmtree, 'not a journal'),
        'no_folder': (lambda node: shutil.rmtree(node.parent),
                      'no such folder'),
    }))
    def test_journal(self, good_journal, folder, damage, cause):
        copy = shutil.copytree(good_journal, folder / 'copy')
        damage(copy / 'node1')
        assert_refused(Status.USAGE, cause, 'rerun', copy)

    def test_another_build(self, folder, good_journal):
        other = folder / 'qemu'
        other.write_text('#!/bin/sh\nexec "$REAL" "$@"\n')
        other.chmod(0o755)
        env = {**os.environ, 'EHCA_QEMU': other, 'REAL': paths.QEMU}
        assert b'another build of QEMU' in launch(
            'rerun', good_journal, env=env, status=Status.USAGE).stderr
        assert b'PASSED' in launch(
            'rerun', good_journal, '--any-build', env=env).stdout

    def test_a_folder_in_use(self, good_journal):
        assert_refused(Status.USAGE, 'already exists',
                       '--journal', good_journal)
        Journal(good_journal)

    @pytest.mark.parametrize('status, cause, args', named({
        'cpus': (Status.USAGE, 'only one CPU', ['--cpus', '2']),
        'both': (Status.USAGE, 'does not go with', ['--deterministic']),
        'nic': (Status.USAGE, '-nic does not go', ['--', '-nic', 'user']),
        'no-start': (Status.QEMU, 'QEMU exited', ['--adapter', 'ports=9']),
    }))
    def test_options(self, journal, status, cause, args):
        assert_refused(status, cause, '--journal', journal, *args)
        assert os.listdir(journal) == []

    def test_a_command_that_changes_the_machine(self, folder):
        with Machine(Config(journal=folder, qemu_args=['-S'])) as machine:
            assert len(machine.qmp('query-ehca')) == 1
            with pytest.raises(Error, match='cannot hold ehca-set-link'):
                machine.qmp('ehca-set-link', port=1, up=False)

    def test_a_link_without_the_filter(self, folder):
        result = launch(
            '-M', 'none', '-display', 'none',
            '-icount', f"shift=3,rr=record,rrfile={escape(folder / 'events')}",
            '-netdev', 'stream,id=n,addr.type=unix,addr.path=/dev/null',
            '-device', 'ib-switch,id=s', '-device',
            'ib-link,switch=s,netdev=n', program=paths.QEMU, status=1)
        assert b"filter-replay object on netdev 'n'" in result.stderr


class TestLinux:
    def test_deterministic(self, kernel):
        runs = repeated(lambda: artifacts(
            '-k', kernel, '--deterministic', '--timing', 'link',
            '--fault', 'packet=delay,probability=50%', '--leaks',
            '--before', '1', 'mad-ping umad0 umad1 50', '--exec',
            'date; head -c16 /dev/urandom; rmmod ib_ehca; dmesg; exit 7',
            status=7))
        assert b'answered' in runs[0]['output']
        assert_same(*runs)

    def test_one_node_of_two(self, kernel, journal):
        # The long command overflows the terminal's buffer many times.
        result = launch(
            '-k', kernel, '--nodes', '2', '--journal', journal,
            '--beside', '2', 'tcp-stream receive 5001',
            '--exec', f": {'x' * 2000}; ping -c 2 10.77.0.2 && "
            'tcp-stream send 10.77.0.2 5001 1000000 && dmesg && exit 7',
            '--', *TRACES, status=7)
        assert b'2 packets received' in result.stdout
        reruns = repeated(lambda: artifacts('rerun', journal, status=7))
        assert_same(*reruns)
        assert_same({'output': of_node('node1', result.stdout),
                     'trace': of_node('node1', result.stderr)}, reruns[0])


class File(http.server.BaseHTTPRequestHandler):
    data = random.Random(1).randbytes(500_000)

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.data)

    def log_message(self, *_):
        pass


@pytest.fixture
def one_kernel(kernels, newest_kernel):
    return next((kernel for kernel in kernels
                 if kernel.parent.name == 'linux-3.6'), newest_kernel)


class TestOneLinux:
    """Tests that do not depend on the kernel's version."""

    def test_gateway(self, journal, one_kernel):
        with http.server.HTTPServer(('127.0.0.1', 0), File) as server:
            threading.Thread(target=server.serve_forever).start()
            try:
                recorded = artifacts(
                    '-k', one_kernel, '--gateway', '--journal', journal,
                    '--exec', f'wget -qO- 10.77.0.254:{server.server_port} | '
                    'sha256sum')
            finally:
                server.shutdown()
        assert (hashlib.sha256(File.data).hexdigest().encode()
                in recorded['output'])
        assert_same(recorded, artifacts('rerun', journal))

    def test_keys_and_a_panic(self, journal, one_kernel):
        need_crash_key(one_kernel)
        with Guest(Config(kernel=one_kernel, journal=journal)) as guest:
            guest.run('console-shell >/dev/null 2>&1 &')
            guest.expect('# $')
            guest.type('echo $((6 * 7)) keys\n')
            guest.expect('42 keys')
            with pytest.raises(Error, match='panicked'):
                guest.run('echo c >/proc/sysrq-trigger')
        result = launch('rerun', journal, '-v', status=Status.PANIC)
        assert guest.console.encode() in result.stderr

    @needs_gdb
    def test_gdb_stops_and_steps_a_rerun(self, journal, one_kernel):
        launch('-k', one_kernel, '--journal', journal, '--fault', FREE_TWICE,
               '--exec', 'rmmod ib_ehca; exit 7', status=7)
        with subprocess.Popen(
                ['timeout', '170', EHCA_RUN, 'rerun', journal, '--gdb',
                 '--check', 'stop'],
                stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                text=True) as rerun:
            assert 'waits for gdb' in rerun.stderr.readline()
            gdb, *args = shlex.split(rerun.stderr.readline())
            result = launch(*args, '-batch', *(
                f'--eval-command={command}' for command in [
                    'bt', 'stepi 20', 'delete', 'detach']), program=gdb)
            assert re.search(rb'in \.?ehca_remove ', result.stdout)
            assert rerun.wait() == 7, rerun.stderr.read()

    def test_only_the_given_commands_run(self, one_kernel):
        with Guest(Config(kernel=one_kernel, deterministic=True,
                          load_modules=False,
                          commands=['echo one', 'poweroff'])) as guest:
            with pytest.raises(Error, match="next command .* 'echo one'"):
                guest.run('echo two')
            assert guest.output('echo one') == 'one\n'
            with pytest.raises(Error, match='shut down'):
                guest.run('poweroff')
