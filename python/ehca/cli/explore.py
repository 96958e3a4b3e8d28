# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run explore."""

import argparse
import contextlib
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .. import host
from ..errors import Status
from ..explore import known, page, subject
from ..explore.corpus import Attempt, Corpus, Entry, Finding, Record
from ..explore.report import Report, coverage_over_time
from ..explore.search import Options, Search
from ..findings import printable
from ..hardware import CARDS, EHCA
from ..linux.module import canonical
from . import options, reports
from .coverage import Measurement
from .parser import Parser
from .progress import StatusLine
from .terminal import say, waiting

_DESCRIPTION = """\
Search for the driver's bugs: try faults, events, parameters and workloads, and
go on from those that reach new code.  Each finding comes with a command that
shows it.  Exit with 1 if there is one that the manual does not know."""
DEFAULT_CORPUS = Path('ehca-corpus')
_PAGE = 'report.html'
# Away from a terminal, the progress gets a line this often.
_LINE_SECONDS = 60


def _minutes(text: str) -> float:
    try:
        return options.seconds(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a number of minutes') from None


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the arguments, and the options that a reproducer must repeat."""
    parser = Parser('explore', '{--kernel FILE | --card ipath} [OPTION...] '
                    '[-- QEMU-OPTION...]', description=_DESCRIPTION)
    add = parser.add_argument_group('the search').add_argument
    add('-m', '--minutes', metavar='N', type=_minutes,
        help='stop after this long (default: 10, or with --trials never)')
    add('--trials', metavar='N', type=options.count,
        help='stop after about this many trials')
    add('-e', '--exec', metavar='CMD', action='append', default=[],
        help='a workload, in place of the built-in ones; repeat for more')
    add('--lie', action='store_true',
        help='also try what no working device would do')
    add('--corpus', metavar='DIR', type=Path, default=DEFAULT_CORPUS,
        help='keep the search in this folder, or go on with the one there '
             '(default: %(default)s)')
    add('--kernel-build', metavar='DIR', type=Path,
        help="the kernel's build tree, for the workloads that need the test "
             "module (default: the kernel's own 'build')")
    reports.add_options(add)
    add_html(add)

    add = parser.add_argument_group('each guest').add_argument
    shared = [add('--card', choices=CARDS, default=EHCA.name,
                  help='the adapter, whose driver is searched (default: '
                       '%(default)s)'),
              add('-k', '--kernel', metavar='FILE',
                  help='the kernel, which has the driver as a module'),
              *options.add_kernel(add), options.add_adapter(add),
              *options.add_platform(add), *options.add_timing(add),
              options.add_allow(add)]
    parser.set_defaults(cpus=1)
    args = parser.parse(argv)
    if args.kernel is None and args.card == EHCA.name:
        parser.error('a search needs --kernel, or --card ipath')
    if args.minutes is None and not args.trials:
        args.minutes = 10
    return args, reports.given(args, shared)


def add_html(add: options.Add) -> None:
    add('--html', metavar='FILE', help='write the page of a search here too, '
        f'besides as {_PAGE} in its corpus')


def publish(corpus: Corpus, args: argparse.Namespace,
            allow: Sequence[str] = ()) -> int:
    """Write the reports, and return the exit status."""
    report = Report(corpus, allow)
    text = page.html(report)
    if not reports.publish(report, args, [(corpus.folder / _PAGE, text),
                                          (args.html, text)]):
        return Status.OUTPUT
    return int(report.has_new)


class _Progress:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self.line = corpus, StatusLine()
        self._start = self._last_line = time.monotonic()
        self._reached = coverage_over_time(corpus)[-1][1]
        self._announced = set(corpus.findings)
        self.trials = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def note(self, text: str) -> None:
        self.line.clear()
        say(printable(text))

    def add(self, record: Record) -> None:
        corpus, what = self._corpus, self._corpus.subject
        self.trials += isinstance(record, Attempt)
        if isinstance(record, Entry) and what.driver in record.code:
            self._reached = coverage_over_time(corpus)[-1][1]
        if (isinstance(record, Finding) and record.repeats
                and record.key not in self._announced):
            self._announced.add(record.key)
            name = known.name_of(record)
            self.note(f'found {record.key}'
                      + (f' (known: {name})' if name else ''))
        is_due = time.monotonic() - self._last_line > _LINE_SECONDS
        if is_due:
            self._last_line = time.monotonic()
        minutes, seconds = divmod(int(self.seconds), 60)
        self.line.show(
            f'{minutes}:{seconds:02}  {self.trials} trials '
            f'({self.trials / self.seconds:.1f}/s), {len(corpus.entries)} '
            f'kept, {self._reached} of {what.size} {what.unit}, findings: '
            f'{len(self._announced)}', is_due)


def main(argv: list[str]) -> int:
    args, guest_options = _parse(argv)
    config = options.config(args)
    reports.check(config, args)
    measurement = Measurement(config, args)
    launch, notes = subject.launch_for(config)
    covered = [canonical(name.removesuffix('.ko')) for name in args.cover]
    with contextlib.ExitStack() as stack:
        with waiting('the workloads'):
            pages = stack.enter_context(contextlib.closing(
                subject.pages_of(launch, covered)))
            first = [subject.of_command(launch, each) for each in args.exec]
            corpus = stack.enter_context(contextlib.closing(Corpus(
                args.corpus, subject.subject_of(launch, pages))))
            if not first:
                first, more = subject.built_in(launch.config,
                                               args.kernel_build, args.corpus)
                notes += more
        for note in notes:
            say(printable(note))
        say(printable(
            f"{'going on with' if corpus.surveys else 'starting'} the search "
            f'in {args.corpus}, {args.jobs} at a time'))
        progress = _Progress(corpus)
        search = Search(launch, pages, corpus, Options(
            first=first, lies=args.lie, shard=args.shard, jobs=args.jobs,
            before=[sys.argv[0], *guest_options],
            after=['--', *args.qemu_args] if args.qemu_args else []),
            progress.add, progress.note)
        # A search that a signal or an error ends still reports what it has.
        try:
            search.run(lambda: (
                args.minutes is not None
                and progress.seconds >= 60 * args.minutes
                or bool(args.trials) and progress.trials >= args.trials))
        finally:
            with host.signals_deferred():
                progress.line.close()
                subject.add_coverage(corpus, pages,
                                     covered or [corpus.subject.driver],
                                     measurement.coverage)
                written = measurement.write()
                status = publish(corpus, args, args.allow)
    return status if written else Status.OUTPUT
