# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run diag."""

import argparse

from ..fabric import diag
from .parser import Parser


def main(argv: list[str]) -> int:
    parser = Parser(
        'diag', '[--fabric NAME] TOOL [ARG...]',
        description='Run a program of infiniband-diags against a fabric that '
        'was started with --fabric NAME or --sm opensm, and exit with its '
        'status.')
    parser.add_argument('--fabric', metavar='NAME',
                        help='needed if several are running')
    parser.add_argument('command', metavar='TOOL [ARG...]',
                        nargs=argparse.REMAINDER,
                        help='such as ibnetdiscover, iblinkinfo or perfquery')
    args = parser.parse(argv)
    if not args.command:
        parser.error('name a tool, such as ibnetdiscover')
    return diag.run(args.fabric, args.command)
