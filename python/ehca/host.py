# SPDX-License-Identifier: GPL-2.0-or-later
"""Child processes and temporary folders that cannot outlive this process."""

import contextlib
import os
import signal as signals
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, BinaryIO

Child = subprocess.Popen[bytes]

# A unix socket's path has at most 107 bytes, and the private folder and the
# socket's name add about 25 to TMPDIR.
_MAX_TMPDIR = 80

ENDING_SIGNALS = (signals.SIGINT, signals.SIGTERM, signals.SIGHUP)
# ehca-run sets this as one of those signals ends it, to cut the cleanup short.
interrupted = threading.Event()


@contextlib.contextmanager
def signals_deferred() -> Iterator[None]:
    """Keep Python's handlers from raising in the block; run one after it."""
    pending: list[int] = []

    def defer(number: int, _frame: object) -> None:
        pending.append(number)

    saved = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in ENDING_SIGNALS:
                if callable(handler := signals.getsignal(number)):
                    saved[number] = handler
                    signals.signal(number, defer)
        yield
    finally:
        for number, handler in saved.items():
            signals.signal(number, handler)
        if pending:
            signals.raise_signal(pending[0])


def with_parent_death_signal(command: Sequence[str], signal: str) -> list[str]:
    """Wrap a command so that it gets `signal` when its parent thread ends."""
    return ['setpriv', '--pdeathsig', signal, '--', *command]


def start(command: Sequence[str], signal: str,
          supervise: Callable[[Child], object],
          **options: Any) -> tuple[Child, threading.Thread]:
    """Start a command in a new session, and call supervise() on its process.

    The process gets `signal` when supervise() returns or this process dies.
    The parent-death signal follows the parent thread, so both happen on a new
    thread: the caller's may end sooner.
    """
    started: Future[Child] = Future()
    options.setdefault('stdin', subprocess.DEVNULL)

    def run() -> None:
        try:
            child = subprocess.Popen(
                with_parent_death_signal(command, signal),
                start_new_session=True, **options)
        except (OSError, ValueError) as error:
            started.set_exception(error)
        else:
            started.set_result(child)
            supervise(child)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return started.result(), thread


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder that is removed even if this process is killed.

    A shell removes the folder when the pipe to its standard input closes.
    """
    fits = len(tempfile.gettempdirb()) <= _MAX_TMPDIR
    folder = tempfile.mkdtemp(prefix='ehca-', dir=None if fits else '/tmp')
    with subprocess.Popen(
            ['/bin/sh', '-c', 'read -r _; rm -rf -- "$1"', 'sh', folder],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, start_new_session=True):
        yield Path(folder)


def memory_file(name: str, data: bytes = b'') -> BinaryIO:
    file = open(os.memfd_create(name), 'r+b')
    file.write(data)
    file.flush()
    return file


def path_of(file: BinaryIO) -> str:
    """The path by which another process can open one of ours."""
    return f'/proc/{os.getpid()}/fd/{file.fileno()}'


def make_environment() -> dict[str, str]:
    """For running make: without the options of a make that has started us."""
    return {name: value for name, value in os.environ.items()
            if name not in ('MAKEFLAGS', 'MAKELEVEL', 'MFLAGS')}
