# SPDX-License-Identifier: GPL-2.0-or-later
"""A deterministic guest with its command, and trials from its snapshots."""

import contextlib
import dataclasses
import enum
import functools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from ..coverage.counters import Pages
from ..errors import Error, Status
from ..files import MIB
from ..findings import printable
from ..hardware import CARDS
from ..launch import LinuxLaunch
from ..linux import agent
from . import sites
from .snapshot import Clock, Crash, Snapshot

SECOND = 1_000_000_000
# Of the console, the command and QEMU together
MAX_OUTPUT = 64 * MIB
_NEVER = 1 << 62
# A snapshot is this many nanoseconds before its fault.
_MARGIN = 1000
# What a run with no fault may take
_FIRST_LIMIT = Clock(3600 * SECOND, 20_000_000_000)
# A trial hangs if it takes this much more than twice the run with no fault.
_GRACE = Clock(200 * SECOND, 400_000_000)
# The console is searched for an oops or a panic after so many instructions.
_SLICE, _OOPS_SIZE = 5_000_000, 1 << 18
_OOPS = re.compile(
    rb'Oops: .*?---\[ end trace|Kernel panic - not syncing.*?\n', re.DOTALL)
# How often the stack of a CPU that spins is taken, and how far apart
_SAMPLES, _SAMPLE_INSTRUCTIONS = 8, 100_003


class Ending(enum.Enum):
    FINISHED = enum.auto()
    PANIC = enum.auto()
    # The guest has rebooted or powered off before its command's end.
    SHUTDOWN = enum.auto()
    SLEEPS = enum.auto()
    SPINS = enum.auto()
    CRASH = enum.auto()


class Fault(NamedTuple):
    """The fault cannot fire before `time`."""

    spec: str
    time: int = 0


class Refused(Error):
    """QEMU does not take a fault, or would have had to take it earlier."""


