# SPDX-License-Identifier: GPL-2.0-or-later
"""The options --coverage and --cover, and the command ehca-run coverage."""

import argparse
import dataclasses
from pathlib import Path

from .. import outputs
from ..config import Config
from ..coverage import Coverage
from ..errors import Error, Status
from ..findings import printable
from .options import Add
from .parser import Parser
from .terminal import say, show


def add_options(add: Add) -> None:
    add('--coverage', metavar='FILE',
        help="write which of the driver's lines and functions have run, in "
             "lcov's format")
    add('--cover', metavar='MODULE', action='append', default=[],
        help='measure this module in place of the driver; repeat for more')


class Measurement:
    """The coverage of all guests that are started from `config`.

    With `always`, it is measured even if no file is to be written.
    """

    def __init__(self, config: Config, args: argparse.Namespace,
                 always: bool = False) -> None:
        self.coverage, self.config = Coverage(), config
        self._path: str | None = args.coverage
        if self._path is not None or args.cover and not always:
            outputs.check_config(dataclasses.replace(
                config, coverage=self._path, cover=args.cover))
        if self._path:
            outputs.check_writable(self._path)
        if self._path or always:
            self.config = dataclasses.replace(config, coverage=self.coverage,
                                              cover=args.cover)

    def write(self) -> bool:
        """Write the file, if a guest has run; return False if that fails."""
        try:
            if self._path and self.coverage.modules():
                self.coverage.write(self._path)
        except Error as error:
            say(error)
            return False
        return True

    def finish(self) -> bool:
        """write(), and show the summary on standard error."""
        written = self.write()
        if summary := self.coverage.summary():
            say(summary.rstrip())
        return written


def main(argv: list[str]) -> int:
    parser = Parser(
        'coverage', 'FILE... [OPTION...]', description='Add up files of '
        '--coverage, and print a summary with the functions never entered.')
    add = parser.add_argument
    add('files', metavar='FILE', nargs='+', help='a file of --coverage')
    add('-o', '--output', metavar='FILE', type=Path,
        help='write the sum, which may replace one of the files')
    add('--html', metavar='DIR', type=Path,
        help="make a report with lcov's genhtml")
    args = parser.parse(argv, intermixed=True)
    coverage = Coverage()
    for path in args.files:
        coverage.read(path)
    if args.output:
        coverage.write(args.output)
    show(coverage.summary())
    if args.html:
        if args.html.exists() and not args.html.is_dir():
            raise Error(Status.USAGE, f'{args.html}: not a folder')
        if absent := coverage.html(args.html):
            say(printable(f'the report has no source text, as {absent[0]} '
                          'cannot be read'))
        say(printable(f"the report is {args.html / 'index.html'}"))
    return 0
