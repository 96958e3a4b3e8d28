# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a workload once for each hcall site that fails, and for each event."""

import dataclasses
import shlex
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..config import Config
from ..debug.symbolizer import Symbolizer
from ..errors import Error, Status
from ..guest import Guest
from ..hardware import EHCA
from ..launch import LinuxLaunch
from ..linux.agent import LOAD_MODULES, WAIT_FOR_PORTS
from ..linux.modules import DRIVER
from ..linux.symbols import Table
from ..pool import Pool
from .outcome import Evidence, Outcome
from .sites import TRACE, Site, Trace

_LOAD = f'{LOAD_MODULES} && {WAIT_FOR_PORTS}'
_UNLOAD = f'rmmod {DRIVER}'
_GUEST_FAILURES = {Status.PANIC, Status.HANG, Status.TIMEOUT,
                   Status.REBOOTED, Status.POWERED_OFF}
# How many runs may try to fail one site.  Calls from interrupts and work
# queues change the site's nth from run to run.
_ATTEMPTS = 3


@dataclasses.dataclass(frozen=True)
class Target:
    """An hcall site to fail, or an event to raise, and the fault for it."""

    name: str
    fault: str
    site: Site | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    """The result for one target."""

    target: Target
    # The fault of the reported run, whose nth may differ from the target's.
    fault: str
    outcome: Outcome
    detail: str
    # The finding's report, and the site's frames, with source lines
    report: Sequence[str] = ()
    source: Sequence[str] = ()
    # The site at which the fault fired, if that is not the target's.
    other_site: Site | None = None
    # For a finding, whether a second run had the same outcome.
    repeated: bool | None = None
    seconds: float = 0


def event_names(schema: list[dict[str, Any]]) -> list[str]:
    """The values of ehca-inject-event's argument, from QMP's schema."""
    types = {entry['name']: entry for entry in schema}
    members = types[types['ehca-inject-event']['arg-type']]['members']
    enum, = (each['type'] for each in members if each['name'] == 'event')
    return [member['name'] for member in types[enum]['members']]


