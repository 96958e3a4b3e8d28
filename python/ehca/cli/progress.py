# SPDX-License-Identifier: GPL-2.0-or-later
"""A progress bar on a terminal; elsewhere, a line for every 10%."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from .terminal import STDERR, write

_T = TypeVar('_T')
_BAR_WIDTH = 24


class Progress(Generic[_T]):
    """Collects the results in `done`; tally() sums them up for the bar."""

    def __init__(self, total: int,
                 tally: Callable[[Sequence[_T]], str]) -> None:
        self.done: list[_T] = []
        self._total, self._tally = total, tally
        self._start = time.monotonic()
        self._terminal = os.isatty(STDERR)
        self._draw()

    def _draw(self) -> None:
        done = len(self.done)
        bar = ('#' * (_BAR_WIDTH * done // self._total)).ljust(_BAR_WIDTH, '.')
        line = (f'[{bar}] {done}/{self._total}, '
                f'{time.monotonic() - self._start:.0f} s  '
                f'{self._tally(self.done)}').rstrip()
        # The run goes on if nobody watches.
        with contextlib.suppress(OSError):
            if self._terminal:
                columns = os.get_terminal_size(STDERR).columns or 80
                write(STDERR, f'\r{line[:columns - 1]}\x1b[K'.encode())
            elif done and 10 * done % self._total < 10:
                write(STDERR, f'{line}\n'.encode())

    def add(self, result: _T) -> None:
        self.done.append(result)
        self._draw()

    def close(self) -> None:
        if self._terminal:
            write(STDERR, b'\n')
