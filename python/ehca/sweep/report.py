# SPDX-License-Identifier: GPL-2.0-or-later
"""A sweep's results as a table, as JSON and as JUnit XML."""

import collections
import json
import re
import shlex
from collections.abc import Sequence
from xml.etree import ElementTree

from .outcome import BY_SEVERITY, Outcome
from .runner import Trial

# The table shows this many callers, enough to tell most sites apart.  JSON and
# JUnit have the whole stack.
_CALLERS = 4
_NOT_XML = re.compile('[^\t\n -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]')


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


class Report:
    """A reproducer is the words of `before`, --fault SPEC, and `after`."""

    def __init__(self, trials: Sequence[Trial], seconds: float,
                 before: Sequence[str], after: Sequence[str] = ()) -> None:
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
                          *(f'  {line}' for line in _notes(trial)),
                          f'  {self._reproducer(trial)}']
        missed = sum(bool(trial.other_site) for trial in trials)
        lines += ['', f'{len(trials)} faults in {self._seconds:.0f} s: '
                  + tally(trials)
                  + (f'; {missed} missed their site' if missed else '')]
        return ''.join(f'{line.rstrip()}\n' for line in lines)

    def json(self) -> str:
        return json.dumps({
            'seconds': round(self._seconds, 1),
            'counts': _counts(self._trials),
            'trials': [{
                'name': trial.target.name,
                'stack': trial.target.site and trial.target.site.stack,
                'fault': trial.fault,
                'outcome': trial.outcome,
                'detail': trial.detail,
                'struck-instead': trial.other_site and trial.other_site.stack,
                'repeated': trial.repeated,
                'seconds': round(trial.seconds, 1),
                'reproducer': self._reproducer(trial),
            } for trial in self._trials]}, indent=2) + '\n'

    def junit(self) -> str:
        suite = ElementTree.Element('testsuite', name='ehca-sweep',
                                    time=f'{self._seconds:.1f}')
        for trial in self._trials:
            case = ElementTree.SubElement(
                suite, 'testcase', name=trial.target.name,
                classname='hcall' if trial.target.site else 'event',
                time=f'{trial.seconds:.1f}')
            message = '; '.join([trial.outcome, *_notes(trial)])
            if trial.outcome.is_finding:
                ElementTree.SubElement(
                    case, 'failure', type=trial.outcome,
                    message=message).text = self._reproducer(trial)
            elif trial.other_site or trial.outcome == Outcome.NOT_FIRED:
                ElementTree.SubElement(case, 'skipped', message=message)
        for name, path in (('tests', '*'), ('failures', '*/failure'),
                           ('skipped', '*/skipped')):
            suite.set(name, str(len(suite.findall(path))))
        ElementTree.indent(suite)
        return _NOT_XML.sub('?', ElementTree.tostring(suite, 'unicode')) + '\n'
