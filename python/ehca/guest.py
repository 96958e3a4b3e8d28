# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine that runs a user's kernel: boot it, run commands, reboot it."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

from . import host
from .config import Config
from .debug import memory
from .errors import BISECT_ABORT, Error, Status
from .files import GIB, MIB, size_text
from .findings import is_allowed, printable
from .group import Group
from .launch import LinuxLaunch
from .linux import agent
from .machine import Machine, Timeout
from .qemu.process import Sink

# Panic messages which mean that the initramfs did not run.
_NO_INIT = re.compile(r'No (working )?init found|Unable to mount root')
_NO_INIT_MESSAGE = ('the kernel cannot run the initramfs, which needs '
                    'CONFIG_BLK_DEV_INITRD, CONFIG_BINFMT_ELF and enough '
                    'memory')
_ROOT_ADVICE = ", and a root's /bin/sh that runs on this kernel and CPU"
# QEMU's options that start a machine in the middle of another run
_RESUMING_OPTIONS = {'-loadvm', '--loadvm', '-incoming', '--incoming'}
# While this much output waits for its reader, the agent pauses the command.
# A guest that cannot be told to, or sends more, is blocked at the second size.
_PAUSE_BACKLOG, _MAX_BACKLOG = MIB, 4 * MIB
_MAX_RESULT = GIB
# How long a kernel has to print the stack that follows its panic's message
_PANIC_SECONDS = 1
# A guest whose agent has been silent for this long cannot send its files.
_SILENT_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class Result:
    """The exit status and the output of a shell command."""

    status: int
    stdout: str
    stderr: str