class Trial:
    """A machine that has been run to its end.  It is asked only as needed."""

    def __init__(self, workload: 'Workload', machine: Snapshot,
                 limit: Clock) -> None:
        self._workload, self.machine = workload, machine
        # The end of QEMU's log, if it has crashed
        self.crash = ''
        try:
            self.clock = self._run(limit)
        except Crash as error:
            self.crash, self.clock = str(error), limit
        self.console = machine.output('console').decode(
            errors='replace').replace('\r', '')
        replies = agent.Replies()
        replies.feed(machine.output('agent'))
        self.has_booted = bool(replies.starts)
        self.stdout, self.stderr = (b''.join(
            reply.data for reply in replies.queue if reply.kind == kind
        ).decode(errors='replace') for kind in (agent.STDOUT, agent.STDERR))
        statuses = [reply.number for reply in replies.queue
                    if reply.kind == agent.EXIT]
        expected = len(agent.scripted_commands(workload.launch.config))
        # Of the last command, if it has ended
        self.status = statuses[-1] if len(statuses) == expected else None
        self.ending = self._ending(limit)

    def _has_oops(self) -> bool:
        return bool(_OOPS.search(self.machine.tail('console', _OOPS_SIZE)))

    @property
    def floods(self) -> bool:
        """Whether the output is over its limit, which counts as spinning."""
        return self.machine.output_size > MAX_OUTPUT

    def _run(self, limit: Clock) -> Clock:
        """After an oops, Linux may spin for a second before it panics."""
        machine, clock = self.machine, self.machine.clock
        while not (machine.has_ended or self._has_oops() or self.floods
                   or any(map(operator.ge, clock, limit))):
            machine.run(limit._replace(instructions=min(
                limit.instructions, clock.instructions + _SLICE)))
            clock = machine.clock
        return clock

    def _ending(self, limit: Clock) -> Ending:
        if self.crash:
            return Ending.CRASH
        if self._has_oops() or any(name == 'GUEST_PANICKED'
                                   for name, _ in self.machine.events):
            return Ending.PANIC
        if self.status is not None:
            return Ending.FINISHED
        if self.machine.has_ended:
            return Ending.SHUTDOWN
        return (Ending.SPINS if self.clock.instructions >= limit.instructions
                or self.floods else Ending.SLEEPS)

    @functools.cached_property
    def linux(self) -> dict[str, Any]:
        """An IbLinuxInfo of QMP"""
        return dict(self.machine.qmp('x-query-ib-linux'))

    @functools.cached_property
    def hits(self) -> list[int]:
        return [fault['hits'] for fault in self.machine.qmp(
            'query-ib-faults', node=self._workload.adapter)]

    @functools.cached_property
    def occasions(self) -> sites.Occasions:
        return sites.Occasions(
            self.machine.ask(Error, Status.WORKLOAD, '',
                             'x-query-ib-occasions',
                             node=self._workload.adapter),
            self._workload.launch.platform.has_exact_stacks)

    @functools.cached_property
    def resources(self) -> str:
        """As Machine.leaks(), or '' for a card that has none"""
        card = CARDS[self._workload.launch.config.card]
        return card.resources(self.machine.qmp) if card.has_resources else ''

    @functools.cached_property
    def rules(self) -> list[dict[str, Any]]:
        """The data of each IB_RULE_BROKEN, with its stacks as named frames"""
        events = [data for name, data in self.machine.events
                  if name == 'IB_RULE_BROKEN']
        if not events:
            return []
        symbolizer = self._workload.launch.symbolizer()
        for line in self.machine.output('log').splitlines():
            if b'info: ' in line:
                symbolizer.log_line(line)
        return [{**event, **{
            member: tuple(map(symbolizer.name, event[member]))
            for member in ('stack', 'allocated', 'freed')}}
            for event in events]

    def _cpu_stack(self) -> sites.Stack:
        return sites.split(self.machine.qmp('x-query-ib-linux')['cpus'][0])

    @functools.cached_property
    def stuck_at(self) -> sites.Stack:
        """Where the guest hangs, as far as a module has a part in it."""
        if self.ending is Ending.SPINS and (stack := self._spinning_at()):
            return stack
        # Those of kernel threads come last, as idle ones are among them.
        return min((sites.split(each['site'])
                    for each in reversed(self.linux['sleeps'])),
                   key=lambda stack: 'kthread' in map(sites.function, stack),
                   default=())

    def _spinning_at(self) -> sites.Stack:
        """From the innermost function that most samples have in a module."""
        samples = []
        for number in range(_SAMPLES):
            samples.append(self._cpu_stack())
            self.machine.run(Clock(_NEVER, self.clock.instructions
                                   + (number + 1) * _SAMPLE_INSTRUCTIONS))
        for stack in samples:
            for index, frame in enumerate(stack):
                if sites.module(frame) and sum(
                        sites.function(frame) in map(sites.function, other)
                        for other in samples) >= _SAMPLES - 1:
                    return stack[index:]
        return ()


