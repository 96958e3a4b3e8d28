# SPDX-License-Identifier: GPL-2.0-or-later
"""Find a kernel's warnings, oopses and panic on its console.

A driver's own error messages are none of these, as they are the correct
response to a fault.
"""

import collections
import dataclasses
import re
from collections.abc import Callable

# RHEL 5 leaves the level in a line that follows an unfinished one.
_PANIC = re.compile(r'(?:^ *|\d\] |<\d>)Kernel panic - not syncing: (.*)')
_OOPS = (r'Unable to handle kernel|kernel BUG |Oops: |Bad kernel stack '
         r'pointer|Unrecoverable .{0,40}exception|BUG: kernel NULL|'
         r'BUG: unable to handle|general protection fault[,:]|'
         r'invalid opcode: |divide error: ')
_WARNING = (
    r'WARNING: (?:at|CPU)|BUG(?::| [\w:-]+(?: \(.*\))?:)|Badness |Bad page |'
    r'INFO: (?:task|rcu|possible|inconsistent|suspicious|trying to register|'
    r'\w+-safe)|slab error|Slab corruption|SLUB \S+: kmem_cache_destroy|'
    r'kmem_cache_destroy[: ]|Trying to (?:v?free|vunmap)|'
    r'list_(?:add|del) (?:corruption|double add)|irq \d+: nobody cared|'
    r'Debug: sleeping function|Watchdog detected hard LOCKUP|UBSAN: ')
_HEADING = re.compile(rf'(?<![\w.+-])(?:({_OOPS})|{_WARNING}).*')
# A frame of ppc64, of x86 before Linux 4.10, and of x86 since
_FRAME = re.compile(
    r'\[[0-9A-Fa-f]{16}\] \[[0-9A-Fa-f]{16}\] |'
    r'(?:^|\] )(?: \[<[0-9a-f]{16}>\])? (?:\? )?'
    r'(?:[\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+|0xffffffff[0-9a-f]{8}$)')
# Besides frames, a report goes on with these lines after its first frame.
_AFTER_FRAME = re.compile(
    r'Call Trace:|--- (?:Exception|interrupt): |LR = |Instruction dump:|'
    r'(?:<?[0-9a-fA-FX]{8}>? ){3}|---\[ end trace|'
    r'</?(?:TASK|IRQ|NMI)>|\b(?:R[A-Z0-9]{2}|CR2|Code): |Modules linked in:')
_END = '---[ end trace'
# If a kernel without CONFIG_BLOCK finds no /init, it runs /bin/sh, which
# prints this.
_SHELL_AS_INIT = "sh: can't access tty"

_LINES_BEFORE, _MAX_LINES = 12, 120


@dataclasses.dataclass
class Report:
    """A warning, an oops or a panic, with the lines that led to it."""

    title: str
    before: list[str]
    lines: list[str]
    # How many lines the console had before this report
    position: int
    is_oops: bool = False
    has_stack: bool = False

    @property
    def own_lines(self) -> list[str]:
        """Without a stack, nothing tells a report's end from other lines."""
        return self.lines if self.has_stack else self.lines[:1]


class Scanner:
    """Takes the console line by line, and calls on_report() after each.

    on_report() returns whether the report counts as a sign of trouble.
    """

    def __init__(self, on_report: Callable[[Report], bool]) -> None:
        self._on_report = on_report
        self._open: Report | None = None
        self.recent: collections.deque[str] = collections.deque(
            maxlen=_LINES_BEFORE)
        self.count = 0
        self.shell_is_init = False
        # Of this boot: the first sign of trouble, the last oops, the panic
        self._first: Report | None = None
        self._oops: Report | None = None
        self.panic: Report | None = None

    def new_boot(self) -> None:
        self.flush()
        self._first = self._oops = self.panic = None
        self.shell_is_init = False

    def _start(self, title: str, is_oops: bool = False) -> Report:
        self.flush()
        self._open = Report(title.strip(), list(self.recent), [], self.count,
                            is_oops)
        return self._open

    def feed(self, line: str) -> None:
        report = self._open
        if not self.panic and (panic := _PANIC.search(line)):
            self.panic = self._start(panic[1])
        elif heading := _HEADING.search(line):
            # "Oops" follows the line that has the cause.
            if not (report and report.is_oops and heading[1]
                    and not report.has_stack):
                self._start(heading[0], bool(heading[1]))
        elif report and report.has_stack and not (
                _FRAME.search(line) or _AFTER_FRAME.search(line)):
            self.flush()
        if report := self._open:
            report.lines.append(line)
            report.has_stack |= bool(_FRAME.search(line))
            if _END in line or len(report.lines) == _MAX_LINES:
                self.flush()
        self.shell_is_init |= _SHELL_AS_INIT in line
        self.recent.append(line)
        self.count += 1

    def flush(self) -> None:
        """End the report that is being read."""
        report, self._open = self._open, None
        if report and report is not self.panic:
            if self._on_report(report) and not self.panic:
                self._first = self._first or report
            if report.is_oops and not self.panic:
                self._oops = report

    @property
    def open_report(self) -> Report | None:
        return self._open

    @property
    def has_oops(self) -> bool:
        return self._oops is not None

    @property
    def first_sign(self) -> str | None:
        return self._first.title if self._first else None

    def crash(self) -> list[str]:
        """What led to the first sign of trouble, that, the oops, the panic."""
        self.flush()
        shown: dict[int, str] = {}
        for report in filter(None, [self._first, self._oops, self.panic]):
            before = report.before[-3:] if shown else report.before
            shown.update(enumerate([*before, *report.lines],
                                   report.position - len(before)))
        rows, expected = [], min(shown, default=0)
        for number, line in sorted(shown.items()):
            if number != expected:
                rows.append(f'[{number - expected} lines left out]')
            rows.append(line)
            expected = number + 1
        return rows or list(self.recent)


def signature(title: str) -> str:
    """A title without addresses, CPUs and PIDs, but with its line number."""
    return re.sub(r'(?<!\.[chS]:)\b(?:0x)?[a-f]*\d[\da-f]*\b', '', title)


def reports(console: str) -> list[Report]:
    """The warnings and oopses in a whole console."""
    found: list[Report] = []

    def keep(report: Report) -> bool:
        found.append(report)
        return True

    scanner = Scanner(keep)
    for line in console.splitlines():
        scanner.feed(line)
    scanner.flush()
    return found