class Guest(Machine):
    """A Linux guest; start() loads its modules and waits for its ports.

    An oops counts as a panic unless panic_on_oops is False.  Problems that do
    not fail the boot are collected in `warnings`.
    """

    def __init__(self, config: Config, *, name: str = '',
                 on_console: Sink | None = None, on_log: Sink | None = None,
                 group: Group | None = None,
                 panic_on_oops: bool = True) -> None:
        super().__init__(config, name=name, on_console=on_console,
                         on_log=on_log, group=group)
        self.warnings: list[str] = []
        self._panic_on_oops = panic_on_oops
        self._replies = agent.Replies()
        scripted = agent.scripted_commands(config)
        self._script = agent.Script(scripted) if scripted else None
        self._boots = 0
        self._resets = 0
        self._panic: str | None = None
        self._panic_error: Error | None = None
        self._last_reply_at = self._last_file_at = 0.0
        # A command may still run when stream() has given up reading it.
        self._busy = self._reading = False
        self._paused = self._finished = False

    def start(self) -> None:
        for option in _RESUMING_OPTIONS.intersection(self.config.qemu_args):
            raise Error(Status.USAGE, f"QEMU's {option} skips the boot that "
                        'the launcher waits for; add it to the command that '
                        '--dry-run prints, or use loadvm in the monitor')
        self._finished = False
        super().start()

    def _sinks(self) -> dict[str, Sink]:
        # The agent comes before QMP, so that a reply which a reset has
        # truncated is parsed before the RESET event discards it.
        return {'agent': self._got_agent, **super()._sinks()}

    def _got_agent(self, data: bytes) -> None:
        self._last_reply_at = self._clock
        self._replies.feed(data)
        if self._script:
            self._script.feed(data)
        if self._closing or not self._keeps_replies:
            self._replies.clear()
        elif self._replies.backlog > _PAUSE_BACKLOG:
            self._set_paused(True)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._replies.backlog < _MAX_BACKLOG
                or self._monitor.replies or self._closing)

    @property
    def _keeps_replies(self) -> bool:
        return self._reading or self._script is not None

    def _set_paused(self, paused: bool) -> None:
        if self._process and self._paused != paused and (
                self._reading and not self._script):
            self._paused = paused
            self._process.send('agent', agent.PAUSE if paused
                               else agent.RESUME)

    def _next_reply(self) -> agent.Reply:
        """The caller holds _changed."""
        reply = self._replies.pop()
        if self._replies.backlog < _PAUSE_BACKLOG // 2:
            self._set_paused(False)
        self._changed.notify_all()
        return reply

    def _got_console(self, data: bytes) -> None:
        super()._got_console(data)
        if panic := self._logs.scanner.panic:
            self._panic = self._panic or panic.title

    def _got_files(self, data: bytes) -> None:
        self._last_file_at = self._clock
        super()._got_files(data)

    def _got_event(self, event: str, data: Any) -> None:
        super()._got_event(event, data)
        if event == 'RESET':
            self._replies.reset()
            if self._panic:
                self._panic_error = self._panic_error or self._crash(False)
            self._logs.scanner.new_boot()
        elif event == 'GUEST_PANICKED':
            self._panic = self._panic or 'no reason given'

    def _has_unfinished_commands(self) -> bool:
        return self._script is not None and not self._script.finished

    def _crash(self, may_wait: bool) -> Error:
        """The error for the panic; the thread of the Process may not wait."""
        scanner, panic = self._logs.scanner, self._panic or ''
        if _NO_INIT.search(panic):
            return self._console_error(
                Status.NO_USER_SPACE, _NO_INIT_MESSAGE
                + (_ROOT_ADVICE if self.config.root else ''))
        may_wait &= self.running
        if may_wait and not scanner.has_oops:
            self._changed.wait_for(lambda: self._monitor.stopped,
                                   _PANIC_SECONDS)
        rows = self._logs.symbolizer.annotate(scanner.crash())
        if may_wait and not (scanner.has_oops
                             or scanner.panic and scanner.panic.has_stack):
            rows += self._activity()
        first = scanner.first_sign
        return self._error(
            Status.PANIC, f'the kernel panicked: {printable(panic)}' + (
                f'; the first sign of trouble was: {printable(first)}'
                if first else ''), rows)

    def _check_panic(self) -> None:
        with self._changed:
            if self._panic:
                error = self._panic_error or self._crash(may_wait=True)
                self._panic_error = error
                raise error

    def check(self) -> None:
        self._check_panic()
        self._check_qemu()
        self._check_opensm()

    def _check_guest(self) -> None:
        self._check_panic()
        if self._events['RESET'] > self._resets:
            raise self._console_error(Status.REBOOTED, 'the guest rebooted')

    def _agent_is_ready(self) -> bool:
        return self._replies.starts > self._boots

    def _await_user_space(self) -> None:
        scanner = self._logs.scanner
        self._wait(
            lambda: self._agent_is_ready() or scanner.shell_is_init,
            self._timeout(self.config.hang_timeout, 'the kernel hangs: it did '
                          'not start user space', Status.HANG))
        if not self._agent_is_ready():
            raise self._console_error(
                Status.NO_USER_SPACE, "the kernel did not run the initramfs's "
                '/init but a shell; look for rdinit= in its command line')

    def _started(self) -> None:
        try:
            self._await_user_space()
        except Error as error:
            # A kernel that cannot boot says nothing about its modules.
            error.untested = error.bisect_status != BISECT_ABORT
            raise
        self._boots = self._replies.starts
        self._busy = self._paused = False
        self._raised.clear()
        self.warnings = []
        for command in agent.start_commands(self.config):
            if self._panic_on_oops or command != agent.PANIC_ON_OOPS:
                self._run_start_command(command)

    def _run_start_command(self, command: str) -> None:
        stderr_bytes, since = bytearray(), self._logs.scanner.count
        seconds = self.config.hang_timeout
        if command == agent.LOAD_MODULES:
            limit = self._timeout(seconds, 'a module hangs: it did not load',
                                  Status.HANG)
        else:
            limit = self._timeout(seconds, f'{command} did not end')
        status = self._stream(command, len, stderr_bytes.extend, limit)
        stderr = printable(stderr_bytes.decode(errors='replace'))
        if command == agent.WAIT_FOR_DISKS and status:
            raise self._console_error(Status.NO_DISK, stderr.strip(), since)
        if command == agent.LOAD_MODULES:
            if status:
                raise self._console_error(
                    Status.BAD_MODULES,
                    stderr.strip() + self._signing_advice(), since)
            self.warnings += stderr.splitlines()
        elif command == agent.WAIT_FOR_PORTS:
            if status == 2 and self.config.adapters:
                raise self._console_error(Status.NO_ADAPTER,
                                          'the driver registered no adapter')
            self.warnings += map('not active: {}'.format, stderr.splitlines())
        elif command == agent.START_IPOIB and status:
            if status == 2:
                raise self._error(Status.NO_IPOIB, stderr.strip())
            self.warnings += stderr.splitlines()

    def _signing_advice(self) -> str:
        if not isinstance(self._launch, LinuxLaunch):
            return ''
        chosen = self._launch.selection.modules.values()
        unsigned = [str(each.path) for each in chosen if not each.signed]
        if not 0 < len(unsigned) < len(chosen):
            return ''
        return (f" ({', '.join(unsigned)} is not signed as the kernel's own "
                'modules are, which some kernels demand)')

    def _collect(self) -> bool:
        """Have the guest send /out and unmount its disks, if it still can."""
        receiver, limit = self._logs.receiver, self.config.hang_timeout
        since, self._last_file_at = self._logs.scanner.count, self._clock
        self._send('files', b'\n')
        while not receiver.done:
            silence = self._clock - max(self._last_file_at,
                                        self._last_reply_at)
            if self._monitor.stopped or (self._busy
                                         and silence > _SILENT_SECONDS):
                return False
            if 0 < limit < self._clock - self._last_file_at:
                raise self._stuck_error(
                    Status.HANG, 'the kernel hangs: it did not finish with '
                    f'/out and its disks within {limit:g} s', since)
            self._check_guest()
            self._check_qemu()
            self._tick()
        return True

    def _finish(self) -> None:
        """Let the guest end its part; raise if it has failed meanwhile."""
        self._check_guest()
        self._check_qemu()
        if self._script:
            # Let a deterministic guest power itself off; a quit from the host
            # would come at a different instruction each time.
            whole = self._script.finished and self._changed.wait_for(
                lambda: self._monitor.stopped or not self.running,
                self.config.hang_timeout or None)
        else:
            whole = not self._launch.has_files_channel or self._collect()
        self._settle()
        self._check_guest()
        self._check_qemu()
        if not whole and self._launch.has_files_channel:
            self._note('the guest could not send /out or unmount its disks')

    def close(self, kill: bool = False) -> None:
        try:
            with self._changed:
                if self._process and self._boots and not (
                        kill or self._finished or host.interrupted.is_set()):
                    self._finished = True
                    self._catch_late(self._finish)
        finally:
            super().close(kill)
        # The panic may be in the very last output.
        self._catch_late(self._check_panic)

    def _catch_late(self, step: Callable[[], None]) -> None:
        """Keep a failure for late_failure, unless the caller knows of it."""
        known = {*self._raised, Status.POWERED_OFF}
        try:
            step()
        except Error as error:
            if error.status not in known:
                self.late_failure = self.late_failure or error

    def _request(self, command: str) -> None:
        if self._script:
            self._script.expect(command)
        else:
            self._send('agent', agent.request(command))

    def _heartbeat_is_overdue(self) -> bool:
        """The agent sends something each second while a command runs."""
        timeout = self.config.hang_timeout
        return bool(timeout) and self._clock - self._last_reply_at > timeout

    def stream(self, command: str, stdout: Sink, stderr: Sink,
               timeout: float | None = None) -> int:
        """Run a shell command, pass on its output and return its status."""
        return self._stream(command, stdout, stderr,
                            self._timeout(timeout, 'the command did not end'))

    def _stream(self, command: str, stdout: Sink, stderr: Sink,
                limit: Timeout | None) -> int:
        if self._busy:
            raise self._error(Status.USAGE,
                              'the previous command has not ended')
        since = self._logs.scanner.count
        self._reading = True
        try:
            self._request(command)
            self._busy = True
            self._last_reply_at = self._clock
            while True:
                with self._changed:
                    self._wait(lambda: self._replies.queue
                               or self._heartbeat_is_overdue(), limit)
                    if not self._replies.queue:
                        self._failure = self._stuck_error(
                            Status.HANG, 'the kernel hangs: no sign of life '
                            f'for {self.config.hang_timeout:g} s', since)
                        raise self._failure
                    kind, number, data = self._next_reply()
                if kind == agent.EXIT:
                    self._busy = False
                    return number
                (stdout if kind == agent.STDOUT else stderr)(data)
        finally:
            with self._changed:
                self._set_paused(False)
                self._reading = False
                if not self._script:
                    self._replies.clear()
                self._changed.notify_all()

    def run(self, command: str, timeout: float | None = 60) -> Result:
        """Run a shell command, and return its result even if it fails."""
        stdout, stderr = bytearray(), bytearray()

        def keep(output: bytearray, data: bytes) -> None:
            if len(output) > _MAX_RESULT:
                raise self._error(
                    Status.USAGE, f'{command!r} has more output than the '
                    f'limit of {size_text(_MAX_RESULT)}; use stream()')
            output += data

        status = self.stream(command, functools.partial(keep, stdout),
                             functools.partial(keep, stderr), timeout)
        return Result(status, stdout.decode(errors='replace'),
                      stderr.decode(errors='replace'))

    def output(self, command: str, timeout: float | None = 60) -> str:
        """Run a shell command that must succeed, and return its output."""
        since = self._logs.scanner.count
        result = self.run(command, timeout)
        if result.status:
            raise self._console_error(
                Status.FAILED, f'{command!r} exited with status '
                f'{result.status}: {result.stderr.strip()}', since)
        return result.stdout

    def check_memory_leaks(self) -> None:
        """Raise Status.LEAK if an unloaded module has left memory allocated.

        This needs Config.watch_memory.
        """
        if not self.config.watch_memory:
            raise self._error(Status.USAGE, 'the check for leaks of memory '
                              'needs Config.watch_memory')
        linux = self.qmp('x-query-ib-linux')
        if leaks := [rows for rows in map(memory.describe, linux['leaks'])
                     if not is_allowed('\n'.join(rows), self.config.allow)]:
            self._failure = self._error(
                Status.LEAK, 'modules that are gone have left memory:',
                memory.summary(leaks, self._logs.symbolizer))
            raise self._failure

    def reboot(self, hard: bool = False) -> None:
        """Reboot the guest, and wait until it is up again.

        With `hard`, reset the machine, which also works after a panic or hang.
        """
        resets = self._events['RESET']
        if hard:
            self.qmp('stop')
            self._panic = self._panic_error = None
            self._logs.scanner.new_boot()
            self.qmp('system_reset')
        else:
            self._request('reboot')
        self._wait(
            lambda: self._events['RESET'] > resets,
            self._timeout(self.config.hang_timeout,
                          'the kernel hangs: it did not reboot', Status.HANG))
        if hard:
            self.qmp('cont')
        self.follow_reboot()

    def follow_reboot(self) -> None:
        """After Status.REBOOTED, wait until the guest is up again."""
        self._resets = max(
            self._events['RESET'],
            self._resets + self._launch.platform.resets_per_reboot)
        self._started()
