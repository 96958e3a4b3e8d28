# SPDX-License-Identifier: GPL-2.0-or-later
"""Connect the user's terminal to a shell on a guest's console."""

import contextlib
import functools
import os
import select
import shlex
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from ..errors import Error, Status
from ..guest import Guest
from .terminal import STDIN, STDOUT, Echo, say, show, write

_QUIT_KEY = b'\x1d'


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
        # Keep output processing, as QEMU's messages have no carriage returns.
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


def run(guest: Guest, console: Echo, timeout: float | None) -> int:
    """Run an interactive shell, again after each reboot, until it exits."""
    term = shlex.quote(os.environ.get('TERM', 'vt100'))
    console.sink = functools.partial(write, STDOUT)
    console.raw = os.isatty(STDOUT)
    while True:
        show(guest.output('uname -sr; ibports'))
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
