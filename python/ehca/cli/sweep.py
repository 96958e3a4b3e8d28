# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run sweep."""

import argparse
import re
import sys
import time

from .. import host
from ..config import Config
from ..errors import Error, Status
from ..findings import printable
from ..hardware import CARDS
from ..sweep.outcome import Outcome
from ..sweep.report import Report, tally
from ..sweep.runner import Sweep, Target
from . import options, reports
from .coverage import Measurement
from .parser import Parser
from .progress import Progress
from .terminal import say, show, waiting

_DESCRIPTION = """\
Load the driver, run a workload and unload the driver; then do so again for
each place that made an hcall, with that call failing, and for each event.
Exit with 1 if any of this ends in a leak, a warning, an oops or a hang."""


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
    add('-t', '--timeout', metavar='SECONDS', type=options.seconds,
        help='count a run as a hang after this long (default: 10 s plus 4 '
             'times the run with no fault)')
    reports.add_options(add)

    add = parser.add_argument_group('each guest').add_argument
    shared = [add('-k', '--kernel', metavar='FILE',
                  help='the kernel, which has the driver as a module'),
              *options.add_kernel(add), *options.add_machine(add),
              *options.add_timing(add), options.add_allow(add)]
    add('--card', choices=CARDS, default=Config.card, help=argparse.SUPPRESS)
    args = parser.parse(argv)
    if args.kernel is None and args.card == Config.card:
        parser.error('the following arguments are required: -k/--kernel')
    if args.list and args.coverage:
        parser.error('--coverage does not go with --list')
    return args, reports.given(args, shared)


def _choose(targets: list[Target],
            patterns: list[re.Pattern[str]] | None) -> list[Target]:
    for pattern in patterns or []:
        if not any(pattern.search(target.name) for target in targets):
            raise Error(Status.USAGE, f'--only {pattern.pattern!r} matches no '
                        'site and no event; --list names them')
    return [target for target in targets if not patterns
            or any(pattern.search(target.name) for pattern in patterns)]


def main(argv: list[str]) -> int:
    args, guest_options = _parse(argv)
    config = options.config(args)
    reports.check(config, args)
    measurement = Measurement(config, args)
    sweep = Sweep(measurement.config, args.exec, status=args.status,
                  timeout=args.timeout)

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
    progress = Progress(len(targets), tally)

    def publish() -> bool:
        trials = sorted(progress.done,
                        key=lambda trial: targets.index(trial.target))
        return reports.publish(Report(
            trials, time.monotonic() - start, [sys.argv[0], *guest_options],
            ['--no-load', '--leaks', '--verbose', '--timeout',
             f'{sweep.timeout:g}', '--exec', sweep.script,
             *(['--', *args.qemu_args] if args.qemu_args else [])],
            len(targets) - len(trials)), args)

    # A sweep that a signal or an error ends still reports what it has found.
    try:
        sweep.run(targets, args.jobs, progress.add)
    finally:
        with host.signals_deferred():
            progress.close()
            written = not progress.done or publish()
            written &= measurement.finish()
    if not written:
        return Status.OUTPUT
    return int(any(trial.outcome.is_finding for trial in progress.done))
