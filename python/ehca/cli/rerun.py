# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run rerun."""

import argparse
import contextlib
import functools

from ..config import Config
from ..journal import Journal
from ..rerun import Rerun
from . import coverage, gdb, options, terminal, verdict
from .parser import Parser
from .terminal import STDERR, STDOUT, Echo


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(
        'rerun', 'DIR [OPTION...] [-- QEMU-OPTION...]',
        description='Run one machine again, instruction for instruction, '
        'from what --journal wrote.')
    add = parser.add_argument
    add('journal', metavar='DIR',
        help='the folder of --journal, for node 1; DIR/node2 for node 2')
    add('--capture', metavar='FILE',
        help="write the adapter's packets to a pcap file")
    options.add_results(add)
    coverage.add_options(add)
    options.add_check(add, default='as recorded')
    add('--gdb', action='store_true',
        help='debug the machine in gdb-multiarch, with symbols')
    add('--qmp', metavar='SOCKET', help='serve QMP on this unix socket')
    add('--any-build', action='store_true',
        help='accept a journal from another build of QEMU')
    add('--hang-timeout', metavar='SECONDS', type=options.seconds,
        default=Config.hang_timeout,
        help='give up if no instruction runs for this long '
             '(default: %(default)s; 0: never)')
    add('-v', '--verbose', action='store_true',
        help="show Linux's console, on standard error")
    return parser.parse(argv)


def main(argv: list[str]) -> int:
    args = _parse(argv)
    journal = Journal(args.journal, args.any_build)
    config = journal.config(
        capture=args.capture, qmp_socket=args.qmp, qemu_args=args.qemu_args,
        hang_timeout=args.hang_timeout, out=args.out, timeline=args.timeline,
        keep_output=options.KEPT_MIB,
        **({'check': args.check} if args.check else {}))
    stdout, stderr = (functools.partial(terminal.write, fd)
                      for fd in (STDOUT, STDERR))
    console = (Echo(stderr, on=args.verbose) if config.kernel
               else Echo(stdout))
    with contextlib.ExitStack() as stack:
        if args.gdb:
            config = stack.enter_context(
                gdb.attached(journal.launch(config), shell=False))
        measurement = coverage.Measurement(config, args)
        machine = Rerun(journal, measurement.config, on_console=console,
                        on_log=Echo(stderr))

        def play() -> int:
            machine.start()
            return machine.play(stdout, stderr)

        status = verdict.conclude(play, machine.close, machine, measurement,
                                  config.strict)
    return status
