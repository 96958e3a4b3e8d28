# SPDX-License-Identifier: GPL-2.0-or-later
"""Processes that cannot outlive us."""

import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

Child = subprocess.Popen[bytes]


def mortal(command: Sequence[str], signal: str) -> list[str]:
    """The command, which gets the signal when the thread that ran it ends."""
    return ['setpriv', '--pdeathsig', signal, '--', *command]


def start(command: Sequence[str], signal: str,
          attend: Callable[[Child], object],
          **options: Any) -> tuple[Child, threading.Thread]:
    """Run it, away from the terminal, for as long as attend() runs.

    That is on a thread of its own, since the caller's may end sooner.
    """
    started: Future[Child] = Future()

    def run() -> None:
        try:
            child = subprocess.Popen(
                mortal(command, signal), stdin=subprocess.DEVNULL,
                start_new_session=True, **options)
        except (OSError, ValueError) as error:
            started.set_exception(error)
        else:
            started.set_result(child)
            attend(child)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return started.result(), thread
