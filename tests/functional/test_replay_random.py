# SPDX-License-Identifier: GPL-2.0-or-later
"""A property: whatever a guest and a monitor do, their recording replays.

A seed decides the machine, the workload of tests/recordings/random-guest.c,
and the monitor's commands between its rounds.  EHCA_SEED is the first seed,
and EHCA_SEEDS their number.  Nothing here needs a kernel.
"""

import contextlib
import filecmp
import functools
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from bare_machine import wait_for
from ehca import Config, Error, Machine, paths
from ehca.launch import BareMetalLaunch
from ehca.replay.player import replay
from ehca.replay.recording import Recording

GUEST = paths.BUILD / 'tests/recordings/random-guest.elf'
FIRST_SEED = int(os.environ.get('EHCA_SEED', 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get('EHCA_SEEDS', 24)))
ROUNDS = 10

# The seeds take these in turn.  With "auto" the host's speed matters, and with
# a racing monitor its scheduler, so those seeds vary from run to run.
SHIFTS = [3, 0, 7, 1, 10, 5, 2, 'auto', 4, 9, 6]
RACING_MONITOR = [False, False, False, False, True]

PROPERTIES = {
    'model': ['ehca1', 'ehca2', 'ehca2'], 'ports': [1, 2, 2],
    'always-solicit': ['on', 'off'], 'always-fence': ['on', 'off'],
    'full-flush': ['on', 'off'], 'compat': [1, 2, 2, 2],
    'check': ['log', 'off'], 'events': ['pulse', 'latched'],
    'width': ['1x', '4x', '8x', '12x'], 'speed': ['sdr', 'ddr', 'qdr'],
    'fault': ['', '', 'link=flap,,delay=1ns', 'irq=late,,count=3'],
}

# {time} is drawn anew for each use.  A count keeps the recordings short.
FAULTS = [
    'hcall=any,status=long-busy,probability=0.1,count=3',
    'hcall=query-qp,set=block+0x24,value=1,status=success,nth=2',
    'hcall=modify-qp,status=H_RESOURCE,effect=on,nth=3',
    'irq=lost,count=2',
    'irq=late,delay={time},count=5',
    'irq=spurious,every=1ms,count=3',
    'irq=spurious,type=neq,on=any,nth=4',
    'cqe=error,nth=3',
    'cqe=duplicate,probability=0.2,count=4',
    'cqe=alter,set=length,value=7,count=2',
    'packet=drop,probability=0.1,count=20',
    'packet=drop,traffic=all,count=2',
    'packet=duplicate,probability=0.2,count=20',
    'packet=corrupt,probability=0.2,count=20',
    'packet=delay,delay={time},probability=0.3,count=40',
    'event=qp-error,on=query-qp,nth=2',
    'event=port-changed,after={time}',
    'event=eq-error',
    'link=flap,after={time},delay={time}',
    'link=flap,on=any,nth=5,delay={time}',
    'link=down,after={time}',
    'adapter=fail,after={time}',
]

EVENTS = [{'event': 'qp-error', 'qp': 10}, {'event': 'sq-drained', 'qp': 12},
          {'event': 'completion', 'cq': 2}, {'event': 'port-down', 'port': 1},
          {'event': 'trace-stopped'}, {'event': 'qp-error', 'qp': 999}]


def kind_of(fault):
    return re.match(r'(hcall|event)|[\w=]+', fault)[0]


WANTED = {
    *(f'{service}-{operation}' for service, operations in {
        'rc': 'send write read compare-swap fetch-add bind receive '
              'receive-immediate receive-write-immediate send-error '
              'write-error read-error receive-error',
        'uc': 'send write receive receive-immediate receive-write-immediate',
        'ud': 'send receive receive-immediate receive-multicast',
        'srq': 'receive receive-immediate receive-write-immediate',
    }.items() for operation in operations.split()),
    *map(kind_of, FAULTS),
    'ehca-inject-event', 'ehca-set-link', 'ehca-add-fault',
    'ehca-remove-fault', 'system_reset',
    'timing=instant', 'timing=link', 'events=pulse', 'events=latched',
    'compat=1', 'compat=2', 'width=1x', 'width=12x', 'speed=sdr', 'speed=qdr',
    'two adapters',
    'a packet overlaps its source',
    'a step reads what it has written',
    'a step overwrites what it has read, and reads it again',
    'a step reads what an earlier one has written',
    'the guest changes memory between timers',
    'a late timer', 'a step overtakes a timer',
    'an interrupt from the guest', 'an interrupt from a timer',
    'an interrupt from the monitor', 'two interrupts in a step',
}


