# SPDX-License-Identifier: GPL-2.0-or-later
"""A running machine: its console, its monitor, and waiting for either."""

import collections
import contextlib
import json
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from . import journal, qmp
from .config import Config
from .errors import Error, Status
from .opensm import OpenSM
from .process import Process, Sink
from .symbols import Symbolizer, Table

_T = TypeVar('_T')
_TICK = 0.25
# The other QMP commands may change a machine behind its journal's back.
_WATCHING = re.compile(r'query-.*|qmp_capabilities|stop|cont|quit|qom-get|'
                       r'qom-list|trace-event-.*|replay-.*|p?memsave')


class Group:
    """Machines that share one lock, so that a wait on one can watch all."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.running: list[Machine] = []
        self._cancelled = False

    def check(self) -> None:
        if self._cancelled:
            raise Error(Status.FAILED, 'the wait was cancelled')
        for machine in self.running:
            machine.check()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[Callable[[], None]]:
        """Gives a function that fails every wait, until the `with` ends."""
        def cancel() -> None:
            with self.changed:
                self._cancelled = True
                self.changed.notify_all()
        try:
            yield cancel
        finally:
            self._cancelled = False


class Machine:
    """QEMU running any guest.  Use it in a `with`, or start() and close().

    on_console and on_log get the console's and QEMU's own output as it comes,
    on another thread.  The name labels errors where there are several.
    """

    def __init__(self, config: Config, *, name: str = '',
                 on_console: Sink | None = None,
                 on_log: Sink | None = None,
                 group: Group | None = None) -> None:
        self.config = config.named()
        self.name = name
        self._on_console, self._on_log = on_console, on_log
        self._process: Process | None = None
        self._opensm: OpenSM | None = None
        self._group = group or Group()
        self._script = config.script()
        self._journal_writer: journal.Writer | None = None
        self._only_watch = False
        self._sent: collections.Counter[str] = collections.Counter()

        # The process's thread changes what follows, holding this.
        self._changed = self._group.changed
        self._console = bytearray()
        self._log = bytearray()
        self._symbolizer = Symbolizer(Table(), {})
        self._last_event = ''
        self._stopped_by_checker = False
        self._qmp_input = b''
        self._qmp_replies: collections.deque[Any] = collections.deque()
        self._events: collections.Counter[str] = collections.Counter()
        self._exit_status: int | None = None
        self._guest_left = False
        # Seconds spent in _wait() while the guest could run.
        self._clock = 0.0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        self._symbolizer = self.config.symbolizer()
        sinks = {channel: self._locked(sink)
                 for channel, sink in self._scripted(self._sinks()).items()}
        config, self._only_watch = self.config, False
        if config.journal is not None and config.fabric:
            raise Error(Status.USAGE, "a journal cannot hold the host's port; "
                        'it must be on a switch process')
        if config.journal is not None:
            self._journal_writer = journal.Writer(
                config, Path(config.journal, self.name or 'node1'))
            config = self._journal_writer.config
        try:
            if config.sm == 'opensm':
                self._opensm = OpenSM(
                    config, lambda: self.running and not self._stopped)
            self._process = Process(config, sinks, self._locked(self._exited))
            with self._changed:
                self._group.running.append(self)
            self.qmp('qmp_capabilities')
            self._arm_faults()
            self._only_watch = isinstance(config, journal.Journaled)
            if not ('-S' in self.config.qemu_args or self.config.gdb_socket):
                self.qmp('cont')
            if self._opensm:
                self._opensm.start()
            self._started()
            if self._journal_writer:
                self._journal_writer.start_commands = self._sent['agent']
        except BaseException:
            self.close()
            raise

    def first_adapter(self) -> str:
        for adapter in self.qmp('query-ehca'):
            return str(adapter['adapter'])
        raise Error(Status.USAGE, 'the machine has no adapter')

    def arm(self, spec: str) -> int:
        """Add a fault to the first adapter, and return its number."""
        try:
            return int(self.qmp('ehca-add-fault', spec=spec,
                                adapter=self.first_adapter())['id'])
        except Error as error:
            if error.status != Status.FAILED:
                raise
            raise Error(Status.USAGE, str(error).removeprefix(
                'ehca-add-fault: ')) from error

    def _arm_faults(self) -> None:
        try:
            for spec in self.config.faults:
                self.arm(spec)
        except Error:
            # QEMU would warn that those before it never fired.
            self.close(kill=True)
            raise

    def leaks(self) -> str:
        """What the adapters hold, such as '2 cq, 1 mr'; empty if nothing."""
        held: collections.Counter[str] = collections.Counter()
        for adapter in self.qmp('query-ehca'):
            held.update(adapter['resources'])
        return ', '.join(f'{count} {kind}' for kind, count in held.items()
                         if count)

    def close(self, kill: bool = False) -> None:
        with self._changed:
            if self in self._group.running:
                self._group.running.remove(self)
        if self._opensm:
            self._opensm.close()
            self._opensm = None
        if self._process:
            if not kill:
                self._await_power_off()
            self._process.close(kill)
            self._process = None
        if writer := self._journal_writer:
            self._journal_writer = None
            if self._events['RESUME']:
                writer.seal(self.console)
            else:
                writer.discard()

    def _scripted(self, sinks: dict[str, Sink]) -> dict[str, Sink]:
        if not self._script or 'agent' not in sinks:
            return sinks
        script, sink = self._script, sinks['agent']

        def both(data: bytes) -> None:
            script.feed(data)
            sink(data)
        return {**sinks, 'agent': both}

    def _await_power_off(self) -> None:
        """A deterministic run must end at a time of the guest's choosing."""
        with self._changed:
            if self._script and self._script.finished:
                self._changed.wait_for(
                    lambda: self._stopped or self._exit_status is not None,
                    self.config.hang_timeout or None)

    @property
    def running(self) -> bool:
        return self._process is not None and self._exit_status is None

    @property
    def _stopped(self) -> bool:
        return self._events['STOP'] >= self._events['RESUME']

    @property
    def opensm(self) -> OpenSM:
        if not self._opensm:
            raise self._error(Status.USAGE, 'the machine has no OpenSM')
        return self._opensm

    def _started(self) -> None:
        """What a subclass does before start() returns."""

    def _sinks(self) -> dict[str, Sink]:
        return {'console': self._got_console, 'log': self._got_log,
                'qmp': self._got_qmp}

    def _locked(self, sink: Callable[[_T], object]) -> Callable[[_T], None]:
        def call(value: _T) -> None:
            with self._changed:
                sink(value)
                self._changed.notify_all()
        return call

    def _got_console(self, data: bytes) -> None:
        self._console += data.replace(b'\r', b'')
        if self._on_console:
            self._on_console(data)

    def _got_log(self, data: bytes) -> None:
        data = self._symbolizer.feed(data)
        self._log += data
        if self._on_log and data:
            self._on_log(data)

    def _got_qmp(self, data: bytes) -> None:
        *lines, self._qmp_input = (self._qmp_input + data).split(b'\n')
        for message in map(json.loads, lines):
            if 'event' in message:
                self._got_event(message['event'])
                if message['event'] == 'SHUTDOWN':
                    self._guest_left = message['data']['guest']
            elif 'QMP' not in message:
                self._qmp_replies.append(message)

    def _got_event(self, event: str) -> None:
        self._events[event] += 1
        if event == 'RESUME':
            self._stopped_by_checker = False
        elif event == 'STOP' and self._last_event == 'EHCA_RULE_BROKEN':
            self._stopped_by_checker = True
            if self.config.pausable and self._on_log:
                self._on_log(b'ehca-run: the checker has stopped the machine '
                             b'until a debugger or a monitor continues it\n')
        self._last_event = event

    def _exited(self, status: int) -> None:
        self._got_log(b'')
        self._exit_status = status

    @property
    def console(self) -> str:
        """All that the guest has printed, the kernel's messages included."""
        with self._changed:
            return self._console.decode(errors='replace')

    @property
    def qemu_log(self) -> str:
        """All that QEMU has printed, such as -d guest_errors and traces."""
        with self._changed:
            return self._log.decode(errors='replace')

    def _error(self, status: Status, message: str, lines: int = 0) -> Error:
        """An error that ends with the console's last lines."""
        if lines and not self._on_console:
            tail = self.console.strip().splitlines()[-lines:]
            message += ('; the console ends with:' if tail
                        else '; the console is empty')
            message += ''.join(f'\n  {line}' for line in tail)
        return Error(status,
                     f'{self.name}: {message}' if self.name else message)

    def _check_qemu(self) -> None:
        if self._stopped_by_checker and not self.config.pausable:
            raise self._error(Status.STOPPED, 'the checker has stopped the '
                              'machine; add --gdb or --qmp to look inside')
        status = self._exit_status
        # With a script, QEMU outlives the guest.
        cut_short = self._script and not self._script.finished
        if self._events['SHUTDOWN'] and (status == 0 or cut_short):
            raise self._error(Status.POWERED_OFF, 'the machine was shut down')
        if status is None:
            return
        how = (f'exited with status {status}' if status >= 0
               else f'was ended by a signal: {signal.strsignal(-status)}')
        said = '' if self._on_log else '\n' + self.qemu_log[-2000:]
        raise self._error(Status.QEMU, f'QEMU {how}{said}'.rstrip())

    def _check_opensm(self) -> None:
        if opensm := self._opensm:
            opensm.check()

    def _check_guest(self) -> None:
        """Raise if the guest has failed."""

    def check(self) -> None:
        """Raise if the machine has failed for good."""
        if self._exit_status is not None and self._events['GUEST_PANICKED']:
            raise self._error(Status.FAILED, 'the guest failed', 10)
        if not self._guest_left:
            self._check_qemu()
            self._check_opensm()

    def _wait(self, condition: Callable[[], _T | None]) -> _T:
        """Return condition's first true value, unless the machine fails."""
        with self._changed:
            while not (value := condition()):
                self._check_guest()
                self._check_qemu()
                self._group.check()
                before = time.monotonic()
                self._changed.wait(_TICK)
                # A debugger may stop the guest, and Ctrl-Z may stop us.
                if not (self._stopped and self.config.pausable):
                    self._clock += min(time.monotonic() - before, 4 * _TICK)
            return value

    def _within(self, timeout: float | None, what: str,
                condition: Callable[[], _T | None],
                status: Status = Status.TIMEOUT) -> Callable[[], _T | None]:
        """A condition that raises once the guest has run for too long."""
        start = self._clock

        def limited() -> _T | None:
            if timeout and self._clock - start > timeout:
                raise self._error(status, f'{what} within {timeout:g} s', 10)
            return condition()
        return limited

    def _send(self, channel: str, data: bytes) -> None:
        def sent() -> bool:
            nonlocal data
            if not self._process:
                raise self._error(Status.USAGE, 'the machine is not running')
            data = self._process.send(channel, data)
            return not data
        self._sent[channel] += 1
        if self._script and channel == 'agent':
            self._script.ask(data)
        elif self.config.deterministic and channel == 'console':
            raise self._error(Status.USAGE, 'keys would reach a deterministic '
                              'guest at no fixed time')
        else:
            self._wait(sent)

    def type(self, text: str | bytes) -> None:
        """Type on the console."""
        self._send('console', os.fsencode(text))

    def qmp(self, command: str, **arguments: Any) -> Any:
        """Run a QMP command.  In argument names, _ stands for -."""
        if self._only_watch and not _WATCHING.fullmatch(command):
            raise self._error(Status.USAGE, f'a journal cannot hold {command}')
        if command == 'stop':
            self._last_event = ''
        self._send('qmp', qmp.request(command, {
            name.replace('_', '-'): value
            for name, value in arguments.items()}))
        # The monitor still works after the guest has failed.
        with self._changed:
            if not self._changed.wait_for(
                    lambda: self._qmp_replies or self._exit_status is not None,
                    self.config.hang_timeout or None):
                raise self._error(Status.QEMU, f'QEMU did not run {command}')
            if not self._qmp_replies:
                self._check_qemu()
            return qmp.result(command, self._qmp_replies.popleft())

    def expect(self, pattern: str, start: int = 0,
               timeout: float | None = 30) -> re.Match[str]:
        """Wait for a regular expression in console[start:]."""
        regex = re.compile(pattern, re.MULTILINE)
        return self._wait(self._within(
            timeout, f'{pattern!r} did not appear',
            lambda: regex.search(self.console, start)))

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the guest to end the run, and return QEMU's status."""
        self._wait(self._within(timeout, 'the guest did not finish',
                                lambda: self._exit_status is not None))
        if not (self._guest_left or self._events['GUEST_PANICKED']):
            self._check_qemu()
        return self._exit_status or 0
