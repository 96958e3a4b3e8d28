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
# Of a wait, before it is first mentioned
_QUIET_SECONDS = 5


def write(fd: int, data: bytes) -> None:
    while data:
        select.select([], [fd], [])
        data = data[os.write(fd, data):]


class Echo:
    """Passes on a machine's output while on; unless raw, without its CRs."""

    def __init__(self, sink: Sink, on: bool = True, raw: bool = False) -> None:
        self.sink, self.on, self.raw = sink, on, raw

    def __bool__(self) -> bool:
        return self.on

    def __call__(self, data: bytes) -> None:
        # A reader that has left is no reason to stop the machine.
        with contextlib.suppress(OSError):
            self.sink(data if self.raw else data.replace(b'\r', b''))


class Labelled:
    """Passes on whole lines, each after the name of its source."""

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
    write(STDOUT, os.fsencode(text))


def say(message: object) -> None:
    # With nobody to read it, the exit status must still tell.
    with contextlib.suppress(OSError):
        write(STDERR,
              f'ehca-run: {message}\n'.encode(errors='backslashreplace'))


@contextlib.contextmanager
def waiting(what: str, state: Callable[[], str] = str) -> Iterator[None]:
    """Tell a terminal of a long wait, ever more rarely.

    A file or a pipe gets only what does not depend on the host's speed.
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