class RandomMachine(Machine):
    def __init__(self, seed, path, options):
        self.random = draw = random.Random(seed)
        self.racing = RACING_MONITOR[seed % len(RACING_MONITOR)]
        self.faults, self.pulled = [], []
        shift = SHIFTS[seed % len(SHIFTS)]
        sleep = 'on' if shift == 'auto' else 'off'
        adapters = [','.join(f'{name}={draw.choice(values)}'
                             for name, values in PROPERTIES.items())
                    for _ in range(draw.choice([1, 1, 2]))]
        super().__init__(Config(
            adapters=adapters, timing=['instant', 'link'][seed % 2], seed=seed,
            cpus=draw.choice([1, 2]), record=path, append=[f'seed={seed}'],
            qemu_args=['-icount', f'shift={shift},sleep={sleep}',
                       '-action', 'panic=pause', *options]))

    def _make_launch(self):
        return BareMetalLaunch(self.config, GUEST)

    def await_status(self, *statuses):
        wait_for(lambda: self.qmp('query-status')['status'] in statuses,
                 f'the status {statuses}')

    def attempt(self, command, **arguments):
        """Run a command that the adapter may refuse."""
        with contextlib.suppress(Error):
            self.qmp(command, **arguments)

    def add_fault(self, adapter):
        spec = re.sub('{time}', lambda _: '{}ns'.format(
            self.random.randrange(1, 10 ** self.random.randrange(1, 7))),
            self.random.choice(FAULTS))
        added = self.qmp('ehca-add-fault', adapter=adapter, spec=spec)
        self.faults.append({'adapter': adapter, 'id': added['id']})

    def disturb(self):
        draw = self.random
        adapter = f'ehca{draw.randrange(len(self.config.adapters))}'
        while self.pulled:
            self.qmp('ehca-set-link', adapter=self.pulled.pop(), port=1,
                     up=True)
        while len(self.faults) > draw.randrange(6):
            self.qmp('ehca-remove-fault', **self.faults.pop(0))
        for _ in range(draw.randrange(4)):
            self.add_fault(adapter)
        self.attempt('ehca-inject-event', adapter=adapter,
                     **draw.choice(EVENTS))
        self.attempt('ehca-add-fault', adapter=adapter, spec='no=fault')
        self.attempt('query-ehca-ring', adapter=adapter, ring='sq', number=10)
        if draw.random() < 0.15:
            self.qmp('ehca-set-link', adapter=adapter, port=1, up=False)
        # A fault may pull the cable too.
        self.pulled.append(adapter)

    def run(self):
        for _ in range(ROUNDS):
            self.await_status('guest-panicked', 'prelaunch')
            if not self.racing:
                self.disturb()
            # The guest's message reaches the log before QMP shows the stop.
            if (self.qemu_log.endswith('needs a reset\n')
                    or self.random.random() < 0.1):
                self.qmp('system_reset')
                self.await_status('prelaunch')
            self.qmp('cont')
            if self.racing:
                self.disturb()
                if self.random.random() < 0.2:
                    self.qmp('system_reset')
        self.await_status('guest-panicked', 'prelaunch')


def span(address, length):
    """Bytes of memory as the bits of a number, by their page."""
    page, offset = divmod(int(address, 16), 4096)
    return page, (1 << int(length)) - 1 << offset


