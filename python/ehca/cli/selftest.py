# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run selftest."""

import argparse
import difflib
import fnmatch
import sys
import time
from pathlib import Path

from .. import host
from ..errors import Error, Status
from ..findings import printable
from ..hardware import CARDS, EHCA
from ..selftest.case import Case
from ..selftest.report import Report, counted, tally
from ..selftest.runner import Outcome, SelfTest
from ..selftest.subject import Subject
from ..selftest.suites import SUITES
from ..shards import Part
from . import options, reports
from .coverage import Measurement
from .parser import Parser
from .progress import Progress
from .terminal import say, show, waiting

_DESCRIPTION = """\
Exercise the whole driver: run each case in guests of its own, and report the
outcomes and the driver's coverage.  Exit with 1 if a case fails in a way that
no known defect explains."""


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the arguments, and the options that a reproducer must repeat."""
    parser = Parser('selftest', '{--kernel FILE | --card ipath} [OPTION...] '
                    '[CASE...] [-- QEMU-OPTION...]', description=_DESCRIPTION)
    add = parser.add_argument_group('the self-test').add_argument
    add('cases', metavar='CASE', nargs='*',
        help="a case, a group or a pattern such as 'ipoib/*-mode' (default: "
             'all)')
    add('--skip', metavar='CASE', action='append', default=[],
        help='leave out these cases; repeat for more')
    add('--list', action='store_true', help='print the cases, and run none')
    reports.add_options(add)
    add('--out', metavar='DIR', type=Path,
        help="write each case's consoles and logs under this folder")

    add = parser.add_argument_group('each guest').add_argument
    shared = [add('--card', choices=CARDS, default=EHCA.name,
                  help='the adapter, whose driver is tested (default: '
                       "%(default)s); ipath boots Debian's amd64 kernel, "
                       'unless --kernel has a driver for it'),
              add('-k', '--kernel', metavar='FILE',
                  help='the kernel, which has the driver as a module'),
              add('--kernel-build', metavar='DIR', type=Path,
                  help="the kernel's build tree, for the cases that need the "
                       "test module (default: the kernel's own 'build')"),
              *options.add_kernel(add), *options.add_platform(add),
              options.add_allow(add)]
    args = parser.parse(argv, intermixed=True)
    if args.kernel is None and args.card == EHCA.name and not args.list:
        parser.error('the self-test needs --kernel, or --card ipath')
    return args, reports.given(args, shared)


def _matching(cases: list[Case], pattern: str) -> set[str]:
    names = [case.name for case in cases]
    found = {name for name in names for each in (pattern, f'{pattern}/*')
             if fnmatch.fnmatchcase(name, each)}
    if not found:
        close = difflib.get_close_matches(pattern, names, 1)
        raise Error(Status.USAGE, f'no case matches {pattern!r}; ' + (
            f'did you mean {close[0]!r}?' if close else '--list names them'))
    return found


def _choose(args: argparse.Namespace) -> list[Case]:
    cases = SUITES[CARDS[args.card]].cases()
    names = {name for pattern in args.cases or ['*']
             for name in _matching(cases, pattern)}
    names -= {name for pattern in args.skip
              for name in _matching(cases, pattern)}
    if not names:
        raise Error(Status.USAGE, '--skip leaves no case')
    # Dealt out by their length, the shards take about as long as each other.
    own = args.shard.take(sorted(
        (case for case in cases if case.name in names),
        key=lambda case: -case.seconds))
    return [case for case in cases if case in own]


def _run(subject: Subject, cases: list[Case], args: argparse.Namespace,
         guest_options: list[str], measurement: Measurement) -> int:
    start = time.monotonic()
    for note in *subject.notes, *subject.launch.notes():
        say(printable(note))
    selftest = SelfTest(subject, args.out)
    with waiting('the first boot'):
        selftest.check_boot()
    say(f'running {counted(len(cases))} on Linux {subject.kernel.release}, '
        f'{args.jobs} at a time')
    progress = Progress(len(cases), tally)

    def publish() -> bool:
        return reports.publish(Report(
            results=sorted(progress.done,
                           key=lambda result: cases.index(result.case)),
            seconds=time.monotonic() - start, kernel=subject.kernel.release,
            before=[sys.argv[0], 'selftest', *guest_options],
            after=['--', *args.qemu_args] if args.qemu_args else [],
            untried=len(cases) - len(progress.done),
            coverage=measurement.coverage.totals(),
            part=Part(args.shard, subject.launch.digest(args.cases, args.skip))
        ), args)

    # A self-test that a signal or an error ends still reports what it has.
    try:
        selftest.run(cases, args.jobs, progress.add)
    finally:
        with host.signals_deferred():
            progress.close()
            written = measurement.write()
            written &= bool(cases) and not progress.done or publish()
    if not written:
        return Status.OUTPUT
    return int(any(each.outcome == Outcome.FAILED for each in progress.done))


def main(argv: list[str]) -> int:
    args, guest_options = _parse(argv)
    cases = _choose(args)
    if args.list:
        width = max((len(case.name) for case in cases), default=0)
        show(''.join(f'{case.name:{width}}  {case.summary}\n'
                     for case in cases))
        return 0
    config = options.kernel_config(args)
    reports.check(config, args)
    measurement = Measurement(config, args, always=True)
    with host.private_folder() as folder:
        return _run(Subject(measurement.config, folder, args.kernel_build),
                    cases, args, guest_options, measurement)
