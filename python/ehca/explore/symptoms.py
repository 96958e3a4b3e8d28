# SPDX-License-Identifier: GPL-2.0-or-later
"""What has gone wrong in a trial, and which function is to blame for it."""

import dataclasses
import enum
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..debug import memory
from ..findings import is_allowed, without_dumps
from ..linux import console
from ..selftest import module as test_module
from ..trials import sites
from ..trials.sites import Stack
from ..trials.workload import Ending, Trial
from .inputs import Input

# A frame as Linux prints it, unless Linux doubts it
_FRAME = re.compile(r'(?<!\? )(?<![\w.$])\.?([\w$][\w.$]*\+0x[0-9a-f]+)/0x'
                    r'[0-9a-f]+( \[\w+\])?(?![0-9a-f]| \[| \(unreliable)')
# The frames of the report itself
_REPORTING = re.compile(r'_*(dump_stack|show_stack|warn|report_bug|panic|'
                        r'print_trailer|object_err|slab_err|die)')
_HEADING_LINES = 4
_OF_A_HANG = re.compile(r'INFO: (task|rcu)|BUG: soft lockup')
# These are the user's mistakes, or follow from an event whatever the driver
# does.
_EXCUSED = ('^illegal-transition: ', '^bad-key: ', '^bad-wqe: ',
            '^not-rearmed: ', '^not-ready: H_DEFINE_AQP',
            '^not-ready: H_DETACH_MCQP', '^ring-overrun: .* entries of CQ')
_LEAK_RULES = ('leak', 'in-use')
# After these faults, the driver cannot free all that it has.
_REFUSED_FREE = re.compile(r'hcall=H_(FREE_RESOURCE|DISABLE_AND_GETC|'
                           r'DETACH_MCQP),|adapter=fail')
# The kernel rightly warns of what is left in these functions.
_FREEING = re.compile(r'ib_(dealloc|destroy|free|dereg)_')


class Kind(enum.StrEnum):
    """The values are those of docs/explore.rst, the worst first."""

    CRASH = 'emulator'
    OOPS = 'oops'
    HANG = 'hang'
    WARNING = 'warning'
    UNLOAD = 'unload'
    RULE = 'rule'
    MEMORY_LEAK = 'memory-leak'
    LEAK = 'leak'


class Symptom(NamedTuple):
    """`frame` is the one that is blamed, and `allow` is for --allow."""

    kind: Kind
    title: str
    frame: str
    report: Sequence[str] = ()
    allow: str = ''

    @property
    def function(self) -> str:
        return sites.function(self.frame)

    @property
    def text(self) -> str:
        return '\n'.join([self.title, *self.report])

    @property
    def key(self) -> str:
        """Symptoms with one key are taken to have one cause."""
        return f'{self.kind} in {self.function}' if self.frame else self.kind


def _in_module(stack: Sequence[str]) -> str:
    """The innermost frame in a module, or else the innermost of all."""
    return next(filter(sites.module, stack), next(iter(stack), ''))


def _caller(stack: Sequence[str]) -> str:
    return _in_module(list(itertools.dropwhile(sites.is_wrapper, stack)))


def _owner(allocated: Stack, tried: Input) -> str:
    """The innermost call that has both allocated and met a fault.

    Its error path should have freed.  Without one, the allocation is blamed.
    """
    for fault in reversed(tried.faults):
        for (here, frame), (there, other) in itertools.product(
                enumerate(allocated), enumerate(fault.stack)):
            rest = list(zip(allocated[here + 1:], fault.stack[there + 1:]))
            if (sites.module(frame) and rest
                    and sites.function(frame) == sites.function(other)
                    and sites.module(frame) == sites.module(other)
                    and all(one == two for one, two in rest)):
                return frame
    return _caller(allocated)


def _kernel(trial: Trial) -> Iterator[Symptom]:
    hangs = trial.ending in (Ending.SLEEPS, Ending.SPINS)
    has_oops = False
    reports = console.reports(trial.console)
    for report, following in itertools.zip_longest(reports, reports[1:]):
        # Such as "list_del corruption", which a BUG with the stack follows
        if following and not report.has_stack and (
                following.position - report.position < _HEADING_LINES):
            following.lines.insert(1, report.title)
            continue
        if has_oops or hangs and _OF_A_HANG.match(report.title):
            continue
        has_oops = report.is_oops
        frame = _in_module([
            place + module for line in report.own_lines
            for place, module in _FRAME.findall(line)
            if module or not _REPORTING.match(place)])
        yield Symptom(Kind.OOPS if has_oops else Kind.WARNING, report.title,
                      frame, without_dumps(report.own_lines[1:]),
                      re.escape(sites.function(frame) + '+' if frame
                                else report.title))
    if trial.ending in (Ending.PANIC, Ending.SHUTDOWN) and not has_oops:
        stack = sites.split(trial.linux['cpus'][0])
        lines = trial.console.splitlines()
        yield Symptom(Kind.OOPS, next(
            (line for line in lines if 'Kernel panic' in line),
            'the guest has rebooted or powered off'),
            next(filter(sites.module, stack), ''), [*lines[-20:], *stack])


