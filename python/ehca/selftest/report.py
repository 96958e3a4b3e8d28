# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test's results as a table, as JSON and as JUnit XML."""

import collections
import dataclasses
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Self
from xml.etree import ElementTree

from .. import junit
from ..coverage.report import Totals, summary
from ..findings import printable, without_dumps
from ..shards import Part
from .case import Case
from .runner import Outcome, Result

FORMAT, VERSION = 'ehca-selftest', 1
# Of a failed case, the table shows this many lines.  JSON and JUnit have all.
_SHOWN_LINES = 40


def _counts(results: Sequence[Result]) -> dict[str, int]:
    counts = collections.Counter(result.outcome for result in results)
    return {outcome: counts[outcome] for outcome in Outcome}


def counted(cases: int) -> str:
    return f"{cases} case{'s' * (cases != 1)}"


def tally(results: Sequence[Result]) -> str:
    return ', '.join(f'{count} {outcome}' for outcome, count
                     in _counts(results).items() if count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """A case is run again by the words of `before`, its name, and `after`."""

    results: Sequence[Result]
    seconds: float
    kernel: str
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    # How many cases were left when the self-test ended early
    untried: int = 0
    coverage: Mapping[str, Totals]
    part: Part = Part()
    # By the case's name, in place of `before` and `after`
    reproducers: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def merge(cls, parts: Sequence[Mapping[str, Any]],
              coverage: Mapping[str, Totals]) -> Self:
        """Each part is what json() has made."""
        rows = sorted((row for part in parts for row in part['cases']),
                      key=lambda row: str(row['name']))
        return cls(
            results=[Result(
                Case(name=row['name'], summary=row['summary'], run=id),
                Outcome(row['outcome']), row['detail'], row['reports'],
                row['defects'], row['seconds']) for row in rows],
            seconds=max(part['seconds'] for part in parts),
            kernel=parts[0]['kernel'], coverage=coverage,
            untried=sum(part['untried'] for part in parts),
            reproducers={row['name']: row['reproducer'] for row in rows})

    @property
    def has_failed(self) -> bool:
        return bool(self.untried) or any(each.outcome == Outcome.FAILED
                                         for each in self.results)

    def _reproducer(self, result: Result) -> str:
        return self.reproducers.get(result.case.name) or shlex.join(
            [*self.before, result.case.name, *self.after])

    def table(self) -> str:
        width = max((len(each.case.name) for each in self.results), default=0)
        lines = [f"{'CASE':{width}}  OUTCOME  SECONDS"]
        lines += [f'{result.case.name:{width}}  {result.outcome:7}  '
                  f'{result.seconds:7.1f}  {result.detail[:160]}'
                  for result in self.results]
        for result in self.results:
            if result.outcome == Outcome.FAILED:
                rows = without_dumps('\n'.join(result.reports).split('\n'))
                lines += ['', f'{result.case.name} failed:',
                          *(f'  {row}' for row in rows[:_SHOWN_LINES]),
                          *(['  [...]'] if rows[_SHOWN_LINES:] else []),
                          f'  to repeat it: {self._reproducer(result)}']
        lines += ['', *summary(self.coverage).splitlines(), '',
                  f'{counted(len(self.results))} on Linux {self.kernel} in '
                  f'{self.seconds:.0f} s: {tally(self.results)}'
                  + (f'; {self.untried} not tried' if self.untried else '')]
        return printable(''.join(f'{line.rstrip()}\n' for line in lines))

    def json(self) -> str:
        return json.dumps({
            'format': FORMAT, 'version': VERSION, **self.part.json(),
            'kernel': self.kernel,
            'seconds': round(self.seconds, 1),
            'counts': _counts(self.results),
            'untried': self.untried,
            'coverage': {name: totals._asdict()
                         for name, totals in self.coverage.items()},
            'cases': [{
                'name': result.case.name,
                'summary': result.case.summary,
                'outcome': result.outcome,
                'detail': result.detail,
                'defects': result.defects,
                'reports': result.reports,
                'seconds': round(result.seconds, 1),
                'reproducer': self._reproducer(result),
            } for result in self.results]}, indent=2) + '\n'

    def junit(self) -> str:
        suite = junit.Suite('ehca-selftest', self.seconds)
        for result in self.results:
            group, _, name = result.case.name.partition('/')
            case = suite.add(group, name, result.seconds)
            message = f'{result.outcome}: {result.detail}'
            if result.outcome == Outcome.FAILED:
                ElementTree.SubElement(case, 'failure', message=result.detail
                                       ).text = self._reproducer(result)
            elif result.outcome in (Outcome.KNOWN, Outcome.SKIPPED):
                ElementTree.SubElement(case, 'skipped', type=result.outcome,
                                       message=message)
            if result.outcome not in (Outcome.PASSED, Outcome.SKIPPED):
                ElementTree.SubElement(case, 'system-out').text = '\n'.join(
                    [message, *result.reports])
        if self.untried:
            suite.add_untried('selftest',
                              f'{counted(self.untried)} not tried')
        return suite.text()
