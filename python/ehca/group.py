# SPDX-License-Identifier: GPL-2.0-or-later
"""What lets a wait on one machine end when another fails."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from .errors import Error, Status


class _Member(Protocol):
    def check(self) -> None:
        """Raise if it has failed."""


class Group:
    """Machines that share one lock, so that a wait on one can watch all."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.running: list[_Member] = []
        self._cancelled = False

    def check(self) -> None:
        if self._cancelled:
            raise Error(Status.FAILED, 'the wait was cancelled')
        for machine in self.running:
            machine.check()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[Callable[[], None]]:
        """Gives a function that fails every wait, until the `with` ends."""
        def cancel() -> None:
            with self.changed:
                self._cancelled = True
                self.changed.notify_all()
        try:
            yield cancel
        finally:
            self._cancelled = False