def overlaps_in(trace):
    """How the adapters' accesses to memory overlap."""
    ever_written = {}
    for step in trace.split('ehca_record_step'):
        read, written, rewritten, source = {}, {}, {}, (None, 0)
        for access, *place in re.findall(
                r'ehca_dma_(read|write) (\w+) \+ (\d+)', step):
            page, bits = span(*place)
            if access == 'write':
                # Longer than an atomic's word, and not simply in place
                if (source[0] == page and int(place[1]) > 8
                        and 0 != source[1] & bits != bits):
                    yield 'a packet overlaps its source'
                rewritten[page] = (rewritten.get(page, 0)
                                   | read.get(page, 0) & bits)
                written[page] = written.get(page, 0) | bits
                continue
            if bits & rewritten.get(page, 0):
                yield 'a step overwrites what it has read, and reads it again'
            if bits & written.get(page, 0):
                yield 'a step reads what it has written'
            elif bits & ever_written.get(page, 0):
                yield 'a step reads what an earlier one has written'
            read[page] = read.get(page, 0) | bits
            source = page, bits
        for page, bits in written.items():
            ever_written[page] = ever_written.get(page, 0) | bits


def features_of(recording):
    """What the steps of a recording show."""
    # What the timers have used since the last other step
    used, changed, after_timers, skipped = {}, False, False, False
    for step in recording.steps:
        command, *arguments = step.command.split()
        timers = command.startswith('clock_')
        if command in ('read', 'write'):
            page, bits = span(*arguments[:2])
            if command == 'write' and bits & used.get(page, 0):
                changed = True
            used[page] = used.get(page, 0) | bits
            continue
        if step.arguments is not None:
            yield command
        if step.interrupts:
            yield 'an interrupt from ' + (
                'a timer' if timers else
                'the guest' if step.arguments is None else 'the monitor')
            if max(step.interrupts.values()) > 1:
                yield 'two interrupts in a step'
        if skipped:
            yield 'a late timer' if timers else 'a step overtakes a timer'
        skipped = command == 'clock_skip'
        if not (timers and after_timers):
            used, changed, after_timers = {}, False, timers
        elif changed and command == 'clock_set':
            yield 'the guest changes memory between timers'


def behaviour(trace):
    """A trace without what only a recording's machine does."""
    return [line for line in trace.splitlines() if not line.startswith(
        ('ehca_record_step', 'ehca_hcall_stack', 'ehca_dma_read'))]


@functools.cache
def record_and_replay(seed):
    """Return what the seed has covered.  A failure keeps its files."""
    folder = Path(tempfile.mkdtemp(prefix=f'ehca-seed-{seed}-'))
    print(f'EHCA_SEED={seed} EHCA_SEEDS=1 repeats this; see {folder}')

    def tracing(name):
        return ['-trace', 'ehca_*', '-D', str(folder / name)]

    with RandomMachine(seed, folder / 'tape', tracing('recorded')) as machine:
        machine.run()
    assert 'FAILED' not in machine.console
    recording = Recording(folder / 'tape')
    assert not recording.warning
    replay(recording, tracing('replayed'))

    # The adapters must also have come to their answers in the same way.
    trace = (folder / 'recorded').read_text()
    for recorded, replayed in zip(
            behaviour(trace), behaviour((folder / 'replayed').read_text()),
            strict=True):
        assert recorded == replayed
    shutil.rmtree(folder)
    return {
        *re.findall(r'saw (\S+)', machine.console),
        *map(kind_of, re.findall(r"ehca_fault \w+: fault \d+ '(.*)'", trace)),
        *overlaps_in(trace), *features_of(recording),
        *(f'{name}={value}' for name, value in recording.adapters[0].items()),
        *(['two adapters'] if len(recording.adapters) == 2 else []),
    }


@pytest.mark.parametrize('seed', SEEDS, ids='seed-{}'.format)
def test_replays(seed):
    record_and_replay(seed)


def test_a_seed_repeats_its_run(folder):
    for name in 'ab':
        with RandomMachine(0, folder / name, []) as machine:
            machine.run()
    assert filecmp.cmp(folder / 'a', folder / 'b', shallow=False)


@pytest.mark.skipif(len(SEEDS) < 24, reason='too few seeds to cover it all')
def test_coverage():
    assert not WANTED.difference(*map(record_and_replay, SEEDS))
