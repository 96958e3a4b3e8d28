# SPDX-License-Identifier: GPL-2.0-or-later
"""ehca-run --gdb: start gdb, or print the command that does."""

import contextlib
import dataclasses
import os
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator

from .. import host
from ..config import Config
from ..debug.debugger import GDB, prepare
from ..host import private_folder
from ..launch import Launch
from .terminal import STDIN, STDOUT, say


@contextlib.contextmanager
def _in_foreground(command: list[str]) -> Iterator[None]:
    """Run gdb on the terminal, and leave Ctrl-C to gdb.

    If gdb exits, the run ends; if the run ends, gdb is terminated.
    """
    done = threading.Event()
    gdb = subprocess.Popen(host.with_parent_death_signal(command, 'TERM'))

    def interrupted(number: int, _frame: object) -> None:
        if gdb.returncode is not None and not done.is_set():
            raise SystemExit(128 + number)

    def watch() -> None:
        gdb.wait()
        if not done.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, interrupted)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        gdb.terminate()
        watcher.join(5)
        gdb.kill()
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def attached(launch: Launch, shell: bool) -> Iterator[Config]:
    """Yield the launch's Config, changed so that the machine waits for gdb.

    If the guest's `shell` needs the terminal, the user starts gdb in another.
    """
    with private_folder() as folder, contextlib.ExitStack() as stack:
        socket = folder / 'gdb.sock'
        command = prepare(launch, socket)
        found = shutil.which(GDB)
        if found and not shell and os.isatty(STDIN) and os.isatty(STDOUT):
            stack.enter_context(_in_foreground(command))
        else:
            say('the machine waits for gdb; '
                + ('' if found else f'install {GDB} and, ')
                + f'in another terminal, run:\n  {shlex.join(command)}')
        yield dataclasses.replace(launch.config, gdb_socket=socket)
