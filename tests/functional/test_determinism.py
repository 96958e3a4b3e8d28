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

from ehca import (Config, Error, Guest, Journal, Machine, Rerun, Status,
                  paths)
from ehca.qemu.properties import escape
from support import EHCA_RUN, KERNELS, Test, cases, for_each_kernel
from test_debugging import FREE_TWICE, needs_gdb

REPEATS = int(os.environ.get('EHCA_REPEATS', 3))
TRACES = ['-trace', 'ehca_*', '-trace', 'ib_*']
# The guests' transports recover from these.
FAULTS = ['packet=drop,opcode=ack,probability=5%',
          'packet=delay,opcode=write-middle,delay=20us,probability=1%']
CHANCE = ['--timing', 'link', *(f'--fault={fault}' for fault in FAULTS)]


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in list(map(pool.submit, jobs))]


def repeated(job):
    return together(*[job] * REPEATS)


def of_node(name, output):
    return b''.join(re.findall(rb'(?m)^%b: (.*\n)' % name.encode(), output))


def pester(machine, pause=False):
    """Keep QEMU's main loop awake until the machine ends."""
    with contextlib.suppress(Error):
        while machine.running:
            for command in (['stop', 'query-ib-links', 'cont'] if pause
                            else ['query-status']):
                machine.qmp(command)
            if pause:
                threading.Event().wait(0.01)


class Repeating(Test):
    def watched(self, *args, status=0):
        """Run the launcher, and return all that it leaves behind."""
        with tempfile.TemporaryDirectory() as folder:
            capture = Path(folder, 'capture')
            result = self.launch(*args, '--capture', capture, '--', *TRACES,
                                 status=status)
            return {'output': result.stdout, 'trace': result.stderr,
                    'capture': capture.read_bytes()}

    def assert_same(self, first, *others):
        self.assertGreater(first['trace'].count(b'\nehca_hcall'), 20)
        for other in others:
            for kind, expected in first.items():
                got = other[kind]
                if got != expected:
                    at = len(os.path.commonprefix([expected, got]))
                    shown = slice(max(at - 200, 0), at + 200)
                    self.fail(f'{kind} differs at byte {at}:\n'
                              f'{expected[shown]}\n{got[shown]}')


class Deterministic(Repeating):
    def test_the_seed_decides(self):
        def run(seed):
            return self.watched('--deterministic', '--seed', seed, *CHANCE)
        first, *others = repeated(lambda: run('1'))
        self.assert_same(first, *others)
        self.assertIn(b'\nehca_fault ', first['trace'])
        other = run('2')
        self.assertNotEqual(first['trace'], other['trace'])
        self.assertNotEqual(first['capture'], other['capture'])

    def test_a_busy_monitor_changes_nothing(self):
        def run(busy):
            capture = self.folder() / 'capture'
            with Machine(Config(deterministic=True, timing='link',
                                faults=FAULTS, capture=capture,
                                qemu_args=TRACES)) as machine:
                if busy:
                    pester(machine)
                self.assertEqual(machine.wait(120), 0)
            return {'trace': machine.qemu_log.encode(),
                    'capture': capture.read_bytes()}
        self.assert_same(run(False), *repeated(lambda: run(True)))

    @cases({
        'cpus': ('only one CPU', '--cpus', '2'),
        'nodes': ('several processes', '--nodes', '2'),
        'netdev': ('several processes', '--adapter', 'netdev2=n'),
        'switch': ('several processes', '--switches', '1'),
    })
    def test_refuses(self, cause, *args):
        self.assert_refused(Status.USAGE, cause, '--deterministic', *args)


