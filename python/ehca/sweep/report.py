# SPDX-License-Identifier: GPL-2.0-or-later
"""A sweep's results as a table, as JSON and as JUnit XML."""

import collections
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self
from xml.etree import ElementTree

from .. import junit
from ..findings import printable
from ..shards import Part
from ..trials.sites import Site, is_wrapper
from .outcome import BY_SEVERITY, Outcome
from .runner import Target, Trial

FORMAT, VERSION = 'ehca-sweep', 1
# The table shows this many callers, enough to tell most sites apart.  JSON and
# JUnit have the whole stack.
_CALLERS = 4
# Of a finding's report, the table shows this many of the driver's frames.
_FRAMES = 6
_FRAME = re.compile(r'([\w$][\w.$]*(?:\+0x\S+(?: \[\S+\])?| \(inlined\))'
                    r'(?: \(unreliable\))? at .+:\d+)$')


def _counts(trials: Sequence[Trial]) -> dict[str, int]:
    counts = collections.Counter(trial.outcome for trial in trials)
    return {outcome: counts[outcome] for outcome in BY_SEVERITY}


def tally(trials: Sequence[Trial]) -> str:
    return ', '.join(f'{count} {outcome}' for outcome, count
                     in _counts(trials).items() if count)


def _short(name: object) -> str:
    return ' < '.join(str(name).split(' < ')[:_CALLERS])


def _notes(trial: Trial) -> list[str]:
    notes = [trial.detail] if trial.detail else []
    if trial.repeated is False:
        notes.append('a second run had another outcome')
    return notes


def _driver_frames(rows: Sequence[str]) -> list[str]:
    """The first frames with source lines, from the first in a module on."""
    frames = [match[1] for row in rows if (match := _FRAME.search(row))]
    first = next((index for index, frame in enumerate(frames)
                  if ' [' in frame), 0)
    while first and '(inlined)' in frames[first - 1]:
        first -= 1
    return frames[first:first + _FRAMES]


def _stacks(trial: Trial) -> list[str]:
    site = itertools.dropwhile(is_wrapper, trial.source)
    return [row for label, frames in [
        ('the call that failed:', _driver_frames(list(site))),
        (f'the {trial.outcome}:', _driver_frames(trial.report))] if frames
        for row in [label, *(f'  {frame}' for frame in frames)]]


def _load(row: Mapping[str, Any]) -> Trial:
    """The reverse of a trial's JSON."""
    site = None if row['stack'] is None else Site(
        row['fault'].partition('=')[0], (), tuple(row['stack']))
    return Trial(
        target=Target(row['name'], row['fault'], site),
        outcome=Outcome(row['outcome']), **{
            name: row[name] for name in ('detail', 'source', 'report',
                                         'repeated', 'seconds', 'reproducer')})


class Report:
    """`untried` counts the targets that a sweep left when it ended early."""

    def __init__(self, trials: Sequence[Trial], seconds: float,
                 untried: int = 0, part: Part = Part()) -> None:
        self._untried, self._part = untried, part
        self._trials, self._seconds = trials, seconds

    @classmethod
    def merge(cls, parts: Sequence[Mapping[str, Any]]) -> Self:
        """Each part is what json() has made."""
        return cls([_load(row) for part in parts for row in part['trials']],
                   max(part['seconds'] for part in parts),
                   sum(part['untried'] for part in parts))

    @property
    def has_failed(self) -> bool:
        return bool(self._untried) or any(trial.outcome.is_finding
                                          for trial in self._trials)

    def table(self) -> str:
        trials = sorted(self._trials, key=lambda trial: trial.outcome.rank)
        # The site has a column of its own.
        faults = [trial.target.fault.partition(',at=')[0] for trial in trials]
        width = max(map(len, faults), default=0)
        lines = [f"{'OUTCOME':9}  {'FAULT':{width}}  SITE"]
        for trial, fault in zip(trials, faults):
            site = trial.target.site
            where = _short(' < '.join(site.callers)) if site else ''
            lines.append(f'{trial.outcome:9}  {fault:{width}}  {where}')
        for trial in trials:
            if trial.outcome.is_finding or trial.detail:
                lines += ['', f'{trial.outcome}: {_short(trial.target.name)}',
                          *(f'  {line}' for line
                            in [*_notes(trial), *_stacks(trial)]),
                          f'  {trial.reproducer}']
        lines += ['', f'{len(trials)} faults in {self._seconds:.0f} s: '
                  + tally(trials)
                  + (f'; {self._untried} not tried' if self._untried else '')]
        return printable(''.join(f'{line.rstrip()}\n' for line in lines))

    def json(self) -> str:
        return json.dumps({
            'format': FORMAT, 'version': VERSION, **self._part.json(),
            'seconds': round(self._seconds, 1),
            'counts': _counts(self._trials),
            'untried': self._untried,
            'trials': [{
                'name': trial.target.name,
                'stack': trial.target.site and trial.target.site.stack,
                'fault': trial.target.fault,
                'outcome': trial.outcome,
                'detail': trial.detail,
                'source': trial.source,
                'report': trial.report,
                'struck-instead': None,
                'repeated': trial.repeated,
                'seconds': round(trial.seconds, 1),
                'reproducer': trial.reproducer,
            } for trial in self._trials]}, indent=2) + '\n'

    def junit(self) -> str:
        suite = junit.Suite('ehca-sweep', self._seconds)
        for trial in self._trials:
            case = suite.add(trial.target.fault.partition('=')[0],
                             trial.target.name, trial.seconds)
            message = '; '.join([trial.outcome, *_notes(trial)])
            if trial.outcome.is_finding:
                ElementTree.SubElement(
                    case, 'failure', type=trial.outcome,
                    message=message).text = trial.reproducer
                ElementTree.SubElement(case, 'system-out').text = '\n'.join(
                    [*trial.source, '', *trial.report])
            elif trial.outcome == Outcome.NOT_FIRED:
                ElementTree.SubElement(case, 'skipped', message=message)
        if self._untried:
            suite.add_untried('sweep',
                              f'{self._untried} faults were not tried')
        return suite.text()
