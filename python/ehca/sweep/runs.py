# SPDX-License-Identifier: GPL-2.0-or-later
"""Two ways to run a sweep's trials: from snapshots, or each from a boot."""

import abc
import contextlib
import dataclasses
import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..cluster import Cluster
from ..coverage import Coverage, choice
from ..coverage.counters import Pages
from ..debug import memory
from ..errors import Error, Status
from ..files import size_text
from ..findings import printable
from ..hardware import CARDS
from ..launch import LinuxLaunch
from ..linux import console
from ..pool import Pool
from ..trials.sites import Occasions
from ..trials.workload import (MAX_OUTPUT, SECOND, Ending, Fault, Trial,
                               Workload, launch_of)
from .outcome import Evidence

# The script prints this if a step fails, as its status is the unload's.
_FAILED = 'workload-failed'
_GUEST_FAILURES = {Status.PANIC, Status.HANG, Status.TIMEOUT,
                   Status.REBOOTED, Status.POWERED_OFF}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What each trial runs.  The commands of other nodes have their number."""

    # Node 1 runs the steps while they succeed, and then unloads.
    steps: Sequence[str]
    unload: str
    nodes: int = 1
    ipoib: str | None = None
    before: Sequence[tuple[int, str]] = ()
    # Whether allocations are sites, and leaks of memory count
    allocations: bool = False
    # Snapshots need a deterministic run.
    snapshots: bool = True

    @property
    def script(self) -> str:
        return (f"{' && '.join(self.steps)} || echo {_FAILED}; "
                + self.unload)


class Baseline(NamedTuple):
    """The run with no fault.  `schema` is QMP's."""

    evidence: Evidence
    occasions: Occasions
    schema: list[dict[str, Any]]
    seconds: float


class Runs(abc.ABC):
    """`timeout` may be set once the baseline has run."""

    # The options that make ehca-run repeat a trial
    options: Sequence[str] = ()

    def __init__(self, launch: LinuxLaunch, plan: Plan, pool: Pool,
                 timeout: float | None) -> None:
        self._launch, self._plan, self._pool = launch, plan, pool
        self.timeout = timeout
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    @abc.abstractmethod
    def baseline(self, sample: str) -> Baseline:
        """This also has QEMU check the fault `sample`."""

    @abc.abstractmethod
    def observe(self, spec: str) -> Evidence:
        """Run one trial, on any thread."""

    def observe_each(
            self, faults: Sequence[Fault]) -> Iterator[tuple[Fault, Evidence]]:
        return ((fault, self.observe(fault.spec)) for fault in faults)

    def batches(self, faults: Sequence[Fault],
                jobs: int) -> list[Sequence[Fault]]:
        """How to deal the faults out to observe_each()."""
        return [[fault] for fault in faults]

    def _memory_leaks(self, linux: dict[str, Any]) -> list[list[str]]:
        return list(map(memory.describe, linux['leaks']
                        if self._plan.allocations else ()))