class Reruns(Repeating):
    def test_alone(self):
        journal = self.folder()
        self.assert_same(
            self.watched('--journal', journal, *CHANCE),
            *repeated(lambda: self.watched('rerun', journal)))

    def test_a_failure_comes_again(self):
        journal = self.folder()
        recorded = self.watched('--journal', journal, '--fault',
                                'cqe=error,nth=5', status=1)
        self.assert_same(recorded, self.watched('rerun', journal, status=1))

    def test_each_node_of_a_cluster(self):
        journal = self.folder()
        result = self.launch('--nodes', '2', '--journal', journal, '--',
                             *TRACES)
        for node in 'node1', 'node2':
            self.assertIn(b'PASSED', of_node(node, result.stdout))
            reruns = repeated(lambda: self.watched('rerun', journal / node))
            self.assert_same(*reruns)
            self.assert_same({'output': of_node(node, result.stdout),
                              'trace': of_node(node, result.stderr)},
                             reruns[0])

    @cases({
        'stream': ('stream,server=on,addr.type=unix,addr.path={0}',
                   'stream,reconnect-ms=50,addr.type=unix,addr.path={0}'),
        'dgram': tuple(f'dgram,local.type=unix,local.path={{{near}}},'
                       f'remote.type=unix,remote.path={{{1 - near}}}'
                       for near in (0, 1)),
    })
    def test_paused_without_its_peer(self, *netdevs):
        folder = self.folder()
        sockets = [escape(folder / name) for name in 'ab']
        one, two = (Machine(Config(
            adapters=[f'netdev=cable,guid={number << 8}'],
            append=[f'node={number} nodes=2'],
            capture=folder / f'{number}.pcap',
            journal=folder / 'journal' if number == 1 else None,
            qemu_args=['-netdev', f'{netdev.format(*sockets)},id=cable',
                       *TRACES])) for number, netdev in enumerate(netdevs, 1))
        with one, two:
            self.assertEqual([one.wait(120), two.wait(120)], [0, 0])
        journal = Journal(folder / 'journal')

        def rerun():
            capture = self.folder() / 'capture'
            with Rerun(journal, journal.config(
                    capture=capture, qemu_args=TRACES)) as machine:
                pester(machine, pause=True)
                self.assertEqual(machine.play(), 0)
            return {'trace': machine.qemu_log.encode(),
                    'capture': capture.read_bytes()}
        self.assertIn('ib_remote_up', one.qemu_log)
        self.assert_same({'trace': one.qemu_log.encode(),
                          'capture': (folder / '1.pcap').read_bytes()},
                         *repeated(rerun))

    def test_a_link_whose_frames_must_wait(self):
        """Without the launcher, on a socket that holds about one packet."""
        folder = self.folder()

        def run(number, cable, mode=None):
            with cable:
                cable.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
                capture = folder / f'{mode}.pcap'
                command = Config(
                    adapters=[f'netdev=n,guid={number << 8}'], capture=capture,
                    append=[f'node={number} nodes=2']).command({})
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
            self.assert_same(recorded, run(1, near, 'replay'))

    def test_leaves_the_files_of_the_run_alone(self):
        folder = self.folder()
        files = [folder / 'capture', folder / 'log']
        self.launch('--journal', folder / 'journal', '--adapter',
                    f'capture={escape(files[0])}', '--', '-D', files[1],
                    *TRACES)
        for file in files:
            file.unlink()
        self.assertEqual(self.launch('rerun', folder / 'journal').stderr, b'')
        self.assertEqual(os.listdir(folder), ['journal'])

    def test_notices_another_machine(self):
        journal = self.folder()
        self.launch('--journal', journal)
        result = self.launch('rerun', journal, '--hang-timeout', '1', '--',
                             '-global', 'ehca.ports=1', status=Status.DIVERGED)
        self.assertIn(b'ehca-run: the rerun has left its journal',
                      result.stderr)


def edit_index(node, **changes):
    index = json.loads((node / 'journal.json').read_text())
    (node / 'journal.json').write_text(json.dumps({**index, **changes}))


def halve(name, node):
    os.truncate(node / name, (node / name).stat().st_size // 2)


class Refusals(Test):
    @classmethod
    def setUpClass(cls):
        cls.journal = Path(cls.enterClassContext(
            tempfile.TemporaryDirectory()))
        with Machine(Config(journal=cls.journal)) as machine:
            machine.wait(120)

    @cases({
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
    })
    def test_journal(self, spoil, cause):
        copy = shutil.copytree(self.journal, self.folder() / 'copy')
        spoil(copy / 'node1')
        self.assert_refused(Status.USAGE, cause, 'rerun', copy)

    def test_another_build(self):
        other = self.folder() / 'qemu'
        other.write_text('#!/bin/sh\nexec "$REAL" "$@"\n')
        other.chmod(0o755)
        env = {**os.environ, 'EHCA_QEMU': other, 'REAL': paths.QEMU}
        self.assertIn(b'another build of QEMU', self.launch(
            'rerun', self.journal, env=env, status=Status.USAGE).stderr)
        self.assertIn(b'PASSED', self.launch(
            'rerun', self.journal, '--any-build', env=env).stdout)

    def test_a_folder_in_use(self):
        self.assert_refused(Status.USAGE, 'already exists', '--journal',
                            self.journal)
        Journal(self.journal)

    @cases({
        'cpus': (Status.USAGE, 'only one CPU', '--cpus', '2'),
        'both': (Status.USAGE, 'does not go with', '--deterministic'),
        'nic': (Status.USAGE, '-nic does not go', '--', '-nic', 'user'),
        'no-start': (Status.QEMU, 'QEMU exited', '--adapter', 'ports=9'),
    })
    def test_options(self, status, cause, *args):
        journal = self.folder()
        self.assert_refused(status, cause, '--journal', journal, *args)
        self.assertEqual(os.listdir(journal), [])

    def test_a_command_that_changes_the_machine(self):
        with Machine(Config(journal=self.folder(),
                            qemu_args=['-S'])) as machine:
            self.assertEqual(len(machine.qmp('query-ehca')), 1)
            with self.assertRaisesRegex(Error, 'cannot hold ehca-set-link'):
                machine.qmp('ehca-set-link', port=1, up=False)

    def test_a_link_without_the_filter(self):
        result = self.launch(
            '-M', 'none', '-display', 'none', '-icount',
            f"shift=3,rr=record,rrfile={escape(self.folder() / 'events')}",
            '-netdev', 'stream,id=n,addr.type=unix,addr.path=/dev/null',
            '-device', 'ib-switch,id=s', '-device',
            'ib-link,switch=s,netdev=n', program=paths.QEMU, status=1)
        self.assertIn(b"filter-replay object on netdev 'n'", result.stderr)


@for_each_kernel
class Linux(Repeating):
    def test_deterministic(self):
        runs = repeated(lambda: self.watched(
            '-k', self.kernel, '--deterministic', '--timing', 'link',
            '--fault', 'packet=delay,probability=50%', '--leaks',
            '--before', '1', 'mad-ping umad0 umad1 50', '--exec',
            'date; head -c16 /dev/urandom; rmmod ib_ehca; dmesg; exit 7',
            status=7))
        self.assertIn(b'answered', runs[0]['output'])
        self.assert_same(*runs)

    def test_one_node_of_two(self):
        journal = self.folder()
        # The long command overflows the terminal's buffer many times.
        result = self.launch(
            '-k', self.kernel, '--nodes', '2', '--journal', journal,
            '--beside', '2', 'tcp-stream receive 5001', '--exec',
            f": {'x' * 2000}; ping -c 2 10.77.0.2 && "
            'tcp-stream send 10.77.0.2 5001 1000000 && dmesg && exit 7',
            '--', *TRACES, status=7)
        self.assertIn(b'2 packets received', result.stdout)
        reruns = repeated(lambda: self.watched('rerun', journal, status=7))
        self.assert_same(*reruns)
        self.assert_same({'output': of_node('node1', result.stdout),
                          'trace': of_node('node1', result.stderr)}, reruns[0])


class File(http.server.BaseHTTPRequestHandler):
    data = random.Random(1).randbytes(500_000)

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.data)

    def log_message(self, *_):
        pass


