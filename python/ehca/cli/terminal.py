# SPDX-License-Identifier: GPL-2.0-or-later
"""What the launcher prints: its own messages, and its machines' output."""

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator

from .. import outputs
from ..linux.agent import MAX_COMMAND
from ..qemu.process import Sink

STDIN, STDOUT, STDERR = 0, 1, 2
# How long a wait lasts before waiting() first reports it.
_QUIET_SECONDS = 5
# After a signal, a reader has this long to take what is left.
_STALLED_SECONDS = 1

# The descriptors that are written no more, each with its message if it failed
_given_up: dict[int, str | None] = {}
_signalled = threading.Event()


def watch_signals() -> None:
    """Let write() give up on a stalled reader once a signal has come.

    A handler cannot tell it so: handlers run on the main thread, which may be
    waiting for a lock that the writer holds.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def watch() -> None:
        os.read(reader, 1)
        _signalled.set()

    threading.Thread(target=watch, daemon=True).start()


def reserve_descriptors() -> None:
    """Keep a file from taking the place of a closed standard descriptor."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)


def write(fd: int, data: bytes) -> None:
    """Write all of the data, even if the descriptor is non-blocking.

    Only a closed pipe raises.  After another error the run goes on, and
    failures() tells of it.
    """
    while data and fd not in _given_up:
        interrupted = _signalled.is_set()
        if not select.select([], [fd], [], _STALLED_SECONDS)[1]:
            if interrupted:
                _given_up[fd] = None
            continue
        try:
            # A pipe that is writable takes this much without blocking.
            data = data[os.write(fd, data[:select.PIPE_BUF]):]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            raise
        except OSError as error:
            _given_up[fd] = outputs.failure(
                'standard output' if fd == STDOUT else 'standard error', error)


def failures() -> list[str]:
    return list(filter(None, _given_up.values()))


def read_script() -> str:
    """Standard input as a shell script, as any editor may have saved it."""
    with open(STDIN, encoding='utf-8-sig', errors='surrogateescape',
              closefd=False) as script:
        return script.read(MAX_COMMAND + 1)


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
    write(STDOUT, text.encode(errors='surrogateescape'))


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
