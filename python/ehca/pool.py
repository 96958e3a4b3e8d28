# SPDX-License-Identifier: GPL-2.0-or-later
"""Run many jobs that each boot their own guests, a few at a time."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from .errors import Error, Status
from .group import Group

_Item = TypeVar('_Item')
_Result = TypeVar('_Result')


class Pool:
    """If run() is interrupted, the machines of each group() stop waiting."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Error(Status.FAILED, 'the run was cancelled')

    def group(self) -> Group:
        return Group(self.check)

    def run(self, job: Callable[[_Item], _Result], items: Sequence[_Item],
            at_a_time: int,
            on_result: Callable[[_Result], object]) -> list[_Result]:
        """Return the results in the items' order, once all guests end."""
        executor = ThreadPoolExecutor(at_a_time)
        try:
            futures = [executor.submit(job, item) for item in items]
            for future in as_completed(futures):
                on_result(future.result())
            return [future.result() for future in futures]
        finally:
            self._cancelled.set()
            executor.shutdown(cancel_futures=True)
            self._cancelled.clear()