class OneLinux(Repeating):
    """What does not depend on the kernel's version."""

    def setUp(self):
        if not KERNELS:
            self.skipTest('no kernel')
        self.kernel = next((kernel for kernel in KERNELS
                            if kernel.parent.name == 'linux-3.6'), KERNELS[0])

    def test_gateway(self):
        journal = self.folder()
        with http.server.HTTPServer(('127.0.0.1', 0), File) as server:
            threading.Thread(target=server.serve_forever).start()
            try:
                recorded = self.watched(
                    '-k', self.kernel, '--gateway', '--journal', journal,
                    '--exec', f'wget -qO- 10.77.0.254:{server.server_port} | '
                              'sha256sum')
            finally:
                server.shutdown()
        self.assertIn(hashlib.sha256(File.data).hexdigest().encode(),
                      recorded['output'])
        self.assert_same(recorded, self.watched('rerun', journal))

    def test_keys_and_a_panic(self):
        journal = self.folder()
        with Guest(Config(kernel=self.kernel, journal=journal)) as guest:
            guest.run('console-shell >/dev/null 2>&1 &')
            guest.expect('# $')
            guest.type('echo $((6 * 7)) keys\n')
            guest.expect('42 keys')
            with self.assertRaisesRegex(Error, 'panicked'):
                guest.run('echo c >/proc/sysrq-trigger')
        result = self.launch('rerun', journal, '-v', status=Status.PANIC)
        self.assertIn(guest.console.encode(), result.stderr)

    @needs_gdb
    def test_gdb_stops_and_steps_a_rerun(self):
        journal = self.folder()
        self.launch('-k', self.kernel, '--journal', journal, '--fault',
                    FREE_TWICE, '--exec', 'rmmod ib_ehca; exit 7', status=7)
        with subprocess.Popen(
                ['timeout', '170', EHCA_RUN, 'rerun', journal, '--gdb',
                 '--check', 'stop'],
                stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                text=True) as rerun:
            self.assertIn('waits for gdb', rerun.stderr.readline())
            gdb, *args = shlex.split(rerun.stderr.readline())
            result = self.launch(*args, '-batch', *(
                f'--eval-command={command}' for command in [
                    'bt', 'stepi 20', 'delete', 'detach']), program=gdb)
            self.assertRegex(result.stdout, rb'in \.?ehca_remove ')
            self.assertEqual(rerun.wait(), 7, rerun.stderr.read())

    def test_only_the_given_commands_run(self):
        with Guest(Config(kernel=self.kernel, deterministic=True,
                          load_modules=False,
                          commands=['echo one', 'poweroff'])) as guest:
            with self.assertRaisesRegex(Error, "next command .* 'echo one'"):
                guest.run('echo two')
            self.assertEqual(guest.output('echo one'), 'one\n')
            with self.assertRaisesRegex(Error, 'shut down'):
                guest.run('poweroff')