class Workload:
    """The launch's Config is deterministic, and has no faults.

    Call start(), and then any number of threads may run trials.  They begin at
    the first site in any module, or with `skips_to_driver` in the driver.
    """

    def __init__(self, launch: LinuxLaunch, pages: Pages | None,
                 check: Callable[[], None],
                 skips_to_driver: bool = False) -> None:
        self.launch, self._skips_to_driver = launch, skips_to_driver
        self._boot = functools.partial(Snapshot.boot, launch, pages, check)
        self._cleanup = contextlib.ExitStack()
        self.adapter = ''
        # The guest's time at the snapshot from which every trial is forked
        self.start_time = 0
        self.limit = _FIRST_LIMIT

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def _is_start(self, stack: sites.Stack) -> bool:
        """An eHCA's agents send packets before any site."""
        return bool(stack) and (
            not self._skips_to_driver
            or self.launch.selection.driver in map(sites.module, stack))

    def _boot_until(self, until: int) -> bool:
        """Boot up to a time; return False if the trials start before it."""
        self.close()
        self._root = root = self._cleanup.enter_context(self._boot())
        self.adapter = next(node['node'] for node in root.qmp('query-ib-nodes')
                            if node['type'] == self.launch.config.card)
        root.qmp('x-ib-log-occasions', node=self.adapter)
        root.ask(Error, Status.USAGE, "cannot watch the guest's memory: ",
                 'x-ib-watch-linux', memory=True, sleeps=True)
        self._advance(root, until)
        return not (root.has_ended or any(
            self._is_start(sites.split(each['site'])) for each
            in root.qmp('x-query-ib-occasions', node=self.adapter)))

    @staticmethod
    def _advance(machine: Snapshot, until: int) -> None:
        if machine.clock.time < until - _MARGIN:
            machine.run(Clock(until - _MARGIN, _NEVER))

    @contextlib.contextmanager
    def start(self, guess: int = 0) -> Iterator[Trial]:
        """Boot, and yield the run with no fault.

        `guess` may be a time before the trials' start.  The boot up to there
        then need not run twice.
        """
        if not self._boot_until(guess):
            self._boot_until(0)
        with self._root.fork() as machine:
            trial = Trial(self, machine, _FIRST_LIMIT)
            if not trial.has_booted:
                raise Error(Status.NO_USER_SPACE, printable(
                    'the kernel did not start user space:\n' + (
                        trial.crash
                        or '\n'.join(trial.console.splitlines()[-12:]))))
            self.limit = Clock(*(2 * taken + more for taken, more
                                 in zip(trial.clock, _GRACE)))
            self.start_time = 0 if trial.crash else next(
                (trial.occasions.times(site)[0] for site
                 in trial.occasions.sites if self._is_start(site.stack)), 0)
            yield trial
        # The guess was too late if the driver has never run.
        if self._root.clock.time > self.start_time:
            self._boot_until(0)
        self._advance(self._root, self.start_time)

    def resume(self, start_time: int, limit: Clock) -> None:
        """In place of start(), with what an earlier one has found."""
        self.start_time, self.limit = start_time, limit
        if not self._boot_until(start_time):
            self.start_time = 0
            self._boot_until(0)

    def _arm(self, machine: Snapshot, specs: Sequence[str]) -> None:
        for spec in specs:
            machine.ask(Refused, Status.USAGE, '', 'x-ib-backdate-fault',
                        node=self.adapter, spec=spec)

    def check_fault(self, spec: str) -> None:
        """Raise if QEMU refuses a fault."""
        with self._root.fork() as machine:
            self._arm(machine, [spec])

    @contextlib.contextmanager
    def trial(self, specs: Sequence[str]) -> Iterator[Trial]:
        """Run with some faults, from the driver's first action on."""
        with self._root.fork() as machine:
            self._arm(machine, specs)
            yield Trial(self, machine, self.limit)

    def trials(self, common: Sequence[str],
               faults: Sequence[Fault]) -> Iterator[tuple[Fault, Trial]]:
        """Run with the `common` faults and each one of the others.

        One machine goes from fault to fault, and is forked just before each.
        A trial lasts until the next is asked for.
        """
        with self._root.fork() as cursor:
            self._arm(cursor, common)
            for fault in sorted(faults, key=lambda each: each.time):
                self._advance(cursor, fault.time)
                with contextlib.ExitStack() as stack:
                    machine = stack.enter_context(cursor.fork())
                    try:
                        self._arm(machine, [fault.spec])
                    except Refused:
                        # The time was too late, or the log is full.
                        machine.close()
                        trial = stack.enter_context(
                            self.trial([*common, fault.spec]))
                    else:
                        trial = Trial(self, machine, self.limit)
                    yield fault, trial


def launch_of(base: LinuxLaunch, script: str, **fields: Any) -> LinuxLaunch:
    """The guest that `ehca-run --deterministic --no-load --exec` boots"""
    return base.with_config(dataclasses.replace(
        base.config, deterministic=True, load_modules=False,
        commands=[script], **fields))
