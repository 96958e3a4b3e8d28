# SPDX-License-Identifier: GPL-2.0-or-later
"""The user's terminal: output, and a shell on a guest's console."""

import contextlib
import functools
import os
import select
import shlex
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator

from .errors import Error, Status
from .guest import Guest
from .process import Sink

STDIN, STDOUT, STDERR = 0, 1, 2
_QUIT_KEY = b'\x1d'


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

    _LONGEST_LINE = 1 << 16
    _one_at_a_time = threading.RLock()

    def __init__(self, name: str, sink: Sink) -> None:
        self._label, self._sink = f'{name}: '.encode(), sink
        self._rest = b''

    def __call__(self, data: bytes) -> None:
        with self._one_at_a_time:
            *lines, self._rest = (self._rest + data).split(b'\n')
            self._sink(b''.join(self._label + line + b'\n' for line in lines))
            if len(self._rest) > self._LONGEST_LINE:
                self.flush()

    def flush(self) -> None:
        with self._one_at_a_time:
            if self._rest:
                self(b'\n')


def say(message: object) -> None:
    print(f'ehca-run: {message}', file=sys.stderr, flush=True)


def _forward_keys(guest: Guest, done: threading.Event) -> None:
    with contextlib.suppress(Error, OSError):
        while not done.is_set():
            if select.select([STDIN], [], [], 0.1)[0]:
                keys = os.read(STDIN, 1024)
                if not keys or _QUIT_KEY in keys:
                    os.kill(os.getpid(), signal.SIGINT)
                    return
                guest.type(keys)


@contextlib.contextmanager
def _keyboard(guest: Guest) -> Iterator[None]:
    """Give the guest every key, Ctrl-C and Ctrl-Z included."""
    saved = termios.tcgetattr(STDIN)
    done = threading.Event()
    try:
        tty.setraw(STDIN, termios.TCSANOW)
        # QEMU's own messages still need their carriage returns.
        mode = termios.tcgetattr(STDIN)
        mode[tty.OFLAG] = saved[tty.OFLAG]
        termios.tcsetattr(STDIN, termios.TCSANOW, mode)
        threading.Thread(target=_forward_keys, args=(guest, done),
                         daemon=True).start()
        yield
    finally:
        done.set()
        with contextlib.suppress(termios.error):
            termios.tcsetattr(STDIN, termios.TCSADRAIN, saved)


def shell(guest: Guest, console: Echo, timeout: float | None) -> int:
    """Run an interactive shell, again after each reboot, until it exits."""
    term = shlex.quote(os.environ.get('TERM', 'vt100'))
    console.sink = functools.partial(write, STDOUT)
    console.raw = os.isatty(STDOUT)
    while True:
        write(STDOUT, guest.output('uname -sr; ibports').encode())
        say('"exit" leaves the shell; Ctrl-] quits at any time')
        columns, rows = os.get_terminal_size(STDIN)
        command = (f'stty -F /dev/hvc0 rows {rows} cols {columns}; '
                   f'TERM={term} console-shell')
        console.on = True
        try:
            with _keyboard(guest):
                return guest.stream(command, console, console, timeout)
        except Error as error:
            if error.status == Status.POWERED_OFF:
                return 0
            if error.status != Status.REBOOTED:
                raise
        guest.follow_reboot()
