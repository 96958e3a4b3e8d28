# SPDX-License-Identifier: GPL-2.0-or-later
"""Classify the result of a run with a fault, from its console and log."""

import dataclasses
import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import Error, Status
from ..findings import is_allowed
from ..linux import console


class Outcome(enum.StrEnum):
    """The values are those of docs/explore.rst and of the JSON report."""

    OOPS = 'oops'
    HANG = 'hang'
    WARNING = 'warning'
    LEAK = 'leak'
    CLEAN = 'clean'
    NOT_FIRED = 'not-fired'

    @property
    def is_finding(self) -> bool:
        return self not in (Outcome.CLEAN, Outcome.NOT_FIRED)

    @property
    def rank(self) -> int:
        """0 for the most severe outcome."""
        return BY_SEVERITY.index(self)


BY_SEVERITY = (Outcome.OOPS, Outcome.HANG, Outcome.WARNING, Outcome.LEAK,
               Outcome.CLEAN, Outcome.NOT_FIRED)

_NIP = re.compile(r'NIP \[\w+\] \.?(\S+?)(?:/0x\w+)?( \[\w+\])?\s*$', re.M)
_RULE = re.compile(r'(?<!\S)(?:ehca|ipath)\d+: ([a-z-]+): (.*)((?:\n  .*)*)')
_LEAK_RULES = {'leak', 'in-use'}
_HANGS = {Status.HANG, Status.TIMEOUT}


class Symptom(NamedTuple):
    outcome: Outcome
    detail: str
    # The rest of the report, with its stacks
    report: Sequence[str] = ()
    # False if the stacks are as the kernel printed them, with no source lines
    has_lines: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evidence:
    """What one guest's run has left behind."""

    console: str = ''
    log: str = ''
    # The panic, hang, reboot or shutdown that ended the run.
    failure: Error | None = None
    # Whether the stacks in its message have their source lines
    has_lines: bool = True
    # Machine.leaks() at the end of the run.
    leaks: str = ''
    still_loaded: bool = False
    # The rows of debug.memory.describe() for each leak of the guest's memory
    memory_leaks: Sequence[Sequence[str]] = ()
    fired: bool = True
    # Config.allow
    allow: Sequence[str] = ()

    def _symptoms(self) -> Iterator[Symptom]:
        reports = console.reports(self.console)
        if self.failure:
            heading, *rest = str(self.failure).split('\n')
            detail = heading.partition(';')[0]
            if self.failure.status in _HANGS:
                yield Symptom(Outcome.HANG, detail, rest, self.has_lines)
            else:
                nip = _NIP.search(self.console)
                yield Symptom(Outcome.OOPS, next(
                    (each.title for each in reports if each.is_oops), detail)
                    + (f" in {nip[1]}{nip[2] or ''}" if nip else ''), rest,
                    self.has_lines)
        for report in reports:
            if not (report.is_oops
                    or is_allowed('\n'.join(report.own_lines), self.allow)):
                yield Symptom(Outcome.WARNING, report.title,
                              report.own_lines[1:], has_lines=False)
        if self.still_loaded:
            yield Symptom(Outcome.WARNING, 'the driver cannot be unloaded')
        elif self.leaks:
            yield Symptom(Outcome.LEAK, f'left: {self.leaks}')
        for heading, *frames in self.memory_leaks:
            if not is_allowed('\n'.join([heading, *frames]), self.allow):
                yield Symptom(Outcome.LEAK, f'memory: {heading[:-1]}', frames,
                              has_lines=False)
        for rule, message, stacks in _RULE.findall(self.log):
            stacks = stacks.replace('\n  ', '\n')
            if not is_allowed(f'{rule}: {message}{stacks}', self.allow):
                yield Symptom(
                    Outcome.LEAK if rule in _LEAK_RULES else Outcome.WARNING,
                    f'{rule}: {message}', stacks.split('\n')[1:])

    def worst(self, baseline: 'Evidence | None' = None) -> Symptom:
        """The most severe symptom that the baseline run does not have."""
        def signature(symptom: Symptom) -> str:
            # Ignore handles and PIDs, but not the counts of leaked resources.
            return (symptom.detail if symptom.detail.startswith('left: ')
                    else console.signature(symptom.detail))

        known = (set(map(signature, baseline._symptoms())) if baseline
                 else set())
        return min((symptom for symptom in self._symptoms()
                    if signature(symptom) not in known),
                   key=lambda symptom: symptom.outcome.rank,
                   default=Symptom(Outcome.CLEAN, ''))

    def verdict(self,
                baseline: 'Evidence | None' = None) -> tuple[Outcome, str]:
        return self.worst(baseline)[:2]
