# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run sweep."""

import argparse
import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import host, outputs
from ..errors import Error, Status
from ..findings import printable
from ..sweep.outcome import Outcome
from ..sweep.report import Report, tally
from ..sweep.runner import Sweep, Target, Trial
from . import options
from .parser import Parser
from .terminal import STDERR, say, show, waiting, write

_BAR_WIDTH = 24
_DESCRIPTION = """\
Load the driver, run a workload and unload the driver; then do so again for
each place that made an hcall, with that call failing, and for each event.
Exit with 1 if any of this ends in a leak, a warning, an oops or a hang."""


class Progress:
    """A progress bar on a terminal; elsewhere, a line for every 10%."""

    def __init__(self, total: int) -> None:
        self.trials: list[Trial] = []
        self._total, self._start = total, time.monotonic()
        self._terminal = os.isatty(STDERR)
        self._draw()

    def _draw(self) -> None:
        done = len(self.trials)
        bar = ('#' * (_BAR_WIDTH * done // self._total)).ljust(_BAR_WIDTH, '.')
        line = (f'[{bar}] {done}/{self._total}, '
                f'{time.monotonic() - self._start:.0f} s  '
                f'{tally(self.trials)}').rstrip()
        # The sweep goes on if nobody watches.
        with contextlib.suppress(OSError):
            if self._terminal:
                columns = os.get_terminal_size(STDERR).columns or 80
                write(STDERR, f'\r{line[:columns - 1]}\x1b[K'.encode())
            elif done and 10 * done % self._total < 10:
                write(STDERR, f'{line}\n'.encode())

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        self._draw()

    def close(self) -> None:
        if self._terminal:
            write(STDERR, b'\n')


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f'{text!r}: {error}') from error


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the arguments, and the options that a reproducer must repeat."""
    parser = Parser('sweep', '--kernel FILE [OPTION...] [-- QEMU-OPTION...]',
                    description=_DESCRIPTION)
    add = parser.add_argument_group('the sweep').add_argument
    add('-e', '--exec', metavar='CMD',
        help='the workload, between load and unload (default: none)')
    add('--only', metavar='REGEX', type=_pattern, action='append',
        help='try only the sites and events whose names match; repeat for '
             'more')
    add('--list', action='store_true',
        help='print the sites and events with their faults, and try none')
    add('--status', default='H_HARDWARE',
        help='what a failing hcall returns (default: %(default)s)')
    add('-j', '--jobs', metavar='N', type=options.count,
        default=len(os.sched_getaffinity(0)),
        help='how many guests run at a time (default: %(default)s)')
    add('-t', '--timeout', metavar='SECONDS', type=options.seconds,
        help='count a run as a hang after this long (default: 10 s plus 4 '
             'times the run with no fault)')
    add('--json', metavar='FILE', help='write the results as JSON')
    add('--junit', metavar='FILE', help='write the results as JUnit XML')

    add = parser.add_argument_group('each guest').add_argument
    shared = [add('-k', '--kernel', metavar='FILE', required=True,
                  help='the kernel, which has the driver as a module'),
              *options.add_kernel(add), *options.add_machine(add),
              *options.add_timing(add), options.add_allow(add)]
    args = parser.parse(argv)

    guest_options = []
    for option in shared:
        value = getattr(args, option.dest)
        if value != option.default:
            for each in value if isinstance(value, list) else [value]:
                name, text = option.option_strings[-1], str(each)
                guest_options += ([f'{name}={text}'] if text.startswith('-')
                                  else [name, text])
    return args, guest_options


def _choose(targets: list[Target],
            patterns: list[re.Pattern[str]] | None) -> list[Target]:
    for pattern in patterns or []:
        if not any(pattern.search(target.name) for target in targets):
            raise Error(Status.USAGE, f'--only {pattern.pattern!r} matches no '
                        'site and no event; --list names them')
    return [target for target in targets if not patterns
            or any(pattern.search(target.name) for pattern in patterns)]


def _publish(report: Report,
             files: Sequence[tuple[str, Callable[[Report], str]]]) -> bool:
    """Write each form of the report; return whether all were written."""
    written = True
    with host.signals_deferred():
        for path, form in files:
            try:
                outputs.replace(Path(path), form(report).encode())
            except Error as error:
                say(error)
                written = False
        show(report.table())
    return written


def main(argv: list[str]) -> int:
    args, guest_options = _parse(argv)
    config = options.config(args)
    outputs.check_config(config, {'--json': args.json, '--junit': args.junit})
    sweep = Sweep(config, args.exec, status=args.status, timeout=args.timeout)
    files = [(path, form) for path, form in (
        (args.json, Report.json), (args.junit, Report.junit)) if path]
    for path, _ in files:
        # Check that the report can be written before the sweep takes minutes,
        # but keep an older report until the new one is ready.
        existed = os.path.lexists(path)
        open(path, 'ab').close()
        if not existed:
            os.unlink(path)

    start = time.monotonic()
    with waiting('the run with no fault'):
        targets = _choose(sweep.find_targets(), args.only)
    for note in sweep.notes:
        say(printable(note))
    outcome, detail = sweep.baseline.verdict()
    if outcome != Outcome.CLEAN:
        say('the run with no fault has this too, so it is ignored: '
            + printable(detail))
    if args.list:
        show(''.join(f'{target.fault}  {target.name}\n' for target in targets))
        return 0

    sites = sum(bool(target.site) for target in targets)
    say(f'trying {sites} sites and {len(targets) - sites} events, '
        f'{args.jobs} at a time; the timeout is {sweep.timeout:g} s')
    progress = Progress(len(targets))

    def publish() -> bool:
        trials = sorted(progress.trials,
                        key=lambda trial: targets.index(trial.target))
        return _publish(Report(
            trials, time.monotonic() - start, [sys.argv[0], *guest_options],
            ['--no-load', '--leaks', '--verbose', '--timeout',
             f'{sweep.timeout:g}', '--exec', sweep.script,
             *(['--', *args.qemu_args] if args.qemu_args else [])],
            len(targets) - len(trials)), files)

    # A sweep that a signal or an error ends still reports what it has found.
    try:
        sweep.run(targets, args.jobs, progress.add)
    finally:
        with host.signals_deferred():
            progress.close()
            written = not progress.trials or publish()
    if not written:
        return Status.OUTPUT
    return int(any(trial.outcome.is_finding for trial in progress.trials))
