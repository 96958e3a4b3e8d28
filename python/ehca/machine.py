# SPDX-License-Identifier: GPL-2.0-or-later
"""A running machine: its console, its QMP monitor, and waits on either."""

import collections
import contextlib
import functools
import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from . import host, journal, nodes, outputs
from .config import Config
from .coverage import choice
from .coverage.counters import Counters
from .debug import hang
from .errors import Error, Status
from .fabric import subnet
from .fabric.opensm import OpenSM
from .findings import Finding, Findings, Kind, printable, verify
from .group import Group
from .hardware import CARDS
from .launch import Launch, guest_launch
from .logs import Logs
from .qemu import qmp
from .qemu.command import may_need_symbols_at_once, user_can_pause
from .qemu.process import QUIT_SECONDS, Process, Sink
from .qemu.qmp import Monitor

_T = TypeVar('_T')
_TICK_SECONDS = 0.25
# The QMP commands that are allowed with a journal.  Others may change the
# machine, and QEMU does not log QMP commands.
_READ_ONLY_QMP = re.compile(
    r'query-.*|qmp_capabilities|stop|cont|quit|qom-get|'
    r'qom-list|trace-event-.*|replay-.*|p?memsave')
_READ_ONLY_MONITOR = re.compile(r'\s*(info|help|xp?|p|print)\b')
# How long QEMU has to say what a guest that hangs is doing
_DIAGNOSIS_SECONDS = 10
# While QEMU records a guest that spins, each turn of its main loop can take
# seconds, and only a QEMU that quits completes its journal.
_JOURNAL_QUIT_SECONDS = 120
# A kernel that is silent for this long has finished its report.
_REPORT_PAUSE_SECONDS = 0.5


class Timeout(NamedTuple):
    """A deadline on Machine._clock, and the error to raise after it."""

    deadline: float
    status: Status
    message: str
    # How many lines the console had when the wait began
    since: int


