# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a workload once for each site that fails, and for each event."""

import dataclasses
import re
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import Error, Status
from ..hardware import EHCA
from ..launch import LinuxLaunch
from ..pool import Pool
from ..trials.sites import Occasions, Point, Site
from ..trials.snapshot import NoSnapshots
from ..trials.workload import Fault
from .outcome import Evidence, Outcome
from .runs import Booted, Forked, Plan, Runs

# Frames that only the unload has
_UNLOADING = re.compile(r'ehca_remove\+|cleanup_module\+|\w*module_exit\+|'
                        r'\w*delete_module\+')


@dataclasses.dataclass(frozen=True)
class Target:
    """A site to fail, or an event to raise, and the fault for it."""

    name: str
    fault: str
    site: Site | None = None
    time: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    """The result for one target."""

    target: Target
    outcome: Outcome
    detail: str
    reproducer: str
    # The finding's report, and the site's frames, with source lines
    report: Sequence[str] = ()
    source: Sequence[str] = ()
    # For a finding, whether a second run had the same outcome.
    repeated: bool | None = None
    seconds: float = 0


def event_names(schema: list[dict[str, Any]]) -> list[str]:
    """The values of ehca-inject-event's argument, from QMP's schema."""
    types = {entry['name']: entry for entry in schema}
    members = types[types['ehca-inject-event']['arg-type']]['members']
    enum, = (each['type'] for each in members if each['name'] == 'event')
    return [member['name'] for member in types[enum]['members']]


def event_trigger(occasions: Occasions) -> Point:
    """The hcall after the last H_MODIFY_QP before the unload.

    All resources exist then.  An earlier event would change the QP's state,
    and so make the driver's H_MODIFY_QP break a rule.
    """
    calls = sorted(((when, site) for site in occasions.sites
                    if site.kind == 'on' for when in occasions.times(site)),
                   key=lambda call: call[0])
    end = next((index for index, (_, site) in enumerate(calls)
                if index and any(map(_UNLOADING.match, site.stack))),
               len(calls))
    when, site = calls[next(
        (index for index in reversed(range(1, end))
         if calls[index - 1][1].what == ('H_MODIFY_QP',)), end - 1)]
    return occasions.points(site, [when])[0]


class Sweep:
    """Call find_targets(), then run() with some of them, and then close().

    A reproducer has the words of `before`, its own, and those of `after`.
    """

    def __init__(self, launch: LinuxLaunch, plan: Plan, *,
                 status: str = 'H_HARDWARE', timeout: float | None = None,
                 before: Sequence[str] = (),
                 after: Sequence[str] = ()) -> None:
        self._launch, self._plan, self._status = launch, plan, status
        self._before, self._after = before, after
        self._pool = Pool()
        self.runs: Runs = (Forked if plan.snapshots else Booted)(
            launch, plan, self._pool, timeout)
        self.baseline = Evidence()
        self.notes: list[str] = []
        self._symbolizer = launch.symbolizer()

    def close(self) -> None:
        self.runs.close()

    def _target(self, occasions: Occasions, site: Site) -> Target:
        point = occasions.first(site)
        status = f'status={self._status},' * (site.kind == 'hcall')
        return Target(str(site), f'{site.kind}={site.what[0]},{status}'
                      f'{point.aim}', site, point.time)

    def find_targets(self) -> list[Target]:
        """Run the workload with no fault; return the sites and events."""
        is_ehca = self._launch.config.card == EHCA.name
        sample = (f'hcall=any,status={self._status}' if is_ehca
                  else 'alloc=any')
        try:
            try:
                baseline = self.runs.baseline(sample)
            except NoSnapshots as error:
                self.notes.append(f'each trial boots, as {error}')
                self.close()
                self.runs = Booted(self._launch, self._plan, self._pool,
                                   self.runs.timeout)
                baseline = self.runs.baseline(sample)
            self.baseline, occasions = baseline.evidence, baseline.occasions
            if self.baseline.failure:
                raise self.baseline.failure
        except Error as error:
            if error.status != Status.FAILED:
                raise
            raise Error(Status.WORKLOAD, f'with no fault, {error}') from error
        self.runs.timeout = self.runs.timeout or round(
            10 + 4 * baseline.seconds)
        if self.baseline.still_loaded:
            raise Error(Status.WORKLOAD, 'with no fault, '
                        f'{self._launch.selection.driver} cannot be unloaded')
        kinds = ['hcall', *['alloc'] * self._plan.allocations]
        targets = [self._target(occasions, site) for site in occasions.sites
                   if site.kind in kinds]
        if not any(target.site and target.site.stack for target in targets):
            raise Error(Status.USAGE, 'a sweep needs the symbols of the '
                        'kernel and its modules, and no site has a name')
        if is_ehca:
            site, aim, when = event_trigger(occasions)
            targets += [Target(f'event {event}',
                               f'event={event},on={site.what[0]},{aim}',
                               time=when)
                        for event in event_names(baseline.schema)]
        return targets

    def _reproducer(self, spec: str) -> str:
        plan = self._plan
        return shlex.join([
            *self._before, '--fault', spec, *self.runs.options, '--no-load',
            *['--leaks'] * (self._launch.config.card == EHCA.name),
            *['--memory-leaks'] * plan.allocations, '--verbose',
            '--timeout', f'{self.runs.timeout:g}',
            *(word for node, command in plan.before
              for word in ('--before', str(node), command)),
            '--exec', plan.script, *self._after])

    def judge(self, target: Target, evidence: Evidence) -> Trial:
        """This runs a finding a second time."""
        outcome, detail, report, has_lines = evidence.worst(self.baseline)
        repeated = None
        if not evidence.fired:
            detail = f'{outcome} without the fault: {detail}' if detail else ''
            outcome = Outcome.NOT_FIRED
        elif outcome.is_finding:
            again = self.runs.observe(target.fault)
            repeated = again.worst(self.baseline).outcome == outcome
        return Trial(
            target=target, outcome=outcome, detail=detail, repeated=repeated,
            report=report if has_lines else self._symbolizer.annotate(report),
            source=self._symbolizer.annotate(target.site.stack)
            if target.site else (), reproducer=self._reproducer(target.fault))

    def run(self, targets: Sequence[Target], jobs: int,
            on_trial: Callable[[Trial], object]) -> None:
        by_fault = {Fault(each.fault, each.time): each for each in targets}
        lock = threading.Lock()
        # One run of addr2line for all sites is much faster than one for each.
        self._symbolizer.annotate([frame for target in targets if target.site
                                   for frame in target.site.stack])

        def work(batch: Sequence[Fault]) -> None:
            start = time.monotonic()
            for fault, evidence in self.runs.observe_each(batch):
                trial = self.judge(by_fault[fault], evidence)
                with lock:
                    on_trial(dataclasses.replace(
                        trial, seconds=time.monotonic() - start))
                start = time.monotonic()

        self._pool.run(work, self.runs.batches(list(by_fault), jobs), jobs,
                       lambda _: None)
