# SPDX-License-Identifier: GPL-2.0-or-later
"""What a run has found wrong that did not end it."""

import collections
import dataclasses
import enum
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from .config import Config
from .errors import Error, Status
from .linux.console import signature

# How many different findings of a kind a machine keeps; it counts the others.
MAX_KEPT = 50
# How many findings a summary shows with their stacks
_SHOWN_IN_FULL = 3
# The registers and the code in a kernel's warning.
_DUMP = re.compile(r'\b(?:GPR\d\d|NIP|REGS|MSR|CFAR|SOFTE|task|TASK)(?::| =) |'
                   r'Instruction dump:|(?:<?[0-9a-fX]{8}>? ){8}|'
                   r'\b(?:R(?!IP)[A-Z0-9]{2}|[CF]S|CR2|DR[03]): +[0-9a-f]{4}|'
                   r'\bCode: [0-9a-f]{2} ')
_CONTROL = re.compile('[\x00-\x08\x0b-\x1f\x7f-\x9f]')


class Kind(enum.StrEnum):
    WARNING = 'kernel warning'
    RULE = 'broken rule'
    FAULT = 'fault that never fired'

    def counted(self, count: int) -> str:
        plural = ('faults that never fired' if self is Kind.FAULT
                  else f'{self}s')
        return f'{count} {self if count == 1 else plural}'


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """`text` is the first of `count` reports that have much the same title."""

    kind: Kind
    title: str
    text: str
    node: str = ''
    count: int = 1


def printable(text: str) -> str:
    """A guest's text, with nothing left that a terminal would act on."""
    return _CONTROL.sub(lambda match: f'\\x{ord(match[0]):02x}', text)


def without_dumps(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not _DUMP.search(line)]


def is_allowed(text: str, allow: Iterable[str]) -> bool:
    return any(re.search(pattern, text, re.MULTILINE) for pattern in allow)


class Findings:
    """One machine's findings, less those that a pattern in `allow` matches."""

    def __init__(self, node: str, allow: Sequence[str]) -> None:
        self._node, self._allow = node, allow
        self._kept: dict[tuple[Kind, str], Finding] = {}

    def add(self, kind: Kind, title: str, text: str) -> bool:
        """Return False if the finding is allowed."""
        if is_allowed(text, self._allow):
            return False
        key = kind, title if kind is Kind.FAULT else signature(title)
        if key not in self._kept and sum(
                each is kind for each, _ in self._kept) >= MAX_KEPT:
            title = text = f'others, after the first {MAX_KEPT}'
            key = kind, title
        old = self._kept.get(key)
        self._kept[key] = (
            dataclasses.replace(old, count=old.count + 1) if old else
            Finding(kind=kind, title=title, text=text, node=self._node))
        return True

    def list(self,
             annotate: Callable[[Sequence[str]], list[str]]) -> list[Finding]:
        """annotate() adds source lines to the kernel's stacks."""
        return [dataclasses.replace(
            each, text='\n'.join(annotate(each.text.split('\n'))))
                if each.kind is Kind.WARNING else each
                for each in self._kept.values()]


def summary(findings: Sequence[Finding],
            in_full: Iterable[Kind] = tuple(Kind)) -> str:
    """A line of counts, each title, and some texts of the kinds `in_full`."""
    counts: collections.Counter[Kind] = collections.Counter()
    rows, shown, in_full = [], 0, set(in_full) - {Kind.FAULT}
    for finding in findings:
        counts[finding.kind] += finding.count
        rows.append(
            '  ' + (f'{finding.node}: ' if finding.node else '')
            + f'{finding.kind}: {finding.title}'
            + (f' ({finding.count} times)' if finding.count > 1 else ''))
        if finding.kind in in_full and shown < _SHOWN_IN_FULL:
            shown += 1
            rows += [f'    {line}' for line
                     in without_dumps(finding.text.split('\n')[1:])]
    return printable('\n'.join([
        'the run had ' + ', '.join(kind.counted(counts[kind]) for kind in Kind
                                   if counts[kind]) + ':', *rows]))


def strict_error(findings: Sequence[Finding]) -> Error:
    error = Error(Status.STRICT, summary(findings))
    # A fault that never fired says nothing against the kernel.
    error.untested = all(each.kind is Kind.FAULT for each in findings)
    return error


class Run(Protocol):
    """A Machine or a Cluster."""

    def findings(self) -> list[Finding]: ...

    @property
    def output_failures(self) -> list[str]: ...

    @property
    def late_failure(self) -> Error | None: ...


def verify(config: Config, run: Run) -> None:
    if config.strict and run.late_failure:
        raise run.late_failure
    if config.strict and (findings := run.findings()):
        raise strict_error(findings)
    if failures := run.output_failures:
        raise Error(Status.OUTPUT, '\n'.join(failures))
