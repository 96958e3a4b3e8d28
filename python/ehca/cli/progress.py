# SPDX-License-Identifier: GPL-2.0-or-later
"""Progress on standard error: one line on a terminal, and few elsewhere."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from .terminal import STDERR, write

_T = TypeVar('_T')
_BAR_WIDTH = 24


class StatusLine:
    def __init__(self) -> None:
        self._terminal = os.isatty(STDERR)

    def show(self, line: str, is_milestone: bool) -> None:
        """Only a milestone is written to a file or a pipe."""
        # The run goes on if nobody watches.
        with contextlib.suppress(OSError):
            if self._terminal:
                columns = os.get_terminal_size(STDERR).columns or 80
                write(STDERR, f'\r{line[:columns - 1]}\x1b[K'.encode())
            elif is_milestone:
                write(STDERR, f'{line}\n'.encode())

    def clear(self) -> None:
        self.show('', False)

    def close(self) -> None:
        if self._terminal:
            write(STDERR, b'\n')


class Progress(Generic[_T]):
    """A bar, with a milestone for every 10%.

    It collects the results in `done`; tally() sums them up for the bar.
    """

    def __init__(self, total: int,
                 tally: Callable[[Sequence[_T]], str]) -> None:
        self.done: list[_T] = []
        self._total, self._tally = total, tally
        self._start = time.monotonic()
        self._line = StatusLine()
        self._draw()

    def _draw(self) -> None:
        done, total = len(self.done), self._total or 1
        bar = ('#' * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, '.')
        self._line.show((f'[{bar}] {done}/{self._total}, '
                         f'{time.monotonic() - self._start:.0f} s  '
                         f'{self._tally(self.done)}').rstrip(),
                        bool(done) and 10 * done % total < 10)

    def add(self, result: _T) -> None:
        self.done.append(result)
        self._draw()

    def close(self) -> None:
        self._line.close()
