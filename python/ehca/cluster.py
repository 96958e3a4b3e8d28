# SPDX-License-Identifier: GPL-2.0-or-later
"""Several machines on one subnet, which start, fail and end together."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Self, TypeVar

from . import outputs
from .config import Config
from .errors import Error, Status
from .fabric.opensm import OpenSM
from .fabric.subnet import Subnet
from .findings import Finding, verify
from .group import Group
from .guest import Guest
from .host import private_folder
from .launch import Launch, SwitchLaunch
from .machine import Machine
from .qemu.process import Sink

_T = TypeVar('_T')
# A function from the name of a node or a switch to the sink for its output.
Sinks = Callable[[str], Sink | None]


class Switch(Machine):
    """A switch process: it has a monitor and a log, but no console."""

    def _make_launch(self) -> Launch:
        return SwitchLaunch(self.config)

    def _sinks(self) -> dict[str, Sink]:
        return {channel: sink for channel, sink in super()._sinks().items()
                if channel != 'console'}


class Cluster:
    """Nodes that run config's guests, and the switches between them.

    Use it in a `with`, or call start() and close().  If a node or a switch
    fails, a wait on any node raises that failure.  `ipoib` is the mode of ib0;
    with None, the nodes do not set ib0 up.
    """

    def __init__(self, config: Config, nodes: int = 2, *,
                 switches: int | None = None, ipoib: str | None = 'datagram',
                 on_console: Sinks | None = None, on_log: Sinks | None = None,
                 panic_on_oops: bool = True,
                 group: Group | None = None) -> None:
        self.subnet = Subnet(config, nodes, switches, ipoib)
        self.nodes: list[Machine] = []
        self.switches: list[Switch] = []
        self._on_console, self._on_log = on_console, on_log
        self._panic_on_oops = panic_on_oops
        self._group = group or Group()
        self._stopped_switches: list[Switch] = []
        self._runs = dict.fromkeys(self.subnet.switches, 1)
        self._folder = Path()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: object = None, *_: object) -> None:
        self.close()
        if kind is None:
            self.verify()

    @property
    def _machines(self) -> list[Machine]:
        return [*self.nodes, *self._stopped_switches, *self.switches]

    def findings(self) -> list[Finding]:
        return [finding for machine in self._machines
                for finding in machine.findings()]

    @property
    def output_failures(self) -> list[str]:
        return [failure for machine in self._machines
                for failure in machine.output_failures]

    @property
    def late_failure(self) -> Error | None:
        return next(filter(None, (node.late_failure for node in self.nodes)),
                    None)

    def verify(self) -> None:
        """Raise if an output has failed, or a strict run has gone wrong."""
        verify(self.subnet.config, self)

    @property
    def guests(self) -> list[Guest]:
        """The nodes that run Linux."""
        return [node for node in self.nodes if isinstance(node, Guest)]

    @property
    def opensm(self) -> OpenSM:
        """The OpenSM of sm='opensm'; it lives as long as the first switch."""
        return [*self.switches, *self.nodes][0].opensm

    def _make_node(self, number: int) -> Machine:
        config = self.subnet.node(number, self._folder)
        name = f'node{number}' if self.subnet.switches else ''
        console = self._on_console(name) if self._on_console else None
        log = self._on_log(name) if self._on_log else None
        if config.kernel is None:
            node = Machine(config, name=name, on_console=console, on_log=log,
                           group=self._group)
        else:
            node = Guest(config, name=name, on_console=console, on_log=log,
                         group=self._group, panic_on_oops=self._panic_on_oops)
        node.kernel_notes = self.subnet.assigned[number].notes
        node.shows_notes = self.subnet.is_first_of_its_kind(number)
        return node

    def _make_switch(self, number: int) -> Switch:
        name = f'switch{number}'
        return Switch(
            self.subnet.switch(number, self._folder, self._runs[number]),
            name=name, on_log=self._on_log(name) if self._on_log else None,
            group=self._group)

    def start(self) -> None:
        """Start the switches, and then all the nodes at once."""
        outputs.check_config(self.subnet.config)
        try:
            if self.subnet.switches:
                self._folder = self._cleanup.enter_context(private_folder())
            self.switches = list(map(self._make_switch, self.subnet.switches))
            self.nodes = list(map(self._make_node, self.subnet.nodes))
            for switch in self.switches:
                switch.start()
            self.parallel(*(node.start for node in self.nodes))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._cleanup:
            for machine in *self.switches, *self.nodes:
                self._cleanup.callback(machine.close)

    def stop_switch(self, number: int = 1, kill: bool = False) -> None:
        """End a switch's process, with SIGKILL if `kill` is set."""
        self._switch(number).close(kill)

    def start_switch(self, number: int = 1) -> None:
        """Start a stopped switch as a new process, with no earlier state."""
        if self._switch(number).running:
            raise Error(Status.USAGE, f'switch{number} is already running')
        self._runs[number] += 1
        self._stopped_switches.append(self.switches[number - 1])
        self.switches[number - 1] = self._make_switch(number)
        self.switches[number - 1].start()

    def _switch(self, number: int) -> Switch:
        if not 1 <= number <= len(self.switches):
            raise Error(Status.USAGE, f'there is no switch{number}')
        return self.switches[number - 1]

    def parallel(self, *jobs: Callable[[], _T]) -> list[_T]:
        """Run functions concurrently, and return their results in order.

        The first exception cancels the other functions' waits.  No two
        functions may use the same node.
        """
        if len(jobs) <= 1:
            return [job() for job in jobs]
        with (self._group.cancellable() as cancel,
              ThreadPoolExecutor(len(jobs)) as pool):
            try:
                futures = [pool.submit(job) for job in jobs]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
                return [future.result() for future in futures]
            finally:
                cancel()

    def wait(self, timeout: float | None = None,
             jobs: Sequence[Callable[[], None]] = ()) -> None:
        """Wait until every built-in guest has passed, and `jobs` have run."""
        def finish(node: Machine) -> None:
            node.wait(timeout)
            node.check()
        self.parallel(*jobs, *(functools.partial(finish, node)
                               for node in self.nodes
                               if not isinstance(node, Guest)))
