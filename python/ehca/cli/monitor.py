# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run monitor."""

import argparse

from ..qemu import qmp
from .parser import Parser
from .terminal import show


def main(argv: list[str]) -> int:
    parser = Parser(
        'monitor', 'SOCKET COMMAND...',
        description="Run one command in a running machine's human monitor, "
        'and print its output.')
    parser.add_argument('socket', metavar='SOCKET',
                        help="the socket of the machine's --qmp")
    parser.add_argument('command', metavar='COMMAND...',
                        nargs=argparse.REMAINDER,
                        help="such as info ehca qps or 'x/8i $pc'; help lists "
                             'them')
    args = parser.parse(argv)
    if not args.command:
        parser.error('name a command, such as info ehca')
    line = ' '.join(args.command)
    show(qmp.monitor_result(line, qmp.call(
        args.socket, 'human-monitor-command', {'command-line': line})))
    return 0