class Forked(Runs):
    options = ('--deterministic',)

    @functools.cached_property
    def _pages(self) -> Pages | None:
        return None if self._launch.config.coverage is None else (
            self._cleanup.enter_context(contextlib.closing(
                Pages(choice.covered(self._launch)))))

    def _failure(self, trial: Trial) -> Error | None:
        match trial.ending:
            case Ending.CRASH:
                raise Error(Status.QEMU, trial.crash)
            case Ending.FINISHED:
                return None
            case Ending.SPINS if trial.floods:
                return Error(Status.TIMEOUT, 'the guest has printed more than '
                             f'the limit of {size_text(MAX_OUTPUT)}')
            case Ending.SLEEPS | Ending.SPINS:
                return Error(Status.TIMEOUT, '\n'.join(
                    ['the command did not end', *trial.stuck_at]))
        oops = [each.lines for each in console.reports(trial.console)
                if each.is_oops]
        return Error(Status.PANIC, '\n'.join([
            'the kernel panicked' if trial.ending is Ending.PANIC
            else 'the guest rebooted or powered off',
            *(oops[0] if oops else trial.console.splitlines()[-40:])]))

    def _evidence(self, trial: Trial) -> Evidence:
        failure, config = self._failure(trial), self._launch.config
        if self._pages and isinstance(config.coverage, Coverage):
            # A trial counts from the boot.  Its ancestors are still paused
            # where they were forked.
            for machine in *trial.machine.ancestors, trial.machine:
                self._pages.add(machine.counts, config.coverage)
        log = b''.join(map(self._launch.symbolizer().log_line,
                           trial.machine.output('log').splitlines()))
        evidence = Evidence(
            console=trial.console, log=log.decode(errors='replace'),
            failure=failure, has_lines=False, fired=all(trial.hits[-1:]),
            allow=config.allow)
        return evidence if failure else dataclasses.replace(
            evidence, leaks=trial.resources,
            memory_leaks=self._memory_leaks(trial.linux),
            still_loaded=self._launch.selection.driver
            in trial.linux['modules'])

    def baseline(self, sample: str) -> Baseline:
        plan, start = self._plan, time.monotonic()
        self._main = workload = self._cleanup.enter_context(Workload(
            launch_of(self._launch, plan.script), self._pages,
            self._pool.check))
        with workload.start() as trial:
            if _FAILED in trial.stdout:
                raise Error(Status.FAILED, printable(
                    f"{' && '.join(plan.steps)!r} has failed: "
                    + trial.stderr.strip()))
            workload.check_fault(sample)
            baseline = Baseline(self._evidence(trial), trial.occasions,
                                trial.machine.qmp('query-qmp-schema'),
                                time.monotonic() - start)
        if self.timeout and (trial.clock.time - workload.start_time
                             > self.timeout * SECOND):
            raise Error(Status.TIMEOUT, 'with no fault, the command did not '
                        f'end within {self.timeout:g} s of guest time')
        if self.timeout:
            workload.limit = workload.limit._replace(
                time=workload.start_time + round(self.timeout * SECOND),
                instructions=1 << 62)
        return baseline

    def observe(self, spec: str) -> Evidence:
        with self._main.trial([spec]) as trial:
            return self._evidence(trial)

    def observe_each(
            self, faults: Sequence[Fault]) -> Iterator[tuple[Fault, Evidence]]:
        return ((fault, self._evidence(trial))
                for fault, trial in self._main.trials([], faults))

    def batches(self, faults: Sequence[Fault],
                jobs: int) -> list[Sequence[Fault]]:
        return [faults[first::jobs] for first in range(min(jobs, len(faults)))]


class Booted(Runs):
    def _cluster(self, faults: Sequence[str] = ()) -> Cluster:
        plan = self._plan
        return Cluster(dataclasses.replace(
            self._launch.config, load_modules=False, faults=faults,
            watch_memory=plan.allocations), plan.nodes, ipoib=plan.ipoib,
            group=self._pool.group())

    def _prepare_peers(self, cluster: Cluster) -> None:
        limit = self._launch.config.hang_timeout
        for node, command in self._plan.before:
            cluster.guests[node - 1].output(command, limit)

    def _evidence(self, cluster: Cluster,
                  failure: Error | None = None) -> Evidence:
        guest, config = cluster.guests[0], self._launch.config
        faults = guest.qmp('query-ib-faults', node=guest.first_adapter())
        evidence = Evidence(failure=failure, allow=config.allow,
                            fired=all(each['hits'] for each in faults[-1:]))
        if not failure:
            evidence = dataclasses.replace(
                evidence, leaks=guest.leaks()
                if CARDS[config.card].has_resources else '',
                memory_leaks=self._memory_leaks(guest.qmp('x-query-ib-linux')),
                still_loaded=not guest.run(
                    f'grep -q "^{self._launch.selection.driver} " '
                    '/proc/modules').status)
        # QEMU's log is complete only once QEMU has exited.
        cluster.close()
        return dataclasses.replace(
            evidence, console=''.join(each.console for each in cluster.guests),
            log=''.join(each.qemu_log for each in cluster.guests))

    def baseline(self, sample: str) -> Baseline:
        limit = self.timeout or self._launch.config.hang_timeout
        with self._cluster() as cluster:
            guest = cluster.guests[0]
            adapter = guest.first_adapter()
            guest.qmp('ib-remove-fault', node=adapter, id=guest.arm(sample))
            guest.qmp('x-ib-watch-linux', memory=False, sleeps=False)
            guest.qmp('x-ib-log-occasions', node=adapter)
            self._prepare_peers(cluster)
            start = time.monotonic()
            for step in self._plan.steps:
                guest.output(step, limit)
            guest.run(self._plan.unload, limit)
            seconds = time.monotonic() - start
            occasions = Occasions(
                guest.qmp('x-query-ib-occasions', node=adapter),
                self._launch.platform.has_exact_stacks)
            schema = guest.qmp('query-qmp-schema')
            return Baseline(self._evidence(cluster), occasions, schema,
                            seconds)

    def observe(self, spec: str) -> Evidence:
        with self._cluster([spec]) as cluster:
            self._prepare_peers(cluster)
            try:
                cluster.guests[0].stream(self._plan.script, len, len,
                                         self.timeout)
                return self._evidence(cluster)
            except Error as error:
                if error.status not in _GUEST_FAILURES:
                    raise
                return self._evidence(cluster, error)
