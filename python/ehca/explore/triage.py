# SPDX-License-Identifier: GPL-2.0-or-later
"""Turn a suspect into a finding: shrink it, and run its plain command."""

import contextlib
import dataclasses
import math
import re
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import host
from ..errors import Status
from ..launch import LinuxLaunch
from ..trials import sites
from ..trials.workload import Refused
from .corpus import Finding, Suspect
from .inputs import Input, repeated
from .machines import Machines
from .symptoms import Kind, Symptom

_POLL_SECONDS = 0.25
# The launcher's line about a fault names its site.
_FAULT_LINE = re.compile(r".*: fault '.*")
# The statuses of ehca-run by which each kind can show.  A warning may be
# followed by worse.
_STUCK = {Status.HANG, Status.TIMEOUT}
_ENDED = {Status.PANIC, Status.REBOOTED, Status.POWERED_OFF}
_REPORTED = {Status.STRICT, Status.FAILED, *_ENDED, *_STUCK}
_STATUSES = {
    Kind.CRASH: {Status.QEMU}, Kind.OOPS: _ENDED, Kind.HANG: _STUCK,
    Kind.WARNING: _REPORTED, Kind.RULE: _REPORTED,
    Kind.UNLOAD: {Status.FAILED}, Kind.MEMORY_LEAK: {Status.LEAK},
    Kind.LEAK: {Status.LEAK, Status.STRICT}}
_OPTIONS = {Kind.WARNING: ['--strict'], Kind.RULE: ['--strict'],
            Kind.MEMORY_LEAK: ['--memory-leaks'],
            Kind.LEAK: ['--strict', '--leaks']}
# A timeout is some seconds and a multiple of the run with no fault.  A command
# that is likely to wait for it gets a short one.
_TIMEOUTS = {Kind.HANG: (5, 2), Kind.WARNING: (20, 3), Kind.RULE: (20, 3)}


class _Shown(NamedTuple):
    """An input that has the suspect's symptom."""

    input: Input
    symptom: Symptom
    allow: Sequence[str]
    seconds: float


class Triage:
    """A command is the words of `before`, those of its input, and `after`."""

    def __init__(self, launch: LinuxLaunch, machines: Machines,
                 before: Sequence[str], after: Sequence[str],
                 check: Callable[[], None]) -> None:
        self._machines, self._check = machines, check
        self._before, self._after = before, after
        self._symbolizer = launch.symbolizer()

    def _try(self, key: str, tried: Input) -> _Shown | None:
        # A simpler scenario may lack a function that a fault names.
        with (self._machines.get(tried.scenario) as booted,
              contextlib.suppress(Refused),
              booted.workload.trial(tried.specs) as trial):
            judge = dataclasses.replace(booted.judge, usual=[
                each for each in booted.judge.usual if each.key != key])
            symptom = next(judge.symptoms(trial, tried), None)
            if symptom and symptom.key == key:
                return _Shown(tried, symptom, judge.excused(trial, symptom),
                              booted.seconds)
        return None

    def _shrink(self, key: str, best: _Shown) -> _Shown:
        for smaller in best.input.smaller():
            if shown := self._try(key, smaller):
                return self._shrink(key, shown)
        return best

    def _command(self, shown: _Shown) -> list[str]:
        scenario, options = shown.input.scenario, _OPTIONS.get(
            shown.symptom.kind, [])
        least, times = _TIMEOUTS.get(shown.symptom.kind, (60, 10))
        return [
            *self._before, *scenario.options(self._machines.folder),
            '--deterministic', '--no-load',
            *repeated('--fault', shown.input.specs), *options,
            *repeated('--allow', shown.allow if options else ()),
            '--timeout', str(least + math.ceil(times * shown.seconds)),
            '--exec', scenario.script, *self._after]

    def _run(self, command: Sequence[str]) -> tuple[int, str]:
        with subprocess.Popen(
                host.with_parent_death_signal(command, 'TERM'),
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE, errors='replace',
                start_new_session=True) as run:
            try:
                while True:
                    self._check()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        _, messages = run.communicate(timeout=_POLL_SECONDS)
                        return run.returncode, messages
            finally:
                run.terminate()

    def settle(self, suspect: Suspect) -> Finding | None:
        """Returns None if the symptom does not even show a second time."""
        if not (shown := self._try(suspect.key, suspect.input)):
            return None
        shown = self._shrink(suspect.key, shown)
        symptom, command = shown.symptom, self._command(shown)
        status, messages = self._run(command)
        # UNLOAD and LEAK may blame the fault's site, which is in no report.
        named = 'never fired' not in messages and (
            symptom.kind in (Kind.UNLOAD, Kind.LEAK)
            or symptom.function in _FAULT_LINE.sub('', messages))
        return Finding(
            key=suspect.key, kind=symptom.kind, title=symptom.title,
            function=symptom.function, module=sites.module(symptom.frame),
            source=self._source(symptom.frame),
            report=self._symbolizer.annotate(symptom.report),
            input=shown.input, command=command, status=status,
            repeats=named and status in _STATUSES[symptom.kind],
            suspect=suspect.input.name)

    def _source(self, frame: str) -> str:
        """The innermost line that is in a C file, and so in no header."""
        lines = [row.partition(' at ')[2]
                 for row in self._symbolizer.annotate([frame])]
        return next((line for line in lines if '.c:' in line), lines[-1])
