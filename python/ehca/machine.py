# SPDX-License-Identifier: GPL-2.0-or-later
"""A running machine: its console, its QMP monitor, and waits on either."""

import collections
import contextlib
import functools
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from . import journal
from .config import Config
from .debug.symbolizer import Symbolizer
from .errors import Error, Status
from .fabric import subnet
from .fabric.opensm import OpenSM
from .launch import Launch, guest_launch
from .linux.symbols import Table
from .qemu import qmp
from .qemu.command import user_can_pause
from .qemu.process import Process, Sink
from .qemu.qmp import Monitor

_T = TypeVar('_T')
_TICK_SECONDS = 0.25
# The QMP commands that are allowed with a journal.  Others may change the
# machine, and QEMU does not log QMP commands.
_READ_ONLY_QMP = re.compile(
    r'query-.*|qmp_capabilities|stop|cont|quit|qom-get|'
    r'qom-list|trace-event-.*|replay-.*|p?memsave')


class _Timeout(NamedTuple):
    """A deadline on Machine._clock, and the error to raise after it."""

    deadline: float
    status: Status
    message: str


class Group:
    """Machines that share one lock, so that a wait on one can watch all."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.running: list[Machine] = []
        self._cancelled = False

    def check(self) -> None:
        """Raise if the waits are cancelled or a running machine has failed."""
        if self._cancelled:
            raise Error(Status.FAILED, 'the wait was cancelled')
        for machine in self.running:
            machine.check()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[Callable[[], None]]:
        """Yield a function that makes every wait fail until the block ends."""
        def cancel() -> None:
            with self.changed:
                self._cancelled = True
                self.changed.notify_all()
        try:
            yield cancel
        finally:
            self._cancelled = False


class Machine:
    """QEMU with any guest.  Use it in a `with`, or call start() and close().

    on_console and on_log get the console's and QEMU's own output as it comes,
    on another thread.  `name` prefixes errors, to tell several machines apart.
    """

    def __init__(self, config: Config, *, name: str = '',
                 on_console: Sink | None = None,
                 on_log: Sink | None = None,
                 group: Group | None = None) -> None:
        self.config = subnet.with_fabric_name(config)
        self.name = name
        self._on_console, self._on_log = on_console, on_log
        self._process: Process | None = None
        self._opensm: OpenSM | None = None
        self._group = group or Group()
        self._journal_writer: journal.Writer | None = None
        self._read_only_qmp = False
        self._send_counts: collections.Counter[str] = collections.Counter()

        # The thread of the Process changes the fields below, holding this
        # lock.
        self._changed = self._group.changed
        self._console = bytearray()
        self._log = bytearray()
        self._symbolizer = Symbolizer(Table(), {})
        self._monitor = Monitor(self._got_event)
        self._exit_status: int | None = None
        # The time base of timeouts: seconds of waiting while the guest could
        # run.
        self._clock = 0.0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        config, launch = self.config, self._launch
        if config.adapters:
            self._symbolizer = Symbolizer(launch.symbols(),
                                          launch.module_elfs())
        self._read_only_qmp = False
        if config.journal is not None and config.fabric:
            raise Error(Status.USAGE, "a journal cannot log the host's port "
                        'to the fabric; use a Cluster, which puts that port '
                        'on a switch process')
        if config.journal is not None:
            self._journal_writer = journal.Writer(
                launch, Path(config.journal, self.name or 'node1'))
            launch = self._journal_writer.launch
        try:
            if config.sm == 'opensm':
                self._opensm = OpenSM(config, lambda: self.running
                                      and not self._monitor.stopped)
            self._process = launch.start(self._locked_sinks(),
                                         self._locked(self._exited))
            with self._changed:
                self._group.running.append(self)
            self.qmp('qmp_capabilities')
            self._arm_faults()
            self._prepare()
            self._read_only_qmp = isinstance(launch, journal.JournalLaunch)
            if not ('-S' in self.config.qemu_args or self.config.gdb_socket):
                self.qmp('cont')
            if self._opensm:
                self._opensm.start()
            self._started()
            if writer := self._journal_writer:
                writer.start_commands = self._send_counts['agent']
        except BaseException:
            self.close()
            raise

    def first_adapter(self) -> str:
        """The name by which QMP commands know the first adapter."""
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
            # On a normal exit, QEMU would warn that the faults armed so far
            # never fired.
            self.close(kill=True)
            raise

    def leaks(self) -> str:
        """The adapters' allocated resources, such as '2 cq, 1 mr', or ''."""
        counts: collections.Counter[str] = collections.Counter()
        for adapter in self.qmp('query-ehca'):
            counts.update(adapter['resources'])
        return ', '.join(f'{count} {kind}' for kind, count in counts.items()
                         if count)

    def close(self, kill: bool = False) -> None:
        with self._changed:
            if self in self._group.running:
                self._group.running.remove(self)
        if self._opensm:
            self._opensm.close()
            self._opensm = None
        if self._process:
            self._process.close(kill)
            self._process = None
        if writer := self._journal_writer:
            self._journal_writer = None
            if self._events['RESUME']:
                writer.finish(self.console)
            else:
                writer.discard()

    @property
    def running(self) -> bool:
        return self._process is not None and self._exit_status is None

    @property
    def _events(self) -> collections.Counter[str]:
        return self._monitor.events

    @property
    def opensm(self) -> OpenSM:
        if not self._opensm:
            raise self._error(Status.USAGE, 'the machine has no OpenSM')
        return self._opensm

    @property
    def _pausable(self) -> bool:
        return user_can_pause(self.config)

    @functools.cached_property
    def _launch(self) -> Launch:
        """Kept, so that a migration's QEMU gets the same modules."""
        return self._make_launch()

    def _make_launch(self) -> Launch:
        """A subclass overrides this to start QEMU in another way."""
        return guest_launch(self.config)

    def _prepare(self) -> None:
        """A subclass sets QEMU up here, before the machine first runs."""

    def _started(self) -> None:
        """A subclass waits here for its guest, before start() returns."""

    def _sinks(self) -> dict[str, Sink]:
        """The receiver of each channel of the Process, in delivery order."""
        return {'console': self._got_console, 'log': self._got_log,
                'qmp': self._monitor.feed}

    def _locked_sinks(self) -> dict[str, Sink]:
        return {channel: self._locked(sink)
                for channel, sink in self._sinks().items()}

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

    def _got_event(self, event: str) -> None:
        if (event == 'STOP' and self._monitor.stopped_by_checker
                and self._pausable and self._on_log):
            self._on_log(b'ehca-run: the checker has stopped the machine '
                         b'until a debugger or a monitor continues it\n')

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
        """Make an error; add `lines` of the console unless they were shown."""
        if lines and not self._on_console:
            tail = self.console.strip().splitlines()[-lines:]
            message += ('; the console ends with:' if tail
                        else '; the console is empty')
            message += ''.join(f'\n  {line}' for line in tail)
        return Error(status,
                     f'{self.name}: {message}' if self.name else message)

    def _has_unfinished_commands(self) -> bool:
        """If so, a guest's shutdown is a failure even though QEMU stays."""
        return False

    def _check_qemu(self) -> None:
        if self._monitor.stopped_by_checker and not self._pausable:
            raise self._error(Status.STOPPED, 'the checker has stopped the '
                              'machine; add --gdb or --qmp to look inside')
        status = self._exit_status
        if self._events['SHUTDOWN'] and (
                status == 0 or self._has_unfinished_commands()):
            raise self._error(Status.POWERED_OFF, 'the machine was shut down')
        if status is None:
            return
        how = (f'exited with status {status}' if status >= 0
               else f'was ended by a signal: {signal.strsignal(-status)}')
        log = '' if self._on_log else '\n' + self.qemu_log[-2000:]
        raise self._error(Status.QEMU, f'QEMU {how}{log}'.rstrip())

    def _check_opensm(self) -> None:
        if opensm := self._opensm:
            opensm.check()

    def _check_guest(self) -> None:
        """Raise if the guest has failed."""

    def check(self) -> None:
        """Raise if the machine has failed and cannot continue."""
        if self._exit_status is not None and self._events['GUEST_PANICKED']:
            raise self._error(Status.FAILED, 'the guest failed', 10)
        if not self._monitor.guest_shut_down:
            self._check_qemu()
            self._check_opensm()

    def _wait_for_change(self) -> None:
        """Raise if a machine has failed, or else sleep for at most a tick.

        The caller holds _changed.
        """
        self._check_guest()
        self._check_qemu()
        self._group.check()
        before = time.monotonic()
        self._changed.wait(_TICK_SECONDS)
        # Count no time for which a debugger has stopped the guest, and little
        # for which Ctrl-Z has stopped this process.
        if not (self._monitor.stopped and self._pausable):
            self._clock += min(time.monotonic() - before, 4 * _TICK_SECONDS)

    def _timeout(self, seconds: float | None, message: str,
                 status: Status = Status.TIMEOUT) -> _Timeout | None:
        """A limit for _wait() that starts now; none for 0 or None seconds."""
        if not seconds:
            return None
        return _Timeout(self._clock + seconds, status,
                        f'{message} within {seconds:g} s')

    def _wait(self, condition: Callable[[], _T | None],
              timeout: _Timeout | None = None) -> _T:
        """Return condition's first true value, unless a machine fails."""
        with self._changed:
            while not timeout or self._clock <= timeout.deadline:
                if value := condition():
                    return value
                self._wait_for_change()
            raise self._error(timeout.status, timeout.message, 10)

    def _send(self, channel: str, data: bytes) -> None:
        self._send_counts[channel] += 1
        with self._changed:
            while rest := self._started_process().send(channel, data):
                data = rest
                self._wait_for_change()

    def _started_process(self) -> Process:
        if not self._process:
            raise self._error(Status.USAGE, 'the machine is not running')
        return self._process

    def _start_second_process(self, on_qmp: Sink,
                              on_exit: Callable[[int], object],
                              options: Sequence[str]) -> Process:
        """For migrate(): another QEMU that shares the console and the log."""
        return self._launch.start(
            {**self._locked_sinks(), 'qmp': on_qmp}, on_exit, options)

    def _switch_to(self, process: Process) -> None:
        """For migrate(): kill the present QEMU, and use the second one."""
        # End the old process first, so that its last output comes first.
        old = self._started_process()
        old.redirect(lambda _: None, lambda _: None)
        old.close(kill=True)
        with self._changed:
            self._monitor.reset()
            self._process = process
            process.redirect(self._locked(self._monitor.feed),
                             self._locked(self._exited))

    def type(self, text: str | bytes) -> None:
        """Type on the console."""
        if self.config.deterministic:
            raise self._error(Status.USAGE, 'a deterministic guest takes no '
                              'keys, as they would arrive at no fixed time')
        self._send('console', os.fsencode(text))

    def qmp(self, command: str, **arguments: Any) -> Any:
        """Run a QMP command.  Write _ for - in the names of arguments."""
        if self._read_only_qmp and not _READ_ONLY_QMP.fullmatch(command):
            raise self._error(Status.USAGE, f'a journal cannot hold {command}'
                              ': the command may change the machine, and QEMU '
                              'does not log QMP commands')
        if command == 'stop':
            self._monitor.expect_stop()
        self._send('qmp', qmp.request(command, {
            name.replace('_', '-'): value
            for name, value in arguments.items()}))
        # Do not use _wait(): the monitor still works after the guest fails.
        replies = self._monitor.replies
        with self._changed:
            if not self._changed.wait_for(
                    lambda: replies or self._exit_status is not None,
                    self.config.hang_timeout or None):
                raise self._error(Status.QEMU,
                                  f'QEMU did not answer {command}')
            if not replies:
                self._check_qemu()
            return qmp.result(command, replies.popleft())

    def expect(self, pattern: str, start: int = 0,
               timeout: float | None = 30) -> re.Match[str]:
        """Wait for a regular expression in console[start:]."""
        regex = re.compile(pattern, re.MULTILINE)
        return self._wait(
            lambda: regex.search(self.console, start),
            self._timeout(timeout, f'{pattern!r} did not appear'))

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the guest to end the run, and return QEMU's status."""
        self._wait(lambda: self._exit_status is not None,
                   self._timeout(timeout, 'the guest did not finish'))
        if not (self._monitor.guest_shut_down
                or self._events['GUEST_PANICKED']):
            self._check_qemu()
        return self._exit_status or 0
