# SPDX-License-Identifier: GPL-2.0-or-later
"""The command ehca-run replay."""

from ..replay.player import replay
from ..replay.recording import Recording
from . import terminal
from .parser import Parser


def main(argv: list[str]) -> int:
    parser = Parser(
        'replay', 'FILE [-- QEMU-OPTION...]',
        description='Run a recording with no guest, and check that the '
        'adapters answer as they did.')
    parser.add_argument('file', metavar='FILE',
                        help='the file that --record wrote, plain or xz')
    args = parser.parse(argv)
    recording = Recording(args.file)
    replay(recording, args.qemu_args,
           lambda data: terminal.write(terminal.STDERR, data))
    terminal.show(f'{recording.path}: {recording.answers} answers as '
                  'recorded\n')
    return 0