class Sweep:
    """Call find_targets(), and then run() with some of the targets."""

    def __init__(self, config: Config, workload: str | None = None, *,
                 status: str = 'H_HARDWARE',
                 timeout: float | None = None) -> None:
        self._config = dataclasses.replace(
            config, load_modules=False, strict=False,
            qemu_args=[*TRACE, *config.qemu_args])
        self._steps = [_LOAD, *([f'sh -c {shlex.quote(workload)}']
                                if workload else [])]
        self._status = status
        self._pool = Pool()
        self.timeout = timeout
        self.baseline = Evidence()
        self.notes: list[str] = []
        self._symbolizer = Symbolizer(Table(), {})

    @property
    def script(self) -> str:
        """The shell command that each guest runs."""
        return f"{' && '.join(self._steps)}; {_UNLOAD}"

    def _fault(self, call: str, nth: int | None) -> str:
        return f'hcall={call},nth={nth},status={self._status}'

    def _guest(self, faults: Sequence[str] = ()) -> Guest:
        return Guest(dataclasses.replace(self._config, faults=faults),
                     group=self._pool.group())

    def _collect_evidence(self, guest: Guest,
                          failure: Error | None = None) -> Evidence:
        loaded = not failure and not guest.run(
            f'grep -q "^{DRIVER} " /proc/modules').status
        leaks = '' if failure else guest.leaks()
        # QEMU's log is complete only once QEMU has exited.
        guest.close()
        if not guest.is_log_whole:
            raise Error(Status.WORKLOAD, "the trace of the workload's hcalls "
                        'is longer than the limit of '
                        f'{2 * self._config.keep_output} MiB')
        return Evidence(console=guest.console, log=guest.qemu_log, leaks=leaks,
                        failure=failure, still_loaded=loaded,
                        allow=self._config.allow)

    def find_targets(self) -> list[Target]:
        """Run the workload with no fault; return the sites and events."""
        config = self._config
        if config.cards.get(1, config.card) != EHCA.name:
            raise Error(Status.USAGE, "a sweep fails the eHCA's hcalls, and "
                        'the InfiniPath has none; --fault makes that fail')
        launch = LinuxLaunch(config)
        if DRIVER not in launch.selection.modules:
            raise Error(Status.USAGE, f'a sweep needs {DRIVER} as a module, '
                        'to load and unload it')
        self.notes, self._symbolizer = launch.notes(), launch.symbolizer()
        with self._guest() as guest:
            events = event_names(guest.qmp('query-qmp-schema'))
            try:
                # Arm a fault and remove it, so that QEMU checks the status
                # now.
                guest.qmp('ehca-remove-fault', adapter=guest.first_adapter(),
                          id=guest.arm(self._fault('any', 1)))
                start = time.monotonic()
                for step in self._steps:
                    guest.output(step, self.timeout
                                 or self._config.hang_timeout)
                before_unload = Trace(guest.qemu_log)
                guest.run(_UNLOAD, self.timeout or self._config.hang_timeout)
            except Error as error:
                if error.status != Status.FAILED:
                    raise
                raise Error(Status.WORKLOAD,
                            f'with no fault, {error}') from error
            self.timeout = self.timeout or round(
                10 + 4 * (time.monotonic() - start))
            self.baseline = self._collect_evidence(guest)
        if self.baseline.still_loaded:
            raise Error(Status.WORKLOAD,
                        f'with no fault, {DRIVER} cannot be unloaded')
        if not before_unload.calls:
            raise Error(Status.USAGE, "no hcall was traced; a sweep needs "
                        "QEMU's log on its standard error")

        trace = Trace(self.baseline.log)
        trigger = before_unload.event_trigger()
        return [*(Target(str(site), self._fault(site.call, trace.nth(site)),
                         site) for site in trace.sites),
                *(Target(f'event {event}', f'event={event},'
                         f'on={trigger.site.call},nth={trigger.nth}')
                  for event in events)]

    def observe(self, fault: str) -> Evidence:
        """Run the workload in a new guest that has this fault."""
        with self._guest([fault]) as guest:
            try:
                guest.stream(self.script, len, len, self.timeout)
                return self._collect_evidence(guest)
            except Error as error:
                if error.status not in _GUEST_FAILURES:
                    raise
                return self._collect_evidence(guest, error)

    def _run_trial(self, target: Target, fault: str) -> tuple[Trial, Trace]:
        evidence = self.observe(fault)
        trace = Trace(evidence.log)
        outcome, detail, report, has_lines = evidence.worst(self.baseline)
        if not has_lines:
            report = self._symbolizer.annotate(report)
        other_site = None
        if not trace.faulted_call:
            detail = f'{outcome} without the fault: {detail}' if detail else ''
            outcome = Outcome.NOT_FIRED
        elif target.site and trace.faulted_call.site != target.site:
            other_site = trace.faulted_call.site
        site = other_site or target.site
        source = self._symbolizer.annotate(site.stack) if site else ()
        return Trial(target=target, fault=fault, outcome=outcome,
                     detail=detail, other_site=other_site, report=report,
                     source=source), trace

    def attempt(self, target: Target) -> Trial:
        """Retry until the fault fires at its site; run a finding twice."""
        start = time.monotonic()
        trial, trace = self._run_trial(target, target.fault)
        for _ in range(_ATTEMPTS - 1):
            if not (trial.other_site or trial.outcome == Outcome.NOT_FIRED):
                break
            fault = target.fault
            if target.site and (nth := trace.nth(target.site)):
                fault = self._fault(target.site.call, nth)
            again, trace = self._run_trial(target, fault)
            # Keep a finding at another site if the new run has missed too.
            if (not (again.other_site or again.outcome == Outcome.NOT_FIRED)
                    or not trial.outcome.is_finding):
                trial = again
        repeated = None
        if trial.outcome.is_finding:
            again, _ = self._run_trial(target, trial.fault)
            repeated = again.outcome == trial.outcome
        return dataclasses.replace(trial, repeated=repeated,
                                   seconds=time.monotonic() - start)

    def run(self, targets: Sequence[Target], jobs: int,
            on_trial: Callable[[Trial], object]) -> list[Trial]:
        """Return the trials in the targets' order, once all guests end."""
        return self._pool.run(self.attempt, targets, jobs, on_trial)
