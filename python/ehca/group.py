# SPDX-License-Identifier: GPL-2.0-or-later
"""What the machines of one run share."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from .coverage import Coverage
from .debug.timeline import Timeline
from .errors import Error, Status
from .outputs import OnFailure, check_writable


class Member(Protocol):
    def check(self) -> None:
        """Raise if the machine has failed."""


class Group:
    """Machines that share one lock, so that a wait on one can watch all.

    Each wait also calls check_more(), which may raise.
    """

    def __init__(self, check_more: Callable[[], None] = lambda: None) -> None:
        self._check_more = check_more
        self.changed = threading.Condition()
        self.running: list[Member] = []
        self._cancelled = False
        self._timeline: Timeline | None = None
        self._timeline_users = 0
        self._coverage = Coverage()
        self._coverage_users = 0

    def check(self) -> None:
        """Raise if the waits are cancelled or a running machine has failed."""
        self._check_more()
        if self._cancelled:
            raise Error(Status.FAILED, 'the wait was cancelled')
        for machine in self.running:
            machine.check()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[Callable[[], None]]:
        """Yield a function that makes every wait fail until the block ends."""
        def cancel() -> None:
            with self.changed:
                self._cancelled = True
                self.changed.notify_all()
        try:
            yield cancel
        finally:
            self._cancelled = False

    def open_timeline(self, path: Path | str,
                      on_failure: OnFailure) -> Timeline:
        """The first machine to ask creates the timeline of them all."""
        with self.changed:
            self._timeline = self._timeline or Timeline(path, on_failure)
            self._timeline_users += 1
            return self._timeline

    def close_timeline(self) -> None:
        with self.changed:
            self._timeline_users -= 1
            if self._timeline and not self._timeline_users:
                self._timeline.close()
                self._timeline = None

    @contextlib.contextmanager
    def coverage(self, path: Path | str) -> Iterator[Coverage]:
        """The sum of all machines; the last one to leave writes the file."""
        check_writable(path)
        with self.changed:
            self._coverage_users += 1
        try:
            yield self._coverage
        finally:
            with self.changed:
                self._coverage_users -= 1
                if not self._coverage_users:
                    self._coverage.write(path)
