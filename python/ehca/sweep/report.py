# SPDX-License-Identifier: GPL-2.0-or-later
"""A sweep's results as a table, as JSON and as JUnit XML."""

import collections
import itertools
import json
import re
import shlex
from collections.abc import Sequence
from xml.etree import ElementTree

from .. import junit
from ..findings import printable
from .outcome import BY_SEVERITY, Outcome
from .runner import Trial
from .sites import is_wrapper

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
    if trial.other_site:
        notes.append('the fault missed its site, and fired at '
                     + _short(trial.other_site))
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


class Report:
    """A reproducer is the words of `before`, --fault SPEC, and `after`.

    `untried` counts the targets that a sweep left when it ended early.
    """

    def __init__(self, trials: Sequence[Trial], seconds: float,
                 before: Sequence[str], after: Sequence[str] = (),
                 untried: int = 0) -> None:
        self._untried = untried
        self._trials, self._seconds = trials, seconds
        self._before, self._after = before, after

    def _reproducer(self, trial: Trial) -> str:
        return shlex.join([*self._before, '--fault', trial.fault,
                           *self._after])

    def table(self) -> str:
        trials = sorted(self._trials, key=lambda trial: trial.outcome.rank)
        width = max(len(trial.fault) for trial in trials)
        lines = [f"{'OUTCOME':9}  {'FAULT':{width}}  SITE"]
        for trial in trials:
            site = trial.other_site or trial.target.site
            where = _short(' < '.join(site.callers)) if site else ''
            lines.append(f'{trial.outcome:9}  {trial.fault:{width}}  {where}'
                         + (' (missed its site)' if trial.other_site else ''))
        for trial in trials:
            if trial.outcome.is_finding or trial.detail:
                lines += ['', f'{trial.outcome}: {_short(trial.target.name)}',
                          *(f'  {line}' for line
                            in [*_notes(trial), *_stacks(trial)]),
                          f'  {self._reproducer(trial)}']
        missed = sum(bool(trial.other_site) for trial in trials)
        lines += ['', f'{len(trials)} faults in {self._seconds:.0f} s: '
                  + tally(trials)
                  + (f'; {missed} missed their site' if missed else '')
                  + (f'; {self._untried} not tried' if self._untried else '')]
        return printable(''.join(f'{line.rstrip()}\n' for line in lines))

    def json(self) -> str:
        return json.dumps({
            'seconds': round(self._seconds, 1),
            'counts': _counts(self._trials),
            'untried': self._untried,
            'trials': [{
                'name': trial.target.name,
                'stack': trial.target.site and trial.target.site.stack,
                'fault': trial.fault,
                'outcome': trial.outcome,
                'detail': trial.detail,
                'source': trial.source,
                'report': trial.report,
                'struck-instead': trial.other_site and trial.other_site.stack,
                'repeated': trial.repeated,
                'seconds': round(trial.seconds, 1),
                'reproducer': self._reproducer(trial),
            } for trial in self._trials]}, indent=2) + '\n'

    def junit(self) -> str:
        suite = junit.Suite('ehca-sweep', self._seconds)
        for trial in self._trials:
            case = suite.add('hcall' if trial.target.site else 'event',
                             trial.target.name, trial.seconds)
            message = '; '.join([trial.outcome, *_notes(trial)])
            if trial.outcome.is_finding:
                ElementTree.SubElement(
                    case, 'failure', type=trial.outcome,
                    message=message).text = self._reproducer(trial)
                ElementTree.SubElement(case, 'system-out').text = '\n'.join(
                    [*trial.source, '', *trial.report])
            elif trial.other_site or trial.outcome == Outcome.NOT_FIRED:
                ElementTree.SubElement(case, 'skipped', message=message)
        if self._untried:
            suite.add_untried('sweep',
                              f'{self._untried} faults were not tried')
        return suite.text()
