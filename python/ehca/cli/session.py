# SPDX-License-Identifier: GPL-2.0-or-later
"""One run of ehca-run: start the nodes, run the commands, show the output."""

import argparse
import contextlib
import functools
import os
import threading
from collections.abc import Callable

from ..cluster import Cluster
from ..config import Config
from ..errors import Error, Status
from ..fabric.subnet import Subnet
from ..guest import Guest
from ..linux import image
from ..qemu.process import Sink
from ..validation import invisible
from . import shell, terminal, verdict
from .coverage import Measurement
from .terminal import STDERR, STDIN, STDOUT, Echo, Labelled, say

# How long a --beside command may take to finish after node 1's command has.
_GRACE_SECONDS = 2


class _RunEnded(Exception):
    """Ends the run, and the other nodes' commands, with this exit status."""

    def __init__(self, status: int) -> None:
        super().__init__()
        self.status = status


class Session:
    """The first node that runs Linux has the shell, or runs --exec."""

    def __init__(self, config: Config, args: argparse.Namespace,
                 subnet: Subnet) -> None:
        self._args, self._subnet = args, subnet
        # With no command, Linux joins the built-in guests' exchange.
        self._demo = (args.exec is None and not args.shell
                      and len(subnet.linux_nodes) < len(subnet.nodes))
        self._interactive = (not self._demo and args.exec is None
                             and os.isatty(STDIN))
        self._consoles: dict[str, Echo] = {}
        self._outputs: list[Labelled] = []
        self._finished_servers = threading.Semaphore(0)
        self._measurement = Measurement(config, args)
        self._cluster = Cluster(
            self._measurement.config, args.nodes, switches=args.switches,
            ipoib=args.ipoib, on_console=self._console,
            panic_on_oops=not self._interactive,
            on_log=lambda name: Echo(self._output(name, STDERR)))

    def _output(self, name: str, fd: int) -> Sink:
        sink = functools.partial(terminal.write, fd)
        if not name:
            return sink
        self._outputs.append(Labelled(name, sink))
        return self._outputs[-1]

    def _console(self, name: str) -> Echo:
        shown = self._demo and name not in (
            f'node{number}' for number in self._subnet.linux_nodes)
        fd = STDOUT if shown else STDERR
        echo = Echo(self._output(name, fd), raw=not name and os.isatty(fd),
                    on=self._args.verbose or shown)
        return self._consoles.setdefault(name, echo)

    def _stream(self, guest: Guest, command: str,
                timeout: float | None) -> int:
        stderr = self._output(guest.name, STDERR)
        character = 'U+000D' if '\r' in command else invisible(command)

        def explain(data: bytes) -> None:
            nonlocal character
            stderr(data)
            if character and b'not found' in data:
                say(f'the command has the invisible character {character}')
                character = None

        return guest.stream(command, self._output(guest.name, STDOUT), explain,
                            timeout)

    def _run_or_end(self, guest: Guest, command: str,
                    timeout: float | None = None) -> None:
        """Run a command, and end the run with its status if it fails."""
        if status := self._stream(guest, command, timeout):
            self._flush()
            say(f"{guest.name or 'node1'}: {command!r} exited with status "
                f'{status}')
            raise _RunEnded(status)

    def _serve(self, guest: Guest, command: str) -> None:
        """Run a --beside command."""
        self._run_or_end(guest, command)
        self._finished_servers.release()

    def _main(self, guest: Guest, command: str | None) -> None:
        """Run the main command, or with None a shell; then end the run."""
        if command is None:
            status = shell.run(guest, self._consoles[guest.name],
                               self._args.timeout)
        else:
            status = self._stream(guest, command, self._args.timeout)
        for _ in self._args.beside:
            if not self._finished_servers.acquire(timeout=_GRACE_SECONDS):
                break
        if self._args.leaks:
            guest.check_leaks()
        if self._args.memory_leaks:
            guest.check_memory_leaks()
        raise _RunEnded(status)

    def _run_demo(self, guests: dict[int, Guest]) -> None:
        """Wait until every node has passed the exchange with all others."""
        timeout = self._args.timeout or self._args.hang_timeout
        nodes = len(self._subnet.nodes)
        self._cluster.wait(timeout, [
            functools.partial(self._run_or_end, guest,
                              f'ehca-peers {number} {nodes}', timeout)
            for number, guest in guests.items()])

    def _run_commands(self) -> None:
        args = self._args
        guests = dict(zip(self._subnet.linux_nodes, self._cluster.guests))
        for guest in guests.values():
            for warning in guest.warnings:
                say(f'{guest.name}: {warning}' if guest.name else warning)
        command = args.exec
        if command is None and not (self._interactive or self._demo):
            command = terminal.read_script()

        for node, before in args.before:
            self._run_or_end(guests[node], before, args.timeout)
        if self._demo:
            self._run_demo(guests)
            return
        jobs: list[Callable[[], None]] = [
            functools.partial(self._serve, guests[node], beside)
            for node, beside in args.beside]
        self._cluster.parallel(*jobs, functools.partial(
            self._main, self._cluster.guests[0], command))

    def _flush(self) -> None:
        for output in self._outputs:
            with contextlib.suppress(OSError):
                output.flush()

    def _console_state(self) -> str:
        """Describe the shortest console, whose node is the furthest behind."""
        text = min((node.console for node in self._cluster.nodes), key=len,
                   default='').strip()
        return (f'; the console ends with {text.splitlines()[-1]!r}' if text
                else '; the console is empty')

    def _start(self) -> None:
        what = ('OpenSM and the boot' if self._args.sm == 'opensm'
                else 'the boot')
        # Print no progress under gdb, which may own the terminal and may keep
        # the machine stopped.
        with (contextlib.nullcontext() if self._args.gdb
              else terminal.waiting(what, self._console_state)):
            self._cluster.start()

    def _run_monitor_commands(self, failed: bool) -> None:
        """Run each --monitor.  After a failure, keep the run's own status."""
        first = self._cluster.nodes[0]
        for line in self._args.monitor if first.running else ():
            self._flush()
            try:
                terminal.show(first.monitor(line))
            except Error as error:
                if not failed:
                    raise Error(Status.USAGE, str(error)) from error
                say(error)

    def _run_machines(self) -> int:
        args, cluster = self._args, self._cluster
        self._start()
        if not (cluster.guests or cluster.switches):
            return cluster.nodes[0].wait(args.timeout or args.hang_timeout)
        try:
            self._run_commands()
        except _RunEnded as ended:
            self._run_monitor_commands(failed=bool(ended.status))
            return ended.status
        except Error:
            self._run_monitor_commands(failed=True)
            raise
        return 0

    def run(self) -> int:
        """Return the launcher's exit status."""
        if self._interactive:
            first = self._subnet.assigned[self._subnet.linux_nodes[0]].config
            kernel = image.kernel(first.kernel or '', first.card)
            say(f'booting Linux {kernel.release}')
        return verdict.conclude(
            self._run_machines, self._close, self._cluster, self._measurement,
            self._cluster.subnet.config.strict, self._args.bisect)

    def _close(self) -> None:
        self._cluster.close()
        self._flush()
