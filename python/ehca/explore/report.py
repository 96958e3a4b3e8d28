# SPDX-License-Identifier: GPL-2.0-or-later
"""A search's results as a table, as JSON and as JUnit XML."""

import dataclasses
import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from .. import junit
from ..findings import is_allowed, printable
from . import known
from .corpus import Corpus, Finding
from .symptoms import Kind

FORMAT, VERSION = 'ehca-explore', 1
# Of a finding's report, the table shows this many lines that have a module.
_SHOWN_FRAMES = 6


def _quote(word: str) -> str:
    """Double quotes are easier to read around single ones, if they will do."""
    if "'" in word and '!' not in word:
        return '"' + re.sub(r'["$`\\]', r'\\\g<0>', word) + '"'
    return shlex.quote(word)


class Row(NamedTuple):
    """A finding, the defect that it is, and how many trials have shown it."""

    finding: Finding
    known: str | None
    seconds: float
    trials: int

    @property
    def command(self) -> str:
        return ' '.join(map(_quote, self.finding.command))

    @property
    def place(self) -> str:
        finding = self.finding
        return (f"{finding.function or 'no known function'}"
                + (f' [{finding.module}]' if finding.module else ''))

    @property
    def note(self) -> str:
        return '; '.join(filter(None, [
            f'known: {self.known}' if self.known else 'new',
            'the device lies' * self.finding.input.lies,
            'its command did not repeat it' * (not self.finding.repeats)]))


def _in_folder(finding: Finding, folder: Path) -> Finding:
    """The corpus, with the module that a command copies, may have moved."""
    module = finding.input.scenario.module
    return dataclasses.replace(finding, command=[
        str(folder / module) if module and Path(word).name == module else word
        for word in finding.command])


def coverage_over_time(corpus: Corpus) -> list[tuple[float, int]]:
    """The seconds at which more of the driver had run, and how much."""
    reached: dict[int, int] = {}
    curve, subject = [(0.0, 0)], corpus.subject
    for name in sorted(corpus.entries, key=corpus.found_at.__getitem__):
        entry, count = corpus.entries[name], len(reached)
        reached.update(dict.fromkeys(entry.lines, 1) if subject.unit == 'lines'
                       else {address: size for address, size
                             in entry.code.get(subject.driver, ())})
        if len(reached) > count:
            curve.append((corpus.found_at[name], sum(reached.values())))
    return curve


class Report:
    def __init__(self, corpus: Corpus, allow: Sequence[str] = ()) -> None:
        self.corpus, self.subject = corpus, corpus.subject
        self.curve = coverage_over_time(corpus)
        self.rows = sorted(
            (Row(_in_folder(finding, corpus.folder), known.name_of(finding),
                 corpus.found_at[key], corpus.hits[key])
             for key, finding in corpus.findings.items() if not is_allowed(
                 '\n'.join([finding.title, *finding.report]), allow)),
            key=lambda row: (not row.finding.repeats, row.known is not None,
                             list(Kind).index(row.finding.kind),
                             row.finding.key))
        # The keys that were seen, but not yet shrunk and run again
        self.unsettled = sorted({each.key for each in corpus.suspects}
                                - corpus.findings.keys())

    @property
    def has_new(self) -> bool:
        return any(row.finding.repeats and not row.known for row in self.rows)

    @property
    def summary(self) -> str:
        corpus, subject = self.corpus, self.subject
        repeating = [row for row in self.rows if row.finding.repeats]
        known_count = sum(bool(row.known) for row in repeating)
        reached = self.curve[-1][1]
        return (
            f'{len(corpus.attempts)} trials of {len(corpus.surveys)} '
            f'scenarios in {corpus.seconds:.0f} s have run {reached} of '
            f'{subject.size} {subject.unit} of {subject.driver} '
            f'({1000 * reached // (subject.size or 1) / 10}%); findings: '
            f'{len(repeating) - known_count} new, {known_count} known'
            + (f', {count} not repeated'
               if (count := len(self.rows) - len(repeating)) else '')
            + (f', {len(self.unsettled)} not yet run again'
               if self.unsettled else ''))

    def table(self) -> str:
        width = max((len(row.place) for row in self.rows), default=0)
        lines = [f"{'KIND':11}  {'FUNCTION':{width}}  FAULTS  NOTE"
                 ] if self.rows else []
        lines += [f'{row.finding.kind:11}  {row.place:{width}}  '
                  f'{len(row.finding.input.faults):6}  {row.note}'
                  for row in self.rows]
        for row in self.rows:
            finding = row.finding
            frames = [line.strip() for line in finding.report
                      if line.rstrip().endswith(']') or '] at ' in line]
            lines += ['', f'{finding.kind} in {row.place}'
                      + (f' at {finding.source}' if finding.source else ''),
                      f'  {finding.title}',
                      *(f'    {line}' for line in frames[:_SHOWN_FRAMES]),
                      f'  {row.command}']
        lines += ['', self.summary] if lines else [self.summary]
        return printable(''.join(f'{line.rstrip()}\n' for line in lines))

    def _finding(self, row: Row) -> dict[str, Any]:
        finding = row.finding
        return {
            'name': finding.key, 'kind': finding.kind, 'title': finding.title,
            'function': finding.function, 'module': finding.module,
            'source': finding.source, 'known': row.known,
            'faults': finding.input.specs, 'lies': finding.input.lies,
            'report': finding.report, 'reproducer': row.command,
            'status': finding.status, 'repeated': finding.repeats,
            'seconds': row.seconds, 'trials': row.trials}

    def json(self) -> str:
        corpus, subject = self.corpus, self.subject
        return json.dumps({
            'format': FORMAT, 'version': VERSION, 'kernel': subject.kernel,
            'driver': subject.driver, 'seconds': corpus.seconds,
            'trials': len(corpus.attempts), 'scenarios': len(corpus.surveys),
            'kept': len(corpus.entries),
            'coverage': {'unit': subject.unit, 'total': subject.size,
                         'reached': self.curve[-1][1],
                         'over-time': self.curve},
            'findings': list(map(self._finding, self.rows)),
            'unsettled': self.unsettled}, indent=2) + '\n'

    def junit(self) -> str:
        suite = junit.Suite('ehca-explore', self.corpus.seconds)
        ElementTree.SubElement(suite.add('search', self.subject.driver),
                               'system-out').text = self.summary
        for row in self.rows:
            finding = row.finding
            case = suite.add(finding.kind, finding.key)
            is_new = finding.repeats and not row.known
            ElementTree.SubElement(
                case, 'failure' if is_new else 'skipped', type=finding.kind,
                message=f'{row.note}: {finding.title}').text = row.command
            ElementTree.SubElement(case, 'system-out').text = '\n'.join(
                [finding.source, *finding.report])
        if self.unsettled:
            suite.add_untried('search', 'not yet run again: '
                              + ', '.join(self.unsettled))
        return suite.text()