def _stuck(trial: Trial, driver: str, tried: Input) -> Iterator[Symptom]:
    if trial.ending in (Ending.SLEEPS, Ending.SPINS):
        stack = trial.stuck_at
        yield Symptom(Kind.HANG, 'a CPU spins for ever'
                      if trial.ending is Ending.SPINS
                      else 'a task sleeps for ever', _caller(stack), stack)
    elif trial.ending is Ending.FINISHED and driver in trial.linux['modules']:
        stack = next((fault.stack for fault in reversed(tried.faults)), ())
        yield Symptom(Kind.UNLOAD, f'{driver} cannot be unloaded',
                      _caller(stack), trial.stuck_at)


def _rules(trial: Trial, tried: Input, of_leaks: bool) -> Iterator[Symptom]:
    for event in trial.rules:
        title = f"{event['rule']}: {event['message']}"
        if (event['rule'] in _LEAK_RULES) != of_leaks or is_allowed(
                title, _EXCUSED):
            continue
        report = [row for label, member in [
            ('at', 'stack'), ('allocated at', 'allocated'),
            ('freed at', 'freed')] if event[member]
            for row in [label, *(f'  {frame}' for frame in event[member])]]
        frame = (_owner(event['allocated'], tried)
                 if of_leaks and event['allocated']
                 else _caller(event['stack'] or event['allocated']))
        yield Symptom(Kind.LEAK if of_leaks else Kind.RULE, title, frame,
                      report, f"(?s)^{event['rule']}: .*"
                      + re.escape(sites.function(frame)))


def _memory_leaks(trial: Trial, tried: Input) -> Iterator[Symptom]:
    for leak in trial.linux['leaks']:
        heading, *stack = memory.describe(leak)
        yield Symptom(Kind.MEMORY_LEAK, heading.removesuffix(':'),
                      _owner(tuple(stack), tried), stack,
                      re.escape(heading.partition(' ')[2]))


def _is_same(usual: Symptom, symptom: Symptom) -> bool:
    if usual.kind is not symptom.kind:
        return False
    # A fault can shift the blame for a leak, but not its allocation.
    if usual.kind is Kind.MEMORY_LEAK:
        return usual.allow == symptom.allow
    # An interrupt can make Linux doubt the frame that is to blame.
    return usual.key == symptom.key or (
        usual.kind is Kind.WARNING and is_allowed(symptom.text, [usual.allow])
        and console.signature(usual.title) == console.signature(symptom.title))


@dataclasses.dataclass(frozen=True)
class Judge:
    """`usual` has the symptoms of the scenario's run with no fault."""

    driver: str
    allow: Sequence[str] = ()
    usual: Sequence[Symptom] = ()

    def _all(self, trial: Trial, tried: Input) -> Iterator[Symptom]:
        if trial.crash:
            lines = trial.crash.splitlines()
            yield Symptom(Kind.CRASH, lines[-1], '', lines)
            return
        refused = any(map(_REFUSED_FREE.match, tried.specs))
        yield from (each for each in _kernel(trial) if not (
            (refused or tried.scenario.module)
            and each.title.startswith('WARNING')
            and _FREEING.match(each.function)))
        yield from _stuck(trial, self.driver, tried)
        # A driver that is lied to cannot keep the adapter's rules.
        if tried.lies:
            return
        if not refused:
            yield from _rules(trial, tried, of_leaks=False)
        # A test of the module that fails may abandon its objects.
        if (refused or tried.scenario.module
                or trial.ending is not Ending.FINISHED or trial.status):
            return
        yield from _memory_leaks(trial, tried)
        yield from _rules(trial, tried, of_leaks=True)
        if trial.resources:
            stack = next((fault.stack for fault in reversed(tried.faults)), ())
            yield Symptom(Kind.LEAK, f'left: {trial.resources}',
                          _caller(stack))

    def _is_usual(self, symptom: Symptom) -> bool:
        return any(_is_same(each, symptom) for each in self.usual)

    def symptoms(self, trial: Trial, tried: Input) -> Iterator[Symptom]:
        """Likely causes come before their effects."""
        return (symptom for symptom in self._all(trial, tried)
                if not (self._is_usual(symptom)
                        or is_allowed(symptom.text, self.allow)
                        or sites.module(symptom.frame) == test_module.NAME))

    def excused(self, trial: Trial, finding: Symptom) -> list[str]:
        """Patterns for --allow, of what a trial has besides its finding."""
        rules = '\n'.join(f"{event['rule']}: {event['message']}"
                          for event in trial.rules)
        patterns = [*(each.allow for each in self.usual if each.allow),
                    *(each for each in _EXCUSED if is_allowed(rules, [each]))]
        return [each for each in dict.fromkeys(patterns)
                if not is_allowed(finding.text, [each])]