class Machine:
    """QEMU with any guest.  Use it in a `with`, or call start() and close().

    on_console and on_log get the console's and QEMU's own output as it comes,
    on another thread.  `name` prefixes errors, to tell several machines apart.
    `notes` has a line for each module that replaces another, and for each
    copied program that will not run.
    """

    def __init__(self, config: Config, *, name: str = '',
                 on_console: Sink | None = None,
                 on_log: Sink | None = None,
                 group: Group | None = None) -> None:
        config, self.kernel_notes = self._choose_kernel(config)
        self.config = subnet.with_fabric_name(config)
        self.name = name
        self.notes: list[str] = []
        # A Cluster clears this for a node whose notes another one shows.
        self.shows_notes = name in ('', 'node1')
        # A panic, reboot or end of QEMU that came after the last wait
        self.late_failure: Error | None = None
        self._on_console, self._on_log = on_console, on_log
        self._process: Process | None = None
        self._opensm: OpenSM | None = None
        self._group = group or Group()
        self._journal_writer: journal.Writer | None = None
        self._coverage = contextlib.ExitStack()
        self._plugin_options: list[str] = []
        self._read_only_qmp = False
        self._send_counts: collections.Counter[str] = collections.Counter()
        # The error that the last wait has ended with
        self._failure: Error | None = None
        self._raised: set[Status] = set()

        # The thread of the Process changes the fields below, holding this
        # lock.
        self._changed = self._group.changed
        self._logs = Logs(config, name)
        self._closing = False
        self._monitor = Monitor(self._got_event)
        self._exit_status: int | None = None
        # The time base of timeouts: seconds of waiting while the guest could
        # run.
        self._clock = 0.0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, kind: object = None, *_: object) -> None:
        self.close()
        if kind is None:
            self.verify()

    def start(self) -> None:
        config, launch = self.config, self._launch
        outputs.check_config(config)
        self.notes = [*self.kernel_notes, *launch.notes()]
        for note in self.notes if self.shows_notes else ():
            self._note(note)
        if config.adapters:
            self._logs.symbolizer = launch.symbolizer()
        self._closing = False
        self._read_only_qmp = False
        if config.journal is not None and config.fabric:
            raise Error(Status.USAGE, "a journal cannot log the host's port "
                        'to the fabric; use a Cluster, which puts that port '
                        'on a switch process')
        try:
            self._logs.open()
            if config.timeline is not None:
                self._logs.timeline = self._group.open_timeline(
                    config.timeline, self._logs.fail)
            self._start_coverage()
            if config.journal is not None:
                self._journal_writer = journal.Writer(
                    launch, Path(config.journal, self.name or 'node1'))
                launch = self._journal_writer.launch
            if config.sm == 'opensm':
                self._opensm = OpenSM(config, lambda: self.running
                                      and not self._monitor.stopped)
            symbols_later = not may_need_symbols_at_once(config)
            self._process = process = launch.start(
                self._locked_sinks(), self._locked(self._exited),
                self._plugin_options, symbols_later)
            with self._changed:
                self._group.running.append(self)
            self.qmp('qmp_capabilities')
            self._watch_linux()
            self._arm_faults()
            self._prepare()
            self._read_only_qmp = isinstance(launch, journal.JournalLaunch)
            if not ('-S' in self.config.qemu_args or self.config.gdb_socket):
                self.qmp('cont')
            if symbols_later:
                launch.send_symbols(process)
            if self._opensm:
                self._opensm.start()
            self._started()
            if writer := self._journal_writer:
                writer.start_commands = self._send_counts['agent']
        except BaseException:
            self.close()
            raise

    def _start_coverage(self) -> None:
        if (total := self.config.coverage) is None:
            return
        codes = choice.covered(self._launch)
        if isinstance(total, (Path, str)):
            total = self._coverage.enter_context(self._group.coverage(total))
        self._plugin_options = self._coverage.enter_context(
            Counters(codes, total)).options()

    def _note(self, text: str) -> None:
        if self._on_log:
            self._on_log(f'ehca-run: {printable(text)}\n'.encode(
                errors='surrogateescape'))

    def first_adapter(self) -> str:
        """The name by which QMP commands know the first adapter."""
        for node in self.qmp('query-ib-nodes'):
            if node['type'] == self.config.card:
                return str(node['node'])
        raise Error(Status.USAGE, 'the machine has no adapter')

    def arm(self, spec: str) -> int:
        """Add a fault to the first adapter, and return its number."""
        try:
            return int(self.qmp('ib-add-fault', type='spec', spec=spec,
                                node=self.first_adapter())['id'])
        except Error as error:
            if error.status != Status.FAILED:
                raise
            raise Error(Status.USAGE, str(error).removeprefix(
                'ib-add-fault: ')) from error

    def _watch_linux(self) -> None:
        """Only a deterministic run pays for the watch on sleeping tasks."""
        config = self.config
        if config.kernel is not None and config.adapters and (
                config.watch_memory or config.deterministic):
            try:
                self.qmp('x-ib-watch-linux', memory=config.watch_memory,
                         sleeps=config.deterministic)
            except Error as error:
                if error.status != Status.FAILED:
                    raise
                raise Error(Status.USAGE, "cannot watch the guest's memory: "
                            + str(error).partition(': ')[2]) from error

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
        card = CARDS[self.config.card]
        if not card.has_resources:
            raise self._error(Status.USAGE, f'the {card.title} holds no '
                              'resources that could leak; its driver has the '
                              'queues and regions')
        return card.resources(self.qmp)

    def check_leaks(self) -> None:
        """Raise Status.LEAK if an adapter holds resources."""
        if leaks := self.leaks():
            self._failure = self._error(Status.LEAK, f'left: {leaks}')
            raise self._failure

    def _settle(self) -> None:
        """Take in what QEMU has printed, and the rest of a kernel's report.

        The caller holds _changed.
        """
        if not self.running:
            return
        with contextlib.suppress(Error):
            self._qmp('query-status', {}, _DIAGNOSIS_SECONDS)
        scanner = self._logs.scanner
        while report := scanner.open_report:
            count = scanner.count
            self._changed.wait_for(lambda: scanner.count != count,
                                   _REPORT_PAUSE_SECONDS)
            if scanner.count == count or scanner.open_report is not report:
                break

    def _unfired_faults(self) -> Findings:
        """Once QEMU has ended, these are in its log instead."""
        unfired = Findings(self.name, self.config.allow)
        with contextlib.suppress(Error):
            for node in self.qmp('query-ib-nodes') if self.running else ():
                for fault in self.qmp('query-ib-faults', node=node['node']):
                    if not fault['hits']:
                        unfired.add(Kind.FAULT, fault['spec'], fault['spec'])
        return unfired

    def findings(self) -> list[Finding]:
        """The kernel warnings, broken rules and unfired faults so far."""
        unfired = self._unfired_faults()
        with self._changed:
            self._settle()
            self._logs.scanner.flush()
            annotate = self._logs.symbolizer.annotate
            return [*self._logs.findings.list(annotate),
                    *(unfired.list(annotate) if self.running else ())]

    @property
    def output_failures(self) -> list[str]:
        """A message for each output that could not be written in full."""
        return list(self._logs.failures)

    def verify(self) -> None:
        """Raise if an output has failed, or a strict run has gone wrong."""
        verify(self.config, self)

    def close(self, kill: bool = False) -> None:
        with host.signals_deferred(), contextlib.ExitStack() as stack:
            with self._changed:
                self._closing = True
                self._changed.notify_all()
                if self in self._group.running:
                    self._group.running.remove(self)
            stack.callback(self._close_outputs)
            if process := self._process:
                stack.callback(setattr, self, '_process', None)
                stack.callback(process.close, kill, _JOURNAL_QUIT_SECONDS
                               if self._journal_writer else QUIT_SECONDS)
            if opensm := self._opensm:
                self._opensm = None
                opensm.close()

    def _close_outputs(self) -> None:
        with self._changed:
            self._logs.close()
            if self._logs.timeline:
                self._logs.timeline = None
                self._group.close_timeline()
        try:
            self._coverage.close()
        except Error as error:
            self._logs.fail(str(error))
        if writer := self._journal_writer:
            self._journal_writer = None
            if not self._events['RESUME']:
                writer.discard()
                return
            try:
                writer.finish(self._logs.console_digest.hexdigest(),
                              self._failure)
            except Error as error:
                self._logs.fail(str(error))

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

    @staticmethod
    def _choose_kernel(config: Config) -> nodes.Node:
        return nodes.assign(config, 1)[0]

    def _make_launch(self) -> Launch:
        """A subclass overrides this to start QEMU in another way."""
        return guest_launch(self.config)

    def _prepare(self) -> None:
        """A subclass sets QEMU up here, before the machine first runs."""

    def _started(self) -> None:
        """A subclass waits here for its guest, before start() returns."""

    def _sinks(self) -> dict[str, Sink]:
        """The receiver of each channel of the Process, in delivery order."""
        sinks: dict[str, Sink] = {'console': self._got_console,
                                  'log': self._got_log}
        if self._launch.has_files_channel:
            sinks['files'] = self._got_files
        if self.config.timeline is not None:
            sinks['timeline'] = self._logs.got_timeline
        return {**sinks, 'qmp': self._monitor.feed}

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
        self._logs.got_console(data)
        if self._on_console:
            self._on_console(data)

    def _got_files(self, data: bytes) -> None:
        self._logs.got_files(data)

    def _got_log(self, data: bytes) -> None:
        data = self._logs.got_log(data)
        if self._on_log and data:
            self._on_log(data)

    def _got_event(self, event: str, data: Any) -> None:
        if event == 'IB_RULE_BROKEN':
            self._logs.got_broken_rule(data)
        if (event == 'STOP' and self._monitor.stopped_by_checker
                and self._pausable):
            self._note('the checker has stopped the machine until a debugger '
                       'or a monitor continues it')

    def _exited(self, status: int) -> None:
        self._got_log(b'')
        self._exit_status = status

    @property
    def console(self) -> str:
        """All that the guest has printed, the kernel's messages included."""
        with self._changed:
            return str(self._logs.console)

    @property
    def qemu_log(self) -> str:
        """All that QEMU has printed, such as -d guest_errors and traces."""
        with self._changed:
            return str(self._logs.qemu)

    @property
    def is_log_whole(self) -> bool:
        """False once qemu_log has lost its start to config.keep_output."""
        return self._logs.qemu.is_whole

    def _error(self, status: Status, message: str,
               details: Sequence[str] = ()) -> Error:
        self._raised.add(status)
        message += printable(''.join(f'\n  {line}' for line in details))
        return Error(status,
                     f'{self.name}: {message}' if self.name else message)

    def _console_error(self, status: Status, message: str,
                       since: int = 0) -> Error:
        """Quote the end of the console after line `since`, unless shown."""
        with self._changed:
            tail = [] if self._on_console else self._logs.console_since(since)
        if tail:
            message += '; the console ends with:'
        elif not (since or self._on_console):
            message += '; the console is empty'
        return self._error(status, message, tail)

    def _activity(self) -> list[str]:
        """Each CPU's stack and each adapter's last operations."""
        return hang.describe(
            lambda command, **arguments: self._qmp(
                command, arguments, _DIAGNOSIS_SECONDS),
            self.config.card, self._logs.symbolizer)

    def _stuck_error(self, status: Status, message: str, since: int) -> Error:
        """The error for a hang or a timeout."""
        error = self._console_error(status, message, since)
        return Error(status, printable('\n'.join([str(error),
                                                  *self._activity()])))

    def _has_unfinished_commands(self) -> bool:
        """If so, a guest's shutdown is a failure even though QEMU stays."""
        return False

    def _check_qemu(self) -> None:
        if self._monitor.stopped_by_checker and not self._pausable:
            title, *stacks = self._logs.last_broken_rule
            raise self._error(
                Status.STOPPED, f'the checker has stopped the machine at '
                f'{title}; add --gdb or --qmp to look inside',
                () if self._on_log else stacks)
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
            raise self._console_error(Status.FAILED, 'the guest failed')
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
        self._tick()

    def _tick(self) -> None:
        before = time.monotonic()
        self._changed.wait(_TICK_SECONDS)
        # Count no time for which a debugger has stopped the guest, and little
        # for which Ctrl-Z has stopped this process.
        if not (self._monitor.stopped and self._pausable):
            self._clock += min(time.monotonic() - before, 4 * _TICK_SECONDS)

    def _timeout(self, seconds: float | None, message: str,
                 status: Status = Status.TIMEOUT) -> Timeout | None:
        """A limit for _wait() that starts now; none for 0 or None seconds."""
        if not seconds:
            return None
        return Timeout(self._clock + seconds, status,
                       f'{message} within {seconds:g} s',
                       self._logs.scanner.count)

    def _wait(self, condition: Callable[[], _T | None],
              timeout: Timeout | None = None) -> _T:
        """Return condition's first true value, unless a machine fails."""
        with self._changed:
            try:
                while not timeout or self._clock <= timeout.deadline:
                    if value := condition():
                        self._failure = None
                        return value
                    self._wait_for_change()
                raise self._stuck_error(timeout.status, timeout.message,
                                        timeout.since)
            except Error as error:
                self._failure = error
                raise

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
            {**self._locked_sinks(), 'qmp': on_qmp}, on_exit,
            [*self._plugin_options, *options])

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
        return self._qmp(command, {name.replace('_', '-'): value
                                   for name, value in arguments.items()},
                         self.config.hang_timeout)

    def _qmp(self, command: str, arguments: dict[str, Any],
             timeout: float) -> Any:
        replies = self._monitor.replies
        with self._changed:
            number = self._monitor.expect_reply()
            try:
                self._send('qmp', qmp.request(command, arguments, id=number))
                self._changed.notify_all()
                # Do not use _wait(): the monitor works after the guest fails.
                self._changed.wait_for(
                    lambda: replies[number] or self._exit_status is not None,
                    timeout or None)
            finally:
                reply = replies.pop(number)
            if reply:
                return qmp.result(command, reply)
            if self._exit_status is not None:
                self._check_qemu()
            raise self._error(Status.QEMU, f'QEMU did not answer {command}')

    def monitor(self, line: str) -> str:
        """Run a command of QEMU's human monitor, such as 'info ehca qps'."""
        if self._read_only_qmp and not _READ_ONLY_MONITOR.match(line):
            raise self._error(Status.USAGE, f'a journal cannot hold {line!r}: '
                              'the command may change the machine')
        return qmp.monitor_result(line, self._qmp(
            'human-monitor-command', {'command-line': line},
            self.config.hang_timeout))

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
