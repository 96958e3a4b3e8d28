# SPDX-License-Identifier: GPL-2.0-or-later
"""Measure the model with the benchmark guest, and the host with host.c."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from ehca import Config, Machine, paths
from ehca.launch import BareMetalLaunch
from ehca.qemu.properties import escape
from samples import HUGE, SIZES

TIMEOUT = 600
REST_SECONDS = 1.5


class BenchMachine(Machine):
    """Boots the benchmark guest; the options are Config's."""

    def __init__(self, **options):
        super().__init__(Config(**options))

    def _make_launch(self):
        return BareMetalLaunch(self.config,
                               paths.BUILD / 'tests/bench/ehca-bench.elf')


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True,
                          check=True, timeout=TIMEOUT, **options).stdout


def host(samples, ms):
    samples.add_results('host', output(
        paths.BUILD / 'tests/bench/host', str(ms), *map(str, [*SIZES, HUGE])))


def cpu_ns(machine):
    """A function that returns the CPU time of all the machine's threads."""
    thread = machine.qmp('query-cpus-fast')[0]['thread-id']
    return lambda: sum(
        int(path.read_text().split()[0])
        for path in Path(f'/proc/{thread}/task').glob('*/schedstat'))


def one_guest(samples, ms):
    with BenchMachine(adapters=['max-qp=16384'], cpus=2,
                      append=[f'ms={ms}']) as machine:
        used = cpu_ns(machine)
        machine.expect('resting', timeout=TIMEOUT)
        time.sleep(0.1)
        before = used()
        time.sleep(REST_SECONDS)
        samples['one/idle', 0].append((used() - before) / REST_SECONDS)
        machine.expect('PASSED', timeout=TIMEOUT)
        samples.add_results('one', machine.console)


def stream(path, server):
    role = 'server=on' if server else 'reconnect-ms=50'
    return ['-netdev', f'stream,id=cable,{role},addr.type=unix,'
                       f'addr.path={escape(path)}']


def two_guests(samples, ms):
    pair(samples, 'two', [f'ms={ms}'])
    pair(samples, 'two-polled', [f'ms={ms}', 'polls=1', 'log=6'])


def pair(samples, name, options):
    def node(number, properties):
        return BenchMachine(
            adapters=[f'ports=1,netdev=cable,{properties}'],
            append=[*options, f'node={number}'],
            qemu_args=stream(f'{folder}/cable', number == 2))

    with (tempfile.TemporaryDirectory() as folder,
          node(2, 'guid=0x200,sm=off'), node(1, 'guid=0x100') as client):
        client.expect('PASSED', timeout=TIMEOUT)
        samples.add_results(name, client.console)


def scale(samples, _ms):
    text = output(paths.BUILD / 'ehca-qtest', '-m', 'perf', '-r',
                  '/ppc64/ehca/scale', '-r', '/ppc64/ehca/monitor',
                  cwd=paths.BUILD,
                  env={'QTEST_QEMU_BINARY': './qemu-system-ppc64'})
    samples.add_results('scale', text)
    samples['scale/monitor', 0].append(
        1e6 * max(map(float, re.findall(r'longest (\S+) ms', text))))
