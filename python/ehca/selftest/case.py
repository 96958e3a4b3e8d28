# SPDX-License-Identifier: GPL-2.0-or-later
"""What a case of the self-test is made of."""

import contextlib
import dataclasses
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..cluster import Cluster
from ..errors import Error, Status
from .subject import Subject

Fields = Mapping[str, Any]
# For Case.driver_errors
ANY = '.'
_POLL_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class Defect:
    """A defect of a kernel, under its name in docs/defects.rst.

    `symptom` is searched, with DOTALL, in each error or report of a run.  If a
    case passes on a kernel for which `certain` is true, the defect is fixed
    there.  A defect that needs luck is certain on no kernel.
    """

    name: str
    symptom: str
    certain: Callable[[Subject], object] = lambda _: False

    def explains(self, report: str) -> bool:
        return re.search(self.symptom, report, re.DOTALL) is not None


class Run:
    """The booted guests of a case; `guest` is node 1."""

    def __init__(self, subject: Subject, cluster: Cluster,
                 timeout: float) -> None:
        self.subject, self.cluster, self.timeout = subject, cluster, timeout
        self.guests = cluster.guests
        self.guest = self.guests[0]
        # What has gone wrong without ending the case; each is judged apart.
        self.failures: list[str] = []
        # What the table's row says besides, if the case gets to its end
        self.detail = ''

    def sh(self, command: str, node: int = 1) -> str:
        """Run a command that must succeed, and return its output."""
        result = self.guests[node - 1].run(command, self.timeout)
        self.check(not result.status, f'{command!r} exited with status '
                   f'{result.status}:\n{result.stdout}{result.stderr}'.strip())
        return result.stdout

    def refused(self, command: str, node: int = 1) -> str:
        """Run a command that must fail, and return all of its output."""
        result = self.guests[node - 1].run(command, self.timeout)
        self.check(result.status, f'{command!r} succeeded, but must fail')
        return result.stdout + result.stderr

    def check(self, condition: object, complaint: str) -> None:
        if not condition:
            raise Error(Status.FAILED, complaint)

    def equal(self, what: str, value: object, expected: object) -> None:
        self.check(value == expected, f'{what} is {value!r}, not {expected!r}')

    def eventually(self, what: str, get: Callable[[], object],
                   expected: object) -> None:
        """Wait until get() returns the expected value."""
        deadline = time.monotonic() + self.timeout
        while (value := get()) != expected and time.monotonic() < deadline:
            for guest in self.guests:
                guest.check()
            time.sleep(_POLL_SECONDS)
        self.equal(what, value, expected)

    @contextlib.contextmanager
    def logs(self, *patterns: str, node: int = 1) -> Iterator[None]:
        """After the block, wait for each pattern in what it has logged."""
        guest = self.guests[node - 1]
        start = len(guest.console)
        yield
        for pattern in patterns:
            guest.expect(pattern, start, self.timeout)

    @contextlib.contextmanager
    def fault(self, spec: str, node: int = 1) -> Iterator[None]:
        """Arm a fault for a block, in which it must fire."""
        guest = self.guests[node - 1]
        adapter, number = guest.first_adapter(), guest.arm(spec)
        yield
        self.check(any(fault['id'] == number and fault['hits'] for fault
                       in guest.qmp('query-ib-faults', node=adapter)),
                   f'the fault {spec} did not fire')
        guest.qmp('ib-remove-fault', node=adapter, id=number)

    def set_link(self, up: bool, node: int = 1) -> None:
        """Plug or pull the cable of the first adapter's port 1."""
        guest = self.guests[node - 1]
        guest.qmp('ib-set-link', node=guest.first_adapter(), port=1, up=up)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Case:
    """A workload, and the guests that are booted for it alone.

    A case passes if `run` returns, the driver then unloads and leaves nothing
    allocated, and neither the kernel nor the checker has reported anything.
    """

    # GROUP/NAME
    name: str
    summary: str
    run: Callable[[Run], object]
    # Fields of the Config, or a function that gives them.  Lists and `files`
    # add to the user's.  The function, and `run`, may raise Skip.
    config: Fields | Callable[[Subject], Fields] = lambda _: {}
    nodes: int = 1
    # The mode in which the nodes set up ib0
    ipoib: str | None = None
    defects: Sequence[Defect] = ()
    # Matches the driver's error messages that the case brings about
    driver_errors: str | None = None
    unload: bool = True
    # Roughly how long the case takes.  The longest start first.
    seconds: float = 5
    # The limit on each command and each wait
    timeout: float = 120
