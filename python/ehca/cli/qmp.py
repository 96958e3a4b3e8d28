# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run qmp."""

import argparse
import json
from typing import Any

from ..qemu import qmp
from .parser import Parser
from .terminal import show


def _argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition('=')
    if not equals:
        raise argparse.ArgumentTypeError(f'{text!r} is not NAME=VALUE')
    try:
        return name, (int(value, 16) if value.startswith('0x')
                      else json.loads(value))
    except ValueError:
        return name, value


def main(argv: list[str]) -> int:
    parser = Parser(
        'qmp', 'SOCKET COMMAND [NAME=VALUE...]',
        description='Send one QMP command to a running machine, and print its '
        'result.')
    parser.add_argument('socket', metavar='SOCKET',
                        help="the socket of the machine's --qmp")
    parser.add_argument('command', metavar='COMMAND',
                        help='such as query-ehca; query-commands lists them')
    parser.add_argument('arguments', metavar='NAME=VALUE', nargs='*',
                        type=_argument, default=[],
                        help='a value is JSON, a 0x number or else a string')
    args = parser.parse(argv)
    result = qmp.call(args.socket, args.command, dict(args.arguments))
    if result != {}:
        show(json.dumps(result, indent=2) + '\n')
    return 0
