# SPDX-License-Identifier: GPL-2.0-or-later
"""What the launcher prints: its own messages, and its machines' output."""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable, Iterator

from ..qemu.process import Sink

STDIN, STDOUT, STDERR = 0, 1, 2
# How long a wait lasts before waiting() first reports it.
_QUIET_SECONDS = 5


def write(fd: int, data: bytes) -> None:
    """Write all of the data, even if the descriptor is non-blocking."""
    while data:
        select.select([], [fd], [])
        data = data[os.write(fd, data):]


class Echo:
    """A sink that can be turned off, and drops carriage returns unless raw."""

    def __init__(self, sink: Sink, on: bool = True, raw: bool = False) -> None:
        self.sink, self.on, self.raw = sink, on, raw

    def __bool__(self) -> bool:
        """Machine skips a false sink, and quotes the output in errors."""
        return self.on

    def __call__(self, data: bytes) -> None:
        # A closed pipe must not stop the machine.
        with contextlib.suppress(OSError):
            self.sink(data if self.raw else data.replace(b'\r', b''))


class Labelled:
    """A sink that passes on whole lines, each prefixed with `name`."""

    _MAX_LINE = 1 << 16
    _lock = threading.RLock()

    def __init__(self, name: str, sink: Sink) -> None:
        self._label, self._sink = f'{name}: '.encode(), sink
        self._rest = b''

    def __call__(self, data: bytes) -> None:
        with self._lock:
            *lines, self._rest = (self._rest + data).split(b'\n')
            self._sink(b''.join(self._label + line + b'\n' for line in lines))
            if len(self._rest) > self._MAX_LINE:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            if self._rest:
                self(b'\n')


def show(text: str) -> None:
    """Print text on standard output."""
    write(STDOUT, os.fsencode(text))


def say(message: object) -> None:
    """Print one of the launcher's own messages on standard error."""
    # If standard error is closed, still exit with the right status.
    with contextlib.suppress(OSError):
        write(STDERR,
              f'ehca-run: {message}\n'.encode(errors='backslashreplace'))


@contextlib.contextmanager
def waiting(what: str, state: Callable[[], str] = str) -> Iterator[None]:
    """Report a long wait on standard error, at doubling intervals.

    Only a terminal gets these reports, so that the output in a file or a pipe
    does not depend on the host's speed.
    """
    done, start = threading.Event(), time.monotonic()

    def remind() -> None:
        pause = _QUIET_SECONDS
        while os.isatty(STDERR) and not done.wait(pause):
            say(f'waiting for {what}, {time.monotonic() - start:.0f} s so far'
                + state())
            pause *= 2

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        done.set()
