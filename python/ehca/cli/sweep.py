# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run sweep."""

import argparse
import contextlib
import re
import shlex
import sys
import time

from .. import host, nodes
from ..config import Config
from ..errors import Error, Status
from ..fabric import network
from ..findings import printable
from ..hardware import CARDS, EHCA
from ..launch import LinuxLaunch
from ..linux.agent import (LOAD_MODULES, START_IPOIB, WAIT_BRIEFLY,
                           WAIT_FOR_PORTS)
from ..shards import Part
from ..sweep.outcome import Outcome
from ..sweep.report import Report, tally
from ..sweep.runner import Sweep, Target
from ..sweep.runs import Forked, Plan
from ..validation import has_netdev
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
    add('--allocations', action='store_true',
        help="also fail each of the modules' allocations, and look for leaks "
             'of memory')
    add('--no-snapshots', action='store_true',
        help='boot a guest for each trial')
    add('-t', '--timeout', metavar='SECONDS', type=options.seconds,
        help='count a run as a hang after this long (default: a multiple of '
             'the run with no fault)')
    reports.add_options(add)

    add = parser.add_argument_group('other nodes').add_argument
    subnet = [add('-N', '--nodes', metavar='N', type=options.count,
                  help='run N machines, with the faults and --exec on node 1'),
              add('--ipoib', choices=network.MODES,
                  help='the mode of ib0 (default: datagram)')]
    add('--before', metavar=('NODE', 'CMD'), nargs=2, action='append',
        default=[], help="run CMD on another NODE, or on 'all' others, before "
                         'node 1 loads its modules')
    add('--beside', metavar=('NODE', 'CMD'), nargs=2, action='append',
        default=[], help='the same, but leave CMD running')

    add = parser.add_argument_group('each guest').add_argument
    shared = [add('-k', '--kernel', metavar='FILE',
                  help='the kernel, which has the driver as a module'),
              *options.add_kernel(add), *options.add_machine(add),
              *options.add_timing(add), options.add_allow(add),
              add('--card', choices=CARDS, default=Config.card,
                  help='the adapter (default: %(default)s); ipath needs '
                       '--allocations')]
    args = parser.parse(argv)
    if args.kernel is None and args.card == Config.card:
        parser.error('the following arguments are required: -k/--kernel')
    if args.list and args.coverage:
        parser.error('--coverage does not go with --list')
    if args.card != EHCA.name and not args.allocations:
        parser.error("a sweep fails the eHCA's hcalls, and the InfiniPath has "
                     'none; add --allocations, or use explore')
    return args, reports.given(args, [*shared, *subnet])


def _plan(args: argparse.Namespace, config: Config, driver: str) -> Plan:
    ipoib = args.ipoib or args.nodes and network.DEFAULT_MODE
    snapshots = not (args.no_snapshots or ipoib or config.cpus > 1
                     or has_netdev(config))
    load = ' && '.join([LOAD_MODULES,
                        WAIT_BRIEFLY if snapshots else WAIT_FOR_PORTS,
                        *[START_IPOIB] * bool(ipoib)])
    peers = range(2, (args.nodes or 1) + 1)
    return Plan(
        steps=[load, *([f'sh -c {shlex.quote(args.exec)}']
                       if args.exec else [])],
        unload='unload-modules' if args.allocations else f'rmmod {driver}',
        nodes=args.nodes or 1, ipoib=ipoib, allocations=args.allocations,
        snapshots=snapshots,
        before=[
            *((node, load) for node in peers),
            *options.assign('--before', args.before, peers),
            # A server that fails because of the fault must not end the trial.
            *((node, f'sh -c {shlex.quote(command)} >/dev/null 2>&1 &')
              for node, command in options.assign('--beside', args.beside,
                                                  peers))])


def _choose(targets: list[Target],
            patterns: list[re.Pattern[str]] | None) -> list[Target]:
    for pattern in patterns or []:
        if not any(pattern.search(target.name) for target in targets):
            raise Error(Status.USAGE, f'--only {pattern.pattern!r} matches no '
                        'site and no event; --list names them')
    return [target for target in targets if not patterns
            or any(pattern.search(target.name) for pattern in patterns)]


def _run(sweep: Sweep, part: Part, args: argparse.Namespace,
         measurement: Measurement) -> int:
    start = time.monotonic()
    with waiting('the run with no fault'):
        targets = [each for each in _choose(sweep.find_targets(), args.only)
                   if args.shard.has(each.name)]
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
        f'{args.jobs} at a time, '
        + ('from snapshots' if isinstance(sweep.runs, Forked) else
           f'each from a boot; the timeout is {sweep.runs.timeout:g} s'))
    progress = Progress(len(targets), tally)

    # A sweep that a signal or an error ends still reports what it has found.
    try:
        sweep.run(targets, args.jobs, progress.add)
    finally:
        with host.signals_deferred():
            progress.close()
            trials = sorted(progress.done,
                            key=lambda trial: targets.index(trial.target))
            report = Report(trials, time.monotonic() - start,
                            len(targets) - len(trials), part)
            written = (bool(targets) and not trials
                       or reports.publish(report, args))
            written &= measurement.finish()
    return int(report.has_failed) if written else Status.OUTPUT


def main(argv: list[str]) -> int:
    args, guest_options = _parse(argv)
    config = options.config(args)
    reports.check(config, args)
    measurement = Measurement(config, args)
    (config, notes), = nodes.assign(measurement.config, 1)
    launch = LinuxLaunch(config)
    driver = launch.selection.driver
    if driver not in launch.selection.modules:
        raise Error(Status.USAGE, f'a sweep needs {driver} as a module, to '
                    'load and unload it')
    for note in *notes, *launch.notes():
        say(printable(note))
    plan = _plan(args, config, driver)
    part = Part(args.shard, launch.digest(plan, args.status, args.only))
    with contextlib.closing(Sweep(
            launch, plan, status=args.status,
            timeout=args.timeout, before=[sys.argv[0], *guest_options],
            after=['--', *args.qemu_args] if args.qemu_args else [])) as sweep:
        return _run(sweep, part, args, measurement)
